"""One run, boiled down to the figures by which runs are compared."""

from collections.abc import Iterator

import numpy as np

from rota.api import Bools, Ints, ratio
from rota_replay.run import usable_cpus
from rota_replay.shares import entitlements
from rota_replay.table import JobTable
from rota_replay.usage import Usage
from rota_replay.whatif.asked import WholeJobs

Measures = dict[str, dict[str, dict[str, float]]]
"""By grouping, group and figure. The whole history is the group ALL of the grouping ALL."""
ALL = "all"
WEEK = "week"
"""The grouping by the week of submission, counted from 1."""
_WEEK = 7 * 86400
FIGURES_VERSION = 4
"""Rises when a figure comes to mean something else, so that stored runs are not mixed with new."""


def measure(jobs: WholeJobs) -> Measures:
    """Use of the cluster counts only while jobs arrive, since all work gets done in the end."""
    table = jobs.table
    site, seconds = table.replay.site, table.seconds_run(*table.busy_period)

    measures: Measures = {}
    nobody, held_by = np.zeros(0, np.int64), Usage(table)
    for kind, grouping in table.groupings.items():
        members = {grouping.names[c]: rows for c, rows in _members(grouping.codes, jobs.measured)}
        rejected, hours = table.rejected[kind], held_by.by_group(kind)
        if kind == "account":  # One with jobs of the warm-up alone still has usage.
            members = dict.fromkeys(grouping.names, nobody) | members
        measures[kind] = {
            name: _of_jobs(jobs, members.get(name, nobody), rejected[name]) | hours.get(name, {})
            for name in (*members, *(name for name in rejected if name not in members))
        }

    # An account whose jobs are all rejected still has its share.
    names, codes = list(measures["account"]), table.groupings["account"].codes
    billed = np.bincount(codes, seconds * table.billing, len(names)).astype(np.float64)
    used, due = ratio(billed, float(billed.sum())), entitlements(site.accounts, names)
    for name, usage, share in zip(names, used.tolist(), due.tolist(), strict=True):
        measures["account"][name].update(usage=usage, share=share)

    held, asked = (float((table.run * n)[~table.lost].sum()) for n in (table.cpus, table.asked))
    overall = _of_jobs(jobs, np.flatnonzero(jobs.measured), table.rejected["user"].total()) | {
        "utilization": table.utilization(),
        **held_by.overall(),
        "share_gap": float(np.abs(used - due).sum()) / 2 if due.any() else 0,
        "lost_cpu_hours": table.lost_cpu_hours() + jobs.restart_cpu_hours,
        "shared_cpu_hours": table.shared / 3600,
        "unasked": 1 - asked / held if held else 0,
        "requeues": int((table.requeued & (table.end >= table.first)).sum()),
        "timeouts": int((jobs.measured & jobs.timed_out).sum()),
        "cpus": usable_cpus(site.cluster),
    }
    measures[WEEK] = {
        str(week + 1): _of_jobs(jobs, rows, 0)
        for week, rows in _members(_weeks(table), jobs.measured)
    }
    return {ALL: {ALL: overall | table.own_figures()}} | measures


def _weeks(table: JobTable) -> Ints:
    """A last part of under half a week goes with the week before."""
    count = max(round((table.last_arrival - table.first) / _WEEK), 1)
    return np.minimum((table.submit - table.first) // _WEEK, count - 1)


def _members(codes: Ints, counted: Bools) -> Iterator[tuple[int, Ints]]:
    rows = np.flatnonzero(counted)
    rows = rows[codes[rows].argsort(kind="stable")]
    present, firsts = np.unique(codes[rows], return_index=True)
    return zip(present.tolist(), np.split(rows, firsts[1:]), strict=False)


def _of_jobs(jobs: WholeJobs, rows: Ints, rejected: int) -> dict[str, float]:
    table = jobs.table
    started, pending = rows[table.started[rows]], int(table.pending[rows].sum())
    counts: dict[str, float] = {
        "jobs": len(started),
        "cancelled": len(rows) - len(started) - pending,
        "shut_out": rejected + pending,
        "cut_short": int(table.lost[started].sum()),
    }
    if not len(started):
        return counts
    wait, slowdown, suspended = jobs.wait[started], jobs.slowdown[started], jobs.suspended[started]
    for_gpus = wait[table.gpus[started] > 0]
    median, p95, p99 = np.percentile(wait, (50, 95, 99)).tolist()
    return counts | {
        "mean_wait": float(wait.mean()),
        **({"mean_gpu_wait": float(for_gpus.mean())} if len(for_gpus) else {}),
        "median_wait": median,
        "p95_wait": p95,
        "p99_wait": p99,
        "max_wait": float(wait.max()),
        "mean_bounded_slowdown": float(slowdown.mean()),
        "mean_suspended": float(suspended.mean()),
    }
