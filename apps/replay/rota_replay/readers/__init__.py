"""Histories in every format that a plugin offers, told apart by their content."""

import os
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from rota.errors import InputError
from rota.notation import split_list
from rota_replay.export import EXPORT_COMMAND
from rota_replay.gc_pause import gc_paused
from rota_replay.history import History
from rota_replay.readers.format import HistoryFormat, HistoryText
from rota_replay.readers.offered import choose
from rota_replay.readers.sacct.timestamps import find_zone
from rota_replay.submission import Submission
from rota_slurm.text import PathLike, read_chunks

__all__ = ["History", "HistoryFormat", "HistoryText", "Submission", "read_history"]


def read_history(
    path: PathLike,
    *,
    format: str | None = None,
    columns: str | Sequence[str] | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    cluster: str | None = None,
    with_use: bool = False,
) -> History:
    """An SWF trace, sacct's output, a workload or a plugin's format, plain or compressed.

    `format` is a format's name or a plugin's .py file; by default the content tells it. The other
    options are for sacct's output: the names of its `columns` if it has no header, the
    `timezone` of its times if not this machine's, a strptime `time_format` if theirs is unusual,
    and the `cluster` to keep if it holds several. `with_use` also reads what its jobs used.
    """
    name = os.fspath(path)
    chunks = read_chunks(path)
    head = next(chunks, "")
    if not head.strip():
        raise InputError(name, "the file is empty", f"Export a history with: {EXPORT_COMMAND}")
    offer = choose(format, head)
    given = {"columns": columns, "time_format": time_format, "cluster": cluster}
    for option in (option for option in given if given[option]):
        if option not in offer.format.options:
            cause = f"--{option.replace('_', '-')} is not for the format {offer.name}"
            raise InputError(name, cause, "Leave it out")
    names = split_list(columns) if isinstance(columns, str) else columns
    zone = find_zone(timezone)
    with gc_paused():
        text = chain([head], chunks)
        history = offer.read(
            HistoryText(name, head, text, zone, names, time_format, cluster, with_use)
        )
    history.submissions.sort(key=attrgetter("at"))
    if history.from_accounting and history.submissions:
        history.origin = history.origin or history.submissions[0].at
    if timezone or history.from_accounting:
        history.timezone = zone
    return history
