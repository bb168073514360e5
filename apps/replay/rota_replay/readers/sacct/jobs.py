"""From rows to submissions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from itertools import compress, count, repeat
from math import inf, nan
from operator import attrgetter
from typing import Any

import numpy as np

from rota.api import UNLIMITED, Bools
from rota.errors import InputError
from rota_replay.export import EXPORT_COMMAND
from rota_replay.history import History
from rota_replay.readers.sacct.block import Block, Seconds, rows_of
from rota_replay.readers.sacct.columns import Export, assumptions
from rota_replay.readers.sacct.eligibility import DelayedJob, EligibilityResolver
from rota_replay.readers.sacct.ids import (
    IdReader,
    Ids,
    label_attempts,
    number_jobs,
    repeats,
)
from rota_replay.readers.sacct.requests import RequestReader, Requests
from rota_replay.readers.sacct.rows import JobRows
from rota_replay.readers.sacct.runs import RunReader, Runs
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_replay.readers.sacct.use import UseReader
from rota_replay.submission import Submission

_NOTHING_TYPED: Mapping[str, str] = {}


class JobReader:
    """Reads one export."""

    def __init__(
        self,
        export: Export,
        name: str,
        parser: TimeParser,
        cluster: str | None,
        with_use: bool = False,
    ) -> None:
        self._name = name
        self._history = History([], from_accounting=True, timezone=parser.zone)
        self._history.notices += assumptions(export.positions)
        self._use = UseReader() if with_use else None
        self._placed: list[tuple[int, Submission]] = []
        """With `_use`, each job and its place in the file."""
        if with_use:
            self._history.columns = frozenset(export.positions)
        self._rows = JobRows(export, name, parser, cluster, self._use)
        self._runs = RunReader(parser)
        self._requests = RequestReader(name)
        self._ids = IdReader(name, self._history.adjusted)
        self._assumed: dict[str, list[Submission]] = defaultdict(list)
        """Counted at the end, when it is known which rows are repeats."""
        self._delays: list[DelayedJob] = []
        self._unfinished: list[Submission] = []
        self._unlisted: list[Submission] = []
        self._ends: list[Seconds] = []
        """Of the submissions, in the order of the file."""

    def read(self) -> History:
        for block in self._rows:
            runs = self._runs.read(block)
            requests = self._requests.read(block, runs.ran)
            self._add(block, self._ids.read(block), runs, requests)
        self._rows.report(self._history)
        for place, job in self._placed:
            assert self._use and job.accounted
            job.accounted = self._use.completed(job.accounted, place, job.runtime)
        return self._finish()

    def _add(self, block: Block, ids: Ids, runs: Runs, requests: Requests) -> None:
        jobs = _submissions(ids, runs, requests)
        if self._use:
            self._placed += zip(block.places.tolist(), jobs, strict=True)
            for job, accounted in zip(jobs, self._use.unmeasured(block, runs), strict=True):
                job.accounted = accounted
        tasks = {
            row: [replace(jobs[row], id=label, number=0) for label in labels]
            for row, labels in ids.tasks.items()
        }

        def jobs_of(row: int) -> Sequence[Submission]:
            return () if row in block.dropped else tasks.get(row) or (jobs[row],)

        def jobs_in(rows: Bools) -> list[Submission]:
            return [job for row in rows_of(rows) for job in jobs_of(row)]

        self._history.submissions += jobs_in(block.kept()) if tasks or block.dropped else jobs
        copies = block.kept().astype(np.intp)
        for row, listed_tasks in tasks.items():
            copies[row] *= len(listed_tasks)
        self._ends.append(np.where(runs.unfinished, inf, runs.end).repeat(copies))
        for row, unlisted in ids.unlisted.items():
            self._unlisted += jobs_of(row)[-unlisted:]
        self._unfinished += jobs_in(runs.unfinished & (runs.runtime == 0))
        for row in compress(count(), requests.assumed):
            for what in requests.assumed[row]:
                self._assumed[what] += jobs_of(row)
        for what, rows in _assumed_of(runs).items():
            self._assumed[what] += jobs_in(rows)

        typed = requests.delays
        for row, listed in ids.throttles.items():
            typed[row] = {**typed.get(row, {}), "array": listed}
        eligible = np.where(runs.eligible > runs.submit, runs.eligible, nan)
        delayed = runs.never_eligible | ~np.isnan(eligible)
        delayed[list(typed)] = True
        causes = _whole(eligible[delayed]), runs.never_eligible[delayed].tolist()
        for row, until, never in zip(rows_of(delayed), *causes, strict=True):
            for job in jobs_of(row):
                self._delays.append(DelayedJob(job, until, never, typed.get(row, _NOTHING_TYPED)))

    def _finish(self) -> History:
        history = self._history
        if not history.submissions:
            fix = f"Export the history with: {EXPORT_COMMAND}"
            raise InputError(self._name, "it holds no job that can be replayed", fix)
        shared_ids = len(set(map(attrgetter("id"), history.submissions))) < len(history.submissions)
        if shared_ids:
            self._drop_repeats()
        history.submissions.sort(key=attrgetter("at"))
        if shared_ids:
            label_attempts(history.submissions, history.adjusted)
        history.adjusted.update({what: len(jobs) for what, jobs in self._assumed.items() if jobs})
        for job in self._unfinished:
            if job.abandoned:
                job.patience = self._runs.latest - job.at
            elif job.recorded_start is not None:
                job.runtime = self._runs.latest - job.recorded_start
        _guess_runtimes(history.submissions)
        number_jobs(history.submissions)
        EligibilityResolver(history).apply(self._delays)
        history.notices += self._runs.notices()
        return history

    def _drop_repeats(self) -> None:
        history, unlisted = self._history, set(map(id, self._unlisted))
        repeated = set(map(id, repeats(history.submissions, np.concatenate(self._ends))))
        history.dropped += Counter({"repeated row": len(repeated - unlisted)})
        # A task that has a row of its own was not among those cut off another row.
        listed = {job.id for job in history.submissions if id(job) not in unlisted}
        if gone := repeated | {id(job) for job in self._unlisted if job.id in listed}:
            for jobs in self._history.submissions, *self._assumed.values():
                jobs[:] = [job for job in jobs if id(job) not in gone]
            self._delays = [delay for delay in self._delays if id(delay.job) not in gone]


def _submissions(ids: Ids, runs: Runs, requests: Requests) -> list[Submission]:
    """One for each row, whether it is dropped or not."""
    ran, ended = runs.ran, ~runs.unfinished
    patience = np.where(~ran & ended, np.maximum(runs.end - runs.submit, 0), nan)
    overrun = np.where(ran & ended, runs.runtime - requests.limits, nan)
    columns: dict[str, Iterable[Any]] = {
        "id": ids.labels,
        "number": ids.numbers,
        "at": _whole(runs.submit),
        "spec": requests.specs,
        "runtime": _whole(runs.runtime),
        "outcome": runs.outcomes,
        "patience": _whole(patience),
        "refusal": repeat(None),
        "recorded_start": _whole(np.where(ran, np.maximum(runs.start, runs.submit), nan)),
        "recorded_nodes": runs.nodes,
        "recorded_reservation": requests.reservations,
        "overrun": _whole(np.where(overrun >= 0, overrun, nan)),
        "abandoned": (~ran).tolist(),
        "name": requests.names,
        "own": repeat(None),
        "comment": requests.comments,
        "record": requests.records,
        "line": repeat(None),
        "accounted": repeat(None),
        "recorded_priority": runs.priorities,
        "unfinished": runs.unfinished.tolist(),
    }
    return list(map(Submission, *(columns[field.name] for field in fields(Submission))))


def _assumed_of(runs: Runs) -> dict[str, Bools]:
    ran, unfinished = runs.ran, runs.unfinished
    early = ran & (runs.start < runs.submit)
    return {
        "started before their submit time, and count as not having waited": early,
        "were still running, and run for as long as they had": ran & unfinished,
        "were cancelled while pending, and are cancelled at the same time": ~ran & ~unfinished,
        "were still pending, and are cancelled where the history ends": ~ran & unfinished,
    }


def _whole(seconds: Seconds) -> list[int | None]:
    known = ~np.isnan(seconds)
    values = np.full(len(seconds), None)
    values[known] = seconds[known].astype(np.int64)
    whole: list[int | None] = values.tolist()
    return whole


def _guess_runtimes(jobs: list[Submission]) -> None:
    """A job that never ran may start in a replay. It then needs what its user's jobs usually do."""
    abandoned = [job for job in jobs if job.abandoned]
    runtimes: dict[str, list[int]] = defaultdict(list)
    for job in jobs if abandoned else ():
        if not job.abandoned:
            runtimes[job.spec.user].append(job.runtime)
    usual = cache(lambda user: int(np.quantile(runtimes[user] or [0], 0.5, method="lower")))
    for job in abandoned:
        limit = job.spec.time_limit or -1
        job.runtime = min(usual(job.spec.user), limit if limit > 0 else UNLIMITED)
