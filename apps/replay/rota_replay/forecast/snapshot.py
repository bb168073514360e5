"""A forecast from a history that has running and pending jobs in it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from math import inf

from rota.api import UNLIMITED, Job, JobSpec, Partition, Reservation, Site
from rota.errors import InputError, Refused
from rota.runtime import Choices, Engine, assemble, events
from rota_replay.bookings import reservation_events
from rota_replay.forecast.record import LOOK_BACK, Seen
from rota_replay.forecast.starts import Forecast, closures
from rota_replay.history import History
from rota_replay.run import usable_nodes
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
    away = {name for o in history.outages if o.start <= now < o.end for name in o.nodes}
    up = [node for node in usable_nodes(cluster) if cluster.nodes[node].name not in away]
    capacity = {"cpu": int(cluster.nodes.cpus[up].sum()), "gpu": int(cluster.nodes.gpus[up].sum())}
    jobs = (job for job in seen_in(history, site, now) if job.end > now - LOOK_BACK)
    reserved = reservations_at(history, site, now)
    return Forecast(jobs, now, capacity, closures(cluster, reserved), new, reserved)


def reservations_at(history: History, site: Site, now: int) -> list[Reservation]:
    """Those that have not ended. One that is listed counts, since Slurm lists none unmade."""
    timed = *history.events, *reservation_events(history.bookings, site.cluster, now)
    found = (event.reservation for _, event in timed if type(event) is events.Reserve)
    return [reservation for reservation in found if reservation.end > now]


def seen_in(history: History, site: Site, now: int) -> Iterator[Seen]:
    labels = {job.number: job.id for job in history.submissions}
    partitions, default = site.cluster.partitions, site.cluster.default_partition
    # Only a job that still waited at the export has a priority from before its start.
    queued = [job for job in history.submissions if job.at <= now < _left_queue(job)]
    ranked = all(job.unfinished and job.abandoned for job in queued)
    # sacct gives no Eligible time to a job that waits for its reservation, as to a held one.
    coming = {each.name for each in reservations_at(history, site, now) if each.start > now}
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
        links, reservation = dependencies(job), own.get("reservation", spec.reservation)
        held = own.get("hold") and reservation not in coming
        yield Seen(
            job.id,
            spec.user,
            name,
            cpus,
            nodes=record.req.nodes if record else spec.nodes or 1,
            gpus=record.req.count("gpu") if record else 0,
            limit=_limit(spec, partitions.get(name)),
            submit=job.at,
            eligible=inf if held else own.get("begin") or job.at,
            start=start,
            end=inf if job.unfinished else end,
            held_cpus=record.alloc.cpus if record and record.alloc else cpus,
            after=tuple(labels[link.job] for link in links if link.job in labels),
            priority=(job.recorded_priority or 0) * ranked,
            reservation=reservation,
        )


def _left_queue(job: Submission) -> float:
    if job.abandoned:
        return inf if job.unfinished else job.at + (job.patience or 0)
    return job.recorded_start or job.at


def _limit(spec: JobSpec, partition: Partition | None) -> int:
    if spec.time_limit is None and partition:
        return partition.default_time or partition.max_time
    return spec.time_limit if spec.time_limit and spec.time_limit > 0 else UNLIMITED


def admitted(history: History, site: Site, spec: JobSpec, now: int) -> Job:
    """The job that the site would make of a request. Raises Refused if it could never run."""
    with closing(Choices(site)) as choices:
        engine = Engine(assemble(site, choices))
        for reservation in reservations_at(history, site, now):
            if reservation.name == spec.reservation:
                engine.handle(events.Reserve(reservation), now)
        job = engine.handle(events.Submit(spec.replace(dependencies=())), now)[0]
        if wait := engine.never_runnable(job):
            raise Refused(wait.reason, wait.detail)
    return job
