"""The account tree as columns: what a fair-share algorithm reads and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from rota.model.accounts import Accounts
from rota.model.arrays import Bools, Floats, Ints

_T = TypeVar("_T")


def ratio(top: Floats, bottom: Floats | float) -> Floats:
    """`top / bottom`, and 0 wherever `bottom` is 0."""
    quotient: Floats = np.divide(top, bottom, out=np.zeros(len(top)), where=bottom != 0)
    return quotient


class Tree:
    """Read-only columns, with a row for each association in the order of `Accounts.associations`.

    Row 0 is root. An account with `fairshare=parent` is see-through: `parent`, `levels` and
    "siblings" all treat its children as children of the nearest account that has shares.
    """

    accounts: Accounts
    is_user: Bools
    uses_parent: Bools
    """Which rows have `fairshare=parent`."""
    parent: Ints
    """The row of the nearest account above that has shares. Root is its own parent."""
    levels: Sequence[tuple[Ints, Ints]]
    """The rows at each depth and their parents, from root's children downward."""
    shares: Floats
    """Raw shares; 0 for `fairshare=parent`."""
    level_shares: Floats
    """Its fraction of the shares that it and its siblings hold."""
    usage: Floats
    """Raw usage, with that of everything below it."""

    def __init__(self, accounts: Accounts) -> None:
        entries = accounts.associations
        see_through = [row > 0 and entry.shares is None for row, entry in enumerate(entries)]
        parents = [0]
        for above in accounts.parents[1:]:
            parents.append(parents[above] if see_through[above] else above)

        self.accounts = accounts
        self.is_user = np.array([entry.user is not None for entry in entries])
        self.uses_parent = np.array(see_through)
        self.parent = np.array(parents)
        self.levels = _levels(parents)
        self.shares = np.array([0, *(entry.shares or 0 for entry in entries[1:])], np.float64)
        self.level_shares = ratio(self.shares, self.sum_over_siblings(self.shares))
        self.usage = np.zeros(len(entries))
        for column in vars(self).values():
            if isinstance(column, np.ndarray):
                column.flags.writeable = False
        self._cuts, self._summed_into = _subtrees(accounts.parents)
        self._by_tres: Callable[[int], Mapping[str, float]] | None = None
        self._derived: dict[Callable[[Tree], Any], Any] = {}

    def __len__(self) -> int:
        return len(self.parent)

    def with_usage(
        self, own_usage: Floats, by_tres: Callable[[int], Mapping[str, float]] | None = None
    ) -> "Tree":
        """The same tree with each association's own usage, which is added upward.

        `by_tres` gives a row's usage by resource, with that of everything below it. An algorithm
        needs this method only in its tests.
        """
        tree = object.__new__(Tree)
        tree.__dict__ = self.__dict__.copy()
        tree.usage = self.sum_upward(own_usage)
        tree._by_tres = by_tres
        return tree

    def tres_usage(self, *names: str) -> Floats:
        """Decayed seconds of resources such as `cpu` or `gres/gpu`: a column for each name.

        Like `usage` it includes everything below. It is 0 where only a total is known, as in
        sshare's RawUsage.
        """
        if self._by_tres is None:
            return np.zeros((len(names), len(self)))
        spent = [self._by_tres(row) for row in range(len(self))]
        return np.array([[row.get(name, 0) for row in spent] for name in names], np.float64)

    @property
    def norm_usage(self) -> Floats:
        """Its fraction of all usage."""
        total = float(self.usage[0])
        return self.usage / total if total else np.zeros(len(self))

    @property
    def level_usage(self) -> Floats:
        """Its fraction of its parent's usage."""
        return ratio(self.usage, self.usage[self.parent])

    def sum_upward(self, values: Floats) -> Floats:
        """Each row's value plus those of everything below it."""
        totals = np.zeros(len(values) + 1)
        totals[:-1] = values
        totals[self._summed_into] = np.add.reduceat(totals, self._cuts)
        return totals[:-1]

    def sum_over_siblings(self, values: Floats) -> Floats:
        """Each row's value plus its siblings', leaving out those with `fairshare=parent`."""
        counted = np.where(self.uses_parent, 0, values)
        by_parent = np.bincount(self.parent[1:], counted[1:], minlength=1).astype(np.float64)
        return by_parent[self.parent]

    def derived(self, compute: "Callable[[Tree], _T]") -> _T:
        """`compute(tree)`, worked out once and kept. For what does not depend on usage."""
        try:
            value: _T = self._derived[compute]
        except KeyError:
            value = self._derived[compute] = compute(self)
        return value


def _subtrees(parents: Sequence[int]) -> tuple[Ints, Ints]:
    """Where `reduceat` must cut to sum each subtree, and whose sum begins at each cut.

    It also sums whatever lies between two subtrees, and that goes to a spare row after the last.
    """
    ends: dict[int, int] = {}
    for row in reversed(range(1, len(parents))):
        ends.setdefault(parents[row], ends.get(row, row + 1))
    cuts: list[tuple[int, int]] = []
    for row, end in sorted(ends.items()):
        if cuts and cuts[-1][0] == row:
            cuts.pop()
        cuts += [(row, row), (end, len(parents))]
    places, owners = zip(*cuts, strict=True)
    return np.array(places), np.array(owners)


def _levels(parents: Sequence[int]) -> tuple[tuple[Ints, Ints], ...]:
    depths = [0]
    for parent in parents[1:]:
        depths.append(depths[parent] + 1)
    by_depth = np.split(np.argsort(depths, kind="stable"), np.cumsum(np.bincount(depths))[:-1])
    parent_of = np.array(parents)
    return tuple((rows, parent_of[rows]) for rows in by_depth[1:])


@dataclass(slots=True)
class Shares:
    """A fair-share algorithm's result, by row of the tree. Only `factor` is required."""

    factor: Floats
    """What the jobs of each association get, from 0 to 1."""
    columns: Callable[[], Mapping[str, Floats]] | None = None
    """Works out, only when asked, any of sshare's `norm_shares`, `effective_usage`, `level_fs`
    and `fair_share`, in which NaN is a blank. They default to `tree.level_shares`,
    `tree.level_usage`, blanks and `factor`."""
