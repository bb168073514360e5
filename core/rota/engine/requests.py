"""What each event does. An event that is refused changes nothing but the count of ids."""

from collections.abc import Callable, Sequence
from typing import Any

from rota.engine import events, snapshot
from rota.engine.admission import MAX_PARTITIONS, tasks_like
from rota.engine.parts import Parts
from rota.engine.queued import QueuedJob
from rota.engine.submit_rules import amend
from rota.errors import Refused
from rota.model.cluster import UNLIMITED, nodes_named
from rota.model.job import JobEvent
from rota.model.request import Array, JobSpec
from rota.model.verdicts import Wait

_FIRST_SPARE_ID = 2**40
_MUTABLE = (
    *("time_limit", "name", "comment", "requeue", "array", "site_factor", "priority"),
    *("mail_user", "mail_types"),
)
"""The fields of a request that may still change once its job runs."""


class Requests:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._state, self._admission = parts, parts.state, parts.admission
        self._lifecycle, self._dependencies = parts.lifecycle, parts.dependencies
        self._next_spare_id = _FIRST_SPARE_ID
        methods = (getattr(self, name) for name in dir(self) if name.startswith("on_"))
        self.handlers: dict[type, Callable[[Any], Sequence[QueuedJob]]] = {
            method.__annotations__["event"]: method for method in methods
        }
        """Each `on_` method, by the type of its event."""

    def on_submit(self, event: events.Submit) -> list[QueuedJob]:
        state, admission = self._state, self._admission
        job_id = state.next_id if event.id is None else event.id
        if job_id in state.jobs or job_id in state.arrays:
            raise Refused("Duplicate job id", f"job {job_id} has not ended")
        try:
            if not event.amended and (event.spec.extra or state.assembly.hooks["rota_job_submit"]):
                amend(state, event)
            spec = event.spec
            if spec.dependencies or spec.array or spec.reservation or spec.deadline is not None:
                self._check_new(spec)
            classes = admission.classes(spec)
        except Refused:
            if event.id is not None:
                self._dependencies.note_failure(job_id)
            raise
        if job_id >= state.next_id:
            state.next_id = job_id + 1
        state.sequence += 1
        job = admission.new_job(job_id, spec, classes, state.sequence)
        try:
            if job.shape.partition.state != "UP" and all(
                row.shape.partition.state in ("DRAIN", "INACTIVE") for row in (job, *job.others)
            ):
                raise Refused("Required partition not available (inactive or drain)")
            admission.validate(job)
        except Refused:
            self._dependencies.note_failure(job_id)
            raise
        if event.since is not None:
            for row in (job, *job.others):
                row.submit = row.eligible = event.since
        if event.task_of is not None:
            for row in (job, *job.others):
                row.task_of = event.task_of
        if spec.hold:
            job.held = "admin" if spec.hold == "admin" else "user"
        job.drafts = event.drafts
        jobs = self._tasks(job, spec.array, event.id is None) if spec.array else [job]
        for job in jobs:
            self._lifecycle.accept(job)
        for job in jobs:
            self._lifecycle.enqueue(job)
            state.step.events.append(JobEvent("submitted", state.now, job))
        return jobs

    def on_adopt(self, event: events.Adopt) -> list[QueuedJob]:
        state, placing = self._state, self._parts.placing
        job = state.jobs.get(event.job)
        if job is None or job.state != "PENDING":
            raise Refused("Job is no longer pending execution")
        anywhere = placing.candidates(job, state.now, job.time_limit)
        for nodes in (anywhere & nodes_named(event.nodes, state.cluster), anywhere):
            placement = placing.place(job, nodes, state.free)
            if not (
                isinstance(placement, Wait)
                or placing.placement_problem(job, placement, job.time_limit)
            ):
                self._lifecycle.adopt(job, placement, event.since)
                return [job]
        raise Refused("Requested nodes are busy")

    def _check_new(self, spec: JobSpec) -> None:
        if spec.dependencies:
            self._dependencies.check(spec)
        if spec.array:
            size, tasks = self._state.assembly.settings.max_array_size, spec.array.tasks
            if max(tasks) >= size:
                detail = f"task {max(tasks)} is not below MaxArraySize, {size}"
                raise Refused("Invalid job array specification", detail)
        self._check(spec)

    def _check(self, spec: JobSpec) -> None:
        state = self._state
        if spec.deadline is not None:
            needed = spec.time_min or max(spec.time_limit or 0, 0)
            if max(state.now, spec.begin or 0) + needed > spec.deadline:
                message = "Requested time limit is invalid (missing or exceeds some limit)"
                raise Refused(message, "it cannot end by its deadline")
        if spec.reservation:
            reservation = state.availability.reservations.get(spec.reservation)
            if reservation is None or reservation.end <= state.now:
                raise _no_reservation(spec.reservation)
            accounts = state.assembly.site.accounts
            account = accounts.charge(spec.user, spec.account, "", None).account
            above = accounts.account_lineage(account)
            if (reservation.users and spec.user not in reservation.users) or (
                reservation.accounts and set(above).isdisjoint(reservation.accounts)
            ):
                raise Refused("Access denied to requested reservation")

    def _tasks(self, job: QueuedJob, array: Array, own_ids: bool) -> list[QueuedJob]:
        state, numbers = self._state, sorted(set(array.tasks))
        # Ids that the caller chooses could collide with the next ones, so take others then.
        first = state.next_id if own_ids else self._next_spare_id
        if own_ids:
            state.next_id += len(numbers) - 1
        else:
            self._next_spare_id += len(numbers) - 1
        for row in (job, *job.others):
            row.array_id = job.id
        ids = [*range(first, first + len(numbers) - 1), job.id]
        return tasks_like(job, dict(zip(ids, numbers, strict=True)))

    def on_ended(self, event: events.Ended) -> list[QueuedJob]:
        state = self._state
        job = state.jobs.get(event.job)
        if job is None or job.attempt != event.attempt or job.start is None:
            return []
        job.exit_code, job.signal = event.exit_code, event.signal
        at = state.now if event.at is None or event.at > state.now else event.at
        self._lifecycle.ended(job, event.state, at if at > job.start else job.start)
        return [job]

    def on_cancel(self, event: events.Cancel) -> list[QueuedJob]:
        job = self._job(event.job)
        job.cancelled_by = job.cancelled_by or event.by
        if job.state == "PENDING":
            self._lifecycle.end_pending(job, "CANCELLED")
        else:
            self._lifecycle.stop(job, "CANCELLED", False)
        return [job]

    def on_hold(self, event: events.Hold) -> list[QueuedJob]:
        job = self._job(event.job)
        job.held = "admin" if job.held == "admin" else event.by
        return self._changed(job)

    def on_release(self, event: events.Release) -> list[QueuedJob]:
        job = self._job(event.job)
        job.held = None
        return self._changed(job)

    def _changed(self, job: QueuedJob) -> list[QueuedJob]:
        self._lifecycle.emit("changed", job)
        if job.state == "PENDING":
            self._lifecycle.review(job)
        return [job]

    def on_modify(self, event: events.Modify) -> list[QueuedJob]:
        job, admission, state = self._job(event.job), self._admission, self._state
        if not event.amended:
            amend(state, event, job)
        spec = event.spec
        if spec.user != job.user:
            raise Refused("Access/permission denied", "a job cannot change its user")
        if job.state == "PENDING":
            if spec.dependencies != job.spec.dependencies:
                self._dependencies.check(spec)
                self._dependencies.refuse_circle(job, spec.dependencies)
            self._check(spec)
            classes = admission.classes(spec)
            state.holdings._count(job, -1)
            try:
                admission.validate(admission.new_job(job.id, spec, classes, job.sequence), "modify")
                self._parts.pending.dequeue(job)
                self._dependencies.change(job, spec)
                admission.set_request(job, spec, classes)
                admission.validate(job, "review")
                self._lifecycle.enqueue(job)
            finally:
                state.holdings._count(job, 1)
        else:
            self._modify_running(job, spec)
        job.drafts = event.drafts
        if job.array_id is not None and spec.array:
            state.arrays[job.array_id].throttle = spec.array.throttle
            state.to_review += state.arrays[job.array_id].fill_slots()
        state.caches.invalidate_fits()  # A limit that kept other jobs back may count this one.
        self._lifecycle.emit("changed", job)
        return [job]

    def _modify_running(self, job: QueuedJob, spec: JobSpec) -> None:
        if spec.replace(**{name: getattr(job.spec, name) for name in _MUTABLE}) != job.spec:
            raise Refused("Job is no longer pending execution")
        if spec.time_limit not in (None, job.spec.time_limit) and job.state != "COMPLETING":
            assert spec.time_limit is not None
            limit = UNLIMITED if spec.time_limit < 0 else spec.time_limit
            if job.estimate >= min(job.time_limit, limit):
                job.estimate = limit
            self._state.allocations.set_due(job, job.due + limit - job.time_limit)
            job.time_limit = limit
            self._lifecycle.command("retime", job)
        job.priority = spec.priority or job.priority
        self._dependencies.change(job, spec)

    def on_requeue(self, event: events.Requeue) -> list[QueuedJob]:
        job = self._running(event.job)
        self._check_requeue(job)
        if event.hold:
            job.held = "user"
        self._lifecycle.stop(job, event.outcome, True)
        return [job]

    def _check_requeue(self, job: QueuedJob) -> None:
        if job.spec.type != "batch":
            raise Refused("Only batch jobs are accepted or processed")
        if not self._lifecycle.may_requeue(job):
            raise Refused("Requested operation is presently disabled")

    def on_revive(self, event: events.Revive) -> list[QueuedJob]:
        old = snapshot.load_job(self._parts, event.saved)
        if old.id in self._state.jobs:
            raise Refused("Duplicate job id", f"job {old.id} has not ended")
        self._check_requeue(old)
        admission, spec = self._admission, old.spec
        self._check(spec)
        job = admission.new_job(old.id, spec, admission.classes(spec), old.sequence)
        for row in (job, *job.others):
            row.array_id, row.array_task = old.array_id, old.array_task
            row.ordinal += (old.array_task or 0) * MAX_PARTITIONS
            row.attempt = old.attempt + 1
        admission.validate(job)
        job.drafts = old.drafts
        job.held = old.held or ("user" if event.hold else None)
        self._dependencies.forget_failure(job)
        self._lifecycle.accept(job)
        self._lifecycle.enqueue(job)
        self._lifecycle.emit("changed", job)
        return [job]

    def on_stop(self, event: events.Stop) -> list[QueuedJob]:
        job = self._running(event.job)
        self._lifecycle.stop(job, event.outcome, False, event.grace)
        return [job]

    def on_suspend(self, event: events.Suspend) -> list[QueuedJob]:
        job = self._running(event.job)
        if job.state == "COMPLETING" or job.frozen:
            raise Refused("Job is not running")
        job.frozen = True
        self._lifecycle.suspend(job, True)
        return [job]

    def on_resume(self, event: events.Resume) -> list[QueuedJob]:
        job = self._running(event.job)
        if job.state != "SUSPENDED":
            raise Refused("Job is not suspended")
        if not self._lifecycle.resume(job):
            raise Refused("Requested nodes are busy", "other jobs now hold its CPUs")
        return [job]

    def on_set_nodes(self, event: events.SetNodes) -> list[QueuedJob]:
        state = self._state
        nodes = nodes_named(event.nodes, state.cluster)
        state.availability.set_state(nodes, event.state, event.reason)
        if event.keep_jobs or not event.state.startswith("DOWN"):
            return []
        holders = (*state.allocations.running, *state.allocations.suspended.values())
        lost = [job for job in holders if job.placement and job.placement.node_set & nodes]
        for job in lost:
            self._lifecycle.command("kill", job)
            self._lifecycle.ended(job, "NODE_FAIL", state.now)
        return lost

    def on_report_load(self, event: events.ReportLoad) -> list[QueuedJob]:
        for node in nodes_named((event.node,), self._state.cluster):
            self._state.free._load[node] = event.load
        return []

    def on_reserve(self, event: events.Reserve) -> list[QueuedJob]:
        self._state.availability.reserve(event.reservation)
        self._state.set_timer(event.reservation.end)
        return self._reservation_changed(event.reservation.name)

    def on_unreserve(self, event: events.Unreserve) -> list[QueuedJob]:
        availability = self._state.availability
        if availability.end_of(event.name) is None:
            raise _no_reservation(event.name)
        availability.unreserve(event.name)
        return self._reservation_changed(event.name)

    def _reservation_changed(self, name: str) -> list[QueuedJob]:
        jobs = [job for job in self._state.jobs.values() if job.spec.reservation == name]
        self._state.to_review += [job.id for job in jobs]
        return jobs

    def _job(self, job_id: int) -> QueuedJob:
        if job_id not in self._state.jobs:
            raise Refused("Invalid job id specified")
        return self._state.jobs[job_id]

    def _running(self, job_id: int) -> QueuedJob:
        job = self._job(job_id)
        if job.state == "PENDING":
            raise Refused("Job is pending execution")
        return job


def _no_reservation(name: str) -> Refused:
    return Refused("Requested reservation is invalid", f"there is no {name!r}")
