"""The engine's side of `Cycle`: it checks each of a scheduler's proposals, and commits it."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import cast

import numpy as np

from rota.cycle import Cycle
from rota.engine.assembled import Hook
from rota.engine.parts import Parts
from rota.engine.placing import NO_NODES
from rota.engine.queued import QueuedJob
from rota.engine.room import Room
from rota.errors import PluginError, blame
from rota.model.arrays import Bools
from rota.model.columns import Jobs
from rota.model.free import Free
from rota.model.job import Job, Victim
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.shape import Shape
from rota.model.verdicts import Wait
from rota.notation.units import UNLIMITED, YEAR

_HALF_ENDLESS = UNLIMITED // 2


class EngineCycle(Cycle):
    def __init__(self, parts: Parts, log_decisions: bool) -> None:
        self._state = state = parts.state
        self._priorities, self._placing = parts.priorities, parts.placing
        self._lifecycle, self._defer = parts.lifecycle, parts.pending.defer
        self._pending = parts.pending
        self._log_decisions, self._room = log_decisions, Room(state, parts.placing)
        hooks, role = state.assembly.hooks, state.assembly.scheduler
        self._before, self._after = hooks["rota_before_pass"], hooks["rota_after_pass"]
        self._caller = self.scheduler = Hook(role.name, "schedule", role.implementation.schedule)
        self._withheld_by_policies = NO_NODES
        """The scheduler cannot take these back."""
        preempt = state.assembly.preempt
        self._preempt = None if preempt and preempt.options.inert else preempt
        self.can_preempt, self.has_gates = bool(self._preempt), bool(hooks["rota_job_gate"])
        self._may_keep_room = not state.assembly.never_reserve.issuperset(hooks["rota_job_gate"])
        shared = any(partition.share > 1 for partition in state.cluster.partitions.values())
        self._only_free_cpus = state.shortcuts and not (self.can_preempt or shared)
        """Whether a job can start only on CPUs that are free."""
        self.now, self.free, self.shortcuts = state.now, state.free, state.shortcuts
        self.arrived: Sequence[Job] = ()
        self.freed, self.running = False, state.allocations.running
        self.ending, self.has_estimates = state.allocations.ending, bool(parts.estimates.hooks)
        self.reservations = MappingProxyType(state.availability.reservations)
        state.allocations.watchers.clear()

    def watch_allocations(self) -> dict[Job, bool]:
        held = self._state.allocations
        held.watchers.append(dict.fromkeys((*held.running, *held.suspended.values()), False))
        return held.watchers[-1]

    def stretch_end(self, position: int) -> int:
        return self._state.queue.stretch_end(position)

    @property
    def queue(self) -> Sequence[Job]:
        priorities = self._priorities
        if self.now >= priorities.due:
            priorities.refresh()
        return () if priorities.failure else self._state.queue.order

    @property
    def shapes(self) -> Sequence[Shape]:
        return [cache.shape for cache in self._state.queue.ready_shapes]

    @property
    def withheld(self) -> NodeSet:
        return self._placing.withheld

    @withheld.setter
    def withheld(self, nodes: NodeSet) -> None:
        kept = self._withheld_by_policies
        self._placing.withheld = (nodes | kept) if nodes else kept

    @property
    def jobs(self) -> Jobs:
        return self._state.queue.view()

    def where(self, mask: Bools, most: int | None = None) -> Sequence[Job]:
        self._refresh()
        return () if self._priorities.failure else self._state.queue.where(mask, most)

    @property
    def suspended(self) -> Sequence[Job]:
        jobs = self._state.allocations.suspended.values()
        return [job for job in jobs if job.state == "SUSPENDED" and not job.frozen]

    @property
    def version(self) -> int:
        self._refresh()
        return self._state.caches.version

    def one_arrival_since(self, version: int) -> bool:
        self._refresh()
        return self._state.caches.one_arrival_since(version)

    @property
    def order_version(self) -> int:
        self._refresh()
        return self._state.caches.order_epoch

    @property
    def nothing_fits(self) -> bool:
        state = self._state
        if not (shapes := state.queue.ready_shapes):
            return True
        return self._only_free_cpus and state.caches.none_can_fit(shapes, self.free.total_cpus)

    def priority(self, job: Job) -> int:
        self._refresh()
        row = cast(QueuedJob, job)
        return self._state.queue.priority(row) if row.row >= 0 else job.priority

    def candidates(self, job: Job, at: int | None = None, time_limit: int | None = None) -> NodeSet:
        start = self.now if at is None else at
        return self._placing.candidates(cast(QueuedJob, job), start, time_limit or job.time_limit)

    def place(
        self, job: Job, free: Free | None = None, among: NodeSet | None = None
    ) -> Placement | Wait:
        row: QueuedJob = job  # type: ignore[assignment]
        if free is None and among is None:
            answer = self._placing.place_now(row)
        else:
            nodes = self.candidates(job) if among is None else among
            answer = self._placing.place(row, nodes, free or self.free)
        return answer._copy() if answer is row.job_class.cache.checked else answer

    def placement_alone(self, job: Job) -> Placement:
        return job.job_class.cache.alone  # type: ignore[attr-defined, no-any-return]

    def gate(self, job: Job, placement: Placement | None = None, limit: int = 0) -> Wait | None:
        row: QueuedJob = job  # type: ignore[assignment]
        wait = None if job.array_id is None else self._state.arrays[job.array_id].throttled()
        if wait is None and self.has_gates:
            asked = placement or row.job_class.cache.alone
            assert asked is not None
            wait = self._state.caches.known_gate(row) or self._placing.gate(row, asked)
            if not wait and placement and row.ready and self._may_keep_room:
                self._refresh()
                wait = self._room.wait(row, placement, limit or job.time_limit)
        if wait:
            row.wait = wait
        return wait

    def start(
        self, job: Job, placement: Placement | None = None, time_limit: int | None = None
    ) -> Wait | None:
        row: QueuedJob = job  # type: ignore[assignment]
        state, placing = self._state, self._placing
        if not row.ready:
            raise self._fault(f"it started job {job.label}, which is not in the queue")
        if job.state != "PENDING":
            return None
        if time_limit is None:
            time_limit = job.time_limit
        elif time_limit > job.time_limit or time_limit < row.job_class.time_min:
            if job.time_limit != row.job_class.time_limit:
                raise self._fault(f"a plugin has written to job {job.label}. Use rota_job_submit")
            raise self._fault(
                f"it gave job {job.label} a limit of {time_limit} s that it did not ask for"
            )
        gated = self.has_gates or job.array_id is not None
        if gated and (wait := state.caches.known_gate(row) or placing.gated_anyway(row, placement)):
            if job.array_id is not None:
                return self.gate(job)
            row.wait = wait
            return wait

        answer = placement or placing.place_now(row)
        if isinstance(answer, Wait):
            return (gated and self.gate(job)) or self._defer(job, answer)
        if answer is not row.job_class.cache.checked:
            answer = answer._copy()  # Whoever has seen it may change it.
        if problem := placing.placement_problem(row, answer, time_limit):
            if placement and state.availability.counted:  # A scheduler cannot see what they keep.
                return self._defer(job, Wait("Resources", f"it was offered {problem}"))
            problem, selector = f"it gave job {job.label} {problem}", state.assembly.select.name
            if placement:
                raise self._fault(f"{problem}, as selected by {selector} or itself")
            return self._defer(job, state.fail(selector, "select", problem))
        if gated and (wait := self.gate(job, answer, time_limit)):
            return wait
        if self.now >= self._priorities.due:
            self._priorities.refresh()
        if self._log_decisions:
            state.step.decisions.append(placing.decision(row, time_limit))
        self._lifecycle.start(row, answer, time_limit, self.now)
        return None

    def defer(self, job: Job, wait: Wait) -> Wait:
        return self._defer(job, wait._copy())

    def defer_stretch(self, first: int, end: int, wait: Wait) -> None:
        self._pending.defer_stretch(first, end, wait)

    def reserve(self, job: Job, at: int) -> None:
        # As in Slurm, a job with no time limit is expected to end after a year.
        if at > _HALF_ENDLESS:
            at = max(at - round(at / UNLIMITED) * (UNLIMITED - YEAR), self.now)
        # A plan knows nothing of kept room, so it would have such a job start at once.
        behind = job.wait and job.wait.reason == "Priority" and job.wait.plugin and at <= self.now
        if job.state == "PENDING" and not behind:
            self._state.jobs[job.id].expected_start = at

    @property
    def may_preempt(self) -> Bools:
        role, jobs = self._preempt, self.jobs
        if not (role and role.options.may_preempt and self.shortcuts):
            return np.full(len(jobs), bool(role))
        try:
            return np.array(role.options.may_preempt(jobs), np.bool_).reshape(len(jobs))
        except Exception as error:
            raise blame(role.name, "may_preempt", error) from error

    def victims(self, job: Job, among: Sequence[Job] | None = None) -> Sequence[Victim]:
        if (role := self._preempt) is None:
            return ()
        running = self.running if among is None else among
        if job.state == "PENDING":
            job.priority = self.priority(job)
        try:
            victims = list(role.implementation.victims(job, running, self.now))
        except Exception as error:
            raise blame(role.name, "victims", error) from error
        if not all(isinstance(v, Victim) and v.job.placement for v in victims):
            raise PluginError(role.name, "victims", "it must give a Victim for each running job")
        return victims

    def cancel(self, job: Job, grace: int = 0) -> None:
        self._lifecycle.stop(self._started(job), "PREEMPTED", False, grace)

    def requeue(self, job: Job, grace: int = 0) -> None:
        row = self._started(job)
        self._lifecycle.stop(row, "PREEMPTED", self._lifecycle.may_requeue(row), grace)

    def suspend(self, job: Job, lend_cpus: bool = True) -> None:
        if job.state != "COMPLETING":
            self._lifecycle.suspend(self._started(job), lend_cpus)

    def resume(self, job: Job) -> bool:
        row = self._started(job)
        return job.state == "SUSPENDED" and not row.frozen and self._lifecycle.resume(row)

    def wake_at(self, time: int) -> None:
        if not time > self.now:
            raise self._fault(f"it asked to be woken at {time}, which is not after now, {self.now}")
        if self._state.wake is None or time < self._state.wake:
            self._state.wake = int(time)

    def open(self) -> None:
        """Begin a scheduling pass, with the policies' hooks that go before the scheduler."""
        state = self._state
        self.arrived = arrived = state.queue.arrived or ()
        if arrived:
            state.queue.arrived = []
            if len(arrived) > 1 or not arrived[0].ready:
                self.arrived = [job for job in dict.fromkeys(arrived) if job.ready]
        self.freed, state.wake = state.caches.freed, None
        for hook in self._before:
            self.call(hook)
            self._withheld_by_policies = self._placing.withheld

    def close(self) -> bool:
        """End the pass, and say whether another is due."""
        state, placing = self._state, self._placing
        placing.withheld = self._withheld_by_policies
        if self._may_keep_room and self.arrived:
            self._room.look_at(self.arrived)
        if kept_for := self._room.kept_for:
            self._room.kept_for = None
            state.caches.note_correction()  # Even an arrival can change whose room is kept.
            # A scheduler that insists on a job behind it would leave the cluster idle for ever.
            if kept_for.ready and not self.running:
                self.start(kept_for)
        for hook in self._after:
            self.call(hook)
        placing.withheld = self._withheld_by_policies = NO_NODES
        if self._lifecycle.started:
            self._lifecycle.dequeue_started()
        state.caches.note_pass()
        if not state.to_review:
            return False
        # A start can free the jobs that depend on it.
        self._lifecycle.review_all()
        self._priorities.rank_new()
        return state.caches.changed

    def call(self, hook: Hook) -> None:
        self._caller = hook
        try:
            if hook.call(self) is not None:
                problem = "it must return nothing, and start each job with cycle.start(job)"
                raise self._fault(problem)
        except Exception as error:
            self._state.fail(hook.plugin, hook.name, error)
        self._caller = self.scheduler

    def _refresh(self) -> None:
        if self.now >= self._priorities.due:
            self._priorities.refresh()

    def _started(self, job: Job) -> QueuedJob:
        row = self._state.jobs.get(job.id)
        if row is None or row.placement is None:
            raise self._fault(f"job {job.label} is not running")
        return row

    def _fault(self, problem: str) -> PluginError:
        return PluginError(self._caller.plugin, self._caller.name, problem)
