"""Recent jobs as columns, and the queue as it stood at any moment among them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from rota.api import UNLIMITED, Bools, Floats, Ints

LOOK_BACK = 14 * 86400
"""What ended longer ago than this says little of today's queue."""
_BATCH = 600
"""Like jobs submitted within so many seconds are taken for one array or sweep."""
_USUAL_LIMIT = 86400
"""Stands in for a time limit that is unlimited or not known."""


class Seen(NamedTuple):
    """One job. What has yet to happen, or never did, is at infinity."""

    id: str
    user: str
    partition: str
    cpus: int
    """As asked for. So are `nodes`, `gpus` and `limit`."""
    nodes: int
    gpus: int
    limit: int
    submit: int
    eligible: float
    """When its holds and begin time let it go. `after` may keep it longer."""
    start: float = inf
    end: float = inf
    """Also of a job that was cancelled while it waited."""
    held_cpus: int = 0
    after: tuple[str, ...] = ()
    """The jobs whose ends it waits for."""
    priority: float = 0
    reservation: str | None = None
    """The one that it asks for. Others then do not shut it out."""


class Record:
    """Jobs by submission. A size is in GPUs for a job that asks for any, else in CPUs."""

    def __init__(self, jobs: Iterable[Seen], capacity: Mapping[str, int] | None = None) -> None:
        """`capacity` has the `cpu` and `gpu` in service, where they are known."""
        self.jobs = sorted(jobs, key=lambda job: job.submit)
        self.capacity = capacity or {}
        self.row_of = {job.id: row for row, job in enumerate(self.jobs)}
        self.start, self.end = self._column("start"), self._column("end")
        self.eligible, self.priority = self._column("eligible"), self._column("priority")
        for row, job in enumerate(self.jobs):
            if ends := [self.end[parent] for parent in self.parents(job)]:
                self.eligible[row] = max(self.eligible[row], *ends)
        self.eligible = np.minimum(self.eligible, self.start)
        limit, gpus = self._column("limit"), self._column("gpus")
        self.limit = np.where((limit > 0) & (limit < UNLIMITED), limit, _USUAL_LIMIT)
        self.on_gpus = gpus > 0
        self.asked = np.where(self.on_gpus, gpus, np.maximum(self._column("cpus"), 1))
        self.held = np.where(self.on_gpus, gpus, np.maximum(self._column("held_cpus"), self.asked))
        self.user = _codes(job.user for job in self.jobs)
        self.pool = _codes((job.partition, job.gpus > 0) for job in self.jobs)
        self.shape = _codes((job.partition, job.cpus, job.nodes, job.gpus) for job in self.jobs)
        self.kind = _joined(self.shape, self.user, self.limit)
        self.like_limit = _joined(self.pool, self.limit)
        self.batch = _joined(self.kind, self._column("submit") // _BATCH)

    def parents(self, job: Seen) -> list[int]:
        return [self.row_of[name] for name in job.after if name in self.row_of]

    def _column(self, name: str) -> Floats:
        index = Seen._fields.index(name)
        return np.fromiter((job[index] for job in self.jobs), np.float64, len(self.jobs))


def _codes(keys: Iterable[object]) -> Ints:
    known: dict[object, int] = {}
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int64)


def _joined(*columns: Ints | Floats) -> Ints:
    return _codes(zip(*(column.tolist() for column in columns), strict=True))


class Moment:
    """What could be known at `time`. Nothing here may look at a later start or end."""

    def __init__(self, record: Record, time: float) -> None:
        self.record, self.time = record, time
        self.started: Bools = record.start <= time
        self.running: Bools = self.started & (record.end > time)
        self.waiting: Bools = (record.eligible <= time) & ~self.started & (record.end > time)

    @cached_property
    def size(self) -> Floats:
        """What each job holds, or what those of its shape were given: often whole nodes."""
        record = self.record
        usual = _mean_by(record.shape, self.started, record.held, record.asked)
        return np.where(self.started, record.held, usual)

    @cached_property
    def run_time(self) -> Floats:
        """As for the closest group of jobs of which any has finished."""
        record = self.record
        done = self.started & ~self.running
        ran = np.subtract(record.end, record.start, out=np.zeros(len(done)), where=done)
        likely = record.limit * _mean_by(record.like_limit, done, ran / record.limit, 0.5)
        likely = _mean_by(record.kind, done, ran, likely)
        likely = _mean_by(record.kind, done & (record.end > self.time - 86400), ran, likely)
        return _mean_by(record.batch, done, ran, likely)

    @cached_property
    def time_left(self) -> Floats:
        """A job that has outrun its like will run as long again, up to its limit."""
        elapsed = np.where(self.running, self.time - self.record.start, 0)
        overdue = np.minimum(elapsed, self.record.limit - elapsed)
        return np.where(self.run_time > elapsed, self.run_time - elapsed, overdue).clip(min=1)


def _mean_by(group: Ints, among: Bools, values: Floats, otherwise: Floats | float) -> Floats:
    """For each job, the mean over its group's members that are `among`."""
    count = np.bincount(group[among], minlength=len(group))[group]
    total = np.bincount(group[among], values[among], minlength=len(group))[group]
    return np.where(count > 0, total / np.maximum(count, 1), otherwise)
