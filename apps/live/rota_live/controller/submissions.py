"""Taking on a caller's request: a new job, a change to one, or a trial of one."""

import asyncio
import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rota.api import Accounts, Job, JobSpec
from rota.errors import Refused
from rota.runtime import Assembly, Engine, assemble, events
from rota_live.calls.call import Caller
from rota_live.controller import admission
from rota_live.controller.controller import Controller
from rota_live.controller.dialogue import Dialogue, as_amended, shown_caller, shown_submission
from rota_live.stored.submission import ArraySpan, Details, Payload


def submit(
    controller: Controller,
    caller: Caller,
    spec: JobSpec,
    details: Details,
    payload: Payload | None = None,
    dialogue: Dialogue | None = None,
) -> list[Job]:
    """Take on a job, or the tasks of an array, for the caller. Raises Refused."""
    payload, dialogue = payload or Payload(), dialogue or Dialogue()
    event = _submit_event(controller, caller, spec, details, payload, dialogue)
    shown = event.submission
    with _listening(controller, controller.engine, dialogue):
        controller.engine.amend(event, controller.now)
        if event.submission and event.submission is not shown and payload.script:
            details, payload = as_amended(event.submission, details, payload)
        if array := event.spec.array:
            details = dataclasses.replace(details, array=ArraySpan.of(array.tasks))
        jobs = controller.handle(event)
    controller.job_index.add(jobs, details, payload)
    return jobs


def modify(
    controller: Controller, caller: Caller, job: Job, spec: JobSpec, dialogue: Dialogue
) -> None:
    """Give a job another request, as the submit rules leave it. It checks no rights."""
    event = events.Modify(job.id, spec, caller=shown_caller(caller, controller.site))
    if controller.engine.assembly.hooks["rota_job_submit"]:
        event.submission = shown_submission(
            controller.details(job), controller.payload(job), dialogue
        )
    with _listening(controller, controller.engine, dialogue):
        controller.handle(event)


@contextmanager
def _listening(controller: Controller, engine: Engine, dialogue: Dialogue) -> Iterator[None]:
    controller.wake()  # A policy's failure is logged by the next step, even if this is refused.
    engine.told.clear()
    try:
        yield
    finally:
        dialogue.told += engine.told


async def would_start(
    controller: Controller,
    caller: Caller,
    spec: JobSpec,
    details: Details,
    payload: Payload | None = None,
    dialogue: Dialogue | None = None,
) -> tuple[Job, int | None]:
    """Submit to a copy of the engine: the job as it would be, and when it would start.

    Raises Refused as `submit` would, and also for a job that would wait for ever.
    """
    dialogue = dialogue or Dialogue()
    event = _submit_event(controller, caller, spec, details, payload or Payload(), dialogue)
    with ExitStack() as trials:
        engine = controller.copy_of_engine(
            _without_listeners(controller, controller.site.accounts, trials)
        )
        with _listening(controller, engine, dialogue):
            engine.amend(event, controller.now)
            if accounts := admission.accounts_with(controller.site, event.spec, event.caller):
                engine.update_associations(
                    _without_listeners(controller, accounts, trials), controller.now
                )
            job = engine.handle(event, controller.now)[0]
        admission.require_runnable(engine, job)
        engine.step(controller.now)
        while engine.settling:
            await asyncio.sleep(0)
            engine.step(engine.now)
        if job.state == "PENDING" and engine.wait_of(job).reason == "BeginTime":
            return job, job.spec.begin
        return job, job.start or engine.expected_starts().get(job.id)


def _submit_event(
    controller: Controller,
    caller: Caller,
    spec: JobSpec,
    details: Details,
    payload: Payload,
    dialogue: Dialogue,
) -> events.Submit:
    spec = admission.validated(controller.site, caller, spec)
    size = admission.require_room(
        controller.site, len(controller.engine.jobs), spec, details, payload
    )
    controller.require_writable()
    if not controller.journal.has_room(size):
        full = f"the disk that holds {controller.home.path} is full; jobs already accepted are safe"
        raise Refused("No space left on device", full)
    event = events.Submit(spec, caller=shown_caller(caller, controller.site))
    if controller.engine.assembly.hooks["rota_job_submit"]:
        event.submission = shown_submission(details, payload, dialogue)
    return event


def _without_listeners(controller: Controller, accounts: Accounts, trials: ExitStack) -> Assembly:
    choices = trials.enter_context(controller.choices_for(accounts=accounts))
    assembly = assemble(choices.site, choices)
    return dataclasses.replace(assembly, hooks={**assembly.hooks, "rota_on_events": []})
