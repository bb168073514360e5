"""sched/builtin: Slurm's main loop, with its timers."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Annotated

from pydantic import Field

from rota.api import (
    UNLIMITED,
    Count,
    Cycle,
    Job,
    Partition,
    SchedulerType,
    Settings,
    Site,
    Wait,
    hookimpl,
)
from rota_sched.common import ArrayRecord, array_record
from rota_sched.timer import Timer, arm
from rota_sched.walk import still_open

_BEHIND = Wait("Priority", "jobs of higher priority are waiting")


class MainLoopSettings(Settings):
    section = "SchedulerParameters"

    default_queue_depth: Count = 100
    """How many jobs a pass looks at after a submission or a job's end."""
    partition_job_depth: Count = 0
    """How many jobs of each partition a pass looks at; 0 is all."""
    sched_interval: Annotated[int, Field(ge=-1)] = 60
    """Seconds between passes over the whole queue; -1 turns the main loop off."""
    sched_max_job_start: Count = 0
    """How many jobs a pass may start; 0 is any number."""
    batch_sched_delay: Count = 3
    """The least time in seconds from one pass to the next that a batch submission causes or, in
    a replay, a job's end."""
    bf_licenses: bool = False
    """A job that waits for licences stops the main loop, and backfill keeps them for it."""
    defer: bool = False
    """Every submission and end waits for `batch_sched_delay`."""
    defer_batch: bool = False
    """Accepted for Slurm's sake: batch jobs are always deferred."""


class MainLoop:
    """In priority order, until a job has to wait: that closes its partition's nodes to the rest."""

    def __init__(self, site: Site) -> None:
        self._settings = settings = site.settings(MainLoopSettings)
        self._one_partition = len(site.cluster.partitions) == 1
        self._off = settings.sched_interval < 0
        self.timer = Timer(site.origin, settings.sched_interval)
        self._last_pass = -UNLIMITED
        self._asked_for: int | None = None
        self._unseen_arrivals = False
        """Whether a job has arrived since the last pass, and so has yet to get its reason."""
        # Slurm makes an end wait like a submission. Real jobs are spared the imitation.
        self._ends_are_urgent = not site.mode.imitate_delays
        self._heads: list[Job] = []

    def schedule(self, cycle: Cycle) -> None:
        self.act(cycle)
        arm(cycle, self.timer)

    def act(self, cycle: Cycle) -> None:
        """Make a pass if one is due."""
        if self._off:
            return
        now, settings, timer = cycle.now, self._settings, self.timer
        arrived, freed = cycle.arrived, cycle.freed
        if arrived or freed:
            self._unseen_arrivals = self._unseen_arrivals or bool(arrived)
            urgent = freed and self._ends_are_urgent
            for job in arrived:
                urgent = urgent or job.spec.type == "interactive"
            if urgent and not settings.defer:
                self._asked_for = now
            elif self._asked_for is None:
                last = max(self._last_pass, timer.last_tick(now))
                self._asked_for = max(now, last + settings.batch_sched_delay)

        ticking = timer.ticks(now)
        if ticking or (self._asked_for is not None and self._asked_for <= now):
            asked, self._asked_for, self._last_pass = self._asked_for is not None, None, now
            if ticking and timer.worthwhile(cycle):
                self._pass(cycle, UNLIMITED)
            elif asked and (self._unseen_arrivals or not cycle.nothing_fits):
                self._pass(cycle, settings.default_queue_depth)
            self._unseen_arrivals = False
        if self._asked_for is not None:
            cycle.wake_at(self._asked_for)

    def _pass(self, cycle: Cycle, depth: int) -> None:
        settings, withheld = self._settings, cycle.withheld
        closed: set[Partition | str] = set()
        starts, waiting = 0, None
        heads: list[Job] = []
        final = len(cycle.queue) <= depth  # A second pass would then start nothing.
        capped = settings.partition_job_depth
        jobs = (
            still_open(cycle, closed)
            if final and not capped
            else self._within_depth(cycle, depth, closed)
        )
        for job in jobs:
            partition = job.shape.partition
            if (job.spec.reservation or partition) in closed or job.state != "PENDING":
                continue
            wait = cycle.start(job)
            if wait is None:
                starts += 1
                final = final and not (heads or capped or starts == settings.sched_max_job_start)
                if starts == settings.sched_max_job_start:
                    break
            elif wait.reason == "Licenses" and settings.bf_licenses:
                break
            elif wait.reason == "Resources":
                heads.append(job)
                if job.spec.reservation:
                    closed.add(job.spec.reservation)
                elif job.shape.required:
                    cycle.withheld |= job.shape.required
                elif self._one_partition:
                    break
                else:
                    closed.add(partition)
                    waiting = waiting or {shape.partition for shape in cycle.shapes}
                    if waiting <= closed:
                        break
                    cycle.withheld |= partition.nodes
        cycle.withheld = withheld
        if final:
            self.timer.settled(cycle)
        if heads != self._heads:
            for job in set(self._heads).difference(heads):
                if job.state == "PENDING" and job.wait and job.wait.reason == "Resources":
                    cycle.defer(job, _BEHIND)
            self._heads = heads

    def _within_depth(
        self, cycle: Cycle, depth: int, closed: set[Partition | str]
    ) -> Iterator[Job]:
        """The jobs that a pass tries. Those of `closed` partitions only use up its depth.

        An array's turn ends with the first task that waits.
        """
        most, seen = self._settings.partition_job_depth, Counter[Partition]()
        waiting: set[ArrayRecord] = set()
        queue, position = cycle.queue, 0
        size = len(queue)
        while depth > 0 and position < size:
            job = queue[position]
            position += 1
            array, partition = array_record(job), job.shape.partition
            is_open = (job.spec.reservation or partition) not in closed
            if array not in waiting:
                if most:
                    seen[partition] += 1
                if not most or seen[partition] <= most:
                    depth -= 1
                    if is_open:
                        yield job
                if array and job.state == "PENDING":
                    waiting.add(array)
            if position < size and queue[position].kind == job.kind:
                if array in waiting:
                    position = cycle.stretch_end(position - 1)
                elif not (is_open or array or most):
                    first, position = position, cycle.stretch_end(position - 1)
                    depth -= position - first


@hookimpl
def rota_scheduler_types() -> dict[str, Callable[[Site], SchedulerType]]:
    return {"sched/builtin": MainLoop}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [MainLoopSettings]
