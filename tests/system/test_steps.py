"""srun, salloc and what jobs are told, on a running cluster."""

import fcntl
import os
import pty
import random
import shlex
import signal
import struct
import subprocess
import termios
from pathlib import Path

import psutil
import pytest

from rota_live import testing
from support.live import GATE, eventually, sbatch, text_of
from support.node import is_gone, pid_in

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(scope="module")
def site():
    with testing.cluster(nodes=2, cpus=4, gpus=2, settings={"KillWait": 1}) as cluster:
        yield cluster


def lines(site, command, **options):
    return sorted(site.run(command, timeout=60, **options).stdout.splitlines())


def start(site, command, **options):
    options = {"stdin": subprocess.DEVNULL, "env": site.environment(), **options}
    return subprocess.Popen(shlex.split(command), **options)


def batch(site, options, script):
    sbatch(site, f"--wait -o log {options}", script, timeout=60, check=False)
    return text_of("log")


@pytest.mark.parametrize(
    ("options", "places"),
    [
        ("-N2 -n4 --ntasks-per-node=2", ["0 0 n1", "1 1 n1", "2 0 n2", "3 1 n2"]),
        ("-N2 -n4 --ntasks-per-node=2 -m cyclic", ["0 0 n1", "1 0 n2", "2 1 n1", "3 1 n2"]),
        (
            "-N2 --ntasks-per-node=3 -m plane=2",
            ["0 0 n1", "1 1 n1", "2 0 n2", "3 1 n2", "4 2 n1", "5 2 n2"],
        ),
        ("-m arbitrary -w n2,n1,n2", ["0 0 n2", "1 0 n1", "2 1 n2"]),
        ("-w n2 -O -n5", [f"{rank} {rank} n2" for rank in range(5)]),
    ],
)
def test_ranks(site, options, places):
    show = "sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURMD_NODENAME'"
    assert lines(site, f"srun {options} {show}") == places


def test_large_binary_input_and_output_pass_unchanged(site):
    data = random.Random(1).randbytes(3_000_000)
    Path("in").write_bytes(data)
    with open("in") as source, open("out", "w") as sink:
        task = "srun -N2 -u sh -c 'if [ $SLURM_PROCID = 0 ]; then cat; else cat >copy; fi' "
        assert start(site, task, stdin=source, stdout=sink).wait(60) == 0
    assert Path("out").read_bytes() == Path("copy").read_bytes() == data


def test_a_script_and_its_steps_have_the_variables_of_the_job(site):
    script = """echo $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME)) $SLURM_STEP_ID
        echo $SLURM_JOB_EXCLUSIVE $SLURM_TRES_PER_TASK $SLURM_JOB_SEGMENT_SIZE; umask 027
        srun -N1 -n1 -r1 printenv SLURMD_NODENAME SLURM_CPUS_ON_NODE SLURM_UMASK"""
    said = batch(site, "-N2 --ntasks-per-node=2 --tres-per-task=cpu=2 -t10 --segment=2", script)
    assert said.split() == ["600", "-5", "NO", "cpu=2", "2", "n2", "2", "0027"]


def test_each_task_runs_its_own_program(site):
    Path("conf").write_text("0 echo leader\n1-2 echo worker %t %o\n")
    assert lines(site, "srun --multi-prog conf x") == ["leader x", "worker 1 0 x", "worker 2 1 x"]
    assert "no record for task id 3" in site.run("srun -n4 --multi-prog conf", check=False).stderr


def test_a_task_has_a_prolog_and_an_epilog(site):
    for name, text in {
        "before": "echo export A=b $SLURM_PROCID; echo unset HOME; echo print hi; sleep 60 &",
        "after": "sleep 0.2; echo $SLURM_TASK_PID >pid; exit 4",
    }.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    done = site.run("srun --task-prolog=before --task-epilog=after sh -c 'echo $A:$HOME $$'")
    assert done.stdout == f"hi\nb 0: {text_of('pid')}"
    assert "--task-epilog failed: status=4" in done.stderr
    done = site.run("srun --task-prolog=after echo ran", check=False)
    assert (done.returncode, done.stdout) == (4, "")
    assert "--task-prolog failed status=4" in done.stderr


def test_propagate_names_the_limits_that_go_along(site):
    show = "sh -c 'ulimit -t; ulimit -n'"
    script = f"ulimit -St 99; ulimit -Sn 200; srun {show}; srun --propagate=cpu {show}"
    cpu, files, asked_cpu, other_files = batch(site, "", script).split()
    assert (files, asked_cpu) == ("200", "99")
    assert cpu != "99" and other_files != "200"


def test_variables_choose_the_umask_and_the_statuses_of_failures(site):
    script = """umask 022; export SLURM_EXIT_ERROR=70 SLURM_EXIT_IMMEDIATE=71
        SLURM_UMASK=027 srun sh -c 'umask; umask 070; srun --overlap sh -c umask'
        SLURM_UMASK=077 sbatch -QW -o private --wrap true; stat -c %a private
        for run in 'sbatch -p no --wrap true' 'salloc -p no true' 'srun false' \
            'salloc -I -N2 --exclusive true' 'env SLURM_UMASK=9 sbatch --wrap true'
        do $run 2>/dev/null; echo $?; done"""
    assert batch(site, "", script).split() == ["0027", "0077", "600", "70", "70", "1", "71", "70"]


@pytest.mark.parametrize(
    ("asked", "share"),
    [("--mem=400", "400M"), ("--mem-per-cpu=200", "200M"), ("--mem-per-gpu=150", "150M")],
)
def test_a_step_is_accounted_memory_by_the_unit_that_its_job_asked_in(site, asked, share):
    script = "srun -n1 -G1 --exact true; sacct -nP -j $SLURM_JOB_ID.0 -o alloctres"
    assert f"mem={share}," in batch(site, f"-N1 -n2 -G2 {asked}", script)


def test_srun_can_ignore_a_signal(site):
    task = "sh -c 'touch armed; until [ -e go ]; do sleep 0.05; done'"
    srun = start(site, f"srun --ignore-signals=TERM {task}")
    eventually(Path("armed").exists)
    srun.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        srun.wait(0.5)
    Path("go").touch()
    assert srun.wait(60) == 0


def test_verbose_commands_name_the_job_and_the_step(site):
    done = site.run("salloc -v -w n1 -n2 srun -v printenv SLURM_JOB_ID")
    job = done.stdout.split()[0]
    assert {
        "salloc: ntasks              : 2",
        f"salloc: JobId={job} returned by the controller",
        "salloc: Nodes n1 are ready for job",
        f"srun: launching StepId={job}.0 on host n1, 2 tasks: [0-1]",
    } <= set(done.stderr.splitlines())
    assert ": Completed\n" in done.stderr
    done = site.run("sbatch -v --parsable --wait --wrap true")
    assert f"sbatch: JobId={int(done.stdout)} " in done.stderr


def test_tasks_are_told_where_srun_is(site):
    assert lines(site, "srun printenv SLURM_LAUNCH_NODE_IPADDR") == ["127.0.0.1"]


def test_closed_input_is_empty_input(site):
    assert lines(site, "sh -c 'srun wc -c <&-'") == ["0"]


def test_labelled_lines_stay_whole(site):
    task = "sh -c 'printf a; sleep 0.1; printf \"b\\nc\"'"
    assert lines(site, f"srun -n2 -l {task}") == ["0: ab", "0: c", "1: ab", "1: c"]


def test_files(site):
    site.run("srun -n2 -o new/%2t.out -e all.err sh -c 'echo $SLURM_PROCID; echo e >&2'")
    assert [text_of(n) for n in ("new/00.out", "new/01.out", "all.err")] == ["0\n", "1\n", "e\ne\n"]
    assert lines(site, "srun -n2 -l -i 1 cat", input="x\n") == ["1: x"]
    assert lines(site, "srun -n2 -l -i new/01.out cat") == ["0: 1", "1: 1"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("srun -n3 -N1 sh -c 'kill -9 $$'", 137, ": Killed"),
        ("srun no-such-program", 2, "execve(): no-such-program: No such file or directory"),
        ("srun -n2 -K sh -c '[ $SLURM_PROCID = 0 ] || sleep 600; exit 3'", 143, "exit code 3"),
        ("srun -n2 -W1 sh -c '[ $SLURM_PROCID = 0 ] || sleep 600'", 143, "First task exited"),
        ("srun -o /dev/null/x true", 1, "Could not open the output file /dev/null/x"),
        ("srun --mpi=mvapich true", 1, "Invalid MPI type"),
        ("srun --jobid=99999 true", 1, "Invalid job id specified"),
        ("srun --mem=20 sh -c 'yes | tail -n 40000000'", 1, "Out Of Memory"),
        ("salloc -n1 srun -n2 true", 1, "More processors requested than permitted"),
        ("salloc -N1 srun -N2 -n2 true", 1, "Only allocated 1 nodes asked for 2"),
        ("salloc --mem=10 srun --mem=20 true", 1, "Memory required by task is not available"),
        ("salloc no-such-program", 1, "Unable to run command"),
        ("salloc -K sh -c 'scancel $SLURM_JOB_ID; exec sleep 600'", 143, "has been revoked"),
    ],
)
def test_failures(site, command, status, message):
    done = site.run(command, check=False, timeout=60)
    assert message in done.stderr and done.returncode == status
    eventually(lambda: lines(site, "squeue -h"), [])


def test_signals_are_passed_on(site):
    srun = start(site, f"srun sh -c 'trap \"exit 9\" USR1; echo $$ >pid; {GATE}'")
    pid_in("pid")
    srun.send_signal(signal.SIGUSR1)
    assert srun.wait(60) == 9


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_job_ends_with_its_srun(site, number):
    srun = start(site, f"srun sh -c 'echo $$ >pid; {GATE}'")
    task = pid_in("pid")
    srun.send_signal(number)
    srun.wait(60)
    eventually(lambda: (is_gone(task), lines(site, "squeue -h")), (True, []))


def test_pending_job_ends_with_its_srun(site):
    srun = start(site, "srun --hold true", stderr=subprocess.PIPE)
    with srun:
        assert b"queued and waiting for resources" in srun.stderr.readline()
        srun.kill()
    eventually(lambda: lines(site, "squeue -h"), [])


def test_terminal(site):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    before = termios.tcgetattr(slave)
    command = "setsid -w -c srun --pty sh -c 'stty size >size; echo $$ >pid; exec sleep 600'"
    srun = start(site, command, stdin=slave, stdout=slave, stderr=slave)
    pid_in("pid")
    os.write(master, b"\x03")
    assert srun.wait(60) == 128 + signal.SIGINT
    assert (text_of("size"), termios.tcgetattr(slave)) == ("31 97\n", before)
    os.close(master)
    os.close(slave)


def test_step_waits_for_cpus_unless_it_overlaps(site):
    script = f"""srun sh -c 'touch first; {GATE}; echo first' &
        until [ -e first ]; do sleep 0.05; done
        srun --overlap echo overlap
        srun echo second 2>waiting &
        until [ -s waiting ]; do sleep 0.05; done; touch go; wait"""
    assert batch(site, "-n1", script).split() == ["overlap", "first", "second"]


def test_suspension_reaches_steps_and_a_cancel_ends_them(site):
    job = sbatch(site, "-N2", "srun -w n2 -n1 sh -c 'echo $$ >pid; exec sleep 600'")
    task = psutil.Process(pid_in("pid"))
    for verb, status in ("suspend", "stopped"), ("resume", "sleeping"), ("suspend", "stopped"):
        site.run(f"scontrol {verb} {job}")
        eventually(task.status, status)
    site.run(f"scancel {job}")
    assert site.wait(job, 60).state == "CANCELLED" and is_gone(task.pid)


def test_step_that_never_starts_frees_its_cpus(site):
    assert batch(site, "", "srun -o /dev/null/x true 2>/dev/null; srun -Q echo next") == "next\n"


def test_every_step_is_accounted_for(site):
    job = sbatch(site, "--wait", "for i in $(seq 24); do srun true; done", timeout=120)
    steps = [f"{job}", f"{job}.batch", *(f"{job}.{step}" for step in range(24))]
    assert site.run(f"sacct -nP -j {job} -o JobID").stdout.split() == steps


def test_jobs_and_steps_get_gpus_of_their_own(site):
    show = 'echo "[$CUDA_VISIBLE_DEVICES]"'
    first = sbatch(site, "-w n1 --gres=gpu:1 -o first", f"{show}; {GATE}")
    assert batch(site, "-w n1 --gres=gpu:1", show) == "[1]\n"
    assert batch(site, "-w n1", show) == "[]\n"
    each = batch(site, "-w n2 -n2 --gpus-per-task=1", f"{show}; srun -l sh -c '{show}' | sort")
    assert each.splitlines() == ["[0,1]", "0: [0]", "1: [1]"]
    Path("go").touch()
    site.wait(first, 60)
    assert text_of("first") == "[0]\n"


def test_job_does_not_inherit_the_variables_of_the_job_that_submits_it(site):
    stale = {"SLURM_ARRAY_TASK_ID": "4", "SLURM_STEP_ID": "1", "SLURM_KEPT": "yes"}
    sbatch(site, "--wait -o log", "echo $SLURM_ARRAY_TASK_ID$SLURM_STEP_ID$SLURM_KEPT", env=stale)
    assert text_of("log") == "-5yes\n"


def test_allocation_with_no_shell_outlasts_salloc(site):
    job = site.run("salloc --no-shell -N2").stderr.split()[-1]
    assert lines(site, f"srun --jobid={job} printenv SLURMD_NODENAME") == ["n1", "n2"]
    site.run(f"scancel {job}")
    eventually(lambda: lines(site, "squeue -h"), [])
