"""The facts behind sprio and `rota why`, which are worked out only on request."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from rota.engine.parts import Parts
from rota.engine.queued import QueuedJob
from rota.model.free import Free
from rota.model.job import Job
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.shape import Shape
from rota.model.verdicts import Wait


@dataclass(frozen=True, slots=True)
class Standing:
    """A pending job in one partition: a line of sprio."""

    job: Job
    priority: int
    factors: dict[str, float]
    """Weighted, by the priority type's names and then by each site policy's."""


@dataclass(frozen=True, slots=True)
class Explanation:
    wait: Wait
    shape: Shape
    funnel: list[tuple[str, NodeSet]]
    """Each constraint in turn, with the nodes that are left after it. The last are candidates."""
    alone: Placement | None
    """What it would get on the empty cluster."""
    free: Free
    """What is free to one job."""
    ahead: list[Job]
    """The queued jobs that go first and could use the same nodes."""
    expected_start: int | None


def standings(parts: Parts) -> list[Standing]:
    queue = parts.state.queue
    parts.priorities.refresh()
    if not queue.rows or parts.priorities.failure:
        return []
    columns = {name: values.tolist() for name, values in parts.priorities.factors().items()}
    return [
        Standing(row, queue.priority(row), {name: c[row.row] for name, c in columns.items()})
        for row in sorted(queue.rows, key=lambda row: row.ordinal)
    ]


def explain(parts: Parts, job: QueuedJob, plan: Callable[[], Mapping[int, int]]) -> Explanation:
    """`plan` gives the expected starts, which are worked out only for a job in the queue."""
    parts.priorities.refresh()
    state, row = parts.state, next((r for r in (job, *job.others) if r.ready), job)
    cache = row.job_class.cache
    before = state.queue.order[: state.queue.position(row)] if row.ready else []
    ahead: list[Job] = [
        o for o in before if o.id != job.id and o.job_class.cache.candidates & cache.candidates
    ]
    expected = plan().get(job.id) if row.ready else None
    funnel = [
        *parts.admission.funnel(cache),
        ("in service", cache.candidates & state.availability.up),
        ("not reserved", parts.placing.candidates(row, state.now, row.time_limit)),
    ]
    wait, free = parts.pending.wait_of(job), state.free._for_one_job()
    return Explanation(wait, row.shape, funnel, cache.alone, free, ahead, expected)
