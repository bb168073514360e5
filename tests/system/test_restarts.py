"""Jobs and steps carry on through the death of the controller and the agent."""

import random
import signal
import subprocess
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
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
from support.node import is_gone, pid_in, program, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def site(here):
    with Lasting(here) as cluster:
        yield cluster


def agent_of(site):
    children = psutil.Process(site.process.pid).children()
    return next(child for child in children if "rota_node" in child.cmdline())


def state(site, job):
    return site.run(f"sacct -XnPD -j {job} -o State,ExitCode").stdout.split()


def test_streams_lose_nothing(site):
    site.up()
    count = 400_000
    command = ["srun", "-N2", "-l", "sh", "-c", "echo ran >>runs; cat; exit 4"]
    Path("in").write_text("".join(f"{n}\n" for n in range(count)))
    with open("in") as source:
        srun = subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, env=site.environment(), text=True
        )
    seen = {"0": [], "1": []}
    with srun:
        for index, line in enumerate(srun.stdout):
            rank, _, number = line.partition(": ")
            seen[rank].append(int(number))
            if index == 1:
                site.kill()
                site.up()
            elif index == count // 2:
                agent_of(site).kill()
    assert seen["0"] == seen["1"] == list(range(count))
    assert (srun.returncode, text_of("runs")) == (4, "ran\nran\n")
    eventually(lambda: state(site, 1), ["FAILED|4:0"])


def test_waiting_and_running_clients_carry_on_after_a_stop(site):
    site.up()
    hold = ["salloc", "-N2", "--exclusive", "sh", "-c", f"echo $$ >pid; {GATE}; srun -l echo in"]
    options = {"env": site.environment(), "stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(hold, **options) as salloc:
        pid_in("pid")
        with subprocess.Popen(["srun", "printenv", "SLURM_JOB_ID"], **options) as srun:
            eventually(lambda: site.run("squeue -h -t PD -o %i").stdout, "2\n")
            site.down()
            site.up()
            Path("go").touch()
            assert (srun.stdout.read(), srun.wait(60)) == (b"2\n", 0)
        assert (sorted(salloc.stdout), salloc.wait(60)) == ([b"0: in\n", b"1: in\n"], 0)


def test_after_a_reboot_jobs_are_requeued_or_fail(site):
    site.up()
    script = f"echo ${{SLURM_RESTART_COUNT:-0}} >>runs$SLURM_JOB_ID; echo $$ >$SLURM_JOB_ID; {GATE}"
    again, never = sbatch(site, "", script), sbatch(site, "--no-requeue", script)
    shells = [psutil.Process(pid_in(str(job))) for job in (again, never)]
    agent = agent_of(site)
    site.kill()
    for process in [*(shell.parent() for shell in shells), *shells]:
        eventually(lambda: is_gone(agent.pid))
        process.kill()
    # The spool is never synced, so a crash may take all that it held.
    for path in (site.home / "spool").rglob("*"):
        if not path.is_dir():
            path.unlink()
    Path("go").touch()
    site.up()
    eventually(lambda: state(site, again), ["NODE_FAIL|0:0", "COMPLETED|0:0"])
    assert state(site, never) == ["NODE_FAIL|0:0"]
    assert (text_of(f"runs{again}"), text_of(f"runs{never}")) == ("0\n1\n", "0\n")


def test_each_job_runs_once_while_agents_are_killed(site):
    site.up()
    count, dice = 300, random.Random(1)
    script = "echo $SLURM_ARRAY_TASK_ID >>runs; exit $((SLURM_ARRAY_TASK_ID % 7))"
    job = sbatch(site, f"-a 0-{count - 1} -o /dev/null", script)
    for after in sorted(dice.sample(range(1, count - 20), 8)):
        wait_for(lambda after=after: text_of("runs").count("\n") >= after)
        with suppress(StopIteration, psutil.NoSuchProcess):
            agent_of(site).kill()
    eventually(lambda: site.run("squeue -h").stdout, "")
    assert sorted(map(int, text_of("runs").split())) == list(range(count))
    rows = site.run(f"sacct -XnPD -j {job} -o JobID,ExitCode").stdout.split()
    assert sorted(rows) == sorted(f"{job}_{task}|{task % 7}:0" for task in range(count))


def test_failures_of_nodes_are_contained(site, here):
    prolog = program(here / "prolog", '[ "$SLURMD_NODENAME" = n2 -a -d "$SLURM_JOB_WORK_DIR" ]')
    site.conf.write_text(f"{CONF}Prolog={prolog}\n")
    site.up()
    job = sbatch(site, "-o log", "echo $SLURMD_NODENAME")
    eventually(lambda: site.run(f"squeue -h -j {job} -o %r").stdout, "JobHeldUser\n")
    site.run(f"scontrol release {job}")
    eventually(lambda: state(site, job), ["NODE_FAIL|0:0", "COMPLETED|0:0"])
    assert text_of("log") == "n2\n"
    assert site.run("sinfo -hR -o '%N %u %E'").stdout == "n1 rota Prolog error\n"

    job = sbatch(site, "", "echo >>tries; kill -9 $PPID")
    eventually(lambda: state(site, job), ["FAILED|0:9"])
    assert text_of("tries") == "\n"
    assert "kill -9 $PPID" in rota("why", job, env=site.environment()).stdout


def test_job_that_is_lost_again_and_again_is_held(site):
    site.up()
    job = sbatch(site, "-w n1", "echo >>tries; sleep 600")
    for attempt in range(1, 7):
        eventually(lambda: text_of("tries"), "\n" * attempt)
        site.fail_node("n1")
        site.restore_node("n1")
    assert site.run(f"squeue -h -j {job} -o %r").stdout == "JobHeldUser\n"


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        eventually(psutil.Process(process.pid).status, psutil.STATUS_STOPPED)
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def echoing(site, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    return background([*command, "cat"], env=site.environment(), **pipes)


def echo(client):
    client.stdin.write(b"hello\n")
    return client.stdout.readline() == b"hello\n"


def test_input_that_comes_with_the_break_is_passed_on(site):
    site.up()
    with echoing(site, "srun") as srun:
        assert echo(srun)
        with stopped(srun):
            site.kill()
            site.up()
            srun.stdin.write(b"meanwhile\n")
        assert (srun.communicate(timeout=PATIENCE)[0], srun.returncode) == (b"meanwhile\n", 0)


@pytest.mark.parametrize("command", ["srun", "salloc"])
def test_a_stopped_client_keeps_its_job_and_a_dead_one_does_not(site, command):
    site.up()
    with echoing(site, command) as slow:
        assert echo(slow)
        with echoing(site, command) as dead, stopped(slow):
            assert echo(dead)
            site.kill()
            dead.kill()
            site.up()
            eventually(lambda: site.run("squeue -h -o '%i %T'").stdout, "1 RUNNING\n")
        assert echo(slow)
        slow.stdin.close()
        assert slow.wait(PATIENCE) == 0
    assert site.wait(1, PATIENCE).state == "COMPLETED"


def test_predictions_outlive_the_controller(here):
    with Lasting(here, CONF + "Policies=predict\n") as site:
        site.up()
        for job in [sbatch(site, "-t 600", "true") for _ in range(2)]:
            site.wait(job, PATIENCE)
        site.kill()
        site.up()
        site.wait_for_start(sbatch(site, "-n 4 -t 600", GATE), PATIENCE)
        waiting = sbatch(site, "-n 4 -t 600", "true")
        expected = site.run(f"squeue -h --start -o %S -j {waiting}").stdout.strip()
        assert datetime.fromisoformat(expected) < datetime.now() + timedelta(minutes=30)
        Path("go").touch()
        assert site.wait(waiting, PATIENCE).state == "COMPLETED"
