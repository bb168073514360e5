"""Slurm's kind of plan: a reservation closes whole nodes, in slots of `bf_resolution`.

Sets of nodes are plain integers here, since the search does little else than combine them.
"""

from bisect import bisect_left, bisect_right
from functools import cached_property, reduce
from itertools import accumulate
from operator import or_

import numpy as np

from rota.api import Cycle, Job, NodeSet, Placement, Wait
from rota_sched.outlook import Outlook
from rota_sched.plan import RESERVED, RESERVED_FROM_ALL, reserved_until
from rota_sched.profile import Profile

_NEVER = 2**62


class NodePlan:
    def __init__(self, cycle: Cycle, resolution: int) -> None:
        self._cycle, self._resolution = cycle, resolution
        self._times = [cycle.now, _NEVER]
        self._closed = [0, 0]
        """The nodes that are reserved from each time until the next."""
        self._timed = bool(cycle.reservations)
        for time in reserved_until(cycle):
            self._split(time)
        self._licenses: dict[str, Profile] = {}
        self._not_before: dict[int, int] = {}
        """For each kind, the start of its last job. Reservations only grow, so none is sooner."""

    @cached_property
    def _outlook(self) -> Outlook:
        return Outlook(self._cycle)

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        cycle = self._cycle
        closed = reduce(or_, self._closed[: bisect_left(self._times, cycle.now + duration)])
        nodes = NodeSet(int(cycle.candidates(job, time_limit=duration)) & ~closed)
        if not nodes or not self._licensed(job, cycle.now, duration):
            return RESERVED_FROM_ALL
        answer = cycle.place(job, None, nodes)
        if isinstance(answer, Wait):
            return RESERVED_FROM_ALL if answer.alike else RESERVED
        return answer

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        bits = int(placement.node_set)
        ends = [
            time for time, closed in zip(self._times, self._closed, strict=True) if closed & bits
        ]
        ends += [self._profile(name).room(count) or _NEVER for name, count in job.shape.licenses]
        return max(min(job.time_limit, min(ends, default=_NEVER) - self._cycle.now), least)

    def started(self, job: Job, placement: Placement) -> None:
        if "_outlook" in vars(self):
            self._outlook.started(job)
        for name, count in job.shape.licenses:
            self._profile(name).take(self._cycle.now, job.due, count)

    def reserve(self, job: Job, duration: int, horizon: int) -> int | None:
        found = self._earliest(job, duration)
        if found is None:
            return None
        start, placement = found
        if start <= horizon:
            resolution, end = self._resolution, start + duration
            first = start - start % resolution
            last = max(end - end % resolution, first + resolution)
            bits, closed = int(placement.node_set), self._closed
            for slot in range(self._split(max(first, self._cycle.now)), self._split(last)):
                closed[slot] |= bits
            for name, count in job.shape.licenses:
                self._profile(name).take(start, end, count)
                self._split(end)
        return start

    def _earliest(self, job: Job, duration: int) -> tuple[int, Placement] | None:
        """Sweep through the times at which a node gains room or a reservation lapses."""
        cycle, outlook, shape = self._cycle, self._outlook, job.shape
        times, closed = self._times, self._closed
        time = self._not_before.get(job.kind, cycle.now)
        ready, ready_times, ready_nodes = outlook.readiness(job, cycle.alone(job))
        gained = int(ready_times.searchsorted(time, "right"))
        if gained:
            ready |= int(NodeSet.of(ready_nodes[:gained].tolist()))
        gain_times, gain_nodes = ready_times.data, ready_nodes.data
        candidates, required = int(cycle.candidates(job)), int(shape.required)
        alike, hopeless = True, time == cycle.now

        # The union over the sliding window is that of `early[slot - base]` and `late`.
        slot = end = base = split = bisect_right(times, time) - 1
        early: list[int] = []
        late = 0
        while time < _NEVER:
            if slot >= split:
                base, split = slot, bisect_left(times, time + duration, slot)
                early = list(accumulate(reversed(closed[base:split]), or_))[::-1]
                end, late = split, 0
            while times[end] < time + duration:
                late |= closed[end]
                end += 1
            if self._timed:
                candidates = int(cycle.candidates(job, time, duration))
            bits = candidates & ready & ~(early[slot - base] | late)

            following = times[slot + 1]
            if bits and bits.bit_count() >= shape.min_nodes and bits & required == required:
                missing = 1
                if not hopeless:
                    answer, missing = self._attempt(job, time, duration, NodeSet(bits))
                    if isinstance(answer, Placement):
                        if alike:
                            self._not_before[job.kind] = time
                        return time, answer
                    alike = alike and answer.alike
                following = min(following, outlook.next_end(time, missing) or _NEVER)
            if gained < len(gain_times):
                following = min(following, gain_times[gained])
            time, hopeless = following, False
            while gained < len(gain_times) and gain_times[gained] <= time:
                ready |= 1 << gain_nodes[gained]
                gained += 1
            if time == times[slot + 1]:
                slot += 1
        return None

    def _attempt(
        self, job: Job, time: int, duration: int, nodes: NodeSet
    ) -> tuple[Placement | Wait, int]:
        """Ask the selector about a time. On failure, also say how many CPUs are lacking."""
        if not self._licensed(job, time, duration):
            return RESERVED_FROM_ALL, 1
        future = self._outlook.state_at(time, nodes, bool(job.shape.licenses))
        answer = self._cycle.place(job, future, nodes)
        if isinstance(answer, Placement) or job.shape.share > 1:
            return answer, 1
        cpus = np.asarray(future.cpus)
        return answer, job.shape.cpus - int(np.maximum(cpus[nodes.mask(len(cpus))], 0).sum())

    def _licensed(self, job: Job, start: int, duration: int) -> bool:
        return all(
            self._profile(name).least(start, start + duration) >= count
            for name, count in job.shape.licenses
        )

    def _profile(self, name: str) -> Profile:
        if name not in self._licenses:
            cycle = self._cycle
            returns = [
                (j.due, n) for j in cycle.running for held, n in j.shape.licenses if held == name
            ]
            self._licenses[name] = Profile(cycle.now, cycle.free.licenses[name], returns)
        return self._licenses[name]

    def _split(self, time: int) -> int:
        slot = bisect_left(self._times, time)
        if self._times[slot] != time:
            self._times.insert(slot, time)
            self._closed.insert(slot, self._closed[slot - 1])
        return slot
