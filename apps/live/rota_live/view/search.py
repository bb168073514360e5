"""Finds records wherever they are by now: in the queue, in the outbox or in the storage.

They are read in that order, which is the way they travel, so none slips through. The work comes
in pages of about a millisecond, and the database is read on a thread, so scheduling goes on.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, closing
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import groupby
from weakref import WeakValueDictionary

from rota.api import Job, JobQuery, JobRecord, StepRecord
from rota.errors import RotaError
from rota_live.controller import Controller
from rota_live.controller.job_ids import parse_id
from rota_live.running.steps import KEPT
from rota_live.stored.accounting import PAGE, JobWithSteps

CONNECTIONS_PER_USER = 4
"""More queries than this wait their turn, so that nobody can use up the database's connections."""
_SHORT_QUERY, _PAUSE = 20, 0.05
"""After this many pages, a query pauses for these seconds whenever the scheduler has had work."""

_semaphores: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()
_Key = tuple[int, int]
_WORTH_FOLDING = 10
"""Shorter stretches of tasks are taken one by one, which lets the scheduler in between."""


@dataclass(slots=True, kw_only=True)
class WaitingTasks(JobRecord):
    """The record of an array's waiting task, which stands for like ones before it."""

    tasks: list[int]
    """Its own number and theirs."""


def _key(entry: JobWithSteps) -> _Key:
    return entry.job.number, entry.job.attempt


def _merged(known: JobWithSteps | None, older: JobWithSteps) -> JobWithSteps:
    """One attempt from two places. A long job's early steps are stored while it still runs."""
    if known is None:
        return older
    ended_since = known.job.end is None and older.job.end is not None
    older, newer = (known, older) if ended_since else (older, known)
    return JobWithSteps(newer.job, list({s.step: s for s in (*older.steps, *newer.steps)}.values()))


async def search(
    controller: Controller,
    uid: int,
    query: JobQuery,
    steps: bool,
    on_error: Callable[[RotaError], None] | None,
    folded: bool = False,
) -> AsyncGenerator[list[JobWithSteps], None]:
    await controller.committed()
    any_state = replace(query, states=None)
    recent = await _in_memory(controller, any_state, folded)
    # A job with fewer steps than the runner keeps has sent none of them to accounting.
    steps_left_out = steps and any(len(entry.steps) >= KEPT for entry in recent.values())
    if incomplete := steps_left_out or not _all_in_memory(controller, query):
        async for unstored in controller.accounting.unstored():
            for entry in unstored:
                if any_state.matches(entry.job):
                    recent[_key(entry)] = _merged(recent.get(_key(entry)), entry)
    waiting = sorted(recent, reverse=True)
    try:
        async with aclosing(_stored(controller, uid, query, steps)) as stored:
            while incomplete and (found := await anext(stored, None)):
                page = []
                for entry in found:
                    key = _key(entry)
                    while waiting and waiting[-1] < key:
                        page.append(recent.pop(waiting.pop()))
                        if len(page) > PAGE:
                            yield page
                            page = []
                    if waiting and waiting[-1] == key:
                        page.append(_merged(recent.pop(waiting.pop()), entry))
                    elif entry.job.end is not None:  # Else the queue would have had it.
                        page.append(entry)
                yield page
    except RotaError as error:
        if on_error is None:
            raise
        on_error(error)
    while waiting:
        yield [recent.pop(waiting.pop()) for _ in range(min(PAGE, len(waiting)))]
        await asyncio.sleep(0)


def _all_in_memory(controller: Controller, query: JobQuery) -> bool:
    if query.numbers is None:
        return False
    members = map(controller.job_index.members, query.numbers)
    families = ([*filter(None, map(controller.job, numbers))] for numbers in members)
    return all(
        jobs and controller.job_index.is_whole(jobs[0]) and not any(job.attempt for job in jobs)
        for jobs in families
    )


async def _in_memory(
    controller: Controller, query: JobQuery, folded: bool
) -> dict[_Key, JobWithSteps]:
    if query.numbers is None:
        numbers = [*controller.engine.jobs, *controller.job_index.finished]
    else:
        numbers = [n for number in query.numbers for n in controller.job_index.members(number)]
    found = {}
    if folded:
        numbers, groups = _fold(controller, numbers, query)
        found = {_key(entry): entry for entry in groups if query.matches(entry.job)}
    for count, job in enumerate(map(controller.job, numbers), 1):
        if job and (query.users is None or job.user in query.users):
            entry = _entry_of(controller, job)
            if query.matches(entry.job):
                found[_key(entry)] = entry
        if count % PAGE == 0:
            await asyncio.sleep(0)
    return found


def _fold(
    controller: Controller, numbers: list[int], query: JobQuery
) -> tuple[list[int], list[JobWithSteps]]:
    """One record for each long stretch of like tasks that have never run, and the other ids."""

    def likeness(job: Job) -> object:
        if job.array_id is None or job.state != "PENDING" or job.attempt:
            return job.id
        if query.numbers is not None and job.array_id not in query.numbers:
            return job.id  # It was asked for by its own id, and not with its array.
        return job.array_id, job.spec, job.held, job.eligible, controller.engine.wait_of(job).reason

    jobs = filter(None, map(controller.job, dict.fromkeys(numbers)))
    others, groups = list[int](), []
    for _, like in groupby((j for j in jobs if not query.users or j.user in query.users), likeness):
        if len(tasks := list(like)) < _WORTH_FOLDING:
            others += (task.id for task in tasks)
            continue
        last = _entry_of(controller, tasks[-1]).job
        own = {each.name: getattr(last, each.name) for each in fields(JobRecord)}
        record = WaitingTasks(**own, tasks=[task.array_task or 0 for task in tasks])
        groups.append(JobWithSteps(record, ()))
    return others, groups


def _entry_of(controller: Controller, job: Job) -> JobWithSteps:
    record, steps = present_records(controller, job)
    if job.state == "PENDING":
        record.reason = controller.engine.wait_of(job).reason
    return JobWithSteps(record, steps)


async def _stored(
    controller: Controller, uid: int, query: JobQuery, steps: bool
) -> AsyncGenerator[list[JobWithSteps], None]:
    async with _semaphores.setdefault(uid, asyncio.Semaphore(CONNECTIONS_PER_USER)):
        with closing(controller.accounting.connect()) as connection:
            passes, pages = controller.statistics.passes, 0
            while page := await connection.run(partial(connection.page, query, steps)):
                yield page
                pages += 1
                if pages > _SHORT_QUERY and passes != controller.statistics.passes:
                    passes = controller.statistics.passes
                    await asyncio.sleep(_PAUSE)


def present_records(controller: Controller, job: Job) -> tuple[JobRecord, list[StepRecord]]:
    """To be shown, not stored: a pending job's priority is worked out only when it is asked for."""
    record, steps = controller.records(job)
    if job.state == "PENDING":
        record.priority = controller.engine.priority_of(job)
    return record, steps


async def latest_records(controller: Controller, text: str) -> list[JobRecord]:
    """The last attempt of each job that `7`, `7_2` or `7_[1-3]` means. Raises ValueError."""
    number, tasks = parse_id(text)
    jobs = controller.find(text)
    latest = {job.id: present_records(controller, job)[0] for job in jobs}
    if jobs and controller.job_index.is_whole(jobs[0]):
        return list(latest.values())
    query = JobQuery(numbers=[number])
    found: list[JobRecord] = []
    async for page in controller.accounting.unstored():
        found += (entry.job for entry in page if query.matches(entry.job))
    with closing(controller.accounting.connect()) as connection:
        found += await connection.run(lambda store: list(store.jobs(query)))
    stored = {
        record.number: record
        # A job with many steps is also stored while it runs.
        for record in sorted(found, key=lambda record: (record.attempt, record.end is not None))
        if tasks is None or (record.array_id == number and record.array_task in tasks)
    }
    return sorted((stored | latest).values(), key=lambda record: record.array_task or 0)


async def final_records(controller: Controller, text: str) -> list[JobRecord]:
    """The same, once all of those jobs have finished."""

    async def ending(number: int) -> JobRecord:
        return controller.records(await controller.until(number, lambda job: False))[0]

    jobs = controller.find(text)
    whole = bool(jobs) and controller.job_index.is_whole(jobs[0])
    # Each record is taken as its job ends: by the last one's end the first may be forgotten.
    records = [controller.records(job)[0] for job in jobs if job.finished]
    records += await asyncio.gather(*(ending(job.id) for job in jobs if not job.finished))
    if not whole:
        return await latest_records(controller, text)
    return sorted(records, key=lambda record: record.array_task or 0)
