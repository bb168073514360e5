"""What a shape takes of a node, and so how much each node can offer it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rota.api import UNLIMITED, Cluster, Free, Ints, NodeSet, Placement, Shape
from rota_select.settings import AllocationRules

Column = Any
"""Numbers by node: a list or a memoryview to read one of, or an array to read many."""


class Geometry(NamedTuple):
    """The nodes as configured."""

    cpus: Column
    memory: Column
    sockets: Column
    threads: Column
    """CPUs in a core."""
    block: Column
    """CPUs that are handed out together, so that no two jobs share them."""


class Hardware:
    """A cluster's nodes under one unit of allocation, as arrays and as lists."""

    def __init__(self, cluster: Cluster, unit: str) -> None:
        nodes = cluster.nodes
        threads = [node.cpus_per_core for node in nodes]
        sockets = [node.sockets for node in nodes]
        cpus = nodes.cpus.tolist()
        block = cpus if unit == "node" else threads
        if unit == "socket":
            block = [n // s if n % s == 0 else n for n, s in zip(cpus, sockets, strict=True)]
        self.cluster = cluster
        self.lists = Geometry(cpus, nodes.memory.tolist(), sockets, threads, block)
        self.arrays = Geometry(*(np.array(column, np.int64) for column in self.lists))
        self.gres_names = list(dict.fromkeys(name for node in nodes for name in node.gres))
        first: dict[tuple[int, ...], int] = {}
        self.models = [first.setdefault(row, len(first)) for row in zip(*self.lists, strict=True)]
        """By node, a number that is equal for nodes that are built alike."""
        self.coarse = any(size > 1 for size in block)


@dataclass(frozen=True, slots=True)
class GresNeed:
    """A generic resource that is asked for, and the nodes' own names that satisfy it."""

    name: str
    names: tuple[str, ...]
    count: int
    per: str
    gpu: bool


class Demand:
    """A shape, with everything worked out that does not depend on what is free."""

    __slots__ = (
        "cpus",
        "first_fit",
        "gres_needs",
        "hardware",
        "layouts",
        "least_offered",
        "max_cpus",
        "max_nodes",
        "memory",
        "min_nodes",
        "most_offered",
        "only",
        "preferred_gpus",
        "rules",
        "shape",
        "single",
        "step",
        "threads",
        "threads_billed",
        "totals",
        "wanted_nodes",
        "whole",
    )

    def __init__(self, shape: Shape, rules: AllocationRules, hardware: Hardware) -> None:
        self.shape, self.rules, self.hardware = shape, rules, hardware
        partition = shape.partition
        self.whole = shape.exclusive or rules.unit == "node"
        self.cpus = shape.cpus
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

        on_node = shape.min_free_cpus if self.whole else shape.min_cpus
        self.max_cpus = on_node if shape.tasks_per_node else UNLIMITED
        per_core = shape.tasks_per_core or (1 if rules.one_task_per_core else UNLIMITED)
        self.threads_billed = shape.threads_per_core or UNLIMITED
        self.threads = min(self.threads_billed, per_core * shape.cpus_per_task, UNLIMITED)
        """The most threads of a core that its tasks use."""

        self.memory: int | None = None
        """MB on each node, whatever it gets there; 0 is all of it."""
        if rules.memory and not (shape.memory_per_cpu or shape.memory_per_gpu):
            self.memory = 0 if shape.memory is None and rules.memory_unasked else shape.memory

        self.gres_needs = tuple(_gres_needs(shape, hardware))
        self.totals = tuple(want for want in self.gres_needs if want.per == "job")
        """Those that may be spread over the nodes in any way."""
        self.preferred_gpus = tuple(
            name
            for want in self.gres_needs
            if want.gpu
            and rules.unit != "node"
            and (shape.exclusive or want.per in ("job", "task"))
            for name in want.names
        )
        """Within a weight, it prefers the nodes that have most of these free."""

        self.step = 1 if rules.loose_tasks else shape.cpus_per_task
        """A node's CPUs count towards the job's in multiples of this."""
        self.least_offered = shape.min_free_cpus
        if shape.min_free_cpus > shape.min_cpus and not self.whole:
            self.least_offered += -shape.min_free_cpus % shape.cpus_per_task
        if shape.max_nodes == 1 and rules.unit != "node":
            self.least_offered = max(self.least_offered, self.cpus)
        self.most_offered = UNLIMITED
        if shape.tasks_per_node and not shape.cpus_per_gpu:
            self.most_offered = self.max_cpus
        elif self.gres_needs and not shape.cpus_per_gpu:
            if shape.tasks == shape.max_nodes == shape.min_nodes:
                self.most_offered = max(shape.min_cpus, -(-self.cpus // self.min_nodes))
            elif shape.tasks:
                self.most_offered = max(shape.min_cpus, self.cpus)


def _gres_needs(shape: Shape, hardware: Hardware) -> list[GresNeed]:
    gres_needs = []
    # Typed ones go first, so that a request for any type does not take what they need.
    for gres in sorted(shape.gres, key=lambda gres: ":" not in gres.name):
        names = tuple(n for n in hardware.gres_names if gres.name in (n, n.partition(":")[0]))
        if names:  # otherwise it is never used up, and the candidates have it
            gpu = gres.name.partition(":")[0] == "gpu"
            gres_needs.append(GresNeed(gres.name, names, gres.count, gres.per, gpu))
    return gres_needs


class Supply:
    """What is free, as one demand sees it."""

    __slots__ = ("cpus", "demand", "free", "gres", "memory", "shared")

    def __init__(self, demand: Demand, free: Free, shared: bool = False) -> None:
        self.demand, self.free, self.shared = demand, free, shared
        self.cpus: Column = free.cpus
        self.memory: Column = free.memory if demand.rules.memory else None
        self.gres: Mapping[str, Column] = free.gres if demand.gres_needs or demand.whole else {}
        if shared:
            lent = np.asarray(free.shared)
            pool = np.asarray(self.cpus) + lent
            self.cpus = memoryview(np.minimum(pool, pool * demand.shape.share - lent))

    def offer(self, node: int) -> int:
        """The CPUs that the job's tasks could use on a node, or 0 if the node will not do."""
        demand = self.demand
        return _offer(demand, demand.hardware.lists, self.cpus, self.memory, self.gres, node, min)  # type: ignore[no-any-return]

    def offers(self, nodes: Ints | slice) -> Ints:
        demand = self.demand
        memory = None if self.memory is None else np.asarray(self.memory)
        gres = self.gres and {name: np.asarray(free) for name, free in self.gres.items()}
        cpus = np.asarray(self.cpus)
        return _offer(demand, demand.hardware.arrays, cpus, memory, gres, nodes, np.minimum)  # type: ignore[no-any-return]

    def has_room_on(self, nodes: NodeSet) -> bool:
        return all(self.offer(node) > 0 for node in nodes)

    def spare(self, node: int) -> Sequence[int]:
        """How much a node can give towards each of the demand's totals."""
        demand, shape = self.demand, self.demand.shape
        amounts = []
        for want in demand.totals:
            amount = sum(self.gres[name][node] for name in want.names)
            if want.gpu and shape.cpus_per_gpu:
                amount = min(amount, self.offer(node) // shape.cpus_per_gpu)
            if want.gpu and shape.memory_per_gpu and self.memory is not None:
                amount = min(amount, self.memory[node] // shape.memory_per_gpu)
            amounts.append(amount)
        return amounts


def _offer(
    demand: Demand,
    nodes: Geometry,
    free_cpus: Column,
    free_memory: Column,
    free_gres: Mapping[str, Column],
    at: Any,
    least: Callable[[Any, Any], Any],
) -> Any:
    """One formula for a node and for an array of them, so its tests multiply and never branch."""
    shape = demand.shape
    cpus = free_cpus[at]
    if (limit := shape.partition.max_cpus_per_node) < UNLIMITED:
        cpus = least(cpus, cpus - nodes.cpus[at] + limit)
    if free_memory is not None:
        if demand.memory is not None:
            cpus = cpus * (free_memory[at] >= (demand.memory or nodes.memory[at]))
        elif shape.memory_per_cpu:
            affordable = free_memory[at] // shape.memory_per_cpu
            if demand.threads_billed < UNLIMITED:
                threads = nodes.threads[at]
                affordable = affordable // least(threads, demand.threads_billed) * threads
            cpus = least(cpus, affordable)
    if demand.whole:
        cpus = cpus * (cpus == nodes.cpus[at])
    elif demand.hardware.coarse and demand.rules.unit != "cpu":
        cpus = cpus - cpus % nodes.block[at]
    if demand.threads < UNLIMITED:
        threads = nodes.threads[at]
        cpus = cpus // threads * least(threads, demand.threads)

    claimed: dict[tuple[str, ...], Any] = {}
    gpus = 0
    for want in demand.gres_needs:
        have = sum(free_gres[name][at] for name in want.names)
        for names, amount in claimed.items():
            have = have - amount * (names[0] in want.names)
        need = 1 if want.per == "job" else want.count
        if want.per == "socket":
            need = need * nodes.sockets[at]
        elif want.per == "task":
            tasks = have // need
            if want.gpu and shape.memory_per_gpu and free_memory is not None:
                tasks = least(tasks, free_memory[at] // (shape.memory_per_gpu * need))
            cpus = least(cpus, tasks * shape.cpus_per_task)
        cpus = cpus * (have >= need)
        claimed[want.names] = claimed.get(want.names, 0) + need
        gpus = gpus + need * want.gpu
    if shape.memory_per_gpu and free_memory is not None:
        cpus = cpus * (free_memory[at] >= gpus * shape.memory_per_gpu)

    cpus = cpus * (cpus >= demand.least_offered)
    if demand.whole:
        return cpus
    # What follows changes no job's CPUs, but Slurm compares nodes by the result.
    if demand.most_offered < UNLIMITED:
        cpus = least(cpus, demand.most_offered)
    if shape.cpus_per_task > 1:
        cpus = cpus - cpus % shape.cpus_per_task
    return cpus
