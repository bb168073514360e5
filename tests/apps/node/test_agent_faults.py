"""A job runs once and is reported, whatever is killed, repeated or late."""

import json
import os
import signal
import sys
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.live import background
from support.node import GATE, is_gone, pid_in, wait_for

pytestmark = pytest.mark.slow

COUNTED = f"echo ran >>runs; echo $$ >pid; {GATE}; exit 5"
HIDING = (
    "(env -i sh -c 'echo $$ >bare; exec sleep 600' &);"
    " (env -i setsid sh -c 'echo $$ >daemon; exec sleep 600' &)"
)


def test_running_job_is_found_by_the_next_agent(agent):
    agent.launch(COUNTED)
    pid_in("pid")
    agent.kill()
    assert agent.start() == [[1, 0]]
    agent.launch(COUNTED)
    Path("go").touch()
    assert agent.expect("ended")["batch"]["exit_code"] == 5
    assert Path("runs").read_text() == "ran\n"


def test_end_is_repeated_until_acknowledged(agent):
    agent.launch(COUNTED)
    supervisor = psutil.Process(pid_in("pid")).ppid()
    agent.kill()
    Path("go").touch()
    wait_for(lambda: is_gone(supervisor))
    for _ in range(2):
        agent.start()
        assert agent.expect("ended")["batch"]["exit_code"] == 5
        agent.kill()
    agent.start()
    agent.send("acknowledge")
    assert agent.inventory() == []
    left = {path.name for path in agent.spool.rglob("*") if path.is_file()}
    assert left == {"identity", "login.sh"}


def test_launch_that_is_repeated_after_the_end_is_ignored(agent):
    agent.run("echo ran >>runs")
    agent.launch("echo ran >>runs")
    agent.send("acknowledge")
    assert (agent.inventory(), Path("runs").read_text()) == ([], "ran\n")


def test_launch_meant_for_an_earlier_boot_is_ignored(agent):
    agent.launch("true", boot="earlier")
    assert agent.inventory() == []


def test_kill_that_overtakes_its_launch_wins(agent):
    agent.cancel()
    assert agent.expect("ended")["state"] == "CANCELLED"
    agent.launch("touch ran")
    agent.inventory()
    assert not psutil.Process(agent.process.pid).children() and not Path("ran").exists()


def test_job_is_lost_when_all_of_its_processes_are(agent):
    agent.launch(COUNTED)
    shell = psutil.Process(pid_in("pid"))
    agent.kill()
    for process in shell.parent(), shell:
        process.kill()
        wait_for(lambda process=process: is_gone(process.pid))
    agent.start()
    report = agent.expect("ended")
    assert (report["state"], report["nodes"]) == ("NODE_FAIL", ["n1"])


@pytest.mark.parametrize("watched", [True, False], ids=["by its agent", "with no agent"])
def test_job_is_gone_before_the_loss_of_its_supervisor_is_reported(agent, watched):
    agent.launch(f"{HIDING}; {COUNTED}")
    pids = [pid_in(name) for name in ("pid", "bare", "daemon")]
    supervisor = psutil.Process(pids[0]).ppid()
    if not watched:
        agent.kill()
    os.kill(supervisor, signal.SIGKILL)
    if not watched:
        wait_for(lambda: is_gone(supervisor))
        agent.start()
    report = agent.expect("ended")
    assert [pid for pid in pids if not is_gone(pid)] == []
    assert (report["state"], report["batch"]["signal"]) == ("FAILED", signal.SIGKILL)


def test_loss_of_a_supervisor_spares_other_jobs(agent):
    agent.launch(f"{HIDING}; {GATE}", job=2)
    others = [pid_in("bare"), pid_in("daemon")]
    assert agent.run("kill -9 $PPID; sleep 600")["job"] == 1
    assert not any(map(is_gone, others))


@pytest.mark.skipif(os.getuid() != 0, reason="only root runs other users' jobs")
def test_job_that_cannot_have_killed_its_supervisor_may_be_requeued(agent):
    agent.launch(None, user="nobody")
    wait_for((agent.spool / "jobs/1.0").exists)
    wait_for((agent.spool / "jobs/1.0").read_text)
    psutil.Process(agent.process.pid).children()[0].kill()
    assert agent.expect("ended")["state"] == "NODE_FAIL"


def test_untagged_processes_of_an_earlier_release_are_found(agent):
    agent.kill()
    name = (agent.spool / "identity").read_text().split()[1]
    (agent.spool / "jobs/1.0").write_text('\n{"nodes": ["n1"], "job": 1, "attempt": 0}')
    script = "(env -i sh -c 'echo $$ >bare; exec sleep 600' &); sleep 600"
    marked = {"env": {**os.environ, "ROTA_RUN": f"{name}-1.0"}, "start_new_session": True}
    with background(["sh", "-c", script], **marked) as shell:
        bare = pid_in("bare")
        agent.start()
        assert agent.expect("ended")["state"] == "NODE_FAIL"
        assert is_gone(bare) and is_gone(shell.pid)


def test_no_signal_to_its_parent_that_can_be_survived_disturbs_a_job(agent):
    numbers = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
    volley = "; ".join(f"kill -{number:d} $PPID" for number in [*numbers, signal.SIGSTOP])
    agent.launch(f"{volley}; {GATE}; exit 5")
    agent.launch_step(f"{volley}; exit 6")
    while "exit" not in (frame := agent.expect("stream")["frame"]):
        pass
    assert frame["exit"] == 6
    Path("go").touch()
    report = agent.expect("ended")
    assert (report["state"], report["batch"]["exit_code"]) == ("FAILED", 5)


def test_programs_start_with_no_signal_blocked(agent):
    check = "exec grep SigBlk /proc/self/status"
    prolog = agent.folder / "prolog"
    prolog.write_text(f"#!/bin/bash\n{check} >{agent.folder}/mask\n")
    prolog.chmod(0o755)
    agent.run("bash", batch={"script": f"#!/bin/bash\n{check}\n"}, rules={"prolog": str(prolog)})
    assert agent.output == Path("mask").read_text() == f"SigBlk:\t{0:016}\n"


def test_step_is_gone_before_the_loss_of_its_supervisor_is_reported(agent):
    agent.launch(COUNTED)
    agent.launch_step(f"{HIDING}; until [ -s bare -a -s daemon ]; do :; done; kill -9 $PPID")
    assert agent.expect("step_ended")["outcome"]["state"] == "FAILED"
    assert [is_gone(pid_in(name)) for name in ("bare", "daemon", "pid")] == [True, True, False]


def test_job_on_a_host_that_shuts_down_is_lost_and_has_not_failed(agent):
    agent.launch(COUNTED)
    shell = psutil.Process(pid_in("pid"))
    shell.parent().terminate()
    with suppress(psutil.NoSuchProcess):
        shell.terminate()
    assert agent.expect("ended")["state"] == "NODE_FAIL"


def test_result_survives_a_full_disk_and_an_agent(agent):
    agent.launch(COUNTED)
    pid_in("pid")
    record = agent.spool / "jobs/1.0"
    record.unlink()
    record.symlink_to("/dev/full")
    Path("go").touch()
    agent.expect("ended")
    agent.kill()
    agent.start()
    assert agent.expect("ended")["batch"]["exit_code"] == 5
    agent.send("acknowledge")
    assert agent.inventory() == []


def test_job_ends_if_its_cluster_is_deleted(agent):
    agent.launch(COUNTED)
    shell = pid_in("pid")
    agent.kill()
    (agent.spool / "jobs/1.0.sock").unlink()
    wait_for(lambda: is_gone(shell))


def test_repeated_signal_is_sent_once(agent):
    script = "trap 'echo got' RTMIN; trap 'touch go' RTMIN+1; echo $$ >pid; " + GATE
    agent.launch(script, batch={"script": f"#!/bin/bash\n{script}\n"})
    pid_in("pid")
    agent.send("signal", token="a", signal=signal.SIGRTMIN, target="batch")
    wait_for(lambda: agent.output)
    agent.send("signal", token="a", signal=signal.SIGRTMIN, target="batch")
    agent.send("signal", token="b", signal=signal.SIGRTMIN + 1, target="batch")
    agent.expect("ended")
    assert agent.output == "got\n"


def test_step_that_overtakes_its_job_runs_once_and_keeps_its_output_for_srun(agent):
    for _ in range(2):
        agent.launch_step("echo ran >>runs; echo hello")
    agent.launch(None)
    while "exit" not in agent.expect("stream")["frame"]:
        pass
    agent.kill()
    agent.start()
    agent.send("stream", step=0, frame={"ack": 0, "again": True})
    frames = {frame["seq"]: frame for frame in (agent.expect("stream")["frame"] for _ in range(3))}
    assert [b64decode(f["data"]) for f in frames.values() if "data" in f] == [b"hello\n"]
    agent.send("stream", step=0, frame={"ack": 3})
    assert agent.expect("step_ended")["outcome"]["state"] == "COMPLETED"
    assert Path("runs").read_text() == "ran\n"


def test_step_has_its_own_time_limit(agent):
    agent.launch(None)
    agent.launch_step("sleep 600", time_left=0.1)
    while "exit" not in (frame := agent.expect("stream")["frame"]):
        pass
    agent.send("stream", step=0, frame={"ack": frame["seq"]})
    assert agent.expect("step_ended")["outcome"]["state"] == "TIMEOUT"
    assert not [report for report in agent.unread if report["kind"] == "ended"]


def test_spool_of_the_first_format_is_read(agent):
    agent.kill()
    (agent.spool / "identity").write_text("1 0123456789abcdef")
    (agent.spool / "jobs/7.2").write_text(
        '\n{"nodes": ["n1"], "job": 7, "attempt": 2}\n{"kind": "ended", "nod'
        '\n{"kind": "ended", "nodes": ["n1"], "job": 7, "attempt": 2, "state": "TIMEOUT", '
        '"batch": null, "problem": "", "drain": {}, "age": 0, "at": 1700000000.5}'
    )
    assert agent.start() == [[7, 2]]
    report = agent.expect("ended")
    assert report["state"] == "TIMEOUT" and report["age"] > 86400


def test_an_id_that_a_restored_controller_gives_out_again_runs(agent):
    agent.run("true")
    agent.send("acknowledge")
    agent.send("signal", token="for the first", signal=signal.SIGKILL, target="all")
    assert agent.inventory() == []
    assert agent.run("sleep 0.1; exit 4")["batch"]["exit_code"] == 4


def test_ranks_cannot_put_more_than_a_report_holds(agent):
    Path("rank.py").write_text(
        """import os
fd = int(os.environ["PMI_FD"])
for key in range(1000):
    os.write(fd, b"cmd=put key=%d value=%s\\n" % (key, b"\\xff" * 2000))
    answer = os.read(fd, 100)
open("answer", "wb").write(answer)
os.write(fd, b"cmd=barrier_in\\n")
os.read(fd, 100)"""
    )
    agent.launch(None)
    agent.launch_step(f"{sys.executable} -IS rank.py", pmi="(vector,(0,1,1))")
    while "fence" not in (frame := agent.expect("stream")["frame"]):
        pass
    assert 2**21 < len(json.dumps(frame["pairs"])) <= 2**22
    assert Path("answer").read_text() == "cmd=put_result rc=-1 msg=no_room\n"
