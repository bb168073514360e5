"""A forecast from a history that has running and pending jobs in it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from math import inf

from rota.api import UNLIMITED, Job, JobSpec, Partition, Site
from rota.errors import InputError, Refused
from rota.runtime import Choices, Engine, assemble, events
from rota_replay.forecast.record import LOOK_BACK, Seen
from rota_replay.forecast.starts import Forecast, closures
from rota_replay.history import History
from rota_replay.run import usable_cpus
from rota_replay.submission import Submission
from rota_replay.window import dependencies


def last_time(history: History) -> int:
    """When the snapshot was made, as nearly as its rows tell."""
    ends = (
        job.at + (job.patience or 0) if job.abandoned else _end(job) for job in history.submissions
    )
    return max(ends)


def _end(job: Submission) -> int:
    return job.at if job.recorded_start is None else job.recorded_start + job.runtime


def forecast_of(history: History, site: Site, now: int, new: Sequence[Seen] = ()) -> Forecast:
    if all(job.recorded_start is None and not job.unfinished for job in history.submissions):
        fix = "Give sacct's output, with running and pending jobs in it"
        raise InputError("", "the history records no start, so there is nothing to learn from", fix)
    cluster = site.cluster
    reserved = [event.reservation for _, event in history.events if type(event) is events.Reserve]
    capacity = {"cpu": usable_cpus(cluster), "gpu": int(cluster.nodes.gpus.sum())}
    jobs = (job for job in seen_in(history, site, now) if job.end > now - LOOK_BACK)
    return Forecast(jobs, now, capacity, closures(cluster, reserved), new)


def seen_in(history: History, site: Site, now: int) -> Iterator[Seen]:
    labels = {job.number: job.id for job in history.submissions}
    partitions, default = site.cluster.partitions, site.cluster.default_partition
    for job in history.submissions:
        if job.at > now:
            return
        if job.recorded_start is None and not job.abandoned:
            continue
        spec, own, record = job.spec, job.own or {}, job.record
        name = next(iter(spec.partitions), default.name if default else "")
        cpus = record.req.cpus if record else spec.cpus or spec.tasks or 1
        start = inf if job.recorded_start is None else job.recorded_start
        end = job.at + (job.patience or 0) if job.abandoned else start + job.runtime
        links = dependencies(job)
        yield Seen(
            job.id,
            spec.user,
            name,
            cpus,
            nodes=record.req.nodes if record else spec.nodes or 1,
            gpus=record.req.count("gpu") if record else 0,
            limit=_limit(spec, partitions.get(name)),
            submit=job.at,
            eligible=inf if own.get("hold") else own.get("begin") or job.at,
            start=start,
            end=inf if job.unfinished else end,
            held_cpus=record.alloc.cpus if record and record.alloc else cpus,
            after=tuple(labels[link.job] for link in links if link.job in labels),
            reserved=bool(own.get("reservation", spec.reservation)),
        )


def _limit(spec: JobSpec, partition: Partition | None) -> int:
    if spec.time_limit is None and partition:
        return partition.default_time or partition.max_time
    return spec.time_limit if spec.time_limit and spec.time_limit > 0 else UNLIMITED


def admitted(site: Site, spec: JobSpec, now: int) -> Job:
    """The job that the site would make of a request. Raises Refused if it could never run."""
    with closing(Choices(site)) as choices:
        engine = Engine(assemble(site, choices))
        job = engine.handle(events.Submit(spec.replace(dependencies=())), now)[0]
        if wait := engine.never_runnable(job):
            raise Refused(wait.reason, wait.detail)
    return job
