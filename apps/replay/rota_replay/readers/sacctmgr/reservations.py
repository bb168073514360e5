"""From listed reservations to bookings: when each was made, and which jobs ran in it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import itemgetter

from rota.api import JobSpec
from rota.notation import expand_hostlist, split_list
from rota_replay.bookings import Booking
from rota_replay.history import History
from rota_replay.readers.sacct.requests import NO_RESERVATION
from rota_replay.readers.sacctmgr.listing import Entry, Listing
from rota_replay.submission import Submission
from rota_slurm.tres import parse_tres

_DAY = 86400
_LONGEST_LIMIT = 60 * _DAY


@dataclass
class _Occurrence:
    """Slurm ends a row whenever a reservation is changed, and goes on in another."""

    name: str
    """Unique, since the engine knows one reservation of a name."""
    rows: list[Entry]
    jobs: list[Submission] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.rows[0].start

    @property
    def end(self) -> int:
        return self.rows[-1].end


def with_reservations(listing: Listing, history: History, cluster: str | None) -> History:
    if not listing.has("NodeName") and not listing.has("TRES"):
        raise listing.fault("it has no column NodeName")
    named: dict[str, list[_Occurrence]] = defaultdict(list)
    for entry in listing.entries(("Name",), cluster):
        earlier = named[name := entry.cells["name"]]
        if earlier and entry.start <= earlier[-1].end:
            if entry.end >= earlier[-1].end:
                earlier[-1].rows.append(entry)
        elif entry.end > entry.start:
            earlier.append(_Occurrence(f"{name}#{len(earlier) + 1}" if earlier else name, [entry]))
    jobs = list(_in_their_reservations(history.submissions, named))
    occurrences = [each for all_of_a_name in named.values() for each in all_of_a_name]
    outsiders = _Outsiders(jobs)
    return replace(
        history,
        submissions=jobs,
        bookings=tuple(b for each in occurrences for b in _bookings(each, outsiders, listing)),
        adjusted=history.adjusted
        - Counter({NO_RESERVATION: sum(len(o.jobs) for o in occurrences)}),
    )


def _in_their_reservations(
    jobs: Sequence[Submission], named: dict[str, list[_Occurrence]]
) -> Iterator[Submission]:
    specs: dict[tuple[int, str], JobSpec] = {}
    for job in jobs:
        if (own := _occurrence_of(job, named.get(job.recorded_reservation, ()))) is None:
            yield job
            continue
        if (key := (id(job.spec), own.name)) not in specs:
            specs[key] = job.spec.replace(reservation=own.name)
        own.jobs.append(job)
        yield replace(job, spec=specs[key])


def _occurrence_of(job: Submission, occurrences: Sequence[_Occurrence]) -> _Occurrence | None:
    """None for a job that ran beyond it, as FLEX allows: it would be kept waiting or cut short."""
    start = job.at if job.recorded_start is None else job.recorded_start
    own = next((each for each in occurrences if each.end > start), None)
    if own is None or "FLEX" not in _flags(own.rows[0]):
        return own
    return own if own.start <= start and start + job.runtime <= own.end else None


class _Outsiders:
    """The jobs that ran in no reservation, which show when one had yet to be made."""

    def __init__(self, jobs: Sequence[Submission]) -> None:
        limits = (job.spec.time_limit or job.runtime for job in jobs)
        self._longest = min(
            max((_LONGEST_LIMIT if limit < 0 else limit for limit in limits), default=0),
            _LONGEST_LIMIT,
        )
        self._runs = sorted(
            (start, start + max(job.spec.time_limit or 0, 0), job.recorded_nodes)
            for job in jobs
            if (start := job.recorded_start) is not None and job.recorded_nodes
            if not (job.recorded_reservation or job.spec.time_min)
        )

    def made(self, row: Entry) -> int:
        """After the last start that it would have forbidden, or before it could forbid any."""
        earliest = row.start - self._longest - _DAY  # backfill plans a day ahead
        first, last = (bisect_left(self._runs, t, key=itemgetter(0)) for t in (earliest, row.start))
        nodes = set(row.nodes or ())
        for start, due, hostlist in reversed(self._runs[first:last]):
            if due > row.start and not nodes.isdisjoint(_nodes_of(hostlist)):
                return start + 1
        return earliest


def _bookings(own: _Occurrence, outsiders: _Outsiders, listing: Listing) -> Iterator[Booking]:
    made = min([outsiders.made(own.rows[0]), *(job.at for job in own.jobs)])
    used = tuple(dict.fromkeys(node for job in own.jobs for node in _nodes_of(job.recorded_nodes)))
    for row in own.rows:
        text = row.cells.get("tres", "")
        try:
            tres = parse_tres(text.rpartition(",")[0] if text.endswith("+") else text)
        except ValueError as error:
            raise listing.fault(f"TRES: {error}", row.place) from None
        licenses = (name for name in tres if name.startswith("license/"))
        yield Booking(
            own.name,
            own.start,
            own.end,
            made if row.start == own.start else row.start,
            row.nodes,
            tres.get("cpu", 0),
            tuple((name.removeprefix("license/"), tres[name]) for name in licenses),
            _flags(row),
            used,
        )


def _flags(row: Entry) -> tuple[str, ...]:
    return split_list(row.cells.get("flags", "").upper().removesuffix("+"))


@lru_cache(maxsize=2**12)
def _nodes_of(hostlist: str) -> Sequence[str]:
    with suppress(ValueError):  # such as one that was cut short
        return expand_hostlist(hostlist)
    return ()
