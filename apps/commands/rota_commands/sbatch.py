"""sbatch: submit a batch script."""

import re

from rota.errors import Refused
from rota_commands.common.output import write_json
from rota_commands.submitting.command_line import details_of, dialogue_of, estimate, read_submission
from rota_commands.submitting.statuses import with_chosen_statuses
from rota_live.view import Call, ControllerView, Failure, Payload, decode

_REJOIN = "--rejoin-wait"
"""How a waiting client asks again after the controller has restarted."""


@with_chosen_statuses
async def run(call: Call, controller: ControllerView) -> int:
    if (
        len(call.args) == 2
        and call.args[0] == _REJOIN
        and re.fullmatch("[1-9][0-9]{0,17}", call.args[1])
    ):
        return await _wait(call, controller, int(call.args[1]))
    submission = await read_submission("sbatch", call, controller)
    spec, options = submission.spec, submission.run
    details = details_of(call, controller.site, submission)
    payload = Payload(decode(options.script), options.environment(call.env))
    if options.test_only:
        return await estimate(call, controller, submission, details, payload)
    try:
        with dialogue_of(call, submission) as dialogue:
            job = controller.jobs.submit(spec, details, payload, dialogue)[0]
    except Refused as refusal:
        if refusal.detail:
            call.err(f"sbatch: error: {refusal.detail}\n")
        raise Failure(f"Batch job submission failed: {refusal.message}") from None
    number = job.array_id or job.id
    if options.verbose:
        call.err(f"sbatch: JobId={number} returned by the controller\n")
    cluster = controller.site.cluster.name if options.clusters else ""
    if options.json:
        await write_json(call, job_id=number, cluster=controller.site.cluster.name)
    elif options.parsable:
        call.out(f"{number};{cluster}\n" if cluster else f"{number}\n")
    elif not options.quiet:
        call.out(f"Submitted batch job {number}{cluster and f' on cluster {cluster}'}\n")
    return await _wait(call, controller, number) if options.wait else 0


async def _wait(call: Call, controller: ControllerView, number: int) -> int:
    """The highest exit code among the job's tasks; 1 for an ending that has none."""
    call.resume_with(_REJOIN, str(number))
    await call.flush()
    records = await controller.accounting.final_records(str(number))
    if not records:
        raise Failure(f"Job {number} no longer found and exit code not found")
    return max(record.exit_code or int(record.state != "COMPLETED") for record in records)
