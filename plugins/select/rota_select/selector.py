"""What the selectors have in common: feature choices and counts, scores and oversubscription."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_

import numpy as np

from rota.api import (
    UNLIMITED,
    Floats,
    Free,
    Job,
    NodeSet,
    Partition,
    Placement,
    Reject,
    Shape,
    Site,
    Wait,
    partition_excess,
)
from rota_select.demand import Demand, Hardware
from rota_select.settings import AllocationRules
from rota_select.supply import Stock, Supply

UNAVAILABLE = "Requested node configuration is not available"

CACHE_SIZE = 4096
"""Shapes come and go in a controller that runs for months."""
_STOCKS = 8


class Selector:
    """A subclass gives each partition's rules and implements `place`."""

    def __init__(self, site: Site, rules: Callable[[Site, Partition], AllocationRules]) -> None:
        self.cluster = site.cluster
        self._rules = {name: rules(site, each) for name, each in self.cluster.partitions.items()}
        units = {each.unit for each in self._rules.values()}
        self._hardware = {unit: Hardware(self.cluster, unit) for unit in units}
        self._demands: dict[Shape, Demand] = {}
        self._stocks: dict[Free, Stock] = {}

    def place(
        self, job: Job, supply: Supply, among: NodeSet, required: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        """Place the job on `required` and any others of `among`, which includes them."""
        raise NotImplementedError

    def demand_of(self, shape: Shape) -> Demand:
        demand = self._demands.get(shape)
        if demand is None:
            if len(self._demands) >= CACHE_SIZE:
                self._demands.clear()
            rules = self._rules[shape.partition.name]
            demand = self._demands[shape] = Demand(shape, rules, self._hardware[rules.unit])
        return demand

    def _stock(self, free: Free) -> Stock:
        stock = self._stocks.get(free)
        if stock is None:
            if len(self._stocks) >= _STOCKS:
                self._stocks.clear()
            stock = self._stocks[free] = Stock(free)
        return stock

    def select(
        self, job: Job, candidates: NodeSet, free: Free, scores: Floats | None
    ) -> Placement | Wait:
        return self._select(job, candidates, free, scores)

    def _select(
        self, job: Job, candidates: NodeSet, free: Free, scores: Floats | None
    ) -> Placement | Wait:
        shape = job.shape
        demand, stock = self.demand_of(shape), self._stock(free)
        if scores is not None:
            candidates &= NodeSet.where(scores > -np.inf)
        found = self._choose(job, Supply(demand, stock), candidates & free.open, scores)
        if shape.share > 1 and isinstance(found, Wait):
            return self._choose(job, Supply(demand, stock, True), candidates, scores)
        return found

    def admit(self, job: Job, candidates: NodeSet, empty: Free) -> Reject | Wait | None:
        demand = self.demand_of(job.shape)
        if demand.max_cpus < demand.min_free_cpus:
            detail = f"--mincpus is above the {demand.max_cpus} CPUs that a node's tasks may take"
            return partition_excess(job.shape, self.cluster) or Reject(UNAVAILABLE, detail)
        if isinstance(self.select(job, candidates, empty, None), Placement):
            return None
        excess = partition_excess(job.shape, self.cluster)
        return excess or self.never_fits(job.shape, candidates, empty)

    def never_fits(self, shape: Shape, candidates: NodeSet, empty: Free) -> Reject | Wait:
        """The answer to a shape that is within its partition's limits and fits nowhere."""
        return Reject(UNAVAILABLE, self.shortfall(shape, candidates, empty, UNLIMITED))

    def shortfall(self, shape: Shape, candidates: NodeSet, empty: Free, most: int) -> str:
        """What is asked beside the best on offer, for a shape that the empty cluster lacks."""
        demand = self.demand_of(shape)
        supply = Supply(demand, Stock(empty))
        largest = self.cluster.nodes.cpus[candidates.mask(len(self.cluster.nodes))].max(initial=0)
        if 0 < largest < demand.least_offered:
            return f"{demand.least_offered} CPUs asked for, and the best node has {largest}"
        offers = supply.offers()
        nodes = np.flatnonzero(candidates.mask(len(offers)) & (offers > 0)).tolist()
        if len(nodes) < demand.min_nodes:
            each = f"{demand.least_offered} CPUs with their memory and generic resources"
            return f"{demand.min_nodes} nodes asked for, and {len(nodes)} can give {each}"
        most = min(most, demand.max_nodes, len(nodes))
        which = "the best node has" if most == 1 else f"the best {most} nodes have"
        usable = offers[nodes] // demand.step * demand.step
        if (cpus := np.sort(usable)[-most:].sum()) < demand.cpus:
            return f"{shape.cpus} CPUs asked for, and {which} {cpus} that the job could use"
        for at, want in enumerate(demand.totals):
            if (best := sum(sorted(supply.spare(n)[at] for n in nodes)[-most:])) < want.count:
                return f"{want.count} of {want.name} asked for, and {which} {best}"
        conditions = {
            "are consecutive": shape.contiguous,
            "include the required nodes": shape.required,
            f"meet {shape.features}": shape.feature_choices or shape.feature_counts,
        }
        asked = " and ".join(text for text, on in conditions.items() if on) or "have it all"
        return f"{len(nodes)} nodes are suitable, and no {demand.min_nodes} or more of them {asked}"

    def _choose(
        self, job: Job, supply: Supply, among: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        shape = job.shape
        if shape.feature_choices or shape.feature_counts:
            return self._by_features(job, supply, among, scores)
        return self.place(job, supply, among, shape.required, scores)

    def _by_features(
        self, job: Job, supply: Supply, among: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        shape = job.shape
        found: Placement | Wait = Wait("Resources")
        choices = shape.feature_choices or (among,)
        if scores is not None:
            size = len(scores)
            choices = tuple(
                sorted(choices, key=lambda c: -scores[(c & among).mask(size)].max(initial=-np.inf))
            )
        for choice in choices:
            for nodes, required in self._attempts(supply, among & choice, scores):
                found = self.place(job, supply, nodes, required, scores)
                if isinstance(found, Wait):
                    continue
                got = found.node_set
                if all(len(got & holders) >= count for holders, count in shape.feature_counts):
                    return found
                found = Wait("Resources")
        return found

    def _attempts(
        self, supply: Supply, among: NodeSet, scores: Floats | None
    ) -> Iterator[tuple[NodeSet, NodeSet]]:
        """The nodes to choose from and those to require, for each attempt at the counts."""
        shape = supply.demand.shape
        if (required := self._counted(supply, among, scores)) is None:
            return
        yield among, required
        if shape.feature_counts:
            # Nodes chosen for their features alone may be far apart, or short of GPUs.
            counted = reduce(or_, (holders for holders, _ in shape.feature_counts), shape.required)
            yield among & counted, shape.required
            yield among, shape.required

    def _counted(self, supply: Supply, among: NodeSet, scores: Floats | None) -> NodeSet | None:
        """The required nodes, and for each `feature*count` the best that have the feature."""
        shape = supply.demand.shape
        required = shape.required
        if not shape.feature_counts:
            return required
        offers, weight = supply.offers(), self.cluster.nodes.weight
        size = len(offers)
        serves = np.sum([holders.mask(size) for holders, _ in shape.feature_counts], axis=0)
        order = np.lexsort(
            (weight, np.zeros(size) if scores is None else -scores, -offers, -serves)
        )
        for holders, count in shape.feature_counts:
            missing = max(0, count - len(required & holders))
            usable = ((among & holders) - required).mask(size) & (offers > 0)
            chosen = order[usable[order]][:missing].tolist()
            if len(chosen) < missing:
                return None
            required |= NodeSet.of(chosen)
        return required
