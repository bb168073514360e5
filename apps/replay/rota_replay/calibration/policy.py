"""The limits and the missing nodes of a replay's --calibration, which switches this on."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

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
from rota_replay.calibration.model import EACH, Away, Calibration, Closed, Limit
from rota_replay.outages import Outage


@dataclass(frozen=True, kw_only=True, eq=False)
class CalibratedSite(Site):
    calibration: Calibration
    outages: tuple[Outage, ...]
    """Of named nodes. Nodes that are only counted are away on top of these."""
    priority_settings: dict[str, object]
    """As the site has them, before a calibration's order takes their place."""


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
    limits = [*_partition_limits(site), *site.calibration.all(Limit)]
    return Ceilings(site, limits) if limits else None


@hookimpl(specname="rota_policy")
def maintenances(site: Site) -> object | None:
    if not isinstance(site, CalibratedSite):
        return None
    spells = [spell for spell in site.calibration.all(Closed) if spell.announced is not None]
    return Maintenances(spells) if spells else None


class Maintenances:
    """As a reservation of every node would, at less cost: under one, no pass can be skipped."""

    def __init__(self, spells: list[Closed]) -> None:
        self._spells = spells

    @hookimpl
    def rota_job_gate(self, job: Job, now: int) -> Wait | None:
        for spell in self._spells:
            if (spell.announced or 0) <= now < spell.end and now + job.time_limit > spell.start:
                detail = "its time limit runs into a maintenance of the calibration"
                return Wait("ReqNodeNotAvail", detail, spell.end, alike=True)
        return None


class MissingNodes:
    """Withholds a number of nodes. A busy one counts only until another falls idle."""

    def __init__(self, site: CalibratedSite, spells: list[Away]) -> None:
        self._site, self._spells = site, spells
        periods = [(s.start, s.end) for s in spells] + [(o.start, o.end) for o in site.outages]
        self._times = sorted({time for period in periods for time in period})
        self._next_change = -UNLIMITED
        self._wanted: list[tuple[NodeSet, int]] = []
        self._withheld, self._settled = NodeSet(), False

    @hookimpl
    def rota_before_pass(self, cycle: Cycle) -> None:
        if cycle.now >= self._next_change:
            self._wanted, self._settled = self._wanted_at(cycle.now), False
            self._next_change = _next_of(self._times, cycle.now)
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


def _partition_limits(site: CalibratedSite) -> Iterator[Limit]:
    """They go by the nodes that a partition has now, so that added ones count in full."""
    for name, partition in site.cluster.partitions.items():
        spells = [spell for spell in site.calibration.all(Away) if spell.only_for == name]
        cpus = site.cluster.nodes.cpus[list(partition.nodes) if spells else []].tolist()
        for start, end in pairwise(sorted({t for s in spells for t in (s.start, s.end)})):
            now = (spell.nodes for spell in spells if spell.start <= start < spell.end)
            if away := sum(nodes for nodes in now if isinstance(nodes, int)):
                left = sum(cpus) * max(len(cpus) - away, 0) // max(len(cpus), 1)
                yield Limit("cpus", left, partition=name, start=start, end=end)


class Ceilings:
    def __init__(self, site: Site, limits: list[Limit]) -> None:
        self._site, self._limits = site, limits
        self._times = sorted({time for limit in limits for time in (limit.start, limit.end)})
        self._next_change = -UNLIMITED
        self._in_force: dict[int, list[Limit]] = {}
        """By kind of job, until the next change."""

    @hookimpl
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
        if now >= self._next_change:
            self._next_change, self._in_force = _next_of(self._times, now), {}
        if (limits := self._in_force.get(job.kind)) is None:
            limits = self._in_force[job.kind] = [
                limit
                for limit in self._limits
                if limit.start <= now < limit.end and _covers(limit, job, self._site)
            ]
        for limit in limits:
            held = _held(limit, job, usage)
            # A job that is too large by itself runs alone, and does not wait for ever.
            if held + _size(limit, placement) > limit.most and (held or limit.end < UNLIMITED):
                detail = f"the calibration allows {limit.most} {limit.measure}, and {held} are held"
                until = limit.end if limit.end < UNLIMITED else None
                return Wait("CalibratedLimit", detail, until, alike=True)
        return None


def _next_of(times: list[int], now: int) -> int:
    later = bisect_right(times, now)
    return times[later] if later < len(times) else UNLIMITED


def _covers(limit: Limit, job: Job, site: Site) -> bool:
    return (
        limit.user in (None, EACH, job.user)
        and limit.account in (None, EACH, *site.accounts.account_lineage(job.account))
        and limit.qos in (None, job.qos)
        and limit.partition in (None, job.partition)
        and _is_alike(limit, job)
    )


def _is_alike(limit: Limit, job: Job) -> bool:
    return limit.time_limit in (None, job.time_limit) and limit.job_nodes in (
        None,
        job.shape.min_nodes,
    )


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
