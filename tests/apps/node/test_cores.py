"""The choice of CPUs for jobs and tasks, on a host with two sockets and two threads a core."""

import random
from collections import Counter

import pytest

from rota_node import binding, topology
from rota_node.cores import Cores, slots_of
from rota_slurm.sbatch.cpu_bind import cpu_bind
from support.topology import two_sockets

FIRST, SECOND = [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    two_sockets(root := tmp_path_factory.mktemp("host"))
    return topology.threads(range(16), root)


def node(threads, count=16, per_core=2, reserved=()):
    cores = Cores()
    declared = {"count": count, "per_core": per_core, "reserved": reserved}
    cores.offered = slots_of(declared, threads)[1]
    return cores


def take(cores, key, count, *near):
    return sorted(topology.cpus_of(cores.take(key, count, list(near)).slots))


def test_cores_are_whole_and_in_one_socket(threads):
    cores = node(threads)
    assert take(cores, 1, 1) == [0]
    assert take(cores, 2, 4) == [1, 2, 9, 10]
    assert take(cores, 3, 4) == [4, 5, 12, 13]
    assert take(cores, 4, 1) == [8]


def test_cores_are_near_each_gpu(threads):
    cores = node(threads)
    assert take(cores, 1, 2, SECOND) == [4, 12]
    assert take(cores, 2, 4, FIRST, SECOND) == [0, 5, 8, 13]
    assert take(cores, 3, 6, SECOND) == [1, 6, 7, 9, 14, 15]


def test_a_node_that_counts_cores_gives_all_their_threads(threads):
    assert take(node(threads, count=8, per_core=1), 1, 1) == [0, 8]


def test_the_systems_cores_go_to_no_job(threads):
    assert take(node(threads, reserved=range(8, 16)), 1, 8) == FIRST


@pytest.mark.parametrize("seed", range(5))
def test_running_jobs_share_no_cpu_while_there_are_enough(threads, seed):
    """Jobs start, end, are suspended and resume, also beyond the node's size."""
    rng, cores, moves = random.Random(seed), node(threads), 0
    for key in range(150):
        action = rng.random()
        if action < 0.35 or not cores:
            cores.take(key, rng.randint(1, 6), [])
        elif action < 0.7:
            del cores[rng.choice(list(cores))]
        else:
            cores[rng.choice(list(cores))].suspended ^= True
        sizes = {job: len(held.slots) for job, held in cores.items()}
        moves += len(list(cores.settle()))
        assert sizes == {job: len(set(held.slots)) for job, held in cores.items()}
        used = Counter(slot for held in cores.values() if not held.suspended for slot in held.slots)
        assert len(used) == min(used.total(), 16)
    assert moves


def test_a_moved_thread_keeps_its_place(threads):
    cores = topology.whole_cores(threads)
    translate = binding.translation(cores[:2], cores[4:6])
    assert [translate(cpus) for cpus in ({0, 8}, {9}, {3})] == [{4, 12}, {13}, {4, 5, 12, 13}]


def bound(slots, option, tasks, per_task=1, threads=None, near=()):
    asked = {"bind": cpu_bind(option), "per_task": per_task, "threads": threads}
    each = [{"near": [cpus]} for cpus in near] or [{}] * tasks
    return binding.bind_tasks(slots, {**asked, "otherwise": "none", "verbose": False}, each)


@pytest.mark.parametrize(
    ("option", "tasks", "more", "masks"),
    [
        ("", 4, {}, [[0], [8], [4], [12]]),
        ("", 2, {"per_task": 2}, [[0, 8], [4, 12]]),
        ("", 2, {}, [[0, 8], [4, 12]]),
        ("", 3, {}, []),
        ("", 2, {"threads": 1}, [[0], [4]]),
        ("", 2, {"per_task": 2, "near": [SECOND, FIRST]}, [[4, 12], [0, 8]]),
        ("none", 4, {}, []),
        ("threads", 2, {}, [[0], [8]]),
        ("cores", 3, {}, [[0, 8], [4, 12], [0, 8]]),
        ("sockets", 2, {}, [[0, 8], [4, 12]]),
        ("map_cpu:12*2,0", 4, {}, [[12], [12], [0], [12]]),
        ("quiet,mask_cpu:0x11,100", 2, {}, [[0, 4], [8]]),
        ("map_ldom:1,0", 2, {}, [[4, 12], [0, 8]]),
        ("rank_ldom", 2, {}, [[0, 8], [4, 12]]),
    ],
)
def test_tasks_are_bound_as_asked(threads, option, tasks, more, masks):
    result = bound([slot for slot in threads if slot.core in (0, 4)], option, tasks, **more)
    assert (result.tasks, result.problem) == (masks, "")


@pytest.mark.parametrize("option", ["map_cpu:0,1", "mask_cpu:0", "mask_ldom:2"])
def test_cpus_outside_the_step_are_refused(threads, option):
    assert bound(threads[:2], option, 2).problem.endswith("allocated CPUs are: 0x101")


@pytest.mark.parametrize("option", ["corse", "map_cpu:", "map_cpu:a", "mask_cpu:1*0", "cores,3"])
def test_a_wrong_binding_is_named(option):
    with pytest.raises(ValueError, match=" is no"):
        cpu_bind(option)
