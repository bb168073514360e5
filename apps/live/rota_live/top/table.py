"""Rows of text in columns that give way to a narrow terminal."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from rota_slurm.printing import masked

GAP = "  "
WIDEST = 60


class Column(NamedTuple):
    title: str
    right: bool = False
    least: int = 0
    """If set, the column may be cut down to this width."""
    spare: int = 0
    """If set, the column may be left out. The highest goes first."""


class Line(NamedTuple):
    cells: Sequence[str]
    style: str = ""


def plain(text: str) -> str:
    """Text that a terminal will only show, in characters that its encoding has."""
    encoding = getattr(sys.__stdout__, "encoding", "ascii")  # Textual replaces sys.stdout
    return masked(text).encode(encoding, "replace").decode(encoding)


@lru_cache(4096)
def _width(text: str) -> int:
    return cell_len(plain(text[: WIDEST * 4]))


def cut(text: str, width: int) -> str:
    """As in sacct, a `+` says that there was more."""
    text = plain(text[: (width + 1) * 4])
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "+"


@dataclass
class Table:
    """The first column's title names the table. A column with no text in it is left out."""

    columns: Sequence[Column]
    lines: list[Line]

    def widths(self, room: int) -> dict[int, int]:
        """By the number of each column that is shown."""
        wanted = {}
        for at, column in enumerate(self.columns):
            if widest := max(map(_width, {line.cells[at] for line in self.lines}), default=0):
                wanted[at] = max(min(widest, WIDEST), len(column.title))
        least = {
            at: min(max(self.columns[at].least or n, len(self.columns[at].title)), n)
            for at, n in wanted.items()
        }

        def excess(widths: dict[int, int]) -> int:
            return sum(widths.values()) + len(GAP) * (len(widths) - 1) - room

        for at in sorted(wanted, key=lambda at: -self.columns[at].spare):
            if self.columns[at].spare and excess(least) > 0:
                del wanted[at], least[at]
        for _ in range(min(excess(wanted), sum(wanted.values()) - sum(least.values()))):
            wanted[max(wanted, key=lambda at: wanted[at] - least[at])] -= 1
        return wanted

    def saying_more(self, count: int) -> "Table":
        """With `+3` after its name, if so many lines are out of sight."""
        if count <= 0 or not self.columns:
            return self
        first, *others = self.columns
        return Table([first._replace(title=f"{first.title} +{count:,}"), *others], self.lines)

    @property
    def heading(self) -> Line:
        return Line([column.title for column in self.columns])

    def text(self, line: Line, widths: dict[int, int]) -> str:
        cells = []
        for at, width in widths.items():
            cell = cut(line.cells[at], width)
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if self.columns[at].right else cell + padding)
        return GAP.join(cells).rstrip()
