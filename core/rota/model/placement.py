"""What a job is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import index

from rota.model.cluster import Cluster
from rota.model.nodeset import NodeSet
from rota.model.shape import Shape
from rota.model.tres import add_tracked


@dataclass(slots=True)
class Placement:
    """Nodes in rising order, and beside each what the job gets there. Never change one."""

    nodes: tuple[int, ...]
    cpus: tuple[int, ...]
    tasks: tuple[int, ...]
    memory: tuple[int, ...] = ()
    """MB on each node. Empty where memory is not tracked."""
    gres: tuple[Mapping[str, int], ...] = ()
    """Counts on each node, by the node's own names. Empty if there are none."""
    partitions: tuple[str, ...] = ()
    """Each node's partition. Empty if all are in the job's own."""
    shared: bool = False
    """Other jobs may be given the same CPUs, as `OverSubscribe` allows."""
    held_cpus: tuple[int, ...] = ()
    """CPUs closed to other jobs, where that is more than `cpus`, as when a core is half used."""
    total_cpus: int = field(init=False, compare=False)
    node_set: NodeSet = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.nodes and not (type(self.nodes[0]) is type(self.cpus[0]) is int):
            # Shifting by one of numpy's integers would overflow.
            for name in ("nodes", "cpus", "tasks", "memory", "held_cpus"):
                setattr(self, name, tuple(map(index, getattr(self, name))))
        self.held_cpus = self.held_cpus or self.cpus
        self.total_cpus = sum(self.cpus)
        self.node_set = NodeSet.of(self.nodes)


def allocated_tres(shape: Shape, placement: Placement, cluster: Cluster) -> dict[str, int]:
    """Slurm's AllocTRES, without billing."""
    tres = {"cpu": placement.total_cpus, "node": len(placement.nodes)}
    if memory := sum(placement.memory):
        tres["mem"] = memory
    if placement.gres or shape.licenses:
        gres = (count for on_node in placement.gres for count in on_node.items())
        add_tracked(tres, gres, shape.licenses, cluster)
    return tres
