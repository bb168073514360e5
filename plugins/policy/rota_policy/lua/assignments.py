"""What a script has assigned to `job_desc`, as changes to the request."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from rota.api import JobSpec, Reject, Site, expand_hostlist
from rota_policy.lua import spelling
from rota_policy.lua.constants import (
    ERRORS,
    INFINITE,
    MAIL_TYPES,
    MEM_PER_CPU,
    NICE_OFFSET,
    NO_VAL,
    NO_VAL64,
)
from rota_policy.lua.job_desc import COUNTS, OF_SUBMISSION, TEXTS, TRES, UNSET, Fields

KEPT = frozenset(
    (
        *(*TEXTS, *COUNTS, *TRES, *OF_SUBMISSION),
        *("array_inx", "begin_time", "bitflags", "contiguous", "cpus_per_tres", "dependency"),
        *("mail_type", "mail_user"),
        *("exc_nodes", "licenses", "mem_per_tres", "nice", "pn_min_memory", "priority"),
        *("req_nodes", "requeue", "shared", "site_factor", "time_limit", "time_min"),
    )
) - {"ntasks_per_core"}  # which Slurm does not let a script set
"""The fields whose new values reach the job."""

_NO_MEMORY = dict.fromkeys(("memory", "memory_per_cpu", "memory_per_gpu"))
_ERROR_OF = {
    **dict.fromkeys((*TRES, "cpus_per_tres", "mem_per_tres"), "INVALID_GRES"),
    **dict.fromkeys(("min_nodes", "max_nodes"), "INVALID_NODE_COUNT"),
    **dict.fromkeys(("req_nodes", "exc_nodes"), "INVALID_NODE_NAME"),
    "array_inx": "INVALID_ARRAY",
    "dependency": "DEPENDENCY",
    "licenses": "INVALID_LICENSES",
    "nice": "INVALID_NICE",
    "time_limit": "INVALID_TIME_MIN_LIMIT",
    "time_min": "INVALID_TIME_MIN_LIMIT",
}


def applied(
    request: JobSpec, old: JobSpec | None, fields: Fields, places: Mapping[str, str], site: Site
) -> JobSpec | Reject:
    """The request with the fields in `places` as they are now. `old` is from before an update."""
    changes: dict[str, Any] = {}
    by_field = {}
    for name in places:
        try:
            own = _changes(name, fields, changes.get("gres", request.gres), site)
        except ValueError:
            return _refusal(name, fields, places)
        if old and fields[name] == UNSET[name]:  # In an update, unset is unchanged.
            own = {field: getattr(old, field) for field in own}
        changes |= own
        by_field[name] = own
    try:
        return request.replace(**changes)
    except ValidationError as error:
        first = error.errors()[0]
        words = {*first["loc"][:1], *first["msg"].split()}
        culprit = next((name for name, own in by_field.items() if words & own.keys()), name)
        return _refusal(culprit, fields, places)


def _refusal(name: str, fields: Fields, places: Mapping[str, str]) -> Reject:
    message = ERRORS[_ERROR_OF[name]][1] if name in _ERROR_OF else "Invalid job specification"
    return Reject(message, f"{places[name]}: it set {name} to {str(fields[name])[:200]!r}")


def _changes(name: str, fields: Fields, gres: tuple[Any, ...], site: Site) -> dict[str, Any]:
    value = None if fields[name] == UNSET[name] else fields[name]
    match name:
        case "name" | "comment":
            # Lua counts bytes, so it may have cut a character in two.
            return {name: (value or "").encode(errors="surrogateescape").decode(errors="replace")}
        case "min_nodes" | "max_nodes":
            return _nodes(fields["min_nodes"], fields["max_nodes"])
        case "cpus_per_task" if value:
            return {"cpus_per_task": value, "cpus_per_gpu": None}
        case "cpus_per_tres" if value:
            return {"cpus_per_gpu": _per_gpu(value), "cpus_per_task": None}
        case "cpus_per_tres":
            return {"cpus_per_gpu": None}
        case "mem_per_tres" if value:
            return _NO_MEMORY | {"memory_per_gpu": _per_gpu(value)}
        case "mem_per_tres":
            return {"memory_per_gpu": None}
        case "pn_min_memory":
            return _memory(fields[name])
        case "time_limit":
            return {name: -1 if value in (0, INFINITE) else value and 60 * value}
        case "time_min":
            return {name: 60 * value if value and value != INFINITE else None}
        case "begin_time":
            return {"begin": value and max(value - site.epoch, 0)}
        case "nice":
            return {name: 0 if value is None else value - NICE_OFFSET}
        case "priority":
            return {"hold": "admin" if value == 0 else False, name: value or None}
        case "site_factor":
            return {name: value or 0}
        case "contiguous":
            return {name: bool(value)}
        case "requeue":
            return {name: None if value is None else bool(value)}
        case "shared":
            return {"exclusive": "user" if value == 2 else value == 0, "oversubscribe": value == 1}
        case "bitflags":
            return {"kill_on_invalid_dependency": (None, True, False, True)[fields[name] & 3]}
        case "req_nodes" | "exc_nodes":
            hosts = tuple(expand_hostlist(value)) if value else ()
            return {"node_list" if name == "req_nodes" else "exclude": hosts}
        case "licenses":
            return {name: spelling.read_licenses(value or "")}
        case "mail_type":
            named = (
                kind for kind, bit in MAIL_TYPES.items() if kind != "ALL" and bit & (value or 0)
            )
            return {"mail_types": tuple(sorted(named))}
        case "array_inx":
            return {"array": spelling.read_array(value or "")}
        case "dependency":
            conditions = spelling.read_dependencies(value or "")
            return {"dependencies": conditions, "any_dependency": "?" in (value or "")}
        case _ if name in TRES:
            others = (each for each in gres if each.per != TRES[name])
            # `cpus_per_task` decides, and not the copy of it that stands here.
            text = re.sub(r"(?<![^,])cpu[=:]\d+", "", value or "")
            return {"gres": (*others, *spelling.read_gres(text, TRES[name]))}
        case _ if name in COUNTS:
            return {COUNTS[name][0]: value or None}
    return {name: value}


def _nodes(least: int, most: int) -> dict[str, Any]:
    if most in (0, NO_VAL, INFINITE):
        # "At least one node" leaves the count to the tasks, as no count does.
        return {"nodes": None if least in (0, 1, NO_VAL) else least, "max_nodes": None}
    least = 1 if least in (0, NO_VAL) else least
    return {"nodes": least, "max_nodes": None if most == least else most}


def _memory(memory: int) -> dict[str, Any]:
    if memory == NO_VAL64:
        return {"memory": None, "memory_per_cpu": None}
    if memory > MEM_PER_CPU:
        return _NO_MEMORY | {"memory_per_cpu": memory - MEM_PER_CPU}
    return _NO_MEMORY | {"memory": memory % MEM_PER_CPU}


def _per_gpu(text: str) -> int:
    (gres,) = spelling.read_gres(text, "job")
    return gres.count
