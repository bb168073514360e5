"""scancel: cancel or signal jobs and steps."""

import re
import signal
from collections.abc import Callable
from typing import Literal, NamedTuple

from rota.api import Job
from rota.errors import Refused
from rota_commands.common.ids import user_id
from rota_commands.common.usage import Usage, distinct_ids, hosts_or_file, split_ids
from rota_commands.listing.jobs import partitions_of
from rota_live.view import Call, ControllerView, Denied, Failure
from rota_slurm.getopt import Parsed
from rota_slurm.printing import masked
from rota_slurm.sbatch.values import signal_number
from rota_slurm.states import STATE_OF_CODE

_FILTERS = ("account", "name", "partition", "qos", "state", "user", "wckey")
_SWITCHES = ("batch", "full", "interactive", "verbose")
"""The filters and switches that SCANCEL_ variables can give."""

USAGE = Usage(
    {
        "A|account=": "only jobs of this account",
        "b|batch": "signal only the batch shell",
        "ctld": "accepted: every signal goes through the controller",
        "f|full": "signal the batch shell and all of its processes too",
        "H|hurry": "accepted: there are no burst buffers",
        "i|interactive": "ask about each job",
        "me": "only your own jobs",
        "n|name|jobname=": "only jobs with this name",
        "w|nodelist=": "only jobs on these nodes",
        "p|partition=": "only jobs in this partition",
        "q|qos=": "only jobs with this QOS",
        "Q|quiet": "say nothing of jobs that have ended",
        "R|reservation=": "only jobs in this reservation",
        "sibling=": "refused: there are no federations",
        "s|signal=": "send this signal instead of cancelling",
        "t|state=": "only PENDING, RUNNING or SUSPENDED jobs",
        "u|user=": "only this user's jobs",
        "v|verbose": "say what is done",
        "wckey=": "only jobs with this wckey",
    },
    {f"SCANCEL_{name.upper()}": name for name in (*_FILTERS, *_SWITCHES)},
    "[JOB[_TASK][.STEP]...]",
    reports=False,
)
_NUMBER = re.compile("[0-9]{1,10}")

Test = Callable[[Job], bool]


class Target(NamedTuple):
    number: int
    step: int | Literal["batch"] | None = None
    private: str = ""
    """The id as given, of a job that the caller may not even see."""


async def run(call: Call, controller: ControllerView) -> int:
    options = _options(call, controller)
    if "sibling" in options:
        raise Failure("--sibling is not supported: rota has no federations")
    try:
        sent = None if (name := options.get("signal")) is None else signal_number(name)
    except ValueError:
        raise Failure(f"Unknown job signal: {name}", bare=True) from None
    tests = await _filters(call, controller, options)
    if not tests and not options.operands:
        raise Failure("No job identification provided")

    status = 0
    for target in _targets(call, controller, options, tests):
        if target.private:
            call.err(f"scancel: error: Kill job error on job id {target.private}: {Denied()}\n")
            status = 1
            continue
        job = controller.jobs.get(target.number)
        if job and not job.finished and "interactive" in options:
            if not await _confirmed(call, job, sent):
                continue
            job = controller.jobs.get(target.number)
        if job is None or job.finished:
            continue
        try:
            controller.jobs.require_owner(job)
            _act(call, controller, options, job, target, sent)
        except Refused as refusal:
            call.err(f"scancel: error: Kill job error on job id {job.label}: {refusal}\n")
            status = 1
    return status


def _options(call: Call, controller: ControllerView) -> Parsed:
    """Without the switches whose variables say no."""
    options = USAGE.read(call, controller)
    given = [
        (name, value)
        for name, value in options.given
        if name not in _SWITCHES or value is None or value.lower() in ("true", "t", "1")
    ]
    return Parsed(given, options.operands)


async def _filters(call: Call, controller: ControllerView, options: Parsed) -> list[Test]:
    tests: list[Test] = []

    def only(option: str, read: Callable[[Job], str | None]) -> None:
        if (wanted := options.get(option)) is not None:
            tests.append(lambda job: read(job) == wanted)

    def in_any_case(option: str, read: Callable[[Job], str | None]) -> None:
        if (wanted := options.get(option)) is not None:
            tests.append(lambda job: bool(wanted) and (read(job) or "").lower() == wanted.lower())

    in_any_case("account", lambda job: job.account)
    in_any_case("qos", lambda job: job.qos)
    only("name", lambda job: job.name)
    only("reservation", lambda job: job.spec.reservation)
    only("wckey", lambda job: job.spec.wckey)
    if (partition := options.get("partition")) is not None:
        tests.append(lambda job: partition in partitions_of(job))
    if "me" in options:
        tests.append(lambda job: controller.jobs.details(job).uid == call.caller.uid)
    if (user := options.get("user")) is not None:
        uid = call.caller.uid if user == call.caller.user else _uid(user)
        tests.append(lambda job: controller.jobs.details(job).uid == uid)
    if (given := options.get("state")) is not None:
        state = STATE_OF_CODE.get(given.upper(), given.upper())
        if state not in ("PENDING", "RUNNING", "SUSPENDED"):
            valid = "Valid job states are PENDING, RUNNING, and SUSPENDED"
            raise Failure(f"Invalid job state specified: {given}\n{valid}", bare=True)
        tests.append(lambda job: job.state == state)
    if (listed := options.get("nodelist")) is not None:
        hosts = set(await hosts_or_file(call, listed))
        names = controller.site.cluster.nodes.names
        nodes = {index for index, name in enumerate(names) if name in hosts}
        tests.append(lambda job: bool(job.placement and nodes.intersection(job.placement.nodes)))
    return tests


def _uid(user: str) -> int:
    uid = int(user) if _NUMBER.fullmatch(user) else user_id(user)
    if uid is None:
        raise Failure(f"Invalid user name: {user}")
    return uid


def _step(text: str) -> int | Literal["batch"]:
    if _NUMBER.fullmatch(text):
        return int(text)
    if text != "batch":
        raise ValueError(text)
    return "batch"


def _targets(
    call: Call, controller: ControllerView, options: Parsed, tests: list[Test]
) -> list[Target]:
    if not options.operands:
        # A filter alone reaches only the jobs that are the caller's to cancel.
        named = "user" in options
        return [
            Target(job.id)
            for job in controller.queue.jobs
            if all(test(job) for test in tests) and (named or controller.jobs.may_change(job))
        ]
    targets: list[Target] = []
    words = (word for operand in options.operands for word in split_ids(operand) or [operand])
    for word in distinct_ids(words):
        text, dot, step = word.partition(".")
        try:
            jobs = controller.jobs.find(text)
            which = _step(step) if dot else None
        except ValueError:
            raise Failure(f"Invalid job id {word}") from None
        if not jobs and controller.jobs.is_private(text):
            targets.append(Target(0, private=word))
        elif "verbose" in options and "quiet" not in options and all(job.finished for job in jobs):
            cause = (
                "Job/step already completing or completed" if jobs else "Invalid job id specified"
            )
            call.err(f"scancel: error: Kill job error on job id {word}: {cause}\n")
        targets += (Target(job.id, which) for job in jobs if all(test(job) for test in tests))
    return list(dict.fromkeys(targets))


async def _confirmed(call: Call, job: Job, sent: int | None) -> bool:
    verb = "Cancel" if sent is None else "Signal"
    question = f"{verb} job_id={job.label} name={masked(job.name)} partition={job.partition}"
    while True:
        call.out(f"{question} [y/n]? ")
        answer = (await call.read_line())[:1].lower()
        if answer in ("y", "n", ""):
            return answer == "y"


def _act(
    call: Call,
    controller: ControllerView,
    options: Parsed,
    job: Job,
    target: Target,
    sent: int | None,
) -> None:
    shell = "batch" in options or "full" in options or target.step == "batch"
    whole = target.step is None and (sent is None or (sent == signal.SIGKILL and not shell))
    if "verbose" in options:
        what = "Terminating job" if sent is None else f"Signal {sent} to job"
        call.err(f"scancel: {what} {job.label}\n")
    if whole or (job.state == "PENDING" and target.step is None and sent == signal.SIGKILL):
        controller.jobs.cancel(job)
        if sent is not None and job.state == "COMPLETING":
            controller.jobs.signal(job, sent, "all")
        return
    if job.state == "PENDING":
        raise Refused("Job is pending execution")
    running = [step.step for step in controller.jobs.steps(job) if step.end is None]
    if isinstance(target.step, int) and str(target.step) not in running:
        raise Refused("Invalid job id specified", f"it has no running step {target.step}")
    if isinstance(target.step, int) and sent is None:
        controller.jobs.cancel_step(job, target.step)
    elif isinstance(target.step, int):
        controller.jobs.signal(job, sent or signal.SIGKILL, target.step)
    else:
        scope: Literal["all", "batch", "steps"]
        scope = "all" if "full" in options else "batch" if shell else "steps"
        controller.jobs.signal(job, signal.SIGKILL if sent is None else sent, scope)
