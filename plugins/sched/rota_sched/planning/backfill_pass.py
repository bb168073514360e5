"""One backfill pass: each job in turn starts now, or else waits for a reservation."""

from collections.abc import Iterable

from rota.api import UNLIMITED, Cycle, Job, Placement, Shape, Wait
from rota_sched.common import NEVER, waits_for_resources
from rota_sched.outlook import shortest_limit
from rota_sched.planning.plan import NO_ROOM, RESERVED_FROM_ALL, Plan


class BackfillPass:
    def __init__(self, cycle: Cycle, plan: Plan, max_starts: int = UNLIMITED) -> None:
        self._cycle, self.plan, self._max_starts = cycle, plan, max_starts
        self._duration, self._timed = plan.outlook.least, bool(cycle.reservations)
        self.blocked: set[int] = set()
        """The kinds of job that are known to have no room now."""
        self._too_long: dict[Shape, int] = {}
        """The shortest run that the plan has no room for now."""
        self._no_room: dict[Shape, int] = {}
        """The same, for jobs that have only been looked ahead to."""
        self._fitting: set[Shape] = set()
        self._unfit: set[Shape] = set()
        """Those that have no room now even if nothing is reserved."""
        self.lazy = cycle.shortcuts
        """Whether all that matters is which jobs start."""

    def run(self, jobs: Iterable[Job]) -> int:
        """Start what can start, and say how many that was."""
        cycle, wait_with, blocked = self._cycle, self.plan.waiting.append, self.blocked
        starts, lazy, too_long, unfit = 0, self.lazy, self._too_long, self._unfit
        free = cycle.free.total_cpus if lazy else UNLIMITED
        for job in jobs:
            shape = job.shape
            if job.kind in blocked:
                wait_with([job])
            elif (
                (shape.cpus > free and shape.share == 1)
                or shape in unfit
                or (shape in too_long and self._duration(job) >= too_long[shape])
            ):
                wait_with([job])
                blocked.add(job.kind)
            elif job.state != "PENDING":
                continue
            elif wait := self._try(job):
                wait_with([job])
                if not lazy:
                    self.plan.plan_all()
                elif wait.alike:
                    blocked.add(job.kind)
                    if (wait is NO_ROOM or wait is RESERVED_FROM_ALL) and not self._timed:
                        too_long[shape] = self._duration(job)
            else:
                starts += 1
                too_long.clear()
                self._fitting.clear()
                free = cycle.free.total_cpus if lazy else UNLIMITED
                if starts >= self._max_starts or (lazy and cycle.nothing_fits):
                    break
        return starts

    def plan_starts(self, jobs: Iterable[Job]) -> None:
        """Give every job its expected start, and start none."""
        cycle, plan, self.lazy = self._cycle, self.plan, False
        for job in jobs:
            if cycle.gate(job):
                continue
            if isinstance(plan.place_now(job, self._duration(job)), Placement):
                cycle.reserve(job, cycle.now)
            else:
                plan.waiting.append([job])
                plan.plan_all(NEVER, exact=True)

    def may_start(self, job: Job) -> bool:
        """False if it is sure to have no room now. It plans nothing."""
        shape, duration = job.shape, self._duration(job)
        if job.kind in self.blocked or (
            shape.cpus > self._cycle.free.total_cpus and shape.share == 1
        ):
            return False
        if duration >= self._no_room.get(shape, NEVER):
            return False
        if not (room := self.plan.has_room(job, duration)) and not self._timed:
            self._no_room[shape] = duration
        return room

    def _try(self, job: Job) -> Wait | None:
        cycle, plan, duration = self._cycle, self.plan, self._duration(job)
        flexible = job.spec.time_min is not None and shortest_limit(job) < job.time_limit
        # Where it seems to fit, the selector is asked just once: about what reservations leave.
        seems_to_fit = job.shape in self._fitting or (
            self.lazy and not self._timed and plan.fits(job)
        )
        if seems_to_fit:
            self._fitting.add(job.shape)
        elif not (self._timed and flexible) and (wait := self._no_fit(job)):
            return wait
        answer = plan.place_now(job, duration)
        if isinstance(answer, Placement) and (groups := self._also_ahead(job, flexible)):
            plan.plan_all(groups)
            answer = plan.place_now(job, duration)
        if isinstance(answer, Wait):
            return (seems_to_fit and answer is not NO_ROOM and self._no_fit(job)) or answer
        limit = job.time_limit
        if flexible:
            # A job that is expected to end in time keeps its whole limit.
            if (longest := plan.longest(job, answer, duration)) < plan.outlook.length(job):
                limit = longest
            limit = self._clear_of_reservations(job, answer, limit)
        plan.ask_gates()
        wait = cycle.start(job, answer, limit)
        if wait is None:
            plan.started(job, answer)
        return wait

    def _no_fit(self, job: Job) -> Wait | None:
        """Why it could not start now even if nothing were reserved."""
        if isinstance(answer := self._cycle.place(job), Placement):
            return None
        if not waits_for_resources(answer):
            self._cycle.defer(job, answer)
        elif answer.alike and self.lazy and not (self._timed or job.shape.licenses):
            self._unfit.add(job.shape)
        return answer

    def _also_ahead(self, job: Job, flexible: bool) -> int:
        """How many groups must be planned before a job starts, though none is in its way."""
        waiting = self.plan.waiting
        if flexible:
            return len(waiting)
        # Room is kept for it in another of its partitions only while it is pending.
        if "," in (job.spec.partition or ""):
            rows = [n for n, group in enumerate(waiting, 1) for row in group if row.id == job.id]
            return max(rows, default=0)
        return 0

    def _clear_of_reservations(self, job: Job, placement: Placement, limit: int) -> int:
        cycle = self._cycle
        gaps = [r.start - cycle.now for r in cycle.reservations.values() if r.start > cycle.now]
        return next(
            duration
            for duration in sorted({limit, *(gap for gap in gaps if gap < limit)}, reverse=True)
            if placement.node_set <= cycle.candidates(job, time_limit=duration)
        )
