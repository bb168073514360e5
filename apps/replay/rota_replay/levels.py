"""How much of something is held at each moment, such as CPUs or places in the queue."""

import numpy as np

from rota.api import Floats, Ints


class Level:
    """The sum of the amounts whose spans are under way. A span leaves out its end."""

    def __init__(self, begin: Ints, end: Ints, amounts: Floats | Ints | None = None) -> None:
        sizes = np.ones(len(begin)) if amounts is None else amounts.astype(np.float64)
        self._times, which = np.unique(np.concatenate([begin, end]), return_inverse=True)
        changes = np.bincount(which, np.concatenate([sizes, -sizes]))
        self._levels: Floats = np.concatenate([[0], changes.cumsum()]).round(6).clip(0)
        """Before the first time, and then from each."""

    def at(self, times: Ints) -> Floats:
        return self._levels[np.searchsorted(self._times, times, "right")]

    def means(self, edges: Ints) -> Floats:
        """Between each two of these rising times."""
        if not len(self._times):
            return np.zeros(len(edges) - 1)
        area = np.concatenate([[0], (self._levels[1:-1] * np.diff(self._times)).cumsum()])
        means: Floats = np.diff(np.interp(edges, self._times, area)) / np.diff(edges)
        return means

    def peaks(self, edges: Ints) -> Floats:
        """Between each two of these rising times."""
        peaks, inside = self.at(edges[:-1]), (edges[0] <= self._times) & (self._times < edges[-1])
        slices = np.searchsorted(edges, self._times[inside], "right") - 1
        np.maximum.at(peaks, slices, self._levels[1:][inside])
        return peaks

    def highest(self, first: int, last: int) -> tuple[int, int]:
        """Its peak in a period, as a whole number, and when it first comes."""
        times = np.append(first, self._times[(first < self._times) & (self._times < last)])
        levels = self.at(times)
        return round(levels.max()), int(times[levels.argmax()])
