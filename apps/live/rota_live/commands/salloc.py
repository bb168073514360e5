"""salloc: get a job, run a command where salloc was called, and give the job up when it ends.

`thin/salloc.py` is the other half, which runs the command.
"""

from typing import Any

from rota_live.calls.call import Call, Failure
from rota_live.controller import Controller
from rota_live.running import variables
from rota_live.submitting import allocation
from rota_live.submitting.command_line import read_submission


async def run(call: Call, controller: Controller) -> int:
    token, again, started = await allocation.introduce(call)
    submission = await read_submission("salloc", call, controller)
    options, runner = submission.run, controller.runner
    number = runner.clients.job_of(token) if again else None
    if number is None:
        if started:
            raise Failure("Job allocation has been revoked")
        number = allocation.submit(call, controller, submission, token)

    with runner.clients.connected(token, number, call.caller.cut_off) as client:
        await allocation.granted(call, controller, submission, number)
        job, run = await controller.until(number, lambda _: True), runner.runs[number]
        if not options.quiet:
            call.err(f"salloc: Granted job allocation {number}\n")
        if options.no_shell:
            run.client = ""
            runner.runs.changed(run)
            return 0
        setup = {
            "job": number,
            "command": options.command,
            "directory": options.chdir,
            "variables": runner.launches.job_variables(job, run),
            "stale": list(filter(variables.describes_a_job, call.env)),
            "kill": options.kill_command,
            "quiet": options.quiet,
        }
        allocation.hand_over(call, "salloc", token, setup)

        def relinquish(message: dict[str, Any]) -> None:
            code = max(min(int(message["exit"]), 255), -64)
            if run.waiting:
                runner.runs.finish(
                    run, "FAILED" if code else "COMPLETED", max(code, 0), max(-code, 0)
                )

        async with allocation.listening(call, client, relinquish) as wait:
            while run.waiting:
                await wait()
        if run.verdict and run.verdict[0] == "TIMEOUT":
            revoked = "has exceeded its time limit and its allocation has been revoked"
            call.err(f"salloc: Job {number} {revoked}.\n")
        return 0
