"""sched/conservative: a reservation for every job.

This is the variant that plans afresh in each pass, in the order of the queue. No job delays the
plan of one ahead of it, but a job's planned start may move when one ahead of it ends early.
"""

from collections.abc import Callable
from functools import partial

from rota.api import Cycle, SchedulerType, Settings, Site, hookimpl
from rota_sched.common import holds_up
from rota_sched.planning.backfill_pass import BackfillPass, Rules
from rota_sched.planning.resource_plan import resource_plan
from rota_sched.preempt.settings import PreemptionSettings
from rota_sched.preempt.wrapper import with_preemption


class Conservative:
    def schedule(self, cycle: Cycle) -> None:
        if _start_until_one_waits(cycle) and not cycle.nothing_fits:
            BackfillPass(cycle, partial(resource_plan, cycle), Rules()).run(cycle.queue)

    def plan(self, cycle: Cycle) -> None:
        BackfillPass(cycle, partial(resource_plan, cycle), Rules()).foresee(cycle.queue)


def _start_until_one_waits(cycle: Cycle) -> bool:
    """A job that waits for an advance reservation to pass needs its own reservation too."""
    for job in cycle.queue:
        wait = cycle.start(job)
        if wait and (holds_up(wait) or (wait.reason == "ReqNodeNotAvail" and cycle.reservations)):
            return True
    return False


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/conservative": lambda site: with_preemption(Conservative(), site)}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [PreemptionSettings]
