"""Random requests on random clusters, under every selector."""

from random import Random

import numpy as np
import pytest

from rota.api import Free, Gres, JobSpec, NodeSet, Placement
from rota.engine import events
from rota.errors import Refused
from rota.model.cluster import count_gres
from rota.model.matching import constraints
from rota_select import picking
from support.select import Bench

SELECTORS = [
    ("cons_tres", "CR_Core_Memory"),
    ("cons_tres", "CR_CPU_Memory"),
    ("cons_tres", "CR_Socket_Memory,CR_Pack_Nodes"),
    ("cons_tres", "CR_Core,CR_LLN"),
    ("linear", "CR_Memory"),
    ("ordered", "CR_Memory"),
    ("score", "CR_CPU_Memory"),
]
SEEDS = range(3)


def random_conf(rng, selector, parameters):
    lines, last = [], 0
    for group in range(rng.randint(3, 6)):
        first, last = last + 1, last + rng.choice([1, 2, 3, 14])
        sockets, cores, threads = rng.choice([(1, 4, 1), (2, 3, 1), (2, 2, 2), (2, 8, 1)])
        gres = ["gpu:a:4", "gpu:a:1,gpu:b:2", ""][group % 3]
        lines.append(
            f"NodeName=n[{first}-{last}] Sockets={sockets} CoresPerSocket={cores} "
            f"ThreadsPerCore={threads} RealMemory={rng.choice([8000, 30000])} "
            f"Weight={rng.choice([1, 1, 5])} Features={'xy'[group % 2]} {gres and 'Gres='}{gres}"
        )
    return "\n".join(
        [
            f"SelectType=select/{selector}\nSelectTypeParameters={parameters}\nDefMemPerCPU=300",
            *lines,
        ]
    )


def random_spec(rng, names):
    nodes, each = rng.randint(1, 4), rng.randint(1, 3)
    sizes = [
        {"tasks": rng.randint(1, 20)},
        {"cpus": rng.randint(1, 20)},
        {"nodes": nodes},
        {"nodes": 1, "tasks": rng.randint(1, 6)},
        {"nodes": nodes, "tasks": nodes + rng.randint(0, 9)},
        {"nodes": nodes, "max_nodes": nodes + 2, "tasks": nodes + rng.randint(0, 9)},
        {"nodes": nodes, "tasks_per_node": each},
        {"tasks": nodes * each + rng.randint(0, 1), "tasks_per_node": each},
    ]
    gpu = Gres(rng.choice(["gpu", "gpu:a", "gpu:b"]), each, rng.choice(["node", "job", "task"]))
    memories = [
        {"memory": rng.choice([0, 5000])},
        {"memory_per_cpu": 1500},
        {"memory_per_gpu": 3000},
    ]
    extras = [
        *({"gres": (gpu,)}, {"gres": (gpu,)}, rng.choice(memories), rng.choice(memories)),
        rng.choice([{"cpus_per_task": rng.randint(2, 4)}, {"cpus_per_gpu": 2}]),
        *({"exclusive": True}, {"contiguous": True}, {"min_cpus": 5}),
        rng.choice([{"tasks_per_core": 1}, {"threads_per_core": 1}]),
        {"features": rng.choice(["x", "[x|y]", "y*2"])},
        {"node_list": (rng.choice(names),)},
        {"exclude": tuple(rng.sample(names, 2))},
    ]
    fields = rng.choice(sizes)
    for extra in rng.sample(extras, rng.randint(0, 3)):
        if not (any("memory" in key for key in extra) and any("memory" in key for key in fields)):
            fields |= extra
    return JobSpec(user="ann", type="batch", **fields)


def attempts(conf, rng, count):
    """Each accepted request with its candidates and a state, which its placement then changes."""
    bench = Bench(conf)
    cluster, selector = bench.site.cluster, bench.engine.assembly.select.implementation
    free, running = Free(cluster).imagine(), []
    for _ in range(count):
        try:
            [job] = bench.engine.handle(events.Submit(random_spec(rng, cluster.nodes.names)), 0)
        except Refused:
            continue
        candidates = cluster.all_nodes
        for constraint in constraints(job.shape, cluster):
            candidates &= constraint.nodes
        scores = None
        if rng.random() < 0.2:
            scores = np.array([rng.choice([0.0, 0.0, 1.0, 2.5, -np.inf]) for _ in cluster.nodes])
        found = selector.select(job, candidates, free, scores)
        yield selector, job, candidates, free, scores, found
        if isinstance(found, Placement):
            free.take(found)
            running.append(found)
        elif running:
            free.release(running.pop(rng.randrange(len(running))))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "parameters"), SELECTORS)
def test_placements_meet_the_request(name, parameters, seed):
    rng, placed = Random(seed), 0
    conf = random_conf(rng, name, parameters)
    for _, job, candidates, free, scores, found in attempts(conf, rng, 250):
        if isinstance(found, Placement):
            placed += 1
            assert found.node_set <= candidates and free.shortage(found) is None, (job.spec, found)
            assert scores is None or scores[list(found.nodes)].min() > -np.inf
            check_nodes(job, found, free, name, parameters)
            check_amounts(job, found, free, name, parameters)
    assert placed > 40


def check_nodes(job, got, free, name, parameters):
    shape, count, note = job.shape, len(got.nodes), (job.spec, got)
    assert list(got.nodes) == sorted(set(got.nodes)), note
    assert shape.required <= got.node_set and count >= shape.min_nodes, note
    assert name == "ordered" or count <= (shape.max_nodes or count), note
    if shape.contiguous and "CR_LLN" not in parameters:
        assert got.nodes[-1] - got.nodes[0] == count - 1, note
    if shape.feature_choices:
        assert any(got.node_set <= choice for choice in shape.feature_choices), note
    assert all(len(got.node_set & nodes) >= n for nodes, n in shape.feature_counts), note
    if shape.exclusive or name in ("linear", "ordered"):
        assert got.cpus == tuple(free.cluster.nodes[node].cpus for node in got.nodes), note


def check_amounts(job, got, free, name, parameters):
    spec, shape, note = job.spec, job.shape, (job.spec, got)
    assert got.total_cpus >= shape.cpus, note
    assert sum(got.tasks) >= (spec.tasks or 1), note
    assert spec.tasks_per_node or sum(got.tasks) == (spec.tasks or sum(got.tasks)), note
    for at, node in enumerate(got.nodes):
        busy = got.tasks[at] * shape.cpus_per_task
        if name == "linear":  # like Slurm's, it counts only the total
            busy = min(busy, got.cpus[at])
        assert busy <= got.cpus[at] <= got.held_cpus[at], note
        if spec.tasks_per_node and "CR_Pack_Nodes" not in parameters:
            assert got.tasks[at] <= spec.tasks_per_node, note
        if "Memory" in parameters and spec.memory is not None:
            assert got.memory[at] == (spec.memory or free.cluster.nodes[node].memory), note
        if "Memory" in parameters and spec.memory_per_cpu:
            assert got.memory[at] >= busy * spec.memory_per_cpu, note
    for gres in spec.gres if name != "linear" else ():
        counts = [count_gres(each, gres.name) for each in got.gres]
        assert sum(counts) >= shape.gpus, note
        for count, tasks in zip(counts, got.tasks, strict=True):
            assert count >= {"node": gres.count, "task": gres.count * tasks, "job": 1}[gres.per], (
                note
            )
        assert got.total_cpus >= shape.gpus * (spec.cpus_per_gpu or 0), note


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "parameters"), SELECTORS[:5])
def test_what_does_not_fit_does_not_fit_in_less(name, parameters, seed):
    """The engine relies on this to skip attempts."""
    rng, failures = Random(seed), 0
    conf = random_conf(rng, name, parameters)
    for selector, job, candidates, free, scores, found in attempts(conf, rng, 150):
        if scores is None and not isinstance(found, Placement):
            failures += 1
            less = free.imagine()
            for node in rng.sample(list(free.open), min(4, len(free.open))):
                threads = free.cluster.nodes[node].cpus_per_core
                less.take(Placement((node,), (threads,), (1,)))
                assert not isinstance(selector.select(job, candidates, less, None), Placement), (
                    job.spec
                )
    assert failures > 10


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("name", "parameters"), [*SELECTORS[:2], SELECTORS[4]])
def test_shortcuts_change_nothing(name, parameters, seed):
    def placements(settings):
        rng = Random(seed)
        conf = random_conf(rng, name, parameters) + settings
        return [found for *_, found in attempts(conf, rng, 150)]

    assert placements("\nShortcuts=NO") == placements("")


def test_many_runs_are_taken_as_few_are(monkeypatch):
    bench = Bench("SelectTypeParameters=CR_CPU\nNodeName=n[1-600] CPUs=4")
    cluster, selector = bench.site.cluster, bench.engine.assembly.select.implementation
    candidates = NodeSet.of(Random(1).sample(range(600), 350))
    [job] = bench.engine.handle(events.Submit(JobSpec(user="ann", type="batch", tasks=499)), 0)
    quick = selector.select(job, candidates, Free(cluster), None)
    monkeypatch.setattr(picking, "MANY_RUNS", 1000)
    assert selector.select(job, candidates, Free(cluster), None) == quick
    assert quick.total_cpus == 499


def test_the_one_possible_placement_is_worked_out_once():
    bench = Bench("SelectTypeParameters=CR_CPU\nNodeName=n1 CPUs=8")
    cluster, selector = bench.site.cluster, bench.engine.assembly.select.implementation
    [job] = bench.engine.handle(events.Submit(JobSpec(user="ann", type="batch", tasks=2)), 0)
    first, again = (selector.select(job, cluster.all_nodes, Free(cluster), None) for _ in "12")
    assert first.cpus == (2,) and again is first
