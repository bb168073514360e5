"""Partitions' limits and access lists, and nodes that one user has to themselves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from rota.api import (
    UNLIMITED,
    Count,
    Floats,
    Free,
    Holdings,
    Job,
    JobSpec,
    Nodes,
    NodeSet,
    Partition,
    Placement,
    Reject,
    Settings,
    Shape,
    Site,
    Wait,
    YesNo,
    format_time,
    hookimpl,
    partition_excess,
)

CACHE_SIZE = 8192

_GROUPS = "PartitionAccess"
_MEMORY = "MaxMemPerLimit"
_MESSAGES = {
    _GROUPS: "User's group not permitted to use this partition",
    _MEMORY: "Memory required by task is not available",
    "AccountNotAllowed": "Invalid account or account/partition combination specified",
    "QOSNotAllowed": "Invalid qos specification",
    "PartitionTimeLimit": "Requested time limit is invalid (missing or exceeds some limit)",
    "PartitionNodeLimit": "Node count specification invalid",
    "PartitionConfig": "More processors requested than permitted",
}


class Enforcement(Settings):
    enforce_part_limits: Literal["NO", "ANY", "YES", "ALL"] = "NO"
    """`NO` lets a job beyond its partition's limits wait. `ANY` (or `YES`) refuses it unless one
    of its partitions would take it, and `ALL` unless every one would."""


class PartitionSettings(Settings):
    section = "partition"

    max_jobs: Count = UNLIMITED
    """The most jobs that may run in the partition at once."""
    exclusive_user: YesNo = False
    """A node runs the jobs of one user at a time."""


class PartitionLimits(Settings):
    """Keys that come with each `Partition`, and take effect through this policy."""

    section = "partition"

    allow_accounts: str = ""
    """The accounts that may use the partition, with those below them."""
    deny_accounts: str = ""
    """Those that may not. It has no effect beside `AllowAccounts`."""
    allow_groups: str = ""
    """The Unix groups that may use the partition."""
    allow_qos: str = ""
    """The QOS that may use the partition."""
    deny_qos: str = ""
    """Those that may not. It has no effect beside `AllowQos`."""
    min_nodes: str = ""
    """The fewest nodes of a job."""
    max_nodes: str = ""
    """The most nodes of a job."""


class Limits:
    """What a partition never allows."""

    def __init__(self, site: Site) -> None:
        self._cluster, self._accounts = site.cluster, site.accounts
        self._enforce = site.settings(Enforcement).enforce_part_limits
        self._verdicts: dict[Any, Reject | Wait | None] = {}

    def judge(self, job: Job) -> Reject | Wait | None:
        spec = job.spec
        key = (job.kind, spec.groups, spec.partition, spec.time_limit, spec.time_min)
        if key not in self._verdicts:
            if len(self._verdicts) >= CACHE_SIZE:
                self._verdicts.clear()
            self._verdicts[key] = self._judge(job)
        return self._verdicts[key]

    def _judge(self, job: Job) -> Reject | Wait | None:
        if (least := job.spec.time_min or 0) > job.time_limit:
            return Reject(
                "Invalid time-min specification (exceeds job's time or other limits)",
                f"{format_time(least)} asked for, and the job gets {format_time(job.time_limit)}",
            )
        wait = self.objection(job, job.shape, job.time_limit)
        if wait is None and self._enforce == "ALL":
            asked = UNLIMITED if job.spec.time_limit == -1 else job.spec.time_limit or 0
            for name in job.spec.partitions:
                elsewhere = replace(job.shape, partition=self._cluster.partitions[name])
                wait = wait or self.objection(job, elsewhere, asked)
        if wait and (self._enforce != "NO" or wait.reason == _GROUPS):
            return Reject(_MESSAGES[wait.reason], wait.detail)
        return wait

    def objection(self, job: Job, shape: Shape, time_limit: int) -> Wait | None:
        """Why `shape.partition` will never run the job."""
        partition = self._lifted(shape.partition, job.qos)
        if wait := self._access(job, partition):
            return wait
        most = partition.max_mem_per_node or UNLIMITED
        cpus = max(shape.min_cpus, -(-shape.cpus // (shape.max_nodes or UNLIMITED)))
        if (memory := shape.memory or (shape.memory_per_cpu or 0) * cpus) > most:
            return _beyond(_MEMORY, f"{memory} MB a node", partition, f"MaxMemPerNode={most}")
        within = shape.required <= partition.nodes  # else each partition is judged for its part
        if within and (
            wait := partition_excess(replace(shape, partition=partition), self._cluster)
        ):
            return wait
        if time_limit > partition.max_time:
            limit = f"MaxTime={format_time(partition.max_time)}"
            return _beyond("PartitionTimeLimit", format_time(time_limit), partition, limit)
        return None

    def _lifted(self, partition: Partition, qos: str) -> Partition:
        """The partition without the limits that a QOS's flags lift."""
        if self._enforce != "NO" or qos not in self._accounts.qos:
            return partition
        flags = {flag.lower() for flag in self._accounts.qos[qos].flags}
        return replace(
            partition,
            max_time=UNLIMITED if "partitiontimelimit" in flags else partition.max_time,
            max_nodes=UNLIMITED if "partitionmaxnodes" in flags else partition.max_nodes,
            min_nodes=0 if "partitionminnodes" in flags else partition.min_nodes,
        )

    def _access(self, job: Job, partition: Partition) -> Wait | None:
        accounts = self._accounts.account_lineage(job.account)
        # A replay does not know its users' groups, and root belongs everywhere.
        groups = partition.allow_groups if job.spec.groups and job.user != "root" else None
        lists: tuple[tuple[str, str, Sequence[str], frozenset[str] | None, frozenset[str]], ...] = (
            (_GROUPS, "Groups", job.spec.groups, groups, frozenset()),
            (
                "AccountNotAllowed",
                "Accounts",
                accounts,
                partition.allow_accounts,
                partition.deny_accounts,
            ),
            ("QOSNotAllowed", "Qos", (job.qos,), partition.allow_qos, partition.deny_qos),
        )
        for reason, key, own, allowed, denied in lists:
            if allowed is not None and not _any_in(own, allowed):
                rule = f"Allow{key}={','.join(sorted(allowed))}"
            elif allowed is None and _any_in(own, denied):
                rule = f"Deny{key}={','.join(sorted(denied))}"
            else:
                continue
            has = ",".join(own if reason == _GROUPS else own[:1]) or "none"
            detail = f"partition {partition.name} has {rule}, and the job has {has}"
            return Wait(reason, detail, never=True)
        return None


def _any_in(names: Sequence[str], listed: frozenset[str]) -> bool:
    return not set(map(str.lower, listed)).isdisjoint(map(str.lower, names))


def _beyond(reason: str, asked: str, partition: Partition, limit: str) -> Wait:
    return Wait(
        reason, f"{asked} asked for, and partition {partition.name} has {limit}", never=True
    )


class Partitions:
    """The hooks that every site needs, since any job may ask for `--exclusive=user`."""

    def __init__(self, site: Site) -> None:
        self.cluster, self.limits = site.cluster, Limits(site)
        self.settings = {n: site.settings(PartitionSettings, n) for n in self.cluster.partitions}
        self._private = [name for name, keys in self.settings.items() if keys.exclusive_user]
        self._askers: set[str] = set()
        """Users who have asked for `--exclusive=user`."""
        enforced = site.settings(Enforcement).enforce_part_limits != "NO"
        self._limited = enforced or any(map(_has_limits, self.cluster.partitions.values()))

    @hookimpl
    def rota_job_admit(
        self, job: Job, usage: Holdings, now: int, occasion: str
    ) -> Reject | Wait | None:
        if job.spec.exclusive == "user":
            self._askers.add(job.user)
        return self.limits.judge(job) if self._limited else None

    @hookimpl
    def rota_restore_state(self, jobs: Sequence[Job]) -> None:
        self._askers.update(job.user for job in jobs if job.spec.exclusive == "user")

    @hookimpl
    def rota_node_score(
        self, job: Job, nodes: Nodes, state: Free, candidates: NodeSet, now: int
    ) -> Floats | None:
        """A hook that takes all its arguments is called most quickly, as every job calls this."""
        if not (self._askers or self._private):
            return None
        barred = candidates - state.idle
        if job.spec.exclusive != "user" and job.partition not in self._private:
            barred &= self._owned(state.usage)
        # A full node needs no ruling out, unless its CPUs can be shared.
        if not (barred if job.shape.share > 1 else barred & state.open):
            return None
        jobs, mine = state.jobs, state.usage.of_user(job.user).on_node
        barred -= NodeSet.of([node for node, count in mine.items() if jobs[node] <= count])
        return np.where(barred.mask(len(nodes)), -np.inf, 0) if barred else None

    def _owned(self, usage: Holdings) -> NodeSet:
        owned = NodeSet()
        for name in self._private:
            owned |= NodeSet.of(usage.of_partition(name).on_node)
        for user in self._askers:
            for job in usage.of_user(user).running.values():
                if job.placement and job.spec.exclusive == "user":
                    owned |= job.placement.node_set
        return owned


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
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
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
            if wait := self.limits.objection(job, part, job.time_limit):
                return wait
        for name in shares or (job.partition,):
            most = self.settings[name].max_jobs
            if most < UNLIMITED and (running := usage.of_partition(name).jobs) >= most:
                detail = f"partition {name} has MaxJobs={most}, and {running} are running"
                return Wait("PartitionMaxJobs", detail, never=most == 0, alike=True)
        return None


def _has_limits(partition: Partition) -> bool:
    lists = (partition.allow_accounts, partition.allow_groups, partition.allow_qos)
    return bool(
        min(partition.max_time, partition.max_nodes) < UNLIMITED
        or partition.default_time
        or partition.min_nodes > 1
        or partition.max_mem_per_node
        or partition.deny_accounts
        or partition.deny_qos
        or lists != (None, None, None)
    )


@hookimpl
def rota_policy(site: Site) -> Partitions:
    """Each further hook costs time for every job, so a site gets only those that it needs."""
    partitions = site.cluster.partitions
    capped = any(site.settings(PartitionSettings, name).max_jobs < UNLIMITED for name in partitions)
    if capped or len(partitions) > 1:
        return GatedPartitions(site)
    timed = any(partition.max_time < UNLIMITED for partition in partitions.values())
    return TimedPartitions(site) if timed else Partitions(site)


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [Enforcement, PartitionSettings, PartitionLimits]
