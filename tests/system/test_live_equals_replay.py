"""Live and replay are one engine: the events of a live run give the same decisions again."""

import random
import subprocess
import sys

import pytest

from rota.api import Array, Dependency, Site
from rota_slurm.conf import parse_config
from support import recording
from support.live import CONF, PATIENCE, Lasting, eventually

pytestmark = pytest.mark.slow

FAIR = f"{CONF}PriorityType=priority/multifactor\nPriorityWeightFairshare=1000\n"


def test_a_live_run_replays_to_the_same_decisions(tmp_path):
    dice, record, jobs = random.Random(5), tmp_path / "run", []
    with Lasting(tmp_path, FAIR) as cluster:
        up = ["up", "--foreground", "--home", cluster.home, "-f", cluster.conf]
        cluster.process = subprocess.Popen([sys.executable, "-P", recording.__file__, record, *up])
        eventually((cluster.home / "controller.sock").exists)
        for number in range(24):
            fields = {
                "tasks": dice.choice([1, 1, 2, 4]),
                "time_limit": dice.choice([60, 600, 3600]),
                "nice": dice.choice([0, 50, 100]),
                "account": dice.choice(["physics", "biology"]),
                "array": Array((0, 1, 2), 2) if number % 9 == 4 else None,
                "dependencies": [Dependency("afterany", jobs[-1])] if number % 5 == 3 else [],
            }
            script = f"sleep {dice.uniform(0, 0.3):.2f}; exit {number % 3}"
            jobs.append(cluster.submit(script, stdout="/dev/null", **fields))
        cluster.cancel(jobs[-2])
        cluster.fail_node("n2")
        cluster.restore_node("n2")
        for job in jobs:
            cluster.wait_all(job, PATIENCE)

    steps = list(recording.play(record, Site(config=parse_config(FAIR))))
    assert sum(decision[0] == "launch" for live, _ in steps for decision in live) >= 24
    assert [again for _, again in steps] == [live for live, _ in steps]

    other = Site(config=parse_config(FAIR, ["PriorityType=priority/basic"]))
    assert any(live != again for live, again in recording.play(record, other))
