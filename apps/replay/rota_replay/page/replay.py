"""The page: its words and tables are written here, and its charts are drawn by its script."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from rota_replay.display import (
    duration,
    lost_work,
    measured,
    summary_lines,
    trust_sentences,
    utilization_remark,
)
from rota_replay.page.recorder import Recorder
from rota_replay.page.run_data import run_data
from rota_replay.table import JobTable
from rota_slurm.printing import counted, printable, without_surrogates

_SCRIPTS = ("common.js", "charts.js", "nodes.js", "page.js")


def replay_page(title: str, summary: Mapping[str, Any], recorder: Recorder) -> str:
    run = run_data(JobTable(recorder.replay), recorder)
    tiles = (
        tile("Mean wait", duration(summary["mean_wait"])),
        tile("95th-percentile wait", duration(summary["p95_wait"])),
        tile("Mean slowdown", f"{summary['mean_bounded_slowdown']:.2f}"),
        tile("Utilisation", f"{summary['utilization']:.1%}"),
        *(tile(name, measured(value)) for name, value in list(summary["figures"].items())[:4]),
    )
    top = finding(_replay_finding(summary, run), tiles)
    details = escape("\n".join(summary_lines(summary)))
    bottom = f"<section><h2>In figures</h2><pre>{details}</pre></section>"
    return page(f"Replay of {title}", top, bottom, [run | {"name": "replay"}], summary["notices"])


def _replay_finding(summary: Mapping[str, Any], run: Mapping[str, Any]) -> Iterator[str]:
    if not summary["jobs"]:
        yield "No job started."
    else:
        yield (
            f"{counted(summary['jobs'], 'job')} waited {duration(summary['mean_wait'])} on "
            f"average, and kept {summary['utilization']:.0%} of the CPUs busy"
            f"{utilization_remark(summary)}."
        )
        median, tail = duration(summary["median_wait"]), duration(summary["p95_wait"])
        yield f"Half started within {median}, and 19 in 20 within {tail}."
    if lost := lost_work(summary):
        yield f"Work was lost, and is not in the utilisation: {lost}."
    if reasons := run["reasons"]:
        part = reasons[0][1] / sum(seconds for _, seconds in reasons)
        portion = "All" if part == 1 else "Nearly all" if part > 0.995 else f"{part:.0%} of all"
        yield f"{portion} waiting had the reason {reasons[0][0]}."
    for user in summary["longest_waiting_users"][:1]:
        yield f"The user who waited longest is {user['user']}: {duration(user['mean_wait'])} a job."
    pending = "that can never start" if summary["until"] is None else "still waiting"
    absent = {"rejected": "rejected", "dropped": "unusable in the input", "pending": pending}
    if counts := [f"{summary[key]:,} {words}" for key, words in absent.items() if summary[key]]:
        yield f"Jobs that are not in the waits: {', '.join(counts)}."
    yield from trust_sentences(summary["trust"])


def as_text(text: str) -> str:
    return escape(printable(text))


def finding(sentences: Iterable[str], tiles: Iterable[str]) -> str:
    """The first sentence is the headline."""
    headline, *rest = map(as_text, sentences)
    items = "".join(f"<li>{sentence}</li>" for sentence in rest)
    words = f'<h2 class="headline">{headline}</h2><ul>{items}</ul>'
    return f'{words}<div class="tiles">{"".join(tiles)}</div>'


def tile(title: str, value: str, remark: str = "", verdict: str = "") -> str:
    return f'<div class="tile {verdict}"><span>{title}</span><b>{value}</b>{remark}</div>'


def page(
    title: str, top: str, bottom: str, runs: Sequence[Mapping[str, Any]], notices: Sequence[str]
) -> str:
    """`top` and `bottom` are the HTML above and below the charts of `runs`."""
    if notices:
        # Whoever is handed the page has not seen the terminal.
        link = '<a href="#basis">what this rests on</a>'
        top += f'<p class="note">Before you rely on it, read {link}.</p>'
        items = "".join(f"<li>{as_text(notice)}</li>" for notice in notices)
        bottom += f'<section id="basis"><h2>What this rests on</h2><ul>{items}</ul></section>'
    assets = files("rota_replay.page") / "assets"
    script = "".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    parts = {
        "title": as_text(title),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "style": (assets / "page.css").read_text("utf-8"),
        "top": top,
        "bottom": bottom,
        # With no `<` in it, no name can end the element that holds it.
        "data": json.dumps(runs, separators=(",", ":")).replace("<", "\\u003c"),
        "script": script,
    }
    html = (assets / "page.html").read_text("utf-8").format_map(parts)
    return without_surrogates(html)
