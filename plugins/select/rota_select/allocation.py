"""What a job gets on each of the nodes chosen for it."""

from collections.abc import Mapping, Sequence

from rota.api import UNLIMITED, Placement
from rota_select.supply import Supply

_LAYOUTS = 64


def allocate(supply: Supply, allowed: Mapping[int, int]) -> Placement:
    """`allowed` is the most CPUs that the job's tasks may use on each node."""
    demand, nodes = supply.demand, sorted(allowed)
    limits = [allowed[node] for node in nodes]
    if demand.gres_needs or demand.takes_what_is_free:
        return _allocate(supply, nodes, limits)
    # Without generic resources, nodes that are built alike give the same.
    layout = (*map(demand.hardware.models.__getitem__, nodes), *limits)
    if (like := demand.layouts.get(layout)) is None:
        if len(demand.layouts) >= _LAYOUTS:
            demand.layouts.clear()
        like = demand.layouts[layout] = _allocate(supply, nodes, limits)
    return Placement(
        tuple(nodes), like.cpus, like.tasks, like.memory, (), (), like.shared, like.held_cpus
    )


def _allocate(supply: Supply, nodes: list[int], limits: list[int]) -> Placement:
    demand = supply.demand
    shape, per_task = demand.shape, demand.shape.cpus_per_task
    used = limits if demand.whole else _cpus_used(supply, nodes, limits)
    if demand.whole or "task" in [want.per for want in demand.gres_needs]:
        slots = [cpus // per_task for cpus in used]
    else:
        slots = [cpus // per_task for cpus in _usable(supply, nodes, used)]

    tasks = slots
    total = shape.tasks or 0
    if shape.tasks_per_node and (
        not total or total <= shape.tasks_per_node * (len(shape.required) - 1)
    ):
        total = shape.tasks_per_node * len(nodes)
    if total:
        steps = slots if demand.rules.pack else [1] * len(nodes)
        tasks = distribute(total, [int(at < total) for at in range(len(nodes))], slots, steps)
        if demand.rules.loose_tasks:
            tasks = distribute(total, tasks, [total] * len(nodes), [1] * len(nodes))
    return build_placement(supply, nodes, used, tasks)


def build_placement(
    supply: Supply,
    nodes: Sequence[int],
    used: Sequence[int],
    tasks: Sequence[int],
    partitions: tuple[str, ...] = (),
) -> Placement:
    """Round the CPUs that tasks use up to whole units, and add memory and generic resources."""
    demand = supply.demand
    shape, geometry = demand.shape, demand.hardware
    gres, gpus = _gres(supply, nodes, tasks) if demand.gres_needs else ([], [0] * len(nodes))
    if shape.tasks_per_gpu and any(gpus):
        tasks = [count * shape.tasks_per_gpu for count in gpus]
        following = [max(count * shape.cpus_per_task, shape.min_cpus) for count in tasks]
        used = following if sum(following) >= shape.cpus else used
    if shape.cpus_per_gpu:
        used = [max(cpus, n * shape.cpus_per_gpu) for cpus, n in zip(used, gpus, strict=True)]

    held = cpus = used
    if demand.whole:
        held = cpus = [geometry.cpus[node] for node in nodes]
        gres = [_all_gres(supply, node) for node in nodes] if demand.rules.gres else []
    elif demand.hardware.coarse:
        held = [_held(supply, node, count) for node, count in zip(nodes, used, strict=True)]
        cpus = used if demand.rules.unit == "cpu" else held

    memory: list[int] = []
    if demand.by_node:
        memory = [demand.memory or geometry.memory[node] for node in nodes]
    elif demand.memory_per_gpu:
        memory = [count * demand.memory_per_gpu for count in gpus]
    elif demand.memory_per_cpu:
        billed = cpus
        if demand.threads_billed < UNLIMITED and (demand.whole or demand.rules.unit != "cpu"):
            threads = [geometry.threads[node] for node in nodes]
            pairs = zip(cpus, threads, strict=True)
            billed = [count // each * min(each, demand.threads_billed) for count, each in pairs]
        memory = [count * demand.memory_per_cpu for count in billed]
    columns = tuple(nodes), tuple(cpus), tuple(tasks), tuple(memory)
    given = tuple(gres) if any(gres) else ()
    return Placement(*columns, given, partitions, shape.share > 1, tuple(held))


def distribute(
    total: int, counts: list[int], limits: Sequence[int], steps: Sequence[int]
) -> list[int]:
    """Go round, adding each one's step to its count up to its limit, until they sum to `total`."""
    left = total - sum(counts)
    unfilled = list(range(len(counts)))
    while left > 0 and (unfilled := [at for at in unfilled if counts[at] < limits[at]]):
        rounds = max(1, left // sum([steps[at] for at in unfilled]))
        for at in unfilled:
            more = min(rounds * steps[at], limits[at] - counts[at], left)
            counts[at] += more
            left -= more
    return counts


def _cpus_used(supply: Supply, nodes: list[int], limits: list[int]) -> list[int]:
    """One task on each node, and the rest in turns of a core's worth."""
    demand = supply.demand
    shape, per_task = demand.shape, demand.shape.cpus_per_task
    if shape.tasks_per_node and per_task > 1:
        total = shape.tasks_per_node * len(nodes)
        total = max(total, -(-demand.cpus // per_task))
    else:
        total = max(-(-demand.cpus // per_task), len(nodes) * shape.min_cpus // per_task)
    slots = [limit // per_task for limit in limits]
    counts = [1] * len(nodes)
    steps = [max(1, demand.hardware.threads[node] // per_task) for node in nodes]
    if demand.hardware.coarse:
        counts = distribute(total, counts, list(map(min, slots, steps)), steps)
    return [count * per_task for count in distribute(total, counts, slots, steps)]


def _usable(supply: Supply, nodes: list[int], used: list[int]) -> list[int]:
    """The CPUs open to tasks once `used` has been rounded up to whole units."""
    demand = supply.demand
    if demand.rules.unit == "cpu" or not demand.hardware.coarse:
        return used
    usable = []
    for node, cpus in zip(nodes, used, strict=True):
        threads = demand.hardware.threads[node]
        usable.append(_held(supply, node, cpus) // threads * min(threads, demand.threads))
    return usable


def _held(supply: Supply, node: int, used: int) -> int:
    geometry = supply.demand.hardware
    threads: int = geometry.threads[node]
    block: int = geometry.block[node]
    cores = -(-used // min(threads, supply.demand.threads))
    return -(-cores * threads // block) * block


def _all_gres(supply: Supply, node: int) -> dict[str, int]:
    return {
        name: n for name in supply.demand.hardware.gres_names if (n := supply.gres(name, node)) > 0
    }


def _gres(
    supply: Supply, nodes: Sequence[int], tasks: Sequence[int]
) -> tuple[list[dict[str, int]], list[int]]:
    """The generic resources asked for, by the nodes' own names, and how many of them are GPUs."""
    demand = supply.demand
    given: list[dict[str, int]] = [{} for _ in nodes]
    gpus = [0] * len(nodes)
    spare = iter(zip(*map(supply.spare, nodes), strict=True)) if demand.totals else iter(())
    for want in demand.gres_needs:
        if want.per == "job":
            limits = next(spare)
            order = sorted(range(len(nodes)), key=lambda at: -limits[at])
            limits = tuple(limits[at] for at in order)
            filled = distribute(want.count, [1] * len(nodes), limits, limits)
            counts = [count for _, count in sorted(zip(order, filled, strict=True))]
        elif want.per == "task":
            counts = [want.count * count for count in tasks]
        elif want.per == "socket":
            counts = [want.count * demand.hardware.sockets[node] for node in nodes]
        else:
            counts = [want.count] * len(nodes)
        for at, (node, count) in enumerate(zip(nodes, counts, strict=True)):
            gpus[at] += count * want.gpu
            for name in want.names:
                before = given[at].get(name, 0)
                if (more := min(count, supply.gres(name, node) - before)) > 0:
                    given[at][name] = before + more
                    count -= more
    return given, gpus
