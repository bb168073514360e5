"""The page: its words and tables are written here, and its charts are drawn by its script."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from rota.formats.text import printable
from rota_replay.display import duration, summary_lines
from rota_replay.report.recorder import Recorder
from rota_replay.report.run_data import run_data
from rota_replay.result import Result
from rota_replay.whatif.comparison import caveats
from rota_replay.whatif.figures import FIGURES
from rota_replay.whatif.table import GROUPINGS, JobTable
from rota_replay.whatif.text import Row, group_rows, overall_rows, share_rows

_SCRIPTS = ("common.js", "charts.js", "nodes.js", "page.js")
_HEADLINE = ("mean_wait", "p95_wait", "mean_bounded_slowdown", "utilization")
_GROUPS_SHOWN = 20


def replay_page(title: str, result: Result, recorder: Recorder, notices: Sequence[str]) -> str:
    summary = result.summary
    cpus = int(recorder.replay.choices.site.cluster.nodes.cpus.sum())
    run = run_data(JobTable(result), recorder, cpus)
    tiles = [_tile(FIGURES[key].title, FIGURES[key].show(summary[key])) for key in _HEADLINE]
    headline, *rest = _replay_finding(summary, run)
    top = f'{_finding(headline, rest)}<div class="tiles">{"".join(tiles)}</div>'
    top += _pointer(notices)
    details = "\n".join(summary_lines(summary))
    bottom = f"<section><h2>In figures</h2><pre>{escape(details)}</pre></section>{_basis(notices)}"
    return _page(f"Replay of {title}", top, bottom, [run | {"name": "replay"}])


def _replay_finding(summary: Mapping[str, Any], run: Mapping[str, Any]) -> Iterator[str]:
    if not summary["jobs"]:
        yield "No job started."
    else:
        yield (
            f"{summary['jobs']:,} jobs waited {duration(summary['mean_wait'])} on average, and "
            f"kept {summary['utilization']:.0%} of the CPUs busy."
        )
        median, tail = duration(summary["median_wait"]), duration(summary["p95_wait"])
        yield f"Half started within {median}, and 19 in 20 within {tail}."
    if reasons := run["reasons"]:
        part = reasons[0][1] / sum(seconds for _, seconds in reasons)
        yield f"{part:.0%} of all waiting had the reason {reasons[0][0]}."
    for user in summary["longest_waiting_users"][:1]:
        yield f"The user who waited longest is {user['user']}: {duration(user['mean_wait'])} a job."
    pending = "that can never start" if summary["until"] is None else "still waiting"
    absent = {"rejected": "rejected", "dropped": "unusable in the input", "pending": pending}
    if counts := [f"{summary[key]:,} {words}" for key, words in absent.items() if summary[key]]:
        yield f"Jobs that are not in the waits: {', '.join(counts)}."
    if trust := summary["trust"]:
        yield (
            f"A replayed wait is {duration(trust['error'])} from the recorded one on average; "
            f"guessing the median would be {duration(trust['naive_error'])} off."
        )


def comparison_page(
    title: str, comparison: Mapping[str, Any], runs: Sequence[dict[str, Any]]
) -> str:
    base, *others = comparison["sides"]
    top, bottom = [], []
    for number, side in enumerate(others, 1):
        label = f'<p class="side"><i class="swatch s{number % 8}"></i>With {_text(side["name"])}'
        if side["name"] != (changes := " ".join(side["changes"])):
            label += f" <code>{_text(changes)}</code>"
        tiles = [
            _changed_tile(Row(FIGURES[key].title, key, side["overall"].get(key, {})))
            for key in _HEADLINE
        ]
        headline, *rest = side["finding"]
        top += [label, "</p>", _finding(headline, rest), '<div class="tiles">', *tiles, "</div>"]
        tables = "".join(_tables(side, base))
        bottom.append(
            f"<section><h2>Who gains and who loses with {_text(side['name'])}</h2>"
            f'<div class="tables">{tables}</div></section>'
        )
    note = " ".join([*caveats(comparison), "The charts show the first run of each side."])
    top.append(f'<p class="note">{escape(note)}</p>')
    top.append(_pointer(comparison["notices"]))
    bottom.append(_basis(comparison["notices"]))
    named = [run | {"name": s["name"]} for s, run in zip(comparison["sides"], runs, strict=True)]
    return _page(f"Comparison on {title}", "".join(top), "".join(bottom), named)


def _pointer(notices: Sequence[str]) -> str:
    """Whoever is handed the page has not seen the terminal."""
    link = '<a href="#basis">what this rests on</a>'
    return f'<p class="note">Before you rely on it, read {link}.</p>' if notices else ""


def _basis(notices: Sequence[str]) -> str:
    items = "".join(f"<li>{_text(notice)}</li>" for notice in notices)
    return items and f'<section id="basis"><h2>What this rests on</h2><ul>{items}</ul></section>'


def _tables(side: Mapping[str, Any], base: Mapping[str, Any]) -> Iterator[str]:
    yield _table("All jobs", "", overall_rows(side))
    for kind in GROUPINGS:
        rows, hidden = group_rows(side[f"by_{kind}"], base[f"by_{kind}"], _GROUPS_SHOWN)
        if rows[1:]:
            yield _table(f"Mean wait by {kind}", "jobs", rows, hidden, bars=True)
    if rows := share_rows(side["by_account"], _GROUPS_SHOWN):
        yield _table("Usage against shares", "share", rows, len(side["by_account"]) - len(rows))


def _table(title: str, extra: str, rows: Sequence[Row], hidden: int = 0, bars: bool = False) -> str:
    heads = "".join(f"<th>{head}</th>" for head in (title, extra, "baseline", "with it", "change"))
    reach = max(abs(r.cell.get("change", 0)) + (r.cell.get("change_margin") or 0) for r in rows)
    lines = [f"<table><thead><tr>{heads}<th></th><th></th></tr></thead><tbody>"]
    for row in rows:
        *figures, verdict = row.texts()
        cells = "".join(f"<td>{text}</td>" for text in (row.jobs, *figures))
        bar = _bar(row, reach) if bars and verdict and reach else ""
        lines.append(
            f'<tr class="{verdict}"><th scope="row">{_text(row.name)}</th>{cells}'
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


def _text(text: str) -> str:
    return escape(printable(text))


def _finding(headline: str, rest: Iterable[str]) -> str:
    items = "".join(f"<li>{_text(sentence)}</li>" for sentence in rest)
    return f'<h2 class="headline">{_text(headline)}</h2><ul>{items}</ul>'


def _tile(title: str, value: str, remark: str = "", verdict: str = "") -> str:
    return f'<div class="tile {verdict}"><span>{title}</span><b>{value}</b>{remark}</div>'


def _changed_tile(row: Row) -> str:
    before, after, change, verdict = row.texts()
    remark = f'<span class="verdict">{change}, {verdict}</span>' if verdict else ""
    return _tile(row.name, f"<small>{before} →</small> {after}", remark, verdict)


def _page(title: str, top: str, bottom: str, runs: Sequence[Mapping[str, Any]]) -> str:
    assets = files("rota_replay.report") / "assets"
    script = "".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    parts = {
        "title": _text(title),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "style": (assets / "page.css").read_text("utf-8"),
        "top": top,
        "bottom": bottom,
        # With no `<` in it, no name can end the element that holds it.
        "data": json.dumps(runs, separators=(",", ":")).replace("<", "\\u003c"),
        "script": script,
    }
    page = (assets / "page.html").read_text("utf-8").format_map(parts)
    return page.encode(errors="replace").decode()
