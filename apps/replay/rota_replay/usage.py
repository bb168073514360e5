"""How much of the cluster a replay used, and how much of it was out of service."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rota.api import UNLIMITED, Ints, Reservation
from rota.runtime import events
from rota_replay.outages import Outage, by_node
from rota_replay.run import usable_nodes
from rota_replay.table import JobTable

_MB_IN_A_GB = 1024


class Usage:
    """Of the work that was kept, over the busy period."""

    def __init__(self, table: JobTable) -> None:
        self._table = table
        seconds = table.seconds_run(*table.busy_period) * ~table.lost
        self._hours = {
            "held_cpu_hours": seconds * table.cpus / 3600,
            "held_gpu_hours": seconds * table.gpus / 3600,
            "held_gb_hours": seconds * table.memory / (3600 * _MB_IN_A_GB),
        }

    def by_group(self, kind: str) -> dict[str, dict[str, float]]:
        grouping = self._table.groupings[kind]
        sums = {
            key: np.bincount(grouping.codes, hours, len(grouping.names))
            for key, hours in self._hours.items()
        }
        return {
            name: {key: float(sums[key][code]) for key in sums}
            for code, name in enumerate(grouping.names)
        }

    def overall(self) -> dict[str, float]:
        """Without the utilisation of what the cluster lacks, or does not hand out."""
        table = self._table
        cluster, (first, last) = table.replay.site.cluster, table.busy_period
        usable = usable_nodes(cluster)
        figures = {key: float(hours.sum()) for key, hours in self._hours.items()}
        gpus, memory = cluster.nodes.gres("gpu")[usable].sum(), cluster.nodes.memory[usable].sum()
        hours = (last - first) / 3600
        if gpus and hours > 0:
            figures["gpu_utilization"] = figures["held_gpu_hours"] / float(gpus * hours)
        if memory and hours > 0 and table.memory.any():
            held = figures["held_gb_hours"] * _MB_IN_A_GB
            figures["memory_utilization"] = held / float(memory * hours)
        return figures | {"out_of_service": _out_of_service(table)}


def gpu_wait(table: JobTable, started: Ints) -> dict[str, float]:
    """The mean wait of those of these rows that held a GPU, if any did."""
    rows = started[table.gpus[started] > 0]
    return {"mean_gpu_wait": float(table.waits(rows)[0].mean())} if len(rows) else {}


def _out_of_service(table: JobTable) -> float:
    """The share of the busy period's CPU-seconds on nodes down, drained or in maintenance."""
    if table.capacity <= 0:
        return 0
    cluster, (first, last) = table.replay.site.cluster, table.busy_period
    usable = {cluster.nodes[node].name: cluster.nodes[node] for node in usable_nodes(cluster)}
    away = sum(
        usable[name].cpus * max(min(spell.end, last) - max(spell.start, first), 0)
        for name, spells in by_node(_spells(table), usable).items()
        for spell in spells
    )
    return away / table.capacity


def _spells(table: JobTable) -> Iterator[Outage]:
    since = {
        node.name: -UNLIMITED for node in table.replay.site.cluster.nodes if node.state != "UP"
    }
    versions: dict[str, list[tuple[int, Reservation | None]]] = defaultdict(list)
    for time, event in table.replay.clock.cluster_events:
        if isinstance(event, events.Reserve):
            versions[event.reservation.name].append((time, event.reservation))
        elif isinstance(event, events.Unreserve):
            versions[event.name].append((time, None))
        elif isinstance(event, events.SetNodes):
            for node in event.nodes:
                if event.state != "UP":
                    since.setdefault(node, time)
                elif node in since:
                    yield Outage((node,), since.pop(node), time)
    yield from (Outage((node,), start) for node, start in since.items())
    for changes in versions.values():
        replaced = [time for time, _ in changes[1:]] + [UNLIMITED]
        for (made, kept), until in zip(changes, replaced, strict=True):
            if kept and "MAINT" in kept.flags:
                yield Outage(kept.nodes, max(made, kept.start), min(until, kept.end))
