"""sched/easy: first come, first served, and later jobs start if they do not delay the first."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Literal

from rota.api import (
    Cycle,
    ImaginedFree,
    Job,
    Placement,
    SchedulerType,
    Settings,
    Shape,
    Site,
    hookimpl,
)
from rota_sched.common import NEVER, give_back, is_pool, reservation_ends, waits_for_resources
from rota_sched.easy_pool import PoolBackfill
from rota_sched.fcfs import start_in_order
from rota_sched.outlook import BY_ESTIMATES, outlook_for
from rota_sched.planning.future import LastingFuture
from rota_sched.planning.nodes import Nodes


class EasySettings(Settings):
    easy_backfill_order: Literal["queue", "shortest"] = "queue"
    """Which jobs are tried first for the room that the head of the queue leaves."""


class Easy:
    def __init__(self, site: Site) -> None:
        self._shortest_first = site.settings(EasySettings).easy_backfill_order == "shortest"
        self._pool: PoolBackfill | None = None
        self._future = LastingFuture()

    def schedule(self, cycle: Cycle) -> None:
        if cycle.arrived and self._pool and self._pool.try_arrival(cycle):
            return
        head = start_in_order(cycle)
        if head is None or cycle.nothing_fits:
            return
        if not self._pool and cycle.shortcuts and is_pool(cycle, head):
            self._pool = PoolBackfill(self._shortest_first)
        # The pool's rule reads estimates, which without a policy are the limits.
        by_estimates = not cycle.has_estimates or outlook_for(head) is BY_ESTIMATES
        if self._pool and by_estimates and not cycle.reservations:
            self._pool.fill(cycle, head)
        else:
            _backfill(cycle, head, self._future, self._shortest_first)

    def plan(self, cycle: Cycle) -> None:
        for job in cycle.queue:
            answer = cycle.gate(job) or cycle.place(job)
            if not isinstance(answer, Placement) and waits_for_resources(answer):
                _reserve(cycle, job, self._future)
                return


def _backfill(cycle: Cycle, head: Job, future: LastingFuture, shortest_first: bool) -> None:
    """Start each job that ends before the head's reservation, or fits in what that leaves."""
    shadow, beside_head = _reserve(cycle, head, future)
    room: ImaginedFree | None = None  # what is free both now and beside the head
    refused_kinds: set[int] = set()
    refused_shapes: set[tuple[Shape, bool]] = set()
    by_shape = cycle.shortcuts and not cycle.reservations
    length = outlook_for(head).length
    for job in sorted(cycle.queue, key=length) if shortest_first else cycle.queue:
        outlasts = beside_head is not None and cycle.now + length(job) > shadow
        refused = job.kind in refused_kinds or (job.shape, outlasts) in refused_shapes
        if refused or job.state != "PENDING":
            continue
        answer = cycle.place(job)
        if outlasts and beside_head and isinstance(answer, Placement):
            if room is None:
                room = cycle.free.imagine()
                room.restrict(beside_head)
            answer = cycle.place(job, room)
        if not isinstance(answer, Placement):
            if answer.alike:
                refused_kinds.add(job.kind)
                if by_shape:
                    refused_shapes.add((job.shape, outlasts))
        elif wait := cycle.start(job, answer):
            if wait.alike:
                refused_kinds.add(job.kind)
        else:
            room = None
            if outlasts and beside_head:
                beside_head.take(answer, job.shape.licenses)


def _reserve(cycle: Cycle, head: Job, lasting: LastingFuture) -> tuple[int, ImaginedFree | None]:
    """The earliest time at which the head fits, and what is free beside it then."""
    future, state, ended = lasting(cycle, outlook_for(head)), cycle.free.imagine(), 0
    fit, time, cluster = future.fit(head), cycle.now, state.cluster
    # As advance reservations end, more nodes become candidates.
    openings = reservation_ends(cycle)
    nodes = Nodes(
        len(cluster.nodes), int(cluster.all_nodes if openings else cycle.candidates(head))
    )
    while True:
        time = future.soonest(fit, nodes, time + 1, NEVER) if cycle.shortcuts else time + 1
        time = min(future.end_at(future.ended_by(time - 1)), _first_from(time, openings))
        if time == NEVER:
            return cycle.now, None
        before, ended = ended, future.ended_by(time)
        for holding in future.ending[before:ended]:
            give_back(state, holding.job)
        placement = cycle.place(head, state, cycle.candidates(head, time))
        if isinstance(placement, Placement):
            state.take(placement, head.shape.licenses)
            cycle.reserve(head, time)
            return time, state


def _first_from(time: int, times: list[int]) -> int:
    return times[place] if (place := bisect_left(times, time)) < len(times) else NEVER


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/easy": Easy}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [EasySettings]
