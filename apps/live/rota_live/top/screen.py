"""The full screen. Its own text is ASCII in the terminal's colours, so any ssh client shows it."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from rota.errors import RotaError
from rota_live.top import sections
from rota_live.top.sections import Row
from rota_live.top.table import Table, cut

MAX_DUTY = 0.05
"""The share of the time for which one screen keeps the controller answering."""
LONGEST_PAUSE = 30
SILENCE = 5
"""Seconds after which an answer is overdue."""
KEYS = "q quit  Tab next table  arrows scroll  Enter zoom"


@dataclass
class Answered(Message):
    overview: Row | None
    problem: str = ""


class Pane(ScrollView, can_focus=True):
    """A table under its heading. Only the lines in sight are laid out."""

    def __init__(self, name: str) -> None:
        super().__init__(id=name)
        self.table = self._shown = Table((), [])
        self._widths: dict[int, int] = {}

    def fit(self, width: int, height: int) -> None:
        self.display, self.styles.height = height > 0, height
        self._shown = self.table.saying_more(len(self.table.lines) + 1 - height)
        self._widths = self._shown.widths(width) if height else {}
        self.virtual_size = Size(width, 1 + len(self.table.lines))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        table, at, text, style = self._shown, self.scroll_offset.y + y - 1, "", ""
        if y == 0:
            text = table.text(table.heading, self._widths)
            style = "reverse cyan" if self.has_focus else "reverse"
        elif at < len(table.lines):
            text, style = table.text(table.lines[at], self._widths), table.lines[at].style
        shown = self.rich_style + Style.parse(style)
        return Strip([Segment(text, shown)]).adjust_cell_length(self.size.width, shown)


def heights(wanted: list[int], room: int) -> list[int]:
    """The first may have half, and the others equal parts. What one does not need goes to the rest.

    Where not all can have a heading and a line, the last give way.
    """
    given = [0] * len(wanted)
    shown = [at for at, lines in enumerate(wanted) if lines][: room // 2]
    for at in shown:
        given[at] = 2
    while sum(given) < room and (short := [at for at in shown if given[at] < wanted[at]]):
        first = short[0] == 0 and given[0] < room // 2
        given[0 if first else min(short, key=given.__getitem__)] += 1
    return given


class Top(App[None]):
    CSS = """
    Screen { overflow: hidden; }
    Pane { overflow: hidden scroll; scrollbar-size: 0 0; }
    Static { height: auto; text-wrap: nowrap; text-overflow: clip; }
    #headline { text-style: bold; }
    #notes { color: ansi_yellow; }
    #keys { dock: bottom; }
    #keys.problem { color: ansi_red; text-style: bold reverse; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+c", "quit", priority=True),
        Binding("enter", "zoom"),
        Binding("tab", "turn(1)", priority=True),
        Binding("shift+tab", "turn(-1)", priority=True),
        Binding("ctrl+z", "suspend_process"),
    ]
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, first: Row, read: Callable[[], Row], every: float) -> None:
        super().__init__()
        self.theme, self.animation_level = "ansi-dark", "none"
        self._overview, self._read, self._every = first, read, every
        self._panes = [Pane(name) for name in sections.NAMES]
        self._chosen: Pane | None = None
        self._zoomed = False
        self._problem = ""
        self._asked_at: float | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="headline", markup=False)
        yield Static(id="notes", markup=False)
        yield from self._panes
        yield Static(id="keys", markup=False)

    def on_mount(self) -> None:
        self.on_answered(Answered(self._overview))
        self.set_interval(1, self._show_keys)
        # After Ctrl-Z and `fg`, Textual would draw only what changes.
        self.app_resume_signal.subscribe(self, lambda app: self.screen.refresh())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
        # Textual waits for its own workers, so a silent controller would keep `q` waiting.
        threading.Thread(target=self._keep_asking, daemon=True).start()

    def _keep_asking(self) -> None:
        took = [0.0, 0.0]
        while True:
            # One slow answer, such as the first forecast, does not slow the screen.
            time.sleep(max(self._every, min(min(took) / MAX_DUTY, LONGEST_PAUSE)))
            self._asked_at = began = time.monotonic()
            try:
                answer = Answered(self._read())
            except RotaError as error:
                answer = Answered(None, str(error))
            took, self._asked_at = [took[1], time.monotonic() - began], None
            self.post_message(answer)

    def on_answered(self, answer: Answered) -> None:
        self._problem = answer.problem
        if answer.overview:
            self._overview = answer.overview
            for pane, table in zip(
                self._panes, sections.tables(answer.overview).values(), strict=True
            ):
                pane.table = table
        self._arrange()

    def on_resize(self) -> None:
        self.call_after_refresh(self._arrange)

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self._arrange()

    def action_turn(self, step: int) -> None:
        filled = [pane for pane in self._panes if pane.table.lines]
        if self._chosen in filled:
            self._chosen = filled[(filled.index(self._chosen) + step) % len(filled)]
            self._arrange()

    def _arrange(self) -> None:
        (width, height), notes = self.size, list(sections.notes(self._overview))
        self._write("headline", sections.headline(self._overview))
        self._write("notes", *notes)
        self._show_keys()
        if not (self._chosen and self._chosen.table.lines):
            self._chosen = next((pane for pane in self._panes if pane.table.lines), None)
        room = max(height - 2 - len(notes), 0)
        wanted = [len(pane.table.lines) + bool(pane.table.lines) for pane in self._panes]
        given = heights(wanted, room)
        if self._chosen and (self._zoomed or not given[self._panes.index(self._chosen)]):
            given = [room * (pane is self._chosen) for pane in self._panes]
        for pane, lines in zip(self._panes, given, strict=True):
            pane.fit(width, lines)
        self.set_focus(self._chosen)

    def _show_keys(self) -> None:
        problem, asked_at = self._problem, self._asked_at
        if asked_at and time.monotonic() > asked_at + SILENCE:
            problem = "the controller is slow to answer"
        self._write("keys", f"Out of date, still trying: {problem}" if problem else KEYS)
        self.query_one("#keys").set_class(bool(problem), "problem")

    def _write(self, where: str, *lines: str) -> None:
        widget = self.query_one(f"#{where}", Static)
        text = "\n".join(cut(line, self.size.width) for line in lines)
        widget.display = bool(lines)
        if text != widget.content:
            widget.update(text)
