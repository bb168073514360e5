"""Figures over time, in slices that the browser joins into longer ones until they fit the chart."""

from itertools import chain, count
from typing import TypedDict

import numpy as np

from rota.api import Floats, Ints, ratio
from rota_replay.levels import Level
from rota_replay.page.packing import Packed, packed

MOST_SLICES = 16_000
_STEPS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
"""The lengths of a slice, as in period.js. Then come 1, 2, 4, ... days. Each divides the next."""


class Series(TypedDict):
    first: int
    """When its first slice begins, which is a multiple of `step`."""
    step: int
    values: Packed
    weights: Packed
    """What each slice counts for in a mean of several. One of 0 has no value."""


class Slices:
    """A period, cut up."""

    def __init__(self, first: int, last: int, most: int = MOST_SLICES) -> None:
        steps = chain(_STEPS, (86400 * 2**n for n in count()))
        self.step = step = next(step for step in steps if step * most >= last - first)
        self.first = first // step * step
        self.edges: Ints = np.arange(self.first, last + step, step).clip(first, last)

    def of(self, values: Floats, weights: Floats | None = None) -> Series:
        weighed = packed(np.diff(self.edges) if weights is None else weights)
        return Series(first=self.first, step=self.step, values=packed(values), weights=weighed)

    def means(self, level: Level, whole: float = 1) -> Series:
        return self.of((level.means(self.edges) / whole).round(4))

    def peaks(self, level: Level) -> Series:
        return self.of(level.peaks(self.edges))

    def averages(self, times: Ints, values: Ints) -> Series:
        """The mean of the values whose times fall in each slice."""
        size, inside = len(self.edges) - 1, (self.edges[0] <= times) & (times <= self.edges[-1])
        slices = np.minimum((times[inside] - self.first) // self.step, size - 1)
        counts = np.bincount(slices, minlength=size).astype(np.float64)
        sums = np.bincount(slices, values[inside], size).astype(np.float64)
        return self.of(ratio(sums, counts), counts)
