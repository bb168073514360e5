"""Telling a difference from noise: paired runs, and Student's t."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import atan, cos, fsum, inf, pi, sin, sqrt
from typing import Literal

ALPHA = 0.05
NEGLIGIBLE = 0.005
"""A change below this fraction of the baseline is not worth a verdict, however sure it is."""

Verdict = Literal[
    "better", "worse", "doubtful", "higher", "lower", "noise", "negligible", "same", "untested"
]


def t_tail(t: float, freedom: int) -> float:
    """The two-sided p-value, by the finite series in cosines, which spares rota SciPy."""
    angle = atan(abs(t) / sqrt(freedom))
    odd = freedom % 2
    term, total = cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    inside = (angle + sin(angle) * total) * 2 / pi if odd else sin(angle) * total
    return max(1 - inside, 0)


@cache
def t_critical(alpha: float, freedom: int) -> float:
    """The critical value for a two-sided test at the level `alpha`."""
    low, high = 0.0, 1e9
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tail(middle, freedom) > alpha else (low, middle)
    return high


def mean(values: Sequence[float]) -> float:
    return values[0] if len(set(values)) == 1 else fsum(values) / len(values)


def deviation(values: Sequence[float]) -> float:
    """The sample's standard deviation, or 0 for a single value."""
    centre = mean(values)
    return sqrt(fsum((value - centre) ** 2 for value in values) / max(len(values) - 1, 1))


def margin(values: Sequence[float], alpha: float = ALPHA) -> float | None:
    """Half the width of the interval for the mean. One value gives none."""
    if len(values) < 2:
        return None
    return t_critical(alpha, len(values) - 1) * deviation(values) / sqrt(len(values))


@dataclass(frozen=True)
class Difference:
    baseline: float
    value: float
    change: float
    change_margin: float | None
    verdict: Verdict


Pairs = Sequence[tuple[float, float]]
"""The baseline's value and the other side's, for each repeat."""


def differences(
    family: Sequence[Pairs], better: int, least: float = 0, loss: bool = False
) -> list[Difference]:
    """Compare several groups by one figure, of which a change below `least` is negligible.

    Among a thousand users, fifty would differ at the 5% level by chance. So the level is lowered
    until about 5% of the differences that are reported are false (Benjamini and Hochberg). That
    is for the verdicts alone: each margin is that of a 95% interval.

    A `loss` that is over twice the baseline's in every run is no noise, however unsure its size.
    """
    changes = [[after - before for before, after in pairs] for pairs in family]
    p_values = sorted(_p_value(values) for values in changes if any(values))
    found = [n for n, p_value in enumerate(p_values, 1) if p_value <= ALPHA * n / len(p_values)]
    alpha = ALPHA * max(found, default=1) / max(len(p_values), 1)
    results = []
    for pairs, values in zip(family, changes, strict=True):
        before, after = (mean(side) for side in zip(*pairs, strict=True))
        half = margin(values, alpha)
        # Pairing can make sure of a change that nobody would see among the baseline's own swings.
        swing = deviation([pair[0] for pair in pairs])
        verdict = _verdict(values, max(NEGLIGIBLE * abs(before), least, swing), half, better)
        if loss and verdict == "noise":
            plain = min(b for _, b in pairs) > max(2 * max(a for a, _ in pairs), least)
            verdict = "worse" if plain else verdict
        results.append(Difference(before, after, mean(values), margin(values), verdict))
    return results


def _p_value(changes: Sequence[float]) -> float:
    if len(changes) < 2:
        return 1
    error = deviation(changes) / sqrt(len(changes))
    return t_tail(mean(changes) / error if error else inf, len(changes) - 1)


def _verdict(changes: Sequence[float], least: float, half: float | None, better: int) -> Verdict:
    change = mean(changes)
    if not any(changes):
        return "same"
    if half is None:
        return "untested"
    if abs(change) <= half:
        return "noise"
    if abs(change) < least:
        return "negligible"
    if not better:
        return "higher" if change > 0 else "lower"
    return "better" if change * better > 0 else "worse"
