"""A plan for one node on which only CPUs count: the textbook's pool of processors."""

from rota.api import Cycle, Job, Placement, Wait
from rota_sched.outlook import Outlook
from rota_sched.planning.plan import NO_ROOM, Plan, PlanRules
from rota_sched.planning.timeline import Timeline


class PoolPlan(Plan):
    def __init__(self, cycle: Cycle, outlook: Outlook, rules: PlanRules) -> None:
        super().__init__(cycle, outlook, rules)
        self._timeline: Timeline | None = None

    def _cpus(self) -> Timeline:
        """It is made only if the pass comes to need it."""
        if self._timeline is None:
            end, running = self.outlook.end, self.outlook.running(self._cycle)
            returns = [(end(job), job.placement.held_cpus[0]) for job in running if job.placement]
            self._timeline = Timeline(self._cycle.now, self._cycle.free.total_cpus, returns)
        return self._timeline

    def fits(self, job: Job) -> bool:
        return False

    def has_room(self, job: Job, duration: int) -> bool:
        now = self._cycle.now
        return self._cpus().least(now, now + duration) >= job.shape.cpus

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        cycle, cpus, waiting = self._cycle, self._cpus(), self.waiting
        placement, end = cycle.placement_alone(job), cycle.now + duration
        while cpus.least(cycle.now, end) >= placement.held_cpus[0]:
            while self._planned < len(waiting) and not waiting[self._planned]:
                self._planned += 1
            if self._planned == len(waiting):
                return placement if cycle.candidates(job) else NO_ROOM
            self._plan_next(self._planned)
        return NO_ROOM

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        until = self._cpus().room(placement.held_cpus[0])
        return min(job.time_limit, until - self._cycle.now)

    def started(self, job: Job, placement: Placement) -> None:
        self._cpus().take(self._cycle.now, self.outlook.end(job), placement.held_cpus[0])

    def _reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int:
        cpus = self._cycle.placement_alone(job).held_cpus[0]
        start = self._cpus().earliest(cpus, duration, self._cycle.now)
        if start <= horizon:
            self._cpus().take(start, start + duration, cpus)
        return start
