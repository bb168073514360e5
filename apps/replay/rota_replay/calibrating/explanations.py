"""Everything that is worth a replay, read off the record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rota_replay.calibrating import settings, spells
from rota_replay.calibrating.limits import limits_met
from rota_replay.calibrating.record import Record
from rota_replay.calibration.model import Line

_SEPARATE_LIMITS = 3
_MOST_LINES = 70
"""Of the file's 100. The rest are its comments."""
_MOST_SPELLS = 40


@dataclass(frozen=True, eq=False)
class Explanation:
    title: str
    forms: tuple[tuple[Line, ...], ...]
    """Ways of putting it, the likeliest first."""


def explanations(record: Record, may_order: bool, needs_usage: bool) -> list[Explanation]:
    """The most doubtful first."""
    found = list(_explanations(record, may_order, needs_usage))
    forms = ((title, tuple(dict.fromkeys(filter(None, map(tuple, ways))))) for title, ways in found)
    return [Explanation(title, ways) for title, ways in forms if ways][::-1]


def _explanations(
    record: Record, may_order: bool, needs_usage: bool
) -> Iterator[tuple[str, Sequence[Sequence[Line]]]]:
    closures, missing = spells.closures(record), list(spells.never_used(record))[:10]
    open_ = ~spells.closed_waits(record, closures)
    limits = limits_met(record, open_)
    for met in limits:
        open_[met.waits] = False
    orders = settings.recorded_orders(record) if may_order else []
    usages = list(settings.usages(record)) if needs_usage and not orders else []
    extra = list(settings.extra_nodes(record))[:10]
    used = len(closures + missing + limits + extra) + max(map(len, usages), default=0) + 3
    most = max(min(_MOST_LINES - used, _MOST_SPELLS), 0)

    yield "The whole machine was away", [closures]
    yield "There were more nodes than slurm.conf has", [extra]
    yield "There were fewer nodes than slurm.conf has", [missing]
    yield "The queue went by the recorded priorities", [[each] for each in orders]
    yield "There was usage at the start", usages
    for title, setting in (
        ("Nodes were free only some time after a job's end", settings.release_delay(record)),
        ("Backfill planned further ahead than a day", settings.backfill_window(record)),
    ):
        yield title, [[setting]] if setting else []
    for met in limits[:_SEPARATE_LIMITS]:
        yield "A limit was met", [[met.limit]]
    yield "Lesser limits were met", [[met.limit for met in limits[_SEPARATE_LIMITS:]]]
    marks = open_ & spells.not_behind_wider(record), open_
    forms = [spells.partial_spells(record, waits, missing, most) for waits in marks]
    yield "A partition had only some of its nodes", [[s for s in forms[1] if s.only_for]]
    spare = most - sum(bool(spell.only_for) for spell in forms[1])
    general = [[spell for spell in form if not spell.only_for][:spare] for form in forms]
    yield "Part of the machine was away", general
