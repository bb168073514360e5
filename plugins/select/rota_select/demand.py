"""What a shape takes of a node."""

from rota.api import UNLIMITED, Cluster, Placement, Shape
from rota_select.settings import AllocationRules


class Hardware:
    """A cluster's nodes as configured, under one unit of allocation."""

    def __init__(self, cluster: Cluster, unit: str) -> None:
        nodes = cluster.nodes
        self.cpus: list[int] = nodes.cpus.tolist()
        self.memory: list[int] = nodes.memory.tolist()
        self.sockets = [node.sockets for node in nodes]
        self.threads = [node.cpus_per_core for node in nodes]
        """CPUs in a core."""
        self.block = self.cpus if unit == "node" else self.threads
        """CPUs that are handed out together, so that no two jobs share them."""
        if unit == "socket":
            pairs = zip(self.cpus, self.sockets, strict=True)
            self.block = [n // s if n % s == 0 else n for n, s in pairs]
        self.coarse = max(self.block, default=1) > 1
        self.gres_names = list(dict.fromkeys([name for node in nodes for name in node.gres]))
        first: dict[tuple[int, ...], int] = {}
        rows = zip(self.cpus, self.memory, self.sockets, self.threads, self.block, strict=True)
        self.models = [first.setdefault(row, len(first)) for row in rows]
        """By node, a number that is equal for nodes that are built alike."""


class GresNeed:
    """A generic resource that is asked for, and the nodes' own names that satisfy it."""

    def __init__(self, name: str, names: tuple[str, ...], count: int, per: str) -> None:
        self.name, self.names, self.count, self.per = name, names, count, per
        self.gpu = name.partition(":")[0] == "gpu"
        self.after: list[GresNeed] = []
        """The job's other needs that are met first, from the same names."""


class Demand:
    """A shape, with everything worked out that does not depend on what is free."""

    def __init__(self, shape: Shape, rules: AllocationRules, hardware: Hardware) -> None:
        self.shape, self.rules, self.hardware = shape, rules, hardware
        partition = shape.partition
        self.whole = shape.exclusive or rules.unit == "node"
        # No node has this many, and more might not fit in a machine's word.
        counts = shape.cpus, shape.cpus_per_task, shape.min_cpus, shape.min_free_cpus
        self.cpus, self.per_task, self.min_cpus, self.min_free_cpus = [
            min(count, UNLIMITED) for count in counts
        ]
        self.node_limit = min(partition.max_cpus_per_node, UNLIMITED)
        self.rounds_down = hardware.coarse and rules.unit != "cpu"
        """Whether CPUs that are free beside used ones of their block are of no use."""
        self.single: bool | None = None
        """Whether it takes the shortcut for one node, or None until that has been looked into."""
        self.only: Placement | None = None
        """Its placement, if there is just one that it can have."""
        self.layouts: dict[tuple[int, ...], Placement] = {}
        """What it has got, by the models of its nodes and the CPUs that it was allowed there."""

        self.max_nodes = min(shape.max_nodes or UNLIMITED, shape.tasks or UNLIMITED)
        if shape.min_nodes <= partition.max_nodes:  # else a QOS has lifted the limit
            self.max_nodes = min(self.max_nodes, partition.max_nodes)
        self.min_nodes = max(
            shape.min_nodes, min(partition.min_nodes, shape.max_nodes or UNLIMITED)
        )
        if shape.tasks and shape.tasks_per_node:
            implied = -(-shape.tasks // shape.tasks_per_node)
            self.min_nodes = max(self.min_nodes, min(implied, self.max_nodes))
        if shape.contiguous and shape.required and not (shape.max_nodes or rules.least_loaded):
            span = min(max(shape.required) - min(shape.required) + 1, partition.max_nodes)
            self.min_nodes = max(self.min_nodes, span)
        self.max_nodes = max(self.max_nodes, self.min_nodes)
        self.wanted_nodes = self.max_nodes if shape.max_nodes else self.min_nodes
        """The top of a range, which a job gets if it can."""

        self.first_fit = 1 in (shape.max_nodes, shape.tasks)
        """A job that is bound to one node takes the first with room, whatever the load."""

        on_node = self.min_free_cpus if self.whole else self.min_cpus
        self.max_cpus = on_node if shape.tasks_per_node else UNLIMITED
        per_core = shape.tasks_per_core or (1 if rules.one_task_per_core else UNLIMITED)
        self.threads_billed = shape.threads_per_core or UNLIMITED
        self.threads = min(self.threads_billed, per_core * shape.cpus_per_task, UNLIMITED)
        """The most threads of a core that its tasks use."""

        self.memory_per_cpu = (rules.memory and shape.memory_per_cpu) or 0
        self.memory_per_gpu = (rules.memory and shape.memory_per_gpu) or 0
        self.by_node = rules.memory and not (self.memory_per_cpu or self.memory_per_gpu)
        self.by_node = self.by_node and (shape.memory is not None or rules.memory_unasked)
        """Whether it gets `memory` MB on each node, whatever else it gets there; 0 is all."""
        self.memory = shape.memory or 0

        self.gres_needs = tuple(_gres_needs(shape, hardware))
        self.totals = tuple(want for want in self.gres_needs if want.per == "job")
        """Those that may be spread over the nodes in any way."""
        self.takes_what_is_free = (
            bool(self.totals)
            or any(len(want.names) > 1 for want in self.gres_needs)
            or (self.whole and rules.gres and bool(hardware.gres_names))
        )
        """Whether its generic resources on a node that has room depend on what is free there."""
        self.preferred_gpus = tuple(
            name
            for want in self.gres_needs
            if want.gpu
            and rules.unit != "node"
            and (shape.exclusive or want.per in ("job", "task"))
            for name in want.names
        )
        """Within a weight, it prefers the nodes that have most of these free."""

        self.step = 1 if rules.loose_tasks else self.per_task
        """A node's CPUs count towards the job's in multiples of this."""
        self.least_offered = self.min_free_cpus
        if self.min_free_cpus > self.min_cpus and not self.whole:
            self.least_offered += -self.min_free_cpus % self.per_task
        if shape.max_nodes == 1 and rules.unit != "node":
            self.least_offered = max(self.least_offered, self.cpus)
        self.most_offered = UNLIMITED
        if shape.tasks_per_node and not shape.cpus_per_gpu:
            self.most_offered = self.max_cpus
        elif self.gres_needs and not shape.cpus_per_gpu:
            if shape.tasks == shape.max_nodes == shape.min_nodes:
                self.most_offered = max(self.min_cpus, -(-self.cpus // self.min_nodes))
            elif shape.tasks:
                self.most_offered = max(self.min_cpus, self.cpus)


def _gres_needs(shape: Shape, hardware: Hardware) -> list[GresNeed]:
    gres_needs: list[GresNeed] = []
    # Typed ones go first, so that a request for any type does not take what they need.
    for gres in sorted(shape.gres, key=lambda gres: ":" not in gres.name):
        names = tuple(n for n in hardware.gres_names if gres.name in (n, n.partition(":")[0]))
        if names:  # otherwise it is never used up, and the candidates have it
            want = GresNeed(gres.name, names, gres.count, gres.per)
            want.after += [earlier for earlier in gres_needs if earlier.names[0] in names]
            gres_needs.append(want)
    return gres_needs
