"""Carrying out preemption: preempting as few jobs as will do, and resuming those suspended.

A job that may preempt others goes before the scheduler's own pass. Otherwise a requeued victim
could take its resources back and be preempted again, for ever.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rota.api import Cycle, ImaginedFree, Job, NodeSet, Partition, Placement, Victim, hookimpl
from rota_sched.common import give_back, has_room, waits_for_resources
from rota_sched.walk import walk

_FEW = 200


class Preemptor:
    def __init__(self, for_licenses: bool) -> None:
        self._for_licenses = for_licenses
        self._promised: set[int] = set()
        """Jobs for which victims have been stopped."""
        self._stopped_suspended: list[Job] = []
        """Victims that were suspended when they were stopped, which the cycle does not list."""
        self._running = 0
        """How many jobs ran when the scheduler's pass began."""

    @hookimpl
    def rota_before_pass(self, cycle: Cycle) -> None:
        if cycle.can_preempt:
            for job in sorted(_lenders(cycle), key=lambda job: -job.shape.partition.priority_tier):
                cycle.resume(job)
            awaited = self._preempt(cycle)
            cycle.withheld = awaited | _nodes_of(_lenders(cycle))
            self._running = len(cycle.running)

    @hookimpl
    def rota_after_pass(self, cycle: Cycle) -> None:
        if cycle.can_preempt and 0 < len(cycle.running) - self._running < len(cycle.queue):
            # What has just started may be somebody's victim.
            cycle.wake_at(cycle.now + 1)

    def _preempt(self, cycle: Cycle) -> NodeSet:
        """Make room for jobs that may preempt. Gives the nodes where victims have yet to end."""
        promised, self._promised = self._promised, set()
        awaited, passed, ahead = NodeSet(), set[int](), _JobsAhead(cycle)
        leaving = [j for j in (*cycle.running, *self._stopped_suspended) if j.state == "COMPLETING"]
        preemptees = _Preemptees(cycle)
        for job in ahead.queue(promised, passed):
            if (job.kind in passed and job.id not in promised) or job.state != "PENDING":
                continue
            if job.id not in promised and ahead.blocks(job):
                passed.add(job.kind)
                continue
            preemptees.find_for(job)
            if not (preemptees.anyone or job.id in promised):
                passed.add(job.kind)
                ahead.unexamined.append(job)
                continue
            closed = NodeSet() if job.id in promised else ahead.nodes_kept_from(job)
            if job.shape.partition.nodes <= closed:
                passed.add(job.kind)
                continue
            cycle.withheld = awaited | closed | preemptees.lent_by_others
            wait = cycle.start(job)
            if wait and not waits_for_resources(wait):
                continue
            if wait and not (self._for_licenses or _has_licenses(cycle, job)):
                passed.add(job.kind)
                continue
            if wait:
                placement = _make_room(cycle, job, preemptees.victims, leaving)
                if placement is None:
                    passed.add(job.kind)
                    if wait.reason == "Resources" and not cycle.gate(job):
                        ahead.add(job)
                    continue
                if cycle.start(job):
                    self._promised.add(job.id)
                    awaited |= placement.node_set
        self._stopped_suspended = [job for job in leaving if job.suspended_at is not None]
        return awaited


def _has_licenses(cycle: Cycle, job: Job) -> bool:
    return all(cycle.free.licenses[name] >= count for name, count in job.shape.licenses)


class _Preemptees:
    """Whom a job may preempt. The tasks of an array share it, or each would go through all."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._kind: tuple[int, int] | None = None
        self._version: int | None = None
        self._lenders: list[Job] = []
        self._holders: list[Job] = []
        self.lent_by_others = NodeSet()
        """The nodes of the suspended jobs that it could not have preempted."""
        self.victims: deque[Victim] = deque()
        self.anyone = False
        """Whether it has a victim, counting those that have already lent their CPUs."""

    def find_for(self, job: Job) -> None:
        cycle = self._cycle
        if (kind := (job.kind, cycle.priority(job))) != self._kind:
            if cycle.version != self._version:
                self._lenders, self._holders = _lenders(cycle), _holders(cycle)
            lenders, self._kind, self._version = self._lenders, kind, cycle.version
            below = {victim.job.id for victim in cycle.victims(job, lenders)} if lenders else ()
            self.lent_by_others = _nodes_of([j for j in lenders if j.id not in below])
            self.victims = deque(cycle.victims(job, self._holders))
            self.anyone = bool(self.victims or below)
        while self.victims and _preempted(self.victims[0].job):
            self.victims.popleft()


class _JobsAhead:
    """The jobs that wait ahead in the queue. As in Slurm's main loop, each keeps its partition's
    nodes from those behind it, but not from one that could preempt it anyway.
    """

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._first: dict[tuple[Partition, str], Job] = {}
        """The first of each partition and QOS, as if it were running."""
        self._blocked: set[tuple[Partition, str]] = set()
        self.unexamined: list[Job] = []
        """Jobs that can preempt nobody. They matter only if one behind them can."""
        self._hopeful = cycle.may_preempt
        """Marks the jobs that may preempt, less those that are blocked."""

    def queue(self, promised: set[int], passed: set[int]) -> Iterator[Job]:
        """The queue, as far as its last job that may preempt. `passed` are kinds to skip."""
        cycle = self._cycle
        if promised:
            # They go first, or the room that was made for them could go to another.
            yield from cycle.where(np.isin(cycle.jobs.id, list(promised)))
        blocked, met, left = 0, set[Job](), self._few_hopeful()
        for job in walk(cycle, lambda job: job.kind in passed):
            if blocked != len(self._blocked):
                blocked, left = len(self._blocked), self._few_hopeful()
            while left and (left[-1] in met or left[-1].kind in passed or left[-1].id in promised):
                left.pop()
            if left == []:
                return
            if job.id not in promised:
                met.add(job)
                yield job

    def _few_hopeful(self) -> list[Job] | None:
        """None if they are too many to be worth sorting."""
        count = np.count_nonzero(self._hopeful)
        return None if count > _FEW else list(self._cycle.where(self._hopeful)) if count else []

    def add(self, job: Job) -> None:
        key = job.shape.partition, job.qos
        if key not in self._first and not job.spec.reservation:
            cycle = self._cycle
            alone, priority = cycle.placement_alone(job), cycle.priority(job)
            self._first[key] = replace(job, placement=alone, start=cycle.now, priority=priority)

    def blocks(self, job: Job) -> bool:
        return (job.shape.partition, job.qos) in self._blocked

    def nodes_kept_from(self, job: Job) -> NodeSet:
        cycle, nodes = self._cycle, NodeSet()
        if job.spec.reservation:
            return nodes
        cycle.withheld = nodes
        for other in self.unexamined:
            if (other.shape.partition, other.qos) not in self._first:
                answer = cycle.gate(other) or cycle.place(other)
                if isinstance(answer, Placement) or answer.reason == "Resources":
                    self.add(other)
        self.unexamined.clear()
        waiting = list(self._first.values())
        weaker = {victim.job for victim in cycle.victims(job, waiting)} if waiting else set()
        for other in waiting:
            if other not in weaker:
                nodes |= other.shape.required or other.shape.partition.nodes
        if job.shape.partition.nodes <= nodes:
            self._blocked.add((job.shape.partition, job.qos))
            self._hopeful &= ~(cycle.jobs.in_partition(job.partition) & cycle.jobs.in_qos(job.qos))
        return nodes


def _make_room(
    cycle: Cycle, job: Job, victims: Iterable[Victim], leaving: list[Job]
) -> Placement | None:
    """The victims that it stops are added to `leaving`."""
    future, nodes = cycle.free.imagine(), cycle.candidates(job)
    for other in leaving:
        give_back(future, other)
    chosen: list[Victim] = []
    placement = cycle.place(job, future)
    for victim in victims:
        if isinstance(placement, Placement):
            break
        held = victim.job.placement
        useful = (held and held.node_set & nodes) or (
            job.shape.licenses and victim.job.shape.licenses
        )
        if _preempted(victim.job) or not useful:
            continue
        if victim.exempt_until > cycle.now:
            cycle.wake_at(victim.exempt_until)
            continue
        _vacate(future, victim)
        chosen.append(victim)
        if future.total_cpus >= job.shape.cpus or job.shape.share > 1:
            placement = cycle.place(job, future)
    # A limit may allow the job as such and not on these nodes. Its victims would die for nothing.
    if not isinstance(placement, Placement) or cycle.gate(job, placement):
        return None

    for victim in reversed(chosen):
        _reinstate(future, victim)
        if has_room(future, job, placement):
            continue
        _vacate(future, victim)
        if victim.mode == "SUSPEND":
            cycle.suspend(victim.job)
            continue
        leaving.append(victim.job)
        if victim.mode == "REQUEUE":
            cycle.requeue(victim.job, victim.grace)
        else:
            cycle.cancel(victim.job, victim.grace)
    return placement


def _vacate(future: ImaginedFree, victim: Victim) -> None:
    assert victim.job.placement is not None
    if victim.mode == "SUSPEND":
        future.release_cpus(victim.job.placement)
    else:
        give_back(future, victim.job)


def _reinstate(future: ImaginedFree, victim: Victim) -> None:
    assert victim.job.placement is not None
    if victim.mode == "SUSPEND":
        future.take_cpus(victim.job.placement)
    else:
        future.take(victim.job.placement, victim.job.shape.licenses)


def _preempted(job: Job) -> bool:
    return job.state == "COMPLETING" or job.lent_cpus


def _lenders(cycle: Cycle) -> list[Job]:
    return [job for job in cycle.suspended if job.lent_cpus]


def _holders(cycle: Cycle) -> list[Job]:
    """The jobs that hold CPUs: those that run, and those that wait for their gang's turn."""
    jobs = [*cycle.running, *(job for job in cycle.suspended if not job.lent_cpus)]
    # What a reservation keeps by count would stay reserved without them.
    counted = {r.name for r in cycle.reservations.values() if r.cpus or r.gres or r.licenses}
    return [job for job in jobs if job.spec.reservation not in counted] if counted else jobs


def _nodes_of(jobs: list[Job]) -> NodeSet:
    bits = 0
    for job in jobs:
        bits |= int(job.placement.node_set) if job.placement else 0
    return NodeSet(bits)
