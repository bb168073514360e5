"""What one node has free over time, with reservations."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from rota_sched.common import ALREADY, NEVER
from rota_sched.planning.needs import Need
from rota_sched.planning.occupancy import Occupancy, Part


@dataclass(slots=True)
class Profile:
    """Step functions: each column has what is free from each of the times until the next."""

    size: int
    """The CPUs that the node has."""
    times: list[int]
    cpus: list[int]
    memory: list[int]
    gpus: list[int]

    @classmethod
    def of(cls, node: Occupancy) -> "Profile":
        parts = node.parts
        return cls(
            node.size,
            [ALREADY, *[part.end for part in parts]],
            list(accumulate([part.cpus for part in parts], initial=node.cpus)),
            list(accumulate([part.memory for part in parts], initial=node.memory)),
            list(accumulate([part.gpus for part in parts], initial=node.gpus)),
        )

    def take(self, start: int, end: int, part: Part) -> None:
        cpus, memory, gpus = part.cpus, part.memory, part.gpus
        for step in range(self._step_at(start), self._step_at(end)):
            self.cpus[step] -= cpus
            self.memory[step] -= memory
            self.gpus[step] -= gpus

    def _step_at(self, time: int) -> int:
        step = bisect_right(self.times, time)
        if self.times[step - 1] == time:
            return step - 1
        self.times.insert(step, time)
        for column in self.cpus, self.memory, self.gpus:
            column.insert(step, column[step - 1])
        return step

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
