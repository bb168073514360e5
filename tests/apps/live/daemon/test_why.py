import json

import pytest

from rota_live import thin
from rota_live.home import Home
from support.cli import rota
from support.live import GATE, PATIENCE, sbatch


@pytest.fixture
def why(cluster, capfd):
    def ask(job):
        thin.run("why", [str(job).encode()], str(Home(cluster.home).socket))
        return "".join(capfd.readouterr())

    return ask


def test_waits_are_explained_with_their_fix(cluster, why):
    held = cluster.submit("true", hold=True, name="\x1b[2J")
    assert f"scontrol release {held}" in why(held)
    assert "\x1b" not in why(held)
    cluster.wait_for_start(sbatch(cluster, "-N2 --exclusive", GATE), PATIENCE)
    assert "nodes with 2 free CPUs: 0" in why(sbatch(cluster, "-c2"))


def test_failures_are_explained(cluster, why):
    missing, nowhere = sbatch(cluster, "", "no-such-tool"), sbatch(cluster, "-o /dev/null/log")
    for job in (missing, nowhere):
        cluster.wait(job, PATIENCE)
    assert "status 127" in why(missing) and "PATH" in why(missing)
    assert "Cause: " in why(nowhere) and "/dev/null" in why(nowhere)
    assert "there is no job 999999" in why(999999)


def test_the_live_queue_is_forecast(cluster, why):
    def forecast(*args):
        return json.loads(rota("forecast", "--home", cluster.home, "--json", *args).stdout)

    idle = forecast("--job", "-c2")
    assert idle["jobs"][0]["latest"] <= idle["now"] + PATIENCE
    cluster.wait_for_start(sbatch(cluster, "-N2 --exclusive -t 600", GATE), PATIENCE)
    waiting, held = sbatch(cluster, "-c2 -t 60"), sbatch(cluster, "--hold")
    told = forecast()
    starts = {int(job["id"]): job for job in told["jobs"]}
    assert starts[held]["start"] is None
    assert told["now"] + 600 < starts[waiting]["start"] < starts[waiting]["latest"]
    assert "likely start: " in why(waiting) and "likely start" not in why(held)
    assert forecast("--job", "-c2")["jobs"][0]["start"] > told["now"] + 600
    refused = rota("forecast", "--home", cluster.home, "--job", "-N9")
    assert refused.exit_code and "-N9" in refused.stderr
