"""What a job is given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from operator import index

from rota.model.cluster import Cluster, add_tracked
from rota.model.nodeset import NodeSet
from rota.model.shape import Shape


@dataclass(slots=True)
class Placement:
    """Nodes in rising order, and beside each what the job gets there.

    The engine takes a copy of one that it is given. Never change a job's own.
    """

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
    devices: tuple[Mapping[int, int], ...] = ()
    """Which GPUs it has, on nodes with shards. The engine fills this in."""
    reservation: str | None = None
    """The one that it counts against, also in an imagined future. The engine fills this in."""
    total_cpus: int = field(init=False, compare=False)
    node_set: NodeSet = field(init=False, compare=False, repr=False)
    _default_held: tuple[int, ...] | None = field(init=False, compare=False, repr=False)
    _last_copy: "Placement | None" = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.nodes and not (type(self.nodes[0]) is type(self.cpus[0]) is int):
            # Shifting by one of numpy's integers would overflow.
            for name in ("nodes", "cpus", "tasks", "memory", "held_cpus"):
                setattr(self, name, tuple(map(index, getattr(self, name))))
        self._default_held = self._last_copy = None
        if not self.held_cpus:
            self.held_cpus = self._default_held = self.cpus
        self.total_cpus = sum(self.cpus)
        if type(self.nodes) is tuple and len(self.nodes) <= 64:
            self.nodes, self.node_set = _shared(self.nodes)
        else:
            self.node_set = NodeSet.of(self.nodes)

    def _copy(self) -> "Placement":
        """For the engine: it shares nothing that can change, and is reused while both are equal."""
        copy = self._last_copy
        if copy is None or copy != self:
            nodes, cpus, tasks = tuple(self.nodes), tuple(self.cpus), tuple(self.tasks)
            gres = tuple(map(dict, self.gres)) if self.gres else ()
            devices = tuple(map(dict, self.devices)) if self.devices else ()
            held = () if self.held_cpus is self._default_held else tuple(self.held_cpus)
            rest = tuple(self.partitions), self.shared, held, devices, self.reservation
            self._last_copy = copy = Placement(nodes, cpus, tasks, tuple(self.memory), gres, *rest)
        return copy


@lru_cache(4096)
def _shared(nodes: tuple[int, ...]) -> tuple[tuple[int, ...], NodeSet]:
    """The same few nodes keep coming back, and a replay keeps every job's placement."""
    return nodes, NodeSet.of(nodes)


def allocated_tres(shape: Shape, placement: Placement, cluster: Cluster) -> dict[str, int]:
    """Slurm's AllocTRES, without billing."""
    tres = {"cpu": placement.total_cpus, "node": len(placement.nodes)}
    if memory := sum(placement.memory):
        tres["mem"] = memory
    if placement.gres or shape.licenses:
        gres = (count for on_node in placement.gres for count in on_node.items())
        add_tracked(tres, gres, shape.licenses, cluster)
    return tres
