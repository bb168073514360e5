# cython: boundscheck=False, wraparound=False, overflowcheck=False
"""When the ends of running jobs give nodes room for one need."""

from array import array

from rota_sched.common import ALREADY, NEVER
from rota_sched.planning.needs import Need
from rota_sched.planning.nodes import Nodes
from rota_sched.planning.occupancy import Occupancy


class Readiness:
    def __init__(self, need: Need, occupancies: list[Occupancy], version: int) -> None:
        self._cpus, self._memory, self._gpus, self._whole = need
        self._occupancies, size = occupancies, len(occupancies)
        self._version = version
        """That of the future, as far as this has followed it."""
        times = [self._ready(node) for node in range(size)]
        self.at = array("q", times)
        """The time by node."""
        self.now, self._later = Nodes(size), 0
        self._order = array("q", sorted(range(size), key=times.__getitem__))
        """The first `_later` of these are the nodes that get ready later, in turn."""
        for place in range(size):
            node = self._order[place]
            if self.at[node] == ALREADY:
                self.now.add(node)
            elif self.at[node] < NEVER:
                self._order[self._later] = node
                self._later += 1

    def _ready(self, node: int) -> int:
        occupancy = self._occupancies[node]
        cpus = occupancy.size if self._whole else self._cpus
        return occupancy.ready(cpus, self._memory, self._gpus)

    def catch_up(self, changed_at: "array[int]", version: int) -> None:
        """Follow the nodes that have changed, given the version at which each last did."""
        if (known := self._version) < version:
            for node in range(len(changed_at)):
                if changed_at[node] > known:
                    self._update(node)
            self._version = version

    def _update(self, node: int) -> None:
        old, new = self.at[node], self._ready(node)
        if old == new:
            return
        order = self._order
        if old == ALREADY:
            self.now.discard(node)
        elif old < NEVER:
            place = self._gained_by(old) - 1
            while order[place] != node:
                place -= 1
            self._later -= 1
            for each in range(place, self._later):
                order[each] = order[each + 1]
        if new == ALREADY:
            self.now.add(node)
        elif new < NEVER:
            place = self._gained_by(new)
            for each in range(self._later, place, -1):
                order[each] = order[each - 1]
            order[place] = node
            self._later += 1
        self.at[node] = new

    def _gained_by(self, time: int) -> int:
        low, high = 0, self._later
        while low < high:
            middle = (low + high) >> 1
            if self.at[self._order[middle]] <= time:
                low = middle + 1
            else:
                high = middle
        return low

    def gain(self, nodes: Nodes, gained: int, time: int) -> int:
        """Add those that get ready by a time, less the first so many. Gives how many there are."""
        while gained < self._later and self.at[self._order[gained]] <= time:
            nodes.add(self._order[gained])
            gained += 1
        return gained

    def soonest(self, among: Nodes, count: int, time: int, before: int) -> int:
        """From a time on, when that many of some nodes are ready, or else `before`."""
        missing, place = count - among.common(self.now), 0
        while missing > 0:
            if place == self._later or self.at[self._order[place]] >= before:
                return before
            node = self._order[place]
            if among.has(node):
                time, missing = max(time, self.at[node]), missing - 1
            place += 1
        return time
