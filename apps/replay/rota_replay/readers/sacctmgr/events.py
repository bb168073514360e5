"""From node events to outages, with each drain moved back to when it was ordered."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from rota.api import Ints
from rota.notation import expand_hostlist
from rota_replay.history import History
from rota_replay.outages import Outage
from rota_replay.readers.sacctmgr.listing import Entry, Listing
from rota_replay.submission import Submission
from rota_replay.work import cpus_asked

_ASLEEP = re.compile(r"(IDLE|CLOUD|POWER\w*|POW_\w+|[+~#%])+")
"""The states of a node that saves power, and wakes for the next job."""
_DRAINED = re.compile(r"DRAIN|DRNG|FAIL")
_EPILOG = 120
"""A node falls idle at most so many seconds after the end of its last job."""


def outages(listing: Listing, history: History, cluster: str | None) -> tuple[Outage, ...]:
    """The history already has its reservations."""
    if listing.has("Name"):
        raise listing.fault("it lists reservations, and not node events")
    entries = [entry for entry in listing.entries(("NodeName",), cluster) if _is_outage(entry)]
    drains = _Drains(history, {node for entry in entries for node in entry.nodes or ()})
    return tuple(
        Outage(
            (node,),
            drains.ordered(node, entry.start) if _is_drain(entry) else entry.start,
            entry.end,
            entry.cells.get("reason", ""),
        )
        for entry in entries
        for node in entry.nodes or ()
    )


def _is_outage(entry: Entry) -> bool:
    state, reason = entry.cells.get("state", "").upper(), entry.cells.get("reason", "").lower()
    return not (_ASLEEP.fullmatch(state) or reason == "powered down")


def _is_drain(entry: Entry) -> bool:
    return bool(_DRAINED.search(entry.cells.get("state", "").upper()))


class _Drains:
    """Slurm lists a drain from when the node fell idle, though it took no job from the order on."""

    def __init__(self, history: History, nodes: set[str]) -> None:
        ran = [job for job in history.submissions if not job.abandoned]
        self._maintenances = [
            (booking, set(booking.nodes or nodes))
            for booking in history.bookings
            if "MAINT" in booking.flags
        ]
        placed = any(job.recorded_nodes for job in ran)
        self._runs = _runs_on(nodes, ran) if placed else None
        self._usual = 0 if placed else _time_left(ran)

    def ordered(self, node: str, listed: int) -> int:
        """The likeliest time of the order to drain a node."""
        if self._runs is None:
            emptied = (b.start <= listed < b.end and node in of for b, of in self._maintenances)
            return listed if any(emptied) else listed - self._usual
        starts, ends = self._runs[node].T
        starts, ends = starts[starts < listed], ends[starts < listed]
        # It was idle already, or the listing is rota's, which has the order itself.
        if not len(ends) or not listed - _EPILOG <= ends.max() <= listed + 1:
            return listed
        # It still took its last job, and did not fill the next gap that opened.
        last = starts.max()
        return min(int(last + ends[ends >= last].min()) // 2 + 1, listed)


def _runs_on(nodes: set[str], jobs: Iterable[Submission]) -> dict[str, Ints]:
    """The recorded start and end of each job on each of these nodes."""
    by_hostlist: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for job in jobs:
        if (start := job.recorded_start) is not None:
            by_hostlist[job.recorded_nodes].append((start, start + job.runtime))
    runs: dict[str, list[tuple[int, int]]] = {node: [] for node in nodes}
    for hostlist, spans in by_hostlist.items():
        with suppress(ValueError):  # such as one that was cut short
            for node in nodes.intersection(expand_hostlist(hostlist)):
                runs[node] += spans
    return {node: np.array(spans, np.int64).reshape(-1, 2) for node, spans in runs.items()}


def _time_left(jobs: Sequence[Submission]) -> int:
    """How long the job on a busy CPU still runs, on average over all moments."""
    runtimes = np.array([job.runtime for job in jobs], np.float64)
    work = runtimes * [cpus_asked(job.spec) for job in jobs]
    return int(work @ runtimes / (2 * work.sum())) if work.any() else 0
