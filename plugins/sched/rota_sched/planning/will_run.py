"""Slurm's will-run test: when and where the ends of running jobs make room for a job.

It lets them end a window at a time, and selects nodes only at the close of a window. So a job may
be planned on nodes that fit it well, although others come free a little sooner.
"""

from bisect import bisect_right

from rota.api import Cycle, Job, NodeSet, Placement
from rota_sched.common import NEVER
from rota_sched.planning.future import Future

FIRST_WINDOW = 30


def window_close(first_end: int, time: int, linear: int) -> int:
    """The close of the first window that reaches a time. They double, or grow by `linear`."""
    opens = first_end - first_end % FIRST_WINDOW + FIRST_WINDOW
    width = max(time - opens, FIRST_WINDOW)
    if linear:
        return opens + width + (FIRST_WINDOW - width) % linear
    return opens + (FIRST_WINDOW << ((width - 1) // FIRST_WINDOW).bit_length())


class WillRun:
    """The tests of like jobs in turn, while no job starts. Sets of nodes are plain integers."""

    __slots__ = ("_bounds", "_cycle", "_future", "_linear", "alike", "fit", "job")

    def __init__(self, cycle: Cycle, future: Future, job: Job, linear: int) -> None:
        self._cycle, self._future, self.job, self._linear = cycle, future, job, linear
        self.fit = future.fit(job)
        self.alike = True
        """Whether all that was refused would be refused to any job of its kind."""
        self._bounds: dict[int, tuple[int, int]] = {}
        """By the time of a test: when it first had room, and its first end. A later test from the
        same time has a subset of its nodes, so it looks no earlier."""

    def test(self, nodes: int, time: int, before: int, until: int) -> tuple[int, int] | None:
        """The job's start and its choice of these nodes, if it starts from one time before another.

        Jobs that end after `until` are taken to run on.
        """
        future = self._future
        soonest, first = self._bounds.get(time) or (time, time + 1)
        soonest = future.soonest(self.fit, nodes, soonest, before)
        if soonest >= before:
            return None
        # A job that could start now would not be asking.
        if soonest == time > self._cycle.now and (chosen := self._select(nodes, time)):
            return time, chosen
        busy, until = future.busy_at(time, nodes), min(until, NEVER - 1)
        first = future.first_end(busy, first - 1)
        self._bounds[time] = soonest, first
        while soonest < before and first <= until:
            if (reached := self._window(busy, first, soonest, until)) < soonest:
                break
            if chosen := self._select(nodes, reached):
                start = max(future.last_end(chosen & busy, reached), first)
                return (start, chosen) if start < before else None
            soonest = future.soonest(self.fit, nodes, reached + 1, before)
        return None

    def _window(self, nodes: int, first: int, time: int, until: int) -> int:
        """The last end on these nodes in the first window that takes in one from a time on.

        Slurm sees that a window is full only after one of them. So where the last job in it ran
        on other nodes, it takes in one more.
        """
        future, everywhere, following = self._future, self._future.ends, first
        if first < time:
            passed = bisect_right(everywhere, future.last_end(nodes, time - 1))
            following = everywhere[min(passed, len(everywhere) - 1)]
        close = window_close(first, following, self._linear)
        reached = future.first_end(nodes, everywhere[bisect_right(everywhere, close) - 1] - 1)
        return reached if reached <= until else future.last_end(nodes, until)

    def _select(self, nodes: int, time: int) -> int:
        among = nodes & self.fit.ready.by(time)
        answer = self._cycle.place(self.job, self._future.state_at(time, among), NodeSet(among))
        if isinstance(answer, Placement):
            return int(answer.node_set)
        self.alike = self.alike and answer.alike
        return 0
