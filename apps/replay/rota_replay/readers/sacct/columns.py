"""sacct's columns: their names, which of them a replay needs, and how to export them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from rota.errors import InputError
from rota_replay.export import EXPORT_COMMAND, EXPORTED
from rota_slurm.table import BATCH_ROWS, CELL_BREAK, Cells, column_key

KNOWN = (
    *EXPORTED,
    *("AllocCPUS", "NCPUS", "AllocNodes", "NNodes", "ElapsedRaw", "TimelimitRaw", "CPUTimeRAW"),
    *("UID", "GID", "Group", "Cluster", "ReqGRES", "ExitCode", "DerivedExitCode", "Priority"),
    *("CPUTime", "Suspended", "Comment", "WorkDir", "Flags", "Exclusive"),
    *("TRESUsageInAve", "TRESUsageInMax"),
)

XDMOD = (
    *("JobID", "JobIDRaw", "Cluster", "Partition", "QOS", "Account", "Group", "GID", "User"),
    *("UID", "Submit", "Eligible", "Start", "End", "Elapsed", "ExitCode", "State", "NNodes"),
    *("NCPUS", "ReqCPUS", "ReqMem", "ReqTRES", "AllocTRES", "Timelimit", "NodeList", "JobName"),
)
"""What Open XDMoD has sacct write, without a header. Many sites keep years of it."""

BLANK_IN_STEPS = ("user", "partition", "timelimit")

_STAND_INS = {
    "jobid": "jobidraw",
    "user": "uid",
    "submit": "eligible",
    "alloccpus": "ncpus",
    "allocnodes": "nnodes",
}
_SIZES = ("reqcpus", "reqtres", "alloccpus", "alloctres", "reqnodes", "allocnodes")

Row = tuple[int, Cells | str]
"""A row's place in the file, with its cells or else with what is wrong with it."""


@dataclass
class Batch:
    places: list[int] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    """Each has all of its cells, with CELL_BREAK between them."""
    faults: list[tuple[int, str]] = field(default_factory=list)

    def add(self, place: int, cells: Cells | str) -> None:
        if isinstance(cells, str):
            self.faults.append((place, cells))
        else:
            self.places.append(place)
            self.rows.append(CELL_BREAK.join(cells))


def in_batches(rows: Iterator[Row]) -> Iterator[Batch]:
    for first in rows:
        batch = Batch()
        for row in first, *islice(rows, BATCH_ROWS - 1):
            batch.add(*row)
        yield batch


class Export(NamedTuple):
    """Rows of any of Slurm's accounting formats, under sacct's column names."""

    positions: Mapping[str, int]
    """By `column_key`."""
    batches: Iterable[Batch]
    place: str = "{name}:{number}"


def positions_of(columns: Iterable[str]) -> dict[str, int]:
    return {column_key(column): position for position, column in enumerate(columns)}


def usable_positions(positions: Mapping[str, int], name: str) -> dict[str, int]:
    """The positions with stand-ins filled in, if there are enough columns for a replay."""
    have = {key: positions[other] for key, other in _STAND_INS.items() if other in positions}
    have |= positions
    ways = ({"elapsed"}, {"elapsedraw"}, {"start", "end"}, {"cputimeraw", "alloccpus"})
    needs = {
        "when jobs were submitted (Submit)": "submit" in have,
        "how long they ran (Elapsed, or Start and End)": any(way <= have.keys() for way in ways),
        "their size (ReqCPUS, ReqTRES or AllocCPUS)": any(key in have for key in _SIZES),
    }
    if missing := [what for what, present in needs.items() if not present]:
        raise InputError(
            name,
            f"no column says {', or '.join(missing)}",
            f"Export the history with: {EXPORT_COMMAND}",
        )
    return have


def assumptions(positions: Mapping[str, int]) -> list[str]:
    """What a replay has to assume for want of a column."""
    effects = {
        ("jobid", "jobidraw", *BLANK_IN_STEPS): "JobID, so any step counts as a job",
        ("submit",): "Submit, so Eligible stands in for it",
        ("user", "uid"): "User, so one user owns every job",
        ("timelimit", "timelimitraw"): "Timelimit, so jobs get their partition's default",
        ("partition",): "Partition, so jobs go to the default one",
        ("reqmem", "reqtres", "alloctres"): "ReqMem, so jobs get the default memory",
        ("reqcpus", "reqtres", "alloccpus", "ncpus", "alloctres"): "ReqCPUS, so a job has one CPU "
        "on each node",
        ("state",): "State, so every job that ran succeeds",
    }
    return [
        f"The history has no column {effect}."
        for keys, effect in effects.items()
        if positions.keys().isdisjoint(keys)
    ]
