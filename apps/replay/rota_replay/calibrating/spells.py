"""When the machine or part of it was away: nodes stood idle while jobs that fit them waited."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rota.api import Bools, Floats, Ints
from rota_replay.calibrating.record import Level, Pool, Record
from rota_replay.calibration.model import Away, Closed
from rota_slurm.printing import counted

_FEWEST_WAITING = 3
"""Fewer jobs than this may have had reasons of their own."""
_FEWEST_STEPS = 2
_LEAST_SHARE = 0.003
"""Of `Record.weight`, that a spell has to account for."""
_MOST_CLOSURES = 10
_MINOR = 0.2
"""A partition that does less of a pool's work than this may have only some of its nodes."""


def closures(record: Record) -> list[Closed]:
    """Spells in which nothing started, and that ended with nothing running."""
    times = np.unique(record.start[record.start >= record.first])
    running = record.level(record.start < record.end, np.ones(len(record.jobs)))
    gaps = np.flatnonzero(np.diff(np.r_[record.first, times]) > _FEWEST_STEPS * record.step)
    fits = np.zeros(len(record.waiter), bool)
    for pool in record.pools:
        fits |= _fits(record, pool)
    edges, empty = record.edges[record.waited_in], []
    for last_start, end in zip(np.r_[record.first, times][gaps], times[gaps], strict=True):
        before = running.times.searchsorted(end) - 1
        if not running.values[before]:
            empty.append((int(last_start), max(int(running.times[before]), record.first), int(end)))
    found: list[Closed] = []
    # The longest first, since the drain before it may leave the machine empty more than once.
    for last_start, emptied, end in sorted(empty, key=lambda e: e[1] - e[2])[: 5 * _MOST_CLOSURES]:
        waits = fits & (emptied <= edges) & (edges < end)
        waiting = len(np.unique(record.waiter[waits]))
        if waiting >= _FEWEST_WAITING and len(np.unique(edges[waits])) >= _FEWEST_STEPS:
            why = f"nothing ran while {counted(waiting, 'job')} waited"
            found.append(replace(_closure(record, fits, last_start, emptied, end), why=why))
            fits &= ~closed_waits(record, found[-1:])
    return sorted(found[:_MOST_CLOSURES], key=lambda spell: spell.start)


def _closure(record: Record, fits: Bools, last_start: int, emptied: int, end: int) -> Closed:
    """Before a maintenance only jobs that end in time start. In a drain none does."""
    due, earlier = record.start + record.limit, record.start < end
    unknown_at = int(record.start[earlier & (due > end)].max(initial=record.first - 1))
    start = max(int(due[earlier & (record.start > unknown_at)].max(initial=0)), emptied)
    edges, waiter = record.edges[record.waited_in], record.waiter
    passed_over = fits & (unknown_at < edges) & (edges < start) & (record.start[waiter] >= end)
    in_time = passed_over & (last_start < edges) & (edges + record.limit[waiter] < start)
    drained = len(np.unique(waiter[in_time])) >= _FEWEST_WAITING
    # It is known to have been announced only from when it first kept a job from starting.
    seen = edges[passed_over & (edges + record.limit[waiter] > start)]
    announced = max(int(seen.min(initial=start + record.step)) - record.step, unknown_at + 1)
    if drained or start >= end or announced > last_start:
        seen = edges[fits & (last_start < edges)]
        drain = max(int(seen.min(initial=emptied)) - record.step, last_start + 1)
        return Closed(start=drain, end=end)
    return Closed(announced, start=start, end=end)


def _fits(record: Record, pool: Pool) -> Bools:
    """The waits of jobs that a pool's idle nodes would have held."""
    waiter = record.waiter
    fits: Bools = pool.jobs[waiter] & (record.nodes[waiter] <= pool.idle[record.waited_in])
    return fits


def closed_waits(record: Record, spells: list[Closed]) -> Bools:
    """The waits that these spells explain."""
    edges = record.edges[record.waited_in]
    explained = np.zeros(len(edges), bool)
    for spell in spells:
        begins = spell.start if spell.announced is None else spell.announced
        reaches = edges + record.step + record.limit[record.waiter] > spell.start
        explained |= (edges + record.step > begins) & (edges < spell.end) & reaches
    return explained


def not_behind_wider(record: Record) -> Bools:
    """The waits that backfill does not explain by keeping idle nodes for a wider job."""
    waiter, steps = record.waiter, record.waited_in
    rank = np.lexsort((-record.submit, record.priority)).argsort()
    by_rank, unexplained = rank.argsort(), np.ones(len(waiter), bool)
    for pool in record.pools:
        wider = pool.jobs[waiter] & ~_fits(record, pool)
        first = np.full(len(record.edges), -1)
        np.maximum.at(first, steps[wider], rank[waiter[wider]])
        overlaps = record.edges[steps] + record.limit[waiter] > record.start[by_rank[first[steps]]]
        unexplained &= ~(pool.jobs[waiter] & (first[steps] > rank[waiter]) & overlaps)
    return unexplained


def never_used(record: Record) -> Iterator[Away]:
    """Nodes that slurm.conf has, and that were never seen to work though jobs waited for them."""
    named: set[int] = set()
    for pool in record.pools:
        waiting = np.unique(record.waiter[_fits(record, pool)])
        if len(waiting) < _FEWEST_WAITING:
            continue
        if record.runs_by_node:
            unused = [n for n in pool.nodes if n not in named and n not in record.runs_by_node]
            named.update(unused)
            if unused:
                names = record.cluster.nodes.names
                yield Away(tuple(names[node] for node in unused), why="no job ran on them")
        elif missing := int(pool.idle.min()):
            why = f"at most {len(pool.nodes) - missing} of {len(pool.nodes)} were ever in use"
            yield Away(missing, among=_name_of(record, pool), why=why)


def _name_of(record: Record, pool: Pool) -> str | None:
    """The widest of its partitions, unless it is the whole cluster."""
    partitions = record.cluster.partitions
    if len(pool.partitions) == len(partitions):
        return None
    return max(pool.partitions, key=lambda name: len(partitions[name].nodes))


@dataclass
class _Idle:
    """Some nodes, with the evidence in each step that they were not to be had."""

    line: Away
    """A spell of these nodes."""
    pool: Pool
    taken: Level
    starts: Ints
    """When jobs started on them, in order."""
    idle: Ints
    waits: Ints
    """Positions in `Record.waiter`."""
    away: Ints
    """How many nodes the spells so far take."""


@dataclass(frozen=True)
class _Box:
    """That many nodes were idle in each of these steps."""

    weight: float
    nodes: int
    first: int
    beyond: int


def partial_spells(record: Record, open_: Bools, always: list[Away], most: int) -> list[Away]:
    """The `most` spells that explain the most of the waits that `open_` marks."""
    sets = [each for pool in record.pools for each in _idle_sets(record, pool, open_, always)]
    best = [_best_box(record, each) for each in sets]
    spells: list[Away] = []
    for _ in range(2 * most if sets else 0):
        turn = max(range(len(sets)), key=lambda n: best[n].weight)
        if best[turn].weight <= _LEAST_SHARE or len(spells) == most:
            break
        spells += _spells_of(record, sets[turn], best[turn], [*always, *spells])
        best[turn] = _best_box(record, sets[turn])
    return sorted(spells, key=lambda spell: spell.start)


def _idle_sets(record: Record, pool: Pool, open_: Bools, always: list[Away]) -> Iterator[_Idle]:
    waits, name = open_ & _fits(record, pool), _name_of(record, pool)
    work = pool.size * (record.end - record.start)
    missing = sum(s.nodes for s in always if isinstance(s.nodes, int) and s.among == name)
    waits &= record.nodes[record.waiter] <= pool.idle[record.waited_in] - missing
    for partition in () if record.runs_by_node else pool.partitions:
        jobs = record.partition == partition
        if work[jobs].sum() < _MINOR * work[pool.jobs].sum():
            taken, own = record.level(jobs, pool.size), waits & jobs[record.waiter]
            nodes = len(record.cluster.partitions[partition].nodes)
            idle = np.floor(nodes - taken.peaks(record.edges)).clip(0).astype(np.int64)
            starts, line = np.sort(record.start[jobs]), Away(0, only_for=partition)
            idle = _with_drains(record, idle, starts)
            yield _Idle(line, pool, taken, starts, idle, np.flatnonzero(own), np.zeros_like(idle))
            waits &= ~own
    starts, away = np.sort(record.start[pool.jobs]), np.full_like(pool.idle, missing)
    idle = pool.idle if record.runs_by_node else _with_drains(record, pool.idle, starts)
    yield _Idle(Away(0, among=name), pool, pool.taken, starts, idle, np.flatnonzero(waits), away)


def _with_drains(record: Record, idle: Ints, starts: Ints) -> Ints:
    """While nothing starts, a busy node may be away already, and show it only on falling idle."""
    drained = idle.copy()
    for step in np.flatnonzero(np.diff(starts.searchsorted(record.edges[:-1])) == 0)[::-1]:
        drained[step] = max(drained[step], drained[step + 1])
    return drained


def _best_box(record: Record, each: _Idle) -> _Box:
    """Of the rectangles under the curve of idle nodes, the one that covers the most waiting."""
    waiting = np.bincount(record.waited_in[each.waits], minlength=len(each.idle))
    left = each.idle - each.away
    counts = (waiting >= _FEWEST_WAITING) & (left > 0)
    shares = np.bincount(record.waited_in[each.waits], record.weight[each.waits], len(left))
    weights: Floats = counts * shares / each.idle.clip(1)
    best = _Box(0, 0, 0, 0)
    heights = np.unique(left[counts])
    for height in heights[:: len(heights) // 200 + 1]:
        edges = np.flatnonzero(np.diff(np.r_[False, left >= height, False]))
        firsts, beyonds = edges[::2], edges[1::2]
        sums, steps = np.r_[0, weights.cumsum()], np.r_[0, counts.cumsum()]
        long = steps[beyonds] - steps[firsts] >= _FEWEST_STEPS
        covered = (sums[beyonds] - sums[firsts]) * height * long
        if covered.max() > best.weight:
            at = covered.argmax()
            seen = firsts[at] + np.flatnonzero(counts[firsts[at] : beyonds[at]])
            best = _Box(covered[at], int(height), int(seen[0]), int(seen[-1]) + 1)
    return best


def _spells_of(record: Record, each: _Idle, box: _Box, earlier: list[Away]) -> list[Away]:
    """Take a box out of the idle nodes. It is no spell if no one node was idle throughout."""
    steps = slice(box.first, box.beyond)
    each.away[steps] += box.nodes
    start, end = int(record.edges[box.first]), int(record.edges[box.beyond])
    during = (box.first <= record.waited_in[each.waits]) & (
        record.waited_in[each.waits] < box.beyond
    )
    why = f"{counted(len(np.unique(record.waiter[each.waits[during]])), 'job')} waited"
    if not record.runs_by_node:
        total = len(each.pool.nodes)
        if each.line.only_for:
            total = len(record.cluster.partitions[each.line.only_for].nodes)
        last_start = each.starts[: each.starts.searchsorted(start)].max(initial=record.first - 1)
        start = max(int(last_start) + 1, start - record.step)
        end = each.taken.passes(total - each.away[box.beyond - 1], end, end + record.step)
        return [replace(each.line, nodes=box.nodes, start=start, end=end, why=why)]
    gaps = {node: _gap(record, node, start, end) for node in each.pool.nodes}
    named = {
        name
        for spell in earlier
        if spell.start <= start and end <= spell.end and not isinstance(spell.nodes, int)
        for name in spell.nodes
    }
    names = record.cluster.nodes.names
    idle = {names[node]: gap for node, gap in gaps.items() if gap and names[node] not in named}
    if not idle:
        return []
    start = max(start - record.step, *(gap[0] for gap in idle.values()))
    end = min(end + record.step, *(gap[1] for gap in idle.values()))
    return [Away(tuple(idle), start=start, end=end, why=why)]


def _gap(record: Record, node: int, start: int, end: int) -> tuple[int, int] | None:
    """From when until when a node was idle, if it was so from `start` until `end`."""
    starts, ends = record.spells_taken(node)
    after = int(ends.searchsorted(start, "right"))
    until = int(starts[after]) if after < len(starts) else int(record.edges[-1])
    return (int(ends[after - 1]) if after else record.first, until) if until >= end else None
