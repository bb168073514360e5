"""Carrying out preemption: displacing as few jobs as will do, and resuming those suspended.

A job that may displace others goes before the scheduler's own pass. Otherwise a requeued victim
could take its resources back and be displaced again, for ever.
"""

from rota.api import Cycle, ImaginedFree, Job, NodeSet, Partition, Placement, SchedulerType, Victim
from rota_sched.plan import give_back, holds_up


class Displacing:
    def __init__(self) -> None:
        self._promised: set[int] = set()
        """Jobs for which victims have been stopped."""

    def around(self, scheduler: SchedulerType, cycle: Cycle) -> None:
        self._resume(cycle)
        awaited = self._displace(cycle)
        cycle.withheld = awaited | _nodes_of(_lenders(cycle))
        running = len(cycle.running)
        scheduler.schedule(cycle)
        if len(cycle.running) > running and len(cycle.queue) > len(cycle.running) - running:
            # What has just started may be somebody's victim.
            cycle.wake_at(cycle.now + 1)

    @staticmethod
    def _resume(cycle: Cycle) -> None:
        for job in sorted(_lenders(cycle), key=lambda job: -job.shape.partition.priority_tier):
            cycle.resume(job)

    def _displace(self, cycle: Cycle) -> NodeSet:
        """Make room for whoever may. Gives the nodes on which victims have yet to end."""
        promised, self._promised = self._promised, set()
        awaited, passed = NodeSet(), set[int]()
        closed: set[Partition] = set()
        waiting = {shape.partition for shape in cycle.shapes}
        for job in cycle.queue:
            if job.state != "PENDING" or job.shape.partition in closed:
                continue
            if job.kind in passed and job.id not in promised:
                continue
            lenders = _lenders(cycle)
            below = {victim.job.id for victim in cycle.victims(job, lenders)} if lenders else ()
            victims = cycle.victims(job)
            if not (victims or below or job.id in promised):
                passed.add(job.kind)
                continue
            cycle.withheld = awaited | _nodes_of([j for j in lenders if j.id not in below])
            wait = cycle.start(job)
            if wait is None or not holds_up(wait):
                continue
            if placement := _make_room(cycle, job, list(victims)):
                if cycle.start(job):
                    self._promised.add(job.id)
                    awaited |= placement.node_set
            else:
                closed.add(job.shape.partition)
                if waiting <= closed:
                    break
        return awaited


def _make_room(cycle: Cycle, job: Job, victims: list[Victim]) -> Placement | None:
    future, nodes = cycle.free.imagine(), cycle.candidates(job)
    for leaving in cycle.running:
        if leaving.state == "COMPLETING":
            give_back(future, leaving)
    chosen: list[Victim] = []
    placement = cycle.place(job, future)
    for victim in victims:
        if isinstance(placement, Placement):
            break
        held = victim.job.placement
        useful = (held and held.node_set & nodes) or (
            job.shape.licenses and victim.job.shape.licenses
        )
        if victim.job.state != "RUNNING" or not useful:
            continue
        if victim.exempt_until > cycle.now:
            cycle.wake_at(victim.exempt_until)
            continue
        _vacate(future, victim)
        chosen.append(victim)
        if future.total_cpus >= job.shape.cpus or job.shape.share > 1:
            placement = cycle.place(job, future)
    if not isinstance(placement, Placement):
        return None

    for victim in reversed(chosen):
        _reinstate(future, victim)
        licensed = all(future.licenses[name] >= count for name, count in job.shape.licenses)
        if licensed and not future.shortage(placement, job.shape.share):
            continue
        _vacate(future, victim)
        if victim.mode == "SUSPEND":
            cycle.suspend(victim.job)
        elif victim.mode == "REQUEUE":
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


def _lenders(cycle: Cycle) -> list[Job]:
    return [job for job in cycle.suspended if job.lent_cpus]


def _nodes_of(jobs: list[Job]) -> NodeSet:
    bits = 0
    for job in jobs:
        bits |= int(job.placement.node_set) if job.placement else 0
    return NodeSet(bits)
