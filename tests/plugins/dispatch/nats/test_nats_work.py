"""A lab that grows from one host to several, and the work that it then does."""

import glob
import json
import pwd
import signal
import subprocess
import time

import pytest

from support import hosts
from support.live import GATE, eventually, text_of

pytestmark = pytest.mark.cluster
USER = pwd.getpwnam("nobody")
MPI_SUM = r"""#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **args) {
    int rank, sum;
    char host[64];
    MPI_Init(&count, &args);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    printf("%d %s %d\n", rank, host, sum);
    return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def cluster():
    """n1 may speak only for its jobs, n2 for anyone, and login for users."""
    with hosts.network(names=("head", "n1", "n2", "login")) as cluster:
        cluster.up()
        assert cluster.head.out("srun -J before -w n2 hostname") == "head"
        cluster.head.rota("hosts", "init", "--address", "head")
        eventually(lambda: cluster.head.out("sinfo -hR -o '%N %E'"), "n[1-2] No agent has joined")
        cluster.enroll("n1")
        cluster.enroll("n2", "--admin")
        cluster.enroll("login", "--submit")
        cluster.join(cluster.n1, cluster.n2, cluster.login)
        cluster.wait_until_idle()
        yield cluster


def test_history_is_kept(cluster):
    assert cluster.login.out("sacct -anPX --name before -o State", user=USER) == "COMPLETED"


def test_a_file_that_is_in_use_is_refused_and_not_kept(cluster):
    home = cluster.folder / "twin"
    join = ["hosts", "join", cluster.folder / "n1.rota-host", "--home", home]
    done = cluster.login.rota(*join, check=False)
    assert (done.returncode, "joined already, from n1" in done.stderr) == (1, True), done.stderr
    assert not (home / "credentials.json").exists()


def test_a_host_is_told_if_it_is_no_node(cluster):
    logs = [text_of(machine.home / "agent.log") for machine in (cluster.login, cluster.n1)]
    assert ["no node in slurm.conf" in log for log in logs] == [True, False]


def test_user_works_from_the_login_host(cluster):
    script = "ulimit -Sn; srun sh -c 'echo $(hostname) $(id -un)' | sort"
    sbatch = ["sbatch", "-W", "-N2", "-o", "mine", "--wrap", script]
    cluster.login.run(["prlimit", "--nofile=321:", *sbatch], user=USER)
    assert text_of(cluster.work / "mine") == "321\nn1 nobody\nn2 nobody\n"


def test_salloc_names_the_home_of_the_host_that_it_runs_on(cluster):
    script = "echo $ROTA_HOME; srun printenv ROTA_HOME; srun printenv SLURM_LAUNCH_NODE_IPADDR"
    done = cluster.login.run(["salloc", "-w", "n1", "sh", "-c", script], user=USER, check=False)
    assert done.stdout.split() == [str(cluster.login.home), str(cluster.n1.home)]


def test_hosts_speak_only_for_whom_they_are_enrolled(cluster):
    def refusal(machine, command, user=None):
        done = machine.run(command, check=False, user=user)
        assert done.returncode
        return done.stderr

    login, n1 = cluster.login, cluster.n1
    assert "--admin" in refusal(login, "sbatch --wrap true")
    assert "--admin" in refusal(login, "srun true")
    refusal(login, "scontrol update NodeName=n1 State=DRAIN Reason=x")
    in_roots_group = pwd.struct_passwd((*USER[:3], 0, *USER[4:]))
    assert "same ids" in refusal(login, "sbatch --wrap true", in_roots_group)
    assert "--submit" in refusal(n1, "sbatch --wrap true", USER)
    assert n1.out("sinfo -h -o %N", user=USER) == "n[1-2]"

    job = login.out(["sbatch", "--parsable", "-w", "n2", "--wrap", "sleep 600"], user=USER)
    cluster.client.wait_for_start(job, 60)
    assert "denied" in refusal(n1, f"srun --jobid={job} true", USER)
    assert "denied" in refusal(n1, f"scontrol write batch_script {job} -", USER)
    n1.run(f"scancel {job}", user=USER, check=False)
    assert cluster.client.job(job).state == "RUNNING"
    login.run(f"scancel {job}", user=USER)
    assert cluster.client.wait(job, 60).state == "CANCELLED"


def test_input_and_output_larger_than_any_window(cluster):
    text = "".join(f"{number}\n" for number in range(400_000))
    printed = cluster.login.run("srun -N2 -l cat", user=USER, input=text).stdout.splitlines(True)
    for label in "0: ", "1: ":
        assert "".join(line[3:] for line in printed if line.startswith(label)) == text


def test_largest_script(cluster):
    script = "#!/bin/sh\nwc -c < $0\nexit\n".ljust(4 * 2**20, "\x01")
    cluster.n2.run("sbatch -W -o large", input=script)
    assert int(text_of(cluster.work / "large")) == len(script)


def test_srun_carries_signals_and_outlasts_the_broker(cluster):
    script = f"trap 'hostname; exit 3' USR1; echo up; read line; echo $line; {GATE}"
    with cluster.n2.start(["srun", "-N2", "sh", "-c", script]) as srun:
        try:
            assert [srun.stdout.readline() for _ in range(2)] == ["up\n"] * 2
            cluster.head.kill("broker")
            print("still here", file=srun.stdin, flush=True)
            assert [srun.stdout.readline() for _ in range(2)] == ["still here\n"] * 2
            srun.send_signal(signal.SIGUSR1)
            assert sorted(srun.communicate(timeout=60)[0].split()) == ["n1", "n2"]
            assert srun.returncode == 3
        finally:
            srun.kill()


def test_job_ends_with_its_srun(cluster):
    with cluster.n2.start(["srun", "-N2", "sh", "-c", "echo $SLURM_JOB_ID; sleep 600"]) as srun:
        job = srun.stdout.readline().strip()
        srun.kill()
    assert cluster.client.wait(job, 60).state == "CANCELLED"


@pytest.mark.parametrize(
    ("library", "launcher"), [("mpich", "srun"), ("mpich", "mpiexec.mpich"), ("openmpi", "srun")]
)
def test_mpi_across_hosts(cluster, library, launcher):
    hosts.require(f"mpicc.{library}")
    command = [f"mpicc.{library}", "-xc", "-", "-o", cluster.work / "sum"]
    subprocess.run(command, input=MPI_SUM, text=True, check=True, umask=0o022)
    sbatch = ["sbatch", "-W", "-t2", "-N2", "--ntasks-per-node=2", "-o", launcher, "-e", "errors"]
    # Over TCP, Debian's MPICH often deadlocks in MPI_Finalize, whatever has started it.
    variables = {"UCX_TLS": "sm,self"}
    done = cluster.login.run(
        [*sbatch, "--wrap", f"{launcher} ./sum"], user=USER, env=variables, check=False
    )
    printed = sorted(text_of(cluster.work / launcher).splitlines())
    assert done.returncode == 0, (printed, text_of(cluster.work / "errors"))
    assert printed == ["0 n1 6", "1 n1 6", "2 n2 6", "3 n2 6"]


def test_clock_ten_minutes_behind(cluster):
    library = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    if not library:
        pytest.skip("libfaketime is not installed")
    behind = {"LD_PRELOAD": library[0], "FAKETIME": "-600", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    cluster.n1.rota("hosts", "stop")
    assert "joined as n1" in cluster.n1.rota("hosts", "join", env=behind).stderr
    before = int(time.time())
    job = cluster.head.out("sbatch --parsable -W -t1 -w n1 --wrap 'sleep 1'")
    record = cluster.client.wait(job, 60)
    assert record.state == "COMPLETED"
    assert before <= record.start < record.end <= time.time()
    logged = text_of(cluster.n1.home / "agent.log").splitlines()[-1][:19]
    assert time.time() - time.mktime(time.strptime(logged, "%Y-%m-%d %H:%M:%S")) > 590


def test_revoked_credentials_do_not_join(cluster):
    cluster.head.rota("hosts", "revoke", "login")
    listed = json.loads(cluster.head.rota("hosts", "list", "--json").stdout)
    assert listed == [
        {"name": "n1", "speaks_for": "jobs"},
        {"name": "n2", "speaks_for": "administrators"},
    ]
    file = cluster.folder / "login.rota-host"
    done = cluster.login.rota("hosts", "join", file, check=False)
    assert (done.returncode, "revoked" in done.stderr) == (1, True), done.stderr


def test_a_prologs_output_is_in_the_agents_log(cluster):
    (cluster.folder / "slurm.conf").write_text(f"{hosts.CONF}Prolog=/usr/bin/env\n")
    cluster.head.run("scontrol reconfigure")
    cluster.head.run("srun -w n2 true")
    assert "prolog_slurmd" in text_of(cluster.n2.home / "agent.log")


def test_missing_hardware_is_explained(cluster):
    conf = hosts.CONF.replace("SlurmdParameters=config_overrides\n", "").replace(
        "n[1-2] CPUs=4", "n1 CPUs=1\nNodeName=n2 CPUs=4096"
    )
    (cluster.folder / "slurm.conf").write_text(conf)
    cluster.n2.run("scontrol reconfigure")
    eventually(cluster.states, {"n1": "idle", "n2": "drain"})
    assert "slurm.conf says 4096" in cluster.n2.out("sinfo -hR -o %E")


def test_controller_is_not_started_in_an_agents_home(cluster):
    done = cluster.n1.rota("up", check=False)
    assert (done.returncode, "joined" in done.stderr) == (1, True), done.stderr
