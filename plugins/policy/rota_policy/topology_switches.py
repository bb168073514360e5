"""`topology/tree`: a job of several nodes goes on the fewest switches."""

from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from rota.api import (
    UNLIMITED,
    Cluster,
    Count,
    Floats,
    Free,
    Holdings,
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
from rota_policy.topology_room import basis_of_offers, offers
from rota_policy.topology_tree import Switches

_REMEMBERED = 256
_MOST_NODES = 128
"""Beyond this many open nodes a question is seldom repeated, and slow to recognise."""


class SwitchWait(Settings):
    section = "SchedulerParameters"

    max_switch_wait: Count = 300
    """The most seconds for which a job waits for the `--switches` that it asks for."""


class FewestSwitches:
    """It adds up free room by stretch: a run of consecutive nodes with one leaf and one weight."""

    def __init__(self, site: Site, switches: Switches) -> None:
        self._switches = switches
        self._max_wait = site.settings(SwitchWait).max_switch_wait
        self._empty = Free(site.cluster)
        self._smallest = _smallest_nodes(site.cluster)
        leaf_of, weight = switches.leaf_of, site.cluster.nodes.weight
        self._starts = np.flatnonzero(np.diff(leaf_of, prepend=-1) | np.diff(weight, prepend=-1))
        self._lengths = np.diff(self._starts, append=len(leaf_of))
        self._leaf, self._weight = leaf_of[self._starts], weight[self._starts]
        self._networks = np.unique(switches.below[switches.tops], axis=0)
        """For each top switch, the leaves that it reaches."""
        reach = self._networks[:, self._leaf]
        after = self._starts[1:][(reach[:, 1:] != reach[:, :-1]).any(axis=0)]
        self._borders = NodeSet.of([*after.tolist(), *(after - 1).tolist()])
        """Neighbours in slurm.conf that lie in different networks."""
        self._rooms: dict[Hashable, bytes | None] = {}
        self._recall_scores = lru_cache(_REMEMBERED)(self._stretch_scores)
        """Each backfill pass asks much of what the last one asked."""

    @hookimpl
    def rota_node_score(
        self, job: Job, nodes: Nodes, state: Free, candidates: NodeSet, now: int
    ) -> Floats | None:
        """Scores are at most 1, and fall in the order in which the leaves should be filled."""
        shape = job.shape
        if shape.max_nodes == 1 or shape.tasks == 1 or shape.cpus > state.total_cpus:
            return None
        among = candidates & state.open
        if len(among) < shape.min_nodes or self._stays_close(job, among, state):
            return None
        if (room := self._packed_room(shape, among, state)) is None:
            return None
        scores = self._recall_scores(shape, job.spec.switches or UNLIMITED, room)
        if scores is None:
            return np.full(len(nodes), -np.inf) if self._waits(shape, candidates) else None
        return scores.repeat(self._lengths)

    def _packed_room(self, shape: Shape, among: NodeSet, state: Free) -> bytes | None:
        """None if all the stretches together have too little."""
        question = basis_of_offers(shape, among, state) if 0 < len(among) <= _MOST_NODES else None
        if question in self._rooms:
            return self._rooms[question]
        room = self._room(shape, among, state)
        packed = None if (room.sum(axis=0) < _need(shape, room)).any() else room.tobytes()
        if question is not None:
            if len(self._rooms) >= _REMEMBERED:
                del self._rooms[next(iter(self._rooms))]
            self._rooms[question] = packed
        return packed

    def _stretch_scores(self, shape: Shape, most: int, packed_room: bytes) -> Floats | None:
        """None if no one network has the room."""
        room = np.frombuffer(packed_room, np.int64).reshape(-1, 3)
        need, anchors = _need(shape, room), self._anchors(shape)
        leaves, heaviest = self._plan(room, need, anchors, most)
        if not leaves and need[1] > shape.min_nodes:
            # No one network has the top of the range, so make do with the largest.
            need[1] = max(shape.min_nodes, (self._networks[:, self._leaf] @ room[:, 1]).max())
            leaves, heaviest = self._plan(room, need, anchors, most)
        if not leaves:
            return None
        by_leaf = np.zeros(self._networks.shape[1])
        by_leaf[leaves] = np.arange(len(leaves), 0, -1) / len(leaves)
        scores: Floats = by_leaf[self._leaf] * (self._weight <= heaviest)
        if self._borders:
            network = self._networks[self._networks[:, leaves].all(axis=1).argmax()]
            scores[~network[self._leaf]] = -np.inf
        return scores

    def _anchors(self, shape: Shape) -> list[int]:
        return sorted({int(self._switches.leaf_of[node]) for node in shape.required})

    def _stays_close(self, job: Job, among: NodeSet, state: Free) -> bool:
        """Whether a job will get one node, or a few neighbours, with no help."""
        shape = job.shape
        if (shape.max_nodes or shape.min_nodes) > 1 or shape.gpus > 1:
            return False
        if shape.cpus == shape.min_cpus:
            return True
        small = shape.cpus <= self._smallest[shape.partition.name] and not job.spec.switches
        return small and bool(among & state.idle) and among & self._borders <= state.idle

    def _plan(self, room: Ints, need: Ints, anchors: list[int], most: int) -> tuple[list[int], int]:
        """The leaves to fill, and up to which weight.

        As in Slurm, a low weight counts for more than few switches, unless they are asked for.
        """
        best: tuple[list[int], int] = ([], 0)
        for weight in sorted(set(self._weight[room[:, 1] > 0].tolist())):
            leaves = self._leaves(room * (self._weight <= weight)[:, None], need, anchors)
            if leaves and (not best[0] or len(leaves) < len(best[0])):
                best = leaves, weight
            if 0 < len(leaves) <= most:
                break
        return best

    def _waits(self, shape: Shape, candidates: NodeSet) -> bool:
        """A job spans networks that no switch joins only if none of them could ever hold it."""
        room = self._room(shape, candidates, self._empty)
        need = _need(shape, room)
        need[1] = shape.min_nodes
        return bool(self._leaves(room, need, self._anchors(shape)))

    def _room(self, shape: Shape, among: NodeSet, state: Free) -> Ints:
        """For each stretch, the CPUs, the number and the GPUs of the nodes that seem to suit."""
        room = np.zeros((len(self._starts), 3), np.int64)
        for column, amounts in enumerate(offers(shape, among, state)):
            room[:, column] = np.add.reduceat(amounts, self._starts, dtype=np.int64)
        return room

    def _leaves(self, stretches: Ints, need: Ints, anchors: list[int]) -> list[int]:
        """Under the lowest switch that holds a job: the largest leaves, then the tightest."""
        below = self._switches.below
        room = np.zeros((below.shape[1], 3))
        np.add.at(room, self._leaf, stretches)
        totals = below @ room
        holds = np.flatnonzero((totals >= need).all(axis=1) & below[:, anchors].all(axis=1))
        if not len(holds):
            return []
        switch = holds[np.lexsort((totals[holds, 0], self._switches.level[holds]))[0]]
        chosen = anchors.copy()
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


def _need(shape: Shape, room: Ints) -> Ints:
    _, nodes, gpus = room.sum(axis=0)
    wanted = max(shape.min_nodes, min(shape.max_nodes or 0, nodes))
    return np.array([shape.cpus, wanted, shape.gpus if gpus else 0])


def _smallest_nodes(cluster: Cluster) -> dict[str, int]:
    cpus = cluster.nodes.cpus
    return {
        name: int(cpus[partition.nodes.mask(len(cpus))].min(initial=UNLIMITED))
        for name, partition in cluster.partitions.items()
    }
