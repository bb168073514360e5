"""Turns what the engine has decided into what is on disk, and only then into action.

One commit serves every change since the last: while the disk syncs, further requests queue up in
their sockets, and they all share the next sync.

If the journal cannot be written, the controller stalls. It decides and launches nothing more,
refuses changes, answers questions, and keeps trying.
"""

import asyncio
import logging
import time
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rota.engine.commands import Step
from rota.model.job import Job
from rota_live.stored.journal import Batch, Journal, JournalError
from rota_live.stored.ledger import MAX_FINISHED

if TYPE_CHECKING:
    from rota_live.controller.controller import Controller

log = logging.getLogger(__name__)

_TIDY_SECONDS = 1.0


@dataclass(slots=True)
class Passes:
    """The time that the engine's steps have taken."""

    count: int = 0
    total_seconds: float = 0
    last_seconds: float = 0
    max_seconds: float = 0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total_seconds += seconds
        self.last_seconds = seconds
        self.max_seconds = max(self.max_seconds, seconds)


@dataclass(slots=True)
class Answer:
    pending: bool = False
    task: object = field(default_factory=asyncio.current_task)


owed: ContextVar[Answer] = ContextVar("owed")
"""Set for each command. It tells those that must wait out a stall from those that only look."""


class Committer:
    def __init__(self, controller: "Controller", journal: Journal) -> None:
        self.stalled = ""
        """Why the journal cannot be written, while that is so."""
        self.watchers: defaultdict[int, set[asyncio.Event]] = defaultdict(set)
        """By job: set when something that has happened to it is on disk."""
        self._controller, self._journal = controller, journal
        self._loop = asyncio.get_running_loop()
        self.failure: asyncio.Future[None] = self._loop.create_future()
        """Fails if a commit does, after which memory cannot be trusted and the journal can."""
        self._due = False
        self._waiting: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._tidying: asyncio.TimerHandle | None = None
        self._state_wanted = self._state_stale = self._purge_wanted = False
        self._news: list[Any] = []
        self._touched: set[int] = set()

    def wake(self, *, save_state: bool = False) -> None:
        """Commit on the loop's next turn. `save_state` is for a change that is not to a job."""
        self._state_wanted |= save_state
        if not self._due:
            self._due = True
            self._loop.call_soon(self._commit_if_due)

    @property
    def answering(self) -> bool:
        """A command is asking, and not a node or a timer: those cannot be told no."""
        answer = owed.get(None)
        return answer is not None and answer.task is asyncio.current_task()

    def defer_answer(self) -> None:
        """The command that is running has changed something, so its client waits for the disk."""
        if (answer := owed.get(None)) is not None:
            answer.pending = True

    async def caught_up(self) -> None:
        """Wait for the commit that is due, but not for a disk that is full."""
        if self._due and not self.stalled:
            await self._next_attempt()

    async def committed(self) -> None:
        """Wait until what the running command has changed is on disk."""
        await self.caught_up()
        if (answer := owed.get(None)) is not None and answer.pending:
            while self.stalled:
                await self._next_attempt()
            answer.pending = False

    async def _next_attempt(self) -> None:
        self._waiting.append(waiter := self._loop.create_future())
        await waiter

    def _resume_waiting(self) -> None:
        for waiter in self._waiting:
            if not waiter.done():
                waiter.set_result(None)
        self._waiting.clear()

    def _commit_if_due(self) -> None:
        if self._due and not self.stalled and not self.failure.done():
            try:
                self.commit()
            except Exception as error:
                self.failure.set_exception(error)

    def commit(self) -> None:
        self._due = False
        self.decide()
        self._write()

    def decide(self) -> None:
        """Step the engine, and put what it did into the batch."""
        controller = self._controller
        now, started = controller.now, time.perf_counter()
        step = controller.engine.step(now)
        controller.passes.add(time.perf_counter() - started)
        if controller.recorder:
            controller.recorder.step(now, step)
        for failure in step.failures:
            log.error("%s", failure)
        controller.runner.carry_out(step.commands)
        batch = controller.ledger.batch
        self._note(step, batch)
        if news := controller.runner.take():
            batch.runs.update(news.states)
            self._news.append(news)
        if self._purge_wanted:
            self._purge(now)
        if self._state_wanted:
            state = batch.facts["engine"] = controller.engine.save(now)
            controller.archive.set_usage(state["usage"])
            self._state_wanted = self._state_stale = False
        controller.archive.fill(batch)
        if batch:
            batch.facts["clock"] = now

    def _note(self, step: Step, batch: Batch) -> None:
        controller = self._controller
        changed: dict[int, Job] = {}
        for event in step.events:
            job = event.job
            controller.happenings[event.kind] += 1
            if event.kind == "requeued":
                outcome = job.outcome or ("NODE_FAIL" if job.state == "NODE_FAIL" else "REQUEUED")
                controller.archive.add(*controller.records(job, state=outcome))
                changed.setdefault(job.id, controller.engine.jobs.get(job.id, job))
                continue
            changed[job.id] = job
            if event.kind == "ended":
                controller.happenings[job.state] += 1
                controller.ledger.finished[job.id] = job
                controller.archive.add(*controller.records(job))
        for job in changed.values():
            batch.jobs[job.id] = controller.engine.save_job(job)
        self._touched.update(changed)
        self._state_stale |= bool(changed)

    def _write(self) -> None:
        ledger = self._controller.ledger
        if ledger.batch:
            try:
                self._journal.write(ledger.batch)
            except JournalError as error:
                if not self.stalled:
                    log.error("%s. Nothing changes until it can be written", error)
                self.stalled = str(error)
                self._resume_waiting()
                self._wake_in(1)
                return
            ledger.batch = Batch()
        if self.stalled:
            log.warning("the journal can be written again")
            self.stalled = ""
            self._due = False
            self.wake()
        self._release()

    def _release(self) -> None:
        controller = self._controller
        for news in self._news:
            controller.runner.release(news)
        self._news.clear()
        for number in self._touched & self.watchers.keys():
            for watcher in self.watchers[number]:
                watcher.set()
        self._touched.clear()
        self._resume_waiting()
        self._tidy_later()
        wake = controller.engine.next_wake
        self._wake_in(None if wake is None else wake - time.time())

    def _wake_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        # The loop's clock stands still while the host sleeps, so a long wait is taken in parts.
        self._timer = (
            None if seconds is None else self._loop.call_later(min(seconds, 60), self._ring)
        )

    def _ring(self) -> None:
        if self.stalled:
            self._write()
        else:
            self.wake()

    def _tidy_later(self) -> None:
        ledger = self._controller.ledger
        if self._state_stale or len(ledger.finished) > MAX_FINISHED:
            delay = _TIDY_SECONDS
        elif (oldest := ledger.oldest_end()) is not None:
            expiry = oldest + self._controller.settings.min_job_age + 1
            delay = max(_TIDY_SECONDS, expiry - time.time())
        else:
            return
        moment = self._loop.time() + delay
        if self._tidying is None or moment < self._tidying.when() - _TIDY_SECONDS:
            if self._tidying:
                self._tidying.cancel()
            self._tidying = self._loop.call_at(moment, self._tidy)

    def _tidy(self) -> None:
        """What need not hold up an answer: saving usage, and forgetting finished jobs."""
        self._tidying, self._purge_wanted = None, True
        self.wake()

    def _purge(self, now: int) -> None:
        """Only after a step, when every job that has ended has had its record made."""
        controller = self._controller
        for number in controller.ledger.purge(now - controller.settings.min_job_age, self.watchers):
            controller.runner.forget(number)
        # The engine's state holds the next id, which forgotten jobs can no longer vouch for.
        self._state_wanted |= self._state_stale
        self._purge_wanted = False

    def stop(self) -> None:
        if self._tidying:
            self._tidying.cancel()
        if not self.failure.done():
            self._state_wanted = True
            self.commit()
            self.failure.cancel()
        self._wake_in(None)
