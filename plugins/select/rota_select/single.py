"""The choice for a job of one node, which most jobs are, in a few array operations."""

from typing import NamedTuple

import numpy as np

from rota.api import Cluster, NodeSet, Placement
from rota_select.allocation import allocate
from rota_select.demand import Demand, Supply
from rota_select.pool import Ranks

FEW = 8
"""Up to this many nodes, a loop is quicker than numpy."""

_ALL = slice(None)


def is_single(demand: Demand) -> bool:
    """Whether it gets one node, and nothing but weights and free CPUs decides which."""
    shape = demand.shape
    special = shape.required or shape.contiguous or shape.feature_counts or shape.feature_choices
    by_load = demand.rules.least_loaded and not demand.first_fit
    ranked = by_load or demand.preferred_gpus or demand.totals
    any_will_do = demand.wanted_nodes == 1 and demand.cpus == shape.min_cpus == shape.cpus_per_task
    one = demand.max_nodes == 1 or any_will_do
    return one and demand.rules.unit != "node" and not (special or ranked)


class _Choice(NamedTuple):
    demand: Demand
    among: NodeSet
    placement: Placement
    offer: int
    others: list[bytes]
    """What was free on the other nodes."""


class SingleFit:
    """It gives what `first_fit` and `best_fit` give."""

    def __init__(self, cluster: Cluster, ranks: Ranks) -> None:
        self._size = len(cluster.nodes)
        self._rank_changes = np.diff(ranks.array, prepend=0) != 0
        self._rank_cost = ranks.array * (float(cluster.nodes.cpus.sum()) + 1)
        self._lightest = [NodeSet.where(ranks.array == rank) for rank in range(FEW)]
        """The nodes of each of the first ranks."""
        self._last: _Choice | None = None

    def place(self, supply: Supply, among: NodeSet) -> Placement | None:
        demand = supply.demand
        per_task = demand.shape.cpus_per_task
        need = -(-demand.cpus // per_task) * per_task
        if need > demand.max_cpus:
            return None
        if demand.first_fit:
            # A plan offers only nodes with room, so the first usually does.
            for rank in self._lightest:
                if bits := int(rank) & int(among):
                    node = (bits & -bits).bit_length() - 1
                    if (offer := supply.offer(node)) >= need:
                        return _placement(supply, node, offer, need)
                    break
        if self._last and (again := self._same_again(self._last, supply, among, need)):
            return again
        if len(among) <= FEW:
            roomy = [(node, offer) for node in among if (offer := supply.offer(node)) >= need]
            if len(roomy) <= 1:
                return _placement(supply, *roomy[0], need) if roomy else None
        offers = supply.offers(_ALL) * among.mask(self._size)
        fits = (offers >= need).nonzero()[0]
        if not len(fits):
            return None
        if demand.first_fit:
            node = fits.item(self._rank_cost[fits].argmin())
        elif len(fits) > 1:
            runs = (np.logical_not(offers) | self._rank_changes).cumsum()
            own = runs[fits]
            first = (np.bincount(runs, offers)[own] + self._rank_cost[fits]).argmin()
            fits = fits[first : own.searchsorted(own[first], "right")]
            node = fits.item(offers[fits].argmin())
        else:
            node = fits.item(0)
        offer = offers.item(node)
        placement = _placement(supply, node, offer, need)
        if not (supply.gres or demand.whole):
            self._last = _Choice(demand, among, placement, offer, _all_but(node, supply))
        return placement

    def _same_again(
        self, last: _Choice, supply: Supply, among: NodeSet, need: int
    ) -> Placement | None:
        """An array's tasks fill one node after another: the fuller it gets, the better it fits."""
        if last.demand is not supply.demand or last.among != among:
            return None
        [node] = last.placement.nodes
        if need <= supply.offer(node) <= last.offer and _all_but(node, supply) == last.others:
            return last.placement
        return None


def _all_but(node: int, supply: Supply) -> list[bytes]:
    columns = (supply.cpus,) if supply.memory is None else (supply.cpus, supply.memory)
    return [part.tobytes() for column in columns for part in (column[:node], column[node + 1 :])]


def _placement(supply: Supply, node: int, offer: int, need: int) -> Placement:
    demand = supply.demand
    allowed = min(offer, demand.max_cpus) if demand.whole else max(need, demand.shape.min_cpus)
    return allocate(supply, {node: allowed})
