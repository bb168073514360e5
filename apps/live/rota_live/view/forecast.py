"""When jobs are likely to start, learnt from the cluster's own recent records."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import dataclass, field
from math import inf
from weakref import WeakKeyDictionary

from rota.api import UNLIMITED, Job, JobQuery, JobRecord, JobSpec, NodeSet
from rota_live.controller import Controller, submissions
from rota_live.stored.submission import Details
from rota_live.view.search import search
from rota_live.view.subject import Subject
from rota_replay.forecast.record import LOOK_BACK, Seen
from rota_replay.forecast.starts import Forecast, Start, as_new, closures

_MOST_FINISHED = 50_000
"""Of a fortnight's jobs, the latest that are learnt from."""
_FRESH = 10
"""Seconds for which one forecast serves every caller, unless a job has come or gone."""
_MAX_DUTY, _LONGEST_REST = 0.03, 120
"""The share of the time that callers who ask again and again may have spent on forecasts."""


@dataclass
class _Memory:
    """So that storage is read once, and many callers cost no more than one."""

    finished: dict[tuple[int, int], Seen] = field(default_factory=dict)
    read_at: int = 0
    starts: dict[int, Start] = field(default_factory=dict)
    made_at: int = 0
    rest_until: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


_memories: WeakKeyDictionary[Controller, _Memory] = WeakKeyDictionary()


class ForecastView(Subject):
    """The work is done on a thread, so scheduling goes on."""

    async def starts(self, *, polling: bool = False) -> dict[int, Start]:
        """By job id, of the jobs that the caller may see.

        With `polling`, a costly forecast serves for longer, and so may lack the newest jobs.
        """
        controller = self._controller
        memory = _memories.setdefault(controller, _Memory())
        async with memory.lock:
            pending = {job.id for job in controller.engine.jobs.values() if job.state == "PENDING"}
            held = {job_id for job_id in pending if controller.engine.jobs[job_id].held}
            untimed = {job_id for job_id, start in memory.starts.items() if start.start is None}
            stale = controller.now >= memory.made_at + _FRESH
            outdated = stale or pending != memory.starts.keys() or held != untimed
            if pending and outdated and not (polling and time.monotonic() < memory.rest_until):
                memory.made_at, began = controller.now, time.process_time()
                forecast = await self._forecast(memory)
                starts = await asyncio.to_thread(forecast.of_pending)
                memory.starts = {int(start.id): start for start in starts}
                rest = min((time.process_time() - began) / _MAX_DUTY, _LONGEST_REST)
                memory.rest_until = time.monotonic() + rest
            shown = filter(self._privacy.shows_job, controller.engine.jobs.values())
            waiting = (job.id for job in shown if job.state == "PENDING")
            return {n: memory.starts[n] for n in waiting if n in memory.starts}

    async def would_start(self, spec: JobSpec, details: Details) -> Start:
        """For a job that has not been submitted. Raises Refused as a submission would."""
        controller = self._controller
        memory = _memories.setdefault(controller, _Memory())
        async with memory.lock:
            job, _ = await submissions.would_start(controller, self._caller, spec, details)
            if job.start is not None:
                return Start("", job.start, job.start, job.start)
            forecast = await self._forecast(memory, as_new("", job, spec, controller.now))
            return (await asyncio.to_thread(forecast.of_new))[0]

    async def _forecast(self, memory: _Memory, *new: Seen) -> Forecast:
        controller, began = self._controller, self._controller.now
        query = JobQuery(since=max(memory.read_at, began - LOOK_BACK))
        finished = memory.finished
        async with aclosing(search(controller, 0, query, False, lambda error: None)) as pages:
            async for page in pages:
                for record in (entry.job for entry in page if entry.job.end is not None):
                    finished[record.number, record.attempt] = _of_record(record)
                while len(finished) > _MOST_FINISHED:
                    del finished[next(iter(finished))]
        memory.read_at = began
        memory.finished = {key: job for key, job in finished.items() if job.end > began - LOOK_BACK}
        engine, cluster = controller.engine, controller.site.cluster
        jobs = [*memory.finished.values(), *map(self._of_job, engine.jobs.values())]
        up = ~NodeSet.of(engine.out_of_service).mask(len(cluster.nodes))
        capacity = {
            "cpu": int(cluster.nodes.cpus[up].sum()),
            "gpu": int(cluster.nodes.gpus[up].sum()),
        }
        reserved = list(engine.reservations.values())
        known = jobs, controller.now, capacity, closures(cluster, reserved), new, reserved
        return await asyncio.to_thread(Forecast, *known)

    def _of_job(self, job: Job) -> Seen:
        engine, shape, spec = self._controller.engine, job.shape, job.spec
        asked = shape.cpus, shape.min_nodes, shape.gpus, job.time_limit
        seen = Seen(str(job.id), job.user, job.partition, *asked, job.submit, job.submit)
        if job.start is not None and job.state != "PENDING":
            return seen._replace(
                eligible=job.eligible or job.submit, start=job.start, held_cpus=job.cpus
            )
        never = job.held or engine.wait_of(job).never
        targets = (link.job for link in spec.dependencies if link.job and not job.eligible)
        return seen._replace(
            eligible=inf if never else job.eligible or max(spec.begin or 0, job.submit),
            after=tuple(
                str(t.id) for number in targets for t in self._controller.find(str(number))[-1:]
            ),
            priority=engine.priority_of(job),
            reservation=spec.reservation,
        )


def _of_record(record: JobRecord) -> Seen:
    asked = record.req_tres
    return Seen(
        f"{record.number}#{record.attempt}",
        record.user,
        record.partition,
        cpus=asked.get("cpu", record.cpus),
        nodes=asked.get("node", record.nodes),
        gpus=asked.get("gres/gpu", 0),
        limit=record.time_limit or UNLIMITED,
        submit=record.submit,
        eligible=inf if record.eligible is None else record.eligible,
        start=inf if record.start is None else record.start,
        end=record.end or inf,
        held_cpus=record.cpus,
    )
