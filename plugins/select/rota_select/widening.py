"""Slurm's search: the lightest nodes first, then with the next weight, until the job fits."""

from collections.abc import Callable, Iterator

import numpy as np

from rota.api import (
    UNLIMITED,
    Floats,
    Free,
    Ints,
    Job,
    NodeSet,
    Partition,
    Placement,
    Shape,
    Site,
    Wait,
)
from rota_select.allocation import allocate
from rota_select.demand import Demand
from rota_select.picking import Pick, largest_first, most_gres_first
from rota_select.pool import Pool, Ranks, Survey, pool_of, preferring_gpus
from rota_select.selector import Selector
from rota_select.settings import AllocationRules, ShortcutSettings
from rota_select.single import SingleFit, is_single
from rota_select.supply import Supply

SINGLE_STEPS = 16
"""After so many attempts, each one adds twice as many ranks as the one before."""
_REMEMBERED, _OVERHEAD = 1 << 18, 64
"""How many nodes the kept answers may be about, each answer counting as some more."""


class WideningSelector(Selector):
    """A subclass gives the keys by which nodes rank, and implements `choose`."""

    def __init__(
        self, site: Site, rules: Callable[[Site, Partition], AllocationRules], *keys: Ints
    ) -> None:
        super().__init__(site, rules)
        self._shortcuts = site.settings(ShortcutSettings).shortcuts
        self._ranks = Ranks.by(*keys)
        self._last_rank = int(self._ranks.array.max(initial=0))
        self._empty = Free(site.cluster)
        self._one_node = len(site.cluster.nodes) == 1
        self._busy = Wait("Resources")
        self._single = SingleFit(self._ranks)
        self._survey, self._remembered = Survey(len(site.cluster.nodes)), 0
        self._answers: dict[tuple[Demand, int, bytes], Placement | Wait] = {}
        """Each backfill pass asks much of what the last one asked."""

    @staticmethod
    def monotone(shape: Shape) -> bool:
        """The search may miss a way to meet several totals on few nodes, and find it in less."""
        totals = sum(gres.per == "job" for gres in shape.gres)
        most = min(
            shape.max_nodes or UNLIMITED, shape.tasks or UNLIMITED, shape.partition.max_nodes
        )
        return not (shape.feature_counts or totals > 1 or (totals and 1 < most < UNLIMITED))

    def choose(self, pick: Pick) -> None:
        raise NotImplementedError

    def select(
        self, job: Job, candidates: NodeSet, free: Free, scores: Floats | None
    ) -> Placement | Wait:
        shape = job.shape
        if shape.cpus > free.total_cpus and shape.share == 1:
            return self._busy
        demand = self._demands.get(shape)
        if demand is None or demand.single is None:
            demand = self._prepare(job)
        if scores is not None:
            if _prefer_some(scores):
                return self._select(job, candidates, free, scores)
            candidates &= NodeSet.where(scores > -np.inf)
        if only := demand.only:
            node = only.nodes[0]
            cpus = free.total_cpus if self._one_node else free.cpus[node]
            if cpus < only.held_cpus[0] or node not in candidates:
                return self._busy
            return self._busy if only.memory and free.memory[node] < only.memory[0] else only
        if demand.single:
            supply = Supply(demand, self._stock(free))
            return self._single.place(supply, candidates & free.open) or self._busy
        return self._select(job, candidates, free, None)

    def _prepare(self, job: Job) -> Demand:
        """See whether a new shape can take a shortcut."""
        shape = job.shape
        demand, nodes = self.demand_of(shape), shape.partition.nodes
        demand.single = False
        if shape.share > 1 or shape.min_free_cpus > shape.min_cpus or not self._shortcuts:
            return demand
        demand.single = is_single(demand)
        plain = (
            not (shape.gres or shape.exclusive) and shape.partition.max_cpus_per_node == UNLIMITED
        )
        if plain and len(nodes) == 1:
            found = self._select(job, nodes, self._empty, None)
            demand.only = found if isinstance(found, Placement) else None
        return demand

    def place(
        self, job: Job, supply: Supply, among: NodeSet, required: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        demand, survey = supply.demand, self._survey
        survey.take(supply, among)
        if survey.nodes < demand.min_nodes or survey.cpus < demand.cpus:
            return self._busy
        # What else is free decides for these.
        special = demand.takes_what_is_free or demand.preferred_gpus or demand.rules.least_loaded
        if special or required or not self._shortcuts:
            return self._search(supply, among, required, scores)
        asked = demand, survey.nodes, survey.packed(scores)
        if (answer := self._answers.get(asked)) is None:
            self._remembered += survey.nodes + _OVERHEAD
            if self._remembered > _REMEMBERED:
                self._answers, self._remembered = {}, 0
            answer = self._answers[asked] = self._search(supply, among, required, scores)
        return answer

    def _search(
        self, supply: Supply, among: NodeSet, required: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        demand, floor, pool = supply.demand, -1, pool_of(supply, among, self._ranks)
        if not _may_hold(pool, demand):
            return self._busy
        ranks = self._ranks if scores is None else _scored(self._ranks, scores)
        if required:
            if not (required <= among and supply.has_room_on(required)):
                return self._busy
            if demand.rules.unit == "node":  # Whole nodes that are required widen nothing.
                ranks = Ranks.by(ranks.array * ~required.mask(len(ranks.array)))
            floor = int(ranks.array[list(required)].max())
        if ranks is not self._ranks:
            pool = Pool(pool.nodes, pool.offers, ranks.array.take(pool.nodes).tolist())
        weighs = self._last_rank and (demand.rules.unit == "node" or not demand.shape.contiguous)
        if weighs or scores is not None:
            for narrower in _narrower(pool, demand, floor):
                if pick := self._attempt(supply, narrower, required):
                    return allocate(supply, pick.allowed)
        pick = self._attempt(supply, pool, required) or _any_fit(supply, pool, required)
        return allocate(supply, pick.allowed) if pick else self._busy

    def _attempt(self, supply: Supply, pool: Pool, required: NodeSet) -> Pick | None:
        """If small nodes use up the node count, try again without them."""
        demand = supply.demand
        sizes: Iterator[int] | None = None
        if demand.preferred_gpus:
            pool = preferring_gpus(pool, supply)
        while True:
            pick = Pick(supply, pool, required)
            self.choose(pick)
            if pick.enough() and (pick.in_one_piece() or not _is_contiguous(demand)):
                return pick
            sizes = sizes or iter(pool.sizes()[:-1])
            if (size := next(sizes, None)) is None:
                return None
            pool = pool.without_small(size, required)
            if not _may_hold(pool, demand):
                return None


def _prefer_some(scores: Floats) -> bool:
    """Whether they do more than rule nodes out."""
    last = ruled_out = -np.inf
    for node in range(len(scores)):
        if scores[node] != ruled_out:
            if last != ruled_out and last != scores[node]:
                return True
            last = scores[node]
    return False


def _scored(ranks: Ranks, scores: Floats) -> Ranks:
    levels = np.unique(scores)
    worse = len(levels) - 1 - levels.searchsorted(scores)
    return Ranks(worse * len(scores) + ranks.array)


def _may_hold(pool: Pool, demand: Demand) -> bool:
    if len(pool.nodes) < demand.min_nodes:
        return False
    if demand.cpus <= demand.min_nodes * demand.per_task:
        return True
    return pool.most(demand.max_nodes, demand.step) >= demand.cpus


def _narrower(pool: Pool, demand: Demand, floor: int) -> Iterator[Pool]:
    """Ever more of the pool by rank, short of all of it, from where the job might first fit."""
    nodes = cpus = attempts = skip = 0
    for rank, more_nodes, more_cpus in pool.totals_by_rank():
        nodes, cpus = nodes + more_nodes, cpus + more_cpus
        if nodes == len(pool.nodes):
            return
        if skip:
            skip -= 1
        elif nodes >= demand.wanted_nodes and cpus >= demand.cpus and rank >= floor:
            attempts += 1
            skip = 2 ** max(0, attempts - SINGLE_STEPS) - 1
            if _may_hold(narrower := pool.up_to(rank), demand):
                yield narrower


def _is_contiguous(demand: Demand) -> bool:
    return demand.shape.contiguous and not demand.rules.least_loaded


def _any_fit(supply: Supply, pool: Pool, required: NodeSet) -> Pick | None:
    """Find what best fit has missed, so that a job never starts because another took a node."""
    if _is_contiguous(supply.demand):
        return _any_window(supply, pool, required)
    for strategy in (largest_first, most_gres_first) if supply.demand.totals else (largest_first,):
        pick = Pick(supply, pool, required, sparing=False)
        strategy(pick)
        if pick.enough():
            return pick
    return None


def _any_window(supply: Supply, pool: Pool, required: NodeSet) -> Pick | None:
    demand = supply.demand
    for _, cpus, start, stop in pool.runs(by_rank=False):
        for first in range(start, stop - demand.min_nodes + 1):
            if cpus < demand.cpus:
                break
            pick = Pick(supply, pool, required, sparing=False)
            pick.take_from(range(first, stop))
            if pick.enough() and pick.in_one_piece():
                return pick
            cpus -= pool.offers[first]
    return None
