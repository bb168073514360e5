"""How a request is resolved, and what is refused."""

import pytest

from support.select import Bench

CONF = """
Licenses=matlab:4
DefMemPerCPU=100
NodeName=old CPUs=4 RealMemory=4000 TmpDisk=10 VirtualMemory=5000 Speed=2.4 OS=5.9
NodeName=new CPUs=8 RealMemory=8000 TmpDisk=90 VirtualMemory=9000 Speed=3.1 OS=5.10.0 Labels=quiet
NodeName=gpu CPUs=6 RealMemory=6000 Gres=gpu:t4:2 Features=ib
PartitionName=main Nodes=ALL Default=YES
PartitionName=cpu Nodes=old,new
"""


@pytest.mark.parametrize(
    "minimum",
    [
        {"min_cpus": 7},
        {"memory": 7000},
        {"min_tmp_disk": 11},
        {"min_virtual_memory": 5001},
        {"min_speed": 2.5},
        {"min_os": "5.10"},
        {"labels": ("quiet",)},
        {"exclude": ("old", "gpu")},
    ],
    ids=str,
)
def test_minimum_for_each_node(minimum):
    assert Bench(CONF).where() == ["old"]
    assert Bench(CONF).where(**minimum) == ["new"]


@pytest.mark.parametrize(
    ("args", "fields", "words"),
    [
        ("-c 9", {}, "9 CPUs asked for, and the best node has 8"),
        ("--mem=1T", {}, "1048576 MB of memory asked for, and the best node has 8000"),
        (f"-c {2**30} --mem-per-cpu={2**40}", {}, f"mem adds up to {2**70}, and the limit is"),
        (f"-N {2**30} --gres=gpu:{2**50} --mem=1", {}, f"gpu adds up to {2**80}"),
        (f"-n {2**30} -c {2**30}", {}, f"cpu adds up to {2**60}"),
        ("--tmp=91", {}, "91 MB of temporary disk asked for, and the best node has 90"),
        ("", {"min_speed": 3.5}, "3.5 in processor speed asked for, and the best node has 3.1"),
        ("", {"min_os": "6"}, "OS 6 or later asked for, and the best node has 5.10.0"),
        ("--gres=gpu:3", {}, "3 gpu asked for, and the best node has 2"),
        ("--gpus=3", {}, "3 of gpu asked for, and the best node has 2"),
        ("--gres=gpu:2 --mem-per-gpu=5000", {}, "10000 MB of memory asked for, and the best node"),
        ("-N 2 -n 15", {}, "15 CPUs asked for, and the best 2 nodes have 14"),
        ("-N 1 -n 9", {}, "9 CPUs asked for, and the best node has 8"),
        ("-N 3 -c 5", {}, "3 nodes with 5 CPUs asked for, and 2 would do"),
        ("-w old -c 5", {}, "5 CPUs asked for, which old lacks (it has 4)"),
        ("-c 7 -C ib", {}, "7 CPUs asked for, and the best otherwise suitable node has 6"),
        ("-N 2 -x new --contiguous", {}, "are consecutive"),
        ("-C ib -x gpu", {}, "features ib asked for, and no otherwise suitable node qualifies"),
        ("-N 1 -C ib*2", {}, "need 2 nodes, and it may have 1"),
        ("--gres=fpga:1", {}, "Invalid generic resource (gres) specification"),
        ("-C sparc", {}, "Invalid feature specification (no node has the feature 'sparc')"),
        ("-L matlab:5", {}, "5 of matlab asked for, and the site has 4"),
        ("-L stata", {}, "there is no license 'stata'; the site has matlab"),
        ("-w n9", {}, "Invalid node name specified"),
        ("-w old -x old", {}, "old is both required and excluded"),
        ("-p cpu -w gpu", {}, "gpu is not in partition cpu"),
    ],
)
def test_refusal_gives_the_figures(args, fields, words):
    assert words in Bench(CONF).refusal(args, **fields)


@pytest.mark.parametrize(
    ("args", "reason"), [("-N 4", "PartitionNodeLimit"), ("-n 19", "PartitionConfig")]
)
def test_more_than_the_partition_has_waits_for_ever(args, reason):
    wait = Bench(CONF).why(args)
    assert (wait.reason, wait.never) == (reason, True)


def gets(settings, args):
    node = "NodeName=n[1-2] Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=32000"
    placement = Bench(f"{settings}\n{node} Gres=gpu:a:2,gpu:b:2").submit(args).placement
    return placement.cpus, placement.memory, placement.gres


@pytest.mark.parametrize(
    ("settings", "args", "cpus", "memory"),
    [
        ("", "", 2, 32000),
        ("DefMemPerNode=700", "", 2, 700),
        ("DefMemPerCPU=700", "-n 3", 4, 2800),
        ("DefMemPerCPU=700\nDefMemPerGPU=900", "--gres=gpu:3", 2, 2700),
        ("DefMemPerCPU=1\nDefCpuPerGPU=3", "--gres=gpu:2", 6, 6),
        ("DefMemPerCPU=1\nDefCpuPerGPU=3", "--gres=gpu:2 -c 2", 2, 2),
        ("DefMemPerCPU=1", "--gpus=3 --cpus-per-gpu=4", 12, 12),
        ("DefMemPerCPU=1", "-n 2 --gpus-per-task=2 --cpus-per-gpu=2", 8, 8),
        ("MaxMemPerCPU=1000", "--mem-per-cpu=3600", 4, 3600),
        ("MaxMemPerCPU=1000", "--mem=5500", 6, 5500),
        ("MaxMemPerCPU=4000", "--mem=0", 8, 32000),
        ("MaxMemPerNode=9000", "--mem=0", 2, 9000),
        ("SelectTypeParameters=CR_Socket_Memory", "-n 3 --mem-per-cpu=10", 8, 80),
        ("SelectTypeParameters=CR_CPU_Memory", "-n 3 --mem-per-cpu=10", 3, 30),
        ("DefMemPerCPU=10", "-n 3 --ntasks-per-core=1", 6, 60),
        ("DefMemPerCPU=10", "-n 3 --threads-per-core=1", 6, 30),
        ("SelectTypeParameters=CR_Core_Memory,CR_ONE_TASK_PER_CORE", "-n 4 --mem=5", 8, 5),
    ],
)
def test_defaults_and_units(settings, args, cpus, memory):
    assert gets(settings, args)[:2] == ((cpus,), (memory,))


def test_typed_gpus_are_not_taken_by_a_request_for_any():
    assert gets("", "--gres=gpu:3")[2] == ({"gpu:a": 2, "gpu:b": 1},)
    assert gets("", "--gres=gpu:b:2")[2] == ({"gpu:b": 2},)
    assert gets("", "-N 2 --gpus=b:3")[2] == ({"gpu:b": 2}, {"gpu:b": 1})


GPU_NODES = "NodeName=g[1-3] CPUs=8 RealMemory=64000 Gres=gpu:a100:4"


@pytest.mark.parametrize(
    ("args", "gpus", "tasks"),
    [
        ("--gpus=4 --gpus-per-node=2", [2, 2], [1, 1]),
        ("--gpus=4 --gres=gpu:2 -N 1-3", [2, 2], [1, 1]),
        ("--gpus=4 --gpus-per-task=2", [4], [2]),
        ("-N 2 --ntasks-per-node=4 --gres=gpu:4 --gpus-per-task=1", [4, 4], [4, 4]),
        ("--gpus=8 --gpus-per-node=4 --gpus-per-task=2", [4, 4], [2, 2]),
    ],
)
def test_several_counts_of_one_resource_describe_the_same_devices(args, gpus, tasks):
    job = Bench(GPU_NODES).submit(args)
    assert [gres["gpu:a100"] for gres in job.placement.gres] == gpus
    assert (list(job.placement.tasks), job.shape.tres["gres/gpu"]) == (tasks, sum(gpus))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--gpus=3 --gpus-per-node=2", "do not make a whole number of nodes"),
        ("--gpus=4 --gpus-per-node=2 -N 3", "do not make 3 nodes"),
        ("--gpus=4 --gpus-per-task=1 -n 2", "do not make 2 tasks"),
        ("--gpus=2 --gres=gpu:a100:1", "give each count a type, or none"),
    ],
)
def test_counts_of_one_resource_must_agree(args, cause):
    assert cause in Bench(GPU_NODES).refusal(args)
