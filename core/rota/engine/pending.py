"""Jobs that wait: putting them in the queue, taking them out, and saying why they are there."""

from math import ceil

from rota.engine.arrays import ArrayTasks
from rota.engine.dependencies import LONG_LIST, Dependencies
from rota.engine.estimates import Estimates
from rota.engine.priorities import Priorities
from rota.engine.queued import QueuedJob
from rota.engine.state import State
from rota.model.cluster import UNLIMITED
from rota.model.job import Job
from rota.model.verdicts import Wait

_BEHIND_OTHERS = Wait("Priority", "jobs of higher priority are waiting")
_NOT_YET_SEEN = Wait("None", "the scheduler has not looked at it yet")
_HELD = {
    "user": Wait("JobHeldUser", "it is held; release it with scontrol release"),
    "admin": Wait("JobHeldAdmin", "an administrator has held it"),
}
_LONG_STRETCH = 100
_CLOSED = {"DOWN": "PartitionDown", "INACTIVE": "PartitionInactive"}


class Pending:
    def __init__(
        self, state: State, priorities: Priorities, dependencies: Dependencies, estimates: Estimates
    ) -> None:
        self._state, self._queue, self._estimates = state, state.queue, estimates
        self._priorities, self._dependencies = priorities, dependencies
        self._deferrals = 0
        """How often a scheduler has left a job waiting, so that the others wait for Priority."""
        self._told_in, self._told = -1, dict[int, Wait]()
        """The reason that long stretches were given in one order, by their last job's ordinal."""

    def blocking_reason(self, job: QueuedJob) -> Wait | None:
        """What keeps a job from being eligible in any partition."""
        spec, state = job.spec, self._state
        if job.held:
            return _HELD[job.held]
        if spec.dependencies and (wait := self._dependencies.wait(job)):
            return wait
        if spec.begin is not None and spec.begin > state.now:
            state.set_timer(spec.begin, job.id)
            return Wait("BeginTime", "its begin time has not come", spec.begin)
        if spec.reservation:
            reservation = state.availability.reservations.get(spec.reservation)
            if reservation is None or reservation.end <= state.now:
                return Wait("Reservation", f"reservation {spec.reservation} is over", never=True)
            if reservation.start > state.now:
                state.set_timer(reservation.start, job.id)
                return Wait("Reservation", f"{spec.reservation} has not begun", reservation.start)
            state.set_timer(reservation.end, job.id)
        return None if job.array_id is None else state.arrays[job.array_id].take_slot(job)

    def enqueue(self, job: QueuedJob, blocked: Wait | None) -> None:
        state = self._state
        if blocked:
            job.eligible = None
        elif job.eligible is None:
            job.eligible = state.now
        for row in (job, *job.others) if job.others else (job,):
            row.eligible, row.held = job.eligible, job.held
            wait = blocked or row.never_runnable
            if not blocked and (reason := _CLOSED.get(row.shape.partition.state)):
                wait = Wait(reason, f"partition {row.partition} is {row.shape.partition.state}")
            row.wait, row.last_wait = wait, row.wait or row.last_wait
            if wait is None:
                row.ready, row.deferrals_before = True, self._deferrals
                if self._estimates.hooks:
                    self._estimates.predict(row)
            elif wait is row.never_runnable and wait.until is not None:
                state.set_timer(ceil(wait.until), job.id)
            self._queue.add(row)
        if job.spec.deadline is not None:
            for time in {self.last_start(job) + 1, job.spec.deadline}:
                state.set_timer(max(time, state.now), job.id)

    def dequeue(self, job: QueuedJob) -> None:
        if self._queue.unranked < len(self._queue.rows):
            self._priorities.rank_new()
        self._queue.remove(job)
        for row in job.others:
            self._queue.remove(row)

    def defer(self, job: Job, wait: Wait) -> Wait:
        if job.state == "PENDING":
            job.wait = wait
        self._deferrals += 1
        return wait

    def defer_stretch(self, first: int, end: int, wait: Wait) -> None:
        """Give jobs a reason, by position. Those at the back have often had it since last time."""
        order, epoch = self._queue.order, self._state.caches.order_epoch
        if self._told_in != epoch:
            self._told_in, self._told = epoch, {}
        if self._told.get(last := order[end - 1].ordinal) != wait:
            self._told[last] = wait._copy()
        wait = self._told[last] if end - first > _LONG_STRETCH else self._told.pop(last)
        for position in range(first, end):
            if (job := order[position]).wait is wait:
                break
            if job.state == "PENDING":
                job.wait = wait

    @staticmethod
    def last_start(job: QueuedJob) -> int:
        """The last moment at which a job could start and still meet its deadline."""
        spec = job.spec
        assert spec.deadline is not None
        # A job that names no time has asked for none of its partition's MaxTime.
        needed = spec.time_min or spec.time_limit or job.shape.partition.default_time or 0
        return spec.deadline - (needed if 0 < needed < UNLIMITED else 1)

    def wait_of(self, job: QueuedJob) -> Wait:
        """Why a pending job waits now. One in several partitions gives its most hopeful reason."""
        row = next((row for row in job.others if row.ready), job) if not job.ready else job
        tasks = None if job.array_id is None else self._state.arrays.get(job.array_id)
        if not row.ready:
            reason = row.wait and row.wait.reason
            if tasks and reason == "JobArrayTaskLimit" and (wait := self._wait_for_slot(tasks)):
                return wait
            if reason == "Dependency" and len(job.spec.dependencies) > LONG_LIST:
                return self._dependencies.wait(job) or row.wait or _NOT_YET_SEEN
            return row.wait or _NOT_YET_SEEN
        if self._priorities.failure:
            return self._priorities.failure
        if tasks and (wait := tasks.throttled()):
            return wait
        if wait := self._state.caches.known_gate(row) or row.wait:
            return wait
        return _BEHIND_OTHERS if self._deferrals > row.deferrals_before else _NOT_YET_SEEN

    def _wait_for_slot(self, tasks: ArrayTasks) -> Wait | None:
        """Until the throttle is reached, a task waits for what those before it wait for."""
        if wait := tasks.throttled():
            return wait
        before = tasks.last_queued()
        return self.wait_of(before) if before and before.eligible is not None else None

    def last_wait(self, job: QueuedJob) -> Wait | None:
        """Why a job that is leaving the queue last waited, if it ever did."""
        if job.wait:
            return job.wait
        return _BEHIND_OTHERS if self._deferrals > job.deferrals_before else job.last_wait
