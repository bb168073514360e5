"""Preemption and gang turns, which work the same around every scheduler."""

from rota.api import Cycle, SchedulerType, Site
from rota_sched.preempt.displace import Displacing
from rota_sched.preempt.gang import Gang
from rota_sched.preempt.settings import PreemptionSettings


class _Preempting:
    def __init__(self, scheduler: SchedulerType, gang: Gang | None) -> None:
        self._scheduler, self._gang = scheduler, gang
        self._displacing = Displacing()
        if plan := getattr(scheduler, "plan", None):
            self.plan = plan

    def schedule(self, cycle: Cycle) -> None:
        if cycle.can_preempt:
            self._displacing.around(self._scheduler, cycle)
        else:
            self._scheduler.schedule(cycle)
        if self._gang:
            self._gang.turn(cycle)


def with_preemption(scheduler: SchedulerType, site: Site) -> SchedulerType:
    """The scheduler itself, if the site has neither."""
    settings = site.settings(PreemptionSettings)
    takes_turns = "GANG" in settings.preempt_mode and any(
        partition.share > 1 for partition in site.cluster.partitions.values()
    )
    if not takes_turns and settings.preempt_type == "preempt/none":
        return scheduler
    return _Preempting(
        scheduler, Gang(site.origin, settings.scheduler_time_slice) if takes_turns else None
    )
