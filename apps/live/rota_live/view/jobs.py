"""Finding, submitting and changing jobs."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Literal

from rota.api import UNLIMITED, Job, JobRecord, JobSpec, StepRecord
from rota.errors import Refused
from rota.notation import compress_hostlist
from rota.runtime import events
from rota_live.calls.rights import ADMINISTRATOR, OPERATOR, Denied
from rota_live.controller import submissions
from rota_live.controller.audit_log import differences, shown
from rota_live.controller.dialogue import Dialogue
from rota_live.running.file_patterns import output_paths
from rota_live.running.step_records import derived_exit, step_memory
from rota_live.settings import SubmissionSettings
from rota_live.stored.submission import Details, Payload
from rota_live.view.subject import Subject
from rota_live.view.top import nices_for_top
from rota_slurm.printing import masked

_PATH_OPTIONS = {"stdin": "input", "stdout": "output", "stderr": "error", "work_dir": "chdir"}


class JobsView(Subject):
    """The unfinished jobs, and those that ended within MinJobAge, that the caller may see."""

    def __iter__(self) -> Iterator[Job]:
        """The unfinished come first."""
        controller = self._controller
        jobs = chain(controller.engine.jobs.values(), controller.job_index.finished.values())
        return filter(self._privacy.shows_job, jobs)

    def get(self, number: int) -> Job | None:
        job = self._controller.job(number)
        return job if job and self._privacy.shows_job(job) else None

    def find(self, text: str) -> list[Job]:
        """The jobs meant by `7` (all of an array), `7_2` or `7_[1-3]`. Raises ValueError."""
        return list(filter(self._privacy.shows_job, self._controller.find(text)))

    def is_private(self, text: str) -> bool:
        """Whether an id means unfinished jobs that are hidden. Slurm tells that too."""
        shows = self._privacy.shows_job
        return any(not (job.finished or shows(job)) for job in self._controller.find(text))

    async def until(self, number: int, test: Callable[[Job], bool]) -> Job:
        """Wait for a job to pass a test, or to finish."""
        if self.get(number) is None:
            raise Refused("Invalid job id specified")
        return await self._controller.until(number, test)

    def details(self, job: Job) -> Details:
        return self._controller.details(job)

    def payload(self, job: Job) -> Payload:
        """The script and environment, for its owner or an operator."""
        if not self.may_read(job):
            raise Denied
        return self._controller.payload(job)

    def record(self, job: Job) -> JobRecord:
        """As accounting would have it now."""
        return self._controller.records(job)[0]

    def steps(self, job: Job) -> list[StepRecord]:
        """The batch script, the running steps and the latest that have ended."""
        return self._controller.runner.steps(job)

    def held_by_steps(self, job: Job) -> dict[str, tuple[int, int]]:
        """The CPUs and MB that srun's running steps have, by node."""
        run, held = self._controller.runner.run_of(job), dict[str, tuple[int, int]]()
        if run and not job.finished:
            whole = {part.node: part for part in run.parts}
            for part in (part for step in run.steps if step.end is None for part in step.parts):
                cpus, memory = held.get(part.node, (0, 0))
                memory += step_memory(job, part, whole[part.node])
                held[part.node] = cpus + part.cpus, min(memory, whole[part.node].memory)
        return held

    def derived_exit(self, job: Job) -> tuple[int, int]:
        """The highest exit code and signal of its steps."""
        code, signal = run.derived_exit if (run := self._controller.runner.run_of(job)) else (0, 0)
        return max((code, signal), derived_exit(self.steps(job)))

    def system_comment(self, job: Job) -> str:
        """Why its latest attempt could not be launched, or was stopped by its node."""
        return self._controller.runner.problem(job)

    def batch_host(self, job: Job) -> str | None:
        """Where it was launched first. The order of the nodes may have changed since."""
        run = self._controller.runner.run_of(job)
        return run.parts[0].node if run and run.parts and job.placement else None

    def output_paths(self, job: Job, node: str | None) -> Sequence[str]:
        """A batch script's standard input, output and error, with `node` for %N."""
        return output_paths(job, self.details(job), node)

    def is_owner(self, job: Job) -> bool:
        """A host that is not enrolled for submission speaks only for the jobs that it runs."""
        caller, run = self._caller, self._controller.runner.run_of(job)
        if caller.confined and not (run and caller.host in run.waiting):
            return False
        return self.details(job).uid == caller.uid

    def may_change(self, job: Job) -> bool:
        return self.may_read(job) or self._coordinates(job.account)

    def may_read(self, job: Job) -> bool:
        """Its script and environment, which a coordinator may not."""
        return self.is_owner(job) or self._has(OPERATOR)

    def require_owner(self, job: Job) -> None:
        """Or an operator, or a coordinator of its account."""
        if not self.may_change(job):
            raise Denied

    @property
    def max_script_size(self) -> int:
        return self._controller.site.settings(SubmissionSettings).max_script_size

    def submit(
        self, spec: JobSpec, details: Details, payload: Payload, dialogue: Dialogue | None = None
    ) -> list[Job]:
        """Submit a job, or the tasks of an array, as the caller."""
        return submissions.submit(self._controller, self._caller, spec, details, payload, dialogue)

    async def would_start(
        self,
        spec: JobSpec,
        details: Details,
        payload: Payload | None,
        dialogue: Dialogue | None = None,
    ) -> tuple[Job, int | None]:
        """For `--test-only`: the job as it would be, and when it would start."""
        return await submissions.would_start(
            self._controller, self._caller, spec, details, payload, dialogue
        )

    def cancel(self, job: Job) -> None:
        self.require_owner(job)
        self._controller.handle(events.Cancel(job.id, by=str(self._caller.uid)))
        self._log_job("cancelled", job, always=True)

    def _log_job(self, deed: str, job: Job, details: str = "", *, always: bool = False) -> None:
        """Beside what ends work, only what is done with more rights than an owner has."""
        if always or job.user != self._caller.user or self._has(OPERATOR):
            self._controller.audit_log.note_job(self._caller, deed, job, details)

    def cancel_step(self, job: Job, step: int) -> None:
        self.require_owner(job)
        self._controller.require_writable()
        if (run := self._controller.runner.run_of(job)) and (found := run.step(step)):
            self._controller.runner.job_steps.kill(run, found, at_once=True)
            self._log_job(f"cancelled step {step} of", job, always=True)

    def signal(self, job: Job, number: int, target: Literal["steps", "batch", "all"] | int) -> None:
        """A `target` that is a number is that step."""
        self.require_owner(job)
        self._controller.require_writable()
        self._controller.runner.signal(job, number, target)
        self._controller.wake()
        self._log_job(f"sent signal {number} to", job, always=True)

    def hold(self, job: Job, *, as_user: bool = False) -> None:
        """Only an operator can release an operator's hold, unless it is `as_user`."""
        self.require_owner(job)
        operator = self._has(OPERATOR)
        if operator and as_user and job.held == "admin":
            self._controller.handle(events.Release(job.id))
        self._controller.handle(
            events.Hold(job.id, "admin" if operator and not as_user else "user")
        )
        self._log_job("held", job)

    def release(self, job: Job) -> None:
        self.require_owner(job)
        if job.held == "admin":
            self._require(OPERATOR)
        if job.held and job.spec.priority and self._has(OPERATOR):
            self._rerank(job, priority=None)
        if job.held:
            self._controller.handle(events.Release(job.id))
            self._log_job("released", job)

    def top(self, jobs: Sequence[Job]) -> None:
        """Put pending jobs, in this order, ahead of their owners' like ones."""
        controller = self._controller
        if not controller.site.settings(SubmissionSettings).enable_user_top:
            self._require(OPERATOR)
        for job in jobs:
            self.require_owner(job)
            if job.state != "PENDING":
                raise Refused("Job is no longer pending execution")
            if job.held or job.spec.priority:
                raise Refused("Job is held or has a fixed priority", "release it first")
        for number, nice in nices_for_top(jobs, controller.engine.priorities()).items():
            self._rerank(controller.engine.jobs[number], nice=nice)
        for job in jobs:
            self._log_job("put on top", job)

    def _rerank(self, job: Job, **changes: int | None) -> None:
        """As in Slurm, submit rules are not asked. So what they last saw of the job stands."""
        spec, drafts = job.spec.replace(**changes), getattr(job, "drafts", ())
        self._controller.handle(events.Modify(job.id, spec, amended=True, drafts=drafts))

    def notify(self, job: Job, text: str) -> None:
        """Show a line in a batch job's error file, or at the srun or salloc that asked for it."""
        self._require(OPERATOR)
        if job.start is None or job.finished:
            raise Refused("Job is not running")
        self._controller.runner.notify(job, masked(text))
        self._controller.wake()
        self._log_job("notified", job, shown(text))

    def requeue(self, job: Job, *, hold: bool = False) -> None:
        """Await `committed` first: a job that has just ended must have had its record made."""
        self.require_owner(job)
        controller = self._controller
        if not job.finished:
            controller.handle(events.Requeue(job.id, hold=hold and job.held != "admin"))
        elif nodes := compress_hostlist(controller.reports.may_still_run(job)):
            fix = "Wait until it answers, or has been set DOWN by an administrator"
            raise Refused("Job may still be running", f"{nodes} has not confirmed its end. {fix}")
        else:
            controller.handle(events.Revive(controller.engine.save_job(job), hold=hold))
        self._log_job("requeued and held" if hold else "requeued", job, always=True)

    def suspend(self, job: Job) -> None:
        self._require_above_owner(job)
        self._controller.handle(events.Suspend(job.id))
        self._log_job("suspended", job)

    def resume(self, job: Job) -> None:
        self._require_above_owner(job)
        self._controller.handle(events.Resume(job.id))
        self._log_job("resumed", job)

    def _require_above_owner(self, job: Job) -> None:
        if not self._coordinates(job.account):
            self._require(OPERATOR)

    def modify(
        self, job: Job, spec: JobSpec, dialogue: Dialogue | None = None, /, **paths: str
    ) -> None:
        """Give it another request, and another `stdin`, `stdout`, `stderr` or `work_dir`."""
        self.require_owner(job)
        controller, limit = self._controller, spec.time_limit
        longer = limit != job.spec.time_limit and not 0 < (limit or 0) <= job.time_limit
        longer &= job.time_limit < UNLIMITED
        if (longer and job.state != "PENDING") or spec.nice < min(job.spec.nice, 0):
            self._require(OPERATOR)
        if longer:
            self._require_above_owner(job)
        if spec.account != job.spec.account and not self.may_read(job):
            charged = controller.site.accounts.charge(job.user, spec.account).account
            if not self._coordinates(charged):
                raise Denied
        if (spec.priority, spec.site_factor) != (job.spec.priority, job.spec.site_factor):
            self._require(OPERATOR)
        if paths and (job.state != "PENDING" or job.array_id is not None):
            detail = "files and folders can change only for a pending job outside an array"
            raise Refused("Job is no longer pending execution", detail)
        # The job writes these files as its owner, so an operator may not choose them.
        # Nor a name that would lead %x to another folder, or to a hidden file.
        astray = spec.name != job.spec.name and ("/" in spec.name or spec.name.startswith("."))
        if (paths or astray) and self.details(job).uid != self._caller.uid:
            self._require(ADMINISTRATOR)
        if paths or spec is not job.spec:
            dialogue = dialogue or Dialogue()
            dialogue.options = {_PATH_OPTIONS[name]: path for name, path in paths.items()}
            before = job.spec
            submissions.modify(controller, self._caller, job, spec, dialogue)
            changed = differences(before, job.spec), *(f"{k} {shown(v)}" for k, v in paths.items())
            self._log_job("changed", job, ", ".join(filter(None, changed)))
        if paths:
            controller.require_writable()
            details = dataclasses.replace(self.details(job), **paths)  # type: ignore[arg-type]
            controller.job_index.change(job, details)
            controller.wake()
