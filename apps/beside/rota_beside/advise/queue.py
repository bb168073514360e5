"""A real Slurm's unfinished jobs, with the priorities of those that compete."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rota_beside.slurm import Slurm, delimiter, rows_in

_FIELDS = {
    "JobID": "JobID",
    "Array": "ArrayJobID",
    "Tasks": "ArrayTaskID",
    "Het": "HetJobID",
    "State": "State",
    "Restarts": "RestartCnt",
    "User": "UserName",
    "Account": "Account",
    "Partition": "Partition",
    "QOS": "QOS",
    "Timelimit": "TimeLimit",
    "ReqTRES": "tres-alloc",
    "Constraints": "Feature",
    "JobName": "Name",
    "Comment": "Comment",
    "Nice": "Nice",
    "Deadline": "Deadline",
    "Accrue": "AccrueTime",
    "Submit": "SubmitTime",
}
"""squeue's fields, under sacct's names where it has them."""
_SPRIO = "%i|%r|%Y|%S|%N|%A|%B|%F|%J|%P|%Q|%T"
_IDS_AT_ONCE = 5000

Cells = dict[str, str]


class Key(NamedTuple):
    """With the time, since ids come round again."""

    id: int
    submit: int


class Standing(NamedTuple):
    """A row of sprio."""

    priority: int
    site_factor: int
    shortfall: int
    """By how much its factors add up to less than 1, which is the least priority."""


@dataclass(slots=True)
class QueuedJob:
    """What one update reaches: a job, a whole array, or a whole heterogeneous job."""

    key: Key
    cells: Cells
    standings: dict[str, Standing] = field(default_factory=dict)
    """By partition. Empty if it runs, is held, waits for another job or has a fixed priority."""
    site_factors: dict[int, list[str]] = field(default_factory=dict)
    """Those that can be seen, and the parts that have each. Two if someone has set a task's."""
    requeued: bool = False
    """It has kept its id and its SiteFactor, and got a new submit time."""


def read_queue(slurm: Slurm) -> list[QueuedJob]:
    listed = list(_squeue(slurm))
    ranked = _ranked(slurm.run("sprio", "-h", "--local", "-o", _SPRIO))
    jobs: dict[int, QueuedJob] = {}
    for cells in (*listed, *_folded_tasks(slurm, listed, ranked)):
        whole = next(cells[n] for n in ("Het", "Array", "JobID") if cells[n].strip("0N/A "))
        key = Key(int(whole), int(cells["Submit"]))
        job = jobs.setdefault(key.id, QueuedJob(key, cells))
        if rows := ranked.get(cells["JobID"]):
            # Under CALCULATE_RUNNING, sprio lists running jobs too.
            if not job.standings and cells["State"] == "PENDING":
                job.cells, job.standings = cells, rows
            job.site_factors.setdefault(_site_factor(rows), []).append(_address(cells))
        job.key = min(job.key, key)
        job.requeued |= cells["Restarts"] != "0"
    return list(jobs.values())


def _squeue(slurm: Slurm, *selection: str) -> Iterator[Cells]:
    mark = delimiter()
    layout = ",".join(f"{name}:{mark}" for name in _FIELDS.values()).removesuffix(mark)
    listing = slurm.run("squeue", "-ah", "--local", *selection, "-O", layout)
    for cells in rows_in(listing, mark, list(_FIELDS)):
        limit = cells["Timelimit"].replace("NOT_SET", "")
        cells["Timelimit"] = f"00:{limit:0>5}" if limit.count(":") == 1 else limit
        yield cells


def _folded_tasks(
    slurm: Slurm, listed: list[Cells], ranked: dict[str, dict[str, Standing]]
) -> Iterator[Cells]:
    """squeue folds a pending task into its array's row, even one with a SiteFactor of its own."""
    arrays = [cells["JobID"] for cells in listed if cells["Tasks"] != "N/A"]
    usual = {0, *(_site_factor(ranked[number]) for number in arrays if number in ranked)}
    unlisted = ranked.keys() - {cells["JobID"] for cells in listed} if arrays else ()
    apart = [number for number in unlisted if _site_factor(ranked[number]) not in usual]
    for first in range(0, len(apart), _IDS_AT_ONCE):
        # squeue fails on a single id that has gone, but not on one of several.
        ids = ",".join([*apart[first : first + _IDS_AT_ONCE], apart[first]])
        yield from _squeue(slurm, "-j", ids)


def _site_factor(rows: dict[str, Standing]) -> int:
    return next(iter(rows.values())).site_factor


def _address(cells: Cells) -> str:
    """What scontrol calls this row alone."""
    if tasks := re.match(r"[\d,:-]+", cells["Tasks"]):
        return f"{int(cells['Array'])}_[{tasks[0]}]"
    return str(int(cells["JobID"]))


def _ranked(listing: str) -> dict[str, dict[str, Standing]]:
    """By job and partition. Of a job's rows for several QOS, the best counts."""
    ranked: dict[str, dict[str, Standing]] = {}
    width = _SPRIO.count("%")
    for line in listing.replace(" ", "").splitlines():
        cells = line.split("|")
        if len(cells) != width or not cells[2].isdecimal():
            continue  # as "Unable to find jobs matching..."
        number, partition, priority, site, nice, *factors = cells
        # sprio gives no factors for a priority that an operator has fixed.
        if not "".join([site, *factors]).strip("0") and int(priority) > max(-int(nice), 1):
            continue
        shortfall = 0
        if priority == "1":
            points = re.findall(r"(?:^|=|\|)(-?\d+)", "|".join([site, *factors]))
            shortfall = max(1 + int(nice) - sum(map(int, points)), 0)
        rows, row = ranked.setdefault(number, {}), Standing(int(priority), int(site), shortfall)
        rows[partition] = max(rows.get(partition, row), row)
    return ranked
