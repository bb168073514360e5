"""sched/conservative: a reservation for every job.

This is the variant that plans afresh in each pass, in the order of the queue. No job delays the
plan of one ahead of it, but a job's planned start may move when one ahead of it ends early.
"""

from collections.abc import Callable
from functools import partial

from rota.api import Cycle, SchedulerType, Settings, Site, hookimpl
from rota_sched.fcfs import start_in_order
from rota_sched.filling import Filling, Rules
from rota_sched.resource_plan import resource_plan
from rota_sched.sharing import SharingSettings, with_sharing


class Conservative:
    def schedule(self, cycle: Cycle) -> None:
        if start_in_order(cycle) and not cycle.crowded:
            Filling(cycle, partial(resource_plan, cycle), Rules()).run(cycle.queue)

    def plan(self, cycle: Cycle) -> None:
        Filling(cycle, partial(resource_plan, cycle), Rules()).foresee(cycle.queue)


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/conservative": lambda site: with_sharing(Conservative(), site)}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [SharingSettings]
