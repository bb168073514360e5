"""How the agent runs a job, holds it to its limits and ends it."""

import os
import pwd
import resource
import signal
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from support.node import GATE, Agent, is_gone, pid_in, program, wait_for

pytestmark = pytest.mark.slow

FOREVER = "while :; do sleep 0.05; done"
HOG = f"{sys.executable} -IS -c 'import time; held = b\"x\" * (80 << 20); time.sleep({{}})'"


@pytest.mark.parametrize(
    ("script", "ending"),
    [("true", ("COMPLETED", 0, 0)), ("exit 7", ("FAILED", 7, 0)), ("kill -9 $$", ("FAILED", 0, 9))],
)
def test_exit_status(agent, script, ending):
    report = agent.run(script)
    assert (report["state"], report["batch"]["exit_code"], report["batch"]["signal"]) == ending


def test_job_starts_clean(agent):
    agent.run("ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status | cut -f2")
    *descriptors, blocked, ignored = agent.output.split()
    assert set(descriptors) - {"10"} == {"0", "1", "2"}  # the shell keeps its script on 10
    assert int(blocked, 16) == int(ignored, 16) & 0x7FFFFFFF == 0


def test_bytes_that_are_not_utf8_arrive_unchanged(agent, here):
    odd = os.fsdecode(b"\xff\n'")
    agent.run(f'printf %s "$1$ODD" "{odd}"', batch={"argv": [odd], "environment": {"ODD": odd}})
    assert (here / "out").read_bytes() == b"\xff\n'" * 3


def test_missing_output_folder_is_created(agent, here):
    agent.run("echo hi", batch={"stdout": str(here / "a/b/log")})
    assert (here / "a/b/log").read_text() == "hi\n"


@pytest.mark.parametrize(
    ("batch", "problem"),
    [
        ({"stdout": "/dev/null/x"}, "Could not open the output file /dev/null/x: Not a directory"),
        ({"stdin": "/no/such"}, "Could not open the input file /no/such: No such file"),
        ({"directory": "/no/such"}, "Could not enter the working folder /no/such: No such file"),
        ({"script": "#!/no/such -x\n"}, "execve(): /no/such: No such file"),
        ({"environment": {"A": "\0"}}, "null byte"),
        ({"script": "#!/bin/sh\n\ud800"}, "Bad script"),
    ],
)
def test_a_job_that_cannot_be_launched_says_why(agent, batch, problem):
    report = agent.run("true", batch=batch)
    assert report["state"] == "FAILED" and problem in report["problem"]


def test_job_stuck_opening_its_output_can_be_cancelled(agent, here):
    os.mkfifo("pipe")
    agent.launch("true", batch={"stdout": str(here / "pipe"), "stderr": str(here / "pipe")})
    agent.cancel()
    assert agent.expect("ended")["state"] == "CANCELLED"


def test_daemonised_children_end_with_the_job(agent):
    daemon = f"(env -i setsid sh -c 'trap \"\" TERM; echo $$ >pid; {FOREVER}' &)"
    report = agent.run(f"{daemon}; until [ -s pid ]; do sleep 0.02; done", rules={"kill_wait": 600})
    assert report["state"] == "COMPLETED" and is_gone(pid_in("pid"))


def test_cancel_sends_term_then_kill(agent):
    agent.launch(f"trap 'echo termed' TERM; echo $$ >pid; {FOREVER}", rules={"kill_wait": 3})
    pid_in("pid")
    agent.cancel(cause="DUE TO PREEMPTION")
    report = agent.expect("ended")
    assert (report["state"], report["batch"]["signal"]) == ("CANCELLED", 9)
    assert "*** JOB 1 ON n1 CANCELLED AT" in agent.output and "DUE TO PREEMPTION" in agent.output
    assert "termed" in agent.output


def test_job_may_finish_within_its_grace(agent):
    agent.launch(f"echo $$ >pid; {GATE}")
    pid_in("pid")
    agent.cancel(grace=600)
    agent.inventory()
    Path("go").touch()
    assert agent.expect("ended")["state"] == "COMPLETED"


def test_time_limit_warns_and_kills_with_no_agent(agent):
    agent.launch(f"trap 'echo warned' USR1; echo $$ >pid; {FOREVER}", **warned(600))
    pid = pid_in("pid")
    agent.send("adjust", revision=1, suspended=False, time_left=3.1)
    agent.inventory()
    agent.kill()
    wait_for(lambda: is_gone(pid))
    agent.start()
    assert agent.expect("ended")["state"] == "TIMEOUT"
    assert agent.output.index("warned") < agent.output.index("DUE TO TIME LIMIT")


def warned(seconds):
    return {"time_left": seconds, "warning": {"signal": signal.SIGUSR1, "before": 3, "batch": True}}


def test_suspension_stops_processes_and_the_clock(agent):
    agent.launch(f"(setsid sleep 600 & echo $! >pid); {GATE}")
    sleeper = psutil.Process(pid_in("pid"))
    agent.send("adjust", revision=2, suspended=True, time_left=0)
    agent.send("adjust", revision=1, suspended=False, time_left=0)  # late, and so ignored
    wait_for(lambda: sleeper.status() == psutil.STATUS_STOPPED)
    agent.send("adjust", revision=3, suspended=False, time_left=600)
    wait_for(lambda: sleeper.status() == psutil.STATUS_SLEEPING)
    Path("go").touch()
    assert agent.expect("ended")["state"] == "COMPLETED"


def test_job_over_its_memory_is_stopped(agent):
    report = agent.run(HOG.format(600), memory=40)
    assert report["state"] == "OUT_OF_MEMORY" and "and had 40 MB" in report["problem"]
    assert "MEMORY LIMIT" in agent.output


def test_memory_shared_by_forks_counts_once(agent):
    forks = HOG.format(1.5).replace("time.sleep", "import os; os.fork(); os.fork(); time.sleep")
    assert agent.run(forks, memory=160)["state"] == "COMPLETED"


def test_cpu_time_and_peak_memory_are_recorded(agent):
    burn = f"{sys.executable} -IS -c 'import time\nwhile time.process_time() < 0.2: pass'"
    usage = agent.run(f"{HOG.format(0)}; {burn}")["batch"]
    assert usage["user_cpu"] + usage["system_cpu"] >= 0.2
    assert 80 << 20 <= usage["peak_memory"] < 160 << 20


@pytest.fixture
def root(here):
    """A delegated cgroup, in which plain files stand in for the kernel's."""
    root = here / "cgroup"
    root.mkdir()
    (root / "cgroup.controllers").write_text("cpu memory\n")
    (root / "cgroup.procs").write_text("")
    return root


def test_cgroup_gets_the_limit_and_its_oom_kills_count(agent, root):
    script = "echo $$ >pid; echo oom_kill 1 >$(echo cgroup/job-*)/memory.events; kill -9 $$"
    report = agent.run(script, memory=64, rules={"cgroup": str(root)})
    [cgroup] = root.glob("job-*")
    assert (cgroup / "memory.max").read_text() == str(64 << 20)
    assert pid_in(cgroup / "cgroup.procs") == pid_in("pid")
    assert report["state"] == report["batch"]["state"] == "OUT_OF_MEMORY"


@pytest.mark.parametrize("_", range(8))  # The order of the two exits varies.
def test_a_step_that_the_kernel_killed_is_reported_before_its_job_ends(agent, root, _):
    agent.launch(None, memory=64, rules={"cgroup": str(root)})
    # With the step's supervisor gone too, the job has nothing left to wait for.
    agent.launch_step("echo oom_kill 1 >$(echo cgroup/job-*)/memory.events; kill -9 $PPID $$")
    assert agent.expect("step_ended")["outcome"]["state"] == "OUT_OF_MEMORY"
    assert "ended" not in [report["kind"] for report in agent.unread]
    assert agent.expect("ended")["state"] == "OUT_OF_MEMORY"


def test_prolog_and_epilog_run_on_each_node_without_the_users_environment(agent, here):
    note = program(here / "note", f"echo $SLURM_SCRIPT_CONTEXT $SLURMD_NODENAME $OWN >>{here}/log")
    options = {"batch": {"environment": {"OWN": "x"}}, "rules": {"prolog": note, "epilog": note}}
    agent.run("echo job >>log", nodes=["n1", "n2"], **options)
    log = Path("log").read_text().splitlines()
    assert (sorted(log[:2]), log[2]) == (["prolog_slurmd n1", "prolog_slurmd n2"], "job")
    assert sorted(log[3:]) == ["epilog_slurmd n1", "epilog_slurmd n2"]


@pytest.mark.parametrize(
    ("body", "timeout", "cause"), [("exit 3", 60, "status 3"), ("sleep 600", 0, "ran for longer")]
)
def test_failed_prolog_drains_the_node_and_runs_nothing(agent, here, body, timeout, cause):
    rules = {"prolog": program(here / "prolog", body), "script_timeout": timeout}
    report = agent.run("touch ran", rules=rules)
    assert (report["state"], report["drain"]) == ("NODE_FAIL", {"n1": "Prolog error"})
    assert cause in report["problem"] and not Path("ran").exists()


def test_an_epilog_may_have_a_timeout_of_its_own(agent, here):
    rules = {"epilog": program(here / "epilog", "sleep 600"), "timeouts": {"epilog": 1}}
    assert "longer than EpilogTimeout" in agent.run("true", rules=rules)["drain"]["n1"]


def test_a_jobs_options_cannot_fail_the_prolog(agent):
    huge = {"SLURM_EXPORT_ENV": "x" * 200_000}
    report = agent.run("true", variables=huge, rules={"prolog": "/bin/true"})
    assert (report["state"], report["drain"]) == ("FAILED", {})


def test_failed_epilog_drains_the_node_and_leaves_the_result(agent):
    report = agent.run("true", rules={"epilog": "/no/such"})
    assert report["state"] == "COMPLETED" and report["drain"]["n1"].startswith("Epilog error")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can run a job as another user")
def test_job_runs_and_opens_its_files_as_its_owner():
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o1777)
        agent = Agent(folder)
        try:
            agent.run('id -u; id -G; stat -c "%u %a" $0', user="nobody")
            groups = " ".join(map(str, os.getgrouplist("nobody", nobody.pw_gid)))
            assert agent.output == f"{nobody.pw_uid}\n{groups}\n{nobody.pw_uid} 700\n"
            assert (folder / "out").stat().st_uid == nobody.pw_uid

            (folder / "roots").write_text("kept")
            report = agent.run("true", user="nobody", job=2, batch={"stdout": f"{folder}/roots"})
            assert "Permission denied" in report["problem"]
            assert (folder / "roots").read_text() == "kept"
        finally:
            agent.close()


def test_a_supervisor_carries_nothing_from_one_job_to_the_next(agent, here):
    show = "echo $PPID; ulimit -n; umask; pwd"
    first = {"limits": {"NOFILE": 77}, "umask": 0o077, "directory": "/"}
    assert agent.run(show, batch=first, time_left=3)["state"] == "COMPLETED"
    supervisor, *surroundings = agent.output.split()
    assert surroundings == ["77", "0077", "/"]
    agent.send("acknowledge")
    assert agent.run(f"{show}; sleep 3.2", job=2)["state"] == "COMPLETED"
    usual = str(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    assert agent.output.split() == [supervisor, usual, "0022", str(here)]


def test_script_that_asks_for_its_task_pid_gets_it(agent):
    assert agent.run('[ "$SLURM_TASK_PID" = $$ ]')["state"] == "COMPLETED"


@pytest.mark.parametrize("name", ["/dev/stderr", "/proc/self/fd/2"])
def test_output_never_goes_to_the_agents_log(here, name):
    (here / "log").write_text("kept\n")
    with open(here / "log", "a") as log:
        agent = Agent(here, log)
    agent.launch(f"echo mine; echo $$ >pid; {GATE}", batch={"stdout": name, "stderr": name})
    pid_in("pid")
    agent.cancel()
    agent.close()
    assert (here / "log").read_text() == "kept\n"


@pytest.mark.parametrize(
    ("controllers", "given", "expected"),
    [
        ("{0}", "/bin", "{0}/bin:/bin"),
        ("{0}", "/mine:{0}/bin:/bin", "/mine:{0}/bin:/bin"),
        ("/head", "/head/bin:/other/bin:{0}/bin:/bin", "{0}/bin:/other/bin:/bin"),
    ],
)
def test_a_job_finds_the_commands_of_this_hosts_home(agent, controllers, given, expected):
    home = agent.folder
    batch = {"environment": {"PATH": given.format(home), "ROTA_HOME": "/login"}}
    variables = {"ROTA_HOME": controllers.format(home)}
    agent.run("echo $ROTA_HOME $PATH", batch=batch, variables=variables)
    assert agent.output == f"{home} {expected.format(home)}\n"
