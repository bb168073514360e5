"""Accounts, QOS, usage, node events and reservations, and what the user may not see of them."""

import getpass
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from rota_beside.export.jobs import for_slurm
from rota_beside.export.pseudonyms import RealNames
from rota_beside.slurm import Slurm, SlurmError, settings_in
from rota_slurm.table import column_key

_ASSOCIATION = (
    "Cluster,Account,User,Partition,ParentName,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,"
    "GrpTRESMins,GrpTRESRunMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,"
    "DefaultQOS"
)
_NAMES = {
    **dict.fromkeys(("account", "parname", "parentname"), "account"),
    **dict.fromkeys(("qos", "defqos", "preempt"), "qos"),
    "user": "user",
    "partition": "partition",
    "reason": "reason",
}
_NAME_COLUMN = {"qos": "qos", "reservations": "reservation"}
_PRIVATE = {
    "jobs": "other users' jobs",
    "accounts": "other users' accounts",
    "users": "other users' associations",
    "usage": "other users' usage",
    "events": "node events",
    "reservations": "reservations",
}


@dataclass
class Listing:
    """A table as `-P` prints it. Only its last column may be free text."""

    kind: str
    header: list[str]
    rows: list[list[str]]

    def column(self, name: str) -> list[str]:
        places = [n for n, title in enumerate(self.header) if column_key(title) == name]
        return [row[place].strip() for row in self.rows for place in places]

    def text(self, names: RealNames) -> str:
        kinds = _NAMES | {"name": _NAME_COLUMN.get(self.kind, "")}
        columns = [kinds.get(column_key(title)) for title in self.header]

        def shown(kind: str | None, cell: str) -> str:
            name = cell.lstrip()  # sshare's indents are its tree
            return cell.removesuffix(name) + names.of_list(kind, name) if kind else cell

        rows = (map(shown, columns, row) for row in self.rows)
        return "".join("|".join(row) + "\n" for row in (self.header, *rows))


def commands(cluster: str, since: int, until: int) -> dict[str, tuple[str, ...]]:
    """By the field of `Export` that each fills."""
    show, here = ("sacctmgr", "-P", "show"), f"cluster={cluster}"
    period = here, f"start={for_slurm(since)}"
    return {
        "accounts": (*show, "assoc", here, f"format={_ASSOCIATION}"),
        "qos": (*show, "qos"),
        "usage": ("sshare", "-a", "-P", "-o", "Account,User,RawUsage"),
        "events": (
            *(*show, "event", *period, f"end={for_slurm(until)}"),
            "format=Cluster,NodeName,TimeStart,TimeEnd,State,Reason",
        ),
        # A maintenance that is still to come already holds long jobs back.
        "reservations": (
            *(*show, "reservation", *period, f"end={for_slurm(until + 366 * 86400)}"),
            "format=Cluster,NodeName,TRES,TimeStart,TimeEnd,Flags,Name",
        ),
    }


def read_listing(kind: str, output: str) -> Listing:
    first, *lines = output.split("\n")
    header, rows = first.split("|"), []
    for line in lines:
        cells = line.split("|", len(header) - 1)
        if len(cells) == len(header):  # else it is the rest of a reason with a line break
            rows.append([*cells[:-1], cells[-1].replace("|", "/")])
    return Listing(kind, header, rows)


def hidden_from_user(slurm: Slurm) -> Iterator[str]:
    """Slurm leaves private rows out without a word."""
    user, private = getpass.getuser(), slurm.config.get("PrivateData", "")
    if os.geteuid() == 0 or slurm.config.get("SlurmUser", "").partition("(")[0] == user:
        return
    with suppress(SlurmError):
        level = slurm.run("sacctmgr", "-nP", "show", "user", f"name={user}", "format=AdminLevel")
        if level.strip() in ("Operator", "Administrator"):
            return
    with suppress(SlurmError):
        database = settings_in(slurm.run("sacctmgr", "show", "configuration"))
        private += "," + database.get("PrivateData", "")
    for word, what in _PRIVATE.items():
        if word in private.split(","):
            yield f"{what}, which PrivateData={word} shows only to operators"
