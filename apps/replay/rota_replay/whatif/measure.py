"""One run, boiled down to the figures by which runs are compared."""

from collections.abc import Iterator

import numpy as np

from rota.model.accounts import Accounts
from rota.model.arrays import Bools, Floats, Ints
from rota.model.tree import ratio
from rota_replay.shares import entitlements
from rota_replay.summary import bounded_slowdown
from rota_replay.table import JobTable

Measures = dict[str, dict[str, dict[str, float]]]
"""By grouping, group and figure. The whole history is the group ALL of the grouping ALL."""
ALL = "all"


def measure(table: JobTable, accounts: Accounts, cpus: int) -> Measures:
    """Use of the cluster counts only while jobs arrive, since all work gets done in the end."""
    wait = (table.start - table.submit).astype(np.float64)
    counted = table.measured & table.started
    last = table.last_arrival if table.last_arrival > table.first else table.now
    seconds = table.seconds_run(table.first, last)

    measures: Measures = {}
    for kind, grouping in table.groupings.items():
        measures[kind] = {
            grouping.names[code]: _waits(wait[rows], table.run[rows])
            for code, rows in _members(grouping.codes, counted)
        }

    names, codes = table.groupings["account"].names, table.groupings["account"].codes
    billed = np.bincount(codes, seconds * table.billing, len(names)).astype(np.float64)
    used, due = ratio(billed, float(billed.sum())), entitlements(accounts, names)
    for name, usage, share in zip(names, used.tolist(), due.tolist(), strict=True):
        figures = measures["account"].setdefault(name, {"jobs": 0})
        figures.update(usage=usage, share=share)

    capacity = cpus * (last - table.first)
    overall = _waits(wait[counted], table.run[counted]) | {
        "utilization": float((seconds * table.cpus).sum()) / capacity if capacity > 0 else 0,
        "share_gap": float(np.abs(used - due).sum()) / 2 if due.any() else 0,
        "cancelled": int((table.measured & ~table.started & ~table.pending).sum()),
        "shut_out": table.rejected + int((table.measured & table.pending).sum()),
    }
    return {ALL: {ALL: overall}} | measures


def _members(codes: Ints, counted: Bools) -> Iterator[tuple[int, Ints]]:
    rows = np.flatnonzero(counted)
    rows = rows[codes[rows].argsort(kind="stable")]
    present, firsts = np.unique(codes[rows], return_index=True)
    return zip(present.tolist(), np.split(rows, firsts[1:]), strict=False)


def _waits(wait: Floats, run: Ints) -> dict[str, float]:
    if not len(wait):
        return {"jobs": 0}
    median, p95, p99 = np.percentile(wait, (50, 95, 99)).tolist()
    return {
        "jobs": len(wait),
        "mean_wait": float(wait.mean()),
        "median_wait": median,
        "p95_wait": p95,
        "p99_wait": p99,
        "max_wait": float(wait.max()),
        "mean_bounded_slowdown": float(bounded_slowdown(wait, run).mean()),
    }
