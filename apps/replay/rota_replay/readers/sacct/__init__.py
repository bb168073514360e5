"""Slurm's accounting records: sacct's tables and JSON, and jobcomp/filetxt."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from rota.errors import InputError
from rota_replay.export import EXPORT_COMMAND
from rota_replay.history import History
from rota_replay.readers.format import HistoryText
from rota_replay.readers.sacct.columns import KNOWN, XDMOD, Export
from rota_replay.readers.sacct.jobcomp import jobcomp_export
from rota_replay.readers.sacct.jobs import JobReader
from rota_replay.readers.sacct.json_jobs import json_export
from rota_replay.readers.sacct.repair import RowRepairer
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_slurm.json_stream import json_after_title
from rota_slurm.table import NoHeader, Table

_JOBCOMP = re.compile(r"^[ \t]*JobId=\d+\s.*\bJobState=", re.M)
_XDMOD = re.compile(r"\s*+([^|\n]*\|){10}([\w:-]{4,19}\|){4}[\d:-]+\|\d+:\d+(\|[^|\n]*){10}")


def is_json(head: str) -> bool:
    return json_after_title(head) is not None


def read_sacct(text: HistoryText) -> History:
    head, name, columns, lines = text.head, text.name, text.columns, text.lines()
    parser = TimeParser(text.timezone, text.time_format)
    notices = []
    if (untitled := json_after_title(head)) is not None:
        export = json_export(chain([untitled], islice(text.chunks, 1, None)), name, text.with_use)
    elif _JOBCOMP.search(head):
        export = jobcomp_export(lines, head)
    else:
        if not columns and _XDMOD.match(head):
            columns = XDMOD
            notices.append(
                "The file has no header, and has the layout of an Open XDMoD log. If its columns "
                f"are not {','.join(XDMOD)}, give --columns."
            )
        export = _table_export(lines, name, columns)
    history = JobReader(export, name, parser, text.cluster, text.with_use).read()
    history.notices[:0] = notices
    return history


def _table_export(lines: Iterable[str], name: str, columns: Sequence[str] | None) -> Export:
    try:
        table = Table(lines, name, KNOWN, columns)
    except NoHeader:
        raise InputError(
            name,
            "this is not an SWF trace or a workload, and no header names sacct's columns",
            "If it is sacct's output without a header, name its columns with --columns. "
            "Another format needs its plugin installed, or named with --format FILE.py. "
            f"Or export a history with: {EXPORT_COMMAND}",
        ) from None
    return Export(table.positions, RowRepairer(table).batches())
