"""What passes on real Slurm passes with n1 and n2 on hosts of their own."""

import sys
from pathlib import Path

import pytest

from support import hosts

pytestmark = pytest.mark.cluster
SUITE = Path(__file__).parents[1] / "slurm" / "conformance"


def test_conformance_from_another_host():
    # The site's nodes have more CPUs than this machine may.
    conf = (SUITE / "site.conf").read_text() + "SlurmdParameters=config_overrides\n"
    with hosts.cluster(conf) as cluster:
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
        assert "120 passed" in cluster.n2.out(command, cwd=SUITE, timeout=900)
