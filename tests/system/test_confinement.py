"""Jobs on a real node: their CPUs, GPUs and /dev/shm. tests/vm has what takes a cgroup."""

import json
import os
import pwd
import shutil
import socket
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from rota_live import testing
from rota_node import addresses, kernel, namespaces, topology
from support.live import GATE, Lasting, eventually, rota, sbatch
from support.node import pid_in, program

CORES = [set(core.cpus) for core in topology.whole_cores(topology.threads())]
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="it takes two cores")
needs_root = pytest.mark.skipif(
    bool(namespaces.refusal(hiding=True)), reason="it takes root, with the right to mount"
)
CONF = """\
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0
TaskProlog=before
TaskEpilog=after
NodeName=n1 CPUs=2 RealMemory=1000 Gres=gpu:3
PartitionName=main Nodes=ALL Default=YES
"""
SHOW_CPUS = f"{sys.executable} -ISc 'import os; print(sorted(os.sched_getaffinity(0)))'"


def stand_in(path):
    try:
        os.mknod(path, stat.S_IFCHR, os.stat("/dev/zero").st_rdev)
    except PermissionError:
        path.touch()
    path.chmod(0o666)


@pytest.fixture(scope="module")
def folder():
    """One that other users can reach."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cluster(folder):
    for name in ("gpu0", "gpu1", "twin"):
        stand_in(folder / name)
    (folder / "gres.conf").write_text(
        f"Name=gpu File={folder}/gpu0 Cores=1\nName=gpu File={folder}/gpu[1-2] Cores=0\n"
    )
    program(folder / "before", "echo export ORDER=site")
    program(folder / "after", '[ -z "$LOG" ] || echo site $SLURM_STEP_ID >>"$LOG"')
    with Lasting(folder, CONF) as cluster:
        cluster.up()
        yield cluster


@pytest.fixture
def site(cluster, folder, monkeypatch):
    work = Path(tempfile.mkdtemp(dir=folder))
    work.chmod(0o777)
    monkeypatch.chdir(work)
    yield cluster
    Path("go").touch()
    eventually(lambda: cluster.run("squeue -h").stdout, "")


def hold(site, name, options="", **how):
    job = sbatch(site, options, f"echo $$ >{name}; {GATE}", **how)
    return job, pid_in(name)


def cpus_of_tasks(site, options):
    lines = sorted(site.run(f"srun -l {options} {SHOW_CPUS}").stdout.splitlines())
    return [set(json.loads(line.partition(":")[2])) for line in lines]


def test_tasks_and_steps_have_cores_of_their_own(site):
    one, other = cpus_of_tasks(site, "-n2")
    assert one in CORES and other in CORES and one != other
    assert cpus_of_tasks(site, "-n2 --cpu-bind=none") == [one | other] * 2
    assert site.run("srun printenv OMPI_MCA_hwloc_base_binding_policy").stdout == "none\n"
    said = site.run("srun --cpu-bind=v,map_cpu:9999 true", check=False)
    assert said.returncode and "CPU binding outside of job step allocation" in said.stderr

    step = f"srun -n1 --exact sh -c 'echo $$ >$0; {GATE}'"
    sbatch(site, "-n2", f"{step} a & {step} b; wait")
    assert os.sched_getaffinity(pid_in("a")).isdisjoint(os.sched_getaffinity(pid_in("b")))


def test_cores_are_near_the_gpu_and_stay_across_a_restart(site):
    job, pid = hold(site, "a", "--gres=gpu:1")
    assert os.sched_getaffinity(pid) == CORES[1]
    eventually(lambda: "CPU_IDs=1 " in site.run(f"scontrol -d show job {job}").stdout)
    site.kill()
    site.up()
    assert cpus_of_tasks(site, f"--jobid={job}") == [CORES[1]]
    assert cpus_of_tasks(site, "--gres=gpu:1") == [CORES[0]]
    os.sched_setaffinity(pid, CORES[0])  # as mpirun would
    eventually(lambda: os.sched_getaffinity(pid), CORES[1])


@pytest.mark.skipif(len(CORES) > 2, reason="a larger host has cores to spare")
def test_a_job_whose_core_was_taken_resumes_on_another(site):
    (first, pid), (second, _) = hold(site, "a"), hold(site, "b")
    site.run(f"scontrol suspend {first}")
    _, later = hold(site, "c")
    assert os.sched_getaffinity(later) == os.sched_getaffinity(pid) == CORES[0]
    site.run(f"scancel {second}")
    site.wait(second)
    site.run(f"scontrol resume {first}")
    eventually(lambda: os.sched_getaffinity(pid), CORES[1])
    assert os.sched_getaffinity(later) == CORES[0]
    assert cpus_of_tasks(site, f"--jobid={first}") == [CORES[1]]


def as_user(name):
    user = pwd.getpwnam(name)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


@needs_root
def test_a_job_cannot_open_anothers_gpu(site, folder):
    _, holder = hold(site, "a", "--gres=gpu:1", **as_user("daemon"))
    Path("link").symlink_to(folder / "gpu0")
    tried = f"{folder}/gpu[01] {folder}/twin link /proc/[1-9]*/root{folder}/gpu0"
    script = f"for path in {tried}; do head -c0 $path 2>/dev/null && echo $path; done; true"
    Path("try").write_text(script)
    outside = site.run("sh try", **as_user("nobody")).stdout
    assert "link" in outside and "/proc/" in outside and f"/proc/{holder}/" not in outside
    for way in (
        "srun --gres=gpu:1 env -i sh try",
        "sbatch -QW --gres=gpu:1 --wrap 'env -i sh try'",
    ):
        said = site.run(["sh", "-c", f"{way}; cat slurm-*.out; true"], **as_user("nobody")).stdout
        assert said.split() == [f"{folder}/gpu1"]
    shown = site.run("srun --gres=gpu:1 printenv CUDA_VISIBLE_DEVICES SLURM_STEP_GPUS").stdout
    assert shown.split() == ["0", "1"]  # CUDA counts only the cards that it can open


@needs_root
def test_without_landlock_a_user_namespace_closes_proc(folder, monkeypatch):
    monkeypatch.setattr(namespaces, "_landlock_has_scopes", lambda: False)
    stand_in(device := folder / "alone")

    outside = f"/proc/{os.getpid()}/root{device}"

    def open_from_inside():
        made = namespaces.Namespaces(None, [str(device)], [])
        made.seal()
        os.open(outside, os.O_RDONLY)

    assert kernel.refusal(lambda: os.open(outside, os.O_RDONLY)) == ""
    assert kernel.refusal(open_from_inside) == "Permission denied"


@needs_root
def test_dev_shm_is_counted_and_only_the_jobs_own_is_cleaned(site):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as others:
        own = f"{others.name}.job"
        job = sbatch(site, "--mem=20", f"echo >{own}; srun test -e {own} && rm -f {others.name}")
        assert site.wait(job).state == "COMPLETED"
        job = sbatch(site, "--mem=20", f"head -c 50M /dev/zero >{own}; true")
        assert site.wait(job).state == "OUT_OF_MEMORY"
        assert os.path.exists(others.name) and not os.path.exists(own)
        site.wait(sbatch(site, f"-o {others.name}", "echo kept"))
        assert others.read() == b"kept\n"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as shared:
        site.run(f"srun -o {shared}/%t echo kept")
        assert Path(shared, "0").read_text() == "kept\n"


def test_the_status_says_what_is_enforced(site, folder):
    said = rota("status", "--home", folder / "home").stdout
    assert "Enforced on n1" in said and "bound by affinity" in said
    assert f"GPU 2 is not confined: its device file {folder}/gpu2 is missing" in said
    assert "more takes a delegated cgroup" in said


def test_the_sites_task_scripts_run_around_the_users(site):
    program(Path("mine"), 'echo "export ORDER=$ORDER,user"')
    program(Path("last"), 'echo user >>"$LOG"')
    step = "srun --task-prolog=./mine --task-epilog=last printenv ORDER"
    job = sbatch(site, "-o out", f"echo $ORDER; {step}; exit 3", env={"LOG": "log"})
    assert site.wait(job).exit_code == 3
    assert Path("out").read_text() == "site\nsite,user\n"
    assert Path("log").read_text() == "user\nsite 0\nsite -5\n"


def test_a_login_shell_keeps_the_commands(site, folder):
    Path(".profile").write_text("PATH=/usr/bin:/bin\n")
    Path("own").write_text("OWN=read\n")
    known = {"HOME": os.getcwd(), "BASH_ENV": "./own"}
    for shell, own in (("bash -l", "read"), ("sh -l", "")):
        script = f"#!/bin/{shell}\necho $(command -v squeue) $OWN $1\n"
        Path("job").write_text(script)
        site.run("sbatch -W -o out job word", env=known)
        assert Path("out").read_text().split() == f"{folder}/home/bin/squeue {own} word".split()


@pytest.mark.skipif(bool(addresses.refusal()), reason="this user gets no mount namespace")
def test_pretend_nodes_have_an_address_and_bind_nothing(here):
    hosts = Path("/etc/hosts").read_bytes()
    with testing.cluster() as cluster, socket.create_server(("127.0.0.1", 0)) as server:
        Path("job").write_text(
            "#!/bin/bash\nMASTER_ADDR=$(scontrol show hostnames $SLURM_JOB_NODELIST | head -n1)\n"
            f'srun bash -c "echo >/dev/tcp/$MASTER_ADDR/{server.getsockname()[1]}"\n'
        )
        cluster.run("sbatch -W -N2 job")
        assert cpus_of_tasks(cluster, "-n1") == [os.sched_getaffinity(0)]
    assert Path("/etc/hosts").read_bytes() == hosts
