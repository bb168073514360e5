"""A job of several nodes goes on the fewest switches of topology.conf."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import numpy as np

from rota.api import (
    UNLIMITED,
    Cluster,
    Count,
    Floats,
    Free,
    Holdings,
    Honours,
    Ints,
    Job,
    Nodes,
    NodeSet,
    Placement,
    Settings,
    Shape,
    Site,
    Wait,
    hookimpl,
)
from rota_policy.topology_tree import Switches, read_switches

TREE = "topology/tree"


class TopologySettings(Settings):
    topology_plugin: Annotated[str, Honours(TREE, "topology/none", "topology/default")] = TREE
    """Any value but `topology/tree` leaves topology.conf unread."""


class SwitchWait(Settings):
    section = "SchedulerParameters"

    max_switch_wait: Count = 300
    """The most seconds for which a job waits for the `--switches` that it asks for."""


class Topology:
    def __init__(self, site: Site, switches: Switches) -> None:
        self._switches, self._cluster = switches, site.cluster
        self._max_wait = site.settings(SwitchWait).max_switch_wait
        self._empty = Free(site.cluster)
        self._weights = np.unique(site.cluster.nodes.weight, return_inverse=True)[1]
        self._smallest = _smallest_nodes(site.cluster)
        self._islands = len(np.unique(switches.below[switches.tops], axis=0)) > 1

    @hookimpl
    def rota_node_score(
        self, job: Job, nodes: Nodes, state: Free, candidates: NodeSet
    ) -> Floats | None:
        """Scores are at most 1, and fall in the order in which the leaves should be filled."""
        shape = job.shape
        if shape.max_nodes == 1 or shape.tasks == 1 or shape.cpus > state.total_cpus:
            return None
        if (shape.max_nodes or shape.min_nodes) == 1 and shape.gpus <= 1:
            if shape.cpus == shape.min_cpus:
                return None
            small = shape.cpus <= self._smallest[shape.partition.name] and not job.spec.switches
            if small and not self._islands and candidates & state.idle:
                return None
        if len(candidates & state.open) < shape.min_nodes:
            return None
        return self._scores(job, candidates, state)

    def _scores(self, job: Job, candidates: NodeSet, state: Free) -> Floats | None:
        shape, switches = job.shape, self._switches
        nodes, room = _room(shape, candidates & state.open, state)
        need, weights = _need(shape, room), self._weights[nodes]
        anchors = np.unique(switches.leaf_of[list(shape.required)])
        found = None
        # As in Slurm, a low weight counts for more than few switches, unless they are asked for.
        for weight in np.bincount(weights).nonzero()[0]:
            light = weights <= weight
            if leaves := self._leaves(self._by_leaf(nodes[light], room[:, light]), need, anchors):
                if found is None or len(leaves) < len(found[0]):
                    found = leaves, nodes[light]
                if len(leaves) <= (job.spec.switches or UNLIMITED):
                    break
        size = len(switches.leaf_of)
        if found is None:
            return np.full(size, -np.inf) if self._waits(shape, candidates, anchors) else None
        leaves, nodes = found
        by_leaf = np.zeros(switches.below.shape[1])
        by_leaf[leaves] = np.arange(len(leaves), 0, -1) / len(leaves)
        scores = np.zeros(size)
        scores[nodes] = by_leaf[switches.leaf_of[nodes]]
        if self._islands:
            tops = switches.below[switches.tops]
            scores[~tops[tops[:, leaves].all(axis=1).argmax()][switches.leaf_of]] = -np.inf
        return scores

    def _waits(self, shape: Shape, candidates: NodeSet, anchors: Ints) -> bool:
        """A job spans networks that no switch joins only if none of them could ever hold it."""
        if not self._islands:
            return False
        nodes, room = _room(shape, candidates, self._empty)
        return bool(self._leaves(self._by_leaf(nodes, room), _need(shape, room, True), anchors))

    def _by_leaf(self, nodes: Ints, room: Ints) -> Floats:
        leaves, count = self._switches.leaf_of[nodes], self._switches.below.shape[1]
        return np.array([np.bincount(leaves, row, count) for row in room], np.float64).T

    def _leaves(self, room: Floats, need: Ints, anchors: Ints) -> list[int]:
        """Under the lowest switch that holds a job: the largest leaves, then the tightest."""
        below = self._switches.below
        totals = below @ room
        holds = np.flatnonzero((totals >= need).all(axis=1) & below[:, anchors].all(axis=1))
        if not len(holds):
            return []
        switch = holds[np.lexsort((totals[holds, 0], self._switches.level[holds]))[0]]
        chosen: list[int] = anchors.tolist()
        left = room * below[switch][:, None]
        missing = need - left[anchors].sum(axis=0)
        left[anchors] = 0
        while (missing > 0).any():
            enough = np.flatnonzero((left >= missing).all(axis=1))
            scarcest = (missing / np.maximum(left.max(axis=0), 1)).argmax()
            leaf = enough[left[enough, 0].argmin()] if len(enough) else left[:, scarcest].argmax()
            chosen.append(int(leaf))
            missing -= left[leaf]
            left[leaf] = 0
        return chosen

    @hookimpl
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
        if (most := job.spec.switches) is None:
            return None
        asked = UNLIMITED if job.spec.switch_wait is None else job.spec.switch_wait
        until = (job.eligible or job.submit) + min(asked, self._max_wait)
        spanned = len(np.unique(self._switches.leaf_of[list(placement.nodes)]))
        if spanned <= most or now >= until:
            return None
        detail = f"it asks for {most} leaf switches, and would now span {spanned}"
        return Wait("Resources", detail, until)


def _room(shape: Shape, among: NodeSet, state: Free) -> tuple[Ints, Ints]:
    """The nodes that seem to suit, and in rows their CPUs, a 1 and their GPUs."""
    hardware = state.cluster.nodes
    nodes = np.flatnonzero(among.mask(len(hardware)))
    cpus, memory = np.asarray(state.cpus)[nodes], np.asarray(state.memory)[nodes]
    if shape.exclusive:
        cpus = cpus * (cpus == hardware.cpus[nodes])
    elif shape.memory_per_cpu:
        # Where memory is not tracked none is ever taken, and then it sets no limit.
        taken = memory < hardware.memory[nodes]
        cpus = np.where(taken, np.minimum(cpus, memory // shape.memory_per_cpu), cpus)
    suits = cpus >= shape.min_cpus
    if shape.memory is not None:
        suits &= memory >= (shape.memory or hardware.memory[nodes])
    gpus = np.zeros_like(cpus)
    for gres in shape.gres:
        if columns := _columns(gres.name, state.gres):
            free = np.sum([np.asarray(column)[nodes] for column in columns], axis=0)
            suits &= free >= (1 if gres.per == "job" else gres.count)
            gpus += free * (gres.name.partition(":")[0] == "gpu")
    most = shape.tasks_per_node and shape.min_cpus
    cpus = np.minimum(cpus, most) if most else cpus - cpus % shape.cpus_per_task
    return nodes[suits], np.array([cpus, np.ones_like(cpus), gpus])[:, suits]


def _columns(name: str, gres: Mapping[str, Sequence[int]]) -> list[Sequence[int]]:
    return [column for own, column in gres.items() if name in (own, own.partition(":")[0])]


def _need(shape: Shape, room: Ints, least: bool = False) -> Ints:
    nodes = shape.min_nodes
    if shape.max_nodes and not least:
        nodes = max(nodes, min(shape.max_nodes, room.shape[1]))
    return np.array([shape.cpus, nodes, shape.gpus if room[2].any() else 0])


def _smallest_nodes(cluster: Cluster) -> dict[str, int]:
    cpus = cluster.nodes.cpus
    return {
        name: int(cpus[partition.nodes.mask(len(cpus))].min(initial=UNLIMITED))
        for name, partition in cluster.partitions.items()
    }


def _switches(site: Site) -> Switches | None:
    if site.settings(TopologySettings).topology_plugin.lower() != TREE:
        return None
    lines = site.config.companion("topology.conf")
    return read_switches(lines, site.cluster.nodes) if lines else None


@hookimpl
def rota_policy(site: Site) -> Topology | None:
    switches = _switches(site)
    return Topology(site, switches) if switches and switches.below.shape[1] > 1 else None


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [TopologySettings, SwitchWait]


@hookimpl
def rota_config_warnings(site: Site) -> Iterable[str]:
    if switches := _switches(site):
        return switches.notices
    settings = site.settings(TopologySettings)
    if settings.model_fields_set and settings.topology_plugin.lower() == TREE:
        return [f"TopologyPlugin={TREE} does nothing without a topology.conf beside slurm.conf"]
    return ()
