"""Committing what happens to a job: start, suspension, stop, requeue and end."""

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite
from typing import Literal

from rota.engine.admission import Admission, set_class
from rota.engine.commands import Action, Command
from rota.engine.dependencies import Dependencies
from rota.engine.pending import Pending
from rota.engine.priorities import Priorities
from rota.engine.queued import QueuedJob
from rota.engine.state import State
from rota.errors import Refused
from rota.model.job import EndState, Happening, JobEvent
from rota.model.placement import Placement, allocated_tres
from rota.model.settings import RequeueSettings


class Lifecycle:
    def __init__(
        self,
        state: State,
        admission: Admission,
        pending: Pending,
        priorities: Priorities,
        dependencies: Dependencies,
    ) -> None:
        self._state, self._admission, self._pending = state, admission, pending
        self._priorities, self._dependencies = priorities, dependencies
        self._kill_invalid = "kill_invalid_depend" in map(
            str.lower, state.assembly.settings.dependency_parameters
        )
        self.requeue_delay = state.assembly.site.settings(RequeueSettings).requeue_delay
        self.started: list[QueuedJob] = []
        """Jobs whose rows are left in the queue until the pass is over."""

    def accept(self, job: QueuedJob) -> None:
        """Take in a pending job, new or restored."""
        self._state.jobs[job.id] = job
        if (holdings := self._state.holdings)._groupings:
            holdings._count(job, 1)
        self._dependencies.add(job)

    def enqueue(self, job: QueuedJob) -> None:
        blocked = self._pending.blocking_reason(job)
        self._pending.enqueue(job, blocked)
        if blocked:
            if blocked.never:
                self._state.to_review.append(job.id)
            self._release_slot(job)

    def _release_slot(self, job: QueuedJob) -> None:
        if job.array_id is not None:
            self._state.to_review += self._state.arrays[job.array_id].release_slot(job)

    def review_all(self) -> None:
        state = self._state
        while state.to_review:
            due, state.to_review = dict.fromkeys(state.to_review), []
            for job_id in due:
                if job := state.jobs.get(job_id):
                    self.review(job)

    def review(self, job: QueuedJob) -> None:
        """Look again at what a pending job waits for, or at how long a running one may go on."""
        pending, now = self._pending, self._state.now
        if job.state != "PENDING":
            self._enforce_end(job)
            return
        if job.spec.deadline is not None and pending.last_start(job) < now:
            self.end_pending(job, "DEADLINE")
            return
        for row in (job, *job.others):
            if (wait := row.never_runnable) and wait.until is not None and wait.until <= now:
                self.readmit(job)
                return
        if blocked := pending.blocking_reason(job):
            self._release_slot(job)
        if blocked and blocked.reason == "DependencyNeverSatisfied":
            wanted = job.spec.kill_on_invalid_dependency
            if self._kill_invalid if wanted is None else wanted:
                job.wait = blocked
                self.end_pending(job, "CANCELLED")
                return
        if blocked and job.eligible is None:
            for row in (job, *job.others):
                row.wait = blocked
        elif blocked or job.eligible is None:
            pending.dequeue(job)
            pending.enqueue(job, blocked)
            self.emit("changed", job)

    def readmit(self, job: QueuedJob) -> None:
        """Ask the policies again whether a pending job may be in the queue."""
        self._pending.dequeue(job)
        self._state.holdings._count(job, -1)
        self._admit(job)
        self.enqueue(job)

    def _admit(self, job: QueuedJob) -> None:
        admission = self._admission
        try:
            admission.set_request(job, job.spec, admission.classes(job.spec, accepted=True))
            admission.validate(job, "review")
        except Refused as refusal:
            admission.mark_unconfigured(job, refusal)
        self._state.holdings._count(job, 1)

    def _enforce_end(self, job: QueuedJob) -> None:
        """A job runs no further than its deadline, or the end of its reservation."""
        state = self._state
        ends = (job.spec.deadline, state.availability.end_of(job.spec.reservation))
        end = min((time for time in ends if time is not None), default=None)
        if end is None:
            return
        if end > state.now:
            state.set_timer(end, job.id)
        elif job.state != "COMPLETING":
            self.stop(job, "TIMEOUT", False)

    def end_pending(self, job: QueuedJob, outcome: EndState) -> None:
        self._priorities.refresh()
        job.priority = 0 if job.held else self._state.queue.priority(job)
        job.wait = self._pending.last_wait(job)
        self._pending.dequeue(job)
        job.end = self._state.now
        self._finish(job, outcome)

    def start(self, row: QueuedJob, placement: Placement, time_limit: int, at: int) -> None:
        state = self._state
        job = state.jobs[row.id]
        if placement.reservation != job.spec.reservation:
            placement = replace(placement, reservation=job.spec.reservation)
        if job.spec.deadline is not None:
            # As in Slurm, the limit is cut to the whole minutes that are left.
            left = job.spec.deadline - at
            time_limit = min(time_limit, max(left - left % 60 or left, job.spec.time_min or 1))
        job.priority, job.wait = state.queue.priority(row), self._pending.last_wait(row)
        for other in job.others:
            other.state, other.placement, other.due = "RUNNING", placement, at + time_limit
        self.started.append(job)
        cache = row.job_class.cache
        if not (cache.billing and cache.billed and _same_amounts(cache.billed, placement)):
            cache.billing = self.bill(allocated_tres(row.shape, placement, state.cluster), row)
            cache.billed = placement
        if job.others:
            state.holdings._count(job, -1)
            state.holdings._count(row, 1)
        estimate = row.estimate if row.estimate < time_limit else time_limit
        if row is not job:
            # The queue still needs each row's own class, so the two swap places.
            job_class = job.job_class
            state.queue.swap(job, row)
            set_class(job, row.job_class)
            set_class(row, job_class)
        job.state, job.start, job.placement, job.estimate = "RUNNING", at, placement, estimate
        job.time_limit, job.due, job.billing = time_limit, at + time_limit, cache.billing
        state.allocations.take(job)
        self.charge(job, "start")
        self._dependencies.started(job)
        state.step.commands.append(Command("launch", job, job.attempt, placement))
        state.step.events.append(JobEvent("started", state.now, job))

    def adopt(self, job: QueuedJob, placement: Placement, since: int) -> None:
        """Start a job outside any pass."""
        self._priorities.refresh()
        self.start(job, placement, job.time_limit, since)
        self.dequeue_started()

    def dequeue_started(self) -> None:
        for job in self.started:
            self._pending.dequeue(job)
            job.others = ()
        self.started.clear()

    def bill(self, tres: Mapping[str, int], job: QueuedJob) -> float:
        usage = self._state.assembly.usage
        try:
            billing = float(usage.implementation.bill(tres, job.shape.partition))
            if not isfinite(billing):
                raise ValueError(f"the billing is {billing}")
        except Exception as error:
            self._state.fail(usage.name, "bill", error)
            return 0
        return billing

    def charge(self, job: QueuedJob, change: Literal["start", "stop"]) -> None:
        usage = self._state.assembly.usage
        try:
            getattr(usage.implementation, change)(job, self._state.now)
        except Exception as error:
            self._state.fail(usage.name, change, error)

    def suspend(self, job: QueuedJob, lend_cpus: bool) -> None:
        if job.suspended_at is None:
            self.charge(job, "stop")
            self.command("suspend", job)
        self._state.allocations.suspend(job, self._state.now, lend_cpus)
        self.emit("suspended", job)

    def resume(self, job: QueuedJob) -> bool:
        """Let a suspended job go on, if the CPUs that it lent are free."""
        if not self._state.allocations.can_resume(job):
            return False
        self._state.allocations.resume(job, self._state.now)
        self.charge(job, "start")
        self.command("resume", job)
        self.emit("resumed", job)
        return True

    def stop(self, job: QueuedJob, outcome: EndState | None, requeue: bool, grace: int = 0) -> None:
        """Have a job's processes killed. It keeps its resources until they are reported gone."""
        state = self._state
        grace = 0 if job.suspended_at is not None else grace
        if job.state == "COMPLETING" and (requeue or job.grace_until <= state.now + grace):
            if job.requeueing and not requeue:
                job.outcome, job.requeueing = outcome, False
                self.emit("stopping", job)
            return
        job.state, job.outcome, job.requeueing = "COMPLETING", outcome, requeue
        job.grace_until = state.now + grace
        state.allocations.set_due(job, min(job.due, job.grace_until))
        self.command("kill", job, grace)
        self.emit("stopping", job)

    def may_requeue(self, job: QueuedJob) -> bool:
        wanted = job.spec.requeue
        allowed = self._state.assembly.settings.job_requeue if wanted is None else wanted
        return allowed and job.spec.type == "batch"

    def ended(self, job: QueuedJob, outcome: EndState, at: int) -> None:
        """Free a job's resources, and end it or queue it again."""
        job.end = at
        if job.suspended_at is None:
            self.charge(job, "stop")
        else:
            job.suspended_for += max(at - job.suspended_at, 0)
            job.suspended_at = None
        self._state.allocations.give_back(job)
        self._dependencies.stopped(job)

        if job.state != "COMPLETING":
            job.requeueing = outcome == "NODE_FAIL" and self.may_requeue(job)
        elif at < job.grace_until and outcome == "COMPLETED":
            job.requeueing = False
        else:
            outcome = job.outcome or outcome
        if job.requeueing:
            self._requeue(job, outcome)
        else:
            self._finish(job, outcome)

    def _requeue(self, job: QueuedJob, outcome: EndState) -> None:
        state = self._state
        state.step.events.append(JobEvent("requeued", state.now, replace(job, state=outcome)))
        state.holdings._count(job, -1)
        job.state, job.attempt, job.submit = "PENDING", job.attempt + 1, state.now
        job.placement = job.start = job.end = job.eligible = job.outcome = job.wait = None
        job.expected_start, job.expected_end = None, 0
        job.requeueing = job.lent_cpus = job.frozen = False
        job.billing = job.due = job.suspended_for = job.exit_code = job.signal = job.grace_until = 0
        if self.requeue_delay:
            job.spec = job.spec.replace(begin=state.now + self.requeue_delay + 1)
        self._admit(job)
        self._dependencies.requeued(job)
        self.enqueue(job)
        self.emit("changed", job)

    def _finish(self, job: QueuedJob, outcome: EndState) -> None:
        state = self._state
        job.state, job.others = outcome, ()
        # To save memory, since a replay keeps every job.
        job.ordinal, job.expected_start, job.gate = 0, None, None
        del state.jobs[job.id]
        if state.holdings._groupings:
            state.holdings._count(job, -1)
        self._dependencies.ended(job)
        state.step.events.append(JobEvent("ended", state.now, job))

    def command(self, action: Action, job: QueuedJob, grace: int = 0) -> None:
        assert job.placement is not None
        self._state.step.commands.append(Command(action, job, job.attempt, job.placement, grace))

    def emit(self, kind: Happening, job: QueuedJob) -> None:
        self._state.step.events.append(JobEvent(kind, self._state.now, job))


def _same_amounts(one: Placement, other: Placement) -> bool:
    return one.cpus == other.cpus and one.memory == other.memory and one.gres == other.gres
