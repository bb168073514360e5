"""One srun or salloc, from its call to the end of its command. It outlasts a restart."""

import asyncio
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from rota.api import Job, JobSpec
from rota.errors import Refused
from rota_live.calls.call import Call, Failure
from rota_live.controller import Controller, submissions
from rota_live.controller.dialogue import Dialogue
from rota_live.interactive import messages, step_layout
from rota_live.interactive.gpu_binding import binding_of, bound
from rota_live.interactive.step_plan import StepPlan
from rota_live.running import variables
from rota_live.running.clients import new_secret
from rota_live.running.runs import CAUSES
from rota_live.running.state import Part, Run, Step
from rota_live.stored.submission import Details
from rota_live.thin.session import STARTED
from rota_node import cards
from rota_node.gpus import VisibleDevices
from rota_node.job_path import for_login_shells
from rota_slurm.printing import masked
from rota_slurm.sbatch import RunOptions, Submission

_REJOIN = "--rejoin="
"""Goes before the arguments when a client calls again, after the controller has restarted."""
_OVER = "Job/step already completing or completed"


class InteractiveSession:
    """The methods from `has_nodes` on are for use while it is `attached` to a job."""

    def __init__(self, call: Call, controller: Controller) -> None:
        """Takes the marks of a client that calls again off the arguments."""
        self._call, self._controller, self._runner = call, controller, controller.runner
        args = call.args
        self.started = args[:1] == [STARTED]
        """Its command started before a restart, and must never be started again."""
        del args[: self.started]
        again = bool(args) and args[0].startswith(_REJOIN)
        secret = args.pop(0).removeprefix(_REJOIN)[:80] if again else new_secret(call.caller)
        self._again, self._token = again, f"{call.caller.uid}:{secret}"
        self._rejoin = [_REJOIN + secret, *args]
        # The client has it before anything is committed, so calling again starts nothing twice.
        call.resume_with(*self._rejoin)

    def earlier_job(self) -> int | None:
        """The job that it asked for before a restart."""
        return self._runner.clients.job_of(self._token) if self._again else None

    def has_step(self, job: int) -> bool:
        return self._step_in(job) is not None

    def _step_in(self, job: int) -> Step | None:
        steps = run.steps if (run := self._runner.runs.get(job)) else ()
        return next((step for step in steps if step.client == self._token), None)

    def require_valid_tasks(self, submission: Submission) -> None:
        """Refuse an srun whose step could not start, before it waits for a job to run it in."""
        spec, cluster = submission.spec, self._controller.site.cluster
        nodes = spec.max_nodes or spec.nodes or len(cluster.nodes)
        if (submission.run.tasks or 0) > nodes * step_layout.MAX_TASKS_ON_A_NODE:
            raise step_layout.too_many_tasks()
        if submission.run.programs and submission.run.tasks:
            submission.run.programs.commands(submission.run.tasks)

    def submit(self, spec: JobSpec, details: Details, dialogue: Dialogue | None = None) -> int:
        """Ask for a job that ends when the client goes away."""
        job = submissions.submit(
            self._controller, self._call.caller, spec, details, None, dialogue
        )[0]
        self._runner.runs.add(Run(job=job.id, attempt=job.attempt, client=self._token))
        return job.id

    @contextmanager
    def attached(self, job: int) -> Iterator[None]:
        with self._runner.clients.connected(self._token, job, self._call.caller.cut_off) as client:
            self._client = client
            yield

    @property
    def _run(self) -> Run:
        return self._runner.runs[self._client.job]

    def has_nodes(self, job: Job) -> bool:
        return job.start is not None and bool(self._run.parts)

    def detach(self) -> None:
        """Let the job outlive the client, as `salloc --no-shell` does."""
        self._run.client = ""
        self._runner.runs.changed(self._run)

    def _hand_over(self, module: str, setup: dict[str, Any]) -> None:
        self._call.hand_over(module)
        messages.send(self._call, {**setup, "rejoin": self._rejoin})

    async def run_command(self, job: Job, options: RunOptions) -> str | None:
        """Have the client run salloc's command, and give the state in which the job ends."""
        call, runner, run = self._call, self._runner, self._run
        shown, hiding = await self._gpu_variables(run.parts[0])
        if runner.link.one_host:
            shown |= for_login_shells(call.env, str(self._controller.home.path), interactive=True)
        setup = {
            "job": job.id,
            "command": options.command,
            "directory": options.chdir,
            "variables": run.variables | runner.launches.job_variables(job, run) | shown,
            "stale": [*filter(variables.describes_a_job, call.env), *hiding],
            "kill": options.kill_command,
            "quiet": options.quiet,
        }
        self._hand_over("salloc", setup)

        def relinquish(message: dict[str, Any]) -> None:
            code = max(min(int(message["exit"]), 255), -64)
            state = "FAILED" if code else "COMPLETED"
            if run.waiting:
                runner.runs.finish(run, state, max(code, 0), max(-code, 0))

        async with messages.listening(call, self._client, relinquish) as wait:
            while run.waiting:
                await wait()
        return run.verdict[0] if run.verdict else None

    async def _gpu_variables(self, head: Part) -> tuple[dict[str, str], Sequence[str]]:
        """Those to set and to remove. On one host the command runs beside others' jobs."""
        declared = self._runner.launches.node_gpus([head.node])
        if not (declared and self._runner.link.one_host):
            return {}, ()
        shown = VisibleDevices(declared[head.node], await asyncio.to_thread(cards.find))
        known = variables.of_gpus(head.gpus)
        shown.rewrite(known)
        return known, shown.stale

    async def create_step(
        self, submission: Submission, submit_line: str, on_busy: Callable[[], None]
    ) -> None:
        """Wait for room in the job. `on_busy` is called if other steps are in the way."""
        self._controller.require_writable()
        parts, run = await self._room_for_step(submission, on_busy), self._run
        of_job = {part.node: part.gpus for part in run.parts}
        for part in () if submission.run.no_gpus else parts:
            bound(binding_of(submission), part.gpus or of_job[part.node], part.tasks)
        if submission.run.programs:
            submission.run.programs.commands(sum(part.tasks for part in parts))
        step = Step(
            number=run.next_step,
            name=submission.spec.name,
            start=self._controller.now,
            parts=parts,
            client=self._token,
            overlap=submission.run.overlap,
            no_gpus=submission.run.no_gpus,
            submit_line=submit_line,
        )
        self._runner.job_steps.add(run, step)

    async def _room_for_step(
        self, submission: Submission, on_busy: Callable[[], None]
    ) -> list[Part]:
        request = step_layout.request_of(submission, self._runner.launches.gpus_on)
        while True:
            job, run = self._require_running()
            if run.client == self._token:
                return step_layout.whole_job(run, request)
            usable = partial(self._runner.launches.usable_cpus, job)
            if job.suspended_at is None and (parts := step_layout.lay_out(run, request, usable)):
                return parts
            on_busy()
            await self._call.flush()
            await self._client.wait()

    def _require_running(self) -> tuple[Job, Run]:
        job = self._controller.engine.jobs.get(self._client.job)
        run = self._runner.run_of(job) if job else None
        if job and job.state == "PENDING":
            raise Refused("Job is pending execution")
        if not job or not run or run.verdict or not run.waiting:
            raise Refused(_OVER, self._run.problem if run else "")
        # A job that is being preempted may use its grace time to save its work.
        if run.kill_at is not None and run.kill_at <= self._controller.now:
            raise Refused(_OVER)
        if run.next_step >= self._runner.launches.settings.max_step_count:
            raise Refused("Step limit reached for this job", "see MaxStepCount")
        return job, run

    async def run_step(self, submission: Submission) -> int:
        """Launch its step, pass frames between its tasks and the client, and give srun's status."""
        call, client, runner, run = self._call, self._client, self._runner, self._run
        job, step = self._controller.job(run.job), self._step_in(run.job)
        if job is None or step is None:
            raise Failure(_OVER)
        plan = StepPlan(call, submission, runner, job, run, step)
        client.step = step.number
        self._hand_over("srun", plan.setup())
        order = None

        def handle(message: dict[str, Any]) -> None:
            nonlocal order
            if not step.waiting:
                return
            if "size" in message:  # The client is ready. After a break, others may come first.
                order = plan.order(_window(message["size"]))
                client.news.set()
            elif "frame" in message:
                nodes = list(set(message.get("nodes", step.waiting)).intersection(step.waiting))
                address, frame = run.address(nodes), dict(message["frame"])
                if nodes:
                    runner.link.send_now(
                        {"kind": "stream", **address, "step": step.number, "frame": frame}
                    )
            elif "signal" in message:
                runner.signal(job, signal.Signals(message["signal"]), step.number)
            else:
                runner.job_steps.kill(run, step, at_once=bool(message["abort"]))

        async with messages.listening(call, client, handle) as wait:
            while True:
                if order and client.after_break and step.waiting:
                    client.after_break = False
                    runner.link.send({**order, "nodes": list(step.waiting)})
                    messages.send(call, {"again": True})
                for frame in client.take_frames():
                    messages.send(call, frame)
                if not step.waiting:
                    break
                await wait()
        if run.client == self._token:  # The job leaves the queue first, unless its epilog is slow.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._controller.until(run.job, lambda _: False), 1)
        return _exit_status(call, run, step)


def _window(size: Any) -> list[int]:
    valid = isinstance(size, list) and [type(n) is int and 0 <= n < 2**16 for n in size]
    return list(size) if valid == [True, True] else [24, 80]


def _exit_status(call: Call, run: Run, step: Step) -> int:
    outcome = step.outcome
    if outcome and outcome["state"] == "OUT_OF_MEMORY":
        call.err(f"srun: error: {step.peak_node}: Out Of Memory\n")
        return 1
    status = outcome and max(outcome["exit_code"], outcome["signal"] and 128 + outcome["signal"])
    if (run.verdict and run.verdict[0] == "NODE_FAIL") or run.cause == CAUSES["NODE_FAIL"]:
        call.err(f"srun: error: Node failure. {masked(run.problem)}\n")
        return status or 1
    return 1 if status is None else status
