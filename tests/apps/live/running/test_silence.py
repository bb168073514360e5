"""A job is requeued only once its attempt is known to be over."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from support.live import (
    CONF,
    GATE,
    PATIENCE,
    Lasting,
    background,
    eventually,
    rota,
    sbatch,
    text_of,
)
from support.node import is_gone, pid_in

pytestmark = pytest.mark.slow

# An agent for each node, whose link is cut for as long as there is a file `cut.NODE`.
TRANSPORT = """\
import asyncio
from pathlib import Path

from rota.api import hookimpl, order_for
from rota_dispatch.agent_process import AgentProcess
from rota_live.running import silence

silence.LATE_ORDER = silence.LATE_REPORT = 2
silence.LOOK_AGAIN = 0.1

class Cuttable:
    def __init__(self, site):
        self.nodes = site.cluster.nodes.names

    async def start(self, home, deliver):
        self.deliver, self.cut = deliver, set()
        self.agents = {}
        for node in self.nodes:
            (own := home / node).mkdir(exist_ok=True)
            for name in ("bin", "controller.sock"):
                if not (own / name).is_symlink():
                    (own / name).symlink_to(home / name)
            self.agents[node] = AgentProcess(own, [node], self.hear)
        self.task = asyncio.create_task(self.watch())

    def is_cut(self, node):
        return Path(FOLDER, f"cut.{node}").exists()

    def hear(self, report):
        if not self.is_cut(report["nodes"][0]):
            self.deliver(report)

    async def watch(self):
        while True:
            cut = set(filter(self.is_cut, self.nodes))
            if cut - self.cut:
                self.deliver({"kind": "silent", "nodes": sorted(cut - self.cut)})
            for node in self.cut - cut:
                self.send({"kind": "take_inventory", "nodes": [node]})
            self.cut = cut
            await asyncio.sleep(0.05)

    def send(self, order):
        for node in order["nodes"]:
            if not self.is_cut(node) or order["kind"] == "shut_down":
                self.agents[node].send(order_for(node, order))

    async def stop(self):
        self.task.cancel()
        await asyncio.gather(*(agent.stop() for agent in self.agents.values()))

@hookimpl
def rota_dispatch_types():
    return {"dispatch/cuttable": Cuttable}
"""
# Says whether the attempt before it still holds the lock, and is slow to die.
ALONE = (
    "trap '' TERM; exec 9>>lock; flock -n 9 && echo alone >>runs || echo twice >>runs;"
    f" echo $$ >pid; {GATE}"
)


@pytest.fixture
def unstarted(here):
    (here / "cuttable.py").write_text(f"FOLDER = {str(here)!r}\n{TRANSPORT}")
    more = "Policies=./cuttable.py\nDispatchType=dispatch/cuttable\nReturnToService=1\n"
    nodes = CONF.replace("n[1-2]", "n[1-3]")
    with Lasting(here, nodes + more) as cluster:
        yield cluster
        Path("go").touch()


@pytest.fixture
def site(unstarted):
    unstarted.up()
    return unstarted


def out(site, command):
    return site.run(command).stdout.strip()


def cut(site, node):
    Path(f"cut.{node}").touch()
    eventually(lambda: out(site, "sinfo -h --dead -o %N"), node)


def states(site, job):
    return out(site, f"sacct -XnPD -j {job} -o State").splitlines()


def why(site, job):
    return rota("why", job, env=site.environment()).stdout


def started(site, options=""):
    job = sbatch(site, options, ALONE)
    pid_in("pid")
    if "-N2" in options:  # a node that falls silent before it was sent the job is not waited for
        eventually((site.home / f"n2/spool/jobs/{job}.0").exists)
    return job


def set_down(site, node):
    site.run(f"scontrol update NodeName={node} State=DOWN Reason=off")


@pytest.mark.parametrize("options", ["", "--no-requeue", "-N2"])
def test_job_of_a_node_that_was_only_cut_off_runs_once(site, options):
    job = started(site, options)
    cut(site, "n1")
    site.kill()
    site.up()
    story = why(site, job)
    assert "may still be running on n1" in story and "NodeName=n1 State=DOWN" in story
    assert (states(site, job), out(site, "sinfo -h -n n1 -o %T")) == (["RUNNING"], "down")
    Path("go").touch()
    os.unlink("cut.n1")
    eventually(lambda: states(site, job), ["COMPLETED"])
    assert text_of("runs") == "alone\n"


def test_job_is_requeued_once_its_node_says_that_it_is_lost(site):
    job = started(site)
    cut(site, "n1")
    shell = psutil.Process(pid_in("pid"))
    shell.parent().terminate()
    eventually(lambda: is_gone(shell.pid))
    assert states(site, job) == ["RUNNING"]
    os.unlink("cut.n1")
    eventually(lambda: text_of("runs"), "alone\nalone\n")


def test_job_is_requeued_once_its_limit_has_passed(site):
    job = site.submit(ALONE, time_limit=4)
    pid_in("pid")
    cut(site, "n1")
    eventually(lambda: text_of("runs"), "alone\nalone\n")
    assert states(site, job)[0] == "NODE_FAIL"


@pytest.mark.parametrize("how", ["scontrol requeue", "preemption"])
def test_requeue_waits_for_a_silent_node(site, how):
    job = started(site, "-N2")
    cut(site, "n1")
    site.preempt(job) if how == "preemption" else site.run(f"scontrol requeue {job}")
    assert out(site, "srun -w n3 sleep 1.5") == ""
    assert (out(site, f"squeue -h -j {job} -o %t"), text_of("runs")) == ("CG", "alone\n")
    os.unlink("cut.n1")
    eventually(lambda: text_of("runs"), "alone\nalone\n")


@pytest.mark.parametrize(("options", "node"), [("", "n1"), ("-N2", "n2")])
def test_node_that_answers_and_is_set_down_first_kills_its_job(site, options, node):
    job = started(site, options)
    set_down(site, node)
    eventually(lambda: text_of("runs"), "alone\nalone\n")
    assert states(site, job) == ["NODE_FAIL", "RUNNING"]


def test_administrator_can_end_the_wait_and_the_node_then_kills_before_it_starts(site):
    job = started(site, "-w n1")
    cut(site, "n1")
    set_down(site, "n1")
    eventually(lambda: states(site, job)[0], "NODE_FAIL")
    site.run("scontrol update NodeName=n1 State=RESUME")
    eventually(lambda: states(site, job), ["NODE_FAIL", "RUNNING"])
    os.unlink("cut.n1")
    eventually(lambda: text_of("runs"), "alone\nalone\n")


def test_job_that_completed_is_not_run_again_for_a_silent_node(site):
    job = started(site, "-N2")
    cut(site, "n2")
    Path("go").touch()
    eventually(lambda: states(site, job), ["COMPLETED"])


def test_cancelled_job_leaves_the_queue_but_is_not_revived_unconfirmed(site):
    job = started(site)
    cut(site, "n1")
    site.run(f"scancel {job}")
    assert site.wait(job, PATIENCE).state == "CANCELLED"
    assert "may still be running" in site.run(f"scontrol requeue {job}", check=False).stderr
    os.unlink("cut.n1")
    eventually(lambda: site.run(f"scontrol requeue {job}", check=False).returncode, 0)
    eventually(lambda: text_of("runs"), "alone\nalone\n")


def test_srun_on_a_silent_node_can_be_interrupted(site):
    command = ["srun", "sh", "-c", f"echo $$ >pid; {GATE}"]
    with background(command, env=site.environment(), stdin=subprocess.DEVNULL) as srun:
        task = pid_in("pid")
        cut(site, "n1")
        srun.terminate()
        assert srun.wait(PATIENCE) != 0
    assert site.wait(1, PATIENCE).state == "CANCELLED"
    os.unlink("cut.n1")
    eventually(lambda: is_gone(task))


@pytest.mark.parametrize("requeued", [False, True])
def test_job_of_a_pretend_node_that_has_become_a_host_runs_once(unstarted, requeued):
    site = unstarted
    conf = site.conf.read_text()
    site.conf.write_text(conf.replace("dispatch/cuttable", "dispatch/local"))
    site.up()
    job = started(site)
    site.down()
    site.conf.write_text(conf)
    site.up()
    eventually(lambda: "still running on the controller's host" in why(site, job))
    if requeued:
        site.run(f"scontrol requeue {job}")
        eventually(lambda: text_of("runs"), "alone\nalone\n")
    else:
        Path("go").touch()
        eventually(lambda: states(site, job), ["COMPLETED"])
        assert text_of("runs") == "alone\n"


def test_job_whose_spool_was_lost_is_requeued_once_it_has_gone(site):
    started(site)
    site.down()
    shutil.rmtree(site.home / "n1/spool")
    site.up()
    eventually(lambda: text_of("runs"), "alone\nalone\n")


def test_site_can_ask_for_requeues_on_silence_alone(unstarted):
    site = unstarted
    site.conf.write_text(site.conf.read_text() + "RequeueOnSilence=YES\n")
    site.up()
    started(site)
    cut(site, "n1")
    eventually(lambda: text_of("runs"), "alone\ntwice\n")
