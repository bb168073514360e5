"""Prometheus metrics, for sites that set MetricsListen."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from rota.errors import InputError
from rota_live.controller import Controller
from rota_live.settings import MetricsSettings, split_address


@contextmanager
def serving(controller: Controller) -> Iterator[None]:
    """Answer scrapes, if the site asks for that. Use it on the controller's loop."""
    address = controller.site.settings(MetricsSettings).metrics_listen
    if not address:
        yield
        return
    place = controller.site.config.place("MetricsListen") or "MetricsListen"
    try:
        from rota_live.metrics.endpoint import Endpoint
    except ModuleNotFoundError as error:
        cause = f"MetricsListen needs {error.name}"
        raise InputError(place, cause, "Install it with: pip install 'rota[metrics]'") from None
    try:
        endpoint = Endpoint(controller, *split_address(address))
    except (OSError, UnicodeError) as error:
        cause = f"metrics cannot be served at {address}: {getattr(error, 'strerror', error)}"
        raise InputError(place, cause, "Give a free port, on an address of this host") from None
    with closing(endpoint):
        yield
