"""How far to trust each estimate at this site, and how wide an interval has to be.

The logarithm of a wait is taken to be logistic, about the median of the estimates plus a weighted
sum of their departures from it. Weights and scale are fitted to the queue at earlier moments, where
a job that has yet to start counts as having waited at least until now. A prior holds the weights
near zero, since a fortnight has only a few independent episodes.
"""

from dataclasses import dataclass, field

import numpy as np

from rota.api import Bools, Floats, Ints
from rota_replay.forecast import estimates
from rota_replay.forecast.record import LOOK_BACK, Moment, Record

_FLOOR = 600.0
"""Added to every wait, so that seconds against minutes is no great miss."""
_FOUR_IN_FIVE = np.log(9)
_MOMENTS, _JOBS_A_MOMENT = 56, 60
_STIFFNESS = 60
"""The precision of the prior on each weight."""
_PRIOR_SCALE, _PRIOR_MOMENTS = 0.6, 5


@dataclass(frozen=True)
class Blend:
    weights: Floats = field(default_factory=lambda: np.zeros(len(estimates.NAMES) + 1))
    scale: float = _PRIOR_SCALE
    moments: int = 0
    """How many earlier moments it was fitted to."""

    def waits(self, estimated: Floats) -> Floats:
        """For each row: the likeliest wait, and the ends of an interval that holds 80%."""
        median, terms, spread = _terms(estimated)
        offsets = np.outer(spread, [0, -1, 1]) * self.scale * _FOUR_IN_FIVE
        logs = (median + terms @ self.weights)[:, None] + offsets
        waits: Floats = (np.exp(logs) - _FLOOR).clip(min=0)
        return waits


def _terms(estimated: Floats) -> tuple[Floats, Floats, Floats]:
    """The estimates' median, their departures with a constant, and a width for their discord."""
    logs = np.log(estimated + _FLOOR)
    median = np.nanmedian(logs, axis=1)
    departures = np.nan_to_num(logs - median[:, None])
    terms = np.column_stack([departures, np.ones(len(logs))])
    return median, terms, 0.7 + 0.35 * np.nanstd(logs, axis=1)


def for_waiting(record: Record, now: int) -> Blend:
    """Fitted to the jobs that waited at evenly spaced moments."""
    first = max(record.eligible.min(initial=now), now - LOOK_BACK)
    cases = []
    for time in np.unique(np.linspace(first, now, _MOMENTS, endpoint=False).round()):
        moment = Moment(record, time)
        if len(rows := np.flatnonzero(moment.waiting)):
            some = _spread(len(rows), _JOBS_A_MOMENT)
            cases.append((time, rows[some], estimates.of_waiting(moment, rows)[some]))
    return _fitted(record, now, cases)


def for_arrivals(record: Record, now: int) -> Blend:
    """Fitted to the first jobs of recent batches, as each found the queue."""
    rows = np.flatnonzero((record.eligible < now) & (record.eligible > now - LOOK_BACK))
    rows = rows[np.unique(record.batch[rows], return_index=True)[1]]
    cases = []
    for row in rows[_spread(len(rows), _MOMENTS)]:
        moment = Moment(record, record.eligible[row] - 0.5)
        found = estimates.of_arrival(moment, np.flatnonzero(moment.waiting), row)
        cases.append((record.eligible[row], np.array([row]), found[None]))
    return _fitted(record, now, cases)


def _spread(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)


def _fitted(record: Record, now: int, cases: list[tuple[float, Ints, Floats]]) -> Blend:
    """Each case is a moment, its jobs and their estimates. Every moment weighs the same."""
    if not cases:
        return Blend()
    rows = np.concatenate([rows for _, rows, _ in cases])
    counts = np.array([len(rows) for _, rows, _ in cases])
    weight, time = np.repeat(1 / counts, counts), np.repeat([case[0] for case in cases], counts)
    median, terms, spread = _terms(np.vstack([found for _, _, found in cases]))
    started: Bools = record.start[rows] <= now
    until = np.minimum(np.minimum(record.start[rows], record.end[rows]), now)
    excess = np.log((until - time).clip(min=0) + _FLOOR) - median
    terms, excess = terms / spread[:, None], excess / spread
    weights, scale = Blend().weights, _PRIOR_SCALE
    for _ in range(20):
        z = (excess - terms @ weights) / scale
        slope = weight * np.where(started, np.tanh(z / 2), (1 + np.tanh(z / 2)) / 2)
        # No less than the loss's true curvature, so that a step cannot overshoot.
        curvature = terms.T * weight / (2 * scale**2) @ terms + _STIFFNESS * np.eye(len(weights))
        weights += np.linalg.solve(curvature, terms.T @ slope / scale - _STIFFNESS * weights)
        spreads = scale * max(slope @ z, 0) + _PRIOR_MOMENTS * _PRIOR_SCALE
        scale = float(np.sqrt(scale * spreads / (weight @ started + _PRIOR_MOMENTS)))
    return Blend(weights, scale, len(cases))
