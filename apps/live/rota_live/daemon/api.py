"""What the Python client and the pytest fixture call: an operation, and its arguments as JSON."""

import asyncio
import inspect
import json
import os
from collections import Counter
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError, validate_call

from rota.api import Job, JobRecord, JobSpec
from rota.errors import Refused
from rota.runtime import events
from rota_live.calls.call import Call, Failure, encode
from rota_live.calls.identity import limits_of
from rota_live.controller import Controller, submissions
from rota_live.controller.dialogue import Dialogue
from rota_live.daemon.overview import overview
from rota_live.running.health import NOT_RESPONDING
from rota_live.stored.journal import as_json
from rota_live.stored.submission import Details, Payload
from rota_live.view import ControllerView
from rota_live.view.search import present_records
from rota_slurm.sbatch import OptionError, parse_request

MOST_REQUESTS = 20

Rows = list[dict[str, Any]]


def _text(value: str) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("it must be text, without a NUL")
    try:
        encode(value)
    except UnicodeEncodeError:
        raise ValueError("it holds half of a surrogate pair") from None
    return value


Text = Annotated[Any, AfterValidator(_text)]
"""pydantic's own `str` would turn down bytes that are not UTF-8, which environments may hold."""
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


async def run(call: Call, controller: Controller) -> None:
    try:
        name, text = call.args
        operation, arguments = OPERATIONS[name], json.loads(text)
    except (ValueError, KeyError, RecursionError):
        raise Failure(f"the operations are {', '.join(OPERATIONS)}, each with JSON") from None
    answer: dict[str, Any]
    operations = Operations(call, controller)
    try:
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be an object")
        result = operation(operations, **arguments)
        answer = {"result": await result if inspect.isawaitable(result) else result}
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        answer = {"refused": ["Invalid request", f"{place}: {first['msg']}".lstrip(": ")]}
    except ValueError as error:
        answer = {"refused": [str(error)]}
    except Refused as refusal:
        answer = {"refused": [refusal.message, refusal.detail]}
    except TimeoutError:
        answer = {"timeout": _timeout_message(operations.view, arguments["job"])}
    if told := operations.dialogue.lines():
        answer["told"] = told
    call.out(json.dumps(answer))


def _is_past(attempt: int, job: Job) -> bool:
    return job.attempt > attempt


def _timeout_message(view: ControllerView, text: str) -> str:
    states = (
        f"{job.label} is still {job.state}"
        + (f" ({view.queue.wait_of(job).reason})" if job.state == "PENDING" else "")
        for job in view.jobs.find(text)
        if not job.finished
    )
    return f"job {next(states, text)}"


class Operations:
    def __init__(self, call: Call, controller: Controller) -> None:
        self.call, self.controller = call, controller
        self.view = ControllerView(controller, call.caller)
        self.dialogue = Dialogue("python")

    def status(self) -> dict[str, Any]:
        controller = self.controller
        full = not controller.journal.has_room(0)
        problems = [
            controller.committer.stalled or (full and "the disk is full, so new jobs are refused"),
            controller.dispatch_problem,
            *map(str, controller.watchdog.disabled),
            controller.accounting.problem
            and f"{controller.accounting.backlog} records wait for the accounting storage:"
            f" {controller.accounting.problem}",
        ]
        return {
            "running": True,
            "home": str(controller.home.path),
            "pid": os.getpid(),
            "started": controller.started_at,
            "cluster": controller.site.cluster.name,
            "conf": controller.sources.conf,
            "nodes": len(controller.site.cluster.nodes),
            "jobs": Counter(job.state for job in controller.engine.jobs.values()),
            "enforced": controller.runner.enforcement(),
            "unstored": controller.accounting.backlog,
            "problems": list(filter(None, problems)),
        }

    def submit(
        self,
        spec: dict[str, Any],
        script: Text,
        directory: Text,
        stdout: Text | None,
        stderr: Text | None,
        environment: dict[Text, Text],
    ) -> int:
        caller = self.call.caller
        request = JobSpec(**{"name": "python", **spec, "user": caller.user, "type": "batch"})
        # These become variables of the job, and of the site's prolog.
        if "\0" in f"{request.account}{request.qos}":
            raise ValueError("an account or a QOS cannot hold a NUL")
        details, payload = self._details(directory, stdout, stderr), Payload(script, environment)
        jobs = submissions.submit(self.controller, caller, request, details, payload, self.dialogue)
        job = jobs[0]
        return job.array_id or job.id

    async def jobs(self, job: str | None) -> Rows:
        if job is not None:
            return self._found(await self.view.accounting.records(job))
        jobs = self.view.queue.jobs
        return [self._row(present_records(self.controller, each)[0]) for each in jobs]

    async def wait(self, job: str, timeout: Seconds | None) -> Rows:
        async with asyncio.timeout(timeout):
            return self._found(await self.view.accounting.final_records(job))

    async def wait_for_start(self, job: str, timeout: Seconds | None) -> Rows:
        async with asyncio.timeout(timeout):
            for number in [each.id for each in self.view.jobs.find(job)]:
                if self.controller.job(number):  # else it has ended, and been forgotten, meanwhile
                    await self.controller.until(number, lambda each: each.state != "PENDING")
        return self._found(await self.view.accounting.records(job))

    async def cancel(self, job: str) -> None:
        if not (jobs := self.view.jobs.find(job)):
            self._found(await self.view.accounting.records(job))
        for each in jobs:
            if not each.finished:
                self.view.jobs.cancel(each)

    async def forecast(self, requests: list[Text]) -> list[tuple[Any, ...]]:
        """Of the jobs that these sbatch options would make or, with none, of those that wait."""
        view, caller = self.view, self.call.caller
        if not requests:
            starts = await view.forecast.starts()
            return [(job.label, *starts[job.id][1:]) for job in view.queue.jobs if job.id in starts]
        if len(requests) > MOST_REQUESTS:
            raise ValueError(f"at most {MOST_REQUESTS} jobs can be compared at once")
        found = []
        for request in requests:
            try:
                spec = parse_request(request, user=caller.user, now=view.now)
                start = await view.forecast.would_start(spec, self._details(self.call.cwd))
            except (OptionError, Refused) as refusal:
                raise Refused(f"--job {request!r}", str(refusal)) from None
            found.append((request, *start[1:]))
        return found

    async def top(self) -> dict[str, Any]:
        return await overview(self.view, self.call.caller.user)

    def query(self, name: Any, args: Any) -> Any:
        return self.view.ask(name, args)

    def force(
        self, job: str, outcome: Literal["TIMEOUT", "PREEMPTED"], requeue: bool = False
    ) -> None:
        for each in self._running(job):
            event = (
                events.Requeue(each.id, outcome=outcome)
                if requeue
                else events.Stop(each.id, outcome)
            )
            self.controller.handle(event)
            self.controller.audit_log.note_job(self.call.caller, f"forced {outcome} on", each)

    async def set_nodes(self, nodes: tuple[str, ...], state: Literal["UP", "DOWN"]) -> None:
        """Returns once nodes that go down are rid of their jobs."""
        controller, reason = self.controller, NOT_RESPONDING if state == "DOWN" else ""
        self.view.nodes.set_state(nodes, state, reason)
        if state == "DOWN":
            lost = [run for run, _ in controller.runner.runs.on_nodes(nodes)]
            self.view.nodes.end_jobs_on(nodes)
            for run in lost:
                await controller.until(run.job, partial(_is_past, run.attempt))

    def shut_down(self, kill_jobs: bool) -> None:
        self.view.shut_down(kill_jobs=kill_jobs)

    def _details(
        self, directory: str, stdout: str | None = None, stderr: str | None = None
    ) -> Details:
        caller = self.call.caller
        return Details(
            uid=caller.uid,
            gid=caller.gid,
            group=caller.group,
            work_dir=directory,
            submit_dir=self.call.cwd,
            submit_host=caller.host,
            stdout=stdout,
            stderr=stderr,
            umask=self.call.umask,
            limits=limits_of(caller, self.controller.site),
        )

    def _found(self, records: list[JobRecord]) -> Rows:
        if not records:
            raise Refused("Invalid job id specified")
        return list(map(self._row, records))

    def _row(self, record: JobRecord) -> dict[str, Any]:
        row = as_json(record)
        if record.uid != self.call.caller.uid and not self.view.is_operator:
            row.pop("submit_line", None)  # It holds the text of --wrap and --export.
        return row

    def _running(self, text: str) -> list[Job]:
        self.view.require_admin()
        running = [job for job in self.controller.find(text) if job.state == "RUNNING"]
        if not running:
            raise Refused("Job is not running", f"job {text} must have started")
        return running


OPERATIONS = {name: validate_call(op) for name, op in vars(Operations).items() if name[0] != "_"}
