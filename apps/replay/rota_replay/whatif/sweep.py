"""A grid of settings beside the baseline, as one table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

from rota_replay.figures import FIGURES, OVERALL, own_keys
from rota_replay.outputs import write_csv
from rota_replay.whatif.comparison import Basis, compare
from rota_replay.whatif.measure import ALL, Measures
from rota_replay.whatif.noise import differences
from rota_replay.whatif.ranking import COLUMNS, extra_columns, figure_cell
from rota_replay.whatif.scenario import Scenario
from rota_replay.whatif.text import WIDEST
from rota_replay.whatif.verdict import UNRELIABLE, verdict_lines
from rota_slurm.columns import aligned
from rota_slurm.printing import printable

_SHOWN_IF_ANY = {"shut_out": "shut out", "cut_short": "cut short", "lost_cpu_hours": "lost CPU-h"}
_OWN_SHOWN = 4
_OF_A_SIDE = ("overall", "warnings", "stopped", "weeks", "price", "price_per_hour_saved")


def sweep(
    scenarios: Sequence[Scenario],
    grid: Sequence[Mapping[str, str]],
    runs: Sequence[Sequence[Measures]],
    basis: Basis,
) -> dict[str, Any]:
    """The scenarios are the baseline and the grid's points. The result is what `--json` prints."""
    comparison = compare(scenarios[:1], runs[:1], basis)
    points = [_point(comparison["sides"][0], {})]
    for scenario, settings, repeats in zip(scenarios[1:], grid, runs[1:], strict=True):
        pair = compare([scenarios[0], scenario], [runs[0], repeats], basis)
        points.append(_point(pair["sides"][1], settings))
    _adjust_for_many(points[1:], runs)
    shared = {key: comparison[key] for key in ("unreliable", "repeats")}
    return shared | {"baseline": points[0], "points": points[1:]}


def _adjust_for_many(points: Sequence[dict[str, Any]], runs: Sequence[Sequence[Measures]]) -> None:
    """Among many points, as among many users, some would differ from the baseline by chance."""
    base, *others = ([run[ALL][ALL] for run in side] for side in runs)
    for key in (*COLUMNS, *own_keys(*base)):
        cells, family = [], []
        for point, side in zip(points, others, strict=True):
            pairs = zip(base, side, strict=True)
            if both := [(a[key], b[key]) for a, b in pairs if key in a and key in b]:
                cells.append(point["overall"][key])
                family.append(both)
        for cell, difference in zip(cells, differences(family, 0), strict=True):
            if difference.verdict == "noise":
                cell["verdict"] = "noise"


def _point(side: Mapping[str, Any], settings: Mapping[str, str]) -> dict[str, Any]:
    losers = {
        name: cell
        for name, figures in side["by_account"].items()
        if (cell := figures.get("mean_wait", {})).get("verdict") == "worse"
    }
    worst = max(losers, key=lambda name: losers[name]["change"], default=None)
    return {
        "settings": dict(settings),
        **{key: side[key] for key in _OF_A_SIDE},
        "loses_most": None if worst is None else {"account": worst, **losers[worst]},
    }


def _own(result: Mapping[str, Any]) -> list[str]:
    return own_keys(*(point["overall"] for point in (result["baseline"], *result["points"])))


def sweep_lines(result: Mapping[str, Any]) -> Iterator[str]:
    keys = list(result["points"][0]["settings"])
    everything = [result["baseline"], *result["points"]]
    shown = {
        key: title
        for key, title in COLUMNS.items()
        if key == "mean_wait" or any(key in point["overall"] for point in everything)
    } | {
        key: title
        for key, title in _SHOWN_IF_ANY.items()
        if any(point["overall"][key]["value"] for point in everything)
    }
    own = _own(result)
    shown |= {key: key for key in own[:_OWN_SHOWN]}
    # After one run nobody is known to lose, which must not read as if nobody does.
    last = "account that loses most" if result["repeats"] > 1 else ""
    extras = list(extra_columns(everything))
    names = [key.split()[-1] for key in keys]
    table = [[*names, *(f"{title} " for title in shown.values()), *(c[0] for c in extras), last]]
    for row, point in enumerate(everything, 1):
        values = [*point["settings"].values()] or ["baseline", *[""] * (len(keys) - 1)]
        values += [figure_cell(key, point["overall"]) for key in shown]
        values += [column[row] for column in extras]
        loser, show = point["loses_most"], FIGURES["mean_wait"].show
        table.append([*values, f"{loser['account']} +{show(loser['change'])}" if loser else ""])
    yield from map(printable, verdict_lines(result["trust"]))
    yield from (*[UNRELIABLE] * result["unreliable"], "")
    yield from aligned(table, right=range(len(keys), len(table[0]) - 1), cut=WIDEST)
    if result["repeats"] > 1:
        yield f"\nMeans of {result['repeats']} replays. ~ cannot be told from the baseline."
    else:
        yield "\nOne replay each cannot tell a difference from noise. Give more --repeats."
    if own[_OWN_SHOWN:]:
        yield "--csv and --json have the plugins' other figures."
    cells = [point["overall"].get(key, {}) for point in result["points"] for key in shown]
    if any(cell.get("verdict") == "doubtful" for cell in cells):
        yield "! looks better, but less gets done."
    for point in result["points"]:
        if point["warnings"]:
            yield ""
            yield printable(
                "With " + " ".join(map("=".join, point["settings"].items())) + ", as replayed"
            )
            yield from (f"  {printable(warning)}" for warning in point["warnings"])


def write_sweep_csv(result: Mapping[str, Any], out: TextIO) -> None:
    """A row for each point, after the baseline's, which has no settings."""
    keys = list(result["points"][0]["settings"])
    parts = {"value": "", "margin": "_margin", "verdict": "_verdict"}
    rows, names = [], [*OVERALL, *_own(result)]
    for point in (result["baseline"], *result["points"]):
        cells = [point["overall"].get(key, {}).get(part) for key in names for part in parts]
        rows.append([*map(point["settings"].get, keys), *cells])
    write_csv(out, [*keys, *(key + suffix for key in names for suffix in parts.values())], rows)
