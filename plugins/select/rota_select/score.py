"""`select/score`: LavaLite's choice of the few best hosts by a weighted score."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rota.api import (
    UNLIMITED,
    Count,
    Floats,
    Free,
    Ints,
    Job,
    NodeSet,
    Partition,
    Placement,
    Reject,
    Settings,
    Shape,
    Site,
    Wait,
    hookimpl,
)
from rota_select.allocation import allocate
from rota_select.picking import Pick
from rota_select.pool import Pool, Ranks, pool_of
from rota_select.selector import UNAVAILABLE, Selector
from rota_select.settings import (
    AllocationRules,
    PartitionUnitSettings,
    UnitSettings,
    consumable_rules,
)
from rota_select.supply import Stock, Supply


class ScoreSettings(Settings):
    score_weight_slots: float = 1
    """What a free slot, which is a CPU, adds to a host's score."""
    score_weight_load: float = 0
    """What each unit of a host's load average takes off."""
    score_weight_jobs: float = 0
    """What each job on a host takes off."""
    score_top_k: Annotated[Count, Field(ge=1)] = 10
    """How many of the best hosts a job may be placed on."""
    score_placement: Literal["spread", "pack"] = "spread"
    """`pack` counts free slots against a host, so that the fullest go first."""


class HostLimits(Settings):
    section = "node"

    max_jobs: Count = UNLIMITED
    """The most jobs on this host."""
    max_jobs_per_user: Count = UNLIMITED
    """The most jobs of one user on this host."""


class Score(Selector):
    def __init__(self, site: Site) -> None:
        super().__init__(site, _rules)
        self._settings = site.settings(ScoreSettings)
        limits = [site.settings(HostLimits, name) for name in site.cluster.nodes.names]
        self._max_jobs = _limiting([host.max_jobs for host in limits])
        self._max_jobs_per_user = _limiting([host.max_jobs_per_user for host in limits])
        self._unranked = Ranks.by(np.zeros(len(limits), np.int64))

    def select(
        self, job: Job, candidates: NodeSet, free: Free, scores: Floats | None
    ) -> Placement | Wait:
        if self._max_jobs is not None:
            candidates &= NodeSet.where(np.asarray(free.jobs) < self._max_jobs)
        if self._max_jobs_per_user is not None:
            own, on_node = (
                np.zeros_like(self._max_jobs_per_user),
                free.usage.of_user(job.user).on_node,
            )
            own[list(on_node)] = list(on_node.values())
            # In an imagined future, some of the user's present jobs have ended.
            candidates &= NodeSet.where(np.minimum(own, free.jobs) < self._max_jobs_per_user)
        if not candidates:
            return _no_host("no suitable host is ready and below its job limits")
        found = super().select(job, candidates, free, scores)
        if isinstance(found, Wait) and job.shape.exclusive and not candidates & free.idle:
            return _no_host("no suitable host is empty")
        return found

    def place(
        self, job: Job, supply: Supply, among: NodeSet, required: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        settings = self._settings
        if not (required <= among and supply.has_room_on(required)):
            return Wait("Resources", "a host that it requires has too few free slots")
        pool = pool_of(supply, among, self._unranked)
        demand = supply.demand
        if (demand.wanted_nodes if demand.whole else demand.max_nodes) == 1:
            pool = pool.without_small(demand.cpus - 1, required)
        if len(pool.nodes):
            # Packing must not starve a job that only the emptier hosts can hold.
            for sign in (-1, 1) if settings.score_placement == "pack" else (1,):
                best = self._best(supply.stock.free, pool, sign, scores)
                if pick := self._fill(supply, pool, required, best):
                    return allocate(supply, pick.allowed)
        return Wait("Resources", f"the best {settings.score_top_k} hosts have too few free slots")

    def _best(self, free: Free, pool: Pool, sign: int, scores: Floats | None) -> list[int]:
        """The positions of the top K hosts, best first. Policies' scores go before its own."""
        settings, nodes = self._settings, np.asarray(pool.nodes)
        cost = self._cost(free, nodes, sign)
        count = min(settings.score_top_k, len(nodes))
        if scores is not None:
            return np.lexsort((cost, -scores[nodes]))[:count].tolist()  # type: ignore[no-any-return]
        top = np.flatnonzero(cost <= np.partition(cost, count - 1)[count - 1])
        return top[cost[top].argsort(kind="stable")[:count]].tolist()  # type: ignore[no-any-return]

    def _cost(self, free: Free, nodes: Ints | slice, sign: int) -> Floats:
        settings = self._settings
        cost: Floats = -sign * settings.score_weight_slots * np.asarray(free.cpus)[nodes]
        if settings.score_weight_load:
            cost = cost + settings.score_weight_load * np.asarray(free.load)[nodes]
        if settings.score_weight_jobs:
            cost = cost + settings.score_weight_jobs * np.asarray(free.jobs)[nodes]
        return cost

    def scores(self, free: Free) -> Floats:
        return -self._cost(free, slice(None), -1 if self._settings.score_placement == "pack" else 1)

    def _fill(self, supply: Supply, pool: Pool, required: NodeSet, best: list[int]) -> Pick | None:
        demand = supply.demand
        top_k, contiguous = self._settings.score_top_k, demand.shape.contiguous
        walks = [range(at, len(pool.nodes))[:top_k] for at in best] if contiguous else [best]
        for walk in walks:
            for sparing in (True, False):
                pick = Pick(supply, pool, required, sparing)
                if demand.whole:
                    pick.room = min(pick.room, pick.wanted)
                pick.take_from(walk)
                if pick.enough() and (pick.in_one_piece() or not contiguous):
                    return pick
        return None

    def never_fits(self, shape: Shape, candidates: NodeSet, empty: Free) -> Reject | Wait:
        demand = self.demand_of(shape)
        supply, top_k = Supply(demand, Stock(empty)), self._settings.score_top_k
        pool = pool_of(supply, candidates, self._unranked)
        most = demand.wanted_nodes if demand.whole else demand.max_nodes
        if most > top_k and len(pool.nodes) > top_k:
            slots = pool.most(top_k, shape.cpus_per_task)
            detail = (
                f"no {top_k} hosts could ever hold {demand.cpus} slots on {demand.min_nodes} or "
                f"more hosts (the largest {top_k} have {slots}): raise ScoreTopK"
            )
            return Wait("Resources", detail, never=True)
        return Reject(UNAVAILABLE, self.shortfall(shape, candidates, empty, most))


def _limiting(limits: list[int]) -> Ints | None:
    return np.array(limits, np.int64) if min(limits, default=UNLIMITED) < UNLIMITED else None


def _no_host(detail: str) -> Wait:
    return Wait("Resources", detail, category="NO_HOST")


def _rules(site: Site, partition: Partition) -> AllocationRules:
    rules = consumable_rules(site, partition, default="CR_CPU_MEMORY")
    return replace(rules, memory_unasked=False)


@hookimpl
def rota_select_types() -> dict[str, type[Score]]:
    return {"select/score": Score}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [ScoreSettings, HostLimits, UnitSettings, PartitionUnitSettings]
