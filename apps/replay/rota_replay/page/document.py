"""The frame of a page. Its words and tables are HTML, and its script draws the charts."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

from rota_replay.page.heading import Clock
from rota_replay.page.markup import Html, bullets, joined, note, section, tag
from rota_replay.page.names import Names
from rota_slurm.printing import counted, without_surrogates

_SCRIPTS = ("uplot/uPlot.iife.min.js", "common.js", "period.js", "charts.js", "nodes.js", "page.js")
_STYLES = ("uplot/uPlot.min.css", "page.css")
_BUTTONS = {
    "earlier": ("←", "Earlier"),
    "later": ("→", "Later"),
    "zoom-in": ("+", "Zoom in"),
    "zoom-out": ("\N{MINUS SIGN}", "Zoom out"),
    "zoom-reset": ("Show all", ""),
}
_KEYS = (
    "Drag across a chart to zoom them all, or scroll with Ctrl. With the focus on a chart, ← and → "
    "read it, Shift with them moves it, + and - zoom, and 0 shows all."
)
SLICE = tag("span", "slice", class_="slice")
"""For the note of a chart over time: the script keeps the length of its slices here."""


class Document:
    """Its methods give markup, and keep what the script will need for it."""

    def __init__(self, clock: Clock, first: int, last: int, names: Names) -> None:
        """The charts run from `first` to `last`."""
        self.clock, self.names = clock, names
        period = {"first": first, "last": last, "offsets": clock.offsets(first, last)}
        self.data: dict[str, Any] = {"period": period, "charts": {}}

    def chart(self, name: str, title: str, words: Sequence[str], **chart: Any) -> Html:
        """`chart` is what `LineChart` in charts.js takes."""
        self.data["charts"][name] = chart
        return section(title, note(*words), canvas(name, title))

    def caution(self, notices: Sequence[str]) -> Html:
        """Whoever is handed the page has not seen the terminal."""
        link = tag("a", "what this rests on", href="#basis")
        return note("Before you rely on it, read ", link, ".") if notices else Html()

    def basis(self, notices: Sequence[str]) -> Html:
        if notices and self.names.replaced:
            notices = [
                f"rota gave {counted(len(notices), 'notice')} about its input. Notices may hold "
                "names, so ask whoever made this page for them."
            ]
        return section("What this rests on", bullets(notices), id="basis") if notices else Html()

    def written(self, title: str, body: Iterable[str]) -> str:
        def read(*names: str) -> str:
            assets = files("rota_replay.page") / "assets"
            return "\n".join(assets.joinpath(name).read_text("utf-8") for name in names)

        script = f'"use strict";\n/* uPlot: {read("uplot/LICENSE")}*/\n{read(*_SCRIPTS)}'
        html = read("page.html").format(
            title=joined([title]),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=read(*_STYLES),
            body=joined(body),
            # With no `<` in it, no name can end the element that holds it.
            data=json.dumps(self.data, separators=(",", ":")).replace("<", "\\u003c"),
            script=script,
        )
        return without_surrogates(html)


def canvas(name: str, title: str) -> Html:
    """Where the script draws a chart. As an application, it gets a screen reader's arrow keys."""
    return tag("div", id=name, class_="chart", tabindex="0", role="application", aria_label=title)


def zoomable(*charts: str) -> Html:
    """Charts over time, below the buttons that zoom them."""
    buttons = (tag("button", text, id=k, aria_label=label) for k, (text, label) in _BUTTONS.items())
    bar = tag("div", tag("output", id="shown"), *buttons, id="zoom", class_="controls")
    return tag("div", bar, tag("p", _KEYS, class_="note keys"), *charts)


def pairs(*sections: str) -> Html:
    return tag("div", *sections, class_="pair")
