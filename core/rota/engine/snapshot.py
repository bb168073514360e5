"""The engine's state as JSON, by names and not positions, so that it outlives its slurm.conf."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from pydantic import TypeAdapter

from rota.engine.admission import MAX_PARTITIONS, tasks_like
from rota.engine.parts import Parts
from rota.engine.queued import QueuedJob
from rota.errors import Refused
from rota.model.cluster import Reservation
from rota.model.free import Free
from rota.model.job import UNFINISHED, Job
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.request import JobSpec
from rota.model.verdicts import Wait

_PLAIN = (
    *("id", "sequence", "submit", "state", "eligible", "held", "priority", "array_id"),
    *("array_task", "attempt", "billing", "start", "end", "due", "suspended_at"),
    *("suspended_for", "lent_cpus", "outcome", "requeueing", "exit_code", "signal"),
    *("cancelled_by", "grace_until", "frozen"),
)
_plain_values = attrgetter(*_PLAIN)
_shared = attrgetter(*{*_PLAIN} - {"id", "array_task"}, "spec", "drafts", "job_class")


@cache
def _specs() -> TypeAdapter[JobSpec]:
    return TypeAdapter(JobSpec)


def _dump(spec: JobSpec) -> Any:
    # Listing all of an array's tasks with each of them would take quadratic space.
    return _specs().dump_python(spec, mode="json", exclude_defaults=True, exclude={"array"})


def _load(fields: Any, saved: Mapping[str, Any], specs: dict[str, JobSpec]) -> JobSpec:
    if isinstance(fields, JobSpec):
        return fields
    if "array" in saved:
        fields = {**fields, "array": {"tasks": [0], **saved["array"]}}
    key = repr(fields)
    return specs.get(key) or specs.setdefault(key, _specs().validate_python(fields))


def save_job(parts: Parts, job: QueuedJob, as_json: bool = True) -> dict[str, Any]:
    """Unless `as_json`, its requests stay objects, which only this process can restore."""
    saved = dict(zip(_PLAIN, _plain_values(job), strict=True))
    spec = _dump(job.spec) if as_json else job.spec
    if job.drafts:
        saved["drafts"] = {rule: _dump(draft) if as_json else draft for rule, draft in job.drafts}
    if array := job.spec.array:
        saved["array"] = {"throttle": array.throttle}
    saved |= {"spec": spec, "partition": job.partition, "time_limit": job.time_limit}
    saved |= {"account": job.account, "qos": job.qos, "reason": job.wait and job.wait.reason}
    if placement := job.placement:
        if job.estimate < job.time_limit:
            saved["estimate"] = job.estimate
        names = parts.state.cluster.nodes.names
        saved["placement"] = {
            "nodes": [names[node] for node in placement.nodes],
            "cpus": list(placement.cpus),
            "tasks": list(placement.tasks),
            "memory": list(placement.memory),
            "gres": [dict(gres) for gres in placement.gres],
            "partitions": list(placement.partitions),
            "shared": placement.shared,
            "held": list(placement.held_cpus),
        }
        if placement.devices:
            saved["placement"]["devices"] = [list(map(list, d.items())) for d in placement.devices]
    return saved


def save_jobs(parts: Parts, jobs: Iterable[QueuedJob], as_json: bool) -> Iterator[dict[str, Any]]:
    def likeness(job: QueuedJob) -> object:
        waits = job.array_id is not None and job.state == "PENDING"
        return (_shared(job), job.wait and job.wait.reason) if waits else job.id

    for _, group in groupby(jobs, likeness):
        saved = save_job(parts, next(group), as_json)
        if alike := {task.id: task.array_task for task in group}:  # noqa: B031
            saved["alike"] = alike
        yield saved


def save(parts: Parts) -> dict[str, Any]:
    state, dependencies = parts.state, parts.dependencies
    awaited = {d.job for d in dependencies.conditions() if d.job and d.delay}
    starts = dependencies.starts
    return {
        "next_id": state.next_id,
        "sequence": state.sequence,
        "nodes": {name: list(change) for name, change in state.availability.changed.items()},
        "reservations": list(map(dataclasses.asdict, state.availability.reservations.values())),
        "reserving": sorted(state.reserving),
        "failed": [list(target) for target in dependencies.failed],
        "forgotten_up_to": dependencies.forgotten_up_to,
        "starts": [[job, starts[job]] for job in sorted(awaited & starts.keys())],
    }


def restore(
    parts: Parts,
    saved: Mapping[str, Any] | None,
    jobs: Iterable[Mapping[str, Any]],
    into: Mapping[int, Job],
    restore_policies: Callable[[list[QueuedJob]], None],
) -> None:
    """`restore_policies` is given the unfinished jobs before any policy is asked to admit them."""
    state, lifecycle = parts.state, parts.lifecycle
    if saved:
        _restore_cluster(parts, saved)
        state.reserving.update(saved.get("reserving", ()))
    specs: dict[str, JobSpec] = {}
    restored, starts = list[QueuedJob](), parts.dependencies.starts
    for old in jobs:
        state.next_id = max(state.next_id, max((old["id"], *old.get("alike", ()))) + 1)
        state.sequence = max(state.sequence, old["sequence"])
        if old["state"] in UNFINISHED:
            restored.append(job := _job(parts, old, specs))
            restored += tasks_like(job, old["alike"]) if "alike" in old else ()
            continue
        if old["start"] is not None:
            number = old["array_id"] or old["id"]
            starts[number] = max(starts.get(number, 0), old["start"])
        if old["state"] != "COMPLETED":
            parts.dependencies.note_failure(old["id"], old["array_id"], old["array_task"])

    restored.sort(key=attrgetter("ordinal"))
    for position, job in enumerate(restored if into else ()):
        if isinstance(kept := into.get(job.id), QueuedJob):
            for field in dataclasses.fields(QueuedJob):
                setattr(kept, field.name, getattr(job, field.name))
            restored[position] = kept
    _assign_gpus(state.free, restored)
    restore_policies(restored)
    unjudged = [job for job in restored if job.state == "PENDING" and not job.never_runnable]
    # As at their submission, policies are asked once for the tasks of an array.
    for _, (first, *rest) in groupby(unjudged, attrgetter("sequence", "spec")):
        parts.admission.validate(first, "review")
        for task in rest if first.never_runnable or first.others else ():
            for row, model in zip((task, *task.others), (first, *first.others), strict=True):
                row.never_runnable = model.never_runnable
    for job in restored:
        lifecycle.accept(job)
        if job.placement:
            state.allocations.take(job)
            state.to_review.append(job.id)
            if job.suspended_at is None:
                lifecycle.charge(job, "start")
    state.queue.reserve(len(restored))
    for job in restored:
        if job.state == "PENDING":
            lifecycle.enqueue(job)
    state.caches.invalidate_fits()


def _assign_gpus(free: Free, jobs: list[QueuedJob]) -> None:
    """Choose GPUs for jobs that began before their nodes had shards, whole ones first."""
    if not free._split:
        return
    view, placed = free.imagine(), [(job, job.placement) for job in jobs if job.placement]
    placed.sort(key=lambda pair: (not any(pair[1].devices), not pair[0].shape.gpus))
    for job, placement in placed:
        job.placement = view._tied(placement)
        view._add(job.placement, (), -1)


def _restore_cluster(parts: Parts, saved: Mapping[str, Any]) -> None:
    state, known = parts.state, parts.state.cluster.nodes.index_of
    state.next_id, state.sequence = max(state.next_id, saved["next_id"]), saved["sequence"]
    for name, (node_state, reason) in saved["nodes"].items():
        if name in known:
            state.availability.set_state(NodeSet.of((known[name],)), node_state, reason)
    for fields in saved["reservations"]:
        fields = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
        fields["nodes"] = tuple(name for name in fields["nodes"] if name in known)
        state.availability.reserve(Reservation(**fields))
        state.set_timer(fields["end"])
    parts.dependencies.remember((job, task) for job, task in saved["failed"])
    parts.dependencies.forgotten_up_to = saved["forgotten_up_to"]
    parts.dependencies.starts = dict(saved.get("starts", ()))


def load_job(parts: Parts, saved: Mapping[str, Any]) -> QueuedJob:
    job = _job(parts, saved, {})
    job.account, job.qos, job.others = saved["account"], saved["qos"], ()
    job.wait = Wait(saved["reason"]) if saved["reason"] else None
    return job


def _job(parts: Parts, saved: Mapping[str, Any], specs: dict[str, JobSpec]) -> QueuedJob:
    admission, spec = parts.admission, _load(saved["spec"], saved, specs)
    running = "placement" in saved
    refusal = None
    try:
        qos = spec.qos and saved["qos"]
        placed = spec.replace(partition=saved["partition"], qos=qos) if running else spec
        classes = admission.classes(placed, accepted=True)
    except Refused as error:
        classes, refusal = [admission.unconfigured_class(spec, saved["partition"])], error

    job = admission.new_job(saved["id"], spec, classes[:1], saved["sequence"])
    for name in _PLAIN:
        setattr(job, name, saved[name])
    if "drafts" in saved:
        job.drafts = tuple((k, _load(v, saved, specs)) for k, v in saved["drafts"].items())
    job.ordinal += (job.array_task or 0) * MAX_PARTITIONS
    if running:
        job.time_limit, job.account, job.qos = saved["time_limit"], saved["account"], saved["qos"]
        job.estimate = (parts.estimates.hooks and saved.get("estimate")) or job.time_limit
        accounts = parts.state.assembly.site.accounts
        job.association = accounts.row(job.account, job.user, job.partition)
        job.wait = Wait(saved["reason"]) if saved["reason"] else None
        job.placement = _placement(parts, saved["placement"], job.spec.reservation)
    elif refusal:
        admission.mark_unconfigured(job, refusal)
    elif classes[1:]:
        admission.set_request(job, spec, classes)
    return job


def _placement(parts: Parts, saved: Mapping[str, Any], reservation: str | None) -> Placement:
    """A running job's placement, less the nodes and GRES that are no longer configured."""
    nodes = parts.state.cluster.nodes
    kept = sorted(
        (nodes.index_of[name], position)
        for position, name in enumerate(saved["nodes"])
        if name in nodes.index_of
    )

    def column(name: str) -> tuple[Any, ...]:
        return tuple(saved[name][position] for _, position in kept) if saved.get(name) else ()

    gres = tuple(
        {name: count for name, count in held.items() if name in nodes[node].gres}
        for (node, _), held in zip(kept, column("gres"), strict=False)
    )
    return Placement(
        tuple(node for node, _ in kept),
        *(column("cpus"), column("tasks"), column("memory"), gres, column("partitions")),
        shared=saved["shared"],
        held_cpus=column("held"),
        devices=tuple(map(dict, column("devices"))),
        reservation=reservation,
    )
