"""The host's CPUs, and the choice of some of them for a job, a step or a task."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple


class Slot(NamedTuple):
    """One CPU as slurm.conf counts them: a hardware thread, or a core with all of its threads."""

    cpus: tuple[int, ...]
    """The kernel's numbers."""
    core: int
    socket: int
    domain: int
    """Its NUMA node."""


def slots_from(sent: Iterable[Sequence[Any]]) -> list[Slot]:
    return [Slot(tuple(cpus), *place) for cpus, *place in sent]


def cpus_of(slots: Iterable[Slot]) -> list[int]:
    return [cpu for slot in slots for cpu in slot.cpus]


def read_cpu_list(path: Path) -> list[int]:
    """The kernel's `0-3,8`. Empty if there is no such file."""
    try:
        spans = [span.split("-") for span in path.read_text().strip().split(",") if span]
    except OSError:
        return []
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def threads(allowed: Iterable[int] | None = None, root: Path = Path("/")) -> list[Slot]:
    """Those that this process may use, in Slurm's order: by socket, then core."""
    system, found = root / "sys/devices/system", []
    domains = {
        cpu: int(folder.name[4:])
        for folder in system.glob("node/node[0-9]*")
        for cpu in read_cpu_list(folder / "cpulist")
    }
    for cpu in os.sched_getaffinity(0) if allowed is None else allowed:
        folder = system / f"cpu/cpu{cpu}/topology"
        core = min(read_cpu_list(folder / "thread_siblings_list"), default=cpu)
        socket = min(read_cpu_list(folder / "core_siblings_list"), default=0)
        found.append(Slot((cpu,), core, socket, domains.get(cpu, socket)))
    return sorted(found, key=lambda slot: (slot.socket, slot.core, slot.cpus))


def by_core(slots: Sequence[Slot]) -> list[list[int]]:
    """Their places, core by core."""
    cores: dict[int, list[int]] = {}
    for place, slot in enumerate(slots):
        cores.setdefault(slot.core, []).append(place)
    return list(cores.values())


def whole_cores(slots: Sequence[Slot]) -> list[Slot]:
    return [
        slots[core[0]]._replace(cpus=tuple(cpus_of(slots[place] for place in core)))
        for core in by_core(slots)
    ]


def choose(
    slots: Sequence[Slot],
    count: int,
    load: Sequence[float],
    near: Sequence[Collection[int]] = (),
) -> list[int]:
    """The places of `count` slots, or of all if there are fewer.

    Those with the least load come first, then whole cores, then those near each GPU in turn,
    then those in one NUMA node. `near` has each GPU's CPUs. A load below 1 only breaks ties.
    """
    if count >= len(slots):
        return list(range(len(slots)))
    least = int(min(load))
    room = Counter(slot.domain for slot, own in zip(slots, load, strict=True) if own < least + 1)
    # The fullest node that has room, which leaves the others to larger jobs. Else the emptiest.
    ranks = {domain: (n < count, n if n >= count else -n) for domain, n in room.items()}
    # The threads of a core that have the same load are offered together.
    offers: list[tuple[list[int], bool]] = []
    for core in by_core(slots):
        for level in {int(load[place]) for place in core}:
            places = [place for place in core if int(load[place]) == level]
            offers.append((places, len(places) == len(core)))
    chosen: list[int] = []
    turns = cycle(near or [()])
    while left := count - len(chosen):
        close, best, best_key = next(turns), 0, None
        for at, (places, whole) in enumerate(offers):
            slot, own = slots[places[0]], load[places[0]]
            fits = len(places) == left or (whole and len(places) < left)
            rank = ranks.get(slot.domain, (True, 0))
            key = int(own), not fits, slot.cpus[0] not in close, own, rank, slot.domain
            if best_key is None or key < best_key:
                best, best_key = at, key
        chosen += offers.pop(best)[0][:left]
    return sorted(chosen)
