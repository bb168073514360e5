"""Histories in every format that rota reads, told apart by their content."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from operator import attrgetter

from rota.errors import InputError
from rota.formats.text import PathLike, read_chunks, split_lines
from rota_replay.history import History
from rota_replay.readers.swf import read_swf
from rota_replay.readers.workload import read_simulator_events, read_workload

__all__ = ["read_history"]

_SWF = re.compile(r"^[ \t]*(;[; \t]*MaxProcs[ \t]*:|(-?[\d.]+[ \t]+){17}-?\d)", re.M | re.I)
_EVENTS = re.compile(r"^[ \t]*-dt\s.*submit_batch_job", re.M)
_WORKLOAD = re.compile(r"(\s*(#|//).*\n)*+\s*\{")


def read_history(path: PathLike) -> History:
    """An SWF trace, sacct's output or a workload, plain or compressed."""
    name = os.fspath(path)
    chunks = read_chunks(path)
    head = next(chunks, "")
    lines = split_lines(chain([head], chunks), name)
    with _no_collection():
        if _WORKLOAD.match(head):
            history = read_workload(lines, name)
        elif _EVENTS.search(head):
            history = read_simulator_events(lines, name)
        elif _SWF.search(head):
            history = read_swf(lines, name)
        else:
            raise InputError(name, "this is neither an SWF trace nor a workload")
    history.submissions.sort(key=attrgetter("at"))
    return history


@contextmanager
def _no_collection() -> Iterator[None]:
    """A reader makes millions of objects and no cycles, so looking for cycles only costs time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
