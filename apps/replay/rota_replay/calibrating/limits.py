"""Limits that were evidently met: jobs waited beside free nodes while others like them ran."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rota.api import UNLIMITED, Bools, Floats, Ints
from rota_replay.calibrating.record import Record
from rota_replay.calibration.model import EACH, Limit, Measure
from rota_slurm.printing import counted

_FEWEST_JOBS, _FEWEST_HELD, _FEWEST_NODES = 4, 2, 5
"""The jobs that a limit covers, those that it held, and their nodes. Fewer are single cases."""
_REFILL = 120
"""Seconds after an end within which a start takes its place, or 1% of the run time if more."""
_LEAST_SHARE = 0.02
"""Of `Record.weight`, that a limit has to account for."""
_OF_OWN_WAITS = 0.5
"""Of the time for which its jobs waited beside free nodes, that it has to account for."""
_GROUPS = 30
_MOST_LIMITS = 12
_BATCH_GAP, _SMALLEST_BATCH = 3600, 20


@dataclass(frozen=True)
class Met:
    limit: Limit
    waits: Ints
    """The positions in `Record.waiter` at which it left the job no room."""


def limits_met(record: Record, open_: Bools) -> list[Met]:
    """The weightiest first. `open_` marks the waits that nothing else explains."""
    open_ = open_ & record.had_room
    found = [
        met for whose, jobs in _groups(record, open_) for met in _met(record, whose, jobs, open_)
    ]
    chosen: list[Met] = []
    while found and len(chosen) < _MOST_LIMITS:
        weights = [record.weight[met.waits] @ open_[met.waits] for met in found]
        if max(weights) <= _LEAST_SHARE:
            break
        # Of those that explain about as much, the one that comes first is the usual kind.
        best = next(n for n, weight in enumerate(weights) if weight >= 0.9 * max(weights))
        chosen.append(found.pop(best))
        open_[chosen[-1].waits] = False
    return _shared(record, chosen)


def _groups(record: Record, open_: Bools) -> Iterator[tuple[Limit, Bools]]:
    """Sets of jobs that may have had a limit in common, each with the line that names them."""
    blank = Limit("jobs", 1)
    waited = np.bincount(record.waiter, record.weight * open_, len(record.jobs)).astype(float)
    for key in "user", "account", "qos", "partition":
        column = getattr(record, key)
        names, codes = np.unique(column, return_inverse=True)
        for code in _weightiest(codes, waited) if len(names) > 1 else ():
            if names[code]:
                yield _of(blank, key, str(names[code])), codes == code
    if len(set(record.user)) > 1:
        return
    # Where the history names no users, jobs that ask for the same are likely to be one user's.
    partitions = np.unique(record.partition, return_inverse=True)[1]
    requests = np.column_stack([partitions, record.limit, record.nodes])
    codes = np.unique(requests, axis=0, return_inverse=True)[1].ravel()
    kinds = []
    for code in _weightiest(codes, waited):
        row = int((jobs := codes == code).argmax())
        if record.limit[row] < UNLIMITED and not jobs.all():
            alike = replace(
                blank, time_limit=int(record.limit[row]), job_nodes=int(record.nodes[row])
            )
            kinds.append((replace(alike, partition=str(record.partition[row])), jobs))
    yield from kinds
    for whose, jobs in kinds:
        rows = np.flatnonzero(jobs)
        batches = np.r_[0, np.diff(record.submit[rows]) > _BATCH_GAP].cumsum()
        for batch in _weightiest(batches, waited[rows])[:4] if batches[-1] else ():
            if len(own := rows[batches == batch]) < _SMALLEST_BATCH:
                continue
            start, end = int(record.submit[own[0]]), int(record.start[own].max()) + 1
            yield replace(whose, start=start, end=end), jobs


def _of(limit: Limit, key: str, name: str) -> Limit:
    whose: dict[str, Any] = {key: name}
    return replace(limit, **whose)


def _weightiest(codes: Ints, waited: Floats) -> list[int]:
    weights = np.bincount(codes, waited)
    return [code for code in np.argsort(-weights, kind="stable")[:_GROUPS] if weights[code]]


def _amounts(record: Record, measure: Measure) -> Ints:
    return np.ones(len(record.jobs), np.int64) if measure == "jobs" else getattr(record, measure)


def _met(record: Record, whose: Limit, jobs: Bools, open_: Bools) -> Iterator[Met]:
    """A limit is never below what ran, so the one to look at is the peak."""
    during = (record.edges[:-1] >= whose.start) & (record.edges[1:] <= whose.end)
    waits = np.flatnonzero(jobs[record.waiter] & during[record.waited_in])
    waiter, steps, unexplained = record.waiter[waits], record.waited_in[waits], open_[waits]
    soon = max(_REFILL, np.median((record.end - record.start)[jobs]) / 100)
    measures: tuple[Measure, ...] = ("jobs", "cpus", "gpus", "nodes")
    for measure in measures if jobs.sum() >= _FEWEST_JOBS else ():
        amounts = _amounts(record, measure)
        level = record.level(jobs, amounts)
        most = int(level.peaks(np.array([max(whose.start, record.first), whose.end]))[0])
        full = level.peaks(record.edges)[steps] + amounts[waiter] > most
        held = np.unique(waiter[full & unexplained])
        if len(held) < _FEWEST_HELD or record.nodes[held].sum() < _FEWEST_NODES:
            continue
        if full[unexplained].mean() < _OF_OWN_WAITS:
            continue
        ends, starts = np.sort(record.end[jobs]), np.unique(record.start[waiter])
        before = ends.searchsorted(starts, "right")
        refills = (before > 0) & (starts - ends[before - 1] <= soon)
        if most and refills.sum() >= _FEWEST_HELD:
            why = f"{counted(len(held), 'job')} waited at it beside free nodes"
            yield Met(replace(whose, measure=measure, most=most, why=why), waits[full])


def _shared(record: Record, chosen: list[Met]) -> list[Met]:
    """A figure that several users or accounts met, and none passed, is everyone's."""
    for key in "user", "account":
        column = getattr(record, key)
        for measure, most in dict.fromkeys((met.limit.measure, met.limit.most) for met in chosen):
            alike = [
                met
                for met in chosen
                if getattr(met.limit, key)
                and (met.limit.measure, met.limit.most) == (measure, most)
            ]
            amounts = _amounts(record, measure)
            levels = (record.level(column == name, amounts) for name in np.unique(column))
            if len(alike) > 1 and all(level.values.max() <= most for level in levels):
                why = f"{counted(len(alike), key)} waited at it beside free nodes"
                limit = _of(replace(alike[0].limit, why=why), key, EACH)
                merged = Met(limit, np.concatenate([met.waits for met in alike]))
                others = [met for met in chosen if all(met is not each for each in alike[1:])]
                chosen = [merged if met is alike[0] else met for met in others]
    return chosen
