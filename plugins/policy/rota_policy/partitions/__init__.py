"""Partitions' limits and access lists, and nodes that one user has to themselves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rota.api import (
    UNLIMITED,
    Floats,
    Free,
    Holdings,
    Job,
    JobSpec,
    Nodes,
    NodeSet,
    Placement,
    Reject,
    Settings,
    Site,
    Wait,
    hookimpl,
    never_reserves,
)
from rota_policy.partitions.bounds import Bounds
from rota_policy.partitions.owners import excluded_nodes
from rota_policy.partitions.settings import PartitionEnforcement, PartitionLimits, PartitionSettings

_WITHIN_PARTITION = ("select/cons_tres", "select/linear", "select/score")
"""Selectors that never give a job nodes of another partition."""


class Partitions:
    """The hooks that every site needs, since any job may ask for `--exclusive=user`.

    Every job calls them, and a hook that takes all its arguments is called most quickly.
    """

    def __init__(self, site: Site) -> None:
        self.cluster, self.bounds = site.cluster, Bounds(site)
        self.settings = {n: site.settings(PartitionSettings, n) for n in self.cluster.partitions}
        self.capped = any(keys.max_jobs < UNLIMITED for keys in self.settings.values())
        self._private = [name for name, keys in self.settings.items() if keys.private]
        self._exclusive_users: set[str] = set()
        """Users who have asked for `--exclusive=user`."""

    @hookimpl
    def rota_job_admit(
        self, job: Job, usage: Holdings, now: int, occasion: str, tell: object
    ) -> Reject | Wait | None:
        if job.spec.exclusive == "user":
            self._exclusive_users.add(job.user)
        return self.bounds.validate(job) if self.bounds.any_set else None

    @hookimpl
    def rota_restore_state(self, jobs: Sequence[Job]) -> None:
        self._exclusive_users.update(job.user for job in jobs if job.spec.exclusive == "user")

    @hookimpl
    def rota_node_score(
        self, job: Job, nodes: Nodes, state: Free, candidates: NodeSet, now: int
    ) -> Floats | None:
        if not (self._exclusive_users or self._private):
            return None
        excluded = excluded_nodes(job, state, candidates, self._private, self._exclusive_users)
        return np.where(excluded.mask(len(nodes)), -np.inf, 0) if excluded else None


class TimedPartitions(Partitions):
    @hookimpl
    def rota_job_submit(self, request: JobSpec, now: int) -> JobSpec | None:
        """A job that would make do with `--time-min` gets as much as its partitions allow."""
        if request.time_min is None or request.time_limit is None:
            return None
        names = request.partitions
        named = [self.cluster.partitions.get(n) for n in names] or [self.cluster.default_partition]
        most = max((partition.max_time for partition in named if partition), default=UNLIMITED)
        asked = UNLIMITED if request.time_limit == -1 else request.time_limit
        return request.replace(time_limit=most) if request.time_min <= most < asked else None


class GatedPartitions(TimedPartitions):
    @hookimpl
    @never_reserves
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
        if not (placement.partitions or self.capped):
            return None
        shares = Counter(placement.partitions) if placement.partitions else {}
        for name, nodes in shares.items():
            partition = self.cluster.partitions[name]
            if partition.state in ("DOWN", "INACTIVE"):
                reason = f"Partition{partition.state.title()}"
                return Wait(reason, f"it has nodes of partition {name}, which is {partition.state}")
            part = replace(
                job.shape,
                partition=partition,
                required=NodeSet(),
                min_nodes=nodes,
                max_nodes=nodes,
                cpus=nodes,
            )
            if wait := self.bounds.violation(job, part, job.time_limit):
                return wait
        for name in shares or (job.partition,):
            most = self.settings[name].max_jobs
            if most < UNLIMITED and (running := usage.of_partition(name).jobs) >= most:
                detail = f"partition {name} has MaxJobs={most}, and {running} are running"
                return Wait("PartitionMaxJobs", detail, never=most == 0, alike=True)
        return None


@hookimpl
def rota_policy(site: Site) -> Partitions:
    """Each further hook costs time for every job, so a site gets only those that it needs."""
    partitions = site.cluster.partitions
    capped = any(site.settings(PartitionSettings, name).max_jobs < UNLIMITED for name in partitions)
    spans = len(partitions) > 1 and site.config.choice("SelectType") not in _WITHIN_PARTITION
    if capped or spans:
        return GatedPartitions(site)
    timed = any(partition.max_time < UNLIMITED for partition in partitions.values())
    return TimedPartitions(site) if timed else Partitions(site)


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [PartitionEnforcement, PartitionSettings, PartitionLimits]
