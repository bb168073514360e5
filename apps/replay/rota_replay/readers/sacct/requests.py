"""A job's request, recovered once for all the rows that have the same cells."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress, count
from math import nan
from sys import intern
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from rota.api import UNLIMITED, Bools, JobSpec
from rota.notation import Hostlist
from rota_replay.allocation import RecordedSize
from rota_replay.readers.sacct.block import Block, Seconds
from rota_replay.readers.sacct.cells import CUT_SHORT, parse_cell, parse_span
from rota_replay.readers.sacct.named_nodes import NamedNodes
from rota_replay.readers.sacct.resources import PLAIN, Sizes, resources
from rota_replay.readers.sacct.submit_line import split_lines, take_added, take_comment
from rota_slurm.table import CELL_BREAK

NO_RESERVATION = "used a reservation that --reservations does not give, and run without it"
_NAMES = ("user", "account", "partition", "qos")
_COLUMNS = (*_NAMES, *Sizes._fields, "timelimit", "timelimitraw", "constraints", "reservation")
_BLANK_ROW = dict.fromkeys(_COLUMNS, "")
_NO_LIMIT_GIVEN = ("", "partition_limit", "partition", "invalid", "unknown", "none", "0")
_CACHED_REQUESTS = 2**18
_LONGEST_COMMENT = 65536

_Key = tuple[bytes, str, bool, int]
"""A row's cells, its options, whether it ran, and its nodes if only NodeList counts them."""


class _Request(NamedTuple):
    spec: JobSpec
    record: RecordedSize | None
    assumed: tuple[str, ...]
    limit: float
    reservation: str = ""


_OF_A_DROPPED_ROW = _Request(PLAIN, None, (), nan)


class Requests(NamedTuple):
    """The columns of one block."""

    specs: Sequence[JobSpec]
    records: Sequence[RecordedSize | None]
    assumed: Sequence[tuple[str, ...]]
    """Keys for `History.adjusted`."""
    limits: Seconds
    names: list[str]
    comments: list[str]
    reservations: Sequence[str]
    delays: dict[int, Mapping[str, str]]
    """By row, the options that kept a job from starting."""


class RequestReader:
    """Reads the blocks of one export."""

    def __init__(self, file: str) -> None:
        self._nodes = NamedNodes(file)
        self._known: dict[_Key, _Request] = {}

    def read(self, block: Block, ran: Bools) -> Requests:
        names = [name.strip()[:1024] for name in block["jobname"]]
        lines, comments = _comments(block, names)
        options, delays = zip(*split_lines(lines, names), strict=True)
        self._nodes.count_hostlists(block["nodelist"])
        counted = "alloctres" in block or "allocnodes" in block
        listed = [0] * len(block) if counted else map(_node_count, block["nodelist"])
        keys = list(zip(block.joined(_COLUMNS), options, ran.tolist(), listed, strict=True))
        if len(self._known) > _CACHED_REQUESTS:
            self._known.clear()
        found = list(map(self._known.get, keys))
        columns = block.present(_COLUMNS)
        for row in [row for row, request in enumerate(found) if request is None]:
            try:
                found[row] = self._known.get(keys[row]) or self._parse_and_cache(columns, keys[row])
            except ValueError as error:
                found[row] = _OF_A_DROPPED_ROW
                block.fail(row, str(error))
        specs, records, assumed, limits, reservations = zip(*found, strict=True)
        typed = {row: delays[row] for row in compress(count(), delays)}
        return Requests(
            specs, records, assumed, np.array(limits), names, comments, reservations, typed
        )

    def _parse_and_cache(self, columns: list[str], key: _Key) -> _Request:
        joined, options, ran, listed = key
        cells = map(str.strip, joined.decode().split(CELL_BREAK))
        row = _BLANK_ROW | dict(zip(columns, cells, strict=True))
        cut = [name for name in row if row[name].endswith("+")] if b"+" in joined else []
        row |= {name: "" for name in cut if name not in _NAMES}
        if listed:
            row["allocnodes"] = str(listed)
        spec, record, assumed = _recover(row, options, ran)
        for nodes in spec.node_list, spec.exclude:
            self._nodes.count(nodes, "list in SubmitLine")
        limit = spec.time_limit if spec.time_limit and spec.time_limit > 0 else nan
        assumed = (CUT_SHORT, *assumed) if cut else assumed
        reservation = row["reservation"] if NO_RESERVATION in assumed else ""
        self._known[key] = _Request(spec, record, assumed, float(limit), reservation)
        return self._known[key]


def _comments(block: Block, names: list[str]) -> tuple[list[str], list[str]]:
    """The command lines without their comments, which are often unique, and the comments."""
    lines, comments = block["submitline"].copy(), block["comment"].copy()
    if "comment" in block:
        comments = [intern(text.strip()[:_LONGEST_COMMENT]) for text in comments]
    for row in [row for row, line in enumerate(lines) if " --comm" in line]:
        lines[row], comment = take_comment(lines[row].strip(), comments[row], names[row])
        comments[row] = intern(comment[:_LONGEST_COMMENT])
    return lines, comments


@lru_cache(maxsize=2**14)
def _node_count(hostlist: str) -> int:
    """0 for `None assigned`, and for a list that is cut short."""
    try:
        unusable = hostlist.strip().startswith(("None", "(null)")) or "+" in hostlist
        return 0 if unusable else len(Hostlist(hostlist.strip()))
    except ValueError:
        return 0


def _recover(
    row: Mapping[str, str], options: str, ran: bool
) -> tuple[JobSpec, RecordedSize, tuple[str, ...]]:
    sizes = Sizes._make(map(row.__getitem__, Sizes._fields))
    options, extra = take_added(options)
    shared, record, assumed = resources(sizes, options, ran)
    fields = {**shared, "account": row["account"] or None, "qos": row["qos"] or None}
    if extra:
        fields["extra"] = extra
    if row["partition"] and row["partition"] not in fields.get("partition", "").split(","):
        fields["partition"] = row["partition"]
    limit = _time_limit(row["timelimitraw"] or row["timelimit"])
    # With --time-min the column has the limit that it got under the old policy.
    if limit and not ("time_min" in fields and "time_limit" in fields):
        fields["time_limit"] = limit
        fields.pop("time_min", None)
    if row["constraints"] not in ("", "(null)"):
        fields["features"] = row["constraints"].strip("|")
    if row["reservation"] not in ("", "(null)"):
        assumed += (NO_RESERVATION,)
    try:
        return JobSpec(user=row["user"] or "unknown", **fields), record, assumed
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{' '.join(map(str, fault['loc'][:1]))}: {fault['msg']}") from None


@lru_cache(maxsize=2**12)
def _time_limit(text: str) -> int | None:
    if text.lower() in _NO_LIMIT_GIVEN:
        return None
    limit = parse_cell("Timelimit", parse_span, text.removesuffix(".0"))
    return -1 if limit == UNLIMITED else limit
