"""Which resource was short while jobs waited.

A resource is short for a job when, on the nodes of its partition, less of it is free than the job
needs, or nearly all is held: what is left then lies in pieces.
Where that is so only for the nodes that were out of service, they are the cause, called `away`.
"""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np

from rota.api import Bools, Floats, Ints, JobSpec, NodeSet
from rota.notation import expand_hostlist
from rota_replay.capacity import capacity
from rota_replay.levels import Level
from rota_replay.outages import Outage, by_node
from rota_replay.report.ledger import Ledger
from rota_replay.work import partitions_of

NEARLY_ALL = 0.9
_MOMENTS = 16
"""How many moments of each wait are looked at."""


def shortage(ledger: Ledger, resources: list[str]) -> list[dict[str, Any]]:
    """For each partition: the hours that jobs waited, and in how many each resource was short."""
    begin = np.maximum(ledger.eligible, ledger.complete_from)
    waited = (ledger.start - begin).clip(0)
    places = _Places(ledger)
    waiting: dict[tuple[str, NodeSet], list[int]] = defaultdict(list)
    for row in np.flatnonzero(waited).tolist():
        waiting[places.pool(ledger.jobs[row].spec)].append(row)
    found = []
    for (name, nodes), listed in waiting.items():
        rows, has = np.array(listed), capacity(ledger.site.cluster, nodes)
        parts, hours = places.parts_on(nodes), waited[rows] / 3600
        odd = np.arange(1, 2 * _MOMENTS, 2)[:, None]
        moments = begin[rows] + odd * waited[rows] // (2 * _MOMENTS)
        short, away = {}, np.zeros(moments.shape, bool)
        for resource in resources:
            held = ledger.level(resource, parts).at(moments)
            needs, whole = ledger.held[resource][rows], has[resource]
            short[resource] = _is_short(needs, held, whole)
            away |= _is_short(needs, held + _away(ledger, nodes, resource).at(moments), whole)
        if _outages(ledger):
            short["away"] = away & ~np.any(list(short.values()), axis=0)
        short["none"] = ~np.any(list(short.values()), axis=0)
        hours_short = {key: float(when.mean(axis=0) @ hours) for key, when in short.items()}
        total = {"partition": name, "jobs": len(rows), "wait_hours": float(hours.sum())}
        found.append(total | {"short_hours": hours_short})
    return sorted(found, key=lambda row: -row["wait_hours"])


def _is_short(needs: Floats, held: Floats, whole: int) -> Bools:
    short: Bools = (whole - held < needs) | (held >= NEARLY_ALL * whole)
    return short & (needs > 0) & (whole > 0)


def _outages(ledger: Ledger) -> list[Outage]:
    """With the reservations for maintenance."""
    history = ledger.history
    kept = (each for each in history.bookings if "MAINT" in each.flags)
    return [*history.outages, *(Outage(each.nodes or (), each.start, each.end) for each in kept)]


def _away(ledger: Ledger, nodes: NodeSet, resource: str) -> Level:
    cluster = ledger.site.cluster
    sizes = {"cpu": cluster.nodes.cpus, "gpu": cluster.nodes.gpus, "mem": cluster.nodes.memory}
    spells = [
        (spell.start, min(spell.end, ledger.last), sizes[resource][index])
        for name, own in by_node(_outages(ledger), cluster.nodes.index_of).items()
        if (index := cluster.nodes.index_of[name]) in nodes
        for spell in own
        if spell.start < ledger.last
    ]
    return Level(*np.array(spells, np.int64).reshape(-1, 3).T)


class _Places:
    """A job counts as spread evenly over its nodes or, if those are unknown, its partition's."""

    def __init__(self, ledger: Ledger) -> None:
        self._cluster = ledger.site.cluster
        self._pools: dict[str | None, tuple[str, NodeSet]] = {}
        named, codes = cache(self._named), dict[NodeSet, int]()
        sets = (named(job.recorded_nodes) or self.pool(job.spec)[1] for job in ledger.jobs)
        self._codes: Ints = np.array([codes.setdefault(nodes, len(codes)) for nodes in sets])
        self._sets = list(codes)

    def pool(self, spec: JobSpec) -> tuple[str, NodeSet]:
        """The name and the nodes of the partitions that it asks for."""
        if spec.partition not in self._pools:
            self._pools[spec.partition] = self._pool(spec)
        return self._pools[spec.partition]

    def _pool(self, spec: JobSpec) -> tuple[str, NodeSet]:
        partitions, nodes = partitions_of(spec, self._cluster), NodeSet()
        for partition in partitions:
            nodes |= partition.nodes
        name = spec.partition or "".join(partition.name for partition in partitions)
        return name, nodes or self._cluster.all_nodes

    def _named(self, hostlist: str) -> NodeSet:
        index = self._cluster.nodes.index_of
        try:
            return NodeSet.of([index[name] for name in expand_hostlist(hostlist) if name in index])
        except ValueError:
            return NodeSet()

    def parts_on(self, nodes: NodeSet) -> Floats:
        """How much of each job lies on these."""
        parts = np.array([len(own & nodes) / max(len(own), 1) for own in self._sets])
        on_these: Floats = parts[self._codes]
        return on_these
