"""Slurm's will-run test: when and where the ends of running jobs make room for a job.

It lets them end a window at a time, and selects nodes only at the close of a window. So a job may
be planned on nodes that fit it well, although others come free a little sooner.
"""

from rota.api import Cycle, Job, NodeSet, Placement
from rota_sched.common import NEVER
from rota_sched.planning.future import Fit, Future
from rota_sched.planning.nodes import Nodes

FIRST_WINDOW = 30


def window_close(first_end: int, time: int, linear: int) -> int:
    """The close of the first window that reaches a time. They double, or grow by `linear`."""
    opens = first_end - first_end % FIRST_WINDOW + FIRST_WINDOW
    width = max(time - opens, FIRST_WINDOW)
    if linear:
        return opens + width + (FIRST_WINDOW - width) % linear
    doubled = FIRST_WINDOW
    while doubled < width:
        doubled *= 2
    return opens + doubled


class WillRun:
    _job: Job
    _future: Future
    fit: Fit

    def __init__(self, cycle: Cycle, linear: int) -> None:
        self._cycle, self._linear, self._now = cycle, linear, cycle.now
        self.chosen = Nodes(len(cycle.free.cluster.nodes))
        """The job's nodes, after a test that found a start."""
        self._among = self.chosen.copy()
        self.alike = True
        """Whether all that the job was refused would be refused to any of its kind."""

    def turn_to(self, job: Job, future: Future) -> None:
        self._job, self._future, self.fit, self.alike = job, future, future.fit(job), True

    def test(self, nodes: Nodes, time: int, before: int, until: int) -> int:
        """When the job could start on some of these nodes, from one time before another, or NEVER.

        Jobs that end after `until` are taken to run on.
        """
        future = self._future
        soonest = future.soonest(self.fit, nodes, time, before)
        if soonest >= before:
            return NEVER
        # A job that could start now would not be asking.
        if soonest == time > self._now and self._select(nodes, time):
            return time
        first = future.first_end(nodes, time, until)
        while soonest < before and first < NEVER:
            reached = self._window(nodes, first, soonest, until)
            if reached < soonest:
                break
            if self._select(nodes, reached):
                start = max(future.settled_from(self.chosen, reached), first)
                return start if start < before else NEVER
            soonest = future.soonest(self.fit, nodes, reached + 1, before)
        return NEVER

    def _window(self, nodes: Nodes, first: int, time: int, until: int) -> int:
        """The last end on these nodes in the first window that takes in one from a time on.

        Slurm sees that a window is full only after one of them. So where the last job in it ran
        on other nodes, it takes in one more.
        """
        future, following = self._future, first
        if first < time:
            passed = future.ended_by(future.last_end(nodes, first, time - 1))
            following = future.end_at(min(passed, len(future.ending) - 1))
        close = window_close(first, following, self._linear)
        reached = future.first_end(nodes, future.end_at(future.ended_by(close) - 1) - 1, until)
        return reached if reached < NEVER else future.last_end(nodes, first, until)

    def _select(self, nodes: Nodes, time: int) -> bool:
        among, ready = self._among, self.fit.ready
        among.become(ready.now)
        ready.gain(among, 0, time)
        among.keep(nodes)
        state = self._future.state_at(time, among)
        answer = self._cycle.place(self._job, state, NodeSet(int(among)))
        if not isinstance(answer, Placement):
            self.alike = self.alike and answer.alike
            return False
        self.chosen.load(int(answer.node_set))
        return True
