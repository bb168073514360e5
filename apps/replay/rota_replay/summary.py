"""A replay in figures."""

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np

from rota.api import Floats, Ints
from rota_replay.run import Replay
from rota_replay.table import JobTable
from rota_replay.trust import trust
from rota_replay.usage import Usage, gpu_wait
from rota_replay.work import cpus_asked

_NAMED = 5
_DISPLACED = "were running at the start, did not fit this cluster, and queued again"


def summarise(replay: Replay) -> dict[str, Any]:
    """Waits and slowdown are over the jobs that started, from their first submission.

    A job of the warm-up counts only for the CPUs that it holds once that is over.
    """
    history, table = replay.history, JobTable(replay)
    accuracy = trust(table)  # first, so that its arrays are freed before the others are made
    started = np.flatnonzero(table.measured & table.started)
    wait, slowdown = table.waits(started)
    states = Counter(job.state for job in compress(table.jobs, table.measured))
    refusals = Counter(why.partition(" (")[0] for s, why in table.refusals if s.at >= table.first)
    submissions = int((~table.requeued).sum()) + len(table.refusals)
    adjusted = history.adjusted + Counter({_DISPLACED: replay.clock.displaced})
    median, tail = np.percentile(wait, (50, 95)).tolist() if len(wait) else (0, 0)
    return {
        "jobs": len(wait),
        "rejected": refusals.total(),
        "dropped": history.dropped.total(),
        "pending": states["PENDING"],
        "warm_up_jobs": submissions - states.total() - refusals.total(),
        "mean_wait": float(wait.mean()) if len(wait) else 0,
        "median_wait": median,
        "p95_wait": tail,
        "max_wait": float(wait.max(initial=0)),
        "mean_bounded_slowdown": float(slowdown.mean()) if len(wait) else 0,
        "utilization": table.utilization(),
        **dict.fromkeys(("gpu_utilization", "memory_utilization", "mean_gpu_wait")),
        **Usage(table).overall(),
        **gpu_wait(table, started),
        "recorded_utilization": _recorded_utilization(table),
        "utilization_period": list(table.busy_period),
        "lost_cpu_hours": table.lost_cpu_hours(),
        "cut_short": int((table.measured & table.lost).sum()),
        "figures": table.own_figures(),
        "first_submit": table.first,
        "last_submit": table.last_arrival,
        "last_end": table.last_end,
        "until": replay.until,
        "requeues": len(replay.clock.interrupted),
        "states": dict(states.most_common()),
        "longest_waiting_users": _longest_waiting(table, started, wait),
        "rejected_by_cause": dict(refusals.most_common()),
        "dropped_by_cause": dict(history.dropped.most_common()),
        "adjusted_by_cause": dict(adjusted.most_common()),
        "pending_by_reason": _pending_by_reason(table),
        "trust": accuracy,
        "notices": replay.notices,
    }


def _pending_by_reason(table: JobTable) -> dict[str, dict[str, Any]]:
    reasons: dict[str, dict[str, Any]] = {}
    for row in np.flatnonzero(table.measured & table.pending & ~table.started).tolist():
        why = table.replay.engine.wait_of(table.jobs[row])
        first = {"jobs": 0, "example": table.label(row), "detail": why.detail}
        reasons.setdefault(why.reason, first)["jobs"] += 1
    return reasons


def _recorded_utilization(table: JobTable) -> float | None:
    (first, last), used, has_record = table.busy_period, 0, False
    for submission, job in table.replay.outcomes():
        if (start := submission.recorded_start) is not None:
            cpus = cpus_asked(submission.spec) if isinstance(job, str) else job.cpus
            used += cpus * max(min(start + submission.runtime, last) - max(start, first), 0)
            has_record = True
    return used / table.capacity if table.capacity and has_record else None


def _longest_waiting(table: JobTable, started: Ints, wait: Floats) -> list[dict[str, Any]]:
    users = table.groupings["user"]
    codes, firsts, jobs = np.unique(users.codes[started], return_index=True, return_counts=True)
    mean = np.bincount(users.codes[started], wait)[codes] / jobs
    return [
        {"user": users.names[codes[n]], "jobs": int(jobs[n]), "mean_wait": float(mean[n])}
        for n in np.lexsort((firsts, -mean))[:_NAMED]
        if mean[n] > 0
    ]
