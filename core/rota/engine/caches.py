"""The answers that the engine keeps in order to skip work, and when each of them lapses.

`Queue`, `Allocations` and `Availability` report each change here as they make it. The other
parts only ask. An answer is stored on its shape, class or job with the epoch in which it was
given, so that starting a new epoch drops them all at once.
"""

from collections.abc import Iterable

from rota.engine.queued import QueuedJob, ShapeCache
from rota.model.verdicts import Wait


class Caches:
    def __init__(self) -> None:
        self.version = 0
        """Rises whenever a pass could come out differently."""
        self.order_epoch = 0
        """Rises with any change to the queue's order but jobs starting, or joining at the back."""
        self.changed = self.freed = False
        """Whether anything has changed since the last pass, and whether that may have made room."""
        self._free_epoch = self._version_at_arrival = 0

    def note_change(self) -> None:
        """The queue or the running jobs have changed, in a way that makes no room."""
        self.version += 1
        self.changed = True

    def note_correction(self) -> None:
        """What a pass found no longer stands, as when a job overruns, yet none is due for it."""
        self.version += 1

    def note_arrival(self) -> None:
        self._version_at_arrival = self.version = self.version + 1
        self.changed = True

    def note_reordering(self) -> None:
        self.order_epoch += 1

    def invalidate_fits(self) -> None:
        """What did not fit, or was kept back by a gate, may start now."""
        self._free_epoch += 1
        self.version += 1
        self.changed = self.freed = True

    def note_pass(self) -> None:
        self.changed = self.freed = False

    def one_arrival_since(self, version: int) -> bool:
        return version + 1 == self.version == self._version_at_arrival

    def known_no_fit(self, shape: ShapeCache) -> Wait | None:
        """Why a shape did not fit, if no room has been made since."""
        return shape.no_fit if shape.no_fit_epoch == self._free_epoch else None

    def keep_no_fit(self, shape: ShapeCache, wait: Wait) -> None:
        shape.no_fit_epoch, shape.no_fit = self._free_epoch, wait

    def none_can_fit(self, shapes: Iterable[ShapeCache], free_cpus: int) -> bool:
        for each in shapes if free_cpus > 0 else ():
            if each.shape.cpus <= free_cpus and each.no_fit_epoch != self._free_epoch:
                return False
        return True

    def known_gate(self, job: QueuedJob) -> Wait | None:
        """What a gate said of this job or of its class, if no room has been made since."""
        if job.gate_epoch == (epoch := self._free_epoch):
            return job.gate
        return job.job_class.gate if job.job_class.gate_epoch == epoch else None

    def keep_gate(self, job: QueuedJob, wait: Wait, for_class: bool) -> Wait:
        job.gate_epoch, job.gate = self._free_epoch, wait
        if for_class:
            job.job_class.gate_epoch, job.job_class.gate = self._free_epoch, wait
        return wait

    def forget_gate(self, job: QueuedJob) -> None:
        job.gate_epoch = -1
