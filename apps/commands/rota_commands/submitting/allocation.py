"""What srun and salloc share: asking for a job, and waiting for it."""

import asyncio
import dataclasses

from rota.api import Job
from rota.errors import Refused
from rota_commands.submitting.command_line import details_of, dialogue_of
from rota_commands.submitting.statuses import Busy
from rota_live.view import Call, ControllerView, Failure, InteractiveSession
from rota_slurm.sbatch import RunOptions, Submission

BUSY = "Requested nodes are busy"


def submit(
    call: Call, controller: ControllerView, session: InteractiveSession, submission: Submission
) -> int:
    details = details_of(call, controller.site, submission)
    # The files are its step's and not the job's, but the job must be able to reach them.
    files = {"input": details.stdin, "output": details.stdout, "error": details.stderr}
    options = {**details.options, **{name: path for name, path in files.items() if path}}
    details = dataclasses.replace(details, stdin=None, stdout=None, stderr=None, options=options)
    try:
        with dialogue_of(call, submission) as dialogue:
            return session.submit(submission.spec, details, dialogue)
    except Refused as refusal:
        if refusal.detail:
            call.err(f"{call.name}: error: {refusal.detail}\n")
        what = (
            "Unable to allocate resources" if call.name == "srun" else "Job submit/allocate failed"
        )
        raise Failure(f"{what}: {refusal.message}") from None


async def granted(
    call: Call,
    controller: ControllerView,
    session: InteractiveSession,
    options: RunOptions,
    number: int,
) -> Job:
    """Wait until the job has its nodes."""

    def say(text: str) -> None:
        if not options.quiet:
            call.err(f"{call.name}: {text}\n")

    await controller.committed()
    if options.verbose:
        say(f"JobId={number} returned by the controller")
    job = await controller.jobs.until(number, lambda _: True)
    if not job.finished and not session.has_nodes(job):
        if options.immediate is None or options.immediate > 1:
            if call.name == "salloc":
                say(f"Pending job allocation {number}")
            say(f"job {number} queued and waiting for resources")
        await call.flush()
        try:
            async with asyncio.timeout(options.immediate):
                job = await controller.jobs.until(number, session.has_nodes)
        except TimeoutError:
            raise Busy(f"Unable to allocate resources: {BUSY}") from None
        if job.start is not None:
            say(f"job {number} has been allocated resources")
    if job.start is None:
        say(f"Job allocation {number} has been revoked")
        raise Failure(f"Unable to allocate resources: the job is {job.state}")
    if problem := controller.jobs.system_comment(job):
        raise Failure(f"Unable to launch job {number}: {problem}")
    if options.verbose and job.placement:
        say(
            f"Nodes {controller.site.cluster.nodes.hostlist(job.placement.nodes)} are ready for job"
        )
    return job
