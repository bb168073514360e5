"""The hardware and partitions that slurm.conf declares, and advance reservations.

Memory and disk are in MB and times in seconds, here and everywhere.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from rota.errors import Refused
from rota.model.arrays import Bools, Ints
from rota.model.nodeset import NodeSet
from rota.notation.hostlist import compress_hostlist
from rota.notation.units import UNLIMITED as UNLIMITED

INVALID_NODE = "Invalid node name specified"

NodeState = Literal["UP", "DRAIN", "DOWN", "DOWN+DRAIN", "FUTURE"]
PartitionState = Literal["UP", "DOWN", "DRAIN", "INACTIVE"]
_Counts = Iterable[tuple[str, int]]
_NO_NODES = NodeSet()
_hostlist = lru_cache(64)(compress_hostlist)  # Every job that waits for a maintenance names it.


@dataclass(frozen=True, slots=True, kw_only=True)
class Node:
    """One node as configured."""

    name: str
    cpus: int = 1
    """What jobs may use: `CPUs`, less `reserved_cpus`."""
    sockets: int = 1
    cores_per_socket: int = 1
    threads_per_core: int = 1
    memory: int = 1
    """What jobs may use: `RealMemory`, less `reserved_memory`."""
    reserved_cpus: int = 0
    """Kept for the system by `CoreSpecCount` or `CpuSpecList`."""
    reserved_memory: int = 0
    """Kept for the system by `MemSpecLimit`."""
    tmp_disk: int = 0
    virtual_memory: int = 0
    speed: float = 0
    os: str = ""
    weight: int = 1
    features: tuple[str, ...] = ()
    """In the order written, as Slurm prints them."""
    labels: frozenset[str] = frozenset()
    gres: Mapping[str, int] = field(default_factory=dict)
    """Counts by `name` or `name:type`, as declared: `{"gpu:a100": 4}`."""
    unconsumed_gres: Mapping[str, int] = field(default_factory=dict)
    """Those marked `no_consume`: a job may require them and never uses them up."""
    shards: tuple[int, ...] = ()
    """Each GPU's shards, if gres.conf says on which GPUs they are."""
    state: NodeState = "UP"
    reason: str = ""
    line: int = 0
    """Which NodeName line declared it, counted from 0."""
    declared: int = 0
    """How many nodes slurm.conf declares before it."""

    @property
    def cpus_per_core(self) -> int:
        """`threads_per_core`, or 1 where `CPUs` counts cores."""
        return max((self.cpus + self.reserved_cpus) // (self.sockets * self.cores_per_socket), 1)

    def gres_count(self, name: str) -> int:
        """How many it has of `gpu`, of any type, or of `gpu:a100`."""
        return count_gres(self.gres, name) + count_gres(self.unconsumed_gres, name)


def count_gres(gres: Mapping[str, int], name: str) -> int:
    """The total under `name`, in which an untyped name covers all of its types."""
    return sum(n for key, n in gres.items() if key == name or key.partition(":")[0] == name)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Partition:
    """One partition as configured, with the cluster-wide defaults filled in."""

    name: str
    nodes: NodeSet
    default: bool = False
    state: PartitionState = "UP"
    hidden: bool = False
    priority_tier: int = 1
    priority_job_factor: int = 1
    qos: str | None = None
    default_time: int | None = None
    max_time: int = UNLIMITED
    min_nodes: int = 0
    max_nodes: int = UNLIMITED
    max_cpus_per_node: int = UNLIMITED
    def_mem_per_cpu: int | None = None
    def_mem_per_node: int | None = None
    def_mem_per_gpu: int | None = None
    def_cpu_per_gpu: int | None = None
    max_mem_per_cpu: int | None = None
    max_mem_per_node: int | None = None
    over_subscribe: Literal["NO", "YES", "FORCE", "EXCLUSIVE"] = "NO"
    share: int = 1
    """How many jobs may share a CPU under `OverSubscribe=YES` or `FORCE`."""
    allow_accounts: frozenset[str] | None = None
    allow_groups: frozenset[str] | None = None
    allow_qos: frozenset[str] | None = None
    deny_accounts: frozenset[str] = frozenset()
    deny_qos: frozenset[str] = frozenset()

    def lists_against(
        self, *, user: str, groups: Sequence[str], accounts: Sequence[str], qos: str
    ) -> dict[str, frozenset[str]]:
        """The access lists that shut a job out, by their keys, such as `AllowQos`.

        `accounts` are the job's and those above it. Letter case does not count, nor a list of
        those denied beside one of those allowed. Root, and a user whose groups are not known, as
        in a replay, pass `AllowGroups`.
        """
        against = {}
        for kind, own, allowed, denied in (
            ("Groups", groups, self.allow_groups if groups and user != "root" else None, None),
            ("Accounts", accounts, self.allow_accounts, self.deny_accounts),
            ("Qos", (qos,), self.allow_qos, self.deny_qos),
        ):
            if allowed is not None and not _any_in(own, allowed):
                against[f"Allow{kind}"] = allowed
            elif allowed is None and denied and _any_in(own, denied):
                against[f"Deny{kind}"] = denied
        return against


def _any_in(names: Sequence[str], listed: frozenset[str]) -> bool:
    return not set(map(str.lower, listed)).isdisjoint(map(str.lower, names))


class Nodes(Sequence[Node]):
    """All nodes, in the order of their names: a sequence, and read-only columns."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = tuple(nodes)
        self._gres: dict[str, Ints] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)

    def __getitem__(self, index: int) -> Node:  # type: ignore[override]
        return self._nodes[index]

    def _column(self, read: Callable[[Node], int]) -> Ints:
        column = np.fromiter(map(read, self._nodes), np.int64, len(self._nodes))
        column.flags.writeable = False
        return column

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self._nodes)

    def hostlist(self, indices: Iterable[int]) -> str:
        """Some of the nodes' names in short, such as `n[1-4]`."""
        return _hostlist(tuple(map(self.names.__getitem__, indices)))

    @cached_property
    def index_of(self) -> Mapping[str, int]:
        """Each node's position, by name."""
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def cpus(self) -> Ints:
        return self._column(lambda node: node.cpus)

    @cached_property
    def memory(self) -> Ints:
        return self._column(lambda node: node.memory)

    @cached_property
    def weight(self) -> Ints:
        return self._column(lambda node: node.weight)

    @property
    def gpus(self) -> Ints:
        return self.gres("gpu")

    def gres(self, name: str) -> Ints:
        """Each node's count of `gpu`, of any type, or of `gpu:a100`."""
        if name not in self._gres:
            column = self._column(lambda node: node.gres_count(name))
            if not column.any():
                return column
            self._gres[name] = column
        return self._gres[name]

    @cached_property
    def _by_feature(self) -> Mapping[str, NodeSet]:
        holders: dict[str, list[int]] = {}
        for index, node in enumerate(self._nodes):
            for feature in node.features:
                holders.setdefault(feature, []).append(index)
        return {feature: NodeSet.of(indices) for feature, indices in holders.items()}

    def with_feature(self, feature: str) -> NodeSet:
        """The nodes that have a feature, as a set."""
        return self._by_feature.get(feature, NodeSet())

    def has_feature(self, feature: str) -> Bools:
        """The same as a column, for `rota_node_filter`."""
        return self.with_feature(feature).mask(len(self))

    def matching(self, test: Callable[[Node], bool]) -> Bools:
        """A column of what `test` says of each node."""
        return np.fromiter(map(test, self._nodes), np.bool_, len(self._nodes))


@dataclass(frozen=True, kw_only=True, eq=False)
class Cluster:
    """Everything that jobs can be given."""

    name: str = "cluster"
    nodes: Nodes
    partitions: Mapping[str, Partition]
    licenses: Mapping[str, int] = field(default_factory=dict)
    tres: tuple[str, ...] = ("cpu", "mem", "energy", "node", "billing")
    """The trackable resources: these, and what `AccountingStorageTRES` adds."""

    @cached_property
    def all_nodes(self) -> NodeSet:
        return NodeSet((1 << len(self.nodes)) - 1)

    @cached_property
    def default_partition(self) -> Partition | None:
        return next((p for p in reversed(list(self.partitions.values())) if p.default), None)


def nodes_named(names: Iterable[str], cluster: Cluster) -> NodeSet:
    try:
        return NodeSet.of([cluster.nodes.index_of[name] for name in names]) if names else _NO_NODES
    except KeyError as unknown:
        raise Refused(INVALID_NODE, f"there is no node {unknown}") from None


def add_tracked(tres: dict[str, int], gres: _Counts, licenses: _Counts, cluster: Cluster) -> None:
    """Add the GRES and licenses that the site tracks. A typed GRES counts as untyped too."""
    for name, count in gres:
        for tracked in dict.fromkeys((f"gres/{name.partition(':')[0]}", f"gres/{name}")):
            if tracked in cluster.tres:
                tres[tracked] = tres.get(tracked, 0) + count
    for name, count in licenses:
        if f"license/{name}" in cluster.tres:
            tres[f"license/{name}"] = count


@dataclass(frozen=True, slots=True, kw_only=True)
class Reservation:
    """What is kept from `start` until `end` for the jobs that ask for it by name."""

    name: str
    nodes: tuple[str, ...]
    start: int
    end: int
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    """Slurm's. Where reservations overlap, one with `MAINT` goes first, then one with `OVERLAP`."""
    cpus: Mapping[str, int] = field(default_factory=dict, hash=False)
    """By node, if it keeps only so many. Then `gres`, by node and name, is kept by count too."""
    gres: Mapping[str, Mapping[str, int]] = field(default_factory=dict, hash=False)
    licenses: Mapping[str, int] = field(default_factory=dict, hash=False)
    partition: str = ""
    """The one that its nodes were taken from, if any."""
    first: tuple[int, ...] = ()
    """Once it has repeated, the start and end that it was given."""
