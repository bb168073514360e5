"""sched/easy on a pool of processors, where the rule takes no more than counting CPUs.

It starts the same jobs as the general rule in `easy`, and is what makes a trace replay quickly.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from rota.api import Cycle, Job

_SHORT_QUEUE = 48
"""Up to this many jobs, walking the queue is quicker than searching its columns."""
_FEW = 32


@dataclass(slots=True)
class _Search:
    """The first jobs of the queue that fitted some room. With no more room, no others can."""

    jobs: list[Job]
    cpus: int
    gap: int
    extra: int

    def covers(self, cpus: int, gap: int, extra: int) -> bool:
        return cpus <= self.cpus and (
            cpus <= self.extra or (gap <= self.gap and extra <= self.extra)
        )


class PoolBackfill:
    """A job may start if it ends within the `gap` until the head's start, or if it fits in the
    `extra` CPUs that the head will leave.
    """

    def __init__(self) -> None:
        self._order_version = -1
        self._partial: _Search | None = None
        """The last search that stopped early."""
        self._complete: _Search | None = None
        """The last that did not, with all the jobs that have arrived since."""

    def note_arrivals(self, cycle: Cycle) -> None:
        if known := self._complete:
            known.jobs += cycle.arrived
            if len(known.jobs) > 2 * _FEW:
                self._complete = None

    def fill(self, cycle: Cycle, head: Job) -> None:
        now = cycle.now
        extra, shadow = cycle.free.total_cpus - cycle.placement_alone(head).held_cpus[0], now + 1
        for running in cycle.running:
            if running.due > shadow:
                if extra >= 0:
                    break
                shadow = running.due
            extra += running.placement.held_cpus[0]  # type: ignore[union-attr]
        cycle.reserve(head, shadow)
        queue = cycle.queue
        if len(queue) <= _SHORT_QUEUE:
            _start_beside(cycle, queue, shadow - now, extra)
        else:
            self._search(cycle, shadow - now, extra)

    def _search(self, cycle: Cycle, gap: int, extra: int) -> None:
        if (version := cycle.order_version) != self._order_version:
            self._order_version, self._partial, self._complete = version, None, None
        free, untried, most = cycle.free, self._partial, _FEW
        while cpus := free.total_cpus:
            if self._complete and self._complete.covers(cpus, gap, extra):
                _start_beside(cycle, self._complete.jobs, gap, extra)
                return
            if untried and untried.covers(cpus, gap, extra):
                extra = _start_beside(cycle, untried.jobs, gap, extra)
                untried = None
                continue
            jobs = cycle.jobs
            fitting = jobs.cpus <= cpus
            if extra < cpus:
                fitting &= (jobs.time_limit <= gap) | (jobs.cpus <= extra)
            found = _Search(list(cycle.where(fitting, most)), cpus, gap, extra)
            if len(found.jobs) < most:
                self._complete = found
            else:
                self._partial = untried = found
                most *= 4


def _start_beside(cycle: Cycle, jobs: Iterable[Job], gap: int, extra: int) -> int:
    """Start the jobs that end within the gap or fit in the extra CPUs. Gives the extra left."""
    free = cycle.free.total_cpus
    for job in jobs:
        if (cpus := job.shape.cpus) > free or job.state != "PENDING":
            continue
        if job.time_limit <= gap:
            cycle.start(job)
        elif (
            cpus <= extra
            and (held := cycle.placement_alone(job).held_cpus[0]) <= extra
            and not cycle.start(job)
        ):
            extra -= held
        if not (free := cycle.free.total_cpus):
            break
    return extra
