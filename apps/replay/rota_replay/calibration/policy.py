"""Carries out the limits and the missing nodes of a replay's --calibration, which switches it on."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from rota.api import (
    UNLIMITED,
    Cycle,
    Holdings,
    Job,
    NodeSet,
    Placement,
    Site,
    Wait,
    hookimpl,
)
from rota_replay.calibration.model import EACH, Away, Calibration, Limit
from rota_replay.outages import Outage


@dataclass(frozen=True, kw_only=True, eq=False)
class CalibratedSite(Site):
    calibration: Calibration
    outages: tuple[Outage, ...]
    """Of named nodes. Nodes that are only counted are away on top of these."""
    ranking: dict[str, object]
    """What would decide priorities if the calibration did not, by what a user calls it."""


@hookimpl(specname="rota_policy")
def missing_nodes(site: Site) -> object | None:
    if not isinstance(site, CalibratedSite):
        return None
    spells = [s for s in site.calibration.all(Away) if type(s.nodes) is int and not s.only_for]
    return MissingNodes(site, spells) if spells else None


@hookimpl(specname="rota_policy")
def ceilings(site: Site) -> object | None:
    if not isinstance(site, CalibratedSite):
        return None
    limits = [_as_limit(spell, site) for spell in site.calibration.all(Away) if spell.only_for]
    limits += site.calibration.all(Limit)
    return Ceilings(limits) if limits else None


class MissingNodes:
    """Withholds a number of nodes. A busy one counts only until another falls idle."""

    def __init__(self, site: CalibratedSite, spells: list[Away]) -> None:
        self._site, self._spells = site, spells
        self._times = sorted({t for s in (*spells, *site.outages) for t in (s.start, s.end)})
        self._next_change = -UNLIMITED
        self._wanted: list[tuple[NodeSet, int]] = []
        self._withheld, self._settled = NodeSet(), False

    @hookimpl
    def rota_before_pass(self, cycle: Cycle) -> None:
        if cycle.now >= self._next_change:
            self._wanted, self._settled = self._wanted_at(cycle.now), False
            later = bisect_right(self._times, cycle.now)
            self._next_change = self._times[later] if later < len(self._times) else UNLIMITED
        if not self._settled:
            idle = cycle.free.idle
            self._withheld = self._choose(idle)
            self._settled = self._withheld <= idle
        if self._withheld:
            cycle.withheld |= self._withheld

    def _wanted_at(self, now: int) -> list[tuple[NodeSet, int]]:
        cluster, counts = self._site.cluster, Counter[str | None]()
        for spell in self._spells:
            if spell.start <= now < spell.end and isinstance(spell.nodes, int):
                counts[spell.among] += spell.nodes
        out = {name for o in self._site.outages if o.start <= now < o.end for name in o.nodes}
        up = NodeSet.where(cluster.nodes.matching(lambda n: n.state == "UP" and n.name not in out))
        used = NodeSet()
        for partition in cluster.partitions.values():
            used |= partition.nodes
        return [
            (up & (cluster.partitions[among].nodes if among else used), count)
            for among, count in counts.items()
        ]

    def _choose(self, idle: NodeSet) -> NodeSet:
        chosen, before = NodeSet(), self._withheld
        for nodes, count in self._wanted:
            for best in (idle & before, idle, before, nodes):
                more = NodeSet.of(islice((best & nodes) - chosen, count))
                chosen, count = chosen | more, count - len(more)
        return chosen


def _as_limit(spell: Away, site: Site) -> Limit:
    """It goes by the nodes that the partition has now, so that added ones count in full."""
    assert spell.only_for and isinstance(spell.nodes, int)
    nodes = site.cluster.nodes
    cpus = [nodes[i].cpus for i in site.cluster.partitions[spell.only_for].nodes]
    left = sum(cpus) * max(len(cpus) - spell.nodes, 0) // max(len(cpus), 1)
    return Limit("cpus", left, partition=spell.only_for, start=spell.start, end=spell.end)


class Ceilings:
    def __init__(self, limits: list[Limit]) -> None:
        self._limits = limits
        self._of_kind: dict[int, list[Limit]] = {}

    @hookimpl
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int, site: Site
    ) -> Wait | None:
        if (limits := self._of_kind.get(job.kind)) is None:
            limits = self._of_kind[job.kind] = [x for x in self._limits if _covers(x, job, site)]
        for limit in limits:
            if not limit.start <= now < limit.end:
                continue
            held, until = _held(limit, job, usage), limit.end if limit.end < UNLIMITED else None
            # A job that is too large by itself runs alone, and does not wait for ever.
            if (held or until) and held + _size(limit, placement) > limit.most:
                detail = f"the calibration allows {limit.most} {limit.measure}, and {held} are held"
                return Wait("CalibratedLimit", detail, until, alike=True)
        return None


def _covers(limit: Limit, job: Job, site: Site) -> bool:
    return (
        limit.user in (None, EACH, job.user)
        and limit.account in (None, EACH, *site.accounts.account_lineage(job.account))
        and limit.qos in (None, job.qos)
        and limit.partition in (None, job.partition)
        and _is_alike(limit, job)
    )


def _is_alike(limit: Limit, job: Job) -> bool:
    return limit.time_limit in (None, job.time_limit) and limit.job_nodes in (None, job.shape.nodes)


def _held(limit: Limit, job: Job, usage: Holdings) -> int:
    held = usage.of(
        user=limit.user and job.user,
        account=job.account if limit.account == EACH else limit.account,
        qos=limit.qos,
        partition=limit.partition,
    )
    if limit.time_limit or limit.job_nodes:
        alike = (other.placement for other in held.running.values() if _is_alike(limit, other))
        return sum(_size(limit, placement) for placement in alike if placement)
    return held.tres.get("node", 0) if limit.measure == "nodes" else getattr(held, limit.measure)


def _size(limit: Limit, placement: Placement) -> int:
    if limit.measure == "gpus":
        named = (pair for gres in placement.gres for pair in gres.items())
        return sum(count for name, count in named if name.partition(":")[0] == "gpu")
    if limit.measure == "jobs":
        return 1
    return len(placement.nodes) if limit.measure == "nodes" else placement.total_cpus
