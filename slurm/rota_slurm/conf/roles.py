"""The keys that choose plugins, and what a slurm.conf gets without them."""

from dataclasses import replace
from typing import Annotated

from pydantic import StringConstraints

from rota.api import Settings
from rota_slurm.conf.lines import Entry
from rota_slurm.conf.records import fold

DEFAULT_POLICIES = ("lua", "partitions", "limits", "topology", "preempt", "mail")
"""Those that carry out Slurm's own keys, and so are on wherever they are installed."""
NO_PREEMPTION = "preempt/none"

_Choice = Annotated[str, StringConstraints(to_lower=True)]
"""A role's name matches in any letter case, so everything that compares one sees it in lower."""


class RoleKeys(Settings):
    priority_type: _Choice = "priority/multifactor"
    """The plugin that orders the queue."""
    fair_share_type: _Choice | None = None
    """The fair-share algorithm. Unset, the priority type chooses."""
    usage_type: _Choice = "usage/decay"
    """The plugin that bills jobs and decays usage."""
    select_type: _Choice = "select/cons_tres"
    """The plugin that chooses nodes."""
    scheduler_type: _Choice = "sched/backfill"
    """The plugin that decides which jobs start when."""
    preempt_type: _Choice = NO_PREEMPTION
    """The plugin that says who may displace whom."""
    accounting_storage_type: _Choice = "accounting_storage/sqlite"
    """The plugin that keeps job records."""
    dispatch_type: _Choice = "dispatch/local"
    """The plugin that reaches the nodes."""


_DEFAULTS = {fold(name): field.default for name, field in RoleKeys.model_fields.items()}
PREFIXES = {key: (name or "fairshare").partition("/")[0] for key, name in _DEFAULTS.items()}
_TAKEN_AS_THE_DEFAULT = {
    "selecttype": ("select/cons_res", "select/serial"),
    "accountingstoragetype": [f"accounting_storage/{n}" for n in ("slurmdbd", "mysql", "filetxt")],
}
"""Slurm's plugins that have no namesake here."""


def with_full_name(entry: Entry, notices: list[str]) -> Entry:
    """A role's key with the name that plugins offer: `backfill` is `sched/backfill`."""
    key = fold(entry.key)
    name = entry.value if "/" in entry.value else f"{PREFIXES[key]}/{entry.value}"
    if name.lower() in _TAKEN_AS_THE_DEFAULT.get(key, ()):
        notices.append(f"{entry.place}: {name} is taken as {_DEFAULTS[key]}")
        name = _DEFAULTS[key]
    return replace(entry, value=name)
