"""Which nodes reservations leave open, and when. Sets of nodes are plain integers."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from operator import and_

from rota.api import Cycle
from rota_sched.common import NEVER, reservation_ends
from rota_sched.planning.future import Fit, Future

Candidates = int | Callable[[int], int]
"""A job's nodes. Under advance reservations, they depend on when it starts."""


class Calendar:
    def __init__(self, cycle: Cycle) -> None:
        self._all = int(cycle.free.cluster.all_nodes)
        self.times = [cycle.now, NEVER]
        self._open = [self._all] * 2
        """The nodes that are not reserved in each slot, from its time until the next."""
        self._always_lapse = {NEVER, *reservation_ends(cycle)}
        for time in self._always_lapse:
            self._split(time)
        self._span, self._open_in_span = (0, 0), 0
        """The last question to `open_between`, which like jobs repeat. `close` keeps it right."""

    def close(self, nodes: int, start: int, end: int) -> None:
        slots, others = self._open, self._all ^ nodes
        for slot in range(self._split(start), self._split(end)):
            slots[slot] &= others
        if start < self._span[1] and self._span[0] < end:
            self._open_in_span &= others

    def _split(self, time: int) -> int:
        slot = bisect_left(self.times, time)
        if self.times[slot] != time:
            self.times.insert(slot, time)
            self._open.insert(slot, self._open[slot - 1])
        return slot

    def open_between(self, start: int, end: int) -> int:
        if self._span != (start, end):
            self._span, self._open_in_span = (start, end), self.staying_open(self._all, start, end)
        return self._open_in_span

    def staying_open(self, nodes: int, start: int, end: int) -> int:
        first, last = bisect_right(self.times, start) - 1, bisect_left(self.times, end)
        return reduce(and_, self._open[first:last], nodes)

    def first_closed(self, nodes: int) -> int:
        slots = zip(self.times, self._open, strict=True)
        return next((time for time, still in slots if nodes & still != nodes), NEVER)

    def first_chance(
        self,
        future: Future,
        fit: Fit,
        candidates: Candidates,
        duration: int,
        time: int,
        before: int,
        touching: int = 0,
    ) -> int:
        """From a time on, when enough nodes are both ready and open for a whole run.

        If that is not `before` some time, it is only a lower bound. With `touching`, it may
        pass over the slots in which none of those nodes would be among them.
        """
        times, least, timed = self.times, fit.nodes, callable(candidates)
        reach = self._all if callable(candidates) else candidates
        while time < before:
            slot = bisect_right(times, time) - 1
            end = bisect_left(times, time + duration, slot)
            # A run from a later one of these slots still needs its nodes in all that follow.
            staying = list(accumulate(self._open[slot:end][::-1], and_, initial=reach))
            start = time
            for nodes in staying[:0:-1]:
                slot += 1
                following = times[slot]
                if nodes and nodes.bit_count() >= least:
                    if callable(candidates):
                        nodes &= candidates(time)
                    if not touching or (
                        nodes & touching and fit.ready.first_of(nodes & touching) < following
                    ):
                        time = future.soonest(fit, nodes, time, following)
                        if time < following:
                            if time == start or (time + duration <= times[end] and not timed):
                                return time
                            break
                if (time := following) >= before:
                    break
        return time

    def stretch(self, candidates: Candidates, since: int, time: int) -> tuple[int, int]:
        """The lapses of reservations on a job's nodes around a time, no earlier than `since`."""
        times, slots, always = self.times, self._open, self._always_lapse
        first = last = bisect_right(times, time) - 1
        while times[first] > since and times[first] not in always:
            nodes = candidates(times[first - 1]) if callable(candidates) else candidates
            if nodes & slots[first] & ~slots[first - 1]:
                break
            first -= 1
        nodes = candidates(time) if callable(candidates) else candidates
        while times[last + 1] not in always and not nodes & slots[last + 1] & ~slots[last]:
            last += 1
        return max(times[first], since), times[last + 1]
