"""Spells in which nodes were out of service, and the events that they come to."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from rota.api import UNLIMITED, Cluster
from rota.runtime import Event, events


@dataclass(frozen=True)
class Outage:
    """The nodes take no new job from `start` until `end`. What runs on them goes on."""

    nodes: tuple[str, ...]
    start: int
    end: int = UNLIMITED
    reason: str = ""


def by_node(outages: Iterable[Outage], nodes: Container[str]) -> dict[str, list[Outage]]:
    """The spells of each of these nodes in order, with those that overlap or touch made one."""
    merged: dict[str, list[Outage]] = defaultdict(list)
    for outage in sorted(outages, key=lambda outage: outage.start):
        for node in filter(nodes.__contains__, outage.nodes if outage.end > outage.start else ()):
            spells = merged[node]
            if not spells or spells[-1].end < outage.start:
                spells.append(outage)
            elif spells[-1].end < outage.end:
                spells[-1] = Outage((node,), spells[-1].start, outage.end, spells[-1].reason)
    return merged


def node_events(
    outages: Iterable[Outage], cluster: Cluster, since: int
) -> Iterator[tuple[int, Event]]:
    """What drains and resumes the nodes from `since` on, in order of time.

    A node that slurm.conf keeps out of service is left alone, since it must not return.
    """
    up = {node.name for node in cluster.nodes if node.state == "UP"}
    changes: dict[tuple[int, str | None], list[str]] = defaultdict(list)
    for node, spells in by_node(outages, up).items():
        for spell in (spell for spell in spells if spell.end > since):
            changes[max(spell.start, since), spell.reason].append(node)
            if spell.end < UNLIMITED:
                changes[spell.end, None].append(node)
    for key in sorted(changes, key=itemgetter(0)):
        (time, reason), nodes = key, tuple(changes[key])
        yield time, events.SetNodes(nodes, "UP" if reason is None else "DRAIN", reason or "")
