"""GPUs that are also handed out in shards, or as MPS. Each is used whole or in parts, not both.

Counts cannot say which GPU the free shards are on, so on such nodes each GPU is kept track of.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rota.model.arrays import Ints
from rota.model.cluster import Node, Nodes

PARTS = ("shard", "mps")
"""The generic resources that are parts of a GPU."""
WHOLE = 2**50
"""In place of a count of shards: the GPU itself."""
MOST_GPUS = 1024
"""On a node that claims more, shards are a count like any other."""

GpuShares = Mapping[int, int]
"""How many shards, or WHOLE, by a GPU's place in `gpus_of`."""


class Gpu(NamedTuple):
    name: str
    """Such as `gpu:a100`."""
    part: str = ""
    """The name of its shards, such as `shard`."""
    shards: int = 0


def is_split(node: Node) -> bool:
    kinds = {name.partition(":")[0] for name in node.gres}
    return "gpu" in kinds and not kinds.isdisjoint(PARTS) and node.gres_count("gpu") <= MOST_GPUS


def gpus_of(node: Node) -> list[Gpu]:
    """In the order of `Gres=`. Shards are spread evenly, unless gres.conf has placed them."""
    kinds = {name: name.partition(":") for name in node.gres}
    gpus = [Gpu(name) for name, n in node.gres.items() if kinds[name][0] == "gpu" for _ in range(n)]
    parts = [name for part in PARTS for name in node.gres if kinds[name][0] == part]
    for name in sorted(parts, key=lambda name: ":" not in name):
        bare = [at for at, gpu in enumerate(gpus) if not gpu.part]
        places = [at for at in bare if gpus[at].name == f"gpu:{kinds[name][2]}"] or bare
        each, more = divmod(node.gres[name], len(places) or 1)
        counts = [each + (turn < more) for turn in range(len(places))]
        if len(node.shards) == len(gpus) and sum(node.shards[at] for at in places) == sum(counts):
            counts = [node.shards[at] for at in places]
        for at, count in zip(places, counts, strict=True):
            gpus[at] = Gpu(gpus[at].name, name, count)
    return gpus


def most_on_one_gpu(node: Node, name: str) -> int:
    """A job's shards lie on one GPU. Without GPUs, they are a count like any other."""
    if not is_split(node):
        return node.gres_count(name)
    counts = [g.shards for g in gpus_of(node) if name in (g.part, g.part.partition(":")[0])]
    return max(counts) if counts else node.gres_count(name)


@dataclass(slots=True)
class SplitGpus:
    """How much is held of each GPU, on the nodes that have shards."""

    gpus: Mapping[int, list[Gpu]]
    most: Mapping[str, Ints]
    """For each name of shards, the most that one GPU of each node has."""
    used: dict[int, tuple[int, ...]]
    """Only for nodes on which something is held."""

    @classmethod
    def of(cls, nodes: Nodes) -> "SplitGpus | None":
        if not any(nodes.gres(part).any() for part in PARTS):
            return None
        gpus = {at: gpus_of(node) for at, node in enumerate(nodes) if is_split(node)}
        names = {gpu.part for on_node in gpus.values() for gpu in on_node if gpu.part}
        most = {name: np.array([most_on_one_gpu(node, name) for node in nodes]) for name in names}
        return cls(gpus, most, {})

    def copy(self) -> "SplitGpus":
        return SplitGpus(self.gpus, self.most, self.used.copy())

    def used_on(self, node: int) -> tuple[int, ...]:
        return self.used.get(node) or (0,) * len(self.gpus[node])

    def add(self, node: int, held: GpuShares, sign: int) -> None:
        """Give back, or with a sign of -1 take."""
        if node in self.gpus:
            used = tuple(n - sign * held.get(at, 0) for at, n in enumerate(self.used_on(node)))
            self.used[node] = used
            if not any(used):
                del self.used[node]

    def restrict(self, other: "SplitGpus") -> None:
        for node, used in other.used.items():
            self.used[node] = tuple(map(max, used, self.used_on(node)))

    def room(self, node: int, whole: bool) -> dict[str, int]:
        """The most that one job could get under each name, by whether it takes `whole` nodes."""
        room: dict[str, int] = {}
        for gpu, used in zip(self.gpus[node], self.used_on(node), strict=True):
            room[gpu.name] = room.get(gpu.name, 0) + (not used)
            if gpu.part and whole:
                room[gpu.part] = room.get(gpu.part, 0) + gpu.shards * (not used)
            elif gpu.part:
                room[gpu.part] = max(room.get(gpu.part, 0), gpu.shards - used)
        return room

    def is_free(self, node: int, held: GpuShares) -> bool:
        gpus, used = self.gpus[node], self.used_on(node)
        return all(
            not used[at] if n == WHOLE else used[at] + n <= gpus[at].shards
            for at, n in held.items()
            if at < len(gpus)
        )

    def choose(self, node: int, gres: Mapping[str, int]) -> GpuShares:
        """The first free GPUs, or for shards the fullest with room, so that others stay whole.

        Where there is no room it takes the least used, which `is_free` then refuses.
        """
        gpus, used = self.gpus[node], self.used_on(node)
        held: dict[int, int] = {}
        for name, count in gres.items():
            places = [at for at, gpu in enumerate(gpus) if gpu.name == name]
            held |= dict.fromkeys(sorted(places, key=used.__getitem__)[:count], WHOLE)
        if held:  # any shards that it has too are those of its own GPUs
            return held
        for name, count in gres.items():
            left = {at: gpu.shards - used[at] for at, gpu in enumerate(gpus) if gpu.part == name}
            fitting = [at for at in left if left[at] >= count]
            if fitting:
                held[max(fitting, key=used.__getitem__)] = count
            elif left:
                held[max(left, key=left.__getitem__)] = count
        return held
