"""Answers that are kept, since each backfill pass asks much of what the last one asked."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import itemgetter
from typing import Any

from rota.api import Floats, Free, NodeSet
from rota_select.demand import Demand

ANSWERS = 4096
_MOST_NODES = 32
"""Beyond this many busy nodes a question is seldom repeated, and slow to recognise."""


def question(demand: Demand, among: NodeSet, free: Free, scores: Floats | None) -> Hashable | None:
    """All that decides where a job goes, if that is quick to tell."""
    bits = int(among)
    if scores is not None:
        if bits.bit_count() > _MOST_NODES:
            return None
        return question(demand, among, free, None), _reader(bits)(scores.data)
    by_gres = demand.hardware.gres_names and (demand.gres_needs or demand.whole)
    busy = bits if by_gres else bits ^ bits & int(free.idle)
    if not busy:
        return demand, bits
    if busy.bit_count() > _MOST_NODES:
        return None
    read = _reader(busy)
    gres = tuple(map(read, free.gres.values())) if by_gres else ()
    memory = demand.rules.memory and read(free.memory)
    shared = demand.shape.share > 1 and read(free.shared)
    return demand, bits, busy, read(free.cpus), memory, gres, shared


@lru_cache(ANSWERS)
def _reader(nodes: int) -> Callable[[Any], Hashable]:
    return itemgetter(*NodeSet(nodes))
