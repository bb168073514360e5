"""The GPUs and the variables that jobs and steps get, on a running cluster."""

import os
import pwd
from pathlib import Path

import pytest

from rota_live import testing
from support.gpus import nvidia_smi
from support.live import GATE, sbatch, text_of

pytestmark = pytest.mark.usefixtures("here")

CONF = """\
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_interval=1
AccountingStorageTRES=gres/gpu
MpiDefault=pmix_v4
Prolog={folder}/prolog.d/*
NodeName=g1 CPUs=16 RealMemory=64000 Gres=gpu:a100:4,shard:8
NodeName=amd CPUs=2 RealMemory=1000 Gres=gpu:2,mps:200 Weight=2
NodeName=n1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=16000 Weight=3
PartitionName=main Nodes=ALL Default=YES
"""
SHOW = "sh -c 'echo [$CUDA_VISIBLE_DEVICES]'"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "slurm.conf").write_text(CONF.format(folder=folder))
    (folder / "gres.conf").write_text("NodeName=amd Name=gpu Flags=amd_gpu_env\n")
    (folder / "prolog.d").mkdir()
    for name in "ab":
        script = folder / "prolog.d" / name
        script.write_text(f"#!/bin/sh\necho {name} >>{folder}/ran-$SLURM_JOB_ID\n")
        script.chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def site(folder):
    with pytest.MonkeyPatch.context() as monkeypatch:
        nvidia_smi(folder, monkeypatch, *["A100"] * 4)
        with testing.cluster(folder / "slurm.conf") as cluster:
            yield cluster


def job(site, options, script, **run_options):
    sbatch(site, f"--wait -o log {options}", script, timeout=60, check=False, **run_options)
    return text_of("log").strip()


def each_task(site, options, step):
    """What each task sees, in the order of their ranks."""
    lines = job(site, options, f"srun -l {step} {SHOW} | sort").splitlines()
    return " ".join(line.split()[-1] for line in lines)


@pytest.mark.parametrize("export", ["NONE", "A=b"])
def test_export_none_still_gives_home_and_user(site, export):
    me, show = pwd.getpwuid(os.getuid()), "printenv HOME USER LOGNAME"
    seen = job(site, f"--export={export}", f"{show}; srun {show}", env={"HOME": "/other"})
    assert seen.split() == [me.pw_dir, me.pw_name, me.pw_name] * 2


def test_what_is_exported_stands_and_nil_gives_nothing(site):
    assert job(site, "--export=HOME=/mine", "printenv HOME") == "/mine"
    assert job(site, "--export=NIL", "printenv HOME USER") == ""


def test_a_shard_job_sees_its_gpu(site):
    assert job(site, "--gres=shard:1", f"{SHOW}; srun printenv SLURM_SHARDS_ON_NODE") == "[0]\n1"


@pytest.mark.parametrize("where", ["", "Nodes=g1", "NodeCnt=1"])
def test_gpus_with_shards_are_not_said_to_be_busy_for_a_reservation(site, where):
    wanted = f"Start=now Duration=5 Users=root TRES=cpu=2,gres/gpu:a100=1 {where}"
    done = site.run(f"scontrol create reservation {wanted}", check=False)
    assert "g1 has shards" in done.stderr


def test_gres_used_names_the_devices(site):
    held = [sbatch(site, f"--gres={gres}", GATE) for gres in ("gpu:a100:2", "shard:2", "shard:1")]
    for number in held:
        site.wait_for_start(number, 60)
    used = site.run("sinfo -hN -n g1 -O GresUsed:200").stdout.strip()
    last_shard = job(site, "--gres=shard:1", SHOW)
    Path("go").touch()
    for number in held:
        site.wait(number, 60)
    assert (used, last_shard) == ("gpu:a100:2(IDX:0-1),shard:3(-/2,-/2,2/2,1/2)", "[3]")


def test_ntasks_per_gpu_gives_each_task_one_gpu(site):
    assert each_task(site, "-N1 --gpus-per-node=4 --ntasks-per-gpu=1", "") == "[0] [1] [2] [3]"


@pytest.mark.parametrize(
    ("options", "step", "seen"),
    [
        ("--gres=gpu:2 --ntasks-per-gpu=2", "", "[0] [0] [1] [1]"),
        ("-n4 --gres=gpu:2", "--ntasks-per-gpu=1", "[0] [1]"),
        ("--gpus=2 --ntasks-per-gpu=1", "-n1 --gpus-per-task=2", "[0,1]"),
        ("-n3 --gres=gpu:3 --gpu-bind=verbose,map_gpu:2*2,0", "", "[2] [2] [0]"),
        ("-n2 --gres=gpu:4", "--gpu-bind=mask_gpu:0x9,6", "[0,3] [1,2]"),
        ("-n2 --gres=gpu:4", "--gpu-bind=per_task:2", "[0,1] [2,3]"),
        ("-n2 --gpus-per-task=1", "--gpu-bind=none", "[0,1] [0,1]"),
        ("-n2 --gpus=2 --gpus-per-task=1", "--gpu-bind=closest", "[0] [1]"),
    ],
)
def test_each_task_sees_the_gpus_that_it_is_bound_to(site, options, step, seen):
    assert each_task(site, options, step) == seen


def test_steps_side_by_side_get_gpus_of_their_own(site):
    task = "echo $CUDA_VISIBLE_DEVICES >>seen; until [ $(wc -l <seen) = 2 ]; do sleep 0.05; done"
    step = f"srun -n1 --exact sh -c '{task}'"
    job(site, "--gres=gpu:2 --ntasks-per-gpu=1", f"{step} & {step}; wait")
    assert sorted(text_of("seen").split()) == ["0", "1"]


@pytest.mark.parametrize(
    ("bind", "cause"), [("map_gpu:3", "names GPU 3"), ("single:0", "is not closest, none")]
)
def test_a_binding_that_cannot_be_had_is_refused(site, bind, cause):
    done = site.run(f"srun --gres=gpu:1 --gpu-bind={bind} touch ran", check=False)
    assert cause in done.stderr and not Path("ran").exists()


@pytest.mark.parametrize("none", ["--gres=none", "--gpus=0"])
def test_a_step_with_gres_none_has_no_gpus(site, none):
    step = f"srun {none} sh -c 'echo [${{CUDA_VISIBLE_DEVICES-all}}$SLURM_GPUS_ON_NODE]'"
    assert job(site, "--gpus-per-node=2", step) == "[]"


def test_amd_gpu_env_sets_only_the_rocm_variable(site):
    script = "env | grep VISIBLE_DEV; printenv CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
    stale = {"CUDA_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "1"}
    assert job(site, "-w amd --gres=gpu:1", script, env=stale) == "ROCR_VISIBLE_DEVICES=0"
    assert job(site, "-w amd --gres=mps:30", script).split() == ["ROCR_VISIBLE_DEVICES=0", "30"]


def test_a_job_knows_its_gpus_for_each_node(site):
    assert job(site, "--gpus-per-node=a100:2", "printenv SLURM_GPUS_PER_NODE") == "a100:2"


def test_a_job_gets_its_gpus_under_select_linear():
    Path("linear.conf").write_text(
        "SelectType=select/linear\nSchedulerParameters=batch_sched_delay=0\n"
        "NodeName=n1 CPUs=4 Gres=gpu:4,shard:8\nPartitionName=p Nodes=n1 Default=YES"
    )
    with testing.cluster(Path("linear.conf").resolve()) as cluster:
        assert job(cluster, "--gres=gpu:2", "printenv SLURM_GPUS_ON_NODE") == "2"
        assert cluster.run("srun --gres=shard:2 printenv SLURM_GPUS_ON_NODE").stdout == "1\n"


@pytest.mark.parametrize(
    ("options", "tasks"),
    [
        ("-w n1", 1),
        ("-w g1,n1 --exclusive", 2),
        ("-G1 --cpus-per-gpu=4", 1),
        ("-w n1 --exclusive -c4", 4),
        ("-w g1 -G2 --gpus-per-task=1", 2),
        ("-w g1 -G2 --ntasks-per-gpu=2", 4),
    ],
)
def test_srun_runs_one_task_on_a_node_however_many_cpus_it_holds(site, options, tasks):
    assert site.run(f"srun {options} printenv SLURM_NTASKS").stdout.split() == [str(tasks)] * tasks


def test_nomultithread_counts_cores_in_the_environment(site):
    show = "printenv SLURM_CPUS_ON_NODE SLURM_JOB_CPUS_PER_NODE"
    seen = job(site, "-w n1 -n2 -c2 --hint=nomultithread", f"{show}; srun -n1 {show}")
    assert seen.split() == ["4", "4", "2", "4"]


def test_steps_leave_the_idle_threads_of_a_job_alone(site):
    options = "-w n1 -n4 --hint=nomultithread"
    steps = "srun -n5 true; srun -n2 -c4 true; srun -n2 -c2 true && srun -n8 -O true && echo fit"
    seen = job(site, options, f"{steps}; srun -n1 -c1 --exact printenv SLURM_CPUS_ON_NODE")
    assert seen.count("More processors requested") == 2 and seen.split()[-2:] == ["fit", "1"]
    first = "srun -n3 --exact sh -c 'touch held; sleep 99' & until [ -e held ]; do sleep .1; done"
    others = "srun -I1 -n2 --exact echo two; srun -n1 --exact echo one"
    seen = job(site, options, f"{first}; {others}")
    assert "nodes are busy" in seen and {"one", "two"} & set(seen.split()) == {"one"}


def test_ntasks_per_core_overrides_a_hint(site):
    options = "-w n1 -n4 --ntasks-per-core=2 --hint=nomultithread"
    assert job(site, options, "squeue -h -j $SLURM_JOB_ID -o %C") == "4"


def test_programs_that_a_script_calls_know_the_task_pid(site):
    *_, shell = lines = job(site, "", "env; echo $$").splitlines()
    assert f"SLURM_TASK_PID={shell}" in lines


def test_a_versioned_mpi_default_does_not_stop_the_cluster(site):
    assert job(site, "-n2", "srun printenv PMI_SIZE").split() == ["2", "2"]


def test_each_prolog_of_a_pattern_runs(site, folder):
    assert job(site, "", f"cat {folder}/ran-$SLURM_JOB_ID").split() == ["b", "a"]


def test_a_script_starts_the_same_with_and_without_a_fork(rota_cluster, tmp_path):
    # The limit of locks is the job's tag, and signals past 28 include two of the C library's own.
    facts = (
        "umask; grep -v locks /proc/self/limits; pwd; echo $(($$ - SLURM_TASK_PID)) $#;"
        " ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c18-;"
        " env | cut -d= -f1 | sort"
    )
    for name, shell in ("quick", "/bin/sh"), ("forked", "/bin/../bin/sh"):
        script, command = f"#!{shell}\n{facts}\n", f"sbatch -W -o {name} /dev/stdin a b"
        rota_cluster.run(command, input=script, cwd=tmp_path, umask=0o027)
    assert "\n0 2\n" in (tmp_path / "quick").read_text()
    assert (tmp_path / "quick").read_text() == (tmp_path / "forked").read_text()
    assert (tmp_path / "quick").stat().st_mode == (tmp_path / "forked").stat().st_mode
