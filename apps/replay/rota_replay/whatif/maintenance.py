"""`ReservationName=maint StartTime=... Duration=...`: nodes that no job may use for a while."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from rota.api import Reservation, Site
from rota.errors import InputError
from rota.notation import expand_hostlist, quoted, split_list, suggest
from rota.runtime import Event, events
from rota_replay.history import History
from rota_replay.whatif.scenario import EXAMPLES, Edit, length
from rota_replay.window import moment
from rota_slurm.conf.records import no_such
from rota_slurm.moments import parse_moment

_KEYS = ("StartTime", "Duration", "EndTime", "Nodes", "PartitionName", "Flags", "Users", "Accounts")
_SPELLINGS = {key.lower(): key for key in _KEYS} | {
    "start": "StartTime",
    "end": "EndTime",
    "partition": "PartitionName",
    "user": "Users",
}
_REPEATS = {"DAILY": timedelta(days=1), "WEEKLY": timedelta(weeks=1)}
_FLAGS = ("MAINT", "IGNORE_JOBS", "OVERLAP", *_REPEATS)
_FORM = f"Write, say, {EXAMPLES['reservation']}"


def maintenance_events(
    edits: Sequence[Edit], history: History, site: Site
) -> Iterator[tuple[int, Event]]:
    """The scheduler knows of each from the start, and of a repeat once the one before is over."""
    by_name: dict[str, dict[str, Edit]] = {}
    for edit in edits:
        if not (key := _SPELLINGS.get(edit.key.lower())):
            cause = f"a maintenance has no {quoted(edit.key)}"
            raise InputError(edit.place, cause, suggest(edit.key, _KEYS))
        by_name.setdefault(edit.name, {})[key] = edit
    jobs = history.submissions
    first, last = (jobs[0].at, jobs[-1].at) if jobs else (history.origin, history.origin)
    first = first if history.since is None else history.since
    for name, keys in by_name.items():
        start, end = _period(keys, history, first)
        every, nodes = _repeat(keys, end - start), _nodes(keys, site)
        if start > last or (end <= first and not every):
            span = f"{history.format_time(first)} to {history.format_time(last)}"
            cause = f"it is outside the history, which goes from {span}"
            fix = "Give a StartTime within it, or one such as now+3days, where now is its start"
            raise InputError(keys["StartTime"].place, cause, fix)
        made = min(first, history.origin)
        while start <= last:
            if end > first:
                # Its name is none that the history's own reservations can have.
                kept = Reservation(
                    name=f"{name} (added)", nodes=nodes, start=start, end=end, flags=("MAINT",)
                )
                yield made, events.Reserve(kept)
                made = end
            if not every:
                break
            start, end = (site.time_of(site.moment(time) + every) for time in (start, end))


def _period(keys: dict[str, Edit], history: History, first: int) -> tuple[int, int]:
    place = next(iter(keys.values())).place
    if "StartTime" not in keys or ("Duration" in keys) == ("EndTime" in keys):
        raise InputError(place, "it needs a StartTime, and a Duration or an EndTime", _FORM)
    start = _moment(keys["StartTime"], history, first)
    if given := keys.get("Duration"):
        end = start + length(given.value, given.place)
    else:
        end = _moment(keys["EndTime"], history, first)
    if end <= start:
        raise InputError(place, "it ends no later than it starts", "Give it a later end")
    return start, end


def _moment(edit: Edit, history: History, first: int) -> int:
    if not edit.value.lower().startswith("now"):
        return moment(history, edit.value, edit.place) or 0
    try:
        return parse_moment(edit.value, first)
    except ValueError as error:
        raise InputError(edit.place, str(error), "Write, say, now+3days") from None


def _repeat(keys: dict[str, Edit], seconds: int) -> timedelta | None:
    every = None
    for flag in split_list(keys["Flags"].value.upper()) if "Flags" in keys else ():
        place = keys["Flags"].place
        if flag not in _FLAGS:
            raise InputError(
                place, f"a maintenance has no flag {quoted(flag)}", suggest(flag, _FLAGS)
            )
        every = _REPEATS.get(flag, every)
        if every and seconds >= every.total_seconds():
            raise InputError(place, "it lasts until it comes again", "Give a shorter Duration")
    return every


def _nodes(keys: dict[str, Edit], site: Site) -> tuple[str, ...]:
    nodes, partitions = site.cluster.nodes, site.cluster.partitions
    if (given := keys.get("Nodes")) and given.value.upper() != "ALL":
        try:
            names = tuple(expand_hostlist(given.value))
        except ValueError as error:
            raise InputError(given.place, str(error), "Write, say, n[01-16] or ALL") from None
        for name in (name for name in names or ("",) if name not in nodes.index_of):
            raise InputError(given.place, *no_such("node", name, nodes.names))
        return names
    if given := keys.get("PartitionName"):
        if given.value not in partitions:
            raise InputError(given.place, *no_such("partition", given.value, partitions))
        return tuple(nodes.names[node] for node in partitions[given.value].nodes)
    return tuple(nodes.names)
