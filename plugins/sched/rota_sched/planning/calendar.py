"""Which nodes reservations leave open, and when."""

from rota.api import Cycle, Job, NodeSet
from rota_sched.common import NEVER, reservation_ends
from rota_sched.outlook import shortest_limit
from rota_sched.planning.future import Fit, Future
from rota_sched.planning.nodes import Nodes


class Candidates:
    """A job's nodes. Under advance reservations they are `timed`: they depend on when it starts."""

    _job: Job

    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self.timed = cycle, bool(cycle.reservations)
        self._nodes, self._loaded = Nodes(len(cycle.free.cluster.nodes)), NodeSet()

    def are_of(self, job: Job) -> None:
        self._job = job
        if not self.timed:
            self._load(self._cycle.candidates(job))

    def at(self, start: int) -> Nodes:
        """They hold until the next call."""
        if self.timed:
            self._load(self._cycle.candidates(self._job, start, shortest_limit(self._job)))
        return self._nodes

    def _load(self, nodes: NodeSet) -> None:
        if nodes is not self._loaded:
            self._nodes.load(int(nodes))
            self._loaded = nodes


class Slot:
    """From its time until the next slot's."""

    def __init__(self, time: int, open_nodes: Nodes) -> None:
        self.time, self.open = time, open_nodes
        self.lapses = False
        """Whether an advance reservation ends as it begins."""
        self.staying = open_nodes.copy()
        """Working space for `first_chance`."""


class Calendar:
    def __init__(self, cycle: Cycle) -> None:
        cluster, now = cycle.free.cluster, cycle.now
        self._all = Nodes(len(cluster.nodes), int(cluster.all_nodes))
        self._ready, self._both = self._all.copy(), self._all.copy()
        self._slots = [Slot(now, self._all.copy())]
        for time in (NEVER, *reservation_ends(cycle)):
            self._slot(self._split(max(time, now))).lapses = True

    def _slot(self, place: int) -> Slot:
        return self._slots[place]

    def _begun_by(self, time: int) -> int:
        """How many slots begin no later."""
        low, high = 0, len(self._slots)
        while low < high:
            middle = (low + high) >> 1
            if self._slot(middle).time <= time:
                low = middle + 1
            else:
                high = middle
        return low

    def _split(self, time: int) -> int:
        place = self._begun_by(time)
        before = self._slot(place - 1)
        if before.time == time:
            return place - 1
        self._slots.insert(place, Slot(time, before.open.copy()))
        return place

    def close(self, nodes: Nodes, start: int, end: int) -> None:
        first = self._split(start)
        for place in range(first, self._split(end)):
            self._slot(place).open.drop(nodes)

    def keep_open(self, nodes: Nodes, start: int, end: int) -> None:
        """Leave in a set only the nodes that are open from one time until another."""
        for place in range(self._begun_by(start) - 1, self._begun_by(end - 1)):
            nodes.keep(self._slot(place).open)

    def first_closed(self, nodes: Nodes) -> int:
        for place in range(len(self._slots)):
            if not nodes.within(self._slot(place).open):
                return self._slot(place).time
        return NEVER

    def next_slot(self, time: int) -> int:
        """When the first slot from a time on begins."""
        return self._slot(self._begun_by(time - 1)).time

    def first_chance(
        self,
        future: Future,
        fit: Fit,
        candidates: Candidates,
        duration: int,
        time: int,
        before: int,
        touching: Nodes | None,
    ) -> int:
        """From a time on, when enough nodes are both ready and open for a whole run.

        If that is not `before` some time, it is only a lower bound. With `touching`, it
        passes over the slots in which none of those nodes would be among them.
        """
        ready, both, gained = self._ready, self._both, 0
        ready.become(fit.ready.now)
        while time < before:
            start, first, end = time, self._begun_by(time) - 1, self._begun_by(time + duration - 1)
            # A run from a later one of these slots still needs its nodes in all that follow.
            nodes = self._all if candidates.timed else candidates.at(time)
            for place in range(end - 1, first - 1, -1):
                slot = self._slot(place)
                slot.staying.become_both(nodes, slot.open)
                nodes = slot.staying
            for place in range(first, end):
                nodes, following = self._slot(place).staying, self._slot(place + 1).time
                if candidates.timed:
                    nodes.keep(candidates.at(time))
                gained = fit.ready.gain(ready, gained, following - 1)
                both.become_both(nodes, ready)
                if (touching is None or both.common(touching)) and both.common(both) >= fit.nodes:
                    time = future.soonest(fit, nodes, time, following)
                    if time < following:
                        inside = time + duration <= self._slot(end).time and not candidates.timed
                        if time == start or inside:
                            return time
                        break
                time = following
                if time >= before:
                    break
        return time

    def last_lapse(self, candidates: Candidates, since: int, time: int) -> int:
        """Of a reservation on a job's nodes, by a time. It is no earlier than `since`."""
        place = self._begun_by(time) - 1
        while self._slot(place).time > since and not self._lapses(
            place, candidates.at(self._slot(place - 1).time)
        ):
            place -= 1
        return max(self._slot(place).time, since)

    def next_lapse(self, candidates: Candidates, time: int) -> int:
        place, nodes = self._begun_by(time), candidates.at(time)
        while not self._lapses(place, nodes):
            place += 1
        return self._slot(place).time

    def _lapses(self, place: int, nodes: Nodes) -> bool:
        slot = self._slot(place)
        return slot.lapses or nodes.meets_only(slot.open, self._slot(place - 1).open)
