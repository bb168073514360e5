"""Comparisons as tables: for a terminal, a page or a spreadsheet."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TextIO

from rota_replay.figures import FIGURES, OVERALL, alike, figure_of, own_keys
from rota_replay.outputs import write_csv
from rota_replay.table import GROUPINGS
from rota_replay.whatif.comparison import Cell, Groups, caveats, movers, relative
from rota_replay.whatif.measure import ALL
from rota_replay.whatif.ranking import ranking_legend, ranking_table
from rota_replay.whatif.verdict import verdict_lines
from rota_slurm.columns import aligned
from rota_slurm.printing import printable

WIDEST = 48
_CSV_CELLS = ("value", "margin", "baseline", "change", "change_margin", "verdict")
COLUMNS = ("side", "by", "group", "figure", *_CSV_CELLS)


class Row(NamedTuple):
    name: str
    key: str
    cell: Cell
    jobs: str = ""

    def texts(self) -> list[str]:
        """The baseline, the value, the change and the verdict."""
        show, cell = figure_of(self.key).show, self.cell
        if "baseline" in cell and "value" not in cell:
            return [show(cell["baseline"]), "-", "", ""]
        if "verdict" not in cell:
            return ["-", show(cell["value"]) if cell else "none ran", "", ""]
        values = alike(self.key, cell["baseline"], cell["value"])
        return [*values, relative(self.key, cell), cell["verdict"]]


def sections(
    side: Mapping[str, Any], base: Mapping[str, Any], most: int
) -> Iterator[tuple[str, str, list[Row], int]]:
    """A side's tables: the title, the second column's, the rows, and how many are left out."""
    cells = {key: side["overall"].get(key, {}) for key in OVERALL}
    nonzero = [
        k for k, c in cells.items() if c.get("value") or c.get("baseline") or k == "mean_wait"
    ]
    yield "All jobs", "", [Row(FIGURES[key].title, key, cells[key]) for key in nonzero], 0
    if own := own_keys(base["overall"], side["overall"]):
        now = side["overall"]
        lost = {key: {"baseline": base["overall"][key]["value"]} for key in own if key not in now}
        yield "Plugins' figures", "", [Row(key, key, now.get(key) or lost[key]) for key in own], 0
    for kind in GROUPINGS:
        rows, hidden = _group_rows(side[f"by_{kind}"], base[f"by_{kind}"], most)
        if len(rows) > 1:
            yield f"Mean wait by {kind}", "jobs", rows, hidden
    accounts = sorted(side["by_account"].items(), key=lambda item: -item[1]["usage"]["value"])
    if len(accounts) > 1:
        rows = [Row(n, "usage", a["usage"], f"{a['share']['value']:.1%}") for n, a in accounts]
        yield "Usage against shares", "share", rows[:most], len(rows[most:])


def _group_rows(groups: Groups, before: Groups, most: int) -> tuple[list[Row], int]:
    """Mean waits, and how many groups are left out. Those that gain and lose most are kept."""
    names = list(groups | before)
    if len(names) > most:
        gain, lose = ([name for name, _ in movers(groups, v)] for v in ("better", "worse"))
        kept = gain[: max(most // 2, most - len(lose))]
        kept += lose[: most - len(kept)][::-1]
        busiest = sorted(names, key=lambda name: -(before | groups)[name]["jobs"]["value"])
        idle = [name for name in busiest if "mean_wait" not in groups.get(name, ())]
        stopped = [name for name in idle if "mean_wait" in before.get(name, ())]
        names = list(dict.fromkeys([*stopped[: most // 2], *kept, *busiest]))[:most]
    rows = []
    for name in names:
        figures = groups.get(name, {})
        jobs = f"{figures['jobs']['value'] if figures else 0:,.0f}"
        rows.append(Row(name, "mean_wait", figures.get("mean_wait", {}), jobs))
    return rows, len(groups | before) - len(rows)


def comparison_lines(comparison: Mapping[str, Any], most: int = 10) -> Iterator[str]:
    base, *others = comparison["sides"]
    yield from (*map(printable, verdict_lines(comparison["trust"])), "")
    if others[1:]:
        yield "Ranked by replayed mean wait" + " (unreliable)" * comparison["unreliable"]
        ranked = ranking_table(comparison)
        yield from aligned(ranked, right=range(2, len(ranked[0])), cut=WIDEST)
        yield from (ranking_legend(comparison), "")
    for side in others:
        yield f"With {printable(side['name'])}, as replayed"
        yield from (f"  {printable(sentence)}" for sentence in side["finding"])
        yield ""
    yield from caveats(comparison)
    for side in others:
        table: list[list[str]] = []
        for title, extra, rows, hidden in sections(side, base, most):
            if extra == "share":
                title, hidden = "Usage by account", 0
            table += [[], [title, extra, "baseline", "with it", "change", ""]]
            table += [[f"  {row.name}", row.jobs, *row.texts()] for row in rows]
            table += [[f"  {hidden:,} more in --csv", *[""] * 5]] if hidden else []
        if others[1:]:
            yield f"\nWith {printable(side['name'])}, as replayed"
        yield from aligned(table, right=range(1, 5), cut=WIDEST)


def comparison_rows(comparison: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    """A row for each side, group and figure. Waits are in seconds."""
    return (
        (side["name"], kind, name, key, *map(cell.get, _CSV_CELLS))
        for side in comparison["sides"]
        for kind in (ALL, *GROUPINGS)
        for name, figures in side.get(f"by_{kind}", {ALL: side["overall"]}).items()
        for key, cell in figures.items()
    )


def write_comparison_csv(comparison: Mapping[str, Any], out: TextIO) -> None:
    write_csv(out, COLUMNS, comparison_rows(comparison))
