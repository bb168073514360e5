"""Whole rows from sacct's output, which escapes neither delimiters nor newlines in a field."""

import re
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from rota.api import Bools
from rota_replay.readers.sacct.block import rows_of
from rota_replay.readers.sacct.columns import Batch
from rota_slurm.table import CELL_BREAK, Cells, Table, column_key

MAX_DELIMITERS_IN_FIELDS = 2000

_DIGIT = re.compile("[0-9]")
_STEP = re.compile(r"[^.\[]*\.\w")
_TIME = r"(?i:unknown|none)|[\w ,]{0,30}\d[-/.: ]\d.*|[\d.]{5,}|"
_SPAN = r"[\d:.-]*|(?i:unlimited|partition_limit|invalid)"
_NUMBER = r"[\d.]*[KMG]?"
_TRES = r"[\w/:.-]+=.*|"
_SHAPES = {
    r"\d+([_+.].*)?": ("jobid", "jobidraw"),
    _TIME: ("submit", "eligible", "start", "end"),
    _SPAN: ("elapsed", "timelimit", "timelimitraw", "cputime", "totalcpu", "suspended"),
    _NUMBER: (
        *("reqcpus", "reqnodes", "alloccpus", "allocnodes", "ncpus", "nnodes", "ntasks", "uid"),
        *("gid", "priority", "elapsedraw", "cputimeraw", "dbindex", "associd", "consumedenergyraw"),
    ),
    r"[\d.]*[KMGTP]?[nc?]?": ("reqmem", "maxrss"),
    r"(\d+:\d+)?": ("exitcode", "derivedexitcode"),
    r"[A-Za-z_]{2,}( by \d+)?\+?": ("state",),
    _TRES: ("reqtres", "alloctres", "tresusageintot", "tresusageinave", "tresusageinmax"),
    r"(\S*/)?(sbatch|srun|salloc)\b.*|": ("submitline",),
    r"/.*|": ("workdir",),
    r"[^\s=|]*": ("user", "account", "partition", "qos", "cluster", "group"),
    r"[^\s=|]*|None assigned": ("nodelist",),
    r"": ("",),
}
_SHAPE_OF = {key: shape for shape, keys in _SHAPES.items() for key in keys}
_LOOSE = ("user", "account", "partition", "qos", "cluster", "group", "nodelist")
# In the order in which they are suspected of holding the delimiter.
_FREE_TEXT = (
    *("submitline", "constraints", "jobname", "comment", "admincomment", "systemcomment"),
    *("extra", "workdir", "stdout", "stderr", "stdin", "container"),
)
_COMMA_LISTS = ("reqtres", "alloctres", "nodelist", "flags", "reqgres", "allocgres", "partition")

Plan = list[tuple[int, int]]
"""The columns that hold delimiters, with how many each has."""


class RowRepairer:
    """Joins the lines of a row, and gives spare cells back to the fields that they came from."""

    def __init__(self, table: Table) -> None:
        self._table, self._delimiter = table, table.delimiter or " "
        keys = self._keys = [column_key(title) for title in table.header]
        suspects = (*(_COMMA_LISTS if self._delimiter == "," else ()), *_FREE_TEXT)
        self._free = {n: suspects.index(key) for n, key in enumerate(keys) if key in suspects}
        self._tests: dict[int, Callable[[str], object]] = {
            n: re.compile(rf"\s*+(?:{_SHAPE_OF[key]})\s*+", re.S).fullmatch
            for n, key in enumerate(keys)
            if key in _SHAPE_OF
        }
        self._strict = [n for n in self._tests if n not in self._free and keys[n] not in _LOOSE]
        self._first_free = min(self._free, default=len(keys))
        # Enough of the columns ahead of any free text to tell the beginning of a row.
        self._leading = [n for n in self._strict if n < self._first_free][:3]
        self._movable = [(n, test) for n, test in self._tests.items() if n > self._first_free]
        self._ends_in_text = max(table.positions.values()) in self._free
        self._plans: dict[int, Plan] = {}
        self._id = table.positions.get("jobid", len(keys))
        # A row is buffered until the next one begins, since its last field may go on.
        self._buffered: Cells = []
        self._buffered_line = 0
        self._last_field: list[str] = []

    def batches(self) -> Iterator[Batch]:
        for numbers, lines in self._table.ragged():
            batch, done = Batch(), 0
            for odd in rows_of(~self._intact(lines)):
                if odd > done:
                    self._flush(batch)
                    batch.places += numbers[done:odd]
                    batch.rows += lines[done:odd]
                self._add_line(numbers[odd], lines[odd].split(CELL_BREAK), batch)
                done = odd + 1
            yield batch
        self._flush(batch := Batch())
        yield batch

    def _intact(self, lines: list[str]) -> Bools:
        """The lines that need no repair: they fit the header, and no neighbour is short."""
        spare = np.array(list(map(str.count, lines, repeat(CELL_BREAK)))) + 1 - len(self._keys)
        # Of blank rows, rules and the header again, only the last can have a digit.
        whole: Bools = (spare == 0) & np.fromiter(map(_DIGIT.search, lines), bool, len(lines))
        whole[1:-1] &= (spare[:-2] >= 0) & (spare[2:] >= 0)
        whole[[0, -1]] = False
        return whole & (not _DIGIT.search("".join(self._table.header)))

    def _add_line(self, number: int, cells: Cells, batch: Batch) -> None:
        buffered = self._buffered
        if buffered and self._continues(buffered, cells):
            self._last_field.append(cells[0])
            if len(cells) > 1:
                buffered[-1:] = ["\n".join([buffered[-1], *self._last_field]), *cells[1:]]
                self._last_field = []
        elif cells[0][:1].isdigit() or not self._is_filler(cells):
            self._flush(batch)
            self._buffered_line, self._buffered = number, cells

    def _flush(self, batch: Batch) -> None:
        cells, self._buffered = self._buffered, []
        if not cells:
            return
        if self._last_field:
            cells[-1] = "\n".join([cells[-1], *self._last_field])
            self._last_field = []
        if len(cells) == len(self._keys):
            batch.add(self._buffered_line, cells)
        elif not (self._id < min(self._first_free, len(cells)) and _STEP.match(cells[self._id])):
            # A step is not worth repairing.
            batch.add(self._buffered_line, self._repaired(cells))

    def _is_filler(self, cells: Cells) -> bool:
        first = cells[0].strip()
        doubtful = not first[:1].isalnum() or first.lower() == self._table.header[0].lower()
        return doubtful and self._table.is_filler(cells)

    def _continues(self, buffered: Cells, cells: Cells) -> bool:
        width, first_free = len(self._keys), self._first_free
        if not first_free < len(buffered) < width + MAX_DELIMITERS_IN_FIELDS:
            return False
        if len(cells) >= width and (len(buffered) >= width or self._is_filler(cells)):
            return False
        leading = self._leading
        if len(cells) > first_free and all(self._tests[n](cells[n]) for n in leading):
            whole = len(buffered) >= width and (len(cells) > width // 2 or not self._ends_in_text)
            if any(cells[n] for n in leading) or whole or len(cells) >= width + first_free:
                return False
        if len(buffered) < width or self._ends_in_text:
            return True
        row = self._repaired(buffered)
        return isinstance(row, str) or not all(self._tests[n](row[n]) for n in self._strict)

    def _repaired(self, cells: Cells) -> Cells | str:
        width = len(self._keys)
        spare = len(cells) - width
        if spare <= 0:
            # Editors and spreadsheets drop empty cells from the end of a line.
            lost = self._keys[len(cells) :]
            if all(key in (*_FREE_TEXT, "ntasks", "reservation", "") for key in lost):
                return cells + [""] * -spare
        elif not any(cells[width:]) and all(self._tests[n](cells[n]) for n in self._strict):
            return cells[:width]
        if self._free and 0 < spare <= MAX_DELIMITERS_IN_FIELDS:
            repaired = self._apply(self._plans.get(spare, []), cells)
            if len(repaired) != width or not self._looks_right(repaired, self._plans[spare]):
                self._plans[spare] = self._plan(cells, spare)
                repaired = self._apply(self._plans[spare], cells)
            return repaired
        return f"the row has {len(cells)} cells, and the header has {width}"

    def _looks_right(self, cells: Cells, plan: Plan) -> bool:
        """Whether a plan that suited another row suits this one."""
        mark = self._delimiter
        return all(cells[n].strip(mark) == cells[n] for n, _ in plan) and all(
            test(cells[n]) for n, test in self._movable
        )

    def _apply(self, plan: Plan, cells: Cells) -> Cells:
        cells = cells.copy()
        for column, count in plan:
            pieces = cells[column : column + count + 1]
            cells[column : column + count + 1] = [self._delimiter.join(pieces)]
        return cells

    def _plan(self, cells: Cells, spare: int) -> Plan:
        """The way to share out the spare cells under which most columns look as they should."""
        never = float("-inf")
        # For each number of spare cells used so far: the best score, and the plan that has it.
        best: list[tuple[float, Plan]] = [(0, []), *[(never, [])] * spare]
        for column in range(len(self._keys)):
            if test := self._tests.get(column):
                best = [
                    (score + 10 * bool(score > never and test(cells[column + used])), plan)
                    for used, (score, plan) in enumerate(best)
                ]
            if column in self._free:
                best = self._widen(best, column, cells)
        return best[spare][1]

    def _widen(
        self, best: list[tuple[float, Plan]], column: int, cells: Cells
    ) -> list[tuple[float, Plan]]:
        """Let a column take more cells. Text seldom begins or ends with the delimiter."""
        widened = best.copy()
        opening, opened_at = float("-inf"), 0
        for used, (score, _) in enumerate(best):
            blank = not cells[column + used]
            joined = opening - blank - (1 + self._free[column]) / 100
            if joined > score:
                widened[used] = joined, [*best[opened_at][1], (column, used - opened_at)]
            if score - blank > opening:
                opening, opened_at = score - blank, used
        return widened
