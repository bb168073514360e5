"""A request's resources in one partition, with the defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from rota.errors import Refused
from rota.model.cluster import INVALID_NODE, Cluster, Nodes, Partition, add_tracked, nodes_named
from rota.model.nodeset import NodeSet
from rota.model.request import INVALID_GRES, Gres, JobSpec, reconciled
from rota.model.settings import Configuration
from rota.model.verdicts import Wait

UNAVAILABLE = "Requested node configuration is not available"
INVALID_LICENSE = "Invalid license specification"
MOST_IN_ALL = 2**56
"""Of one resource, over all of a job's nodes. The queue's columns have 64 bits."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Shape:
    """What a job needs of nodes. Look-alike jobs share one, so it makes a good cache key."""

    partition: Partition
    min_nodes: int
    max_nodes: int | None
    """None when no node count was asked for."""
    tasks: int | None
    cpus_per_task: int
    cpus_per_gpu: int | None
    tasks_per_node: int | None
    tasks_per_gpu: int | None = None
    """Set where the GPUs may lie on the nodes in any way, and the tasks must follow them."""
    tasks_per_core: int | None
    threads_per_core: int | None
    cpus: int
    """The fewest CPUs that can satisfy it."""
    gpus: int
    """The fewest GPUs that can satisfy it."""
    min_cpus: int
    """The fewest CPUs on each node."""
    min_free_cpus: int
    """The fewest that each node must have free: beside a task count, `--mincpus` takes none."""
    memory: int | None
    """MB on each node; 0 is all of it. All three are None if the site has no default."""
    memory_per_cpu: int | None
    memory_per_gpu: int | None
    gres: tuple[Gres, ...]
    licenses: tuple[tuple[str, int], ...]
    features: str | None
    feature_nodes: NodeSet
    """The nodes that have the features."""
    feature_choices: tuple[NodeSet, ...]
    """For `[a|b]`: a placement must lie within one of these."""
    feature_counts: tuple[tuple[NodeSet, int], ...]
    """For `a*2`: a placement must have so many nodes of each of these."""
    labels: tuple[str, ...]
    min_speed: float | None
    min_os: str | None
    min_tmp_disk: int | None
    min_virtual_memory: int | None
    required: NodeSet
    excluded: NodeSet
    contiguous: bool
    distribution: Literal["FILL", "ROUND"] | None
    exclusive: bool
    share: int
    """How many jobs may use each of its CPUs; 1 unless oversubscribed."""
    tres: Mapping[str, int]
    """The request as Slurm counts it in ReqTRES, without billing."""
    extra: Mapping[str, Any]
    """As in the request, so that a filter or a selector may go by a plugin's option."""
    sizes: "tuple[Shape, ...]" = ()
    """For a list of node counts: a shape for each, largest first. The selector is given these."""


_AS_ASKED = (
    *("tasks", "tasks_per_node", "tasks_per_core", "threads_per_core", "contiguous"),
    *("gres", "features", "labels", "distribution"),
    *("min_speed", "min_os", "min_tmp_disk", "min_virtual_memory", "extra"),
)
shape_key = attrgetter(
    *_AS_ASKED,
    *("cpus", "nodes", "max_nodes", "cpus_per_task", "cpus_per_gpu", "tasks_per_gpu", "min_cpus"),
    *("node_counts", "node_list", "exclude", "exclusive", "oversubscribe", "licenses"),
    *("memory", "memory_per_cpu", "memory_per_gpu"),
)
"""The fields of a JobSpec that `shape_of` reads."""


def shape_of(spec: JobSpec, partition: Partition, config: Configuration) -> Shape:
    """Resolve a request against a partition, or raise Refused."""
    cluster = config.cluster
    required, excluded = nodes_named(spec.node_list, cluster), nodes_named(spec.exclude, cluster)
    if required and spec.contiguous and spec.nodes:
        required = NodeSet.of(range(min(required), max(required) + 1))
    if required and len(required) > (spec.nodes or spec.max_nodes or len(required)):
        required, excluded = NodeSet(), excluded | (cluster.all_nodes - required)
    if both := required & excluded:
        raise Refused(INVALID_NODE, f"{cluster.nodes.hostlist(both)} is both required and excluded")
    for gres in spec.gres:
        if not cluster.nodes.gres(gres.kind).any():
            raise Refused(INVALID_GRES, f"no node has any {gres.kind!r}")
    if len(spec.gres) > 1:
        spec = reconciled(spec)
    licenses = _licenses(spec, cluster)
    matched = config.match(spec.features) if spec.features else (cluster.all_nodes, (), ())
    feature_nodes, feature_choices, feature_counts = matched

    counted = max((count for _, count in feature_counts), default=0)
    implied = -(-spec.tasks // spec.tasks_per_node) if spec.tasks and spec.tasks_per_node else 1
    min_nodes = max(spec.nodes or min(implied, spec.max_nodes or implied), len(required), counted)
    max_nodes = spec.max_nodes or spec.nodes
    if min_nodes > (max_nodes or min_nodes) or counted > (spec.tasks or counted):
        allowed = max_nodes or spec.tasks
        detail = f"its node list or features need {min_nodes} nodes, and it may have {allowed}"
        raise Refused(UNAVAILABLE, detail)
    tasks = spec.tasks or (
        min_nodes * spec.tasks_per_node
        if spec.tasks_per_node
        else (min_nodes if max_nodes in (None, min_nodes) else 1)  # Slurm counts 1 for a range
    )
    times = {"job": 1, "task": tasks, "node": min_nodes, "socket": min_nodes}
    wanted = [(gres, gres.count * times[gres.per]) for gres in spec.gres]
    gpus = sum(count for gres, count in wanted if gres.kind == "gpu")
    first = next(iter(partition.nodes), None)
    whole_node = 0 if first is None else cluster.nodes[first].memory  # Slurm asks only the first
    each = _per_unit(spec, partition, gpus, whole_node)
    cpus = max(tasks * each.cpus_per_task, spec.cpus or 0, gpus * (each.cpus_per_gpu or 0))

    tres = {"cpu": cpus, "node": min_nodes}
    if each.memory_per_cpu:
        tres["mem"] = each.memory_per_cpu * cpus
    elif each.memory_per_gpu:
        tres["mem"] = each.memory_per_gpu * gpus
    else:
        tres["mem"] = (each.memory or whole_node) * min_nodes
    by_name = [(gres.name, count) for gres, count in wanted]
    add_tracked(tres, by_name, licenses, cluster)
    for name, total in (*tres.items(), *by_name):
        if total > MOST_IN_ALL:
            raise Refused(UNAVAILABLE, f"{name} adds up to {total}, and the limit is {MOST_IN_ALL}")

    sharing = partition.over_subscribe
    shares = sharing == "FORCE" or (sharing == "YES" and spec.oversubscribe)
    most = min(max_nodes or 0, spec.tasks or len(partition.nodes), len(partition.nodes))
    counts = sorted((n for n in spec.node_counts if min_nodes <= n <= most), reverse=True)
    exact = (spec.replace(nodes=n, max_nodes=None, node_counts=()) for n in counts)
    return Shape(
        sizes=tuple(shape_of(each, partition, config) for each in exact) if counts else (),
        partition=partition,
        min_nodes=min_nodes,
        max_nodes=max_nodes,
        tasks_per_gpu=_tasks_following_gpus(spec),
        cpus=cpus,
        gpus=gpus,
        licenses=licenses,
        feature_nodes=feature_nodes,
        feature_choices=feature_choices,
        feature_counts=feature_counts,
        required=required,
        excluded=excluded,
        exclusive=spec.exclusive is True or sharing == "EXCLUSIVE",
        share=partition.share if shares else 1,
        tres=tres,
        **each._asdict(),
        **{name: getattr(spec, name) for name in _AS_ASKED},
    )


def partition_excess(shape: Shape, cluster: Cluster) -> Wait | None:
    """Why a shape is outside its partition's node limits, or larger than the partition."""
    partition, size = shape.partition, len(shape.partition.nodes)
    top = shape.max_nodes or 0
    most = max(shape.min_nodes, min(top, shape.tasks or top))
    reason, name = "PartitionNodeLimit", partition.name
    if shape.min_nodes > size:
        detail = f"{shape.min_nodes} nodes asked for, and partition {name} has {size}"
    elif most > partition.max_nodes:
        detail = f"{most} nodes asked for, and partition {name} has MaxNodes={partition.max_nodes}"
    elif shape.max_nodes and most < partition.min_nodes:
        detail = f"{most} nodes asked for, and partition {name} has MinNodes={partition.min_nodes}"
    elif shape.cpus > (cpus := _cpus_of(cluster.nodes, partition.nodes)):
        reason = "PartitionConfig"
        detail = f"{shape.cpus} CPUs asked for, and partition {name} has {cpus}"
    else:
        return None
    return Wait(reason, detail, never=True)


@lru_cache(maxsize=64)
def _cpus_of(nodes: Nodes, among: NodeSet) -> int:
    return int(nodes.cpus[among.mask(len(nodes))].sum())


class _PerUnit(NamedTuple):
    """What each task, GPU, CPU and node needs."""

    cpus_per_task: int
    cpus_per_gpu: int | None
    min_cpus: int
    min_free_cpus: int
    memory: int | None
    memory_per_cpu: int | None
    memory_per_gpu: int | None


def _tasks_following_gpus(spec: JobSpec) -> int | None:
    if not spec.tasks_per_gpu or spec.tasks_per_node or (spec.max_nodes or spec.nodes) == 1:
        return None
    gpus = sum(gres.count for gres in spec.gres if gres.kind == "gpu" and gres.per == "job")
    return spec.tasks_per_gpu if spec.tasks == gpus * spec.tasks_per_gpu else None


def _per_unit(spec: JobSpec, partition: Partition, gpus: int, whole_node: int) -> _PerUnit:
    per_task = spec.cpus_per_task or 1
    cpus_per_gpu = None
    if gpus and not spec.cpus_per_task:
        cpus_per_gpu = spec.cpus_per_gpu or partition.def_cpu_per_gpu
    if tasks := _tasks_following_gpus(spec):
        cpus_per_gpu = max(cpus_per_gpu or 0, tasks * per_task)
    on_node = 0
    if cpus_per_gpu:
        asked = [gres for gres in spec.gres if gres.kind == "gpu"]
        per_task = max(per_task, cpus_per_gpu * sum(g.count for g in asked if g.per == "task"))
        on_node = cpus_per_gpu * sum(1 if g.per == "job" else g.count for g in asked)

    memory, per_cpu = spec.memory, spec.memory_per_cpu
    per_gpu = spec.memory_per_gpu if gpus else None
    if (memory, per_cpu, per_gpu) == (None, None, None):
        if gpus and partition.def_mem_per_gpu:
            per_gpu = partition.def_mem_per_gpu
        elif partition.def_mem_per_node:
            memory = partition.def_mem_per_node
        else:
            per_cpu = partition.def_mem_per_cpu or partition.max_mem_per_cpu or None
    elif not (memory or per_cpu or per_gpu):
        memory, per_cpu, per_gpu = 0, None, None
    if not (memory or per_cpu or per_gpu) and partition.max_mem_per_node:
        memory = partition.max_mem_per_node

    # More memory than MaxMemPerCPU is paid for with more CPUs.
    if (limit := partition.max_mem_per_cpu) and per_cpu and per_cpu > limit:
        factor = -(-per_cpu // limit)
        per_task, per_cpu = per_task * factor, -(-per_cpu // factor)
    elif limit and memory is not None:
        on_node = max(on_node, -(-(memory or whole_node) // limit))
    taken = max(per_task * (spec.tasks_per_node or 1), on_node)
    free = max(taken, spec.min_cpus or 1)
    if spec.cpus or not (spec.tasks or spec.tasks_per_node):
        taken = max(taken, free - free % per_task)
    return _PerUnit(per_task, cpus_per_gpu, taken, free, memory, per_cpu, per_gpu)


def _licenses(spec: JobSpec, cluster: Cluster) -> tuple[tuple[str, int], ...]:
    counts: dict[str, int] = {}
    for name, count in spec.licenses:
        counts[name] = total = counts.get(name, 0) + count
        if name not in cluster.licenses:
            known = ", ".join(cluster.licenses) or "none"
            raise Refused(INVALID_LICENSE, f"there is no license {name!r}; the site has {known}")
        if total > (owned := cluster.licenses[name]):
            raise Refused(INVALID_LICENSE, f"{total} of {name} asked for, and the site has {owned}")
    return tuple(counts.items())
