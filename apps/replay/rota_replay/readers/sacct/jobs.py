"""From rows to submissions."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from operator import attrgetter, itemgetter
from statistics import median_low
from sys import intern
from typing import get_args

from rota.errors import InputError
from rota.formats.sbatch import OptionError
from rota.formats.sbatch.values import array as parse_array
from rota.formats.units import quoted
from rota.model.cluster import UNLIMITED
from rota.model.job import EndState
from rota_replay.export import EXPORT_COMMAND
from rota_replay.history import History, Submission
from rota_replay.readers.sacct import requests
from rota_replay.readers.sacct.clock import Clock
from rota_replay.readers.sacct.columns import (
    Cells,
    Export,
    assumptions,
    usable_positions,
)
from rota_replay.readers.sacct.links import Delay, Links, number_jobs
from rota_replay.readers.sacct.submit_line import LineSplitter

MAX_PENDING_TASKS = 2_000_000
"""How many jobs the rows such as `7_[1-999]` of one file may stand for."""

_ID = re.compile(r"(\d{1,18})(?:\.0|[_+]\d+|_\[([^\]]*)\]?.*)?|\d[\d_\[\],%-]*\+", re.ASCII)
_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING")
_STATES: dict[str, str] = {
    **{state: state for state in (*get_args(EndState), *_UNFINISHED)},
    "REQUEUED": "CANCELLED",
    "RESIZING": "COMPLETED",
    "BOOT_FAIL": "NODE_FAIL",
    "REVOKED": "CANCELLED",
    "SPECIAL_EXIT": "FAILED",
    "LAUNCH_FAILED": "NODE_FAIL",
    "REQUEUE_HOLD": "PENDING",
    "CANCELED": "CANCELLED",
    "": "COMPLETED",
    "CD": "COMPLETED",
    "F": "FAILED",
    "CA": "CANCELLED",
    "TO": "TIMEOUT",
    "NF": "NODE_FAIL",
    "OOM": "OUT_OF_MEMORY",
    "PR": "PREEMPTED",
    "PD": "PENDING",
    "R": "RUNNING",
}
# The engine would queue a NODE_FAIL job again, and the history has its next attempt already.
_OUTCOMES: dict[str, EndState] = {state: state for state in get_args(EndState)}
_OUTCOMES["NODE_FAIL"] = "FAILED"
_NO_NODES = ("None assigned", "(null)", "None assigned+", "None")
_REMEMBERED_REQUESTS = 2**18
_JOB_COLUMNS = (
    *("jobid", "jobidraw", "submit", "eligible", "start", "end", "elapsedraw", "elapsed", "state"),
    *("nodelist", "jobname", "submitline"),
)


class JobReader:
    """Reads one export."""

    def __init__(self, export: Export, name: str, clock: Clock, cluster: str | None) -> None:
        self._export, self._name, self._clock, self._cluster = export, name, clock, cluster
        self._at = at = usable_positions(export.positions, name)
        # Each row gets an empty last cell, which stands for every missing column.
        self._job_cells = itemgetter(*(at.get(key, -1) for key in _JOB_COLUMNS))
        self._request_cells = itemgetter(*(at.get(key, -1) for key in requests.Columns._fields))
        self._requests: dict[str, requests.Request] = {}
        self._state, self._elapsed = cache(_state), cache(_elapsed)
        self._lines = LineSplitter()
        self._history = History([], from_accounting=True, timezone=clock.zone)
        self._history.notices += assumptions(export.positions)
        self._by_id: dict[str, Submission] = {}
        self._attempts: dict[str, dict[tuple[int, int | None], Submission]] = {}
        self._assumed: list[tuple[Submission, tuple[str, ...]]] = []
        self._delays: list[Delay] = []
        self._unfinished: list[Submission] = []
        self._repeats: dict[int, Submission] = {}
        self._clusters: set[str] = set()
        self._last_submit = self._latest = self._pending_tasks = self._clock_changes = 0

    def read(self) -> History:
        faults: list[tuple[str, str]] = []
        rows = 0
        for number, cells in self._with_dates_decided(self._job_rows()):
            rows += 1
            try:
                if isinstance(cells, str):
                    raise ValueError(cells)
                self._add(cells, number)
            except ValueError as error:
                faults.append((self._place(number), str(error)))
                if len(faults) > _tolerated(max(rows, 100_000)):
                    break
        if len(faults) > _tolerated(rows):
            fix = f"Mend or remove the row, or export the history again with: {EXPORT_COMMAND}"
            others = f" ({len(faults) - 1} more rows are unreadable)" if faults[1:] else ""
            raise InputError(faults[0][0], faults[0][1] + others, fix)
        if faults:
            self._history.dropped["unreadable row"] = len(faults)
            self._history.notices.append(f"The first unreadable row is {': '.join(faults[0])}.")
        return self._finish()

    def _place(self, number: int) -> str:
        return self._export.place.format(name=self._name, number=number)

    def _job_rows(self) -> Iterator[tuple[int, Cells | str]]:
        """Steps have a dot in their id and, unlike jobs, no user, partition or limit."""
        at = self._at
        job_id, cluster = at.get("jobid", -1), at.get("cluster")
        owner = next((at[key] for key in ("user", "partition", "timelimit") if key in at), None)
        last_id = None
        for row in self._export.rows:
            cells = row[1]
            if not isinstance(cells, str):
                cells.append("")
                text = cells[job_id].strip()
                ownerless = owner is not None and not cells[owner].strip()
                if "." in text:
                    # A spreadsheet makes 7.0 of job 7, and 7 of its step 7.0.
                    stem, _, step = text.partition(".")
                    if ownerless or owner is None or step != "0" or stem == last_id:
                        continue
                elif ownerless and (text in ("", last_id) or text.endswith("+")):
                    continue
                last_id = text
                if cluster is not None:
                    self._clusters.add(name := cells[cluster].strip())
                    if self._cluster not in (None, name):
                        continue
            yield row

    def _with_dates_decided(
        self, rows: Iterator[tuple[int, Cells | str]]
    ) -> Iterable[tuple[int, Cells | str]]:
        """Look ahead until a date shows whether the day or the month comes first."""
        ahead = []
        times = [self._at[key] for key in ("submit", "start", "end") if key in self._at]
        for number, cells in rows:
            ahead.append((number, cells))
            if not isinstance(cells, str):
                open_dates = [self._clock.undecided(cells[column]) for column in times]
                if self._clock.day_first is not None or not any(open_dates):
                    return chain(ahead, rows)
        for number, cells in ahead:
            if not isinstance(cells, str):
                raise InputError(
                    self._place(number),
                    f"in {quoted(cells[times[0]].strip())}, the day or the month may come first",
                    "Say which, as with --time-format '%d/%m/%Y %H:%M:%S'",
                )
        return ahead

    def _add(self, cells: Cells, line_number: int) -> None:
        (label, raw, submit, eligible, start, end, seconds, elapsed, state, nodes, name, line) = (
            self._job_cells(cells)
        )
        read = self._clock.read
        at = read(submit, self._last_submit - 600)
        if at is None:
            self._history.dropped["no submit time"] += 1
            return
        began = read(start, at)
        runtime = _seconds(seconds) if seconds else self._elapsed(elapsed) if elapsed else None
        ended = read(end, (began or at) + (runtime or 0) - 600)
        if self._clock.repeated and ended and runtime:
            began = read(start, max(at, ended - runtime - 600))
        state, nodes, name = self._state(state), intern(nodes.strip()), name.strip()[:1024]
        if runtime is None or not (began and ended and ended - began == runtime):
            runtime = self._runtime(runtime, began, ended, cells)
        # Before Slurm 22.05, a job that was cancelled while pending starts at its end.
        ran = runtime > 0 or not (
            state == "PENDING"
            or nodes in _NO_NODES
            or (began is None and "start" in self._at)
            or (state == "CANCELLED" and not nodes)
        )
        options, typed = self._lines.split(line, name) if line else ([], {})
        asked = self._request_cells(cells)
        # One string is quicker to look up than a tuple of them, and smaller to keep.
        key = "\0".join([*asked, *options, "ran" if ran else ""])
        spec, assumed = self._requests.get(key) or self._new_request(key, asked, options, ran)

        job = Submission(label, 0, at, spec, runtime, _OUTCOMES.get(state, "CANCELLED"))
        job.name = name
        if ran:
            job.recorded_start, job.recorded_nodes = began, nodes
            if began and began < at:
                job.recorded_start = at
                assumed += ("started before their submit time, and count as not having waited",)
            limit = spec.time_limit
            if state in _UNFINISHED:
                job.outcome = "COMPLETED"
                assumed += ("were still running, and run for as long as they had",)
            elif limit and 0 < limit <= runtime:
                job.overrun = runtime - limit
        else:
            job.abandoned = True
            job.outcome = "CANCELLED"
            if state not in _UNFINISHED and ended is not None:
                job.patience = max(ended - at, 0)
                assumed += ("were cancelled while pending, and are cancelled at the same time",)
            elif state in _UNFINISHED:
                assumed += ("were still pending, and are cancelled where the history ends",)
            else:
                self._history.dropped["never started, and no End time"] += 1
                return
        since = at if eligible == submit else read(eligible, at)
        self._last_submit, until = at, ended or (began or at) + runtime
        if until > self._latest:
            self._latest = until

        held = not ran and cells[self._at.get("reason", -1)].strip().startswith("JobHeld")
        if label.isdecimal() and len(label) < 19:
            job.number = int(label)
            jobs: Iterable[Submission] = (job,)
        else:
            jobs = self._identified(job, raw, typed, line_number)
        for job in jobs:
            self._history.submissions.append(job)
            if self._by_id.setdefault(job.id, job) is not job:
                self._another_row(job)
            if assumed:
                self._assumed.append((job, assumed))
            if not runtime and state in _UNFINISHED:
                self._unfinished.append(job)
            if typed or since != at or held:
                never = held or (since is None and not ran and "eligible" in self._at)
                self._delays.append(Delay(job, since, never, typed))

    def _new_request(self, key: str, asked: Cells, options: Cells, ran: bool) -> requests.Request:
        if len(self._requests) >= _REMEMBERED_REQUESTS:
            self._requests.clear()
        request = self._requests[key] = requests.recover(asked, tuple(options), ran)
        return request

    def _runtime(self, given: int | None, began: int | None, ended: int | None, row: Cells) -> int:
        span = None if began is None or ended is None else ended - began
        if given is not None:
            self._clock_changes += span is not None and abs(span - given) == 3600
            return given
        if span is not None:
            if span < 0:
                raise ValueError("the job ends before it starts (is --timezone right?)")
            return span
        if "cputimeraw" in self._at and "alloccpus" in self._at:
            cpus = _seconds(row[self._at["alloccpus"]])
            return (_seconds(row[self._at["cputimeraw"]]) or 0) // (cpus or 1)
        return 0

    def _identified(
        self, job: Submission, raw: str, typed: dict[str, str], line_number: int
    ) -> Iterable[Submission]:
        """The job with its id and number, or the tasks that a row like `7_[1-9]` stands for."""
        label = job.id = job.id.strip() if "jobid" in self._at else str(len(self._by_id) + 1)
        found = _ID.fullmatch(label)
        if not found:
            raise ValueError(f"{quoted(label)} is not a job id")
        raw = raw.strip().removesuffix(".0")
        if found[1] is None:
            job.id = f"{label}{line_number}"
            self._history.adjusted[requests.CUT_SHORT] += 1
        elif found[2] is not None:
            return self._tasks(job, found[1], found[2], typed)
        elif label.removesuffix(".0") == found[1]:
            job.id = raw = found[1]
        elif "+" in label:
            self._history.adjusted["were parts of a heterogeneous job, and run apart"] += 1
        job.number = int(raw) if raw.isdecimal() and len(raw) < 19 else 0
        return (job,)

    def _tasks(
        self, job: Submission, array_id: str, listed: str, typed: dict[str, str]
    ) -> Iterator[Submission]:
        if listed.endswith(("...", "+")):
            self._history.adjusted["listed only some of their pending tasks"] += 1
            listed = listed.rstrip(".+").rpartition(",")[0] or "0"
        try:
            array = parse_array(listed)
        except OptionError:
            array = None
        if array is None:
            raise ValueError(f"{quoted(job.id)} is not a list of tasks")
        self._pending_tasks += len(array.tasks)
        if self._pending_tasks > MAX_PENDING_TASKS:
            cause = f"more than the limit of {MAX_PENDING_TASKS:,} array tasks never started"
            raise InputError(self._name, cause, "Export a shorter period")
        if array.throttle:
            typed["array"] = listed
        for task in array.tasks:
            yield Submission(
                *(f"{array_id}_{task}", 0, job.at, job.spec, job.runtime, job.outcome),
                patience=job.patience,
                abandoned=job.abandoned,
                name=job.name,
            )

    def _another_row(self, job: Submission) -> None:
        """A second row for one id is another attempt, or the same one exported twice."""
        first = self._by_id[job.id]
        attempts = self._attempts.setdefault(job.id, {(first.at, first.recorded_start): first})
        older = attempts.pop((job.at, job.recorded_start), None)
        older = older or attempts.pop((job.at, None), None)
        if older:
            self._repeats[id(older)] = older
        attempts[job.at, job.recorded_start] = job

    def _finish(self) -> History:
        history = self._history
        self._check_cluster()
        for job, assumed in self._assumed:
            if id(job) not in self._repeats:
                for what in assumed:
                    history.adjusted[what] += 1
        if self._repeats:
            history.dropped["repeated row"] = len(self._repeats)
            history.submissions = [j for j in history.submissions if id(j) not in self._repeats]
        if not history.submissions:
            fix = f"Export the history with: {EXPORT_COMMAND}"
            raise InputError(self._name, "it holds no job that can be replayed", fix)
        self._name_attempts()
        for job in self._unfinished:
            if job.abandoned:
                job.patience = self._latest - job.at
            elif job.recorded_start is not None:
                job.runtime = self._latest - job.recorded_start
        _guess_runtimes(history.submissions)
        history.submissions.sort(key=attrgetter("at"))
        number_jobs(history.submissions)
        Links(history, self._by_id).apply(self._delays)
        history.origin = history.submissions[0].at
        self._note_clock()
        return history

    def _name_attempts(self) -> None:
        """The last attempt keeps the id, by which other jobs depend on it."""
        for label, attempts in self._attempts.items():
            *earlier, last = sorted(attempts.values(), key=attrgetter("at"))
            self._by_id[label] = last
            for count, job in enumerate(earlier, 1):
                job.id, job.number = f"{label}#{count}", 0
                self._by_id[job.id] = job
                self._history.adjusted["were earlier attempts of a job, and run as ID#N"] += 1

    def _check_cluster(self) -> None:
        names = sorted(self._clusters - {""})
        choices = f"Choose one with --cluster: {', '.join(map(quoted, names[:10]))}"
        if self._cluster is None and len(names) > 1:
            mixed = f"Jobs of {len(names)} clusters are replayed as if of one"
            self._history.notices.append(f"{mixed}. {choices}.")
        elif self._cluster is not None and self._cluster not in names:
            cause = f"it holds no job of cluster {quoted(self._cluster)}"
            raise InputError(self._name, cause, choices if names else "Leave --cluster out")

    def _note_clock(self) -> None:
        clock, notices = self._clock, self._history.notices
        if clock.used_zone and self._clock_changes:
            notices.append(
                f"For {self._clock_changes} jobs, Start and End are an hour off from Elapsed: the "
                f"clocks changed, and not as in {clock.zone}. Give the cluster's --timezone."
            )
        elif clock.used_zone and str(clock.zone) != "UTC":
            notices.append(f"Times of day are taken to be in {clock.zone}.")
        if not clock.saw_seconds:
            notices.append("The times have no seconds, so waits may be off by up to a minute.")


def _guess_runtimes(jobs: list[Submission]) -> None:
    """A job that never ran may start in a replay. It then needs what its user's jobs usually do."""
    abandoned = [job for job in jobs if job.abandoned]
    runtimes: dict[str, list[int]] = {job.spec.user: [] for job in abandoned}
    for job in jobs if abandoned else ():
        if not job.abandoned and job.spec.user in runtimes:
            runtimes[job.spec.user].append(job.runtime)
    usual = {user: median_low(times or [0]) for user, times in runtimes.items()}
    for job in abandoned:
        limit = job.spec.time_limit or -1
        job.runtime = min(usual[job.spec.user], limit if limit > 0 else UNLIMITED)


def _tolerated(rows: int) -> int:
    """How many unreadable rows are dropped and counted. More suggest that the file is misread."""
    return max(rows // 100, min(rows // 5, 5))


def _state(text: str) -> str:
    word = re.split(r"[\s,]", text.strip().upper())[0]
    if word.endswith("+"):
        word = next((state for state in _STATES if state.startswith(word[:-1])), word)
    if word not in _STATES:
        raise ValueError(f"{quoted(text)} is not a job state")
    return _STATES[word]


def _elapsed(text: str) -> int | None:
    text = text.strip()
    if text.upper() in ("", "INVALID", "UNKNOWN") or text.endswith("+"):
        return None
    if ":" not in text:
        raise ValueError(f"Elapsed is {quoted(text)}; as seconds, the column is named ElapsedRaw")
    return requests.parse_span(text)


def _seconds(text: str) -> int | None:
    digits = text if text.isdecimal() else re.sub(r"\.0{1,2}$|\s|,(?=\d{3}\b)", "", text.strip())
    if digits and not (digits.isdecimal() and len(digits) < 19 and int(digits) < UNLIMITED):
        raise ValueError(f"{quoted(text)} is not a whole number")
    return int(digits) if digits else None
