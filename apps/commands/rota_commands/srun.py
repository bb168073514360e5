"""srun: run tasks as a step of a job, which it first asks for unless it is inside one."""

import asyncio
import shlex

from rota.errors import Refused
from rota_commands.submitting import allocation
from rota_commands.submitting.command_line import (
    MAX_SUBMIT_LINE,
    details_of,
    estimate,
    read_submission,
)
from rota_commands.submitting.statuses import Busy, with_chosen_statuses
from rota_live.view import Call, ControllerView, Denied, Failure, InteractiveSession
from rota_slurm.printing import masked
from rota_slurm.sbatch import Submission

_MPI_TYPES = ("none", "pmi2", "pmix")
_PMIX_VERSIONS = [f"pmix_v{version}" for version in range(2, 7)]


@with_chosen_statuses
async def run(call: Call, controller: ControllerView) -> int:
    session = await controller.open_session(call)
    if call.args in (["--mpi=list"], ["--mpi", "list"]):
        call.out("MPI plugin types are...\n" + "".join(f"\t{kind}\n" for kind in _MPI_TYPES))
        return 0
    submission = await read_submission("srun", call, controller)
    options = submission.run
    if options.mpi not in (None, *_MPI_TYPES, *_PMIX_VERSIONS):
        fix = "Use --mpi=pmi2 with MPICH, or --mpi=pmix with Open MPI"
        raise Failure(f"Invalid MPI type '{masked(options.mpi or '')}'. {fix}")
    if not options.job_id:
        session.require_valid_tasks(submission)
    if options.test_only:
        details = details_of(call, controller.site, submission)
        return await estimate(call, controller, submission, details)
    if not call.cwd:
        raise Failure("getcwd failed: the current folder no longer exists")

    number = options.job_id or session.earlier_job()
    if number is None and not session.started:
        number = allocation.submit(call, controller, session, submission)
    if number is None or (session.started and not session.has_step(number)):
        raise Failure("Job/step already completing or completed")
    if options.job_id and not session.has_step(number):
        _confirm(call, controller, number)
    with session.attached(number):
        if not session.has_step(number):
            if not options.job_id:
                await allocation.granted(call, controller, session, options, number)
            if options.verbose and (job := controller.jobs.get(number)) and job.placement:
                nodes = controller.site.cluster.nodes.hostlist(job.placement.nodes)
                call.err(f"srun: jobid {number}: nodes({len(job.placement.nodes)}):`{nodes}'\n")
            await _create_step(call, session, submission, number)
        return await session.run_step(submission)


def _confirm(call: Call, controller: ControllerView, number: int) -> None:
    job = controller.jobs.get(number)
    if job is None or job.finished:
        unknown = f"Unable to confirm allocation for job {number}: Invalid job id specified"
        call.err(f"srun: error: {f'Slurm job {number} has expired' if job else unknown}\n")
        hint = f"Check SLURM_JOB_ID environment variable. Expired or invalid job {number}"
        raise Failure(f"srun: {hint}", bare=True)
    # Not even an administrator: the step would run as the job's owner.
    if not controller.jobs.is_owner(job):
        raise Failure(f"Unable to create step for job {number}: {Denied().message}")


async def _create_step(
    call: Call, session: InteractiveSession, submission: Submission, number: int
) -> None:
    options, waited = submission.run, False

    def on_busy() -> None:
        nonlocal waited
        if not waited and not options.quiet and options.immediate is None:
            waited = True
            why = f"step creation temporarily disabled, retrying ({allocation.BUSY})"
            call.err(f"srun: Job {number} {why}\n")

    line = shlex.join(["srun", *call.args])[: MAX_SUBMIT_LINE // 4]
    try:
        async with asyncio.timeout(options.immediate):
            await session.create_step(submission, line, on_busy)
    except (Refused, TimeoutError) as refusal:
        cause = str(refusal) or allocation.BUSY
        kind = Busy if isinstance(refusal, TimeoutError) else Failure
        raise kind(f"Unable to create step for job {number}: {cause}") from None
    if waited:
        call.err(f"srun: Step created for job {number}\n")
