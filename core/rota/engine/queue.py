"""Pending jobs: their columns, and the order of those that are ready.

Rows are dense, and a removal moves the last row into the gap. Rows from `unranked` on have no
priority yet; nothing is removed or read while there are any. The table is an `array`, which
moves single rows several times faster than numpy, and numpy views it for whole columns.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, cast

import numpy as np

from rota.engine.caches import Caches
from rota.engine.queued import JobClass, QueuedJob, ShapeCache
from rota.model.accounts import Accounts
from rota.model.arrays import Bools, Floats, Ints
from rota.model.columns import COLUMNS, NOT_YET, OWN_COLUMNS, Jobs, NameCodes, Names
from rota.model.site import Site

# Beyond the columns that plugins see. Rows go by rising key, which is base less priority.
# Among equal keys they go by falling remainder: what a whole-number priority leaves out.
# A row's place is 0 unless it is ready. Places go by the last sort, and then by arrival.
_BASE, _ORDINAL, _PLACE, _KEY, _REMAINDER, _RANKED_AT = range(len(COLUMNS), len(COLUMNS) + 6)
_WIDTH = _RANKED_AT + 1
_ASSOCIATION = COLUMNS.index("association")
MAX_PRIORITY = 2**32 - 1
_SHORT = 32
_LONG = 500


class Queue:
    def __init__(self, site: Site, caches: Caches) -> None:
        self._caches = caches
        self.rows: list[QueuedJob] = []
        self.order: list[QueuedJob] = []
        self.ready_shapes: dict[ShapeCache, int] = {}
        self.unranked = self._last_place = 0
        self._placed_in = -1
        """The order epoch in which places agree with `order`."""
        self.has_nice = self.has_overrides = self._has_remainders = False
        self.arrived: list[QueuedJob] = []
        """Rows that became ready since the scheduler was last called."""
        self._breaks = bytearray()
        """For a first part of `order`: 0 where a job is known to continue a stretch."""
        self._gap = 0
        """Where the last job left `order`. Jobs that start together are often neighbours."""
        self._partitions = {name: place for place, name in enumerate(site.cluster.partitions)}
        self._name_codes = NameCodes(site.accounts, self._partitions)
        self._qos = {name: place for place, name in enumerate(site.accounts.qos)}
        self._table = np.zeros((_WIDTH, 0), np.int64)
        self._capacity = 0
        self._objects: Any = np.empty(0, object)
        self.reserve(0)

    def reserve(self, rows: int) -> None:
        """Make room for this many rows, and for some more."""
        # Not a power of two, or the cells of one row would all compete for one cache set.
        old, self._capacity = self._capacity, (max(rows, self._capacity) // 14 + 4) * 16 + 8
        self._cells = array("q", [0]) * (_WIDTH * self._capacity)
        table = np.frombuffer(self._cells, np.int64).reshape(_WIDTH, -1)
        table[:, :old] = self._table
        self._table, self._columns = table, list(table)
        self._objects = np.concatenate([self._objects, np.empty(self._capacity - old, object)])
        self._ranked_at = table[_RANKED_AT].data
        self._keys = keys = table[_KEY].data
        self._remainders = table[_REMAINDER].view(np.float64)
        remainders = self._remainders.data

        def sort_key(job: QueuedJob) -> tuple[int, float, int]:
            return keys[job.row], -remainders[job.row], job.ordinal

        self._sort_key = sort_key
        readonly = table.view()
        readonly.flags.writeable = False
        # On a short queue slicing costs as much as arithmetic, and the same spans keep recurring.
        self._view = lru_cache(512)(
            lambda first, end: Jobs(readonly, self.rows, slice(first, end), self._name_codes)
        )

    def view(self, first: int = 0) -> Jobs:
        return self._view(first, len(self.rows))

    def template(self, job_class: JobClass, names: Names) -> "array[int]":
        """A row with what the jobs of one class have in common, in the order of `COLUMNS`."""
        shape, tres = job_class.cache.shape, job_class.cache.shape.tres
        shared = (
            *(job_class.time_limit, job_class.time_min),
            *(tres["cpu"], tres["node"], tres.get("mem", 0), shape.gpus, job_class.association),
            *(self._partitions.get(names.partition, -1), self._qos.get(names.qos, -1)),
            *(self._name_codes.code(names), job_class.cache.code),
        )
        return array("q", (*[0] * len(OWN_COLUMNS), *shared, -job_class.rank, 0, 0, 0, 0, 0))

    def renumber(self, accounts: Accounts, classes: Iterable[JobClass]) -> None:
        """Follow the jobs and their classes to their rows in another account tree."""
        self._name_codes.regroup(accounts)
        self._table[_ASSOCIATION, : len(self.rows)] = [job.association for job in self.rows]
        for job_class in classes:
            job_class.row[_ASSOCIATION] = job_class.association

    def add(self, job: QueuedJob) -> None:
        job.row = row = len(self.rows)
        if row == self._capacity:
            self.reserve(row + row // 4)
        self.rows.append(job)
        self._objects[row] = job
        spec, cells = job.spec, job.job_class.row
        cells[0], cells[1], cells[2] = job.id, job.sequence, job.submit
        cells[3] = NOT_YET if job.eligible is None else job.eligible
        cells[4], cells[5] = spec.nice, NOT_YET if spec.deadline is None else spec.deadline
        cells[6] = job.estimate
        if job.ready:
            self.arrived.append(job)
            self._last_place += 1
            self._caches.note_arrival()
        if job.attempt:  # A scheduler may still list it from its last attempt.
            self._caches.note_reordering()
        if spec.nice:
            self.has_nice = True
        if spec.site_factor or spec.priority:
            self.has_overrides = True
        cells[_ORDINAL], cells[_PLACE] = job.ordinal, job.ready and self._last_place
        self._cells[row :: self._capacity] = cells

    def rank_new(self, priorities: list[int], remainders: Floats | None, now: int) -> None:
        """Give the unranked rows their priorities, and put the ready ones in order."""
        if remainders is not None:
            self._remainders[self.unranked : len(self.rows)] = remainders
            self._has_remainders = True
        order, sort_key, shapes = self.order, self._sort_key, self.ready_shapes
        many, disordered, whole = len(priorities) > _SHORT, False, not self._has_remainders
        for priority in priorities:
            row = self.unranked
            self.unranked, job = row + 1, self.rows[row]
            self._keys[row] = key = -(job.job_class.rank + priority)
            self._ranked_at[row] = now
            if job.ready:
                cache = job.job_class.cache
                shapes[cache] = shapes.get(cache, 0) + 1
                last = self._keys[order[-1].row] if order else key - 1
                if last < key or (last == key and whole and order[-1].ordinal < job.ordinal):
                    order.append(job)
                    continue
                self._caches.note_reordering()
                if many:
                    order.append(job)
                    disordered = True
                else:
                    order.insert(at := bisect_left(order, sort_key(job), key=sort_key), job)
                    if at < len(self._breaks):
                        self._breaks[at : at + 1] = b"\1\1"
        if disordered:
            self._breaks.clear()
            self.order = self.where(self._columns[_PLACE][: len(self.rows)])

    def rerank(
        self, priorities: Ints, remainders: Floats | None, as_of: int, keep_newer: bool
    ) -> None:
        """Replace the priorities, but for rows ranked after `as_of`."""
        size, columns = len(priorities), self._columns
        older = columns[_RANKED_AT][:size] <= as_of if keep_newer else True
        np.subtract(columns[_BASE][:size], priorities, columns[_KEY][:size], where=older)
        if remainders is not None or self._has_remainders:
            np.copyto(self._remainders[:size], 0 if remainders is None else remainders, where=older)
            self._has_remainders = True
        before, places, caches = self.order, columns[_PLACE][:size], self._caches
        if long := size > _LONG:
            # Few jobs overtake another, and what is nearly in order is quickly sorted.
            by_place = np.full(self._last_place + 1, -1)
            by_place[places] = np.arange(size)
            rows = by_place[1:][by_place[1:] >= 0]
            sort_keys = self._sort_keys(rows)
            if moved := self._placed_in != caches.order_epoch or _falls(*sort_keys):
                rows = rows[np.lexsort(sort_keys)]
                self.order = self._objects[rows].tolist()
            if moved or self._last_place > len(rows) + size // 8:  # Gaps cost little while few.
                places[rows], self._last_place = np.arange(1, len(rows) + 1), len(rows)
        else:
            self.order = self.where(places)
        if self.order is not before and self.order != before:
            self._breaks.clear()
            caches.note_reordering()
            caches.note_change()
        self._placed_in = caches.order_epoch if long else -1

    def _sort_keys(self, rows: Ints) -> tuple[Ints | Floats, ...]:
        """The least significant first."""
        ordinals, keys = self._columns[_ORDINAL][rows], self._columns[_KEY][rows]
        return (
            (ordinals, -self._remainders[rows], keys) if self._has_remainders else (ordinals, keys)
        )

    def where(self, mask: Bools | Ints, most: int | None = None) -> list[QueuedJob]:
        """The ready rows among those marked, in order."""
        found, rows, columns = mask.nonzero()[0], self.rows, self._columns
        if len(found) <= 8:
            jobs = [rows[row] for row in found.tolist() if rows[row].ready]
            return sorted(jobs, key=self._sort_key)[:most]
        if len(self.order) < len(rows):
            found = found[columns[_PLACE][found] > 0]
        if most and len(found) > 8 * most:
            keys = columns[_KEY][found]
            if not (self._has_remainders or np.ptp(keys)):
                keys = columns[_ORDINAL][found]
            found = found[keys <= np.partition(keys, most - 1)[most - 1]]
        found = found[np.lexsort(self._sort_keys(found))[:most]]
        return cast(list[QueuedJob], self._objects[found].tolist())

    def priority(self, job: QueuedJob) -> int:
        key: int = self._keys[job.row]
        return -key & MAX_PRIORITY

    def position(self, job: QueuedJob) -> int:
        """How many ready rows are ahead of a row."""
        if job in (front := self.order[:_SHORT]):
            return front.index(job)
        return bisect_left(self.order, self._sort_key(job), key=self._sort_key)

    def stretch_end(self, position: int) -> int:
        """Where the jobs of one kind and array end, of which one is at this position."""
        order, breaks, one = self.order, self._breaks, self.order[position]
        if len(breaks) < len(order):
            breaks += b"\1" * (len(order) - len(breaks))
        while (position := breaks.find(1, position + 1)) > 0:
            job = order[position]
            if job.kind != one.kind or job.array_id != one.array_id or job.task_of != one.task_of:
                return position
            breaks[position] = 0
        return len(order)

    def swap(self, one: QueuedJob, other: QueuedJob) -> None:
        """Let two rows take each other's place."""
        positions = [(self.position(a), b) for a, b in ((one, other), (other, one)) if a.ready]
        for position, job in positions:
            self.order[position] = job
        one.row, other.row = other.row, one.row
        one.ready, other.ready = other.ready, one.ready
        one.ordinal, other.ordinal = other.ordinal, one.ordinal
        for job in (one, other):
            self.rows[job.row] = self._objects[job.row] = job

    def remove(self, job: QueuedJob) -> None:
        if job.state == "PENDING":  # A start was noted when it took its resources.
            self._caches.note_change()
            if job.ready:
                self._caches.note_reordering()
        if job.ready:
            order, cache, shapes = self.order, job.job_class.cache, self.ready_shapes
            if (at := self._gap) >= len(order) or order[at] is not job:
                at = self._gap = len(order) - 1 if order[-1] is job else self.position(job)
            del order[at]
            if at < len(breaks := self._breaks):
                breaks[at : at + 2] = bytes([any(breaks[at : at + 2])] * (at + 1 < len(breaks)))
            if left := shapes.pop(cache) - 1:
                shapes[cache] = left
            job.ready = False
        last, row = self.rows.pop(), job.row
        self._objects[last.row] = None
        if last is not job:
            cells, step = self._cells, self._capacity
            cells[row::step] = cells[last.row :: step]
            self.rows[row] = self._objects[row] = last
            last.row = row
        job.row = -1
        self.unranked -= 1


def _falls(least: Ints | Floats, *others: Ints | Floats) -> bool:
    """Whether some row sorts before the one ahead of it."""
    falls = least[1:] < least[:-1]
    for key in others:
        falls &= key[1:] == key[:-1]
        falls |= key[1:] < key[:-1]
    return bool(falls.any())
