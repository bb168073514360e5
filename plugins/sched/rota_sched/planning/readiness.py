"""When the ends of running jobs give nodes room for one need. Sets of nodes are plain integers."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable

from rota.api import NodeSet
from rota_sched.common import NEVER, members

ALREADY = -NEVER
"""The time from which the present state of a node holds."""
_FEW = 32


class Readiness:
    def __init__(self, ready: Callable[[int], int], size: int) -> None:
        """`ready` gives that time for a node."""
        self._ready, self.seen = ready, 0
        self.at = at = list(map(ready, range(size)))
        """The time by node."""
        later = (node for node, time in enumerate(at) if ALREADY < time < NEVER)
        self._nodes = sorted(later, key=at.__getitem__)
        self._times = [at[node] for node in self._nodes]
        self.now = int(NodeSet.of([node for node, time in enumerate(at) if time == ALREADY]))
        self._after = _Prefixes(self.now, self._nodes)

    def update(self, changed: Iterable[int]) -> None:
        at, times, nodes, ready, moved = self.at, self._times, self._nodes, self._ready, False
        for node in changed:
            if (new := ready(node)) == (old := at[node]):
                continue
            at[node], moved = new, True
            if old == ALREADY or new == ALREADY:
                self.now ^= 1 << node
            if ALREADY < old < NEVER:
                place = nodes.index(node, bisect_left(times, old))
                del times[place], nodes[place]
            if ALREADY < new < NEVER:
                times.insert(place := bisect_right(times, new), new)
                nodes.insert(place, node)
        if moved:
            self._after = _Prefixes(self.now, nodes)

    def by(self, time: int) -> int:
        return self._after[bisect_right(self._times, time)]

    def first_of(self, nodes: int) -> int:
        """A lower bound on when the first of one or more nodes is ready."""
        if nodes & self.now or nodes.bit_count() > _FEW:
            return ALREADY
        return min(map(self.at.__getitem__, members(nodes)))

    def soonest(self, among: int, count: int, time: int, before: int) -> int:
        """From a time on, when that many of some nodes are ready, or else `before`."""
        times, after = self._times, self._after
        first = bisect_right(times, time)
        if (missing := count - (after[first] & among).bit_count()) <= 0:
            return time
        last = bisect_left(times, before, first)
        if last - first < missing:
            return before
        among &= after[last]
        if (ready := among.bit_count()) < count:
            return before
        if 2 * ready * ready < missing * (last - first):
            return sorted(map(self.at.__getitem__, members(among)))[count - 1]
        nodes = self._nodes
        for place in range(first, last):
            if among >> nodes[place] & 1 and not (missing := missing - 1):
                return times[place]
        return before


class _Prefixes(dict[int, int]):
    """By how many nodes have been gained, all that are ready. Few are ever asked for."""

    __slots__ = ("_known", "_nodes")

    def __init__(self, now: int, nodes: list[int]) -> None:
        self[0], self._nodes, self._known = now, nodes, [0]

    def __missing__(self, gains: int) -> int:
        place = bisect_left(self._known, gains)
        below = self._known[place - 1]
        self._known.insert(place, gains)
        self[gains] = ready = self[below] | int(NodeSet.of(self._nodes[below:gains]))
        return ready
