"""One generic resource, counted in several ways at once, as in `--gpus=8 --gpus-per-node=4`."""

from typing import Any

from rota.errors import Refused
from rota.model.request import Gres, JobSpec

INVALID_GRES = "Invalid generic resource (gres) specification"

_IMPLIED = (("job", "node", "nodes"), ("job", "task", "tasks"), ("node", "task", "tasks_per_node"))
_PREFERRED: tuple[Any, ...] = ("node", "task", "job", "socket")


def reconciled(spec: JobSpec) -> JobSpec:
    """The counts describe the same devices, so keep one, and the counts that they imply."""
    counts: dict[str, dict[str, int]] = {}
    for gres in spec.gres:
        by_unit = counts.setdefault(gres.name, {})
        by_unit[gres.per] = by_unit.get(gres.per, 0) + gres.count
    for name, by_unit in counts.items():
        kind, _, type_ = name.partition(":")
        if type_ and kind in counts:
            units = {*by_unit, *counts[kind]}
            if len(units) > 1 or "job" in units:
                detail = f"{name} and {kind} are mixed: give each count a type, or none"
                raise Refused(INVALID_GRES, detail)

    changes: dict[str, Any] = {}
    kept = []
    for name, by_unit in counts.items():
        for whole, part, field in _IMPLIED:
            if whole in by_unit and part in by_unit:
                implied, left = divmod(by_unit[whole], by_unit[part])
                asked = changes.get(field) or getattr(spec, field)
                most = (field == "nodes" and changes.get("max_nodes", spec.max_nodes)) or asked
                if left or not (asked or 1) <= implied <= (most or implied):
                    both = f"{by_unit[whole]} {name} a {whole} and {by_unit[part]} a {part}"
                    wanted = f"{asked or 'a whole number of'} {field.replace('_', ' ')}"
                    raise Refused(INVALID_GRES, f"{both} do not make {wanted}")
                changes[field] = implied
                if field == "nodes":
                    changes["max_nodes"] = None
        unit = next(unit for unit in _PREFERRED if unit in by_unit)
        kept.append((name, by_unit[unit], unit))
    try:
        return spec.replace(gres=tuple(Gres(*gres) for gres in kept), **changes)
    except ValueError:
        raise Refused(INVALID_GRES, "its counts are too large") from None
