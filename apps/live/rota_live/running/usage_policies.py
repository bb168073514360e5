"""Shows policies what jobs use, with `rota_job_usage`, and carries out their answers."""

import logging
from collections.abc import Sequence
from functools import partial

from rota.api import Job, Reject
from rota.errors import PluginError, blame
from rota.runtime import events
from rota_live.running.handle import ControllerHandle
from rota_live.running.runner import Runner
from rota_live.running.state import Run
from rota_slurm.printing import masked

LONGEST_MESSAGE = 2000

log = logging.getLogger(__name__)
__tracebackhide__ = True  # so that a plugin's fault is placed in the plugin: see `blame`


def consult(controller: ControllerHandle, runner: Runner, sampled: Sequence[Run]) -> None:
    """A policy that fails ends no job, and is logged once for each sample."""
    assembly = controller.engine.assembly

    def tell(job: Job, text: str) -> None:
        runner.notify(job, masked(str(text)[:LONGEST_MESSAGE]))

    for plugin, hook, call in assembly.hooks["rota_job_usage"]:
        failure = None
        for run in sampled:
            job = controller.engine.jobs.get(run.job)
            if job is None or job.state != "RUNNING" or run.stopping:
                continue
            try:
                answer = call(job, runner.samples.as_tres(run), controller.now, partial(tell, job))
            except Exception as error:
                failure = blame(plugin, hook, error)
                continue
            if isinstance(answer, Reject):
                why = ": ".join(map(str, filter(None, (answer.message, answer.detail))))
                run.problem = masked(f"Ended by {plugin}: {why}"[:LONGEST_MESSAGE])
                log.info("job %d: %s", job.id, run.problem)
                tell(job, run.problem)
                controller.handle(events.Cancel(job.id))
            elif answer is not None:
                problem = f"it must return a Reject or None, not {answer!r:.80}"
                failure = PluginError(plugin, hook, problem, assembly.places[plugin, hook])
        if failure:
            log.error("%s", failure)
