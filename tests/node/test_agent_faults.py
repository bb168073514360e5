"""A job runs once and is reported, whatever is killed, repeated or late."""

import json
import os
import signal
import sys
from base64 import b64decode
from pathlib import Path

import psutil

from support.node import GATE, is_gone, pid_in, wait_for

COUNTED = f"echo ran >>runs; echo $$ >pid; {GATE}; exit 5"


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
    keeper = psutil.Process(pid_in("pid")).ppid()
    agent.kill()
    Path("go").touch()
    wait_for(lambda: is_gone(keeper))
    for _ in range(2):
        agent.start()
        assert agent.expect("ended")["batch"]["exit_code"] == 5
        agent.kill()
    agent.start()
    agent.send("acknowledge")
    assert agent.inventory() == []
    assert [path.name for path in agent.spool.rglob("*") if path.is_file()] == ["identity"]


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


def test_job_does_not_outlive_its_keeper(agent):
    agent.launch(COUNTED)
    shell = pid_in("pid")
    os.kill(psutil.Process(shell).ppid(), signal.SIGKILL)
    assert agent.expect("ended")["state"] == "NODE_FAIL"
    wait_for(lambda: is_gone(shell))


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
