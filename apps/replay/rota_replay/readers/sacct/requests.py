"""A job's request, from its columns and the options on its command line.

The columns hold the totals that Slurm settled on, script and site plugins included. The line adds
what they lack, and gives the layout of tasks where it accounts for those totals.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress, count
from math import nan
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import ValidationError

from rota.formats.sbatch import OptionError, parse_request
from rota.formats.sbatch.values import gres as parse_gres
from rota.formats.units import parse_size, parse_tres
from rota.model.cluster import UNLIMITED
from rota.model.request import Gres, JobSpec
from rota_replay.readers.sacct.block import Block, Mask, Seconds
from rota_replay.readers.sacct.cells import parse_amount, parse_span
from rota_replay.readers.sacct.submit_line import COMPLETE, UNMODELLED, split_lines

CUT_SHORT = "had a value cut short with + (export with -P to avoid that)"

_LAYOUT = ("nodes", "max_nodes", "tasks", "cpus_per_task", "cpus_per_gpu", "tasks_per_node")
_MEMORY = ("memory", "memory_per_cpu", "memory_per_gpu")
# Records from before Slurm 17.02 mark memory for each CPU with this bit, and sacct prints it.
_PER_CPU_FLAG = 2**31
_PLAIN = JobSpec(user="-", type="batch")
_NO_LIMIT_GIVEN = ("", "partition_limit", "partition", "invalid", "unknown", "none", "0")
_RAN = b"", b"ran"
_REMEMBERED_REQUESTS = 2**18

Fields = dict[str, Any]
T = TypeVar("T")


class Columns(NamedTuple):
    """The cells that make a request, named by `column_key`. A missing column is empty."""

    user: str
    account: str
    partition: str
    qos: str
    timelimit: str
    timelimitraw: str
    reqcpus: str
    reqnodes: str
    reqmem: str
    reqtres: str
    reqgres: str
    alloccpus: str
    allocnodes: str
    alloctres: str
    constraints: str
    reservation: str


class Request(NamedTuple):
    spec: JobSpec
    assumed: tuple[str, ...]
    """Keys for `History.adjusted`."""
    limit: float
    """NaN if it has none."""


class Requests(NamedTuple):
    """The columns of one block."""

    specs: Sequence[JobSpec]
    assumed: Sequence[tuple[str, ...]]
    limits: Seconds
    names: list[str]
    delays: dict[int, Mapping[str, str]]
    """By row, the options that kept a job from starting."""


class RequestReader:
    """Recovers each distinct request of an export once."""

    def __init__(self) -> None:
        self._known: dict[bytes, Request] = {}

    def read(self, block: Block, ran: Mask) -> Requests:
        names = [name.strip()[:1024] for name in block["jobname"]]
        options, delays = zip(*split_lines(block["submitline"], names), strict=True)
        parts = (
            block.together(Columns._fields),
            map(str.encode, options),
            map(_RAN.__getitem__, ran.tolist()),
        )
        keys = list(map(b"\0".join, zip(*parts, strict=True)))
        if len(self._known) > _REMEMBERED_REQUESTS:
            self._known.clear()
        found = list(map(self._known.get, keys))
        for row in [row for row, request in enumerate(found) if request is None]:
            found[row] = _UNUSED
            if row not in block.dropped:
                try:
                    found[row] = self._known[keys[row]] = self._known.get(keys[row]) or recover(
                        block.cells(row, Columns._fields), tuple(options[row].split()), ran[row]
                    )
                except ValueError as error:
                    block.fail(row, str(error))
        specs, assumed, limits = zip(*found, strict=True)
        typed = {row: delays[row] for row in compress(count(), delays)}
        return Requests(specs, assumed, np.array(limits), names, typed)


_UNUSED = Request(_PLAIN, (), nan)


def recover(cells: Iterable[str], options: tuple[str, ...], ran: bool) -> Request:
    """`cells` are those of `Columns`, and `options` from its SubmitLine. Raises ValueError."""
    assumed = []
    row, complete = Columns(*map(str.strip, cells)), COMPLETE in options
    if "+" in "".join(row) and any(cell.endswith("+") for cell in row):
        assumed.append(CUT_SHORT)
        row = Columns(*row[:4], *("" if cell.endswith("+") else cell for cell in row[4:]))
    if unmodelled := dict.fromkeys(word for word in options if word.startswith(UNMODELLED)):
        assumed += [f"gave --{word[1:]}, which a replay ignores" for word in unmodelled]
        options = tuple(word for word in options if word not in unmodelled)
    typed = _typed(options)
    if typed is None:
        assumed.append("had a SubmitLine that could not be read, so their columns were used")
    fields = dict(typed or {})
    asked = _cell("ReqTRES", _tres, row.reqtres)
    given = _cell("AllocTRES", _tres, row.alloctres) if ran or not asked else {}
    given_cpus = given.get("cpu") or _cell("AllocCPUS", parse_amount, row.alloccpus)
    given_nodes = given.get("node") or _cell("NNodes", parse_amount, row.allocnodes)
    asked_cpus = _cell("ReqCPUS", parse_amount, row.reqcpus) or asked.get("cpu") or given_cpus
    asked_nodes = _cell("ReqNodes", parse_amount, row.reqnodes) or asked.get("node") or given_nodes

    cpus = asked_cpus
    explained = (complete and typed is not None) or fields.get("exclusive")
    if ran and not explained and given_cpus > cpus + max(given_nodes, 1):
        assumed.append("got more CPUs than they asked for, for no recorded reason, and keep them")
        cpus = given_cpus
    if not _accounts_for(fields, cpus, asked_nodes, given_nodes if ran else 0, complete):
        _lay_out(fields, cpus, asked_nodes, given_nodes if ran else 0)
    if fields.keys().isdisjoint(_MEMORY):
        fields |= _memory(row.reqmem, (asked or given).get("mem"), fields, asked_cpus, asked_nodes)
    fields |= _generic_resources(row, asked or given, fields)

    if row.partition and row.partition not in fields.get("partition", "").split(","):
        fields["partition"] = row.partition
    limit = _time_limit(row)
    # With --time-min the column has the limit that it got under the old policy.
    if limit and not ("time_min" in fields and "time_limit" in fields):
        fields["time_limit"] = limit
        fields.pop("time_min", None)
    if row.constraints and row.constraints != "(null)":
        fields["features"] = row.constraints.strip("|")
    if row.reservation and row.reservation != "(null)":
        assumed.append("used a reservation, which the history does not hold, and run without it")
    fields |= {"account": row.account or None, "qos": row.qos or None}
    try:
        spec = JobSpec(user=row.user or "unknown", **{"type": "batch", **fields})
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{' '.join(map(str, fault['loc'][:1]))}: {fault['msg']}") from None
    limit = spec.time_limit or -1
    return Request(spec, tuple(assumed), float(limit) if limit > 0 else nan)


def _cell(column: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except (ValueError, OptionError) as error:
        raise ValueError(f"{column}: {error}") from None


_tres = lru_cache(maxsize=2**12)(parse_tres)


@lru_cache(maxsize=2**14)
def _typed(options: tuple[str, ...]) -> Fields | None:
    """The fields that a command line sets."""
    try:
        spec = parse_request(options, user=_PLAIN.user) if options else _PLAIN
    except OptionError:
        return None
    values = {name: getattr(spec, name) for name in spec.__dataclass_fields__ if name != "name"}
    return {name: value for name, value in values.items() if value != getattr(_PLAIN, name)}


def _accounts_for(fields: Fields, cpus: int, nodes: int, given_nodes: int, complete: bool) -> bool:
    """Whether the line's own options come to the recorded totals."""
    least = fields.get("nodes", 1)
    tasks = fields.get("tasks") or least * fields.get("tasks_per_node", 1)
    if complete and "nodes" not in fields and "tasks" in fields:
        least = nodes
    if not complete and "nodes" not in fields and given_nodes == 1 and tasks > 1:
        return False
    if complete and ("max_nodes" in fields or "cpus_per_gpu" in fields):
        return True
    return cpus in (0, tasks * fields.get("cpus_per_task", 1)) and nodes in (0, least)


def _lay_out(fields: Fields, cpus: int, nodes: int, given_nodes: int) -> None:
    """The loosest layout with the recorded totals, so that whatever really ran can run."""
    per_task = fields.get("cpus_per_task", 1)
    for name in _LAYOUT:
        fields.pop(name, None)
    cpus = max(cpus, nodes, 1)
    if cpus % per_task or cpus // per_task < nodes:
        per_task = 1
    fields["tasks"] = cpus // per_task
    if per_task > 1:
        fields["cpus_per_task"] = per_task
    # ReqNodes is 1 for a job that named no number of nodes.
    if nodes > 1 or given_nodes == 1 or (nodes == 1 and cpus == 1):
        fields["nodes"] = max(nodes, 1)
        if given_nodes > fields["nodes"]:
            fields["max_nodes"] = given_nodes
    if any(gres.per == "task" for gres in fields.get("gres", ())):
        del fields["gres"]


def _memory(text: str, total: int | None, fields: Fields, cpus: int, nodes: int) -> Fields:
    """Up to Slurm 20.11 ReqMem ends in c or n. Later it is the total, as in ReqTRES."""
    amount = text.rstrip("cn?").replace(" ", "")
    size = _cell("ReqMem", parse_size, amount) if amount else total
    if not size:
        return {}
    if 0 < size - _PER_CPU_FLAG < 2**24:
        return {"memory_per_cpu": size - _PER_CPU_FLAG}
    if text.endswith(("c", "n")):
        return {"memory_per_cpu" if text.endswith("c") else "memory": size}
    if "nodes" not in fields and cpus > 1:
        return {"memory_per_cpu": max(size // cpus, 1)}
    return {"memory": max(size // max(nodes, 1), 1)}


def _generic_resources(row: Columns, tres: dict[str, int], fields: Fields) -> Fields:
    totals = {name[5:]: n for name, n in tres.items() if name.startswith("gres/") and n}
    for kind in [name for name in totals if ":" not in name]:
        types = [name for name in totals if name.startswith(f"{kind}:")]
        # A request cannot mix the two forms, so the types stand only if they make up the whole.
        for name in [kind] if sum(totals[name] for name in types) >= totals[kind] else types:
            del totals[name]
    nodes = fields.get("nodes")
    found = tuple(
        Gres(name, count // nodes) if nodes and count % nodes == 0 else Gres(name, count, "job")
        for name, count in totals.items()
        if count > 0
    )
    if not found and row.reqgres and row.reqgres != "(null)":
        found = _cell("ReqGRES", parse_gres, row.reqgres.removeprefix("PER_NODE:"))
    typed = fields.get("gres", ())
    kinds = {gres.name.partition(":")[0] for gres in typed}
    licenses = {name[8:]: n for name, n in tres.items() if name.startswith("license/") and n}
    return {
        "gres": (*typed, *(gres for gres in found if gres.name.partition(":")[0] not in kinds)),
        "licenses": tuple((licenses | dict(fields.get("licenses", ()))).items()),
    }


def _time_limit(row: Columns) -> int | None:
    text = row.timelimitraw or row.timelimit
    if text.lower() in _NO_LIMIT_GIVEN:
        return None
    limit = _cell("Timelimit", parse_span, text.removesuffix(".0"))
    return -1 if limit == UNLIMITED else limit
