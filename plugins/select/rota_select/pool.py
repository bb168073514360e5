"""The nodes that can offer a job something."""

from itertools import compress

import numpy as np

from rota.api import Floats, Ints, NodeSet
from rota_select.supply import Members, Supply

Run = tuple[int, int, int, int]
"""Consecutive nodes: their rank, the CPUs they offer, and their positions from and before."""


class Ranks:
    """The order in which nodes are considered, lowest first, by node."""

    def __init__(self, array: Ints) -> None:
        self.array, self.values = array, array.data

    @staticmethod
    def by(*keys: Ints) -> "Ranks":
        """Equal where all keys are. The first key counts most."""
        order = np.lexsort(keys[::-1])
        steps = np.zeros(len(order), np.int64)
        for key in keys:
            steps[1:] |= np.diff(key[order]) != 0
        array = np.empty_like(steps)
        array[order] = steps.cumsum()
        return Ranks(array)


class Pool:
    """Nodes in rising order, and by position what each offers and its rank."""

    def __init__(self, nodes: list[int], offers: list[int], ranks: list[int]) -> None:
        self.nodes, self.offers, self.ranks = nodes, offers, ranks

    def runs(self, by_rank: bool) -> list[Run]:
        """With `by_rank`, a change of rank ends a run. A run has the rank of its last node."""
        runs, start, cpus, size = [], 0, 0, len(self.nodes)
        for at in range(size):
            node, offer, rank = self.nodes[at], self.offers[at], self.ranks[at]
            cpus += offer
            following = self.nodes[at + 1] if at + 1 < size else -1
            if following != node + 1 or (by_rank and self.ranks[at + 1] != rank):
                runs.append((rank, cpus, start, at + 1))
                start, cpus = at + 1, 0
        return runs

    def totals_by_rank(self) -> list[tuple[int, int, int]]:
        """Each rank in turn, with its number of nodes and the CPUs they offer."""
        offers: dict[int, list[int]] = {rank: [] for rank in sorted(set(self.ranks))}
        for at in range(len(self.nodes)):
            offers[self.ranks[at]].append(self.offers[at])
        return [(rank, len(each), sum(each)) for rank, each in offers.items()]

    def _where(self, keep: list[bool]) -> "Pool":
        columns = (self.nodes, self.offers, self.ranks)
        return Pool(*[list(compress(column, keep)) for column in columns])

    def up_to(self, rank: int) -> "Pool":
        return self._where([own <= rank for own in self.ranks])

    def without_small(self, cpus: int, spared: NodeSet) -> "Pool":
        """Without the nodes that offer `cpus` or fewer."""
        kept, pairs = set(spared), zip(self.nodes, self.offers, strict=True)
        return self._where([offer > cpus or node in kept for node, offer in pairs])

    def sizes(self) -> list[int]:
        """The different offers, rising."""
        return sorted(set(self.offers))

    def most(self, nodes: int, step: int) -> int:
        """What the best so many nodes offer together, in multiples of `step` on each."""
        best = (
            self.offers if nodes >= len(self.offers) else sorted(self.offers, reverse=True)[:nodes]
        )
        total = 0
        for offer in best:
            total += offer - offer % step
        return total

    def tightest(self, start: int, stop: int, cpus: int) -> int:
        """The position of the first of the smallest offers of at least `cpus`, or -1."""
        best, least = -1, 0
        for at in range(start, stop):
            offer = self.offers[at]
            if offer >= cpus and (best < 0 or offer < least):
                best, least = at, offer
        return best


def pool_of(supply: Supply, among: NodeSet, ranks: Ranks) -> Pool:
    pool, members = Pool([], [], []), Members(among)
    while members.advance():
        offer = supply.offer(members.node)
        if offer > 0:
            pool.nodes.append(members.node)
            pool.offers.append(offer)
            pool.ranks.append(ranks.values[members.node])
    return pool


class Survey:
    """What `pool_of` would find, in a form that is quicker to make and to recognise."""

    def __init__(self, size: int) -> None:
        self._rows = np.empty((size, 2), np.int64)
        self._cells = self._rows.reshape(-1).data
        self.nodes = self.cpus = 0

    def take(self, supply: Supply, among: NodeSet) -> None:
        self.nodes, self.cpus, members = 0, 0, Members(among)
        while members.advance():
            offer = supply.offer(members.node)
            if offer > 0:
                self._cells[2 * self.nodes], self._cells[2 * self.nodes + 1] = members.node, offer
                self.nodes, self.cpus = self.nodes + 1, self.cpus + offer

    def packed(self, scores: Floats | None) -> bytes:
        """The nodes with their offers, and then their scores."""
        rows = self._rows[: self.nodes]
        return rows.tobytes() + (b"" if scores is None else scores.take(rows[:, 0]).tobytes())


def preferring_gpus(pool: Pool, supply: Supply) -> Pool:
    """The same nodes, ranked further by how many GPUs the job could use there."""
    demand = supply.demand
    gpus = [sum([supply.gres(name, node) for name in demand.preferred_gpus]) for node in pool.nodes]
    if not demand.whole:
        gpus = [min(count, demand.shape.gpus) for count in gpus]
    levels, pairs = max(gpus) + 1, zip(pool.ranks, gpus, strict=True)
    return Pool(pool.nodes, pool.offers, [(rank + 1) * levels - count for rank, count in pairs])
