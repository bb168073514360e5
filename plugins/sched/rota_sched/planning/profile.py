"""What one node has free over time."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from rota.api import Placement
from rota_sched.common import NEVER


class Need(NamedTuple):
    """What a job is sure to need on each of its nodes."""

    cpus: int
    memory: int
    gpus: int
    whole: bool = False
    """All of the node's CPUs."""


Part = tuple[int, int, int, Placement]
"""The CPUs, memory and GPUs that a job holds on one node, and the same as a placement."""


def count_gpus(gres: Mapping[str, int]) -> int:
    return sum(n for name, n in gres.items() if name.partition(":")[0] == "gpu")


def parts_of(placement: Placement) -> list[Part]:
    """A placement, node by node."""
    each, p = [placement], placement
    if len(p.nodes) > 1:
        each = [
            Placement(
                *(p.nodes[at], p.cpus[at], p.tasks[at], p.memory[at], p.gres[at], (), p.shared),
                *(p.held_cpus[at], p.devices[at], p.reservation),
            )
            for at in map(slice, range(len(p.nodes)), count(1))
        ]
    return [
        (p.held_cpus[0], p.memory[0] if p.memory else 0, count_gpus(p.gres[0]) if p.gres else 0, p)
        for p in each
    ]


@dataclass(slots=True)
class Profile:
    """Step functions: each column has what is free from each of the times until the next."""

    size: int
    """The CPUs that the node has."""
    times: list[int]
    cpus: list[int]
    memory: list[int]
    gpus: list[int]

    def copy(self) -> "Profile":
        return Profile(self.size, self.times[:], self.cpus[:], self.memory[:], self.gpus[:])

    def split(self, time: int) -> int:
        """Add a step from a time on, after any others from then, and give its position."""
        step = bisect_right(self.times, time)
        self.times.insert(step, time)
        for column in self.cpus, self.memory, self.gpus:
            column.insert(step, column[step - 1])
        return step

    def add(self, first: int, end: int, part: Part, sign: int) -> None:
        """To the steps from one position to before another."""
        cpus, memory, gpus, _ = part
        for step in range(first, end):
            self.cpus[step] += sign * cpus
            self.memory[step] += sign * memory
            self.gpus[step] += sign * gpus

    def take(self, start: int, end: int, part: Part) -> None:
        first, last = self._step_at(start), self._step_at(end)
        self.add(first, last, part, -1)

    def _step_at(self, time: int) -> int:
        step = bisect_right(self.times, time) - 1
        return step if self.times[step] == time else self.split(time)

    def ready(self, need: Need) -> int:
        """From when a need is met, in a profile that only rises."""
        cpus, memory, gpus, whole = need
        step = bisect_left(
            self.memory, memory, bisect_left(self.cpus, self.size if whole else cpus)
        )
        if gpus:
            step = bisect_left(self.gpus, gpus, step)
        return self.times[step] if step < len(self.times) else NEVER

    def earliest(self, need: Need, duration: int, time: int) -> tuple[int, int]:
        """From a time on, when a need is first met for a duration, and the CPUs that stay free."""
        least_cpus, least_memory, least_gpus, whole = need
        times, cpus, memory, gpus = self.times, self.cpus, self.memory, self.gpus
        least_cpus, spare, last = self.size if whole else least_cpus, self.size, len(times) - 1
        for step in range(bisect_right(times, time) - 1, last + 1):
            until = times[step + 1] if step < last else NEVER
            if (
                cpus[step] >= least_cpus
                and memory[step] >= least_memory
                and gpus[step] >= least_gpus
            ):
                if cpus[step] < spare:
                    spare = cpus[step]
                if until >= time + duration:
                    return time, spare
            else:
                time, spare = until, self.size
        return NEVER, 0
