"""Going through a long queue without meeting every job."""

from collections.abc import Callable, Collection, Iterator
from itertools import filterfalse
from operator import length_hint

import numpy as np

from rota.api import Bools, Cycle, Job, Partition, Wait

_FIRST_LOOK = 16
_ROWS_A_JOB = 64
"""Meeting one job costs as much as searching this many rows of the columns."""


def walk(cycle: Cycle, done: Callable[[Job], Wait | bool | None]) -> Iterator[Job]:
    """The queue, in which a stretch of jobs of one kind and array may be cut short.

    `done` is asked about a job that the caller has been through. If it gives True, the rest of
    its stretch is left out. With a `Wait` they are too, and that becomes their reason.
    """
    queue, kind = cycle.queue, -1
    for job in (jobs := iter(queue)):
        before, kind = kind, job.kind
        yield job
        # A row that starts may take on the kind of another of its job's rows.
        if job.kind == kind == before and cycle.shortcuts and (wait := done(job)):
            first = len(queue) - length_hint(jobs)
            end = cycle.stretch_end(first - 1)
            jobs.__setstate__(end)  # type: ignore[attr-defined]  # A list's iterator can jump.
            if isinstance(wait, Wait) and first < end:
                cycle.defer_stretch(first, end, wait)


def still_open(cycle: Cycle, closed: Collection[Partition | str]) -> Iterator[Job]:
    """The queue less `closed` partitions and reservations, to which the caller may add.

    The caller tries to start each job. Why one cannot is then noted for its like behind it.
    """

    def done(job: Job) -> Wait | bool | None:
        if (job.spec.reservation or job.shape.partition) in closed:
            return True
        wait = job.wait if job.state == "PENDING" else None
        return wait if wait and wait.alike and wait.reason != "Resources" else None

    met, passed, look_at = list[Job](), 0, max(_FIRST_LOOK, len(cycle.queue) // _ROWS_A_JOB)
    for job in walk(cycle, done):
        if not closed or (job.spec.reservation or job.shape.partition) not in closed:
            met.append(job)
            yield job
        elif (passed := passed + 1) == look_at and cycle.shortcuts and not cycle.reservations:
            # Where few jobs are left, finding them in the columns is quicker than going on.
            look_at *= 4
            if np.count_nonzero(left := _outside(cycle, closed)) < len(left) // 8:
                yield from _by_columns(cycle, closed, set(met), left)
                return


def _outside(cycle: Cycle, closed: Collection[Partition | str]) -> Bools:
    names = sorted(each.name for each in closed if not isinstance(each, str))
    return ~cycle.jobs.in_partition(*names)


def _by_columns(
    cycle: Cycle, closed: Collection[Partition | str], met: set[Job], left: Bools
) -> Iterator[Job]:
    """The jobs that are `left`, found afresh whenever another partition closes."""
    while True:
        before = len(closed)
        for job in filterfalse(met.__contains__, cycle.where(left)):
            met.add(job)
            yield job
            if len(closed) > before:
                break
        else:
            return
        left = _outside(cycle, closed)
