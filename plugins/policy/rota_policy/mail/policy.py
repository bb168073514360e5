"""Which events are mailed, under Slurm's subjects, by which users filter their mail."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rota.api import UNLIMITED, Cycle, Job, JobEvent, Site, format_time, hookimpl
from rota_policy.mail.sending import Mail, addresses, log, one_line, send

_PARTS_OF_LIMIT = (50, 80, 90)


@dataclass
class _Array:
    """An array gets one mail when its first task starts, and one when its last ends."""

    began: bool = False
    states: tuple[str, ...] = ()
    lowest: int = 255
    highest: int = 0
    left: set[int] = field(default_factory=set)
    """Its unfinished tasks that ask for those mails, which an update may change."""


class Mailer:
    def __init__(self, site: Site, program: str, domain: str) -> None:
        self._site, self._program, self._domain = site, program, domain
        self._arrays: dict[int, _Array] = {}
        self._dependent: dict[int, Job] = {}
        self._warned: dict[int, int] = {}
        """By job, the part of its limit, in per cent, of which it has been told."""

    @hookimpl
    def rota_on_events(self, events: Sequence[JobEvent]) -> None:
        for event in events:
            if event.kind in ("ended", "requeued"):
                self._warned.pop(event.job.id, None)
            if event.job.spec.mail_types and _as_one(event.job):
                self._of_array(event)
                continue
            self._leave_array(event.job)
            if event.job.spec.mail_types:
                self._of_job(event)

    def _of_job(self, event: JobEvent) -> None:
        job, types = event.job, event.job.spec.mail_types
        ran = f"Run time {format_time(job.elapsed(event.time))}"
        if event.kind == "started" and "BEGIN" in types:
            self._send(job, "Began", f"Queued time {format_time(event.time - job.submit)}")
        elif event.kind == "requeued" and "REQUEUE" in types:
            self._send(job, "Requeued", ran)
        elif event.kind == "ended":
            outcome = f"{ran}, {job.state}, ExitCode {job.exit_code}"
            self._of_dependency(job)
            if job.state == "TIMEOUT" and "TIME_LIMIT" in types:
                self._send(job, "Reached time limit", ran)
            if word := _ending([job.state], types):
                self._send(job, word, outcome)
        elif event.kind == "submitted" and job.spec.dependencies and "INVALID_DEPEND" in types:
            self._dependent[job.id] = job

    def _of_dependency(self, job: Job) -> None:
        """No event says that a dependency has failed, since the job only goes on waiting."""
        failed = job.wait is not None and job.wait.reason == "DependencyNeverSatisfied"
        if job.id in self._dependent and (failed or job.state != "PENDING"):
            del self._dependent[job.id]
            if failed:
                self._send(job, "Invalid dependency")

    def _of_array(self, event: JobEvent) -> None:
        job, types = event.job, event.job.spec.mail_types
        assert job.array_id is not None
        array = self._arrays.setdefault(job.array_id, _Array())
        array.left.add(job.id)
        if event.kind == "started" and not array.began:
            array.began = True
            if "BEGIN" in types:
                self._send(job, "Began")
        elif event.kind == "ended":
            self._leave_array(job)
            array.states = tuple({*array.states, job.state})
            array.lowest = min(array.lowest, job.exit_code)
            array.highest = max(array.highest, job.exit_code)
            if not array.left and (word := _ending(array.states, types)):
                state = array.states[0] if len(array.states) == 1 else "Mixed"
                self._send(job, word, f"{state}, ExitCode [{array.lowest}-{array.highest}]")

    def _leave_array(self, job: Job) -> None:
        if job.array_id is not None and (array := self._arrays.get(job.array_id)):
            array.left.discard(job.id)
            if not array.left:
                del self._arrays[job.array_id]

    @hookimpl
    def rota_after_pass(self, cycle: Cycle) -> None:
        for job in list(self._dependent.values()):
            self._of_dependency(job)
        for job in cycle.running:
            if not job.spec.mail_types or job.time_limit >= UNLIMITED or _as_one(job):
                continue
            for part in _PARTS_OF_LIMIT:
                wanted = f"TIME_LIMIT_{part}" in job.spec.mail_types
                if wanted and part > self._warned.get(job.id, 0) and job.state == "RUNNING":
                    elapsed = job.elapsed(cycle.now)
                    if (left := job.time_limit * part // 100 - elapsed) > 0:
                        cycle.wake_at(cycle.now + left)
                        break
                    self._warned[job.id] = part
                    ran = f"Run time {format_time(elapsed)}"
                    self._send(job, f"Reached {part}% of time limit", ran)

    @hookimpl
    def rota_save_state(self) -> Any:
        arrays = [
            [number, {name: value for name, value in vars(array).items() if name != "left"}]
            for number, array in self._arrays.items()
        ]
        return {
            "arrays": arrays,
            "warned": [*self._warned.items()],
            "dependent": [*self._dependent],
        }

    @hookimpl
    def rota_restore_state(self, state: Any, jobs: Sequence[Job]) -> None:
        saved = dict(state["arrays"]) if state else {}
        self._warned, self._arrays = dict(state["warned"]) if state else {}, {}
        dependent = set(state["dependent"] if state else ())
        self._dependent = {job.id: job for job in jobs if job.id in dependent}
        for job in jobs:
            if job.array_id is not None and job.spec.mail_types and _as_one(job):
                if job.array_id not in self._arrays:
                    self._arrays[job.array_id] = _Array(**saved.get(job.array_id, {}))
                self._arrays[job.array_id].left.add(job.id)

    def _send(self, job: Job, what: str, details: str = "") -> None:
        address = addresses(job.spec.mail_user or job.user, self._domain)
        if address is None:
            log.warning(
                "job %s: its --mail-user is no address, so mail goes to its owner", job.label
            )
            if (address := addresses(job.user, self._domain)) is None:
                return
        if job.array_id is None:
            which = f"Job_id={job.id}"
        elif _as_one(job):
            which = f"Array Summary Job_id={job.array_id}_* ({job.array_id})"
        else:
            which = f"Array Task Job_id={job.label} ({job.id})"
        subject = ", ".join(filter(None, (f"Slurm {which} Name={job.name} {what}", details)))
        variables = {
            "CLUSTER_NAME": self._site.cluster.name,
            "JOB_ID": job.id,
            "JOB_NAME": job.name,
            "JOB_USER": job.user,
            "JOB_ACCOUNT": job.account,
            "JOB_PARTITION": job.partition,
            "JOB_STATE": job.state,
            "JOB_MAIL_TYPE": what,
            "ARRAY_JOB_ID": job.array_id,
            "ARRAY_TASK_ID": job.array_task,
        }
        named = {f"SLURM_{k}": one_line(str(v)) for k, v in variables.items() if v is not None}
        send(Mail(self._program, one_line(subject), address, named))


def _as_one(job: Job) -> bool:
    return job.array_id is not None and "ARRAY_TASKS" not in job.spec.mail_types


def _ending(states: Sequence[str], types: Sequence[str]) -> str | None:
    """As in Slurm, a job that is cancelled has ended, and not failed."""
    if "FAIL" in types and set(states) - {"COMPLETED", "CANCELLED"}:
        return "Failed"
    return "Ended" if "END" in types else None
