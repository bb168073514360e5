"""Preemption and gang turns, which work the same around every scheduler."""

from typing import Annotated

from pydantic import Field

from rota.api import Cycle, Flags, Honours, SchedulerType, Settings, Site
from rota_sched.displacing import Displacing
from rota_sched.gang import Gang


class SharingSettings(Settings):
    preempt_type: str = "preempt/none"
    """The plugin that says who may displace whom."""
    preempt_mode: Annotated[Flags, Honours("GANG", "OFF")] = frozenset()
    """With GANG, jobs that share CPUs take turns."""
    scheduler_time_slice: Annotated[int, Field(ge=1)] = 30
    """The seconds in a turn."""


class Sharing:
    def __init__(self, scheduler: SchedulerType, gang: Gang | None) -> None:
        self._scheduler, self._gang = scheduler, gang
        self._displacing = Displacing()
        if plan := getattr(scheduler, "plan", None):
            self.plan = plan

    def schedule(self, cycle: Cycle) -> None:
        if cycle.preemptive:
            self._displacing.around(self._scheduler, cycle)
        else:
            self._scheduler.schedule(cycle)
        if self._gang:
            self._gang.turn(cycle)


def with_sharing(scheduler: SchedulerType, site: Site) -> SchedulerType:
    settings = site.settings(SharingSettings)
    takes_turns = "GANG" in settings.preempt_mode and any(
        partition.share > 1 for partition in site.cluster.partitions.values()
    )
    if not takes_turns and settings.preempt_type == "preempt/none":
        return scheduler
    return Sharing(
        scheduler, Gang(site.origin, settings.scheduler_time_slice) if takes_turns else None
    )
