"""A report in figures, as `--json` prints it. What the history cannot tell is null."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rota.api import Bools, Floats
from rota.runtime import ROOT
from rota_replay.capacity import RESOURCES
from rota_replay.report.ledger import Ledger
from rota_replay.report.shortage import shortage
from rota_replay.run import inferred_notices
from rota_replay.shares import entitlements
from rota_replay.table import NO_ACCOUNT, Grouping
from rota_slurm.conf import config_of
from rota_slurm.printing import counted

HOURS = {"cpu": "cpu_hours", "gpu": "gpu_hours", "mem": "memory_gb_hours"}
CLASSES = (0.1, 0.25, 0.5, 0.75)
"""The edges between classes of the part of a request that was used."""
_UNITS = {"cpu": 1, "gpu": 1, "mem": 1 / 1024}
_OF_USE = {
    "cpu": ("TotalCPU", {"totalcpu"}),
    "mem": ("MaxRSS", {"maxrss", "tresusageintot", "tresusageinave", "tresusageinmax"}),
    "gpu": ("TRESUsageInTot", {"tresusageintot", "tresusageinave", "tresusageinmax"}),
}
_PARTIAL = "PrivateData lets you see only some of the jobs"
_ASSUMED = ("cut short", "cut off", "other clusters", "past the requested", "before their submit")
"""What the readers assume for a replay's sake is no news here, but for these."""


def figures(ledger: Ledger) -> dict[str, Any]:
    lacking, history = dict(_lacking(ledger)), ledger.history
    known = [name for name in RESOURCES if ledger.held[name].any() or _is_unused(ledger, name)]
    hours = {HOURS[name]: ledger.hours * ledger.held[name] * _UNITS[name] for name in known}
    if ledger.billing is not None:
        hours["billing_hours"] = ledger.hours * ledger.billing
    measured = {name: _measured(ledger, name) for name in RESOURCES}
    everyone = Grouping([""], np.zeros(len(ledger.jobs), np.int64))
    (totals,) = _groups(ledger, everyone, hours, measured).values()
    users = _groups(ledger, ledger.users, hours, measured)
    accounts = _groups(ledger, ledger.accounts, hours, measured)
    _add_shares(ledger, accounts, hours.get("billing_hours", hours["cpu_hours"]))
    counted_ones = [name for name in known if name != "mem" or _counts_memory(ledger)]
    return {
        "since": ledger.first,
        "until": ledger.last,
        "inferred_cluster": history.from_accounting and not config_of(ledger.site).path,
        **totals,
        "utilization": {name: _held(ledger, name) if name in known else None for name in RESOURCES},
        "accounts": None if "accounts" in lacking else _listed("account", accounts),
        "users": None if "users" in lacking else _listed("user", users),
        "requests": {
            "time": None if "time" in lacking else _time(ledger),
            **{name: _requests(ledger, name, measured[name]) for name in RESOURCES},
        },
        "shortage": None if "shortage" in lacking else shortage(ledger, counted_ones),
        "lacking": lacking,
        "notices": [*_notices(ledger), *inferred_notices(history, ledger.site)],
    }


def _is_unused(ledger: Ledger, resource: str) -> bool:
    """Whether no job holding it means none did, and not that it goes unrecorded."""
    tracked = "gres/gpu" in ledger.site.cluster.tres and "alloctres" in ledger.history.columns
    return resource == "cpu" or (resource == "gpu" and tracked and ledger.capacity["gpu"] > 0)


def _listed(kind: str, groups: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    rows = ({kind: name} | group for name, group in groups.items())
    return sorted(rows, key=lambda row: (-(row["billing_hours"] or 0), -row["cpu_hours"]))


def _measured(ledger: Ledger, resource: str) -> Bools:
    """A running job's steps have yet to be measured."""
    known: Bools = ~np.isnan(ledger.used[resource]) & (ledger.held[resource] > 0)
    return known & ledger.finished & (ledger.hours > 0)


def _groups(
    ledger: Ledger, grouping: Grouping, hours: dict[str, Floats], measured: dict[str, Bools]
) -> dict[str, dict[str, Any]]:
    def sums(values: Floats | Bools) -> list[float]:
        totals: list[float] = np.bincount(grouping.codes, values, len(grouping.names)).tolist()
        return totals

    nothing = [None] * len(grouping.names)
    columns: dict[str, list[Any]] = {"jobs": list(map(int, sums(ledger.ran)))}
    for key in (*HOURS.values(), "billing_hours"):
        columns[key] = sums(hours[key]) if key in hours else nothing
    for name, rows in measured.items():
        weight, held = rows * ledger.hours * _UNITS[name], ledger.held[name]
        used = np.fmin(ledger.used[name], held)
        columns[name] = [
            {"held_hours": whole, "idle_hours": whole - part, "efficiency": part / whole}
            if whole
            else None
            for whole, part in zip(sums(weight * held), sums(weight * used), strict=True)
        ]
    # Of each GPU, as a mean over the GPU-hours for which it is known.
    weight = (
        ~np.isnan(ledger.gpu_memory) * ledger.finished * ledger.hours * (ledger.held["gpu"] > 0)
    )
    parts = (
        sums(weight * np.nan_to_num(ledger.gpu_memory) / 1024),
        sums(weight * ledger.held["gpu"]),
    )
    columns["gpu_memory_gb"] = [
        gb / gpus if gpus else None for gb, gpus in zip(*parts, strict=True)
    ]
    return {
        name: {key: column[n] for key, column in columns.items()}
        for n, name in enumerate(grouping.names)
    }


def _add_shares(ledger: Ledger, accounts: dict[str, dict[str, Any]], billed: Floats) -> None:
    """An account that has users and ran nothing still has its share."""
    tree, charged = ledger.site.accounts, billed * ledger.usage_factor
    used = np.bincount(ledger.accounts.codes, charged) / (charged.sum() or 1)
    for account, part in zip(accounts.values(), used.tolist(), strict=True):
        account |= {"use": part, "share": None}
    if not _has_shares(ledger):
        return
    idle = {k: v and type(v)() for k, v in next(iter(accounts.values())).items()}
    idle |= dict.fromkeys((*RESOURCES, "gpu_memory_gb"))
    for entry in tree.associations:
        if entry.user and entry.account != ROOT:
            accounts.setdefault(entry.account, dict(idle))
    listed = {entry.account for entry in tree.associations}
    names = [name for name in accounts if name in listed]
    for name, share in zip(names, entitlements(tree, names).tolist(), strict=True):
        accounts[name]["share"] = share


def _has_shares(ledger: Ledger) -> bool:
    return ledger.site.accounts.associations_supplied


def _held(ledger: Ledger, resource: str) -> float | None:
    whole = ledger.capacity[resource] * (ledger.last - ledger.complete_from) / 3600
    if not whole or (resource == "mem" and not _counts_memory(ledger)):
        return None
    return float(ledger.hours_from(ledger.complete_from) @ ledger.held[resource] / whole)


def _counts_memory(ledger: Ledger) -> bool:
    """Whether the scheduler gave out memory, so that it could run short."""
    written = config_of(ledger.site).written("SelectTypeParameters") or "CR_Core_Memory"
    return "memory" in written.lower() and ledger.capacity["mem"] > ledger.capacity["node"]


def _spread(asked: Floats, used: Floats, hours: Floats | float) -> dict[str, Any]:
    parts = np.minimum(used / asked, 1)
    classes = np.bincount(np.searchsorted(CLASSES, parts, "right"), minlength=len(CLASSES) + 1)
    return {
        "jobs": len(parts),
        "requested_hours": float((asked * hours).sum()),
        "used_hours": float((asked * parts * hours).sum()),
        "median_part": float(np.median(parts)),
        "jobs_by_part": classes.tolist(),
    }


def _limited(ledger: Ledger) -> Bools:
    return ledger.ended_within & (ledger.limit > 0)


def _time(ledger: Ledger) -> dict[str, Any]:
    rows = _limited(ledger)
    timeouts = {"timeouts": int(ledger.timed_out[rows].sum())}
    return _spread(ledger.limit[rows], ledger.run[rows], 1 / 3600) | timeouts


def _requests(ledger: Ledger, name: str, rows: Bools) -> dict[str, Any] | None:
    if not rows.any():
        return None
    hours = ledger.hours[rows] * _UNITS[name]
    return _spread(ledger.held[name][rows], ledger.used[name][rows], hours)


def _lacking(ledger: Ledger) -> Iterator[tuple[str, str]]:
    """The parts of a report that this history cannot fill, and why."""
    history, columns = ledger.history, ledger.history.columns

    def no(names: str) -> str:
        if history.from_accounting:
            return f"the history has no column {names}"
        return f"a trace has nothing like sacct's {names}"

    if ledger.accounts.names == [NO_ACCOUNT] or (columns and "account" not in columns):
        if not _has_shares(ledger):
            yield "accounts", "no job has an account" if "account" in columns else no("Account")
    elif not _has_shares(ledger):
        yield "shares", _PARTIAL if ledger.source.partial else "no shares were given (--accounts)"
    if columns and columns.isdisjoint(("user", "uid")):
        yield "users", no("User")
    if ledger.billing is None:
        yield "bills", "AllocTRES gives no billing, and no slurm.conf gives weights (-f)"
    if not ledger.held["gpu"].any() and columns.isdisjoint(("alloctres", "reqtres", "reqgres")):
        yield "gpu_hours", no("AllocTRES")
    elif ledger.capacity["gpu"] and not (ledger.held["gpu"].any() or _is_unused(ledger, "gpu")):
        yield "gpu_hours", "AllocTRES names no GPU, which takes AccountingStorageTRES=gres/gpu"
    if not ledger.held["mem"].any():
        sized = not columns.isdisjoint(("alloctres", "reqtres", "reqmem"))
        yield "memory_gb_hours", "no job has memory in its record" if sized else no("ReqMem")
    if any("has no requested times" in notice for notice in history.notices):
        yield "time", "the trace lacks requested times"
    elif not _limited(ledger).any():
        named = not columns.isdisjoint(("timelimit", "timelimitraw"))
        yield "time", "no job with a time limit ended in the period" if named else no("Timelimit")
    for name, (column, keys) in _OF_USE.items():
        if _measured(ledger, name).any() or (name == "gpu" and not ledger.held[name].any()):
            continue
        if columns.isdisjoint(keys):
            yield name, no(column)
        elif not ledger.held[name].any():
            yield name, "no job has memory in its record"
        else:
            what = "gres/gpuutil" if name == "gpu" else column
            of_gpus = "rota[gpu], or for Slurm gres.conf's AutoDetect"
            needs = of_gpus if name == "gpu" else "JobAcctGatherType"
            yield name, f"no finished job has {what}, which takes its steps (no -X) and {needs}"
    if all(job.recorded_start is None for job in history.submissions) and ledger.ran.any():
        yield "shortage", no("Start")
    elif ledger.source.partial:
        yield "shortage", _PARTIAL


def _notices(ledger: Ledger) -> Iterator[str]:
    history = ledger.history
    yield from history.notices_of_the_record()
    yield from ledger.notices
    if ledger.source.partial:
        yield f"This is not the whole cluster: {_PARTIAL}."
    for cause, jobs in history.dropped.items():
        yield f"Left out, {counted(jobs, 'job')}: {cause}."
    for cause, jobs in history.adjusted.items():
        if jobs and any(words in cause for words in _ASSUMED):
            yield f"Clipped or assumed, {counted(jobs, 'job')}: {cause}."
    if unplaced := sum(job.recorded_start is None and not job.abandoned for job in ledger.jobs):
        yield f"With no recorded start, and counted from submission: {counted(unplaced, 'job')}."
    if ledger.complete_from > ledger.first:
        time = history.format_time(ledger.complete_from)
        yield (
            f"No job ends before {time}, so the export seems to begin then. Utilisation and "
            "shortage count from then, and hours from the first job. --since sets both."
        )
