"""dispatch/nats under the contract of its role, with a real broker and a real agent."""

import subprocess

import pytest

from rota.testing import DispatchContract
from support.hosts import ROTA, authority_on_loopback, require_broker

pytestmark = pytest.mark.cluster


class TestNatsDispatch(DispatchContract):
    name = "dispatch/nats"

    @pytest.fixture(autouse=True)
    def joined(self, tmp_path):
        require_broker()
        authority = authority_on_loopback(tmp_path)
        authority.start_broker()
        join = [ROTA, "hosts", "join", "n1.rota-host", "--foreground", "--home", "n1"]
        with subprocess.Popen(join, cwd=tmp_path) as agent:
            yield
            agent.terminate()
        authority.broker.lock.stop()
