"""A request's resources in one partition, with the defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from rota.errors import Refused
from rota.model.cluster import Cluster, Partition
from rota.model.nodeset import NodeSet
from rota.model.request import Gres, JobSpec

__all__ = ["Shape"]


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
    tasks_per_core: int | None
    threads_per_core: int | None
    cpus: int
    """The fewest CPUs that can satisfy it."""
    gpus: int
    """The fewest GPUs that can satisfy it."""
    min_cpus: int
    """The fewest CPUs on each node."""
    memory: int | None
    """MB on each node; 0 is all of it."""
    memory_per_cpu: int | None
    memory_per_gpu: int | None
    gres: tuple[Gres, ...]
    licenses: tuple[tuple[str, int], ...]
    features: str | None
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


shape_key = attrgetter(
    *("cpus", "nodes", "max_nodes", "tasks", "cpus_per_task", "cpus_per_gpu", "tasks_per_node"),
    *("tasks_per_core", "threads_per_core", "node_list", "exclude", "contiguous", "distribution"),
    *("exclusive", "oversubscribe", "min_cpus", "min_speed", "min_os", "min_tmp_disk"),
    *("min_virtual_memory", "memory", "memory_per_cpu", "memory_per_gpu", "gres", "features"),
    *("labels", "licenses"),
)
"""The fields of a JobSpec that `shape_of` reads."""


def shape_of(spec: JobSpec, partition: Partition, cluster: Cluster) -> Shape:
    """Resolve a request against a partition, or raise Refused."""
    required = _named(spec.node_list, cluster)
    min_nodes = max(spec.nodes or 1, len(required))
    max_nodes = spec.max_nodes or spec.nodes
    cpus_per_task = spec.cpus_per_task or 1
    if spec.tasks:
        tasks = spec.tasks
    elif spec.tasks_per_node:
        tasks = min_nodes * spec.tasks_per_node
    else:
        tasks = min_nodes if max_nodes in (None, min_nodes) else 1
    cpus = max(tasks * cpus_per_task, spec.cpus or 0)

    memory, per_cpu, per_gpu = spec.memory, spec.memory_per_cpu, spec.memory_per_gpu
    if (memory, per_cpu, per_gpu) == (None, None, None):
        memory, per_cpu = partition.def_mem_per_node, partition.def_mem_per_cpu

    tres = {"cpu": cpus, "node": min_nodes}
    whole_node = cluster.nodes[next(iter(partition.nodes))].memory if partition.nodes else 0
    tres["mem"] = per_cpu * cpus if per_cpu else (memory or whole_node) * min_nodes
    gpus = 0
    for gres in spec.gres:
        count = gres.count * {"job": 1, "task": tasks}.get(gres.per, min_nodes)
        kind = gres.name.partition(":")[0]
        gpus += count * (kind == "gpu")
        for name in {f"gres/{kind}", f"gres/{gres.name}"}.intersection(cluster.tres):
            tres[name] = tres.get(name, 0) + count
    for name, count in spec.licenses:
        if f"license/{name}" in cluster.tres:
            tres[f"license/{name}"] = count

    exclusive = spec.exclusive is True or partition.over_subscribe == "EXCLUSIVE"
    shares = partition.over_subscribe == "FORCE" or (
        partition.over_subscribe == "YES" and spec.oversubscribe
    )
    return Shape(
        partition=partition,
        min_nodes=min_nodes,
        max_nodes=max_nodes,
        tasks=spec.tasks,
        cpus_per_task=cpus_per_task,
        cpus_per_gpu=spec.cpus_per_gpu,
        tasks_per_node=spec.tasks_per_node,
        tasks_per_core=spec.tasks_per_core,
        threads_per_core=spec.threads_per_core,
        cpus=cpus,
        gpus=gpus,
        min_cpus=max(spec.min_cpus or 1, cpus_per_task),
        memory=memory,
        memory_per_cpu=per_cpu,
        memory_per_gpu=per_gpu,
        gres=spec.gres,
        licenses=spec.licenses,
        features=spec.features,
        labels=spec.labels,
        min_speed=spec.min_speed,
        min_os=spec.min_os,
        min_tmp_disk=spec.min_tmp_disk,
        min_virtual_memory=spec.min_virtual_memory,
        required=required,
        excluded=_named(spec.exclude, cluster),
        contiguous=spec.contiguous,
        distribution=spec.distribution,
        exclusive=exclusive,
        share=partition.share if shares else 1,
        tres=tres,
    )


def _named(names: tuple[str, ...], cluster: Cluster) -> NodeSet:
    try:
        return NodeSet.of([cluster.nodes.index_of[name] for name in names])
    except KeyError as unknown:
        raise Refused("Invalid node name specified", f"there is no node {unknown}") from None
