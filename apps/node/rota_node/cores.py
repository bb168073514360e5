"""Which cores each job on a real node has.

The engine only counts CPUs. So a job that resumes may find its cores taken while others are idle,
and jobs that share CPUs may be left on the same ones. Such a job is moved.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rota_node import topology
from rota_node.messages import NodeCpus
from rota_node.spool import Key
from rota_node.topology import Slot

_SUSPENDED = 1e-3
"""The load of a suspended job: its cores go last, so that it can often resume where it was."""


def slots_of(node: NodeCpus, threads: Sequence[Slot]) -> tuple[list[Slot], list[Slot]]:
    """All of the host's slots, and those that are not kept for the system."""
    cores = topology.whole_cores(threads)
    slots = cores if node["per_core"] == 1 and node["count"] <= len(cores) else list(threads)
    kept = {slots[place].core for place in node["reserved"] if place < len(slots)}
    return slots, [slot for slot in slots if slot.core not in kept] or slots


@dataclass(slots=True)
class Holding:
    slots: list[Slot]
    near: list[list[int]]
    """The CPUs near each of its GPUs."""
    suspended: bool = False
    revision: int = 0


class Cores(dict[Key, Holding]):
    def __init__(self) -> None:
        self.offered: list[Slot] = []

    def _load(self, without: Key | None = None) -> list[float]:
        load: dict[int, float] = {}
        for key, holding in self.items():
            for cpu in topology.cpus_of(holding.slots) if key != without else ():
                load[cpu] = load.get(cpu, 0) + (_SUSPENDED if holding.suspended else 1)
        return [load.get(slot.cpus[0], 0) for slot in self.offered]

    def take(self, key: Key, count: int, near: list[list[int]]) -> Holding:
        places = topology.choose(self.offered, count, self._load(), list(map(set, near)))
        holding = self[key] = Holding([self.offered[place] for place in places], near)
        return holding

    def settle(self) -> Iterator[Key]:
        """Move running jobs off cores that they need not share, the latest first. Yields them."""
        for key, holding in reversed(self.items()):
            running = Counter(s for each in self.values() if not each.suspended for s in each.slots)
            least = min((running[slot] for slot in self.offered), default=0)
            if max(running.values(), default=0) <= least + 1:
                return
            if not holding.suspended and self._move(key, holding):
                yield key

    def _move(self, key: Key, holding: Holding) -> bool:
        own = set(holding.slots)
        if not own.issubset(self.offered):  # the node's declaration has changed under it
            return False
        others = dict(zip(self.offered, map(int, self._load(without=key)), strict=True))
        load = [n + 0.5 * (slot not in own) for slot, n in others.items()]
        places = topology.choose(self.offered, len(own), load, list(map(set, holding.near)))
        new = [self.offered[place] for place in places]
        if sum(others[slot] for slot in new) >= sum(others[slot] for slot in own):
            return False
        fresh = (slot for slot in new if slot not in own)
        holding.slots = [slot if slot in new else next(fresh) for slot in holding.slots]
        return True
