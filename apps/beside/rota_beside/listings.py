"""How to ask for accounts, QOS, usage, node events and reservations, and what is kept private."""

from collections.abc import Iterator
from contextlib import suppress

from rota_beside.slurm import Slurm, SlurmError, for_slurm, settings_in

_SHOW = "sacctmgr", "-P", "show"
_ASSOCIATION = (
    "Cluster,Account,User,Partition,ParentName,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,"
    "GrpTRESMins,GrpTRESRunMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,"
    "DefaultQOS"
)
DEFAULT_ACCOUNTS = (*_SHOW, "user", "format=User,DefaultAccount")
_PRIVATE = {
    "jobs": "other users' jobs",
    "accounts": "other users' accounts",
    "users": "other users' associations",
    "usage": "other users' usage",
    "events": "node events",
    "reservations": "reservations",
}


def of_accounts(cluster: str) -> dict[str, tuple[str, ...]]:
    """The commands, by the option whose file each prints."""
    return {
        "accounts": (*_SHOW, "assoc", f"cluster={cluster}", f"format={_ASSOCIATION}"),
        "qos": (*_SHOW, "qos"),
        "usage": ("sshare", "-a", "-m", "-P", "-o", "Account,User,Partition,RawUsage"),
    }


def of_outages(cluster: str, since: int, until: int) -> dict[str, tuple[str, ...]]:
    period = f"cluster={cluster}", f"start={for_slurm(since)}"
    return {
        "events": (
            *(*_SHOW, "event", *period, f"end={for_slurm(until)}"),
            "format=Cluster,NodeName,TimeStart,TimeEnd,State,Reason",
        ),
        # A maintenance that is still to come already holds long jobs back.
        "reservations": (
            *(*_SHOW, "reservation", *period, f"end={for_slurm(until + 366 * 86400)}"),
            "format=Cluster,NodeName,TRES,TimeStart,TimeEnd,Flags,Name",
        ),
    }


def hidden_from_user(slurm: Slurm) -> Iterator[str]:
    """Slurm leaves private rows out without a word."""
    private = slurm.config.get("PrivateData", "")
    with suppress(SlurmError):
        if slurm.is_operator():
            return
    with suppress(SlurmError):
        database = settings_in(slurm.run("sacctmgr", "show", "configuration"))
        private += "," + database.get("PrivateData", "")
    for word, what in _PRIVATE.items():
        if word in private.split(","):
            yield f"{what}, which PrivateData={word} shows only to operators"
