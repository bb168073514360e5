"""The jobs that hold resources. Only this module takes resources and gives them back."""

from array import array
from bisect import bisect_left, bisect_right, insort
from dataclasses import replace
from operator import attrgetter

from rota.engine.caches import Caches
from rota.engine.queued import QueuedJob
from rota.model.free import Free
from rota.model.job import Job

_expected_end = attrgetter("expected_end")


class Allocations:
    def __init__(self, free: Free, caches: Caches) -> None:
        self._free, self._caches = free, caches
        self.running: list[QueuedJob] = []
        """Those that are not suspended, by `due`."""
        self.suspended: dict[int, QueuedJob] = {}
        self._dues = array("q")
        """Those of `running`, to search without touching the jobs themselves."""
        self.ending = self.running
        """The same jobs by `expected_end`. Until there are estimates, it is the same list."""
        self.ending_early: list[QueuedJob] = []
        """Those of `ending` that are expected to end before they are due."""
        self.watchers: list[dict[Job, bool]] = []

    def follow_estimates(self) -> None:
        if self.ending is self.running:
            self.ending = self.running[:]

    def take(self, job: QueuedJob) -> None:
        assert job.placement is not None
        self._free._add(job.placement, job.shape.licenses, -1)
        if job.lent_cpus:
            self._free._add_cpus(job.placement, 1)
        if self._free.usage._groupings:
            self._free.usage._hold(job, 1)
        for changed in self.watchers:
            changed.setdefault(job, False)
        self._add(job)

    def give_back(self, job: QueuedJob) -> None:
        assert job.placement is not None
        if self.suspended.pop(job.id, None) is None:
            self._remove_running(job)
        if job.lent_cpus:
            self._free._add_cpus(job.placement, -1)
        self._free._add(job.placement, job.shape.licenses, 1)
        if self._free.usage._groupings:
            self._free.usage._hold(job, -1)
        for changed in self.watchers:
            if not changed.setdefault(job, True):
                del changed[job]
        self._caches.invalidate_fits()

    def set_due(self, job: QueuedJob, due: int) -> None:
        if job.suspended_at is None:
            self._remove_running(job)
        job.due = due
        self._add(job)

    def set_estimate(self, job: QueuedJob, estimate: int) -> None:
        self._remove_ending(job)
        job.estimate = estimate
        self._add_ending(job)
        for changed in self.watchers:
            changed.setdefault(job, True)
        self._caches.note_correction()

    def suspend(self, job: QueuedJob, now: int, lend_cpus: bool) -> None:
        assert job.placement is not None
        if job.suspended_at is None:
            self._remove_running(job)
            job.state, job.suspended_at = "SUSPENDED", now
        self._add(job)
        if lend_cpus and not job.lent_cpus:
            job.lent_cpus = True
            self._free._add_cpus(job.placement, 1)
            self._caches.invalidate_fits()

    def can_resume(self, job: QueuedJob) -> bool:
        assert job.placement is not None
        if not job.lent_cpus:
            return True
        return not self._free.shortage(replace(job.placement, memory=(), gres=()), job.shape.share)

    def resume(self, job: QueuedJob, now: int) -> None:
        assert job.placement is not None and job.suspended_at is not None
        if job.lent_cpus:
            self._free._add_cpus(job.placement, -1)
        paused = now - job.suspended_at
        job.due, job.suspended_for = job.due + paused, job.suspended_for + paused
        job.state, job.suspended_at, job.lent_cpus, job.frozen = "RUNNING", None, False, False
        del self.suspended[job.id]
        self._add(job)

    def _add(self, job: QueuedJob) -> None:
        job.expected_end = job.due
        if job.suspended_at is None:
            position = bisect_right(self._dues, job.due)
            self._dues.insert(position, job.due)
            self.running.insert(position, job)
            if self.ending is not self.running:
                self._add_ending(job)
        else:
            self.suspended[job.id] = job
        for changed in self.watchers:
            changed.setdefault(job, True)
        self._caches.note_change()

    def _remove_running(self, job: QueuedJob) -> None:
        position = self.running.index(job, bisect_left(self._dues, job.due))
        del self.running[position], self._dues[position]
        if self.ending is not self.running:
            self._remove_ending(job)

    def _add_ending(self, job: QueuedJob) -> None:
        assert job.start is not None
        job.expected_end = min(job.start + job.suspended_for + job.estimate, job.due)
        insort(self.ending, job, key=_expected_end)
        if job.expected_end < job.due:
            insort(self.ending_early, job, key=_expected_end)

    def _remove_ending(self, job: QueuedJob) -> None:
        end = job.expected_end
        for jobs in (self.ending, self.ending_early) if end < job.due else (self.ending,):
            del jobs[jobs.index(job, bisect_left(jobs, end, key=_expected_end))]
