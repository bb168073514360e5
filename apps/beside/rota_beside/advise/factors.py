"""The fewest changes of priority that give Slurm's queue the wanted order."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby

from rota_beside.advise.applying import Update
from rota_beside.advise.ranking import Ranked

MOST = 2**31 - 3
"""The largest SiteFactor, of either sign."""
_MARGIN = 10
"""Points between jobs that the policy sets far apart, so that rounding does not swap them."""


def standing(job: Ranked, priority: int) -> tuple[int, int, int]:
    """Higher goes first. Slurm breaks a tie by submit time, and then by id."""
    return priority, -job.job.key.submit, -job.job.key.id


def changes(order: Sequence[Ranked]) -> list[Update]:
    """From the top of the queue down. A higher tier goes first whatever the priorities."""
    found = []
    for _, tier in groupby(order, key=lambda job: job.tier):
        rising = list(tier)[::-1]
        for job, priority in reversed(list(zip(rising, _priorities(rising), strict=True))):
            new = job.site_factor + priority - job.present + job.shortfall * (priority > 1)
            if job.job.site_factors.keys() != {new := max(-MOST, min(new, MOST))}:
                found.append(Update(job.job.key, job.site_factor, new))
    return found


def _priorities(rising: list[Ranked]) -> Iterator[int]:
    """Jobs that are in order among themselves stay, and the others go into the gaps."""
    stay, below, wanted = _in_order(rising), None, 0
    proposed = [job.present for job in rising]
    for low, high in zip([-1, *stay], [*stay, len(rising)], strict=True):
        if high > low + 1:
            proposed[low + 1 : high] = _between(rising, low, high)
    # Where a gap is too narrow, those above it have to rise.
    for job, priority in zip(rising, proposed, strict=True):
        if below is not None and standing(job, priority) < below:
            far_apart = job.wanted > wanted + _MARGIN
            priority = below[0] + (_MARGIN if far_apart else standing(job, below[0]) < below)
        below, wanted = standing(job, priority), job.wanted
        yield priority


def _in_order(rising: list[Ranked]) -> list[int]:
    """The places of a longest run, not necessarily unbroken, that Slurm has in order."""
    tops: list[tuple[int, int, int]] = []
    ends: list[int] = []
    before = []
    for place, job in enumerate(rising):
        length = bisect_right(tops, key := standing(job, job.present))
        tops[length : length + 1], ends[length : length + 1] = [key], [place]
        before.append(ends[length - 1] if length else -1)
    run = [ends[-1]]
    while before[run[-1]] >= 0:
        run.append(before[run[-1]])
    return run[::-1]


def _between(rising: list[Ranked], low: int, high: int) -> list[int]:
    """The policy's own distances where they fit, since those last while jobs age."""
    jobs, anchor = rising[low + 1 : high], rising[low if low >= 0 else high]
    own = [anchor.present + job.wanted - anchor.wanted for job in jobs]
    floor = rising[low].present if low >= 0 else 1
    if high == len(rising) or floor <= own[0] <= own[-1] < rising[high].present:
        return own
    step = (rising[high].present - floor) / (len(jobs) + 1)
    return [floor + int(step * n) for n in range(1, len(jobs) + 1)]
