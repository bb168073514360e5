"""pytest fixtures that give a test a cluster of its own.

pytest loads this wherever rota is installed, so it imports the rest of rota only on use.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rota_live.testing import Cluster


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rota_cluster(**shape): the shape of `rota_cluster`")


@pytest.fixture
def make_rota_cluster(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., "Cluster"]]:
    """Call it, as `rota_live.testing.cluster`, for a cluster whose commands are first on PATH."""
    import os

    from rota_live import testing

    def make(*arguments: Any, **shape: Any) -> "Cluster":
        made = clusters.enter_context(testing.cluster(*arguments, **shape))
        environment = made.environment()
        for name in os.environ.keys() - environment.keys():
            monkeypatch.delenv(name)
        for name in ("PATH", "ROTA_HOME"):
            monkeypatch.setenv(name, environment[name])
        return made

    with ExitStack() as clusters:
        yield make


@pytest.fixture
def rota_cluster(
    request: pytest.FixtureRequest, make_rota_cluster: Callable[..., "Cluster"]
) -> "Cluster":
    """A cluster of the shape that `@pytest.mark.rota_cluster(nodes=4, gpus=2)` gives."""
    marker = request.node.get_closest_marker("rota_cluster")
    return make_rota_cluster(*marker.args, **marker.kwargs) if marker else make_rota_cluster()
