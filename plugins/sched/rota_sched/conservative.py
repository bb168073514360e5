"""sched/conservative: a reservation for every job.

This is the variant that plans afresh in each pass, in the order of the queue. No job delays the
plan of one ahead of it, but a job's planned start may move when one ahead of it ends early.
"""

from collections.abc import Callable

from rota.api import Cycle, SchedulerType, Site, hookimpl
from rota_sched.common import waits_for_resources
from rota_sched.outlook import outlook_for_all
from rota_sched.planning.backfill_pass import BackfillPass
from rota_sched.planning.future import LastingFuture
from rota_sched.planning.plan import PlanRules
from rota_sched.planning.resource_plan import resource_plan


class Conservative:
    def __init__(self) -> None:
        self._idle_pass: BackfillPass | None = None
        """The last pass, if it started nothing."""
        self._version, self._future = -1, LastingFuture()

    def schedule(self, cycle: Cycle) -> None:
        backfill, self._idle_pass = self._idle_pass, None
        if not _start_until_one_waits(cycle) or cycle.nothing_fits:
            return
        jobs = cycle.arrived
        if not (
            backfill
            and self._plan_stands(cycle)
            and backfill.plan.outlook is outlook_for_all(cycle)
        ):
            backfill, jobs = self._new_pass(cycle), cycle.queue
        if not backfill.run(jobs) and cycle.shortcuts and not cycle.reservations:
            self._idle_pass, self._version = backfill, cycle.version

    def _plan_stands(self, cycle: Cycle) -> bool:
        """Whether a job has joined the back of the queue, and nothing else has happened."""
        return (
            cycle.one_arrival_since(self._version)
            and cycle.queue[-1] in cycle.arrived
            and all(job.due > cycle.now for job in cycle.running[:1])
        )

    def plan(self, cycle: Cycle) -> None:
        self._new_pass(cycle).plan_starts(cycle.queue)

    def _new_pass(self, cycle: Cycle) -> BackfillPass:
        plan = resource_plan(cycle, outlook_for_all(cycle), PlanRules(), self._future)
        return BackfillPass(cycle, plan)


def _start_until_one_waits(cycle: Cycle) -> bool:
    """A job that waits for an advance reservation to pass needs its own reservation too."""
    for job in cycle.queue:
        wait = cycle.start(job)
        reserved = wait and wait.reason == "ReqNodeNotAvail" and cycle.reservations
        if reserved or (wait and waits_for_resources(wait)):
            return True
    return False


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/conservative": lambda site: Conservative()}
