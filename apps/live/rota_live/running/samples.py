"""Takes in the nodes' samples: keeps the latest, and adds up GPU use for accounting."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from rota.notation import compress_hostlist
from rota.runtime import events
from rota_live.running.gpu_shares import UNKNOWN, Owner, Share, share_of
from rota_live.running.handle import ControllerHandle
from rota_live.running.link import NodeLink
from rota_live.running.runs import RunTable
from rota_live.running.state import Part, Run
from rota_live.running.usage import (
    GpuLoad,
    GpuUsage,
    JobUsage,
    NodeUsage,
    OutsideProcess,
    TaskUsage,
)
from rota_node.messages import Ask, Sampled
from rota_node.plugin import NodeSettings
from rota_node.usage.sample import BATCH, CardSample, Sample, StepSample, TaskSample
from rota_slurm.printing import masked

PATIENCE = 4
"""Seconds for which a command waits for a fresh sample."""
SAVE_INTERVAL = 120
"""A job's GPU use so far enters the journal at least this often."""
_LATE = 10

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _OnNode:
    """A job's latest sample on one of its nodes."""

    at: float
    cpus: float = 0
    memory: int = 0
    gpus: dict[int, Share] = field(default_factory=dict)


@dataclass(slots=True)
class _Seen:
    attempt: int
    nodes: dict[str, _OnNode] = field(default_factory=dict)
    tasks: dict[tuple[int, str], dict[int, TaskSample]] = field(default_factory=dict)
    """By step and node, and then by rank."""
    at: int = 0
    saved_at: int = 0


@cache
def _samples() -> TypeAdapter[Sample]:
    return TypeAdapter(Sample)


class Samples:
    def __init__(self, controller: ControllerHandle, link: NodeLink, runs: RunTable) -> None:
        self._controller, self._link, self._runs = controller, link, runs
        self.nodes: dict[str, NodeUsage] = {}
        self._jobs: dict[int, _Seen] = {}
        self._requests = 0
        self._waiting: dict[int, tuple[set[str], asyncio.Event]] = {}
        self._problems: dict[str, str] = {}
        self._tidy_at = 0.0

    @property
    def _longest_span(self) -> float:
        """What a sample stands for. One that is older says nothing of the present."""
        return self._controller.site.settings(NodeSettings).sample_interval + _LATE

    async def refresh(self, nodes: Collection[str]) -> set[str]:
        """Have these nodes sample now. Returns those that did not answer."""
        self._requests = number = self._requests + 1
        missing, answered = self._waiting[number] = set(nodes), asyncio.Event()
        try:
            with suppress(TimeoutError):
                if nodes:
                    self._link.send_now(Ask(kind="check_health", nodes=list(nodes), sample=number))
                    await asyncio.wait_for(answered.wait(), PATIENCE)
        finally:
            del self._waiting[number]
        return missing

    def of_job(self, run: Run) -> JobUsage | None:
        if not (seen := self._seen(run)):
            return None
        shares = self._shares(run, seen)
        return JobUsage(
            at=seen.at,
            cpus=sum(each.cpus for each in seen.nodes.values()),
            memory=sum(each.memory for each in seen.nodes.values()),
            gpus=tuple(
                GpuUsage(node=node, number=number, utilization=s.utilization, memory=s.memory)
                for (node, number), s in shares.items()
            ),
        )

    def as_tres(self, run: Run) -> dict[str, float]:
        """For policies, which may end a job over it: a GPU figure is whole and sure, or missing."""
        if not (seen := self._seen(run)):
            return {}
        nodes, shares = seen.nodes.values(), self._shares(run, seen).values()
        used = {"cpu": sum(n.cpus for n in nodes), "mem": sum(n.memory for n in nodes) / 2**20}
        if shares and all(s.utilization is not None and not s.doubtful_utilization for s in shares):
            used["gres/gpuutil"] = sum(share.utilization or 0 for share in shares)
        if shares and all(s.memory is not None and not s.doubtful_memory for s in shares):
            used["gres/gpumem"] = sum(share.memory or 0 for share in shares) / 2**20
        return used

    def tasks(self, run: Run, step: int) -> list[TaskUsage]:
        seen = self._seen(run)
        found = (
            TaskUsage(
                node=node,
                **{name: getattr(task, name) for name in ("rank", "local", "pid", *_PEAKS)},
                pids=tuple(task.pids),
            )
            for (number, node), tasks in (seen.tasks.items() if seen else ())
            if number == step
            for task in tasks.values()
        )
        return sorted(found, key=lambda task: task.rank)

    def _seen(self, run: Run) -> _Seen | None:
        seen = self._jobs.get(run.job)
        return seen if seen and seen.attempt == run.attempt else None

    def _shares(self, run: Run, seen: _Seen) -> dict[tuple[str, int], Share]:
        oldest, shares = time.monotonic() - self._longest_span, dict[tuple[str, int], Share]()
        for part in (part for part in run.parts if part.gpus):
            here = seen.nodes.get(part.node)
            known = here.gpus if here and here.at >= oldest else {}
            shares |= {(part.node, number): known.get(number, UNKNOWN) for number in part.gpus}
        return shares

    def receive(self, report: Sampled) -> list[Run]:
        """Returns the jobs that have had their periodic sample."""
        index_of = self._controller.site.cluster.nodes.index_of
        if not (nodes := [node for node in report["nodes"] if node in index_of]):
            return []
        try:
            sample = _samples().validate_python(report["sample"])
        except ValidationError:
            self._note_problem(nodes, "its samples cannot be read")
            return []
        self._note_problem(nodes, masked(sample.gpu_problem[:200]))
        speaks_for = set(nodes)
        owners = {p: (s.job, s.step) for s in sample.steps for t in s.tasks for p in t.pids}
        self._note_nodes(nodes, sample, owners)
        by_run: dict[tuple[int, int], list[StepSample]] = {}
        for step in sample.steps:
            by_run.setdefault((step.job, step.attempt), []).append(step)
        cards, sampled, longest = self._held_cards(sample, speaks_for), [], self._longest_span
        for key, steps in by_run.items():
            if (run := self._runs.active(*key)) and not speaks_for.isdisjoint(run.waiting):
                self._note_job(run, speaks_for, steps, cards, owners, longest)
                if sample.periodic and run.parts[0].node in speaks_for:
                    sampled.append(run)
        self._forget_ended()
        for number, (missing, answered) in self._waiting.items():
            if number <= sample.answers:
                missing -= speaks_for
                if not missing:
                    answered.set()
        return sampled

    def _forget_ended(self) -> None:
        """Not after every report, of which each host sends its own."""
        if time.monotonic() >= self._tidy_at:
            self._tidy_at, active = time.monotonic() + _LATE, self._runs.active
            self._jobs = {n: seen for n, seen in self._jobs.items() if active(n, seen.attempt)}

    def _note_problem(self, nodes: list[str], problem: str) -> None:
        if problem and problem != self._problems.get(nodes[0]):
            log.warning("%s: not all use is sampled: %s", compress_hostlist(nodes), problem)
            self._problems[nodes[0]] = problem

    def _note_nodes(self, nodes: list[str], sample: Sample, owners: Mapping[int, Owner]) -> None:
        controller, gpus = self._controller, dict[str, list[GpuLoad]]()
        for card in sample.cards:
            outsiders = tuple(
                OutsideProcess(
                    pid=p.pid, user=p.user[:100], command=p.command[:100], memory=p.memory
                )
                for p in card.processes or ()
                if p.pid not in owners and (p.user or not self._holders(card.places))
            )
            for node, number in card.places:
                load = GpuLoad(
                    number=number,
                    utilization=card.utilization,
                    memory=card.memory,
                    total_memory=card.total_memory,
                    outsiders=outsiders,
                )
                gpus.setdefault(node, []).append(load)
        usage = NodeUsage(
            at=controller.now,
            load=sample.load,
            free_memory=sample.free_memory,
            gpus=(),
            gpu_problem=masked(sample.gpu_problem[:200]),
        )
        for node in nodes:
            self.nodes[node] = replace(usage, gpus=tuple(gpus[node])) if node in gpus else usage
            # No pass is due for it, so the controller is not woken.
            controller.engine.handle(events.ReportLoad(node, sample.load), controller.engine.now)

    def _holders(self, places: Iterable[tuple[str, int]]) -> set[int]:
        return {
            job
            for node, number in places
            for job in self._runs.on_node.get(node, ())
            if any(number in part.gpus and part.node == node for part in self._runs[job].parts)
        }

    def _held_cards(self, sample: Sample, nodes: set[str]) -> "_Cards":
        cards: dict[tuple[str, int], tuple[CardSample, bool]] = {}
        for card in sample.cards:
            alone = len(self._holders(card.places)) == 1
            cards |= {place: (card, alone) for place in card.places if place[0] in nodes}
        return cards

    def _note_job(
        self,
        run: Run,
        nodes: set[str],
        steps: list[StepSample],
        cards: "_Cards",
        owners: Mapping[int, Owner],
        longest: float,
    ) -> None:
        controller, now = self._controller, time.monotonic()
        seen = self._jobs[run.job] = self._seen(run) or _Seen(run.attempt)
        seen.at, before = controller.now, dict(seen.nodes)
        parts = [part for part in run.parts if part.node in nodes]
        fresh = {part.node: _OnNode(now) for part in parts}
        seen.nodes |= fresh
        earlier = seen.tasks
        seen.tasks = {key: tasks for key, tasks in earlier.items() if key[1] not in fresh}
        for step in steps:
            if here := fresh.get(step.node):
                here.cpus += sum(task.busy for task in step.tasks)
                here.memory += sum(task.memory for task in step.tasks)
                key = step.step, step.node
                seen.tasks[key] = _with_peaks(earlier.get(key, {}), step.tasks)
        job = controller.engine.jobs.get(run.job)
        user = job.user if job else ""
        for part in (part for part in parts if part.gpus):
            shares = fresh[part.node].gpus
            for number in part.gpus:
                if held := cards.get((part.node, number)):
                    shares[number] = share_of(run.job, user, held[0], owners, alone=held[1])
            if job and job.state == "RUNNING" and len(shares) == len(part.gpus):
                last = before.get(part.node)
                span = now - last.at if last else max(job.elapsed(seen.at), 1)
                _account(run, part, shares, min(span, longest), seen.at)
                if seen.at >= seen.saved_at + SAVE_INTERVAL:
                    seen.saved_at = seen.at
                    self._runs.changed(run)


_Cards = Mapping[tuple[str, int], tuple[CardSample, bool]]
"""By node and number, each with whether just one job holds it."""
_PEAKS = ("cpu_time", "memory", "virtual", "faults", "read", "written")


def _with_peaks(earlier: dict[int, TaskSample], tasks: list[TaskSample]) -> dict[int, TaskSample]:
    """A task that has ended keeps its figures."""
    merged: dict[int, TaskSample] = {}
    for task in tasks:
        old = earlier.pop(task.rank, task)
        peaks = {name: max(getattr(task, name), getattr(old, name)) for name in _PEAKS}
        merged[task.rank] = task._replace(**peaks)
    return merged | {rank: task._replace(pids=[]) for rank, task in earlier.items()}


def _account(run: Run, part: Part, shares: Mapping[int, Share], span: float, now: int) -> None:
    """What no process explains goes to the newest step that has the GPU, or else to the script."""
    node = part.node
    having = [
        (step, own.gpus or part.gpus)
        for step in run.steps
        if node in step.waiting and not step.no_gpus
        for own in step.parts
        if own.node == node
    ]
    busy, memory = dict[int, float](), dict[int, int]()
    for number, share in shares.items():
        heir = next((step.number for step, gpus in reversed(having) if number in gpus), BATCH)
        for whose, fraction in share.by_step.items():
            key = heir if whose is None else whose
            busy[key] = busy.get(key, 0) + fraction * (share.utilization or 0)
            memory[key] = memory.get(key, 0) + share.memory_by_step[whose]
    rated = all(share.utilization is not None for share in shares.values())
    sized = all(share.memory is not None for share in shares.values())
    books = [(s.number, s.gpu_use, min(span, max(now - s.start, 1))) for s, _ in having]
    if rated:
        area, total = run.gpu_use_in_all.get(node, (0, 0))
        run.gpu_use_in_all[node] = [area + sum(busy.values()) * span, total + span]
    if part is run.parts[0]:
        books.append((BATCH, run.gpu_use, span))
    for number, use, seconds in books:
        area, total, peak = use.get(node, (0, 0, None))
        if rated:
            area, total = area + busy.get(number, 0) * seconds, total + seconds
        use[node] = [area, total, max(peak or 0, memory.get(number, 0)) if sized else peak]
