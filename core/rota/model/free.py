"""What is free on each node: now, or in a future that a scheduler imagines."""

from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from rota.model.accounts import Accounts
from rota.model.cluster import Cluster
from rota.model.holdings import Holdings
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.shards import SplitGpus

Licenses = tuple[tuple[str, int], ...]


class Free:
    """A read-only account of unallocated resources.

    The columns are indexed by node. They are quick to read one item at a time, and
    `numpy.asarray` views them without a copy.
    """

    __slots__ = (
        *("_cpus", "_gres", "_idle", "_inside", "_jobs", "_licenses", "_load", "_memory"),
        *("_open", "_shared", "_split", "cluster", "total_cpus", "usage"),
    )

    def __init__(self, cluster: Cluster, usage: Holdings | None = None) -> None:
        """An empty cluster."""
        nodes = cluster.nodes
        self.cluster: Cluster = cluster
        self.usage: Holdings = usage or Holdings(cluster, Accounts(), tuple)
        """Who holds what. It is always the present, also beside an imagined future."""
        self._cpus = array("q", nodes.cpus.tobytes())
        self._memory = array("q", nodes.memory.tobytes())
        self._jobs = array("q", bytes(8 * len(nodes)))
        self._shared = self._jobs[:]
        self._load = array("d", bytes(8 * len(nodes)))
        names = dict.fromkeys(name for node in nodes for name in node.gres)
        self._gres = {name: array("q", [n.gres.get(name, 0) for n in nodes]) for name in names}
        self._split = SplitGpus.of(nodes)
        self._licenses = dict(cluster.licenses)
        self._inside: dict[tuple[str, int, str], int] = {}
        """What reservations' own jobs hold, by node and name, as in `_set_aside`."""
        self._idle = self._open = int(cluster.all_nodes)
        self.total_cpus: int = sum(self._cpus)
        """CPUs that no job holds, on all nodes, whatever their state."""

    @property
    def cpus(self) -> "memoryview[int]":
        """CPUs that no job holds. Below zero on a node that is oversubscribed."""
        return memoryview(self._cpus).toreadonly()

    @property
    def memory(self) -> "memoryview[int]":
        return memoryview(self._memory).toreadonly()

    @property
    def jobs(self) -> "memoryview[int]":
        """How many jobs are on each node."""
        return memoryview(self._jobs).toreadonly()

    @property
    def shared(self) -> "memoryview[int]":
        """CPUs held by jobs that let others use them too, counted once for each job."""
        return memoryview(self._shared).toreadonly()

    @property
    def load(self) -> "memoryview[float]":
        """The load average that each node last reported; 0 in a replay."""
        return memoryview(self._load).toreadonly()  # type: ignore[return-value]

    @property
    def gres(self) -> "Mapping[str, memoryview[int]]":
        """A column for each name that some node declares, such as `gpu:a100`."""
        return {name: memoryview(free).toreadonly() for name, free in self._gres.items()}

    @property
    def licenses(self) -> Mapping[str, int]:
        return MappingProxyType(self._licenses)

    @property
    def idle(self) -> NodeSet:
        """Nodes with no job."""
        return NodeSet(self._idle)

    @property
    def open(self) -> NodeSet:
        """Nodes with a CPU that no job holds."""
        return NodeSet(self._open)

    def shareable_cpus(self, node: int, share: int) -> int:
        """The CPUs open to a job that lets up to `share` jobs use each."""
        pool = self._cpus[node] + self._shared[node]
        return min(pool, pool * share - self._shared[node])

    def shortage(self, placement: Placement, share: int = 1) -> str | None:
        """What the placement takes beyond what is free, in words."""
        for position, node in enumerate(placement.nodes):
            cpus = self.shareable_cpus(node, share) if placement.shared else self._cpus[node]
            if placement.held_cpus[position] > cpus:
                return self._short(node, placement.held_cpus[position], "CPUs", cpus)
            if placement.memory and placement.memory[position] > self._memory[node]:
                return self._short(node, placement.memory[position], "MB", self._memory[node])
            if placement.gres:
                for name, count in placement.gres[position].items():
                    free = self._gres[name][node] if name in self._gres else 0
                    if count > free:
                        return self._short(node, count, name, free)
        if (split := self._split) and placement.gres:
            for node, held in zip(placement.nodes, self._tied(placement).devices, strict=True):
                if held and not split.is_free(node, held):
                    return f"a GPU of {self.cluster.nodes[node].name} that is in use"
        return None

    def _tied(self, placement: Placement, anew: bool = False) -> Placement:
        """The placement with its GPUs chosen, on nodes with shards where it has none yet."""
        if not ((split := self._split) and placement.gres):
            return placement
        before = placement.devices
        if anew or len(before) != len(placement.nodes):
            before = ({},) * len(placement.nodes)
        devices = tuple(
            (held or split.choose(node, gres)) if node in split.gpus else {}
            for node, gres, held in zip(placement.nodes, placement.gres, before, strict=True)
        )
        return placement if devices == placement.devices else replace(placement, devices=devices)

    def _for_one_job(self, whole: bool = False) -> "Free":
        """Less the GPUs that are partly in use, and with the shards of one GPU on each node.

        A job that takes `whole` nodes has the shards of every free GPU instead.
        """
        if not (split := self._split) or (whole and not split.used):
            return self
        view = self.imagine()
        if not whole:
            for name, most in split.most.items():
                np.minimum(view._gres[name], most, out=np.asarray(view._gres[name]))
        for node in split.used:
            for name, room in split.room(node, whole).items():
                view._gres[name][node] = min(view._gres[name][node], room)
        return view

    def _short(self, node: int, asked: int, what: str, free: int) -> str:
        return f"{asked} {what} on {self.cluster.nodes[node].name}, which has {max(free, 0)} free"

    def imagine(self) -> "ImaginedFree":
        """A copy to try things on."""
        copy = ImaginedFree.__new__(ImaginedFree)
        copy.cluster, copy._load, copy.usage = self.cluster, self._load, self.usage
        copy._cpus, copy._memory = self._cpus[:], self._memory[:]
        copy._jobs, copy._shared = self._jobs[:], self._shared[:]
        copy._gres = {name: free[:] for name, free in self._gres.items()} if self._gres else {}
        copy._split = self._split and self._split.copy()
        copy._licenses, copy._inside = self._licenses.copy(), self._inside.copy()
        copy._idle, copy._open, copy.total_cpus = self._idle, self._open, self.total_cpus
        return copy

    def _add(self, placement: Placement, licenses: Licenses, sign: int) -> None:
        """Give a job's resources back, or with a sign of -1 take them."""
        cpus, jobs, position = self._cpus, self._jobs, 0
        for node in placement.nodes:
            before = cpus[node]
            cpus[node] = after = before + sign * placement.held_cpus[position]
            if placement.memory:
                self._memory[node] += sign * placement.memory[position]
            if placement.shared:
                self._shared[node] -= after - before
            position += 1  # noqa: SIM113 (zip and enumerate cost as much as the rest of the loop)
            if before > 0 and after > 0:
                self.total_cpus += after - before
            elif before > 0 or after > 0:
                self.total_cpus += after if after > 0 else -before
                self._open ^= 1 << node
            before = jobs[node]
            jobs[node] = after = before - sign
            if not (before and after):
                self._idle ^= 1 << node
        if placement.gres:
            for node, gres in zip(placement.nodes, placement.gres, strict=True):
                for name, count in gres.items():
                    self._gres[name][node] += sign * count
            if self._split:
                for node, held in zip(placement.nodes, placement.devices, strict=False):
                    self._split.add(node, held, sign)
        for name, count in licenses:
            self._licenses[name] += sign * count
        if own := placement.reservation:
            amounts = [(-1, name, count) for name, count in licenses]
            for at, node in enumerate(placement.nodes):
                gres = placement.gres[at] if placement.gres else {}
                amounts.append((node, "", placement.held_cpus[at]))
                amounts += ((node, name, count) for name, count in gres.items())
            for node, name, count in amounts:
                if left := self._inside.pop((own, node, name), 0) - sign * count:
                    self._inside[own, node, name] = left

    def _add_cpus(self, placement: Placement, sign: int) -> None:
        """The same for its CPUs alone: the job stays on its nodes."""
        jobs, idle = self._jobs, self._idle
        self._add(replace(placement, memory=(), gres=()), (), sign)
        for node in placement.nodes:
            jobs[node] += sign
        self._idle = idle


class ImaginedFree(Free):
    """A `Free` that its owner may change. Nothing is checked, and nothing real happens."""

    __slots__ = ()

    def take(self, placement: Placement, licenses: Licenses = ()) -> None:
        """As if a job started there."""
        self._add(placement, licenses, -1)

    def release(self, placement: Placement, licenses: Licenses = ()) -> None:
        """As if it ended."""
        self._add(placement, licenses, 1)

    def take_cpus(self, placement: Placement) -> None:
        """Undo `release_cpus`."""
        self._add_cpus(placement, -1)

    def release_cpus(self, placement: Placement) -> None:
        """Free the CPUs alone, as suspending a job does."""
        self._add_cpus(placement, 1)

    def _set_aside(self, node: int, name: str, count: int) -> None:
        """CPUs have no name, and licenses the node -1."""
        if node < 0:
            self._licenses[name] -= count
        elif name:
            self._gres[name][node] -= count
        else:
            self.take(Placement((node,), (count,), (0,)))

    def restrict(self, other: Free) -> None:
        """Keep only what is free in `other` as well: the room for a job that spans both."""
        if self._inside != other._inside:
            # A reservation is no less full, and what lies outside it no roomier, than in either.
            most, other = Counter(self._inside) | Counter(other._inside), other.imagine()
            for view in self, other:
                for (_, node, name), count in (most - Counter(view._inside)).items():
                    view._set_aside(node, name, count)
                view._inside = dict(most)
        cpus, shared = np.asarray(self._cpus), np.asarray(self._shared)
        pool = np.minimum(cpus + shared, np.add(other._cpus, other._shared))
        np.maximum(shared, other._shared, out=shared)
        np.subtract(pool, shared, out=cpus)
        np.maximum(self._jobs, other._jobs, out=np.asarray(self._jobs))
        for mine, theirs in zip(
            (self._memory, *self._gres.values()),
            (other._memory, *other._gres.values()),
            strict=True,
        ):
            np.minimum(mine, theirs, out=np.asarray(mine))
        self._licenses = {name: min(n, other._licenses[name]) for name, n in self._licenses.items()}
        if self._split and other._split:
            self._split.restrict(other._split)
        self._idle &= other._idle
        self._open = int(NodeSet.where(cpus > 0))
        self.total_cpus = int(np.maximum(cpus, 0).sum())
