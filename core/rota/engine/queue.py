"""Pending jobs: their columns, and the order of those that are ready.

Rows are dense, and a removal moves the last row into the gap. Rows from `unranked` on have no
priority yet; nothing is removed or read while there are any.
"""

from bisect import bisect_left, insort

import numpy as np

from rota.engine.entry import Entry, Fit
from rota.model.arrays import Bools, Ints
from rota.model.columns import COLUMNS, NOT_YET, Codes, Jobs
from rota.model.site import Site

_ORDINAL, _BASE, _READY, _KEY, _RANKED_AT = range(len(COLUMNS), len(COLUMNS) + 5)
MAX_PRIORITY = 2**32 - 1
_SHORT = 32


class Queue:
    def __init__(self, site: Site) -> None:
        self.rows: list[Entry] = []
        self.order: list[Entry] = []
        self.ready_shapes: dict[Fit, int] = {}
        self.unranked = 0
        self.codes = {
            "partition": Codes(list(site.cluster.partitions)),
            "qos": Codes(list(site.accounts.qos)),
            "user": Codes(),
            "account": Codes(),
        }
        self._accounts = site.accounts
        self._adopt(np.zeros((_RANKED_AT + 1, 64), np.int64))

    def _adopt(self, table: Ints) -> None:
        self._table, self._by_row = table, table.T
        self._readonly = table.view()
        self._readonly.flags.writeable = False
        self._keys, self._ranked_at = table[_KEY].data, table[_RANKED_AT].data
        keys = self._keys
        self._place_of = lambda entry: (keys[entry.row], entry.ordinal)

    def view(self, first: int = 0) -> Jobs:
        return Jobs(self._readonly, self.rows, first, len(self.rows), self.codes, self._accounts)

    def add(self, entry: Entry) -> None:
        entry.row = row = len(self.rows)
        if row == len(self._keys):
            self._adopt(np.concatenate([self._table, np.zeros_like(self._table)], axis=1))
        self.rows.append(entry)
        spec, kind = entry.spec, entry.traits
        self._by_row[row] = (
            entry.id,
            entry.sequence,
            entry.submit,
            NOT_YET if entry.eligible is None else entry.eligible,
            spec.nice,
            NOT_YET if spec.deadline is None else spec.deadline,
            *kind.columns,
            entry.ordinal,
            kind.rank,
            entry.ready,
            0,
            0,
        )

    def rank_new(self, priorities: list[int], now: int) -> None:
        """Give the unranked rows their priorities, and put the ready ones in order."""
        order, place_of, shapes = self.order, self._place_of, self.ready_shapes
        many = len(priorities) > _SHORT
        for row, priority in enumerate(priorities, self.unranked):
            entry = self.rows[row]
            self._keys[row] = -(entry.traits.rank + priority)
            self._ranked_at[row] = now
            if entry.ready:
                fit = entry.traits.fit
                shapes[fit] = shapes.get(fit, 0) + 1
                if many or not order or place_of(order[-1]) < place_of(entry):
                    order.append(entry)
                else:
                    insort(order, entry, key=place_of)
        self.unranked = len(self.rows)
        if many:
            self._sort()

    def rerank(self, priorities: Ints, as_of: int, keep_newer: bool) -> bool:
        """Replace the priorities, but for rows ranked after `as_of`. Has the order changed?"""
        table = self._table[:, : len(self.rows)]
        priorities += table[_BASE]
        if keep_newer:
            np.negative(priorities, out=table[_KEY], where=table[_RANKED_AT] <= as_of)
        else:
            np.negative(priorities, out=table[_KEY])
        before = self.order
        self._sort()
        return self.order != before

    def _sort(self) -> None:
        if len(self.order) == len(self.rows):
            size = len(self.rows)
            found = np.lexsort((self._table[_ORDINAL, :size], self._table[_KEY, :size]))
            self.order = list(map(self.rows.__getitem__, found.tolist()))
        else:
            self.order = self.where(self._table[_READY, : len(self.rows)] > 0)

    def where(self, mask: Bools, most: int | None = None) -> list[Entry]:
        """The ready rows among those marked, in order."""
        found, rows, table = mask.nonzero()[0], self.rows, self._table
        if len(found) <= 8:
            entries = [rows[row] for row in found.tolist() if rows[row].ready]
            entries.sort(key=self._place_of)
            return entries[:most]
        if len(self.order) < len(rows):
            found = found[table[_READY][found] > 0]
        keys = table[_KEY][found]
        if most and len(found) > 4 * most:
            ahead = keys <= np.partition(keys, most - 1)[most - 1]
            found, keys = found[ahead], keys[ahead]
        found = found[np.lexsort((table[_ORDINAL][found], keys))[:most]]
        return list(map(rows.__getitem__, found.tolist()))

    def priority(self, entry: Entry) -> int:
        return -self._keys[entry.row] & MAX_PRIORITY

    def position(self, entry: Entry) -> int:
        """How many ready rows are ahead of a row."""
        return bisect_left(self.order, self._place_of(entry), key=self._place_of)

    def trade(self, one: Entry, other: Entry) -> None:
        """Let two entries take each other's place."""
        positions = [(self.position(a), b) for a, b in ((one, other), (other, one)) if a.ready]
        for position, entry in positions:
            self.order[position] = entry
        one.row, other.row = other.row, one.row
        one.ready, other.ready = other.ready, one.ready
        one.ordinal, other.ordinal = other.ordinal, one.ordinal
        self.rows[one.row], self.rows[other.row] = one, other

    def remove(self, entry: Entry) -> None:
        if entry.ready:
            order, fit = self.order, entry.traits.fit
            if order[0] is entry or len(order) <= _SHORT:
                order.remove(entry)
            else:
                del order[self.position(entry)]
            if self.ready_shapes[fit] == 1:
                del self.ready_shapes[fit]
            else:
                self.ready_shapes[fit] -= 1
            entry.ready = False
        last = self.rows.pop()
        if last is not entry:
            self._by_row[entry.row] = self._by_row[last.row]
            self.rows[entry.row] = last
            last.row = entry.row
        entry.row = -1
        self.unranked -= 1
