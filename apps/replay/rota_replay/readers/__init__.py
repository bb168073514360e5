"""Histories in every format that a plugin offers, told apart by their content."""

import os
from collections.abc import Mapping
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

from rota.errors import InputError
from rota.notation import split_list
from rota_replay.export import EXPORT_COMMAND
from rota_replay.export_folder import FILES, Export
from rota_replay.gc_pause import gc_paused
from rota_replay.history import History
from rota_replay.readers.format import HistoryFormat, HistoryText
from rota_replay.readers.offered import choose
from rota_replay.readers.sacct.frames import Columns, frame_export, is_parquet
from rota_replay.readers.sacct.jobs import JobReader
from rota_replay.readers.sacct.timestamps import TimeParser, find_zone
from rota_replay.submission import Submission
from rota_slurm.text import read_chunks

__all__ = ["History", "HistoryFormat", "HistoryText", "Submission", "read_history"]


def read_history(
    path: Any,
    *,
    format: str | None = None,
    columns: Columns = None,
    timezone: str | None = None,
    time_format: str | None = None,
    cluster: str | None = None,
    with_use: bool = False,
) -> History:
    """An SWF trace, sacct's output, a workload or a plugin's format, plain or compressed.

    It may also be the folder of an export, or Parquet or a DataFrame, with `columns` mapping
    sacct's names to its own.

    `format` is a format's name or a plugin's .py file; by default the content tells it. The other
    options are for sacct's output: the names of its `columns` if it has no header, the
    `timezone` of its times if not this machine's, a strptime `time_format` if theirs is unusual,
    and the `cluster` to keep if it holds several. `with_use` also reads what its jobs used.
    """
    is_path = isinstance(path, str | os.PathLike)
    notices = []
    if is_path and os.path.isdir(path):
        folder = Export.of(Path(path))
        path, timezone = Path(path, FILES["history"]), timezone or folder.timezone
        notices = list(folder.notices())
    name = os.fspath(path) if is_path else "the DataFrame"
    if not is_path or is_parquet(path):
        export, own_zone = frame_export(path, name, columns)
        zone = own_zone if own_zone and not timezone else find_zone(timezone)
        with gc_paused():
            parser = TimeParser(zone, time_format)
            history = JobReader(export, name, parser, cluster, with_use).read()
    else:
        names = split_list(columns) if isinstance(columns, str) else columns
        if isinstance(names, Mapping) or any("=" in each for each in names or ()):
            cause = "only a DataFrame or Parquet takes a mapping of columns"
            raise InputError(name, cause, "Give the file sacct's names in its header")
        chunks, zone = read_chunks(path), find_zone(timezone)
        head = next(chunks, "")
        text = chain([head], chunks)
        history = _read_text(
            HistoryText(name, head, text, zone, names, time_format, cluster, with_use), format
        )
    history.notices += notices
    history.submissions.sort(key=attrgetter("at"))
    if history.from_accounting and history.submissions:
        history.origin = history.origin or history.submissions[0].at
    if timezone or history.from_accounting:
        history.timezone = zone
    return history


def _read_text(text: HistoryText, format: str | None) -> History:
    if not text.head.strip():
        raise InputError(text.name, "the file is empty", f"Export a history with: {EXPORT_COMMAND}")
    offer = choose(format, text.head)
    for option in ("columns", "time_format", "cluster"):
        if getattr(text, option) and option not in offer.format.options:
            cause = f"--{option.replace('_', '-')} is not for the format {offer.name}"
            raise InputError(text.name, cause, "Leave it out")
    with gc_paused():
        return offer.read(text)
