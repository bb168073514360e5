"""Reads the metrics from the controller, in slices between which it gets on with its work.

Anyone who can reach the port may read these, so only MetricsLabels makes them name anyone.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from rota.runtime import UNFINISHED, EndState
from rota_live.controller import Controller
from rota_live.metrics.owners import Owned
from rota_live.running.reasons import Reason
from rota_live.settings import MetricsSettings
from rota_slurm.printing import masked, without_surrogates

SLICE = 500
"""Jobs or nodes looked at in one turn of the loop."""
MAX_REASONS = 100
"""A policy may make a reason from a job's own text, so the rarer ones are counted as Other."""
MAX_OWNERS = 1000
"""Users may make accounts by naming them, so those who hold least are counted as one."""
MAX_LABEL = 200

Values = Mapping[Any, float]
"""By a label's value, or a tuple of them."""
_UNFINISHED = tuple(map(str.lower, UNFINISHED))
_NODE_STATES = ("idle", "mixed", "allocated", "draining", "drained", "down", "future")


class Figures:
    """Plain numbers, which any thread may turn into metrics."""

    def __init__(self) -> None:
        self._families: list[tuple[str, str, str, Values]] = []

    def add(self, name: str, meaning: str, values: Values | float, labels: str = "") -> None:
        by_labels = dict(values) if isinstance(values, Mapping) else {(): values}
        self._families.append((f"rota_{name}", meaning, labels, by_labels))

    def collect(self) -> Iterator[Metric]:
        for name, meaning, labels, values in self._families:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(name, meaning, labels=labels.split())
            for key, value in values.items():
                texts = key if isinstance(key, tuple) else (key,)
                family.add_metric([_label(text) for text in texts], value)
            yield family


def _label(text: str) -> str:
    return without_surrogates(masked(text[:MAX_LABEL]))


async def read_figures(controller: Controller) -> Figures:
    figures = Figures()
    await _queue(controller, figures)
    await _nodes(controller, figures)
    _work(controller, figures)
    if labels := controller.site.settings(MetricsSettings).metrics_labels:
        await _owners(controller, figures, sorted(map(str.lower, labels), reverse=True))
    return figures


async def _queue(controller: Controller, figures: Figures) -> None:
    partitions = controller.site.cluster.partitions
    states = Counter({(name, state): 0 for name in partitions for state in _UNFINISHED})
    waits: Counter[tuple[str, str]] = Counter()
    longest = dict.fromkeys(partitions, 0)
    numbers = list(controller.engine.jobs)
    for first in range(0, len(numbers), SLICE):
        engine, now = controller.engine, controller.now
        for job in filter(None, map(engine.jobs.get, numbers[first : first + SLICE])):
            partition = job.partition
            states[partition, job.state.lower()] += 1
            if job.state == "PENDING":
                waits[partition, engine.wait_of(job).reason] += 1
                if job.eligible is not None:
                    longest[partition] = max(longest.get(partition, 0), now - job.eligible)
        await asyncio.sleep(0)
    reasons: Counter[tuple[str, str]] = Counter()
    for rank, ((partition, reason), count) in enumerate(waits.most_common()):
        reasons[partition, _label(reason) if rank < MAX_REASONS else "Other"] += count
    figures.add("jobs", "Unfinished jobs.", states, "partition state")
    figures.add("jobs_waiting", "Pending jobs, by why they wait.", reasons, "partition reason")
    figures.add(
        "longest_wait_seconds", "The longest wait of an eligible job.", longest, "partition"
    )


async def _nodes(controller: Controller, figures: Figures) -> None:
    # One engine throughout: if a reconfigure replaces it meanwhile, its columns still agree.
    engine, cluster = controller.engine, controller.site.cluster
    free, free_gres = engine.free, engine.free.gres
    states = Counter(dict.fromkeys(_NODE_STATES, 0))
    total, held, away = Counter[str](), Counter[str](), Counter[str]()
    loads, troubled = {}, {}
    for index, node in enumerate(cluster.nodes):
        service, reason = engine.out_of_service.get(index, ("UP", ""))
        busy, spare_cpus = free.jobs[index], max(free.cpus[index], 0)
        if service == "UP":
            state = "idle" if not busy else "mixed" if spare_cpus else "allocated"
        else:
            base = service.partition("+")[0].lower()
            state = ("draining" if busy else "drained") if service == "DRAIN" else base
            troubled[node.name, state, Reason.read(reason).text] = 1
        states[state] += 1
        loads[node.name] = free.load[index]
        amounts = [
            ("cpu", node.cpus, spare_cpus),
            ("mem", node.memory * 2**20, free.memory[index] * 2**20),
            *(
                (f"gres/{name.partition(':')[0]}", count, free_gres[name][index])
                for name, count in node.gres.items()
            ),
        ]
        for resource, has, spare in amounts if service != "FUTURE" else ():
            total[resource] += has
            held[resource] += has - spare
            away[resource] += 0 if service == "UP" else spare
        if index % SLICE == SLICE - 1:
            await asyncio.sleep(0)
    for name, count in cluster.licenses.items():
        total[f"license/{name}"], held[f"license/{name}"] = count, count - free.licenses[name]
    used = {resource: held[resource] / has for resource, has in total.items() if has}
    figures.add("resources", "What jobs can be given. Memory is in bytes.", total, "resource")
    figures.add("resources_allocated", "What jobs hold.", held, "resource")
    figures.add("resources_unavailable", "What is idle on nodes out of service.", away, "resource")
    figures.add("utilization_ratio", "The share that jobs hold.", used, "resource")
    figures.add("nodes", "Nodes.", states, "state")
    figures.add("node_unavailable", "1 for a node out of service.", troubled, "node state reason")
    figures.add("node_load", "The load average that a node last reported.", loads, "node")


async def _owners(controller: Controller, figures: Figures, labels: list[str]) -> None:
    owners = defaultdict[tuple[str, ...], Owned](Owned)
    numbers = list(controller.engine.jobs)
    for first in range(0, len(numbers), SLICE):
        for job in filter(None, map(controller.engine.jobs.get, numbers[first : first + SLICE])):
            owner = tuple(_label(getattr(job, label) or "") for label in labels)
            owners[owner].add(job, controller)
        await asyncio.sleep(0)
    for owner in sorted(owners, key=lambda owner: -owners[owner].held["cpu"])[MAX_OWNERS:]:
        owners[("(other)",) * len(labels)].absorb(owners.pop(owner))
    for name, part, label, meaning in (
        ("jobs", "jobs", "state", "Unfinished jobs."),
        ("resources_allocated", "held", "resource", "What their jobs hold."),
        ("resources_used", "used", "resource", "What their jobs were last seen to use."),
    ):
        values = {
            (*owner, key): value
            for owner, owned in owners.items()
            for key, value in getattr(owned, part).items()
        }
        figures.add(f"owner_{name}", meaning, values, " ".join([*labels, label]))


def _work(controller: Controller, figures: Figures) -> None:
    add, statistics = figures.add, controller.statistics
    for kind in ("submitted", "started", "requeued"):
        add(f"jobs_{kind}_total", f"Jobs {kind}.", statistics.job_events[kind])
    ended = {state.lower(): statistics.job_events[state] for state in get_args(EndState)}
    add("jobs_ended_total", "Jobs ended.", ended, "state")
    add("passes_total", "Scheduling passes.", statistics.passes)
    add("pass_seconds_total", "Time in scheduling passes.", statistics.pass_seconds)
    add("pass_last_seconds", "The latest pass.", statistics.last_pass_seconds)
    add("pass_max_seconds", "The longest pass.", statistics.max_pass_seconds)
    calls = {key: timing.calls for key, timing in statistics.timings.items()}
    seconds = {key: timing.seconds for key, timing in statistics.timings.items()}
    add("plugin_calls_total", "Calls of each plugin.", calls, "plugin hook")
    add("plugin_seconds_total", "Time in each plugin, less its callees.", seconds, "plugin hook")
    add("commands_total", "Commands run.", statistics.calls, "command")
    add("journal_writable", "0 while nothing can change.", int(not controller.committer.stalled))
    add("accounting_backlog", "Finished jobs not yet stored.", controller.accounting.backlog)
    add("start_time_seconds", "When the controller started.", controller.started_at)
