"""scancel: cancel or signal jobs and steps."""

import pwd
import signal
from collections.abc import Callable
from typing import Literal, NamedTuple

from rota.engine.events import Cancel
from rota.errors import Refused
from rota.formats.getopt import Grammar, Parsed
from rota.formats.hostlist import expand_hostlist
from rota.formats.sbatch import HelpRequested
from rota.formats.sbatch.values import signal_number
from rota.model.job import Job
from rota_live.calls.call import Call, Failure, FileProblem, decode, printable
from rota_live.controller import Controller

_OPTIONS = {
    "A|account=": "only jobs of this account",
    "b|batch": "signal only the batch shell",
    "M|clusters|cluster=": "this cluster's name",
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
    "s|signal=": "send this signal instead of cancelling",
    "t|state=": "only PENDING, RUNNING or SUSPENDED jobs",
    "u|user=": "only this user's jobs",
    "v|verbose": "say what is done",
    "V|version": "print the version",
    "wckey=": "only jobs with this wckey",
    "help|usage": "print this",
}
_GRAMMAR = Grammar(_OPTIONS)
_FROM_ENVIRONMENT = ("account", "name", "partition", "qos", "state", "user", "wckey")
_SWITCHES_FROM_ENVIRONMENT = ("batch", "full", "interactive", "verbose")
_STATES = {"PD": "PENDING", "R": "RUNNING", "S": "SUSPENDED"}

Test = Callable[[Job], bool]


class Target(NamedTuple):
    number: int
    step: int | Literal["batch"] | None = None


async def run(call: Call, controller: Controller) -> int:
    options = _GRAMMAR.parse([*_inherited(call), *call.args])
    if "help" in options or "version" in options:
        raise HelpRequested(_help())
    if (cluster := options.get("clusters")) not in (None, "all", controller.site.cluster.name):
        raise Failure(f"No cluster '{cluster}' known by database")
    try:
        sent = None if (name := options.get("signal")) is None else signal_number(name)
    except ValueError:
        raise Failure(f"Unknown job signal: {name}", bare=True) from None
    tests = await _filters(call, controller, options)
    if not tests and not options.operands:
        raise Failure("No job identification provided")

    status = 0
    for target in _targets(call, controller, options, tests):
        job = controller.job(target.number)
        if job and not job.finished and "interactive" in options:
            if not await _confirmed(call, job, sent):
                continue
            job = controller.job(target.number)
        if job is None or job.finished:
            continue
        try:
            controller.require_owner(call.caller, job)
            _act(call, controller, options, job, target, sent)
        except Refused as refusal:
            call.err(f"scancel: error: Kill job error on job id {job.label}: {refusal}\n")
            status = 1
    return status


def _inherited(call: Call) -> list[str]:
    given = {name: call.env.get(f"SCANCEL_{name.upper()}") for name in _FROM_ENVIRONMENT}
    return [f"--{name}={value}" for name, value in given.items() if value] + [
        f"--{name}"
        for name in _SWITCHES_FROM_ENVIRONMENT
        if call.env.get(f"SCANCEL_{name.upper()}", "").lower() in ("true", "t", "1")
    ]


def _help() -> str:
    lines = ["Usage: scancel [OPTIONS] [job_id[_array_id][.step_id]]..."]
    for spelling, meaning in _OPTIONS.items():
        names = spelling.rstrip("=").split("|")
        spelt = ", ".join(f"-{name}" if len(name) == 1 else f"--{name}" for name in names)
        lines.append(f"  {spelt + ('=VALUE' if '=' in spelling else ''):<34}{meaning}")
    return "\n".join(lines) + "\n"


async def _filters(call: Call, controller: Controller, options: Parsed) -> list[Test]:
    tests: list[Test] = []

    def only(option: str, read: Callable[[Job], str | None]) -> None:
        if (wanted := options.get(option)) is not None:
            tests.append(lambda job: read(job) == wanted)

    only("account", lambda job: job.account)
    only("name", lambda job: job.name)
    only("qos", lambda job: job.qos)
    only("reservation", lambda job: job.spec.reservation)
    only("wckey", lambda job: job.spec.wckey)
    if (partition := options.get("partition")) is not None:
        tests.append(lambda job: partition in _partitions(job))
    if "me" in options:
        tests.append(lambda job: controller.details(job).uid == call.caller.uid)
    if (user := options.get("user")) is not None:
        uid = call.caller.uid if user == call.caller.user else _uid(user)
        tests.append(lambda job: controller.details(job).uid == uid)
    if (given := options.get("state")) is not None:
        state = _STATES.get(given.upper(), given.upper())
        if state not in _STATES.values():
            valid = "Valid job states are PENDING, RUNNING, and SUSPENDED"
            raise Failure(f"Invalid job state specified: {given}\n{valid}", bare=True)
        tests.append(lambda job: job.state == state)
    if (listed := options.get("nodelist")) is not None:
        hosts = await _hosts(call, listed)
        tests.append(lambda job: not hosts.isdisjoint(_nodes(controller, job)))
    return tests


def _partitions(job: Job) -> list[str]:
    return [job.partition] if job.placement else (job.spec.partition or job.partition).split(",")


def _nodes(controller: Controller, job: Job) -> list[str]:
    names = controller.site.cluster.nodes.names
    return [names[node] for node in job.placement.nodes] if job.placement else []


def _uid(user: str) -> int:
    try:
        return int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        raise Failure(f"Invalid user name: {user}") from None


async def _hosts(call: Call, listed: str) -> set[str]:
    try:
        if "/" in listed:
            listed = ",".join(decode(await call.read_file(listed)).split())
        return set(expand_hostlist(listed))
    except (FileProblem, ValueError) as problem:
        raise Failure(f"Invalid node list: {problem}") from None


def _targets(
    call: Call, controller: Controller, options: Parsed, tests: list[Test]
) -> list[Target]:
    if not options.operands:
        # A filter alone reaches only the jobs that are the caller's to cancel.
        named = "user" in options
        return [
            Target(job.id)
            for job in controller.engine.jobs.values()
            if all(test(job) for test in tests)
            and (named or controller.may_change(call.caller, job))
        ]
    targets: list[Target] = []
    for word in (word for operand in options.operands for word in _words(operand)):
        text, dot, step = word.partition(".")
        try:
            jobs = controller.find(text)
            which = None if not dot else "batch" if step == "batch" else int(step)
        except ValueError:
            raise Failure(f"Invalid job id {word}") from None
        if "verbose" in options and all(job.finished for job in jobs):
            cause = (
                "Job/step already completing or completed" if jobs else "Invalid job id specified"
            )
            call.err(f"scancel: error: Kill job error on job id {word}: {cause}\n")
        targets += (Target(job.id, which) for job in jobs if all(test(job) for test in tests))  # type: ignore[arg-type]
    return targets


def _words(operand: str) -> list[str]:
    """Split at the commas outside brackets."""
    words = [""]
    for part in operand.split(","):
        if words[-1].rfind("[") > words[-1].rfind("]"):
            words[-1] += f",{part}"
        else:
            words.append(part)
    return [word for word in words if word] or [operand]


async def _confirmed(call: Call, job: Job, sent: int | None) -> bool:
    verb = "Cancel" if sent is None else "Signal"
    question = f"{verb} job_id={job.label} name={printable(job.name)} partition={job.partition}"
    while True:
        call.out(f"{question} [y/n]? ")
        answer = (await call.read_line())[:1].lower()
        if answer in ("y", "n", ""):
            return answer == "y"


def _act(
    call: Call, controller: Controller, options: Parsed, job: Job, target: Target, sent: int | None
) -> None:
    shell = "batch" in options or "full" in options or target.step == "batch"
    whole = target.step is None and (sent is None or (sent == signal.SIGKILL and not shell))
    if "verbose" in options:
        what = "Terminating job" if sent is None else f"Signal {sent} to job"
        call.err(f"scancel: {what} {job.label}\n")
    if whole or (job.state == "PENDING" and target.step is None and sent == signal.SIGKILL):
        controller.handle(Cancel(job.id, by=str(call.caller.uid)))
        if sent is not None and job.state == "COMPLETING":
            controller.runner.signal(job, sent, "all")
        return
    if job.state == "PENDING":
        raise Refused("Job is pending execution")
    controller.require_writable()
    if isinstance(target.step, int) and sent is None:
        controller.runner.cancel_step(job, target.step)
    elif isinstance(target.step, int):
        controller.runner.signal(job, sent or signal.SIGKILL, target.step)
    else:
        reach: Literal["all", "batch", "steps"]
        reach = "all" if "full" in options else "batch" if shell else "steps"
        controller.runner.signal(job, signal.SIGKILL if sent is None else sent, reach)
    controller.wake()
