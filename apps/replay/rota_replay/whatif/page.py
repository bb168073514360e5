"""`rota compare --report`: what a comparison adds to the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from rota_replay.figures import FIGURES
from rota_replay.page.replay import as_text, finding, page, tile
from rota_replay.whatif.comparison import caveats
from rota_replay.whatif.text import Row, sections
from rota_replay.whatif.verdict import verdict_lines

_HEADLINE = ("mean_wait", "p95_wait", "mean_bounded_slowdown", "utilization")
_GROUPS_SHOWN = 20


def comparison_page(
    title: str, comparison: Mapping[str, Any], runs: Sequence[dict[str, Any]]
) -> str:
    base, *others = comparison["sides"]
    top = [f'<p class="note">{as_text(" ".join(verdict_lines(comparison["trust"])))}</p>']
    bottom = []
    for number, side in enumerate(others, 1):
        label = f'<p class="side"><i class="swatch s{number % 8}"></i>With {as_text(side["name"])}'
        if side["name"] != (changes := " ".join(side["changes"])):
            label += f" <code>{as_text(changes)}</code>"
        tiles = [
            _changed_tile(Row(FIGURES[key].title, key, side["overall"].get(key, {})))
            for key in _HEADLINE
        ]
        top += [label, "</p>", finding(side["finding"], tiles)]
        tables = "".join(_table(*table) for table in sections(side, base, _GROUPS_SHOWN))
        bottom.append(
            f"<section><h2>Who gains and who loses with {as_text(side['name'])}</h2>"
            f'<div class="tables">{tables}</div></section>'
        )
    note = " ".join([*caveats(comparison), "The charts show the first run of each side."])
    top.append(f'<p class="note">{as_text(note)}</p>')
    named = [run | {"name": s["name"]} for s, run in zip(comparison["sides"], runs, strict=True)]
    notices = comparison["notices"]
    return page(f"Comparison on {title}", "".join(top), "".join(bottom), named, notices)


def _changed_tile(row: Row) -> str:
    before, after, change, verdict = row.texts()
    remark = f'<span class="verdict">{change}, {verdict}</span>' if verdict else ""
    return tile(row.name, f"<small>{before} →</small> {after}", remark, verdict)


def _table(title: str, extra: str, rows: Sequence[Row], hidden: int) -> str:
    heads = "".join(f"<th>{head}</th>" for head in (title, extra, "baseline", "with it", "change"))
    reach = max(abs(r.cell.get("change", 0)) + (r.cell.get("change_margin") or 0) for r in rows)
    lines = [f"<table><thead><tr>{heads}<th></th><th></th></tr></thead><tbody>"]
    for row in rows:
        *figures, verdict = row.texts()
        cells = "".join(f"<td>{text}</td>" for text in (row.jobs, *figures))
        bar = _bar(row, reach) if extra == "jobs" and verdict and reach else ""
        lines.append(
            f'<tr class="{verdict}"><th scope="row">{as_text(row.name)}</th>{cells}'
            f'<td>{bar}</td><td class="verdict">{verdict}</td></tr>'
        )
    if hidden:
        lines.append(f'<tr><th colspan="7" class="note">{hidden:,} more are in --csv</th></tr>')
    return "".join([*lines, "</tbody></table>"])


def _bar(row: Row, reach: float) -> str:
    """The change in a wait, with its interval."""
    change, half = (50 * (row.cell[key] or 0) / reach for key in ("change", "change_margin"))
    return (
        '<svg class="change" viewBox="-51 0 102 14" aria-hidden="true">'
        f'<rect x="{min(change, 0):.1f}" y="2" width="{abs(change):.1f}" height="10"/>'
        f'<path d="M0 0V14M{change - half:.1f} 7h{2 * half:.1f}"/></svg>'
    )
