"""Where each job is drawn. The cluster's CPUs, in the order of its nodes, are the vertical axis.

The engine counts CPUs and does not number them, so within a node the places are made up here.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from rota.api import Ints
from rota_replay.table import JobTable

Span = tuple[int, int]


def rectangles(table: JobTable, node_cpus: Sequence[int]) -> Ints:
    """Three columns: a row of the table, the first CPU, and how many."""
    rows = np.flatnonzero(table.started & (table.end > table.start) & (table.end > table.first))
    bottoms = [0, *accumulate(node_cpus)]
    free = [[(low, low + cpus)] for low, cpus in zip(bottoms, node_cpus, strict=False)]
    held: dict[int, list[tuple[int, Span]]] = {}
    cells = array("q")
    # At one instant, ends come before starts.
    moments = np.concatenate([2 * table.end[rows], 2 * table.start[rows] + 1])
    for event in np.concatenate([~rows, rows])[moments.argsort(kind="stable")].tolist():
        if event < 0:
            for node, span in held.pop(~event, ()):
                _give_back(free[node], span)
            continue
        placement = table.jobs[event].placement
        assert placement is not None
        top = -1
        for node, cpus in zip(placement.nodes, placement.cpus, strict=True):
            spans = _take(free[node], cpus) if cpus < node_cpus[node] else None
            if spans:
                held.setdefault(event, []).extend([(node, span) for span in spans])
            # A job that shares its CPUs, or runs beside a suspended one, is drawn over the others.
            for low, high in spans or [(bottoms[node], bottoms[node] + min(cpus, node_cpus[node]))]:
                if low == top:
                    cells[-1] += high - low
                else:
                    cells.extend((event, low, high - low))
                top = high
    return np.asarray(cells).reshape(-1, 3).T


def _take(free: list[Span], wanted: int) -> list[Span] | None:
    """One span if any is wide enough, or else the widest ones. None if they are too few."""
    for position, (low, high) in enumerate(free):
        if high - low >= wanted:
            free[position : position + 1] = [(low + wanted, high)] * (high - low > wanted)
            return [(low, low + wanted)]
    if sum(high - low for low, high in free) < wanted:
        return None
    taken = []
    for low, high in sorted(free, key=lambda span: span[0] - span[1]):
        position, width = bisect_left(free, (low, high)), min(high - low, wanted)
        free[position : position + 1] = [(low + width, high)] * (high - low > width)
        taken.append((low, low + width))
        if not (wanted := wanted - width):
            break
    return sorted(taken)


def _give_back(free: list[Span], span: Span) -> None:
    low, high = span
    first = last = bisect_left(free, span)
    if last < len(free) and free[last][0] == high:
        high, last = free[last][1], last + 1
    if first and free[first - 1][1] == low:
        first -= 1
        low = free[first][0]
    free[first:last] = [(low, high)]
