"""The figures that can be compared, optimised and constrained, and how each is written."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rota_replay.display import UNITS, amount, duration, measured


class Figure(NamedTuple):
    title: str
    show: Callable[[float], str]
    better: int
    """1 if more is better, -1 if less is, and 0 if it depends."""
    least: float = 0
    """The smallest change that matters."""


def _percent(fraction: float) -> str:
    return f"{fraction:.1%}"


def _count(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


OF_GROUPS = {
    "mean_wait": Figure("Mean wait", duration, -1, 0.5),
    "median_wait": Figure("Median wait", duration, -1, 0.5),
    "p95_wait": Figure("95th-percentile wait", duration, -1, 0.5),
    "p99_wait": Figure("99th-percentile wait", duration, -1, 0.5),
    "max_wait": Figure("Longest wait", duration, -1, 0.5),
    "mean_gpu_wait": Figure("Mean wait of GPU jobs", duration, -1, 0.5),
    "mean_bounded_slowdown": Figure("Mean slowdown", "{:.2f}".format, -1),
    "jobs": Figure("Jobs started", _count, 0),
    "cancelled": Figure("Cancelled while waiting", _count, -1),
    "shut_out": Figure("Rejected or never started", _count, -1),
    "cut_short": Figure("Cut short", _count, -1),
    "mean_suspended": Figure("Mean time suspended", duration, -1, 0.5),
    "held_cpu_hours": Figure("CPU-hours held", amount, 0),
    "held_gpu_hours": Figure("GPU-hours held", amount, 0),
    "held_gb_hours": Figure("Memory held, GB-hours", amount, 0),
}
OVERALL = OF_GROUPS | {
    "timeouts": Figure("Timeouts", _count, -1),
    "requeues": Figure("Requeues", _count, -1),
    "lost_cpu_hours": Figure("Lost CPU-hours", amount, -1),
    "shared_cpu_hours": Figure("CPU-hours given twice", amount, -1),
    "unasked": Figure("Held and not asked for", _percent, -1, 0.01),
    "utilization": Figure("Utilisation", _percent, 1, 0.001),
    "gpu_utilization": Figure("GPU utilisation", _percent, 1, 0.001),
    "memory_utilization": Figure("Memory utilisation", _percent, 0, 0.001),
    "out_of_service": Figure("Out of service", _percent, 0, 0.001),
    "share_gap": Figure("Usage away from shares", _percent, -1, 0.001),
}
OF_ACCOUNTS = OF_GROUPS | {
    "usage": Figure("Usage", _percent, 0, 0.001),
    "share": Figure("Share", _percent, 0, 0.001),
}
FIGURES = OVERALL | OF_ACCOUNTS
FRACTIONS = {key for key, figure in FIGURES.items() if figure.show is _percent}
COUNTS = {key for key, figure in FIGURES.items() if figure.show in (_count, amount)}
TIMES = {key for key, figure in FIGURES.items() if figure.show is duration}
TAKEN = {*FIGURES, "cpus", "utilisation"}
"""The names that a plugin's figure cannot have."""


def figure_of(key: str) -> Figure:
    """Of a plugin's figure, rota knows neither the unit nor whether more is better."""
    return FIGURES.get(key) or Figure(key, measured, 0)


def own_keys(*tables: Iterable[str]) -> list[str]:
    """The plugins' figures among these, in the order of their first appearance."""
    return list(dict.fromkeys(key for table in tables for key in table if key not in TAKEN))


def alike(key: str, *values: float) -> list[str]:
    """Values of one figure as text, in one unit where that serves: not `2.0 h` and `81.3 min`."""
    if key in TIMES:
        for unit, size in UNITS.items():
            if max(values) >= 2 * size and min(values) >= size / 2:
                if max(values) >= 1000 * size:
                    break
                close = 0 < max(values) - min(values) < size / 10
                return [f"{value / size:.{1 + close}f} {unit}" for value in values]
    return list(map(figure_of(key).show, values))
