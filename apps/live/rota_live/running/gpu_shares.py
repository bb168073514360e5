"""Decides whose a card's use is: all of it a job's that has it alone, and otherwise by process."""

from collections.abc import Mapping
from typing import NamedTuple

from rota_node.usage.sample import CardSample, GpuProcess

Owner = tuple[int, int]
"""A job and its step."""


class Share(NamedTuple):
    utilization: int | None
    memory: int | None
    by_step: Mapping[int | None, float] = {}
    """Fractions of the utilisation. None is for processes that cannot be told apart."""
    memory_by_step: Mapping[int | None, int] = {}
    doubtful_utilization: bool = False
    doubtful_memory: bool = False
    """It holds the card alone, yet processes of no job have some, perhaps in its containers."""


UNKNOWN = Share(None, None)


def share_of(
    job: int, user: str, card: CardSample, owners: Mapping[int, Owner], *, alone: bool
) -> Share:
    """`owners` are by pid, and `alone` says that no other job holds the card."""
    if card.processes is None:
        if not alone:
            return UNKNOWN
        return Share(card.utilization, card.memory, {None: 1}, {None: card.memory or 0})
    outside = [p for p in card.processes if p.pid not in owners]
    # In a container, NVML may give the host's pids, which name nothing here.
    unseen = [p for p in outside if not p.user]
    own: list[tuple[int | None, GpuProcess]] = [
        (owners[p.pid][1], p) for p in card.processes if p.pid in owners and owners[p.pid][0] == job
    ]
    if alone:  # The shell of salloc is its owner's process, and in no step.
        own += [(None, process) for process in outside if process.user in ("", user)]
    elif unseen and not own:
        return UNKNOWN
    rates, sizes = [p.utilization for _, p in own], [p.memory for _, p in own]
    memory = None if None in sizes else sum(filter(None, sizes))
    if len(own) == len(card.processes) and (own or alone):
        utilization, memory = card.utilization, card.memory if memory is None else memory
    elif not card.utilization:
        utilization = card.utilization
    elif None in rates:
        utilization = None
    else:
        utilization = min(sum(filter(None, rates)), 100)

    weights = next((each for each in (rates, sizes) if any(each)), [1] * len(own))
    total = sum(filter(None, weights))
    by_step, held = dict[int | None, float](), dict[int | None, int]()
    for (step, process), weight in zip(own, weights, strict=True):
        by_step[step] = by_step.get(step, 0) + (weight or 0) / total
        held[step] = held.get(step, 0) + (process.memory or 0)
    strangers = [p for p in outside if alone and p.user not in ("", user)]
    # An X server has every card open, and mostly does nothing.
    busy = card.utilization != 0 and any(p.utilization != 0 for p in strangers)
    by_step, held = by_step or {None: 1}, held or {None: 0}
    return Share(utilization, memory, by_step, held, busy, bool(strangers))
