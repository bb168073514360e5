"""The pytest fixture that gives a test a cluster of its own.

pytest loads this wherever rota is installed, so it imports the rest of rota only on use.
"""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rota_live.testing import Cluster


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rota_cluster(**shape): the shape of `rota_cluster`")


@pytest.fixture
def rota_cluster(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Cluster"]:
    """A cluster whose commands are first on PATH.

    Its shape comes from a mark such as `@pytest.mark.rota_cluster(nodes=4, gpus=2)`.
    """
    from rota_live import testing

    mark = request.node.get_closest_marker("rota_cluster") or pytest.mark.rota_cluster.mark
    with testing.cluster(*mark.args, **mark.kwargs) as cluster:
        environment = cluster.environment()
        for name in os.environ.keys() - environment.keys():
            monkeypatch.delenv(name)
        for name in ("PATH", "ROTA_HOME"):
            monkeypatch.setenv(name, environment[name])
        yield cluster
