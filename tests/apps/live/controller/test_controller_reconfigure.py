"""`scontrol reconfigure`, and a restart with another configuration."""

from pathlib import Path

import pytest

from support.live import CONF, GATE, PATIENCE, eventually, sbatch, text_of

pytestmark = pytest.mark.slow

POLICY = """\
from rota.api import Reject, hookimpl

@hookimpl
def rota_job_submit(request):
    return Reject("{0}") if request.name == "no" else None
"""


BROKEN_DISPATCH = """\
from rota.api import hookimpl

class Broken:
    def __init__(self, site): ...
    def send(self, order): ...
    async def stop(self): ...
    async def start(self, home, deliver):
        raise OSError("no broker")

@hookimpl
def rota_dispatch_types():
    return {"dispatch/broken": Broken}
"""


def test_reconfigure_reloads_files_and_policies_and_keeps_the_old_when_broken(lasting):
    def refusal():
        return lasting.run("sbatch -J no --wrap true", check=False).stderr

    policy = Path("site.py")
    policy.write_text(POLICY.format("first"))
    lasting.conf.write_text(f"{CONF}Policies=./site.py\n")
    lasting.up()
    done = sbatch(lasting, "-w n2")
    lasting.wait(done, PATIENCE)
    running = sbatch(lasting, "-w n1", f"echo ran >> marks; {GATE}")
    assert "first" in refusal()

    policy.write_text("def broken(:\n")
    assert "site.py" in lasting.run("scontrol reconfigure", check=False).stderr
    sbatch(lasting, "-H -A new-account")
    assert "first" in refusal()

    policy.write_text("from helpers import *")
    Path("helpers.py").write_text(POLICY.format("former"))
    lasting.run("scontrol reconfigure")
    assert "former" in refusal()
    Path("helpers.py").write_text(POLICY.format("second"))
    lasting.conf.write_text(f"NodeName=a1 CPUs=3\n{CONF}Policies=./site.py\n")
    lasting.run("scontrol reconfigure")
    assert "second" in refusal()
    assert lasting.wait(sbatch(lasting, "-c 3"), PATIENCE).node_list == "a1"
    Path("go").touch()
    ended = lasting.wait(running, PATIENCE)
    assert (ended.state, ended.node_list, text_of("marks")) == ("COMPLETED", "n1", "ran\n")
    assert lasting.job(done).node_list == "n2"


def test_a_busy_node_cannot_be_reconfigured_away_and_a_restart_without_it_requeues(lasting):
    lasting.up()
    job = sbatch(lasting, "--exclusive", f"echo $SLURMD_NODENAME >> nodes; {GATE}")
    eventually(lambda: text_of("nodes").endswith("\n"))
    first = text_of("nodes").strip()
    (other,) = {"n1", "n2"} - {first}
    lasting.conf.write_text(CONF.replace("n[1-2]", other))
    refused = lasting.run("scontrol reconfigure", check=False)
    assert refused.returncode and f"{first}, where jobs are running" in refused.stderr
    assert lasting.job(job).state == "RUNNING"
    lasting.down()
    assert f"job {job}: {first} left the configuration while the job ran" in lasting.up()
    eventually(lambda: text_of("nodes").split(), [first, other])


def test_a_dispatcher_that_does_not_start_on_a_reconfigure_is_reported(lasting):
    Path("broken.py").write_text(BROKEN_DISPATCH)
    lasting.conf.write_text(f"{CONF}Prolog=/bin/pwd\n")
    lasting.up()
    lasting.wait(sbatch(lasting, ""), PATIENCE)
    assert "\n/" in text_of(lasting.home / "controller.log")
    lasting.conf.write_text(f"{CONF}Policies=./broken.py\nDispatchType=dispatch/broken\n")
    lasting.run("scontrol reconfigure")
    eventually(lambda: "no broker" in "".join(lasting.status()["problems"]))
    job = sbatch(lasting, "")
    lasting.conf.write_text(CONF)
    lasting.run("scontrol reconfigure")
    assert lasting.wait(job, PATIENCE).state == "COMPLETED"
    assert lasting.status()["problems"] == []
