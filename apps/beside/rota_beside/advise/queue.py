"""A real Slurm's unfinished jobs, with the priorities of those that compete."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rota_beside.slurm import Slurm, delimiter, rows_in

_FIELDS = {
    "JobID": "JobID",
    "Array": "ArrayJobID",
    "Het": "HetJobID",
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
    "Accrue": "AccrueTime",
    "Submit": "SubmitTime",
}
"""squeue's fields, under sacct's names where it has them."""
_SPRIO = "%i|%r|%Y|%S|%N|%A|%B|%F|%J|%P|%Q|%T"


class Key(NamedTuple):
    """With the time, since ids come round again."""

    id: int
    submit: int


@dataclass(slots=True)
class QueuedJob:
    """What one update reaches: a job, a whole array, or a whole heterogeneous job."""

    key: Key
    cells: dict[str, str]
    priorities: dict[str, int] = field(default_factory=dict)
    """By partition. Empty if it runs, is held, waits for another job or has a fixed priority."""
    site_factors: set[int] = field(default_factory=set)
    """More than one only if someone has set a single task's."""


def read_queue(slurm: Slurm) -> list[QueuedJob]:
    mark = delimiter()
    layout = ",".join(f"{name}:{mark}" for name in _FIELDS.values()).removesuffix(mark)
    listing = slurm.run("squeue", "-ah", "--local", "-O", layout)
    ranked = _ranked(slurm.run("sprio", "-h", "--local", "-o", _SPRIO))
    jobs: dict[int, QueuedJob] = {}
    for cells in rows_in(listing, mark, list(_FIELDS)):
        limit = cells["Timelimit"].replace("NOT_SET", "")
        cells["Timelimit"] = f"00:{limit:0>5}" if limit.count(":") == 1 else limit
        whole = next(cells[n] for n in ("Het", "Array", "JobID") if cells[n].strip("0N/A "))
        key = Key(int(whole), int(cells["Submit"]))
        job = jobs.setdefault(key.id, QueuedJob(key, cells))
        if rows := ranked.get(cells["JobID"]):
            if not job.priorities:
                job.cells, job.priorities = cells, {name: priority for name, priority, _ in rows}
            job.site_factors.add(rows[0][2])
        job.key = min(job.key, key)
    return list(jobs.values())


def _ranked(listing: str) -> dict[str, list[tuple[str, int, int]]]:
    """By job: each partition, with the priority and the site factor there."""
    ranked: dict[str, list[tuple[str, int, int]]] = {}
    for line in listing.splitlines():
        cells = line.replace(" ", "").split("|")
        if len(cells) != _SPRIO.count("%") or not cells[2].isdecimal():
            continue  # as "Unable to find jobs matching..."
        number, partition, priority, site, nice, *factors = cells
        # sprio gives no factors for a priority that an operator has fixed.
        unexplained = not "".join([site, *factors]).strip("0")
        if not (unexplained and int(priority) > max(-int(nice), 1)):
            ranked.setdefault(number, []).append((partition, int(priority), int(site)))
    return ranked
