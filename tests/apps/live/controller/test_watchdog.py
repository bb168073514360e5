"""A plugin that blocks is named, with its line, and the controller goes on answering."""

from pathlib import Path

import pytest

from rota.errors import RotaError
from support.live import CONF, PATIENCE, Lasting, eventually, rota, sbatch, text_of

pytestmark = pytest.mark.slow

HEAD = """\
import os, re, socket, threading, time
from rota.api import hookimpl
"""
WAYS = {
    "sleeps": "time.sleep(600)",
    "spins": "while True: job.id",
    "locks": "(lock := threading.Lock()).acquire(); lock.acquire()",
    "listens": "(pair := socket.socketpair())[0].recv(1)",
    "matches": "re.match('(a+)+$', 'a' * 60 + 'b')",
    "swallows": "while True:\n            try: time.sleep(600)\n            except: pass",
    "shrugs": "try: time.sleep(600)\n        except: return None",
}


def gate(name, body):
    """It blocks from line 6 on."""
    hook = f"@hookimpl\ndef rota_job_gate(job):\n    if job.spec.name == {name!r}:\n"
    return f"{HEAD}{hook}        {body}\n"


def site(folder, extra="", **policies):
    for name, text in policies.items():
        (folder / f"{name}.py").write_text(text)
    names = ",".join(f"./{name}.py" for name in policies)
    return Lasting(folder, f"PluginTimeout=1\nPolicies={names}\n{extra}{CONF}")


def why(cluster, job):
    return rota("why", job, env=cluster.environment()).stdout


def completes(cluster):
    return cluster.wait(sbatch(cluster, ""), PATIENCE).state == "COMPLETED"


def test_a_gate_that_blocks_holds_only_its_job(tmp_path):
    with site(tmp_path, **{name: gate(name, body) for name, body in WAYS.items()}) as cluster:
        cluster.up()
        for name in WAYS:
            job = sbatch(cluster, f"-J {name}")
            assert cluster.run(f"squeue -h -j {job} -o %r").stdout == "PluginFailure\n"
            line = 7 if name == "swallows" else 6
            said = f"plugin {name}, in rota_job_gate: {tmp_path}/{name}.py:{line}: it blocked"
            assert said in text_of(cluster._home.log)
        assert "shrugs.py:6" in why(cluster, job)
        assert completes(cluster)


def test_the_next_start_does_not_hang_and_a_mended_policy_frees_the_job(tmp_path):
    with site(tmp_path, stuck=gate("bad", WAYS["sleeps"])) as cluster:
        cluster.up()
        job = sbatch(cluster, "-J bad")
        cluster.kill()
        cluster.up()
        assert "stuck.py:6" in why(cluster, job)

        Path("stuck.py").write_text(HEAD + "time.sleep(600)\n")
        refused = cluster.run("scontrol reconfigure", check=False)
        assert refused.returncode and "stuck.py:3: it blocked" in refused.stderr

        Path("stuck.py").write_text(gate("bad", "pass"))
        cluster.run("scontrol reconfigure")
        assert cluster.wait(job, PATIENCE).state == "COMPLETED"


def test_a_start_names_the_constructor_that_blocks(tmp_path):
    text = HEAD + "class Slow:\n    def __init__(self): time.sleep(600)\n"
    text += "@hookimpl\ndef rota_policy(): return Slow()\n"
    with (
        site(tmp_path, slow=text) as cluster,
        pytest.raises(RotaError, match=r"plugin slow, in rota_policy: .*slow.py:4: it blocked"),
    ):
        cluster.up()


def test_a_scheduler_that_blocked_once_is_asked_again(tmp_path):
    text = f"""{HEAD}
class Mine:
    def schedule(self, cycle):
        if cycle.queue and not os.path.exists("{tmp_path}/once"):
            open("{tmp_path}/once", "w").close()
            time.sleep(600)
        for job in cycle.queue:
            cycle.start(job)

@hookimpl
def rota_scheduler_types():
    return {{"sched/mine": lambda site: Mine()}}
"""
    with site(tmp_path, "SchedulerType=sched/mine\n", mine=text) as cluster:
        cluster.up()
        assert completes(cluster)
        assert f"sched/mine, in schedule: {tmp_path}/mine.py:8" in text_of(cluster._home.log)


def test_a_call_that_no_signal_ends_is_left_behind_by_a_new_start(tmp_path):
    wait = f"os.system('until [ -e {tmp_path}/go ]; do sleep 0.1; done')"
    with site(tmp_path, deaf=gate("bad", wait)) as cluster:
        try:
            cluster.up()
            running = sbatch(cluster, "", f"until [ -e {tmp_path}/go ]; do sleep 0.1; done")
            cluster.wait_for_start(running, PATIENCE)
            bad = sbatch(cluster, "-J bad --hold")
            cluster.run(f"scontrol release {bad}", check=False)
            cluster.run(f"scontrol release {bad}")
            eventually(lambda: "deaf.py:6" in why(cluster, bad))
            assert "could not be interrupted" in rota("status", env=cluster.environment()).stdout
        finally:
            Path("go").touch()
        ended = cluster.wait(running, PATIENCE)
        assert (ended.state, ended.attempt) == ("COMPLETED", 0)
        cluster.run("scontrol reconfigure")
        assert cluster.wait(bad, PATIENCE).state == "COMPLETED"
