"""scontrol listpids and pidinfo: the processes of jobs on the caller's host."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rota.api import UNLIMITED, Job
from rota.notation import compress_hostlist
from rota_commands.common.output import write, write_json
from rota_commands.common.schema import number
from rota_commands.common.time_format import TimeFormat
from rota_commands.common.words import refusal
from rota_commands.scontrol.request import Invocation
from rota_live.view import ControllerView, Failure

_YEAR = 365 * 86400
"""Slurm's end for a job with no time limit."""


class Process(NamedTuple):
    pid: int
    job: Job
    step: str
    local: int | None
    rank: int | None
    """Only a task's own process has these."""


def _processes(
    controller: ControllerView, jobs: Iterable[Job], nodes: set[str]
) -> Iterator[Process]:
    for job in jobs:
        for step in controller.jobs.steps(job) if job.start is not None else ():
            tasks = controller.usage.tasks(job, step.step) if step.end is None else ()
            found = [
                Process(pid, job, step.step, *((t.local, t.rank) if pid == t.pid else (None, None)))
                for t in tasks
                if t.node in nodes
                for pid in t.pids
            ]
            yield from sorted(found, key=lambda process: process.rank is None)


async def _sampled(request: Invocation, named: str = "") -> set[str]:
    """The node that is named, or else the caller's, once it has looked at its processes."""
    controller = request.controller
    nodes = [named] if named else controller.usage.own_nodes
    nodes = nodes or [request.call.env.get("SLURMD_NODENAME", "")]
    if nodes[0] not in controller.site.cluster.nodes.index_of:
        raise refusal(f"{named or request.call.caller.host} is no node of this cluster")
    silent = await controller.usage.refresh(nodes)
    if len(silent) == len(nodes):
        raise Failure(f"no answer from {compress_hostlist(nodes)}")
    return set(nodes)


async def list_pids(request: Invocation) -> None:
    text, node = [*request.words, "", ""][:2]
    label, _, step = text.partition(".")
    controller, call = request.controller, request.call
    nodes = await _sampled(request, node)
    try:
        jobs = controller.jobs if label in ("", "*") else controller.jobs.find(label)
    except ValueError:
        raise refusal(f'"{text}" does not look like a jobid') from None
    found = [p for p in _processes(controller, jobs, nodes) if step in ("", p.step)]
    if not found:
        where = f"on node {compress_hostlist(sorted(nodes))}."
        if step:
            raise refusal(f"StepId={text} does not exist {where}")
        of_job = f" for job {label}" * (label not in ("", "*"))
        raise refusal(f"There are no steps{of_job} {where}")
    if "json" in request.flags:
        rows = (
            {"pid": p.pid, "job_id": p.job.id, "step_id": p.step}
            | {"local_task_id": number(p.local), "global_task_id": number(p.rank)}
            for p in found
        )
        return await write_json(call, pids=rows)
    call.out("PID      JOBID    STEPID   LOCALID GLOBALID\n")
    lines = (
        f"{p.pid:<8} {p.job.id:<8} {p.step:<8} {_task(p.local):<7} {_task(p.rank):<8} \n"
        for p in found
    )
    await write(call, lines)


def _task(number: int | None) -> str:
    return "-" if number is None else str(number)


async def pid_info(request: Invocation) -> None:
    controller, nodes = request.controller, await _sampled(request)
    for process in _processes(controller, controller.jobs, nodes):
        if str(process.pid) == request.words[0]:
            job, now = process.job, controller.now
            limit = _YEAR if job.time_limit >= UNLIMITED else job.time_limit
            left = max(limit - job.elapsed(now), 0)
            end = TimeFormat(request.call, now).ctime(now + left)
            request.call.out(f"Slurm JobId={job.id}.{process.step} ends at {end}\n")
            return request.call.out(f"Job remaining time is {left} seconds\n")
    raise refusal("Failed to locate job for requested pid")
