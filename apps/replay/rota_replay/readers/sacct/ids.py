"""Which jobs a row stands for, and which rows are about one job."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from rota.errors import InputError
from rota.formats.sbatch import OptionError
from rota.formats.sbatch.values import array as parse_array
from rota.formats.units import quoted
from rota.model.request import MAX_COUNT
from rota_replay.readers.sacct.block import Block, rows_of
from rota_replay.readers.sacct.cells import CUT_SHORT
from rota_replay.submission import Submission

MAX_PENDING_TASKS = 2_000_000
"""How many jobs the rows such as `7_[1-999]` of one file may stand for."""

_TASK = re.compile(r"[0-9]{1,18}_[0-9]+")
_ID = re.compile(r"(\d{1,18})(?:\.0|[_+]\d+|_\[([^\]]*)\]?.*)?|\d[\d_\[\],%-]*\+", re.ASCII)


class Ids(NamedTuple):
    """The columns of one block."""

    labels: list[str]
    numbers: list[int]
    """0 where the history gives none."""
    tasks: dict[int, list[str]]
    """For each row like `7_[1-9]`, the ids of the jobs that it stands for."""
    throttles: dict[int, str]
    """The lists of tasks that end in `%N`, by row."""


class IdReader:
    """Reads the blocks of one export, in order."""

    def __init__(self, name: str, adjusted: Counter[str]) -> None:
        self._name, self._adjusted = name, adjusted
        self._unnamed = self._pending_tasks = 0

    def read(self, block: Block) -> Ids:
        labels = list(map(str.strip, block["jobid"]))
        if "jobid" not in block:
            for row in rows_of(block.kept()):
                self._unnamed += 1
                labels[row] = str(self._unnamed)
        numbers = _numbers(labels)
        ids = Ids(labels, numbers, {}, {})
        if 0 in numbers:
            raw = _numbers([text.strip().removesuffix(".0") for text in block["jobidraw"]])
            for row in [row for row, number in enumerate(numbers) if not number]:
                numbers[row] = raw[row]
                if not _TASK.fullmatch(labels[row]) and row not in block.dropped:
                    try:
                        self._read_unusual(ids, row, block.places[row])
                    except ValueError as error:
                        block.fail(row, str(error))
        return ids

    def _read_unusual(self, ids: Ids, row: int, place: int) -> None:
        label = ids.labels[row]
        found = _ID.fullmatch(label)
        if not found:
            raise ValueError(f"{quoted(label)} is not a job id")
        if found[1] is None:
            ids.labels[row] = f"{label}{place}"
            self._adjusted[CUT_SHORT] += 1
        elif found[2] is not None:
            self._read_tasks(ids, row, found[1], found[2])
        elif label.removesuffix(".0") == found[1]:
            ids.labels[row], ids.numbers[row] = found[1], int(found[1])
        elif "+" in label:
            self._adjusted["were parts of a heterogeneous job, and run apart"] += 1

    def _read_tasks(self, ids: Ids, row: int, array_id: str, listed: str) -> None:
        if listed.endswith(("...", "+")):
            self._adjusted["listed only some of their pending tasks"] += 1
            listed = listed.rstrip(".+").rpartition(",")[0] or "0"
        try:
            array = parse_array(listed)
        except OptionError:
            array = None
        if array is None:
            raise ValueError(f"{quoted(ids.labels[row])} is not a list of tasks")
        self._pending_tasks += len(array.tasks)
        if self._pending_tasks > MAX_PENDING_TASKS:
            cause = f"more than the limit of {MAX_PENDING_TASKS:,} array tasks never started"
            raise InputError(self._name, cause, "Export a shorter period")
        ids.tasks[row] = [f"{array_id}_{task}" for task in array.tasks]
        if array.throttle:
            ids.throttles[row] = listed


def _numbers(texts: Sequence[str]) -> list[int]:
    return [int(text) if text.isdecimal() and len(text) < 19 else 0 for text in texts]


def positions_by_id(jobs: list[Submission]) -> dict[str, int]:
    return dict(zip(map(attrgetter("id"), jobs), count()))


def sort_out_attempts(
    jobs: list[Submission], position: Mapping[str, int], adjusted: Counter[str]
) -> list[Submission]:
    """A second row for one id is another attempt, or the same one exported twice.

    `jobs` are in order of time. The last attempt keeps the id, by which other jobs depend on it.
    Returns the jobs whose rows a later one repeats.
    """
    shared = {job.id for n, job in enumerate(jobs) if position[job.id] != n}
    attempts: dict[str, dict[tuple[int, int | None], Submission]] = defaultdict(dict)
    repeated = []
    for job in jobs:
        if job.id in shared:
            seen = attempts[job.id]
            older = seen.pop((job.at, job.recorded_start), None) or seen.pop((job.at, None), None)
            if older:
                repeated.append(older)
            seen[job.at, job.recorded_start] = job
    for label, seen in attempts.items():
        for attempt, job in enumerate(list(seen.values())[:-1], 1):
            job.id, job.number = f"{label}#{attempt}", 0
            adjusted["were earlier attempts of a job, and run as ID#N"] += 1
    return repeated


def number_jobs(jobs: list[Submission]) -> None:
    """Tasks without a JobIDRaw, and jobs that share one, get numbers above all the others."""
    numbers = set(map(attrgetter("number"), jobs))
    if len(numbers) == len(jobs) and 0 < min(numbers) <= max(numbers) <= MAX_COUNT:
        return
    spare = max((number for number in numbers if number <= MAX_COUNT), default=0)
    taken = {0}
    for job in jobs:
        if job.number in taken or job.number > MAX_COUNT:
            job.number = spare = spare + 1
        else:
            taken.add(job.number)
