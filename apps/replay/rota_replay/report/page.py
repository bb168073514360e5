"""`rota report --report`."""

from collections.abc import Iterator
from typing import Any

from rota_replay.capacity import RESOURCES
from rota_replay.display import amount
from rota_replay.levels import Level
from rota_replay.page.document import SLICE, Document, pairs, zoomable
from rota_replay.page.heading import Heading
from rota_replay.page.markup import Html, barred, finding, note, section, table, tag, tile
from rota_replay.page.names import Names
from rota_replay.page.series import Series, Slices
from rota_replay.report.ledger import Ledger
from rota_replay.report.sections import TITLES, Bar, Figures, Section, findings, sections
from rota_slurm.conf import config_of


def report_page(ledger: Ledger, result: Figures, anonymise: bool) -> str:
    heading, names = Heading.of(ledger.history, ledger.site), Names(anonymise)
    page = Document(heading.clock, ledger.first, ledger.last, names)
    title = "Report on " + ("a history" if anonymise else heading.cluster or ledger.source.name)
    tables = list(map(_section, sections(result, names)))
    tiles = [
        tile(name[0].upper() + name[1:], amount(result[key]))
        for key, name in TITLES.items()
        if result[key] is not None
    ]
    top = finding(findings(result, names), tiles)
    recorded = note("These figures add up what was recorded. Nothing is simulated.")
    body = (
        heading.header(title, (ledger.first, ledger.last), names, _settings(ledger)),
        tag("section", top, recorded, page.caution(result["notices"]), id="finding"),
        zoomable(pairs(*_charts(page, ledger, result))),
        *tables,
        page.basis(result["notices"]),
    )
    return page.written(title, body)


def _settings(ledger: Ledger) -> list[str]:
    """Those that bear on the bills."""
    config = config_of(ledger.site)
    weights = {
        name: config.written("TRESBillingWeights", name) for name in config.cluster.partitions
    }
    values = {f"Partition.{name}.TRESBillingWeights": text for name, text in weights.items()}
    values["PriorityFlags"] = config.written("PriorityFlags")
    return [f"{key}={value}" for key, value in values.items() if value]


def _charts(page: Document, ledger: Ledger, result: Figures) -> Iterator[Html]:
    def line(name: str, series: Series) -> list[dict[str, Any]]:
        return [{"name": name, "colour": "s1", "series": series}]

    slices, counted = Slices(ledger.first, ledger.last), (ledger.complete_from, ledger.last)
    for name, title in RESOURCES.items():
        if result["utilization"][name] is not None:
            lines = line("held", slices.means(ledger.level(name), ledger.capacity[name]))
            chart = {"unit": "percent", "top": 1, "counted": counted, "lines": lines}
            yield page.chart(name, f"{title} held", ("Means over ", SLICE, "."), **chart)
    if result["shortage"] is not None:
        lines = line("waiting", slices.peaks(Level(ledger.eligible, ledger.start)))
        words = ("The most eligible jobs waiting at once in each ", SLICE, ".")
        yield page.chart("queue", "Queue depth", words, unit="count", peaks=True, lines=lines)


def _section(part: Section) -> Html:
    def cell(value: str | Bar) -> str:
        return barred(value.text, value.part, mark=value.mark) if isinstance(value, Bar) else value

    rows = [list(map(cell, row)) for row in part.rows]
    shown = (note(part.note) if part.note else "", table(part.heads, rows)) if rows else ()
    lacking = (tag("p", sentence, class_="lacking") for sentence in part.lacking)
    return section(part.title, *shown, *lacking, id=part.key)
