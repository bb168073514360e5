"""rota why: a wait or a failure in plain words, with the fix."""

import os
import signal
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from rota.api import Job, JobRecord
from rota.notation import compress_hostlist, format_size, format_time
from rota_live.calls.call import Call, Failure
from rota_live.calls.identity import user_name
from rota_live.controller import Controller, in_doubt
from rota_live.view import ControllerView
from rota_slurm.explanation import explanation_lines
from rota_slurm.moments import format_moment
from rota_slurm.printing import masked

if TYPE_CHECKING:
    from rota_replay.forecast.starts import Start

_EXIT_CODES = {
    126: "The shell gives that status for a program that may not be executed: see `chmod +x`.",
    127: "The shell gives that status for a command that it cannot find: check the job's PATH.",
}
_RELEASE = "Let it go with `scontrol release {job}`."
_WAIT_FIXES = {
    "JobHeldUser": _RELEASE,
    "JobHeldAdmin": "An administrator can let it go with `scontrol release {job}`.",
    "BeginTime": "To start it sooner: `scontrol update JobId={job} StartTime=now`.",
    "Resources": "It starts when enough is free. Asking for less may start it sooner.",
    "Priority": "A shorter --time may let it run in a gap. `sprio` shows the priorities.",
    "ReqNodeNotAvail": "`sinfo -R` says why nodes are out of service.",
    "PluginFailure": "An administrator can mend the plugin, and run `scontrol reconfigure`.",
}


async def run(call: Call, controller: Controller) -> None:
    await controller.settled()
    view = ControllerView(controller, call.caller)
    try:
        [text] = call.args
        records = await view.accounting.records(text)
    except ValueError:
        raise Failure("name one job, as in 7 or 7_2") from None
    if not records:
        raise Failure(f"there is no job {text}; `squeue` and `sacct` list those there are")
    waits = any(record.state == "PENDING" for record in records)
    starts = await view.forecast.starts() if waits else {}
    # For an array, one task stands for all that share its state.
    counts = Counter(record.state for record in records)
    for record in {record.state: record for record in reversed(records)}.values():
        job = controller.job(record.number)
        first, *rest = (
            _waiting(call, controller, view, job, starts.get(job.id))
            if job and job.state == "PENDING"
            else (job and _unconfirmed(call, controller, job)) or _outcome(call, record)
        )
        label = record.id if record.array_id is None else f"{record.array_id}_{record.array_task}"
        alike = counts[record.state] - 1
        if alike:
            rest.append(f"Other tasks in the same state: {alike}.")
        for line in (f"Job {label} ({record.name}) {first}", *(f"  {line}" for line in rest)):
            call.out(masked(line) + "\n")


def _waiting(
    call: Call, controller: Controller, view: ControllerView, job: Job, likely: "Start | None"
) -> list[str]:
    explanation = view.queue.explain(job)
    moment, with_nodes = partial(format_moment, zone=call.timezone), "nodes" not in view.hidden
    first, *rest = explanation_lines(explanation, moment, with_nodes=with_nodes)
    if "jobs" in view.hidden and explanation.wait.category == "INSUFFICIENT_SLOTS":
        rest.append("Other users' jobs, which are private, may be ahead of it.")
    if likely and likely.start is not None:
        start, earliest, latest = map(moment, likely[1:])
        rest.append(f"likely start: {start}, and four times in five from {earliest} to {latest}")
    fix = _WAIT_FIXES.get(explanation.wait.reason.partition(",")[0])
    if problem := controller.runner.problem(job):
        rest.append(f"Its last attempt: {problem}")
    if in_doubt.includes(controller.journal, job):
        rest.append("The queue is from an older copy: see first whether it has run since.")
    if fix and not explanation.wait.never:
        rest.append(fix.format(job=job.label))
    return [f"is waiting: {first}", *rest]


def _unconfirmed(call: Call, controller: Controller, job: Job) -> list[str]:
    """Empty unless the job is on a node that does not answer for it."""
    run = controller.runner.run_of(job)
    if controller.reports.leftovers.nodes_of(job.id):
        return [
            "is still running on the controller's host, where it started before its node moved"
            " or the home was restored.",
            "So that it never runs twice at once, it keeps its place until those processes end.",
        ]
    if not run or not run.silent:
        return []
    nodes, moment = compress_hostlist(list(run.silent)), partial(format_moment, zone=call.timezone)
    over_at = controller.reports.silence.over_at(job, run)
    return [
        f"may still be running on {nodes}, found not responding at"
        f" {moment(min(run.silent.values()))}.",
        "So that it never runs twice at once, it is not requeued until the node answers or has"
        " rebooted.",
        "No time limit will end the wait."
        if over_at is None
        else f"The wait also ends at {moment(over_at)}, when its time limit has surely passed.",
        "An administrator who knows that the node is off can end it now:"
        f" `scontrol update NodeName={nodes} State=DOWN Reason=off`.",
        *([] if job.outcome else [f"If it need not run again: `scancel {job.label}`."]),
    ]


def _outcome(call: Call, record: JobRecord) -> list[str]:
    started = format_moment(record.start, zone=call.timezone)
    ran = format_time(record.elapsed(record.end or 0))
    match record.state:
        case "RUNNING":
            return [f"has been running on {record.node_list} since {started}."]
        case "SUSPENDED":
            return [
                "is suspended.",
                "If it made way for another job, it goes on by itself; else `scontrol resume` it.",
            ]
        case "COMPLETED":
            return [f"completed after {ran}, with exit status 0."]
        case "TIMEOUT":
            limit = "" if record.time_limit is None else f" of {format_time(record.time_limit)}"
            lines = [
                f"was stopped at its time limit{limit}.",
                "Ask for more with --time, or use --signal to save its work before the end.",
            ]
        case "OUT_OF_MEMORY":
            memory = format_size(record.alloc_tres.get("mem", 0))
            lines = [f"was stopped for using more than its {memory} of memory.", "Raise --mem."]
        case "CANCELLED":
            by = f" by {user_name(who) or f'user {who}'}" if (who := record.cancelled_by) else ""
            waited = f" while it waited ({record.reason})" if record.start is None else ""
            lines = [f"was cancelled{by}{waited if record.reason else ''}."]
        case "NODE_FAIL":
            lines = [
                f"was lost when a node of {record.node_list} failed.",
                "Submit it again. With --requeue that happens by itself.",
            ]
        case "PREEMPTED":
            lines = [
                "was ended to make way for a job that outranks it.",
                "Submit it again, to a partition or QOS that is not preempted if you can.",
            ]
        case "DEADLINE":
            lines = ["could no longer end by its deadline.", "Submit it with a later --deadline."]
        case _:
            lines = _failure(record, ran)
    if record.message:
        lines.insert(1, f"Cause: {record.message}")
    elif record.start is not None and record.std_err not in ("", os.devnull):
        lines.append(f"Its messages are in {record.std_err}")
    return lines


def _failure(record: JobRecord, ran: str) -> list[str]:
    if record.message:
        return ["failed.", "Put that right, and submit it again."]
    if record.signal:
        name = signal.strsignal(record.signal) if record.signal < signal.NSIG else "unknown"
        return [f"was killed by signal {record.signal} ({name}) after {ran}."]
    hint = _EXIT_CODES.get(record.exit_code)
    return [f"failed after {ran}, with exit status {record.exit_code}.", *filter(None, [hint])]
