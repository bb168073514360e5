"""All that `rota top` shows, as JSON. docs/monitoring.md has the format.

It reads only the view, so PrivateData holds. The controller gets on with its work between slices.
"""

import asyncio
import heapq
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import asdict
from typing import Any, TypeVar

from rota.api import UNLIMITED, Job, Node
from rota.notation import compress_hostlist
from rota.runtime import PARTS
from rota_live.view import ControllerView, GpuLoad, NodeUsage, Reason

MOST_WAITING = 1000
"""Rows of the queue from its head, and as many again of the caller's own from further back."""
SLICE = 250
FRESH, MOST_REFRESHED = 5, 16
"""Nodes whose sample is older than so many seconds take another, but only so many at a time."""

Row = dict[str, Any]
Holders = defaultdict[tuple[str, int], list[Row]]
"""By node and GPU."""
_T = TypeVar("_T")


async def overview(view: ControllerView, user: str) -> Row:
    if "nodes" not in view.hidden:
        await _refresh(view)
    queue, waiting = await _queue(view, user)
    holders: Holders = defaultdict(list)
    # One moment for all that is held, or a GPU could be shown with two jobs in turn.
    started = [job for job in view.queue.jobs if job.state != "PENDING"]
    jobs = [_started(view, job, holders) for job in started]
    shares = _shares(view, user, started, holders)
    if "nodes" in view.hidden:
        nodes: list[Row] = []
        gpus = [_gpu(*place, "", held, None) for place, held in sorted(holders.items())]
    else:
        nodes, gpus = await _nodes(view, holders)
    return {
        "cluster": view.site.cluster.name,
        "now": view.now,
        "user": user,
        "private": sorted(view.hidden),
        "nodes": nodes,
        "gpus": gpus,
        "jobs": jobs,
        "waiting": waiting,
        "queue": queue,
        "shares": shares,
    }


async def _refresh(view: ControllerView) -> None:
    nodes, usage, ages = view.nodes, view.usage, {}
    async for node in _in_slices(view.site.cluster.nodes.names):
        if nodes.is_responding(node):
            sample = usage.of_node(node)
            ages[node] = view.now - (sample.at if sample else 0)
    oldest = heapq.nlargest(MOST_REFRESHED, ages, key=ages.__getitem__)
    await usage.refresh(node for node in oldest if ages[node] >= FRESH)


async def _in_slices(items: Iterable[_T]) -> AsyncIterator[_T]:
    for count, item in enumerate(list(items), 1):
        if count % SLICE == 0:
            await asyncio.sleep(0)
        yield item


def _job(job: Job) -> Row:
    return {
        "id": job.label,
        "name": job.name,
        "user": job.user,
        "account": job.account,
        "partition": job.partition,
        "qos": job.qos,
        "cpus": job.cpus,
        "time_limit": job.time_limit if job.time_limit < UNLIMITED else None,
    }


def _started(view: ControllerView, job: Job, holders: Holders) -> Row:
    """It also enters the job in `holders`."""
    held, usage = view.nodes.gpus_held_by(job), view.usage.of_job(job)
    used = {(gpu.node, gpu.number): gpu for gpu in usage.gpus} if usage else {}
    for node, part in held.items():
        for number in part.numbers:
            own = used.get((node, number))
            holder = {"job": job.label, "user": job.user, "name": job.name, "shards": part.shards}
            figures = {"utilization": own and own.utilization, "memory": own and own.memory}
            holders[node, number].append(holder | figures)
    return _job(job) | {
        "state": job.state,
        "nodes": compress_hostlist(held),
        "elapsed": job.elapsed(view.now),
        "memory": sum(job.placement.memory) * 2**20 if job.placement else 0,
        "gpus": sum(len(part.numbers) for part in held.values() if not part.shards),
        "shards": sum(part.shards for part in held.values()),
        "cpus_used": usage and round(usage.cpus, 2),
        "memory_used": usage and usage.memory,
    }


async def _queue(view: ControllerView, user: str) -> tuple[list[Row], int]:
    """Its rows, and how many jobs wait. An array's tasks that wait for one reason are one row."""
    starts = await view.forecast.starts(polling=True)
    queue, counts = view.queue, Counter[tuple[int, str]]()
    first: dict[tuple[int, str], tuple[int, str, Job]] = {}
    async for job in _in_slices(queue.jobs):
        if job.state == "PENDING":
            reason = queue.wait_of(job).reason
            counts[key := (job.array_id or job.id, reason)] += 1
            if key not in first:
                first[key] = queue.priority_of(job), reason, job
    order = sorted(first, key=lambda key: -first[key][0])
    own = [key for key in order[MOST_WAITING:] if first[key][2].user == user]
    rows = []
    for key in order[:MOST_WAITING] + own[:MOST_WAITING]:
        priority, reason, job = first[key]
        times = starts[job.id][1:] if job.id in starts else (None, None, None)
        asked = {"gpus": job.gpus, "shards": _shards_asked(job), "submit": job.submit}
        wait = {"count": counts[key], "priority": priority, "reason": reason}
        likely = dict(zip(("start", "earliest", "latest"), times, strict=True))
        rows.append(_job(job) | asked | wait | likely)
    return rows, counts.total()


def _shards_asked(job: Job) -> int:
    shape = job.shape
    parts = (gres for gres in shape.gres if gres.kind in PARTS)
    return sum(gres.count * (shape.min_nodes if gres.per == "node" else 1) for gres in parts)


async def _nodes(view: ControllerView, holders: Holders) -> tuple[list[Row], list[Row]]:
    """The nodes, and their GPUs."""
    nodes, usage, rows, gpus = view.nodes, view.usage, [], []
    free_cpus, out_of_service = list(nodes.free.cpus), dict(nodes.out_of_service)
    reserved = {name for each in nodes.reserved_now if not each.cpus for name in each.nodes}
    if "jobs" in view.hidden:
        _add_private_holders(view, holders)
    async for index, node in _in_slices(enumerate(view.site.cluster.nodes)):
        service, reason = out_of_service.get(index, ("UP", ""))
        if service == "FUTURE":
            continue
        state: str = service
        if service == "UP" and not nodes.is_responding(node.name):
            state = "SILENT"
        elif service == "UP" and node.name in reserved:
            state = "RESERVED"
        sample = usage.of_node(node.name)
        rows.append(_node(node, state, reason, free_cpus[index], sample))
        loads = {load.number: load for load in sample.gpus} if sample else {}
        for number, type_ in nodes.gpu_types(node.name).items():
            held = holders.get((node.name, number), [])
            gpus.append(_gpu(node.name, number, type_, held, loads.get(number)))
    return rows, gpus


def _add_private_holders(view: ControllerView, holders: Holders) -> None:
    """That a GPU is held is no secret: sinfo shows it too."""
    nodes, unsaid = view.nodes, ("job", "user", "name", "shards", "utilization", "memory")
    for node in (node.name for node in view.site.cluster.nodes if nodes.gpu_numbers(node.name)):
        held = Counter(number for part in nodes.gpus_held_on(node) for number in part.numbers)
        for number, count in held.items():
            if count > len(holders[node, number]):
                holders[node, number].append(dict.fromkeys(unsaid))


def _node(node: Node, service: str, reason: str, free_cpus: int, sample: NodeUsage | None) -> Row:
    return {
        "name": node.name,
        "state": service.partition("+")[0],
        "reason": Reason.read(reason).text,
        "cpus": node.cpus,
        "cpus_held": min(node.cpus - free_cpus, node.cpus),
        "load": sample and round(sample.load, 2),
        "sampled": sample and sample.at,
        "gpu_problem": sample.gpu_problem if sample else "",
    }


def _gpu(node: str, number: int, type_: str, holders: list[Row], load: GpuLoad | None) -> Row:
    return {
        "node": node,
        "number": number,
        "type": type_,
        "utilization": load and load.utilization,
        "memory": load and load.memory,
        "total_memory": load and load.total_memory,
        "holders": holders,
        "outsiders": list(map(asdict, load.outsiders)) if load else [],
    }


def _shares(view: ControllerView, user: str, started: list[Job], holders: Holders) -> list[Row]:
    """The users who have jobs or usage, heaviest first."""
    whose = {job.label: job.association for job in started}
    cpus, gpus = Counter[int](), Counter[int]()
    for job in started:
        cpus[job.association] += job.cpus
    for held in holders.values():
        gpus.update({whose[holder["job"]] for holder in held})
    active = {job.association for job in view.queue.jobs}
    rows = []
    for row in view.accounting.shares():
        if row["user"] and (row["raw_usage"] or row["row"] in active):
            known = "jobs" not in view.hidden or row["user"] == user or row["row"] in active
            rows.append(
                {
                    **{key: row[key] for key in ("user", "account", "partition", "fair_share")},
                    "share": row["cluster_share"],
                    "usage": row["norm_usage"],
                    "cpus": cpus[row["row"]] if known else None,
                    "gpus": gpus[row["row"]] if known else None,
                }
            )
    return sorted(rows, key=lambda row: (-row["usage"], row["user"]))
