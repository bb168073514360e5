"""sched/backfill: Slurm's main loop, and its periodic backfill pass."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Annotated, Literal

from pydantic import Field

from rota.api import UNLIMITED, Count, Cycle, Job, SchedulerType, Settings, Site, hookimpl
from rota_sched.builtin import MainLoop, MainLoopSettings
from rota_sched.common import NEVER, array_record
from rota_sched.outlook import BY_ESTIMATES, outlook_for_all
from rota_sched.planning.backfill_pass import BackfillPass
from rota_sched.planning.depth import Depth
from rota_sched.planning.future import LastingFuture
from rota_sched.planning.plan import Plan, PlanRules
from rota_sched.planning.resource_plan import resource_plan
from rota_sched.planning.whole_node_plan import WholeNodePlan
from rota_sched.timer import Timer, arm

Positive = Annotated[int, Field(ge=1, le=UNLIMITED)]


class BackfillSettings(Settings):
    section = "SchedulerParameters"

    bf_interval: Annotated[int, Field(ge=-1)] = 30
    """Seconds between backfill passes; -1 turns them off."""
    bf_window: Positive = 1440
    """How many minutes ahead room is kept."""
    bf_resolution: Positive = 60
    """Reservations of nodes begin and end on multiples of this many seconds."""
    bf_window_linear: Count = 0
    """Seconds by which each window of running jobs' ends is wider than the last; 0 doubles it."""
    bf_max_job_test: Positive = 500
    """How many jobs a pass looks at."""
    bf_max_job_array_resv: Annotated[int, Field(ge=0, le=1000)] = 20
    """For how many tasks of an array room is kept. The pass then goes on to other jobs."""
    bf_max_job_start: Count = 0
    """How many jobs a pass may start; 0 is any number, as for the following."""
    bf_max_job_user: Count = 0
    """How many of each user's jobs a pass looks at."""
    bf_max_job_part: Count = 0
    """How many of each partition's jobs a pass looks at."""
    bf_max_job_user_part: Count = 0
    """How many of each user's jobs in each partition a pass looks at."""
    bf_max_job_assoc: Count = 0
    """How many of each association's jobs a pass looks at."""
    bf_min_age_reserve: Count = 0
    """No room is kept for a job until it has been eligible for this many seconds."""
    bf_min_prio_reserve: Count = 0
    """No room is kept for a job of lower priority."""
    bf_licenses: bool = False
    """Keep licences for jobs that wait for them."""
    bf_continue: bool = False
    """Accepted for Slurm's sake: a pass here is never interrupted."""


class PlanSettings(Settings):
    backfill_reserves: Literal["nodes", "resources"] = "nodes"
    """Whether a reservation closes whole nodes, as in Slurm, or only what its job needs."""


_CAPS: dict[str, Callable[[Job], Hashable]] = {
    "bf_max_job_user": attrgetter("user"),
    "bf_max_job_part": attrgetter("shape.partition"),
    "bf_max_job_user_part": attrgetter("user", "shape.partition"),
    "bf_max_job_assoc": attrgetter("user", "account"),
}
_ARRAY_ID, _TASK_OF = attrgetter("array_id"), attrgetter("task_of")


class Backfill:
    def __init__(self, site: Site) -> None:
        self._settings = settings = site.settings(BackfillSettings)
        self._whole_nodes = site.settings(PlanSettings).backfill_reserves == "nodes"
        self._main = MainLoop(site)
        self._timer = Timer(site.origin, settings.bf_interval)
        self._one_pool = not self._whole_nodes and len(site.cluster.nodes) == 1
        self._reconsider_at = NEVER
        """When a job that got no reservation may qualify for one."""
        self._caps = [(key, n) for name, key in _CAPS.items() if (n := getattr(settings, name))]
        self._rules, self._future = PlanRules(60 * settings.bf_window), LastingFuture()
        self._max_starts = settings.bf_max_job_start or UNLIMITED
        self._reserves_for_some = bool(
            settings.bf_min_age_reserve
            or settings.bf_min_prio_reserve
            or not settings.bf_max_job_array_resv
            or (site.cluster.licenses and not settings.bf_licenses)
        )

    def schedule(self, cycle: Cycle) -> None:
        self._main.act(cycle)
        timer = self._timer
        if cycle.arrived and not cycle.has_gates and _waits_at_the_back(cycle, cycle.arrived[0]):
            timer.ignore_arrival(cycle)
        if timer.ticks(cycle.now) and timer.worthwhile(cycle):
            self._fill(cycle)
        arm(cycle, self._main.timer, timer)

    def _fill(self, cycle: Cycle) -> None:
        backfill = self._backfill_pass(cycle)
        jobs = self._tested(cycle, backfill)
        self._reconsider_at = NEVER
        starts = backfill.run(jobs)
        # After a start, other jobs may come within the caps, or the plan fall on other nodes.
        if not starts or (
            self._one_pool
            and jobs is cycle.queue
            and starts < self._max_starts
            and (backfill.plan.outlook is BY_ESTIMATES or not cycle.has_estimates)
        ):
            # An estimate that runs out is made longer, which changes the plan.
            overrun = (
                cycle.ending[0].expected_end if cycle.has_estimates and cycle.ending else NEVER
            )
            self._timer.settled(cycle, min(backfill.plan.stale_at, self._reconsider_at, overrun))

    def plan(self, cycle: Cycle) -> None:
        backfill = self._backfill_pass(cycle)
        backfill.plan_starts(self._tested(cycle, backfill))

    def _backfill_pass(self, cycle: Cycle) -> BackfillPass:
        return BackfillPass(cycle, self._plan(cycle), self._max_starts)

    def _plan(self, cycle: Cycle) -> Plan:
        outlook, rules, settings = outlook_for_all(cycle), self._rules, self._settings
        if self._reserves_for_some:
            rules = replace(rules, may_reserve=partial(self._may_reserve, cycle))
        if not self._whole_nodes:
            return resource_plan(cycle, outlook, rules, self._future)
        slots = settings.bf_resolution, settings.bf_window_linear
        return WholeNodePlan(cycle, outlook, rules, self._future, *slots)

    def _may_reserve(self, cycle: Cycle, job: Job) -> bool:
        settings = self._settings
        if not settings.bf_max_job_array_resv and array_record(job):
            return False
        old_enough = (job.eligible or 0) + settings.bf_min_age_reserve
        if old_enough > cycle.now:
            self._reconsider_at = min(self._reconsider_at, old_enough)
            return False
        if settings.bf_min_prio_reserve:
            # A priority can cross the line without the order changing.
            self._reconsider_at = cycle.now
            if cycle.priority(job) < settings.bf_min_prio_reserve:
                return False
        return settings.bf_licenses or not job.shape.licenses

    def _tested(self, cycle: Cycle, backfill: BackfillPass) -> Iterable[Job]:
        """The jobs that a pass looks at."""
        queue, settings = cycle.queue, self._settings
        most, tasks = settings.bf_max_job_test, settings.bf_max_job_array_resv
        if (
            self._caps
            or cycle.has_gates
            or len(queue) > most
            or (len(queue) > tasks and (any(map(_ARRAY_ID, queue)) or any(map(_TASK_OF, queue))))
        ):
            return Depth(cycle, backfill, most, self._caps, tasks).jobs()
        return queue


def _waits_at_the_back(cycle: Cycle, job: Job) -> bool:
    """Such a job can neither start nor change the plan of another, as a deadline would."""
    too_large = job.shape.cpus > cycle.free.total_cpus and job.shape.share == 1
    harmless = too_large and job.spec.deadline is None
    return harmless and not cycle.nothing_fits and job in cycle.queue[-1:]


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/backfill": Backfill}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [MainLoopSettings, BackfillSettings, PlanSettings]
