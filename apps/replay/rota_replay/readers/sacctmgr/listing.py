"""The rows of `sacctmgr show event` and `show reservation`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from rota.api import UNLIMITED
from rota.errors import InputError
from rota.notation import HostBudget, Hostlist, quoted, split_list
from rota_replay.history import History
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_slurm.table import CELL_BREAK, Table, column_key
from rota_slurm.text import PathLike, read_lines

_KNOWN = (
    *("Cluster", "NodeName", "TimeStart", "TimeEnd", "State", "Reason", "User", "Name", "TRES"),
    *("Flags", "ID", "Assocs", "UnusedWall", "Start", "End", "NodeNames", "Nodes", "Duration"),
    *("Event", "EventRaw", "StateRaw", "ClusterNodes"),
)
_SYNONYMS = {"start": "timestart", "end": "timeend", "nodenames": "nodename", "nodes": "nodename"}
_FREE_HOSTS = 1000


@dataclass(frozen=True)
class Entry:
    place: str
    start: int
    end: int
    """UNLIMITED if it was still open."""
    nodes: tuple[str, ...] | None
    """None if the listing has no such column."""
    cells: Mapping[str, str]
    """By `column_key`."""


class Listing:
    """One file, read on the clock of a history."""

    def __init__(
        self, path: PathLike, command: str, history: History, time_format: str | None
    ) -> None:
        self.name, self._fix = os.fspath(path), f"Export it with: {command}"
        if not (history.from_accounting or history.epoch):
            cause = "the history has no dates to match with its times"
            raise InputError(self.name, cause, "In a workload, write nodes and reserve lines")
        self._epoch, self._parser = history.epoch, TimeParser(history.timezone, time_format)
        self._table = Table(read_lines(path), self.name, _KNOWN)
        positions = self._table.positions
        self._positions = {_SYNONYMS.get(key, key): positions[key] for key in positions}
        self._budget, self._hostlists = HostBudget(free=_FREE_HOSTS), {"": tuple[str, ...]()}

    def has(self, column: str) -> bool:
        return column_key(column) in self._positions

    def fault(self, cause: str, place: str | None = None) -> InputError:
        return InputError(place or self.name, cause, self._fix)

    def entries(self, needed: tuple[str, ...], cluster: str | None) -> list[Entry]:
        """Those of the history's cluster, in order of their start."""
        if missing := [name for name in (*needed, "TimeStart", "TimeEnd") if not self.has(name)]:
            raise self.fault(f"it has no column {missing[0]}")
        rows, chosen = list(self._rows()), split_list(cluster or "")
        clusters = sorted({cells.get("cluster", "") for _, cells in rows} - {""})
        if len(clusters) > 1 and not chosen:
            cause = f"it covers several clusters: {', '.join(map(quoted, clusters[:10]))}"
            raise InputError(self.name, cause, "Choose one with --cluster, or export only one")
        if chosen and clusters:
            if set(chosen).isdisjoint(clusters):
                raise self.fault(f"it is of cluster {quoted(clusters[0])}, not {quoted(chosen[0])}")
            rows = [(place, cells) for place, cells in rows if cells["cluster"] in chosen]
        for _, cells in rows:  # any date may show whether the day or the month comes first
            self._parser.is_ambiguous(cells["timestart"])
            self._parser.is_ambiguous(cells["timeend"])
        return sorted((self._entry(*row) for row in rows), key=lambda entry: entry.start)

    def _rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        table, reason = self._table, self._positions.get("reason")
        width, needed = len(table.header), max(self._positions.values()) + 1
        for line, row in chain.from_iterable(zip(*batch, strict=True) for batch in table.ragged()):
            cells, place = row.split(CELL_BREAK), f"{self.name}:{line}"
            if table.is_filler(cells):
                continue
            if len(cells) > width and reason is not None and table.delimiter:
                # sacctmgr quotes nothing, and a reason is whatever the administrator typed.
                text = slice(reason, reason + len(cells) - width + 1)
                cells[text] = [table.delimiter.join(cells[text])]
            if len(cells) < needed or any(map(str.strip, cells[width:])):
                cause = f"the row has {len(cells)} cells, and the header has {needed}"
                raise self.fault(cause, place)
            yield place, {key: cells[at].strip() for key, at in self._positions.items()}

    def _entry(self, place: str, cells: dict[str, str]) -> Entry:
        try:
            for key in ("nodename", "name"):
                if cells.get(key, "").endswith("+"):
                    raise ValueError(f"{quoted(cells[key])} is cut short")
            if cells.get("name") == "":
                raise ValueError("it has no name")
            start, end = map(self._parser.read, (cells["timestart"], cells["timeend"]))
            if start is None:
                raise ValueError("it has no start")
            if end is not None and start - 3600 <= end < start:
                end += 3600  # in the hour that autumn repeats
            if end is not None and end < start:
                raise ValueError("it ends before it starts")
            nodes = self._nodes(cells["nodename"]) if "nodename" in cells else None
        except ValueError as error:
            raise self.fault(str(error), place) from None
        end = UNLIMITED if end is None else end - self._epoch
        return Entry(place, start - self._epoch, end, nodes, cells)

    def _nodes(self, text: str) -> tuple[str, ...]:
        text = "" if text == "(null)" else text
        if text not in self._hostlists:
            listed = Hostlist(text)
            self._budget.spend(len(listed))
            self._hostlists[text] = tuple(listed)
        return self._hostlists[text]
