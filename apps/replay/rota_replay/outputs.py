"""What the commands write besides their result: notices, files and accounting storage."""

import csv
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

import click

from rota.api import Job, JobRecord
from rota.errors import InputError
from rota.runtime import Choices
from rota_replay.arrow import pyarrow
from rota_replay.records import FIELDS, label
from rota_replay.result import Result
from rota_replay.run import Replay
from rota_slurm.printing import printable
from rota_slurm.records import exclusive_of, job_record

_BATCH = 5000


def notify(text: str) -> None:
    click.echo(f"rota: {printable(text)}", err=True)


@contextmanager
def progress_bar(
    total: int, counted: bool = False, what: str = "Replaying"
) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much is done. `counted` shows that as a number too."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), *[MofNCompleteColumn()] * counted)
    console = Console(stderr=True)
    # A thread that redraws could hold the terminal's lock just as a worker is forked.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda done: bar.update(task, completed=done, refresh=True)


class Outputs(ExitStack):
    """A command's output files. Open them first, so that a wrong path wastes no long replay."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        super().__init__()
        self.in_use = set(inputs)
        """No output may overwrite one of these."""

    def create(self, path: Path | None) -> TextIO | None:
        if path is None:
            return None
        if path.is_file() and any(other.exists() and path.samefile(other) for other in self.in_use):
            raise InputError(str(path), "the command already uses it", "Write to another file")
        self.in_use.add(path)
        return self.enter_context(_replacing(path))


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """A command that fails before it writes leaves an earlier file of this name as it was."""
    existed, finished = os.path.lexists(path), False
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    with open(descriptor, "w", encoding="utf-8", newline="") as file:
        try:
            yield file
            finished = True
        finally:
            if path.is_file():
                if finished or file.tell():
                    file.truncate()
                elif not existed:
                    path.unlink()


def jobs_format(path: Path) -> str:
    if path.suffix.lower() not in (".jsonl", ".csv", ".parquet"):
        fix = "End it in .jsonl, .csv or .parquet"
        raise InputError(f"--jobs {path}", "its ending names no format", fix)
    if path.suffix.lower() == ".parquet":
        pyarrow(f"--jobs {path}")
    return path.suffix.lower()


def write_jobs(result: Result, out: TextIO, suffix: str) -> None:
    records = result.jobs()
    if suffix == ".parquet":
        pyarrow(suffix).parquet.write_table(result.jobs_table(), out.buffer)
    elif suffix == ".jsonl":
        out.writelines(json.dumps(record) + "\n" for record in records)
    else:
        rest = iter(records)
        first = list(islice(rest, 1))
        fields = tuple(first[0]) if first else FIELDS
        write_csv(out, fields, map(itemgetter(*fields), chain(first, rest)))


def write_csv(out: TextIO, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(out).writerows(map(_csv_cell, row) for row in chain([header], rows))


def _csv_cell(value: Any) -> Any:
    """A value as a cell that a spreadsheet will not run as a formula."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    if isinstance(value, (dict, list)):
        return json.dumps(value) if value else ""
    return value


def open_store(choices: Choices, location: str) -> Any:
    store = choices.build("storage").implementation.open(location)
    if store.last_number() > 0:
        store.close()
        raise InputError(
            f"--store {location}", "it already holds jobs", "Name a new one, or delete it first"
        )
    return store


def store_jobs(replay: Replay, store: Any) -> None:
    records = _storage_records(replay)
    while batch := list(islice(records, _BATCH)):
        store.write(batch)


def _storage_records(replay: Replay) -> Iterator[JobRecord]:
    cluster = replay.site.cluster
    earlier: dict[int, list[Job]] = {}
    for attempt in replay.clock.interrupted:
        earlier.setdefault(attempt.id, []).append(attempt)
    for submission, job in replay.outcomes():
        if isinstance(job, str):
            yield JobRecord(
                id=submission.id,
                number=submission.number,
                cluster=cluster.name,
                user=submission.spec.user,
                state="REJECTED",
                message=job,
                submit=submission.at,
                end=submission.at,
            )
        else:
            for attempt in (*earlier.get(job.id, ()), job):
                exclusive = exclusive_of(attempt, replay.site.config)
                yield job_record(attempt, cluster, id=label(submission, job), exclusive=exclusive)
