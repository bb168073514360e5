"""`select/ordered`: the first SLURM job manager's walk over whole nodes, as they are declared."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from rota.api import (
    UNLIMITED,
    Floats,
    Free,
    Ints,
    Job,
    NodeSet,
    Partition,
    Placement,
    Reject,
    Settings,
    Shape,
    Site,
    Wait,
    hookimpl,
)
from rota_select.allocation import build_placement, distribute
from rota_select.pool import Pool, Ranks, pool_of
from rota_select.selector import UNAVAILABLE, Selector
from rota_select.settings import AllocationRules, MemorySettings
from rota_select.supply import Supply


class Ordered(Selector):
    spans_partitions = True

    def __init__(self, site: Site) -> None:
        super().__init__(site, _rules)
        self._accounts = site.accounts
        self._unranked = Ranks.by(np.zeros(len(site.cluster.nodes), np.int64))
        declared = np.array([node.declared for node in site.cluster.nodes], np.int64)
        self._declared = declared if (np.diff(declared) < 0).any() else None

    def place(
        self, job: Job, supply: Supply, among: NodeSet, required: NodeSet, scores: Floats | None
    ) -> Placement | Wait:
        shape = job.shape
        if not (required <= among and supply.has_room_on(required)):
            return Wait("Resources", "a node that it requires is busy")
        if shape.required:
            chosen = _walk(supply, required, ()) if required == shape.required else None
        else:
            pool = pool_of(supply, among, self._unranked)
            orders = _orders(shape, pool, self._declared, None if scores is None else -scores)
            walks = (_walk(supply, required, order) for order in orders)
            chosen = next(filter(None, walks), None)
        if not chosen:
            return Wait("Resources")
        nodes = sorted(chosen)
        slots = [chosen[node] for node in nodes]
        used = [count * shape.cpus_per_task for count in slots]
        partitions: tuple[str, ...] = ()
        if not shape.required <= shape.partition.nodes:
            partitions = tuple(self._partition_of(node, job).name for node in nodes)
        return build_placement(supply, nodes, used, _tasks(shape, slots), partitions)

    def admit(self, job: Job, candidates: NodeSet, empty: Free) -> Reject | Wait | None:
        shape = job.shape
        if not shape.required:
            return super().admit(job, candidates, empty)
        outside = shape.required
        for partition in self.cluster.partitions.values():
            outside -= partition.nodes
        if outside:
            names = self.cluster.nodes.hostlist(outside)
            return Reject(UNAVAILABLE, f"{names} is in no partition")
        if isinstance(self.select(job, candidates, empty, None), Placement):
            return None
        cpus = sum(self.cluster.nodes[node].cpus for node in shape.required)
        asked = f"{shape.min_nodes} {'consecutive ' * shape.contiguous}nodes and {shape.cpus} CPUs"
        listed = f"{len(shape.required)} nodes and {cpus} CPUs"
        detail = f"{asked} asked for, and select/ordered takes exactly the node list, of {listed}"
        return Reject(UNAVAILABLE, detail)

    def _partition_of(self, node: int, job: Job) -> Partition:
        """The job's own if the node is in it, or else one that is open to the job, if any is."""
        own = job.shape.partition
        if node in own.nodes:
            return own
        accounts = self._accounts.account_lineage(job.account)

        def objections(partition: Partition) -> int:
            against = partition.lists_against(
                user=job.user, groups=job.spec.groups, accounts=accounts, qos=job.qos
            )
            return len(against) + (job.time_limit > partition.max_time) + (partition.state != "UP")

        return min((p for p in self.cluster.partitions.values() if node in p.nodes), key=objections)


def _orders(shape: Shape, pool: Pool, *keys: Ints | Floats | None) -> Iterable[Iterable[int]]:
    """The walks to try: one, or for a contiguous job one from each node. The last key leads."""
    if len(pool.nodes) < shape.min_nodes:
        return ()
    if pool.most(_most_nodes(shape), shape.cpus_per_task) < shape.cpus:
        return ()
    starts: Sequence[int] = range(len(pool.nodes))
    if columns := [key[np.asarray(pool.nodes)] for key in keys if key is not None]:
        starts = np.lexsort(columns).data
    if not shape.contiguous:
        return ((pool.nodes[at] for at in starts),)
    runs = [run for run in pool.runs(by_rank=False) if run[1] >= shape.cpus]
    stops = {
        at: stop for *_, start, stop in runs for at in range(start, stop - shape.min_nodes + 1)
    }
    return (pool.nodes[at : stops[at]] for at in starts if at in stops)


def _most_nodes(shape: Shape) -> int:
    """A plain node count is a minimum here. Only a range or the partition sets a maximum."""
    most = shape.max_nodes if shape.max_nodes and shape.max_nodes > shape.min_nodes else UNLIMITED
    return max(shape.min_nodes, min(most, shape.partition.max_nodes))


def _walk(supply: Supply, required: NodeSet, order: Iterable[int]) -> dict[int, int] | None:
    """Take nodes until the counts are met. Give the tasks that each could run, or None."""
    demand, shape = supply.demand, supply.demand.shape
    least = len(required) if shape.required else shape.partition.min_nodes
    least, most = max(least, shape.min_nodes), _most_nodes(shape)
    chosen: dict[int, int] = {}
    cpus, totals = shape.cpus, [want.count for want in demand.totals]
    for node in chain(required, order):
        if node in chosen:
            continue
        offer = supply.offer(node)
        slots = min(offer // shape.cpus_per_task, shape.tasks_per_node or UNLIMITED)
        chosen[node] = slots
        cpus -= slots * shape.cpus_per_task if shape.tasks else offer
        if totals:
            totals = [left - more for left, more in zip(totals, supply.spare(node), strict=True)]
        if len(chosen) >= max(least, len(required)) and cpus <= 0 and max(totals, default=0) <= 0:
            in_one_piece = max(chosen) - min(chosen) + 1 == len(chosen)
            return chosen if in_one_piece or not shape.contiguous else None
        if len(chosen) >= most:
            break
    return None


def _tasks(shape: Shape, slots: list[int]) -> list[int]:
    if not shape.tasks:
        return slots
    steps = [1] * len(slots) if shape.distribution == "ROUND" else slots
    return distribute(shape.tasks, [0] * len(slots), slots, steps)


def _rules(site: Site, partition: Partition) -> AllocationRules:
    flags = site.settings(MemorySettings).select_type_parameters
    return AllocationRules("node", any(flag.endswith("MEMORY") for flag in flags))


@hookimpl
def rota_select_types() -> dict[str, type[Ordered]]:
    return {"select/ordered": Ordered}


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [MemorySettings]
