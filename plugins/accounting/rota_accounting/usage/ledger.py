"""Decaying totals, worked out when somebody asks.

Opening and closing a run only notes it. `settle` then applies any number of calculations in closed
form, so that it costs the same after a year as after one period.
"""

from collections.abc import Hashable

import numpy as np

from rota.api import Floats
from rota_accounting.usage.periods import Periods

Rate = float | Floats


class Ledger:
    """A row for each payer. Rows and rates are numbers, or vectors of the same length."""

    def __init__(self, totals: Floats, periods: Periods, charges_last_part: bool) -> None:
        self.tick = 0
        self.calculated = totals
        """As calculation `tick` left them."""
        self._since: Floats | None = None
        self._periods, self._charges_last_part = periods, charges_last_part
        self._new: dict[Hashable, tuple[int, Rate, int]] = {}
        self._steady: dict[Hashable, tuple[int, Rate, int]] = {}
        self._closed: list[tuple[int, Rate, int, int]] = []
        self._one_period = np.array(periods.per_period)
        # What a whole period adds for the runs that were open at the last calculation.
        self._gains = np.zeros_like(totals)
        self._counts = [0] * len(totals)

    @property
    def since(self) -> Floats:
        """What was charged after calculation `tick`, for the last parts of runs."""
        return np.zeros_like(self.calculated) if self._since is None else self._since

    def current(self, rows: slice) -> Floats:
        calculated = self.calculated[rows]
        return calculated if self._since is None else calculated + self._since[rows]

    def replace(self, calculated: Floats, since: Floats | None = None) -> None:
        self.calculated, self._since = calculated, since

    def clear(self, row: int) -> None:
        self.calculated[row] = 0
        if self._since is not None:
            self._since[row] = 0

    def open(self, key: Hashable, row: int, rate: Rate, since: int) -> None:
        self._new[key] = row, rate, since

    def close(self, key: Hashable, until: int) -> None:
        """End a run. What calculations after `until` have charged for it is taken back."""
        if run := self._new.pop(key, None):
            row, rate, since = run
        elif run := self._steady.pop(key, None):
            (row, rate, opened), periods = run, self._periods
            self._counts[row] -= 1
            # Subtraction alone would leave a residue, and charge it for ever.
            left = self._gains[row] - rate * periods.whole
            self._gains[row] = left if self._counts[row] else 0
            since = periods.time_of(self.tick)
            if until < since:
                since = max(opened, periods.time_of(periods.tick_at(until)))
                refund = rate * periods.charge_from(since, self.tick)
                self.calculated[row] = np.maximum(self.calculated[row] - refund, 0)
        else:
            return
        if until > since:
            self._closed.append((row, rate, since, until))

    def uncharged(self) -> dict[Hashable, int]:
        """For each open run, the time from which it has yet to be charged."""
        steady = dict.fromkeys(self._steady, self._periods.time_of(self.tick))
        return steady | {key: run[2] for key, run in self._new.items()}

    def settle(self, tick: int) -> None:
        """Apply the calculations up to `tick`, and charge the runs that have closed."""
        if tick > self.tick:
            periods, passed = self._periods, tick - self.tick
            totals = self.calculated if self._since is None else self.calculated + self._since
            if passed == 1:
                totals = totals * self._one_period + self._gains
            else:
                repeats = periods.charge_whole(passed) / periods.whole if periods.whole else 0
                totals = totals * periods.per_period**passed + self._gains * repeats
            self.tick, self.calculated, self._since = tick, totals, None
            if self._new:
                self._charge_new()
        if self._closed:
            self._charge_closed()

    def _charge_new(self) -> None:
        periods, waiting = self._periods, {}
        calculation = periods.time_of(self.tick)
        for key, run in self._new.items():
            row, rate, since = run
            if since > calculation:
                waiting[key] = run
            else:
                self.calculated[row] += rate * periods.charge_from(since, self.tick)
                self._steady[key] = run
                self._gains[row] += rate * periods.whole
                self._counts[row] += 1
        self._new = waiting

    def _charge_closed(self) -> None:
        periods, totals = self._periods, self.calculated
        for row, rate, since, until in self._closed:
            last, part = divmod(until - periods.origin, periods.length)
            whole = periods.charge_from(since, last)
            rest = periods.charge(min(part, until - since)) if self._charges_last_part else 0
            if last < self.tick:
                totals[row] += rate * ((whole + rest) * periods.per_period ** (self.tick - last))
                continue
            if whole:
                totals[row] += rate * whole
            if rest:
                self._since = self.since
                self._since[row] += rate * rest
        self._closed.clear()
