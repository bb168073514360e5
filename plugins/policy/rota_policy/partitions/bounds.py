"""What a partition never allows: its access lists, and its limits on one job."""

from dataclasses import replace
from typing import Any

from rota.api import (
    UNLIMITED,
    Job,
    Partition,
    Reject,
    Shape,
    Site,
    Wait,
    format_time,
    partition_excess,
)
from rota_policy.partitions.settings import PartitionEnforcement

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
_LIFTS: dict[str, tuple[str, Any]] = {
    "partitiontimelimit": ("max_time", UNLIMITED),
    "partitionmaxnodes": ("max_nodes", UNLIMITED),
    "partitionminnodes": ("min_nodes", 0),
}
_NOT_NOW = "Requested partition configuration not available now"
_SLURMS_SELECTORS = ("select/cons_tres", "select/linear")


class Bounds:
    def __init__(self, site: Site) -> None:
        self._cluster, self._accounts = site.cluster, site.accounts
        self._enforce = site.settings(PartitionEnforcement).enforce_part_limits
        self._tasks_are_nodes = site.config.choice("SelectType") in _SLURMS_SELECTORS
        self.any_set = self._enforce != "NO" or any(
            map(_has_limits, site.cluster.partitions.values())
        )
        self._lifts = {
            name: dict(_LIFTS[flag] for flag in map(str.lower, qos.flags) if flag in _LIFTS)
            for name, qos in site.accounts.qos.items()
            if self._enforce == "NO"
        }
        """By QOS, what takes the place of the limits that its flags lift."""
        self._verdicts: dict[Any, Reject | Wait | None] = {}

    def validate(self, job: Job) -> Reject | Wait | None:
        spec = job.spec
        key = (job.kind, spec.groups, spec.partition, spec.time_limit, spec.time_min)
        if key not in self._verdicts:
            if len(self._verdicts) >= CACHE_SIZE:
                self._verdicts.clear()
            self._verdicts[key] = self._validate(job)
        return self._verdicts[key]

    def _validate(self, job: Job) -> Reject | Wait | None:
        if (least := job.spec.time_min or 0) > job.time_limit:
            return Reject(
                "Invalid time-min specification (exceeds job's time or other limits)",
                f"{format_time(least)} asked for, and the job gets {format_time(job.time_limit)}",
            )
        wait = self.violation(job, job.shape, job.time_limit)
        if wait is None and self._enforce == "ALL":
            asked = UNLIMITED if job.spec.time_limit == -1 else job.spec.time_limit or 0
            for name in job.spec.partitions:
                shape, partition = job.shape, self._cluster.partitions[name]
                if partition is not shape.partition:
                    shape = replace(shape, partition=partition)
                wait = wait or self.violation(job, shape, asked)
        if wait and (self._enforce != "NO" or wait.reason == _GROUPS):
            for_tasks = wait.reason == "PartitionNodeLimit" and not job.shape.max_nodes
            return Reject(_NOT_NOW if for_tasks else _MESSAGES[wait.reason], wait.detail)
        return wait

    def violation(self, job: Job, shape: Shape, time_limit: int) -> Wait | None:
        """Why `shape.partition` will never run the job."""
        if lifts := self._lifts.get(job.qos):
            shape = replace(shape, partition=replace(shape.partition, **lifts))
        partition = shape.partition
        if _has_lists(partition) and (wait := self._access(job, partition)):
            return wait
        most = partition.max_mem_per_node or UNLIMITED
        cpus = max(shape.min_cpus, -(-shape.cpus // (shape.max_nodes or UNLIMITED)))
        if (memory := shape.memory or (shape.memory_per_cpu or 0) * cpus) > most:
            return _beyond(_MEMORY, f"{memory} MB a node", partition, f"MaxMemPerNode={most}")
        within = shape.required <= partition.nodes  # else each partition is checked for its part
        if within and (wait := partition_excess(shape, self._cluster)):
            return wait
        if self._tasks_are_nodes and (wait := _too_many_tasks(shape, partition)):
            return wait
        if time_limit > partition.max_time:
            limit = f"MaxTime={format_time(partition.max_time)}"
            return _beyond("PartitionTimeLimit", format_time(time_limit), partition, limit)
        return None

    def _access(self, job: Job, partition: Partition) -> Wait | None:
        accounts = self._accounts.account_lineage(job.account)
        against = partition.lists_against(
            user=job.user, groups=job.spec.groups, accounts=accounts, qos=job.qos
        )
        if not against:
            return None
        key, listed = next(iter(against.items()))
        reason, has = {
            "Groups": (_GROUPS, ",".join(job.spec.groups)),
            "Accounts": ("AccountNotAllowed", ",".join(accounts[:1])),
            "Qos": ("QOSNotAllowed", job.qos),
        }[key.removeprefix("Allow").removeprefix("Deny")]
        rule = f"{key}={','.join(sorted(listed))}"
        detail = f"partition {partition.name} has {rule}, and the job has {has or 'none'}"
        return Wait(reason, detail, never=True)


def _beyond(reason: str, asked: str, partition: Partition, limit: str) -> Wait:
    return Wait(
        reason, f"{asked} asked for, and partition {partition.name} has {limit}", never=True
    )


def _too_many_tasks(shape: Shape, partition: Partition) -> Wait | None:
    """Without a node count, Slurm takes the number of tasks for the most nodes that a job wants."""
    tasks = shape.tasks or shape.min_nodes * (shape.tasks_per_node or 1)
    if shape.max_nodes or tasks <= (most := partition.max_nodes):
        return None
    fix = "-N 1" if most == 1 else f"-N with a count or range of at most {most}"
    asked = f"without -N, {tasks} tasks count as up to {tasks} nodes"
    detail = f"{asked}, and partition {partition.name} has MaxNodes={most}. Give {fix}"
    return Wait("PartitionNodeLimit", detail, never=True)


def _has_lists(partition: Partition) -> bool:
    allowed = (partition.allow_accounts, partition.allow_groups, partition.allow_qos)
    return bool(allowed != (None, None, None) or partition.deny_accounts or partition.deny_qos)


def _has_limits(partition: Partition) -> bool:
    return bool(
        min(partition.max_time, partition.max_nodes) < UNLIMITED
        or partition.default_time
        or partition.min_nodes > 1
        or partition.max_mem_per_node
        or _has_lists(partition)
    )
