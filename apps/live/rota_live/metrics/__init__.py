"""Prometheus metrics, for sites that set MetricsListen."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from pydantic import field_validator

from rota.errors import InputError
from rota.model.settings import Settings

if TYPE_CHECKING:
    from rota_live.controller import Controller

_ADDRESS = re.compile(r"(?:\[([0-9A-Za-z:.%]+)\]:|([0-9A-Za-z_.-]+):)?([0-9]{1,5})")


def split_address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError("it must be a port, such as 9341, or ADDRESS:PORT, such as 10.0.0.1:9341")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


class MetricsSettings(Settings):
    metrics_listen: str = ""
    """Where Prometheus metrics are served: a port on loopback, or ADDRESS:PORT."""

    @field_validator("metrics_listen")
    @classmethod
    def _is_address(cls, text: str) -> str:
        if text:
            split_address(text)
        return text


@contextmanager
def serving(controller: "Controller") -> Iterator[None]:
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
