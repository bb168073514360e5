"""From a command line to a submission, for sbatch, srun and salloc alike."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from rota.api import Site
from rota.errors import Refused
from rota.notation import compress_hostlist
from rota.runtime import CoreSettings
from rota_live.view import (
    Call,
    ControllerView,
    Details,
    Dialogue,
    Failure,
    FileProblem,
    FileTooLarge,
    Payload,
    TimeSignal,
    limits_of,
)
from rota_slurm.moments import format_moment
from rota_slurm.printing import masked
from rota_slurm.sbatch import STDIN, FileNeeded, Program, Submission, mail_types, parse_submission

MAX_SUBMIT_LINE = 4096
_MAX_VARIABLE = 100_000
"""Linux starts no program that has a variable much longer."""


async def read_submission(program: Program, call: Call, controller: ControllerView) -> Submission:
    """Parse the call, fetching the files that it names, and print the notices."""
    files: dict[str, bytes] = {}
    while True:
        site = controller.site
        try:
            submission = parse_submission(
                program,
                call.args,
                user=call.caller.user,
                now=controller.now,
                env=call.env,
                zone=call.timezone,
                files=files,
                max_array_size=site.settings(CoreSettings).max_array_size,
                added=controller.config.added_options,
            )
            break
        except FileNeeded as needed:
            limit = controller.jobs.max_script_size
            files[needed.path] = await _read(call, needed.path, limit)
    if submission.run.verbose:
        _list_options(call, submission)
    if (
        submission.spec.mail_types
        and not submission.run.quiet
        and not site.config.place("MailProg")
    ):
        call.err(f"{call.name}: ignoring --mail-type: slurm.conf names no MailProg\n")
    for notice in submission.notices:
        call.err(f"{program}: {notice}\n")
    clusters = submission.run.clusters
    if clusters and not {"all", site.cluster.name.lower()} & set(clusters.lower().split(",")):
        here = f"This is {site.cluster.name}, and rota has no federations"
        raise Failure(f"No cluster '{clusters}' known by database. {here}")
    return submission


def _list_options(call: Call, submission: Submission) -> None:
    rule = f"{'-' * 20} {'-' * 20}"
    given = sorted(submission.given.items())
    rows = (f"{name:20}: {masked(value or 'set')}" for name, value in given)
    for line in "defined options", rule, *rows, rule, "end of defined options":
        call.err(f"{call.name}: {line}\n")


async def _read(call: Call, path: str, limit: int) -> bytes:
    try:
        return await call.read_file(None if path == STDIN else path, limit)
    except FileTooLarge as problem:
        fix = "see max_script_size in SchedulerParameters"
        raise Failure(f"Unable to use {path or 'standard input'}: {problem} ({fix})") from None
    except FileProblem as problem:
        raise Failure(f"Unable to open file {path} ({problem})") from None


@contextmanager
def dialogue_of(call: Call, submission: Submission) -> Iterator[Dialogue]:
    """Around a submission. Afterwards the user sees what the site's rules have told them."""
    dialogue = Dialogue(call.name, submission.given)
    if call.name != "sbatch":
        dialogue.environment = submission.run.environment(call.env)
    prefix = f"{call.name}: error: "
    try:
        yield dialogue
        prefix = f"{call.name}: "
    finally:
        for line in dialogue.lines():
            call.err(f"{prefix}{line}\n")


def details_of(call: Call, site: Site, submission: Submission) -> Details:
    run = submission.run
    if not call.cwd:
        raise Failure("getcwd failed: the current folder no longer exists")
    command = run.command[0] if run.command else ""
    if command and call.name == "sbatch":
        command = _absolute(call.cwd, command)
    warning, dependency = run.signal, submission.given.get("dependency", "")
    return Details(
        uid=call.caller.uid,
        gid=call.caller.gid,
        group=call.caller.group,
        work_dir=_absolute(call.cwd, run.chdir) if run.chdir else call.cwd,
        submit_dir=call.cwd,
        submit_host=call.caller.host,
        submit_line=shlex.join([call.name, *call.args])[:MAX_SUBMIT_LINE],
        command=command,
        arguments=run.command[1:],
        stdin=run.input,
        stdout=run.output,
        stderr=run.error,
        append=None if run.open_mode is None else run.open_mode == "append",
        umask=call.job_umask,
        signal=TimeSignal(warning.number, warning.seconds, warning.batch_only) if warning else None,
        mail_user=submission.given.get("mail-user"),
        mail_types=mail_types(submission.given),
        limits=limits_of(call.caller, site, run.propagate),
        options={
            name: str(value)
            for name, value in (
                ("export", run.export),
                ("ntasks", run.tasks),
                ("gpu-bind", run.gpu_bind),
                ("dependency", dependency if 0 < len(dependency) <= _MAX_VARIABLE else None),
                ("distribution", run.task_order),
                ("plane-size", run.plane_size),
                ("task-nodes", compress_hostlist(run.task_nodes) or None),
            )
            if value is not None
        }
        | ({"overcommit": "1"} if run.overcommit else {})
        | ({"gpus-per-node": "1"} if run.by_gpus_per_node else {}),
    )


def _absolute(folder: str, path: str) -> str:
    # After a symbolic link `..` leads elsewhere, so such a path stays as it is.
    joined = os.path.join(folder, path)
    return joined if ".." in joined else os.path.normpath(joined)


async def estimate(
    call: Call,
    controller: ControllerView,
    submission: Submission,
    details: Details,
    payload: Payload | None = None,
) -> int:
    """Answer `--test-only`."""
    try:
        with dialogue_of(call, submission) as dialogue:
            spec = submission.spec
            job, start = await controller.jobs.would_start(spec, details, payload, dialogue)
    except Refused as refusal:
        raise Failure(f"allocation failure: {refusal}", bare=True) from None
    nodes = controller.site.cluster.nodes.hostlist(job.placement.nodes) if job.placement else ""
    when = format_moment(start, zone=call.timezone)
    call.err(
        f"{call.name}: Job {job.array_id or job.id} to start at {when} using {job.cpus}"
        f" processors{nodes and f' on nodes {nodes}'} in partition {job.partition}\n"
    )
    return 0
