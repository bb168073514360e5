"""Several sides in one table, from the shortest mean wait to the longest."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import Any

from rota_replay.display import amount
from rota_replay.figures import FIGURES, figure_of
from rota_replay.whatif.losses import does_less
from rota_replay.whatif.measure import ALL, Measures
from rota_replay.whatif.noise import differences
from rota_replay.whatif.weeks import weeks_cell

COLUMNS = {
    "mean_wait": "mean wait",
    "p95_wait": "95% wait",
    "mean_bounded_slowdown": "slowdown",
    "utilization": "CPUs used",
    "gpu_utilization": "GPUs used",
    "memory_utilization": "memory used",
}
"""The figures that tables of several sides show, of those that the cluster has."""
MARKS = {"noise": "~", "negligible": "~", "same": "~", "doubtful": "!"}


def ranking(
    sides: Sequence[Mapping[str, Any]], runs: Sequence[Sequence[Measures]]
) -> list[dict[str, Any]]:
    """With the baseline. A side that leaves more undone comes after all that do not.

    A side shares the rank of the one before, unless it can be told from the first of that rank.
    """
    less = [does_less(side["overall"]) for side in sides]
    waits = [[run[ALL][ALL].get("mean_wait", inf) for run in repeats] for repeats in runs]
    order = sorted(range(len(sides)), key=lambda n: (less[n], sum(waits[n])))
    rows, rank, leader = [], 1, order[0]
    for position, number in enumerate(order, 1):
        if less[number] != less[leader] or _differ(waits[leader], waits[number]):
            rank, leader = position, number
        name = sides[number]["name"]
        rows.append({"rank": rank, "side": number, "name": name, "does_less": less[number]})
    return rows


def _differ(first: Sequence[float], second: Sequence[float]) -> bool:
    if inf in (*first, *second):
        return first != second
    pairs = list(zip(first, second, strict=True))
    (difference,) = differences([pairs], -1, FIGURES["mean_wait"].least)
    return difference.verdict not in ("noise", "negligible", "same")


def figure_cell(key: str, overall: Mapping[str, Any]) -> str:
    """A value, and one character that says if it cannot be taken for a change."""
    if cell := overall.get(key):
        return figure_of(key).show(cell["value"]) + MARKS.get(cell.get("verdict"), " ")
    return "- "


def extra_columns(sides: Sequence[Mapping[str, Any]]) -> Iterator[list[str]]:
    """Those that any side has something for, each under its heading."""
    if any(side["weeks"] for side in sides):
        yield ["weeks better", *(weeks_cell(side["weeks"]) for side in sides)]
    for key, title in (("price", "price"), ("price_per_hour_saved", "per hour saved")):
        if any(side[key] is not None for side in sides):
            yield [title, *("" if side[key] is None else amount(side[key]) for side in sides)]


def ranking_table(comparison: Mapping[str, Any]) -> list[list[str]]:
    """Rows of text, under a row of headings."""
    rows = comparison["ranking"]
    sides = [comparison["sides"][row["side"]] for row in rows]
    columns = [
        ["rank", *(f"{row['rank']}{'!' * row['does_less']}" for row in rows)],
        ["side", *(side["name"] for side in sides)],
        *(
            [f"{title} ", *(figure_cell(key, side["overall"]) for side in sides)]
            for key, title in COLUMNS.items()
            if any(key in side["overall"] for side in sides)
        ),
        *extra_columns(sides),
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def ranking_legend(comparison: Mapping[str, Any]) -> str:
    legend = "~ cannot be told from the baseline."
    if any(row["does_less"] for row in comparison["ranking"]):
        legend += " ! gets less done, which ranks a side last."
    return legend
