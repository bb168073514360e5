"""sched/easy: first come, first served, and later jobs start if they do not delay the first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from rota_sched.common import give_back, holds_up, is_pool, reservation_ends
from rota_sched.fcfs import start_in_order
from rota_sched.preempt.settings import PreemptionSettings
from rota_sched.preempt.wrapper import with_preemption

_SHORT_QUEUE = 48
_FEW = 32


@dataclass(slots=True)
class _Hopeful:
    """The first jobs of a long queue that fitted some room. With no more room, no others can."""

    jobs: list[Job]
    complete: bool
    order_version: int
    cpus: int
    gap: int
    extra: int

    def covers(self, cycle: Cycle, gap: int, extra: int) -> bool:
        cpus = cycle.free.total_cpus
        return (
            cpus <= self.cpus
            and (cpus <= self.extra or (gap <= self.gap and extra <= self.extra))
            and cycle.order_version == self.order_version
        )


class Easy:
    def __init__(self) -> None:
        self._pool = False
        self._hopeful: _Hopeful | None = None

    def schedule(self, cycle: Cycle) -> None:
        if (known := self._hopeful) and known.complete:
            known.jobs += cycle.arrived
            known.complete = len(known.jobs) < 2 * _FEW
        head = start_in_order(cycle)
        if head is None or cycle.crowded:
            return
        if not self._pool:
            self._pool = is_pool(cycle, head) and cycle.shortcuts
        if self._pool and not cycle.reservations:
            self._fill_pool(cycle, head)
        else:
            self._fill_nodes(cycle, head)

    def plan(self, cycle: Cycle) -> None:
        for job in cycle.queue:
            answer = cycle.gate(job) or cycle.place(job)
            if not isinstance(answer, Placement) and holds_up(answer):
                _reserve(cycle, job)
                return

    def _fill_pool(self, cycle: Cycle, head: Job) -> None:
        """The same rule as `_fill_nodes`, where it takes no more than counting CPUs."""
        free, now = cycle.free, cycle.now
        extra, shadow = free.total_cpus - cycle.alone(head).held[0], now + 1
        for running in cycle.running:
            if running.due > shadow:
                if extra >= 0:
                    break
                shadow = running.due
            extra += running.placement.held[0]  # type: ignore[union-attr]
        cycle.reserve(head, shadow)

        gap, queue = shadow - now, cycle.queue
        if len(queue) <= _SHORT_QUEUE:
            _start_beside(cycle, queue, gap, extra)
            return
        known = self._hopeful
        if known and known.covers(cycle, gap, extra):
            extra = _start_beside(cycle, known.jobs, gap, extra)
            if known.complete:
                return
        most = _FEW
        while cpus := free.total_cpus:
            jobs = cycle.jobs
            fitting = jobs.cpus <= cpus
            if extra < cpus:
                fitting &= (jobs.time_limit <= gap) | (jobs.cpus <= extra)
            first = list(cycle.where(fitting, most))
            self._hopeful = _Hopeful(
                first, len(first) < most, cycle.order_version, cpus, gap, extra
            )
            extra = _start_beside(cycle, first, gap, extra)
            if len(first) < most:
                return
            most *= 4

    @staticmethod
    def _fill_nodes(cycle: Cycle, head: Job) -> None:
        shadow, beside_head = _reserve(cycle, head)
        hopeless, room = set[int](), None
        too_large, by_shape = set[tuple[Shape, bool]](), cycle.shortcuts and not cycle.reservations
        for job in cycle.queue:
            outlasts = beside_head is not None and cycle.now + job.time_limit > shadow
            if job.kind in hopeless or (job.shape, outlasts) in too_large or job.state != "PENDING":
                continue
            answer = cycle.place(job)
            if outlasts and beside_head and isinstance(answer, Placement):
                if room is None:
                    room = cycle.free.imagine()
                    room.restrict(beside_head)
                answer = cycle.place(job, room)
            if isinstance(answer, Placement):
                if wait := cycle.start(job, answer):
                    answer = wait
                else:
                    room = None
                    if outlasts and beside_head:
                        beside_head.take(answer, job.shape.licenses)
                    continue
            elif answer.alike and by_shape:
                too_large.add((job.shape, outlasts))
            if answer.alike:
                hopeless.add(job.kind)


def _start_beside(cycle: Cycle, jobs: Sequence[Job], gap: int, extra: int) -> int:
    """Start the jobs that end within the gap or fit in the extra CPUs. Gives the extra left."""
    free = cycle.free.total_cpus
    for job in jobs:
        if (cpus := job.shape.cpus) > free or job.state != "PENDING":
            continue
        if job.time_limit <= gap:
            cycle.start(job)
        elif cpus <= extra and (held := cycle.alone(job).held[0]) <= extra and not cycle.start(job):
            extra -= held
        if not (free := cycle.free.total_cpus):
            break
    return extra


def _reserve(cycle: Cycle, head: Job) -> tuple[int, ImaginedFree | None]:
    """The earliest time at which the head fits, and what is free beside it then."""
    future, running, ended = cycle.free.imagine(), cycle.running, 0
    times = {max(job.due, cycle.now + 1) for job in running}.union(reservation_ends(cycle))
    for time in sorted(times):
        while ended < len(running) and running[ended].due <= time:
            give_back(future, running[ended])
            ended += 1
        if future.total_cpus >= head.shape.cpus or head.shape.share > 1:
            placement = cycle.place(head, future, cycle.candidates(head, time))
            if isinstance(placement, Placement):
                future.take(placement, head.shape.licenses)
                cycle.reserve(head, time)
                return time, future
    return cycle.now, None


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/easy": lambda site: with_preemption(Easy(), site)}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [PreemptionSettings]
