"""sacct: jobs and their steps, past and present."""

import json
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from itertools import chain, groupby

from rota.errors import RotaError
from rota_commands.common.output import json_opening
from rota_commands.common.table import STYLE_OPTIONS, Table, choose, list_fields
from rota_commands.common.usage import Usage
from rota_commands.sacct.as_json import job_as_json
from rota_commands.sacct.fields import BRIEF, DEFAULT, LONG, Fields, Row
from rota_commands.sacct.selection import FILTERS, Selection
from rota_live.view import (
    PAGE,
    Call,
    ControllerView,
    Failure,
    JobWithSteps,
    WaitingTasks,
    derived_exit,
)
from rota_slurm.getopt import Parsed
from rota_slurm.printing import masked
from rota_slurm.ranges import format_ranges

USAGE = Usage(
    {
        **FILTERS,
        "X|allocations": "jobs without their steps",
        "D|duplicates": "every attempt of a job that was requeued",
        "array": "a line for each pending task of an array",
        "T|truncate": "cut start and end to the period",
        "o|format|fields=": "columns, as in JobID,JobName%30,State",
        "e|helpformat|help-fields": "list the columns",
        "b|brief": "JobID, State and ExitCode",
        "l|long": "many columns",
        **STYLE_OPTIONS,
        "delimiter=": "in place of |",
        "units=": "sizes in K, M, G, T or P",
        "noconvert": "sizes as they are kept",
        "B|batch-script": "the script of a job that squeue still knows",
        "env-vars": "its environment",
        "h|help": "show this help",
        # Files are always shown by their full names.
        "expand-patterns": "",
        # There is one cluster, with one list of users and no heterogeneous jobs.
        **dict.fromkeys(("L|allclusters", "use-local-uid", "whole-hetjob[=]"), ""),
    }
)


async def run(call: Call, controller: ControllerView) -> None:
    options = USAGE.read(call, controller)
    if options.operands:
        raise Failure(f"Unknown arguments: {masked(' '.join(options.operands))}")
    fields = Fields(call, controller, options)
    if "helpformat" in options:
        return call.out(list_fields(fields.all, 19))
    selection = Selection(call, controller, options)
    if "batch-script" in options or "env-vars" in options:
        return _show_payloads(call, controller, options, selection)
    columns = choose(fields.all, _format(call, options, fields))
    table, as_json = Table(columns, options), "json" in options
    derived = as_json or any(column.header == "DerivedExitCode" for column in columns)
    with_steps = derived or "allocations" not in options

    call.out(json_opening(call) + ',\n"jobs": [' if as_json else table.header())
    comma, folded = "", "array" not in options and not selection.names_tasks
    gaps: list[RotaError] = []
    async with aclosing(_pages(controller, selection, with_steps, folded, gaps.append)) as pages:
        async for page in pages:
            rows = _job_rows(page, controller, options, selection)
            if as_json:
                for row in rows:
                    call.out(f"{comma}\n{json.dumps(job_as_json(row, fields))}")
                    comma = ","
            else:
                await table.write(call, (line for row in rows for line in selection.lines(row)))
            await call.flush()
    if as_json:
        call.out("\n]}\n")
    if gaps:
        raise Failure(f"older jobs are missing from this answer: {gaps[0]}")


def _format(call: Call, options: Parsed, fields: Fields) -> Iterator[str]:
    lists = options.all("format") + [BRIEF] * ("brief" in options) + [LONG] * ("long" in options)
    for item in ",".join(lists or [call.env.get("SACCT_FORMAT") or DEFAULT]).split(","):
        if item.lower() == "all":
            yield from (field.header for field in fields.all)
        elif item.strip():
            yield item


def _family(entry: JobWithSteps) -> int:
    return entry.job.array_id or entry.job.number


async def _pages(
    controller: ControllerView,
    selection: Selection,
    with_steps: bool,
    folded: bool,
    on_error: Callable[[RotaError], None],
) -> AsyncGenerator[list[JobWithSteps], None]:
    """What is selected, in pages that keep an array's tasks, and a job's attempts, together."""
    held: list[JobWithSteps] = []
    found = controller.accounting.search(
        selection.query, steps=with_steps, on_error=on_error, folded=folded
    )
    async with aclosing(found):
        async for page in found:
            for entry in page:
                if not selection.wants(entry.job):
                    continue
                if len(held) >= PAGE and _family(entry) != _family(held[-1]):
                    yield held
                    held = []
                held.append(entry)
    yield held


def _job_rows(
    page: list[JobWithSteps], controller: ControllerView, options: Parsed, selection: Selection
) -> Iterator[Row]:
    if "duplicates" not in options:
        page = list({entry.job.number: entry for entry in page}.values())
    for number, family in groupby(page, _family):
        folding = "array" not in options and selection.has_all_of(number)
        waiting = []
        for job, steps in sorted(family, key=lambda entry: entry.job.array_task or 0):
            if folding and job.array_id and job.state == "PENDING" and not job.attempt:
                waiting.append(job)
                continue
            label = job.id if job.array_id is None else f"{job.array_id}_{job.array_task}"
            shown = [] if "allocations" in options else list(map(selection.clipped, steps))
            yield Row(selection.clipped(job), shown, label, derived_exit=derived_exit(steps))
        if waiting:
            each = (
                j.tasks if isinstance(j, WaitingTasks) else [j.array_task or 0] for j in waiting
            )
            tasks = sorted(chain.from_iterable(each))
            live = controller.jobs.get(waiting[-1].number)
            throttle = live.spec.array.throttle if live and live.spec.array else None
            label = f"{number}_[{format_ranges(tasks)}{f'%{throttle}' if throttle else ''}]"
            yield Row(waiting[-1], (), label, tasks=tasks, throttle=throttle)


def _show_payloads(
    call: Call, controller: ControllerView, options: Parsed, selection: Selection
) -> None:
    if not selection.query.numbers:
        raise Failure("name the jobs with -j")
    for number in sorted(selection.query.numbers):
        if not (job := controller.jobs.get(number)):
            raise Failure(f"job {number}: scripts and environments are kept only for MinJobAge")
        script, environment = controller.jobs.payload(job)
        if "batch-script" in options:
            title, lines = "Batch Script for", script.splitlines()
        else:
            title = "Environment used for"
            lines = [f"{name}={value}" for name, value in environment.items()]
        if job.user != call.caller.user:
            lines = [masked(line.expandtabs()) for line in lines]
        call.out("\n".join([f"{title} {number}", "-" * 80, *(lines or ["NONE"]), "\n"]))
