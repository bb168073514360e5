"""Why a job waits, in plain words."""

from collections.abc import Callable, Iterator

from rota.runtime import Explanation

_JOBS_NAMED = 5
_REMEDY = "Ask for less or for another partition, or have the limit raised"
_REMEDIES = {
    "NO_HOST": "Ask for less, or for a partition with such nodes",
    "ON_HOLD": "Change or clear what it waits on with scontrol update, or cancel it",
    "START_TIME": "Name another reservation or none, or cancel it",
}


def explanation_lines(
    facts: Explanation, format_time: Callable[[int], str] = str, *, with_nodes: bool = True
) -> list[str]:
    wait, ahead = facts.wait, facts.ahead
    source = f", says {wait.plugin}" if wait.plugin else ""
    detail = f": {wait.detail}" if wait.detail else ""
    lines = [f"{wait.reason} ({wait.category}{source}){detail}"]
    if with_nodes and wait.category in ("NO_HOST", "INSUFFICIENT_SLOTS"):
        before = None
        for demand, left in _funnel(facts):
            if left != before:
                removed = "" if before is None else f" ({before - left} removed)"
                lines.append(f"nodes {demand}: {left}{removed}")
            before = left
    if ahead and wait.category == "INSUFFICIENT_SLOTS":
        named = ", ".join(job.label for job in ahead[:_JOBS_NAMED])
        more = ", ..." if len(ahead) > _JOBS_NAMED else ""
        lines.append(f"jobs ahead of it: {len(ahead)} ({named}{more})")
    if wait.never:
        lines.append(f"expected start: never. {_REMEDIES.get(wait.category or '', _REMEDY)}")
    elif facts.expected_start is not None:
        lines.append(f"expected start: {format_time(facts.expected_start)}")
    elif wait.until is not None:
        lines.append(f"not before: {format_time(wait.until)}")
    return lines


def _funnel(facts: Explanation) -> Iterator[tuple[str, int]]:
    """Each demand in turn, with how many nodes are left after it."""
    shape, free, (_, candidates) = facts.shape, facts.free, facts.funnel[-1]
    yield from ((demand, len(nodes)) for demand, nodes in facts.funnel)
    left = list(candidates & free.idle if shape.exclusive else candidates)
    yield "that are idle", len(left)
    cpus = shape.cpus if shape.max_nodes == 1 or len(free.cluster.nodes) == 1 else 0
    cpus = max(cpus, shape.min_free_cpus)
    left = [node for node in left if free.shareable_cpus(node, shape.share) >= cpus]
    yield f"with {cpus} free CPUs", len(left)
    if facts.alone and facts.alone.memory:
        memory, free_memory = min(facts.alone.memory), free.memory
        left = [node for node in left if free_memory[node] >= memory]
        yield f"with {memory} MB free", len(left)
    for gres in shape.gres:
        columns = [c for name, c in free.gres.items() if gres.name in (name, name.split(":")[0])]
        count = gres.count if gres.per == "node" else 1
        if columns:
            left = [node for node in left if sum(column[node] for column in columns) >= count]
            yield f"with {count} free {gres.name}", len(left)
