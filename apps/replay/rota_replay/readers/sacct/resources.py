"""What a job asked for in CPUs, nodes, memory and the like, from its columns and command line.

The columns hold the totals that Slurm settled on, script and site plugins included. The line adds
what they lack, and gives the layout of tasks where it accounts for those totals.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from rota.formats.sbatch import OptionError, parse_request
from rota.formats.sbatch.values import gres as parse_gres
from rota.formats.units import parse_size, parse_tres
from rota.model.request import Gres, JobSpec
from rota_replay.readers.sacct.cells import parse_amount, parse_cell
from rota_replay.readers.sacct.submit_line import COMPLETE, UNMODELLED

PLAIN = JobSpec(user="-", type="batch")

_LAYOUT = ("nodes", "max_nodes", "tasks", "cpus_per_task", "cpus_per_gpu", "tasks_per_node")
_MEMORY = ("memory", "memory_per_cpu", "memory_per_gpu")
# Records from before Slurm 17.02 mark memory for each CPU with this bit, and sacct prints it.
_PER_CPU_FLAG = 2**31

Fields = dict[str, Any]


class Sizes(NamedTuple):
    """Cells named by `column_key`. That of a missing column is empty."""

    reqcpus: str
    reqnodes: str
    reqmem: str
    reqtres: str
    reqgres: str
    alloccpus: str
    allocnodes: str
    alloctres: str


@lru_cache(maxsize=2**14)
def resources(row: Sizes, line: str, ran: bool) -> tuple[Mapping[str, Any], tuple[str, ...]]:
    """Fields of a JobSpec, and keys for `History.adjusted`. Raises ValueError.

    `line` has the options that `split_line` keeps.
    """
    words = line.split()
    complete = COMPLETE in words
    unmodelled = dict.fromkeys(word for word in words if word.startswith(UNMODELLED))
    assumed = [f"gave --{word[1:]}, which a replay ignores" for word in unmodelled]
    typed = _typed(tuple(word for word in words if word not in unmodelled))
    if typed is None:
        assumed.append("had a SubmitLine that could not be read, so their columns were used")
    fields = dict(typed or {})
    asked = parse_cell("ReqTRES", _tres, row.reqtres)
    given = parse_cell("AllocTRES", _tres, row.alloctres) if ran or not asked else {}
    given_cpus = given.get("cpu") or parse_cell("AllocCPUS", parse_amount, row.alloccpus)
    given_nodes = given.get("node") or parse_cell("NNodes", parse_amount, row.allocnodes)
    asked_cpus = parse_cell("ReqCPUS", parse_amount, row.reqcpus) or asked.get("cpu") or given_cpus
    asked_nodes = (
        parse_cell("ReqNodes", parse_amount, row.reqnodes) or asked.get("node") or given_nodes
    )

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
    return {"type": "batch", **fields}, tuple(assumed)


_tres = lru_cache(maxsize=2**12)(parse_tres)


@lru_cache(maxsize=2**14)
def _typed(options: tuple[str, ...]) -> Fields | None:
    """The fields that a command line sets."""
    try:
        spec = parse_request(options, user=PLAIN.user) if options else PLAIN
    except OptionError:
        return None
    values = {name: getattr(spec, name) for name in spec.__dataclass_fields__ if name != "name"}
    return {name: value for name, value in values.items() if value != getattr(PLAIN, name)}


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
    size = parse_cell("ReqMem", parse_size, amount) if amount else total
    if not size:
        return {}
    if 0 < size - _PER_CPU_FLAG < 2**24:
        return {"memory_per_cpu": size - _PER_CPU_FLAG}
    if text.endswith(("c", "n")):
        return {"memory_per_cpu" if text.endswith("c") else "memory": size}
    if "nodes" not in fields and cpus > 1:
        return {"memory_per_cpu": max(size // cpus, 1)}
    return {"memory": max(size // max(nodes, 1), 1)}


def _generic_resources(row: Sizes, tres: dict[str, int], fields: Fields) -> Fields:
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
        found = parse_cell("ReqGRES", parse_gres, row.reqgres.removeprefix("PER_NODE:"))
    typed = fields.get("gres", ())
    kinds = {gres.kind for gres in typed}
    licenses = {name[8:]: n for name, n in tres.items() if name.startswith("license/") and n}
    return {
        "gres": (*typed, *(gres for gres in found if gres.kind not in kinds)),
        "licenses": tuple((licenses | dict(fields.get("licenses", ()))).items()),
    }
