"""`rota compare --report`: what a comparison adds to the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rota_replay.figures import FIGURES, TAKEN
from rota_replay.page.heading import Heading
from rota_replay.page.markup import Html, finding, joined, note, section, swatch, table, tag, tile
from rota_replay.page.names import Names
from rota_replay.page.run_data import NAMED
from rota_replay.page.runs import HELD, RunsDocument, verdict
from rota_replay.whatif.comparison import caveats, compare
from rota_replay.whatif.measure import ALL, Measures
from rota_replay.whatif.ranking import ranking_legend, ranking_table
from rota_replay.whatif.runner import StudyRunner
from rota_replay.whatif.scenario import Scenario
from rota_replay.whatif.text import Row, sections
from rota_replay.whatif.verdict import UNRELIABLE

Figures = Mapping[str, Any]
_TILES = {key: FIGURES[key].title for key in ("mean_wait", "p95_wait", "mean_bounded_slowdown")}
_GROUPS_SHOWN = 20
_MARK = tag("b", "unreliable", class_="mark")


def comparison_page(
    runner: StudyRunner,
    scenarios: Sequence[Scenario],
    runs: Sequence[Sequence[Measures]],
    comparison: Figures,
    anonymise: bool = False,
) -> str:
    study, names = runner.study, Names(anonymise)
    if anonymise:
        comparison = {**comparison, **_without_names(runner, scenarios, runs, names)}
    trust, (base, *others) = comparison["trust"], comparison["sides"]
    charted = {side["name"]: run for side, run in zip([base, *others], runner.charts, strict=True)}
    heading = Heading.of(study.history, study.site(runner.baseline))
    page = RunsDocument(heading, charted, bool(trust), names)
    title = f"Comparison on {'a history' if anonymise else runner.history_file.path.name}"
    mark = _MARK if comparison["unreliable"] else ""
    findings = (part for side in others for part in _finding(side, page, mark))
    doubts = note(" ".join([*caveats(comparison), "The charts show the first run of each side."]))
    has_shares = page.base["accounts"]["shares"] is not None
    body = (
        page.header(title),
        verdict(trust, "the baseline", *[UNRELIABLE] * bool(mark)),
        _ranking(comparison, mark) if others[1:] else "",
        tag("section", *findings, doubts, page.caution(comparison["notices"]), id="finding"),
        page.charts(),
        *(_details(side, base, mark, has_shares) for side in others),
        page.basis(comparison["notices"]),
    )
    return page.written(title, body)


def _without_names(
    runner: StudyRunner,
    scenarios: Sequence[Scenario],
    runs: Sequence[Sequence[Measures]],
    names: Names,
) -> dict[str, Any]:
    """The findings are sentences with names in them, so they are drawn again from renamed runs."""

    def renamed(run: Measures) -> Measures:
        groups = {k: {names.of(k, name): of for name, of in run[k].items()} for k in NAMED}
        overall = {k if k in TAKEN else names.of("figure", k): v for k, v in run[ALL][ALL].items()}
        return run | groups | {ALL: {ALL: overall}}

    basis, sides = runner.study.basis, {}
    for number, scenario in enumerate(scenarios):
        changes = tuple(map(names.setting, scenario.changes))
        name = f"side {number}" if number else scenario.name
        sides[scenario] = replace(scenario, name=name, changes=changes)
    warned = ["rota warned of this side's site, in words that may hold names."]
    basis = replace(
        basis,
        remarks={new: warned * bool(basis.remarks[old]) for old, new in sides.items()},
        prices={new: basis.prices.get(old) for old, new in sides.items()},
    )
    return compare([*sides.values()], [list(map(renamed, repeats)) for repeats in runs], basis)


def _ranking(comparison: Figures, mark: str) -> Html:
    heads, *rows = ([f"{rank}. {side}", *rest] for rank, side, *rest in ranking_table(comparison))
    ranked = table(["Rank and side", *heads[1:]], rows)
    title = joined(["Ranked by replayed mean wait", mark])
    return section(title, ranked, note(ranking_legend(comparison)), id="ranking")


def _finding(side: Figures, page: RunsDocument, mark: str) -> Iterator[Html]:
    name, changes = side["name"], " ".join(side["changes"])
    typed = tag("code", f" {changes}") if name != changes else ""
    yield tag("p", swatch(page.colours[name]), f"With {name}", typed, mark, class_="side")
    titles = _TILES | {key: title for key, title in HELD.items() if key in side["overall"]}
    tiles = (_tile(Row(title, key, side["overall"].get(key, {}))) for key, title in titles.items())
    # The mark says it here, and the verdict above says why.
    yield finding((sentence for sentence in side["finding"] if sentence != UNRELIABLE), tiles)


def _tile(row: Row) -> Html:
    before, after, change, word = row.texts()
    value = joined([tag("small", f"{before} →"), " ", tag("span", after)])
    return tile(row.name, value, f"{change}, {word}" if word else "", word)


def _details(side: Figures, base: Figures, mark: str, has_shares: bool) -> Html:
    """Use by account has a table of its own, with every side's shares."""
    tables = [
        _table(title, extra, [r for r in rows if has_shares or r.key != "share_gap"], hidden)
        for title, extra, rows, hidden in sections(side, base, _GROUPS_SHOWN)
        if extra != "share"
    ]
    title = joined([f"Who gains and who loses in the replay with {side['name']}", mark])
    return section(title, tag("div", *tables, class_="tables"))


def _table(title: str, extra: str, rows: Sequence[Row], hidden: int) -> Html:
    reach = max(abs(r.cell.get("change", 0)) + (r.cell.get("change_margin") or 0) for r in rows)
    lines, words = [], []
    for row in rows:
        *figures, word = row.texts()
        bar = [_bar(row, reach) if word and reach else ""] * (extra == "jobs")
        jobs = [row.jobs] * bool(extra)
        lines.append([row.name, *jobs, *figures, *bar, tag("span", word, class_="verdict")])
        words.append(word)
    heads = [title, *[extra] * bool(extra), "baseline", "with it", "change", ""]
    shown = table(heads + [""] * (extra == "jobs"), lines, words, len(lines))
    return tag("div", shown, note(f"{hidden:,} more are in --csv.") if hidden else "")


def _bar(row: Row, reach: float) -> Html:
    """The change in a wait, with its interval."""
    change, half = (50 * (row.cell[key] or 0) / reach for key in ("change", "change_margin"))
    return Html(
        '<svg class="change" viewBox="-51 0 102 14" aria-hidden="true">'
        f'<rect x="{min(change, 0):.1f}" y="2" width="{abs(change):.1f}" height="10"/>'
        f'<path d="M0 0V14M{change - half:.1f} 7h{2 * half:.1f}"/></svg>'
    )
