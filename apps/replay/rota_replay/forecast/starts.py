"""Likely starts: the learnt waits, put off by begin times, dependencies and reservations."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from rota.api import Cluster, Floats, Job, JobSpec, NodeSet, Reservation
from rota_replay.forecast import blend, estimates
from rota_replay.forecast.record import Moment, Record, Seen

_NO_TIME = (None, None, None)


class Start(NamedTuple):
    """The times are None for a job that is held, or that waits for one that is."""

    id: str
    start: int | None
    earliest: int | None
    latest: int | None


class Closure(NamedTuple):
    """A spell in which a reservation takes all of a partition's nodes."""

    partition: str
    start: int
    end: int


def closures(cluster: Cluster, reservations: Iterable[Reservation]) -> list[Closure]:
    index, found = cluster.nodes.index_of, []
    for reservation in sorted(reservations, key=lambda reservation: reservation.start):
        if not reservation.cpus:
            nodes = NodeSet.of([index[name] for name in reservation.nodes if name in index])
            for name, partition in cluster.partitions.items():
                if not partition.nodes - nodes:
                    found.append(Closure(name, reservation.start, reservation.end))
    return found


def as_new(name: str, job: Job, spec: JobSpec, now: int) -> Seen:
    """`job` is what `spec` would become."""
    shape, after = job.shape, tuple(str(link.job) for link in spec.dependencies)
    eligible = inf if spec.hold else spec.begin or now
    asked = shape.cpus, shape.min_nodes, shape.gpus, job.time_limit
    whose = name, job.user, job.partition
    return Seen(*whose, *asked, now, eligible, after=after, reservation=spec.reservation)


class Forecast:
    def __init__(
        self,
        jobs: Iterable[Seen],
        now: int,
        capacity: Mapping[str, int] | None = None,
        closed: Sequence[Closure] = (),
        new: Sequence[Seen] = (),
        reservations: Iterable[Reservation] = (),
    ) -> None:
        """Starts and ends after `now` are not looked at. `new` jobs are each judged alone."""
        self._opens = opens = {each.name: each.start for each in reservations if each.start > now}
        self._record = record = Record(
            (
                job._replace(eligible=max(job.eligible, opens[job.reservation]))
                if job.reservation in opens
                else job
                for job in (*jobs, *new)
            ),
            capacity,
        )
        self._now, self._closed = now, closed
        self._new = [record.row_of[job.id] for job in new]
        record.eligible[self._new] = np.inf
        self._moment = Moment(record, now)
        waiting = np.flatnonzero(self._moment.waiting)
        self._queue = waiting[np.argsort(-record.priority[waiting], kind="stable")]
        self._for_arrivals: blend.Blend | None = None
        self._times: dict[int, Floats] = {}
        self._arrivals: dict[int, Floats] = {}

    def of_pending(self) -> list[Start]:
        """In order of submission."""
        record, moment = self._record, self._moment
        if len(self._queue):
            found = estimates.of_waiting(moment, self._queue)
            times = self._now + blend.for_waiting(record, self._now).waits(found)
            self._times = dict(zip(self._queue.tolist(), times, strict=True))
        rows = np.flatnonzero(~moment.started & (record.end > self._now)).tolist()
        came = (row for row in rows if record.jobs[row].submit <= self._now)
        return [self._start(row) for row in came if row not in self._new]

    def of_new(self) -> list[Start]:
        if any(self._record.jobs[row].after for row in self._new):
            self.of_pending()
        return list(map(self._start, self._new))

    def _start(self, row: int) -> Start:
        job = self._record.jobs[row]
        times = self._times[row] if row in self._times else self._once_eligible(row)
        for closure in () if job.reservation else self._closed:
            if closure.partition == job.partition:
                meets = (times < closure.end) & (times + job.limit > closure.start)
                times = np.where(meets, closure.end, times)
        self._times[row] = times
        return Start(job.id, *(map(round, times.tolist()) if times[0] < np.inf else _NO_TIME))

    def _once_eligible(self, row: int) -> Floats:
        """A job that is not yet in the queue will wait as one that joins it now."""
        record, moment = self._record, self._moment
        job = record.jobs[row]
        ready = np.full(3, max(job.eligible, self._now))
        for parent in record.parents(job):
            if record.end[parent] > self._now:
                running = moment.running[parent]
                begins = self._now if running else self._times.get(parent, np.inf)
                at_most = record.limit[parent] - (
                    self._now - record.start[parent] if running else 0
                )
                left = moment.time_left[parent]
                ends = np.array([left, left / 2, max(min(2 * left, at_most), left)])
                ready = np.maximum(ready, begins + ends)
        if ready[0] == np.inf:
            return ready
        if (kind := record.kind[row]) not in self._arrivals:
            self._for_arrivals = self._for_arrivals or blend.for_arrivals(record, self._now)
            found = estimates.of_arrival(moment, self._queue, row)
            self._arrivals[kind] = self._for_arrivals.waits(found[None])[0]
        # A reservation opens with its nodes free.
        queues = [0, 0, 1] if job.reservation in self._opens else 1
        return np.asarray(ready + self._arrivals[kind] * queues)
