"""A plan for one node on which only CPUs count: the textbook's pool of processors."""

from functools import cached_property

from rota.api import Job, Placement, Wait
from rota_sched.common import NEVER
from rota_sched.planning.plan import NO_ROOM, Plan
from rota_sched.planning.timeline import Timeline


class PoolPlan(Plan):
    @cached_property
    def _cpus(self) -> Timeline:
        cycle, end, running = self._cycle, self.outlook.end, self.outlook.running(self._cycle)
        returns = [(end(job), job.placement.held_cpus[0]) for job in running if job.placement]
        return Timeline(cycle.now, cycle.free.total_cpus, returns)

    def fits(self, job: Job) -> bool:
        return False

    def has_room(self, job: Job, duration: int) -> bool:
        return self._cpus.least(self._cycle.now, self._cycle.now + duration) >= job.shape.cpus

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        cycle, cpus, waiting = self._cycle, self._cpus, self.waiting
        placement, end = cycle.placement_alone(job), cycle.now + duration
        while cpus.least(cycle.now, end) >= placement.held_cpus[0]:
            while self._planned < len(waiting) and not waiting[self._planned]:
                self._planned += 1
            if self._planned == len(waiting):
                return placement if cycle.candidates(job) else NO_ROOM
            self._plan_next(self._planned)
        return NO_ROOM

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        room = self._cpus.room(placement.held_cpus[0])
        return job.time_limit if room is None else min(job.time_limit, room - self._cycle.now)

    def started(self, job: Job, placement: Placement) -> None:
        self._cpus.take(self._cycle.now, self.outlook.end(job), placement.held_cpus[0])

    def _reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int:
        cycle = self._cycle
        cpus = cycle.placement_alone(job).held_cpus[0]
        start = self._cpus.earliest(cpus, duration, cycle.now) or NEVER
        if start <= horizon:
            self._cpus.take(start, start + duration, cpus)
        return start
