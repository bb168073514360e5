"""What a shape is sure to need. The selector is asked only where there is that much."""

from collections.abc import Mapping
from typing import NamedTuple

from rota.api import Cycle, Free, Job, NodeSet, Placement


class Need(NamedTuple):
    """What a job is sure to need on each of its nodes."""

    cpus: int
    memory: int
    gpus: int
    whole: bool = False
    """All of the node's CPUs."""


class Least(NamedTuple):
    need: Need
    nodes: int
    """The fewest that can hold it."""
    required: tuple[int, ...]
    cpus: int
    """Its total, if that many nodes with the need of each may still have too few, or else 0."""
    overdraft: int
    """How far below zero a job that shares CPUs may take a node's free ones."""


def count_gpus(gres: Mapping[str, int]) -> int:
    return sum([n for name, n in gres.items() if name.partition(":")[0] == "gpu"])


class Needs:
    def __init__(self, cycle: Cycle, empty: Free) -> None:
        self._cycle, self._empty, sizes = cycle, empty, empty.cluster.nodes.cpus
        self._smallest_node, self._largest_node = int(sizes.min()), int(sizes.max())

    def of(self, job: Job) -> Least:
        shape, alone = job.shape, self._cycle.placement_alone(job)
        # What it gets alone shows whether the selector hands out memory and GPUs.
        cpus, gpus = shape.min_cpus, 0
        if shape.max_nodes == len(alone.nodes) == 1 and not self._may_spread(job, alone):
            cpus = shape.cpus
            # Nodes with too few of a total still sway the selector's choice among the others.
            gpus = 0 if any(gres.per == "job" for gres in shape.gres) else shape.gpus
        if shape.tasks_per_node and not shape.tasks:
            cpus = max(cpus, shape.tasks_per_node * shape.cpus_per_task)
        memory = (shape.memory or (shape.memory_per_cpu or 0) * cpus) if alone.memory else 0
        on_each = [g.count for g in shape.gres if g.kind == "gpu" and g.per == "node"]
        gpus = max([gpus, *on_each]) if any(map(count_gpus, alone.gres)) else 0
        overdraft = (shape.share - 1) * self._largest_node
        whole = shape.exclusive and not overdraft
        need = Need(0 if whole else cpus - overdraft, memory, gpus, whole)
        nodes = max(shape.min_nodes, -(-shape.cpus // self._largest_node))
        each = max(cpus, self._smallest_node) if whole else cpus
        total = shape.cpus if shape.cpus > nodes * each else 0
        return Least(need, nodes, tuple(shape.required), total, overdraft)

    def _may_spread(self, job: Job, alone: Placement) -> bool:
        """A selector of whole nodes may take a node count as a minimum, and give several small."""
        sizes = self._empty.cluster.nodes.cpus
        if job.shape.cpus <= self._smallest_node or alone.held_cpus[0] < sizes[alone.nodes[0]]:
            return False
        small = self._cycle.candidates(job) & NodeSet.where(sizes < job.shape.cpus)
        return isinstance(self._cycle.place(job, self._empty, small), Placement)
