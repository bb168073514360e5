"""Four ways to judge how much longer jobs will wait. Each is often far out, but seldom all four."""

from collections.abc import Iterator
from heapq import heappop, heappush

import numpy as np

from rota.api import Bools, Floats, Ints
from rota_replay.forecast.record import Moment

NAMES = ("waits so far", "pace", "cluster's backlog", "own backlog")
_PEERS = 20
_PEERS_AMONG = 2000


def of_waiting(moment: Moment, rows: Ints) -> Floats:
    """Seconds for each of `rows`, which are all that wait, in the order of the queue.

    The columns are those of `NAMES`. NaN is where there is nothing to go by.
    """
    record, running = moment.record, moment.running
    found = np.full((len(rows), len(NAMES)), np.nan)
    found[:, 0] = moment.time - record.eligible[rows]
    # While a job waits, what is free is evidently of no use to it.
    for places in _groups(record.on_gpus[rows]):
        rivals = running & (record.on_gpus == record.on_gpus[rows[places[0]]])
        found[places, 2] = _backlog(moment, rivals, rows[places])
    for places in _groups(record.pool[rows]):
        if (rivals := running & (record.pool == record.pool[rows[places[0]]])).any():
            found[places, 3] = _backlog(moment, rivals, rows[places])
    moving = moment.started & (record.start >= record.eligible[rows].min())
    moved, busy = _by_kind(moment, moving), _by_kind(moment, running)
    for places in _groups(record.kind[rows]):
        kind, own = record.kind[rows[places[0]]], rows[places]
        if kind in moved:
            found[places, 1] = _pace(moment, moved[kind], own)
        if kind in busy:
            found[places, 3] = _backlog(moment, busy[kind], own)
    # A queue that stands still is evidence too.
    found[:, 1] = np.where(np.isnan(found[:, 1]), found[:, 0], found[:, 1])
    return found


def of_arrival(moment: Moment, rows: Ints, new: int) -> Floats:
    """The same columns for a job that joins `rows` now."""
    record, running = moment.record, moment.running
    found = np.full(len(NAMES), np.nan)
    found[0] = _peers_wait(moment, new)
    alike = np.append(rows[record.kind[rows] == record.kind[new]], new)
    if len(alike) > 1:
        moved = np.flatnonzero(moment.started & (record.kind == record.kind[new]))
        found[1] = np.fmax(_pace(moment, moved, alike)[-1], 0)
    same_unit = record.on_gpus == record.on_gpus[new]
    in_use = moment.size[running & same_unit].sum()
    capacity = record.capacity.get("gpu" if record.on_gpus[new] else "cpu") or _peak(
        moment, same_unit
    )
    free = max(capacity - in_use, 0)
    for column, among in (2, same_unit), (3, record.pool == record.pool[new]):
        ahead = rows[among[rows]]
        waits = _backlog(moment, running & among, np.append(ahead, new), free)
        fills_a_gap = len(ahead) and moment.size[new] <= free and record.limit[new] <= waits[0]
        found[column] = 0 if fills_a_gap else waits[-1]
    return found


def _groups(keys: Ints | Bools) -> Iterator[Ints]:
    """The places of equal keys, in order."""
    order = np.argsort(keys, kind="stable")
    if len(order):
        yield from np.split(order, np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1)


def _by_kind(moment: Moment, among: Bools) -> dict[int, Ints]:
    rows = np.flatnonzero(among)
    kinds = moment.record.kind[rows]
    return {kinds[places[0]]: rows[places] for places in _groups(kinds)}


def _backlog(moment: Moment, running: Bools | Ints, queue: Ints, free: float = 0) -> Floats:
    """The waits if `queue` takes turns at what `running` leave, and all run for a likely time."""
    size, left = moment.size, moment.time_left
    ends = sorted(zip(left[running].tolist(), size[running].tolist(), strict=True))
    waits, wait = [], 0.0
    for needed, run_time in zip(size[queue].tolist(), left[queue].tolist(), strict=True):
        while free < needed and ends:
            end, freed = heappop(ends)
            wait, free = max(wait, end), free + freed
        free = max(free - needed, 0)
        heappush(ends, (wait + run_time, needed))
        waits.append(wait)
    return np.array(waits)


def _pace(moment: Moment, moved: Ints, queue: Ints) -> Floats:
    """The next N of a kind take as long to start as its last N did.

    This counts all that really held them back: limits, and arrivals that went ahead of them.
    """
    since = moment.record.eligible[queue].min()
    starts = moment.record.start[moved]
    ago = np.sort(moment.time - starts[starts >= since])
    if not len(ago):
        return np.full(len(queue), np.nan)
    place = np.arange(1, len(queue) + 1)
    lately = ago[np.minimum(place, len(ago)) - 1] * np.maximum(place / len(ago), 1)
    # One burst of starts a moment ago does not make a fast queue.
    on_average = place * (moment.time - since) / (len(ago) + 1)
    paces: Floats = np.maximum(lately, on_average / 2)
    return paces


def _peers_wait(moment: Moment, new: int) -> float:
    """The median wait of the recent batches that are most like a job."""
    record = moment.record
    rows = np.flatnonzero((moment.started | moment.waiting) & (record.pool == record.pool[new]))
    rows = rows[np.unique(record.batch[rows], return_index=True)[1][-_PEERS_AMONG:]]
    if not len(rows):
        return np.nan
    ago = moment.time - record.eligible[rows]
    distance = (
        np.abs(np.log(moment.size[rows] / moment.size[new]))
        + np.abs(np.log(record.limit[rows] / record.limit[new])) / 2
        + np.log1p(ago / 3600) / 2
        + (record.user[rows] != record.user[new]) / 2
    )
    waits = np.where(moment.started[rows], record.start[rows] - record.eligible[rows], 2 * ago)
    nearest = np.argsort(distance, kind="stable")[:_PEERS]
    weights = np.exp(-2 * (distance[nearest] - distance[nearest[0]]))
    return float(np.quantile(waits[nearest], 0.5, weights=weights, method="inverted_cdf"))


def _peak(moment: Moment, among: Bools) -> float:
    """The most that has been in use at once."""
    record, rows = moment.record, among & moment.started
    times = np.append(np.minimum(record.end[rows], moment.time), record.start[rows])
    changes = np.append(-record.held[rows], record.held[rows])
    return float(changes[np.argsort(times, kind="stable")].cumsum().max(initial=0))
