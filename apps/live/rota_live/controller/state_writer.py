"""Enters what the engine has done in the journal's batch, and forgets jobs that are long over.

A job is saved with each of its events. The rest of the engine's state, with everyone's usage, is
larger, so it is saved when old jobs are purged: a moment later, and once for many events. The
policies' state is saved with each event, beside the events that they have not been given yet.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import Any

from rota.api import Job, JobEvent
from rota.runtime import Engine
from rota_live.running.handle import ControllerHandle
from rota_live.running.runner import Runner
from rota_live.stored.job_index import MAX_FINISHED, JobIndex

PURGE_SECONDS = 1.0
USAGE_AT_RISK = 10
"""Seconds. After a crash, a job that has stopped is charged only up to the last saved state."""


class StateWriter:
    def __init__(self, controller: ControllerHandle, job_index: JobIndex, runner: Runner) -> None:
        self._journal, self._accounting = controller.journal, controller.accounting
        self._job_index, self._runner, self._records = job_index, runner, controller.records
        self.watchers: defaultdict[int, set[asyncio.Event]] = defaultdict(set)
        """By job: set when something that has happened to it is on disk."""
        self._in_batch: set[int] = set()
        self._state_wanted = self._state_stale = False
        self._saved_at, self._purge_at = 0, inf
        self._policies: dict[str, Any] = {}

    def want_state(self) -> None:
        """Something that is not a job has changed, so the next batch needs the engine's state."""
        self._state_wanted = True

    def enter(self, engine: Engine, events: Iterable[JobEvent], now: int, min_job_age: int) -> None:
        """Complete the batch, after a step with these events."""
        batch = self._journal.batch
        changed = self._note(engine, events, now)
        batch.add_jobs(engine.save_jobs(changed.values()))
        self._in_batch.update(changed)
        self._state_stale |= bool(changed)
        self._runner.fill(batch)
        if time.monotonic() >= self._purge_at:
            self._purge(now - min_job_age)
        if changed or self._state_wanted or self._policies.get("unheard"):
            policies = engine.save_policies()
            if policies != self._policies:
                self._policies = batch.facts["policies"] = policies
        if self._state_wanted:
            state = batch.facts["engine"] = engine.save(now)
            self._accounting.set_usage(state["usage"])
            self._state_wanted, self._state_stale, self._saved_at = False, False, now
        self._accounting.fill(batch)
        if batch:
            batch.facts["clock"] = now

    def _note(self, engine: Engine, events: Iterable[JobEvent], now: int) -> dict[int, Job]:
        changed: dict[int, Job] = {}
        for event in events:
            job = event.job
            if event.kind in ("ended", "requeued", "suspended"):
                self._state_wanted |= now - self._saved_at > USAGE_AT_RISK
            if event.kind == "requeued":  # its job is a copy of the attempt that has ended
                outcome = job.outcome or ("NODE_FAIL" if job.state == "NODE_FAIL" else "REQUEUED")
                self._accounting.add(*self._records(job, state=outcome))
                changed.setdefault(job.id, engine.jobs.get(job.id, job))
                continue
            changed[job.id] = job
            if event.kind == "ended":
                self._job_index.finished[job.id] = job
                self._accounting.add(*self._records(job))
        return changed

    def _purge(self, ended_before: int) -> None:
        for number in self._job_index.purge(ended_before, self.watchers):
            self._runner.runs.pop(number, None)
        # The engine's state holds the next id, which can no longer be derived from the jobs.
        self._state_wanted |= self._state_stale
        self._purge_at = inf

    def release(self) -> None:
        """The batch is on disk, so wake whoever waits for it."""
        self._runner.release()
        for number in self._in_batch & self.watchers.keys():
            for watcher in self.watchers[number]:
                watcher.set()
        self._in_batch.clear()

    def plan_tidying(self, min_job_age: int) -> float:
        """The seconds until a batch should next purge old jobs, which may be infinite."""
        if self._state_stale or len(self._job_index.finished) > MAX_FINISHED:
            delay = PURGE_SECONDS
        elif (oldest := self._job_index.oldest_end()) is not None:
            delay = max(PURGE_SECONDS, oldest + min_job_age + 1 - time.time())
        else:
            delay = inf
        self._purge_at = min(self._purge_at, time.monotonic() + delay)
        return self._purge_at - time.monotonic()
