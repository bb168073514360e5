"""The choice for a job of one node, which most jobs are, in one walk over the nodes."""

from rota.api import NodeSet, Placement
from rota_select.allocation import allocate
from rota_select.demand import Demand
from rota_select.pool import Ranks
from rota_select.supply import Members, Supply

_REMEMBERED = 1 << 15


def is_single(demand: Demand) -> bool:
    """Whether it gets one node, and nothing but weights and free CPUs decides which."""
    shape = demand.shape
    special = shape.required or shape.contiguous or shape.feature_counts or shape.feature_choices
    by_load = demand.rules.least_loaded and not demand.first_fit
    ranked = by_load or demand.preferred_gpus or demand.totals
    any_will_do = demand.wanted_nodes == 1 and demand.cpus == shape.min_cpus == shape.cpus_per_task
    one = demand.max_nodes == 1 or any_will_do
    return one and demand.rules.unit != "node" and not (special or ranked)


class SingleFit:
    """It gives what `first_fit` and `best_fit` give."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._given: dict[tuple[Demand, int], Placement] = {}

    def place(self, supply: Supply, among: NodeSet) -> Placement | None:
        demand = supply.demand
        need = -(-demand.cpus // demand.per_task) * demand.per_task
        if need > demand.max_cpus:
            return None
        if demand.first_fit:
            node = _first(supply, Members(among), self._ranks, need)
        else:
            node = _best(supply, Members(among), self._ranks, need)
        if node < 0:
            return None
        if (placement := self._given.get((demand, node))) is None:
            most = min(supply.offer(node), demand.max_cpus)
            placement = allocate(
                supply, {node: most if demand.whole else max(need, demand.min_cpus)}
            )
            if len(self._given) >= _REMEMBERED:
                self._given.clear()
            if not demand.takes_what_is_free:
                self._given[demand, node] = placement
        return placement


def _first(supply: Supply, members: Members, ranks: Ranks, need: int) -> int:
    best = -1
    while members.advance():
        node = members.node
        if (best < 0 or ranks.values[node] < ranks.values[best]) and supply.offer(node) >= need:
            best = node
    return best


def _best(supply: Supply, members: Members, ranks: Ranks, need: int) -> int:
    """The tightest node of the lightest and smallest run that has one with room."""
    best, best_cpus, more = -1, 0, members.advance()
    while more:
        following, rank = members.node, ranks.values[members.node]
        cpus, tightest, least = 0, -1, 0
        while more and members.node == following and ranks.values[following] == rank:
            offer = supply.offer(following)
            if offer >= need and (tightest < 0 or offer < least):
                tightest, least = following, offer
            cpus, following, more = cpus + offer, following + 1, members.advance()
            if not offer:
                break
        if tightest >= 0 and (
            best < 0
            or rank < ranks.values[best]
            or (rank == ranks.values[best] and cpus < best_cpus)
        ):
            best, best_cpus = tightest, cpus
    return best
