"""What each node seems to offer a job, by which topologies choose their parts."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter

import numpy as np

from rota.api import Bools, Free, Ints, NodeSet, Shape


def offers(shape: Shape, among: NodeSet, state: Free) -> list[Ints | Bools]:
    """An estimate, by node, of the CPUs that suit, whether it suits and, if asked for, its GPUs."""
    hardware = state.cluster.nodes
    cpus, memory = np.asarray(state.cpus), np.asarray(state.memory)
    suits = among.mask(len(hardware))
    if shape.exclusive:
        suits = suits & (cpus == hardware.cpus)
    elif shape.memory_per_cpu:
        # Where memory is not tracked none is ever taken, and then it sets no limit.
        cpus = np.minimum(
            cpus, memory // shape.memory_per_cpu, out=cpus.copy(), where=memory < hardware.memory
        )
    suits = suits & (cpus >= shape.min_free_cpus)
    if shape.memory is not None:
        suits &= memory >= (shape.memory or hardware.memory)
    gpus = []
    for gres in shape.gres:
        if columns := _columns(gres.name, state.gres):
            free = np.sum(columns, axis=0)
            suits &= free >= (1 if gres.per == "job" else gres.count)
            gpus += [free] if gres.name.partition(":")[0] == "gpu" else []
    if shape.tasks_per_node:
        cpus = np.minimum(cpus, shape.min_cpus)
    elif shape.cpus_per_task > 1:
        cpus = cpus // shape.cpus_per_task * shape.cpus_per_task
    return [cpus * suits, suits, *([np.sum(gpus, axis=0) * suits] if gpus else [])]


def basis_of_offers(shape: Shape, among: NodeSet, state: Free) -> Hashable:
    """Equal only if the `offers` are, on one cluster. `among` must not be empty."""
    read = _reader(int(among))
    gres = tuple(map(read, state.gres.values())) if shape.gres else ()
    return shape, int(among), read(state.cpus), read(state.memory), gres


@lru_cache(256)
def _reader(nodes: int) -> Callable[[Sequence[int]], Hashable]:
    return itemgetter(*NodeSet(nodes))


def _columns(name: str, gres: Mapping[str, Sequence[int]]) -> list[Sequence[int]]:
    return [column for own, column in gres.items() if name in (own, own.partition(":")[0])]
