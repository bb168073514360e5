"""What running jobs use: their processes, and GPUs through a stand-in for NVIDIA's library."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from rota_live.running.gpu_shares import UNKNOWN, share_of
from rota_node.usage.sample import CardSample, GpuProcess
from support.gpus import nvidia_smi
from support.live import GATE, Lasting, eventually, rota, sbatch, text_of
from support.node import pid_in
from support.nvml import CRASH, GB, GPU_IS_LOST, HANG, Nvml

EXAMPLE = Path(__file__).parents[2] / "examples/plugins/idle_gpus.py"
CONF = """\
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=200
SchedulerParameters=batch_sched_delay=0
JobAcctGatherFrequency=1
AccountingStorageTRES=gres/gpu
NodeName=g1 CPUs=4096 RealMemory=9000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
"""
HOLD = """\
import os, time
rank = int(os.environ["SLURM_PROCID"])
held = b"x" * ((rank + 1) * 50 << 20)
print(os.getpid(), file=open(f"task{rank}", "w"), flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
"""


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("the stand-in takes a C compiler")
    nvidia_smi(tmp_path, monkeypatch, "A100", "A100")
    library = Nvml(tmp_path)
    library.show([], [])
    for name, value in library.environment.items():
        monkeypatch.setenv(name, value)
    return library


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Lasting(tmp_path, CONF) as cluster:
        yield cluster


def rows(site, command):
    return [line.split("|") for line in site.run(command).stdout.splitlines()]


def gpu_use(site, step):
    said = site.run(f"sstat -nP -j {step} -o TRESUsageInTot").stdout
    return dict(re.findall(r"gres/(\w+)=(\w+)", said))


def megabytes(size):
    return int(size) / 2**20


@pytest.mark.slow
def test_each_command_tells_tasks_apart(site):
    site.up()
    Path("hold.py").write_text(HOLD)
    job = sbatch(site, "-n2", f"srun {sys.executable} -IS hold.py")
    first, second = pid_in("task0"), pid_in("task1")
    columns = "JobID,MaxRSSTask,MaxRSS,AveRSS"
    batch, step = sorted(rows(site, f"sstat -anP --noconvert -j {job} -o {columns}"), reverse=True)
    assert step[:2] == [f"{job}.0", "1"] and megabytes(batch[2]) < 50
    assert 100 < megabytes(step[2]) < 125 and 75 < megabytes(step[3]) < 100

    listed = [line.split() for line in site.run(f"scontrol listpids {job}.0").stdout.splitlines()]
    assert listed[1:] == [[str(p), str(job), "0", n, n] for p, n in ((first, "0"), (second, "1"))]
    assert f"JobId={job}.0 ends at" in site.run(f"scontrol pidinfo {second}").stdout
    assert "Failed to locate" in site.run(f"scontrol pidinfo {os.getpid()}", check=False).stderr
    assert "has not ended" in site.run(f"seff {job}").stdout
    free = int(re.search(r"FreeMem=(\d+)", site.run("scontrol show node g1").stdout)[1])
    assert 0 < free < megabytes(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))

    Path("go").touch()
    site.wait(job)
    [[largest]] = rows(site, f"sacct -nP --noconvert -j {job}.0 -o MaxRSS")
    assert 100 < megabytes(largest) < 125
    said = site.run(f"seff {job}").stdout
    assert 50 < float(re.search(r"Memory Efficiency: (.*)% of 400.00 MB", said)[1]) < 63
    assert "COMPLETED (exit code 0)" in said and "GPU" not in said
    assert "No steps running" in site.run(f"sstat -j {job}").stderr
    assert site.run("seff 999", check=False).returncode == 2


@pytest.mark.slow
def test_gpu_use_reaches_accounting_and_the_report(nvml, site):
    unseen = 2**22 + 1  # as in a container, where NVML's pids name nothing
    nvml.show([(unseen, 30, GB)], [(unseen, 20, 0)])
    site.up()
    # Accounting counts whole seconds, and two samples may fall in one.
    job = sbatch(site, "--gres=gpu:2", f"echo $$ >pid; sleep 1; {GATE}")
    pid = pid_in("pid")
    eventually(lambda: gpu_use(site, f"{job}.batch"), {"gpumem": "1G", "gpuutil": "50"})
    nvml.show([(pid, 30, GB)], [(pid, 20, 2 * GB)])
    eventually(lambda: gpu_use(site, f"{job}.batch"), {"gpumem": "3G", "gpuutil": "50"})
    Path("go").touch()
    site.wait(job)
    said = site.run(f"seff {job}").stdout
    assert "GPU Efficiency: 25.00%" in said and "GPU Memory Utilized: 3.00 GB" in said

    def reported():
        [user] = json.loads(rota("report", site.home, "--json").stdout)["users"]
        return user["gpu"]["efficiency"], user["gpu_memory_gb"]

    assert reported() == pytest.approx((0.25, 1.5))
    site.down()
    assert reported() == pytest.approx((0.25, 1.5))


@pytest.mark.slow
def test_steps_that_are_shorter_than_the_time_between_samples_are_no_waste(nvml, site):
    nvml.show([(2**22 + 1, 100, GB)], [])
    site.up(overrides=("JobAcctGatherFrequency=2",))
    job = sbatch(site, "--gres=gpu:1", "while [ ! -e go ]; do srun sleep 0.5; done")
    eventually(lambda: len(rows(site, f"sacct -nP -j {job}")) > 10)
    Path("go").touch()
    site.wait(job)
    said = site.run(f"seff {job}").stdout
    assert float(re.search(r"GPU Efficiency: (.*)%", said)[1]) == pytest.approx(100, abs=2)


@pytest.mark.slow
def test_the_example_ends_an_idle_job_but_none_over_a_faulty_library(nvml, site):
    nvml.show(fault=HANG)
    site.up(overrides=(f"Policies={EXAMPLE}", "IdleGpuWarn=0:01", "IdleGpuGrace=0:01"))
    busy, idle = (sbatch(site, f"--gres=gpu:1 -o {n}.out", f"echo $$ >{n}; {GATE}") for n in "ab")
    pid, _ = pid_in("a"), pid_in("b")
    [log] = site.home.glob("*.log")
    for fault, words in ((HANG, "not answer"), (CRASH, "crashed"), (GPU_IS_LOST, "GPU is lost")):
        nvml.show(fault=fault)
        eventually(lambda words=words: words in text_of(log))
        assert rows(site, f"sstat -nP -j {idle}.batch -o MaxRSS") != [[""]]
    assert not gpu_use(site, f"{idle}.batch") and not text_of("b.out")

    nvml.show([(pid, 90, GB)], [])
    assert site.wait(idle, 60).state == "CANCELLED"
    assert re.search(r"have been idle.*\n.*Ended by .*its GPUs were idle", text_of("b.out"))
    assert site.job(busy).state == "RUNNING" and not text_of("a.out")


def card(percent, *processes):
    return CardSample([("g1", 0)], percent, 9 * GB, 80 * GB, [GpuProcess(*p) for p in processes])


def test_a_shared_card_is_divided_by_process():
    owners = {10: (1, 0), 11: (1, 1), 20: (2, 0)}
    shared = card(90, (10, 45, GB), (11, 15, GB), (20, 30, 4 * GB))
    first, second, absent = (share_of(n, "ann", shared, owners, alone=False) for n in (1, 2, 3))
    assert first[:3] == (60, 2 * GB, {0: 0.75, 1: 0.25})
    assert (second[:2], absent[:2]) == ((30, 4 * GB), (0, 0))
    assert share_of(1, "ann", card(90, (99, 90, GB)), owners, alone=False) == UNKNOWN


@pytest.mark.parametrize(
    ("percent", "processes", "expected"),
    [
        (90, [(99, 90, GB, "bob", "python")], (0, 0, True)),
        (90, [(99, None, GB, "ann", "python")], (90, GB, False)),  # as from salloc's shell
        (90, [(10, 90, GB), (99, 0, 4, "gdm", "Xorg")], (90, GB, False)),
        (0, [(10, None, GB), (99, None, 4, "gdm", "Xorg")], (0, GB, False)),
        (90, [(10, None, GB), (99, None, 4, "gdm", "Xorg")], (None, GB, True)),
    ],
)
def test_processes_of_no_job_on_a_card_that_one_job_holds(percent, processes, expected):
    share = share_of(1, "ann", card(percent, *processes), {10: (1, 0)}, alone=True)
    assert (share.utilization, share.memory, share.doubtful_utilization) == expected
