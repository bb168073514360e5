"""The running jobs' parts of one node."""

from rota.api import ImaginedFree, Placement
from rota_sched.common import ALREADY, NEVER
from rota_sched.planning.needs import count_gpus


class Part:
    """What a job holds on the node at one position of its placement, and until when."""

    def __init__(self, placement: Placement, at: int) -> None:
        self._whole, self._at, self._own = (
            placement,
            at,
            None if placement.nodes[1:2] else placement,
        )
        self.node, self.cpus = placement.nodes[at], placement.held_cpus[at]
        self.memory = placement.memory[at] if placement.memory else 0
        self.gpus = count_gpus(placement.gres[at]) if placement.gres else 0
        self.end = NEVER
        self.shown = False
        """Whether the future's imagined state has it."""

    def placement(self) -> Placement:
        if self._own is None:
            p, at = self._whole, slice(self._at, self._at + 1)
            self._own = Placement(
                *(p.nodes[at], p.cpus[at], p.tasks[at], p.memory[at], p.gres[at], (), p.shared),
                *(p.held_cpus[at], p.devices[at], p.reservation),
            )
        return self._own


def parts_of(placement: Placement) -> list[Part]:
    return [Part(placement, at) for at in range(len(placement.nodes))]


class Occupancy:
    def __init__(self, cpus: int, memory: int, gpus: int) -> None:
        self.size = cpus
        self.cpus, self.memory, self.gpus = cpus, memory, gpus
        """What is free now."""
        self.parts: list[Part] = []
        """In the order of their ends."""
        self.idle_from = ALREADY
        self._shown_from = self._shown_until = 0
        """The times for which the imagined state is right."""

    def add(self, part: Part) -> None:
        parts, at = self.parts, len(self.parts)
        while at:
            before = parts[at - 1]
            if before.end <= part.end:
                break
            at -= 1
        parts.insert(at, part)
        self._count(part, -1)

    def remove(self, part: Part) -> None:
        parts, at = self.parts, 0
        while parts[at] is not part:
            at += 1
        del parts[at]
        self._count(part, 1)

    def _count(self, part: Part, sign: int) -> None:
        self.cpus += sign * part.cpus
        self.memory += sign * part.memory
        self.gpus += sign * part.gpus
        self.idle_from = self.parts[-1].end if self.parts else ALREADY
        self._shown_until = ALREADY

    def ready(self, cpus: int, memory: int, gpus: int) -> int:
        """From when so much is free."""
        cpus, memory, gpus = cpus - self.cpus, memory - self.memory, gpus - self.gpus
        if cpus <= 0 and memory <= 0 and gpus <= 0:
            return ALREADY
        for part in self.parts:
            cpus, memory, gpus = cpus - part.cpus, memory - part.memory, gpus - part.gpus
            if cpus <= 0 and memory <= 0 and gpus <= 0:
                return part.end
        return NEVER

    def cpus_at(self, time: int) -> int:
        cpus = self.cpus
        for part in self.parts:
            if part.end > time:
                break
            cpus += part.cpus
        return cpus

    def last_end(self, until: int) -> int:
        if self.idle_from <= until:
            return self.idle_from
        last = ALREADY
        for part in self.parts:
            if part.end > until:
                break
            last = part.end
        return last

    def show(self, time: int, state: ImaginedFree) -> None:
        """Make the node in the future's imagined state what it will be at a time."""
        if self._shown_from <= time < self._shown_until:
            return
        self._shown_from, self._shown_until = ALREADY, NEVER
        for part in self.parts:
            if part.end <= time:
                self._shown_from = part.end
                if part.shown:
                    state.release(part.placement())
            else:
                self._shown_until = min(self._shown_until, part.end)
                if not part.shown:
                    state.take(part.placement())
            part.shown = part.end > time
