"""What really ran and waited, as columns and over time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rota.api import UNLIMITED, Bools, Floats, Ints, Job, NodeSet, expand_hostlist
from rota.runtime import events
from rota_replay.bookings import reservation_events
from rota_replay.outages import by_node
from rota_replay.run import Replay
from rota_replay.submission import Submission
from rota_replay.work import cpus_asked, partitions_of

_STEPS = 4000
_SHORTEST_STEP = 10
_MOST_WAITS = 1_000_000
"""Steps are made longer, so that there are about this many pairs of a step and a waiting job."""


class Level:
    """A sum over time of amounts that are each held for a while."""

    def __init__(self, starts: Ints, ends: Ints, amounts: NDArray[Any]) -> None:
        self.times, at = np.unique(np.r_[-UNLIMITED, starts, ends], return_inverse=True)
        self.values = np.bincount(at, np.r_[0, amounts, -amounts]).cumsum().round(6)

    def peaks(self, edges: Ints) -> Floats:
        """Its highest value in each step."""
        peaks: Floats = self.values[self.times.searchsorted(edges[:-1], "right") - 1]
        inside = (edges[0] <= self.times) & (self.times < edges[-1])
        steps = edges.searchsorted(self.times[inside], "right") - 1
        np.maximum.at(peaks, steps, self.values[inside])
        return peaks

    def passes(self, most: float, since: int, until: int) -> int:
        """When it next rises above `most`, or `since` if that is not before `until`."""
        first, beyond = self.times.searchsorted([since, until])
        above = np.flatnonzero(self.values[first:beyond] > most)
        return int(self.times[first + above[0]]) if len(above) else since


@dataclass(frozen=True)
class Pool:
    """Nodes of which the record tells how many were in use."""

    partitions: tuple[str, ...]
    nodes: tuple[int, ...]
    """Those that slurm.conf has in service."""
    jobs: Bools
    """Those that asked for it."""
    size: Floats
    """How many of its nodes each of these needs. A part of a node is a fraction."""
    taken: Level
    """Nodes that were in use, or are known to have been out of service."""
    idle: Ints
    """How many whole nodes were not taken, at least, throughout each step."""


class Record:
    """The jobs that really started. A plain replay tells what their requests come to."""

    def __init__(self, plain: Replay) -> None:
        self.history, self.site, self.cluster = plain.history, plain.site, plain.site.cluster
        pairs = [pair for pair in plain.outcomes() if pair[0].recorded_start is not None]
        self.jobs = [submission for submission, _ in pairs]
        rows = list(zip(*(self._row(*pair) for pair in pairs), strict=True))
        self.user, self.account, self.qos, self.partition = (np.array(r, str) for r in rows[:4])
        numbers = np.array(rows[4:], np.int64)
        self.submit, self.ready, self.start, self.end, self.limit, self.priority = numbers[:6]
        self.nodes, self.cpus, self.memory, self.gpus = numbers[6:]
        self.first = self.history.since or self.history.complete_from or int(self.submit.min())
        # What was submitted after the history ends is unknown, so later times tell little.
        self.last = max(int(self.submit.max()), self.first) + 1
        self.total_wait = int((self.start - self.ready.clip(self.first)).clip(0).sum())
        span = max(int(np.quantile(self.start, 0.99)), self.last) - self.first
        self.step = max(span // _STEPS, _SHORTEST_STEP, min(self.total_wait // _MOST_WAITS, span))
        self.edges: Ints = self.first + self.step * np.arange(span // self.step + 2)
        self._taken: dict[int, tuple[Ints, Ints]] = {}
        self.waiter, self.waited_in = self._waits()
        """In pairs: a job that was free to start, and a step throughout which it waited."""
        nodes = self.nodes[self.waiter]
        self.weight: Floats = 1 / max(len(nodes), 1) + nodes / max(nodes.sum(), 1)
        """Each pair's share of all waiting, by jobs plus by nodes: a wide job holds up many."""

    def _row(self, submission: Submission, job: Job | str) -> tuple[Any, ...]:
        spec, start = submission.request(), submission.recorded_start or 0
        names = spec.user, spec.account or "", spec.qos or "", spec.partition or ""
        size = spec.nodes or 1, cpus_asked(spec), 0, 0
        limit, ready = spec.time_limit or -1, max(submission.at, spec.begin or 0)
        if isinstance(job, Job):
            names, limit = (job.user, job.account or "", job.qos, job.partition), job.time_limit
            nodes = len(job.placement.nodes) if job.placement else job.shape.min_nodes
            size = nodes, job.cpus, sum(job.placement.memory) if job.placement else 0, job.gpus
        elif partitions := partitions_of(spec, self.cluster):
            names = *names[:3], partitions[0].name
        if alloc := submission.record and submission.record.alloc:
            size = alloc.nodes, alloc.cpus, alloc.memory or size[2], alloc.count("gpu")
        if spec.dependencies or spec.hold or spec.reservation or isinstance(job, str):
            ready = start  # Its wait has a cause that is known.
        times = submission.at, min(ready, start), start, start + submission.runtime
        priority = submission.recorded_priority or 0
        return *names, *times, limit if limit > 0 else UNLIMITED, priority, *size

    def _waits(self) -> tuple[Ints, Ints]:
        firsts = self.edges.searchsorted(self.ready)
        counts = (self.edges.searchsorted(self.start, "right") - 1 - firsts).clip(0)
        jobs = np.arange(len(counts)).repeat(counts)
        return jobs, np.arange(len(jobs)) - (counts.cumsum() - counts - firsts)[jobs]

    def level(self, jobs: Bools | Ints, amounts: NDArray[Any]) -> Level:
        return Level(self.start[jobs], self.end[jobs], amounts[jobs])

    @cached_property
    def runs_by_node(self) -> dict[int, list[int]] | None:
        """The jobs that ran on each node, unless the history lacks their nodes' names."""
        index_of = self.cluster.nodes.index_of
        known: dict[str, list[int]] = {}
        runs: dict[int, list[int]] = {}
        unplaced = 0
        for row, job in enumerate(self.jobs):
            if job.recorded_nodes not in known:
                known[job.recorded_nodes] = []
                with suppress(ValueError, KeyError):
                    names = expand_hostlist(job.recorded_nodes) if job.recorded_nodes else ()
                    known[job.recorded_nodes] = [index_of[name] for name in names]
            unplaced += not known[job.recorded_nodes]
            for node in known[job.recorded_nodes]:
                runs.setdefault(node, []).append(row)
        return runs if unplaced <= len(self.jobs) // 100 else None

    @cached_property
    def _listed(self) -> dict[int, list[tuple[int, int]]]:
        """When --events or --reservations has each node out of everyone's reach."""
        index_of = self.cluster.nodes.index_of
        spells = {
            index_of[name]: [(outage.start, outage.end) for outage in outages]
            for name, outages in by_node(self.history.outages, index_of).items()
        }
        booked = reservation_events(self.history.bookings, self.cluster, self.first)
        for _, event in (*self.history.events, *booked):
            if isinstance(event, events.Reserve):
                kept = event.reservation
                for node in filter(index_of.__contains__, kept.nodes):
                    spells.setdefault(index_of[node], []).append((kept.start, kept.end))
        return spells

    def spells_taken(self, node: int) -> tuple[Ints, Ints]:
        """When a node is known to have been in use or out of service: starts and ends, in order."""
        if node not in self._taken:
            self._taken[node] = self._merged_spells(node)
        return self._taken[node]

    def _merged_spells(self, node: int) -> tuple[Ints, Ints]:
        runs, listed = (self.runs_by_node or {}).get(node, []), self._listed.get(node, [])
        starts = np.r_[self.start[runs], [start for start, _ in listed]].astype(np.int64)
        ends = np.r_[self.end[runs], [end for _, end in listed]].astype(np.int64)
        order = starts.argsort()
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return np.r_[starts[:1], starts[gaps + 1]], np.r_[ends[gaps], ends[-1:]]

    @cached_property
    def pools(self) -> list[Pool]:
        """The smallest first."""
        pools = [self._pool(names, nodes) for nodes, names in self._node_sets()]
        return sorted(filter(None, pools), key=lambda pool: len(pool.nodes))

    def _node_sets(self) -> Iterator[tuple[NodeSet, tuple[str, ...]]]:
        """Without the jobs' nodes, partitions that overlap can only be counted together."""
        sets: dict[NodeSet, tuple[str, ...]] = {}
        for name, partition in self.cluster.partitions.items():
            nodes, names = partition.nodes, (name,)
            for other in list(sets):
                if other == partition.nodes or (other & partition.nodes and not self.runs_by_node):
                    nodes, names = nodes | other, sets.pop(other) + names  # type: ignore[assignment]
            sets[nodes] = names
        return iter(sets.items())

    def _pool(self, partitions: tuple[str, ...], members: NodeSet) -> Pool | None:
        table = self.cluster.nodes
        nodes = [node for node in members if table[node].state == "UP"]
        if not (nodes and (jobs := np.isin(self.partition, partitions)).any()):
            return None
        needs = (self.cpus, table.cpus), (self.memory, table.memory), (self.gpus, table.gpus)
        shares = [need / have[nodes].mean() for need, have in needs if have[nodes].max() > 1]
        size = np.maximum.reduce([self.cpus / table.cpus[nodes].mean(), *shares]).clip(
            0, self.nodes
        )
        starts, ends = map(np.concatenate, zip(*map(self.spells_taken, nodes), strict=True))
        amounts = np.ones(len(starts))
        if not self.runs_by_node:
            starts, ends = np.r_[starts, self.start[jobs]], np.r_[ends, self.end[jobs]]
            amounts = np.r_[amounts, size[jobs]]
        taken = Level(starts, ends, amounts)
        idle = np.floor(len(nodes) - taken.peaks(self.edges)).clip(0).astype(np.int64)
        return Pool(partitions, tuple(nodes), jobs, size, taken, idle)

    @cached_property
    def had_room(self) -> Bools:
        """For each of `waiter`: whether more had run at other times, by well over its size.

        A node or two that stay idle on a large cluster are likelier to be broken than free.
        """
        room = np.zeros(len(self.waiter), bool)
        for pool in self.pools:
            taken = pool.taken.peaks(self.edges)
            spare = (taken.max() - taken)[self.waited_in] - len(pool.nodes) // 30 + 1e-6
            room |= pool.jobs[self.waiter] & (pool.size[self.waiter] <= spare)
        return room
