"""The reservations of one backfill pass.

A reservation matters only to a later job that would otherwise start. So it is worked out no sooner
than such a job is met, and only if it may be in that job's way.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rota.api import UNLIMITED, Cycle, Job, Placement, Wait
from rota_sched.common import NEVER
from rota_sched.outlook import Outlook
from rota_sched.planning.future import Future, LastingFuture
from rota_sched.planning.timeline import Timeline

RESERVED = Wait("Priority", "the resources that it needs are kept for jobs of higher priority")
RESERVED_FROM_ALL = Wait(RESERVED.reason, RESERVED.detail, alike=True)
NO_ROOM = Wait(RESERVED.reason, RESERVED.detail, alike=True)
"""The same, where the selector did not have to be asked."""


@dataclass(frozen=True, slots=True)
class PlanRules:
    window: int = 2 * UNLIMITED
    """No room is kept for a start that is further off than this."""
    may_reserve: Callable[[Job], bool] | None = None


class Plan:
    """Running jobs end as its outlook has it, and reservations hold."""

    def __init__(self, cycle: Cycle, outlook: Outlook, rules: PlanRules) -> None:
        self._cycle, self.outlook = cycle, outlook
        self._window, self._may_reserve = rules.window, rules.may_reserve
        self.waiting: list[list[Job]] = []
        """The jobs that could not start and are yet to be planned, in groups of one kind."""
        self._planned = 0
        """How many groups at the front are known to be empty."""
        self.ungated = 0
        """The first group about which the gates have not been asked."""
        self.unreserved: set[Job] = set()
        """Jobs that have got no reservation. Of a group, it may have only the first."""
        self.stale_at = NEVER
        """When the passing of time alone may change the outcome."""
        self._licenses: dict[str, Timeline] = {}

    def fits(self, job: Job) -> bool:
        """Whether a job seems to have room now, if nothing is reserved. False if it cannot tell."""
        raise NotImplementedError

    def has_room(self, job: Job, duration: int) -> bool:
        """Whether a run from now may fit beside the reservations that are worked out so far."""
        raise NotImplementedError

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        """Where a job could start now and run that long, without delaying one that waits."""
        raise NotImplementedError

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        """The longest limit, up to its own, with which it could start there now."""
        raise NotImplementedError

    def started(self, job: Job, placement: Placement) -> None:
        """Take account of a job that has just started."""
        raise NotImplementedError

    def _reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int:
        """Find a job's earliest later start, and keep its room unless that is past the horizon.

        A start past the horizon may be no more than a lower bound, unless it has to be `exact`.
        It is NEVER if there is none.
        """
        raise NotImplementedError

    def _is_hopeless(self, job: Job, horizon: int) -> bool:
        """Whether it is known that no job of its kind can start by then."""
        return False

    def plan_all(self, groups: int = NEVER, exact: bool = False) -> None:
        """Work out the reservations of the first so many groups."""
        while self._planned < min(groups, len(self.waiting)):
            if self.waiting[self._planned]:
                self._plan_next(self._planned, exact)
            else:
                self._planned += 1

    def ask_gates(self) -> None:
        """Before a start, which must not cost a job ahead its reservation."""
        if self._cycle.has_gates and self.ungated < len(self.waiting):
            gate = self._cycle.gate
            for group in self.waiting[self.ungated :]:
                group[:] = [job for job in group if job.state == "PENDING" and not gate(job)]
            self.ungated = len(self.waiting)

    def _plan_next(self, position: int, exact: bool = False) -> None:
        """The first job of a group."""
        cycle, group = self._cycle, self.waiting[position]
        if (job := group.pop(0)).state != "PENDING":
            return
        if self._may_reserve and not self._may_reserve(job):
            self.unreserved.add(job)
            return
        gated = cycle.has_gates or job.array_id is not None
        if gated and position >= self.ungated and cycle.gate(job):
            return
        horizon = cycle.now + self._window
        start = self._reserve(job, self.outlook.least(job), horizon, exact)
        if start > horizon:
            self.unreserved.add(job)
            if group and not exact and self._is_hopeless(job, horizon):
                group.clear()
        if start < NEVER:
            if exact or start <= horizon:
                cycle.reserve(job, start)
            self.stale_at = min(self.stale_at, start if start <= horizon else start - self._window)

    def _licence(self, name: str) -> Timeline:
        if name not in self._licenses:
            cycle, end, running = self._cycle, self.outlook.end, self.outlook.running(self._cycle)
            returns = [(end(j), n) for j in running for held, n in j.shape.licenses if held == name]
            self._licenses[name] = Timeline(cycle.now, cycle.free.licenses[name], returns)
        return self._licenses[name]

    def _licensed(self, job: Job, start: int, duration: int) -> bool:
        for name, count in job.shape.licenses:
            if self._licence(name).least(start, start + duration) < count:
                return False
        return True

    def _licensed_until(self, job: Job) -> int:
        """Until when its licences are free from now on."""
        ends = (self._licence(name).room(count) for name, count in job.shape.licenses)
        return min(ends, default=NEVER)

    def _take_licences(self, job: Job, start: int, end: int) -> None:
        for name, count in job.shape.licenses:
            self._licence(name).take(start, end, count)


class NodePlan(Plan):
    """One that tells nodes apart, and so is laid over the `Future`."""

    def __init__(
        self, cycle: Cycle, outlook: Outlook, rules: PlanRules, future: LastingFuture
    ) -> None:
        super().__init__(cycle, outlook, rules)
        self._lasting, self._timed = future, bool(cycle.reservations)
        self._future: Future | None = None

    def future(self) -> Future:
        """It is brought up to date only if the pass comes to need it."""
        if self._future is None:
            self._future = self._lasting(self._cycle, self.outlook)
        return self._future

    def fits(self, job: Job) -> bool:
        return self.future().fits_now(job, self._cycle.candidates(job))
