"""Shares a job's CPUs among its steps and their tasks, as `--cpu-bind` says."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

from rota_node.messages import Program, StepCpus, Task
from rota_node.topology import Slot, by_core, choose, cpus_of

_LEVELS = {"cores": "core", "sockets": "socket", "ldoms": "domain"}
_MPIRUN_BINDS = "OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"


@dataclass(slots=True)
class StepBinding:
    """The kernel's numbers of the CPUs of a step on a node. Without any, nothing is bound."""

    cpus: list[int] = field(default_factory=list)
    tasks: list[list[int]] = field(default_factory=list)
    verbose: bool = False
    problem: str = ""
    """Why its tasks cannot start."""

    def variables(self) -> dict[str, str]:
        if not self.cpus:
            return {}
        return {
            "SLURM_CPU_BIND_TYPE": "mask_cpu:" if self.tasks else "none",
            "SLURM_CPU_BIND_LIST": ",".join(map(mask, self.tasks)),
            "SLURM_CPU_BIND_VERBOSE": "verbose" if self.verbose else "quiet",
        }

    def of_task(self, local: int) -> list[int]:
        return self.tasks[local] if self.tasks else self.cpus


def keep_mpirun_from_binding(program: Program) -> None:
    """Open MPI's heeds only a cpuset, and would bind every job's first rank to core 0."""
    for variable in _MPIRUN_BINDS:
        program["environment"].setdefault(variable, "none")


def mask(cpus: Iterable[int]) -> str:
    return f"0x{sum(1 << cpu for cpu in set(cpus)):X}"


def narrowed(slots: Sequence[Slot], count: int, threads: int | None) -> list[Slot]:
    """With only so many threads of each core, or as few more as make `count` slots."""
    if not threads:
        return list(slots)
    ranked = sorted((rank, place) for core in by_core(slots) for rank, place in enumerate(core))
    kept = sorted(place for at, (rank, place) in enumerate(ranked) if rank < threads or at < count)
    return [slots[place]._replace(cpus=slots[place].cpus[:threads]) for place in kept]


def bind_tasks(slots: Sequence[Slot], asked: StepCpus, tasks: Sequence[Task]) -> StepBinding:
    """`slots` are the step's."""
    width = asked["per_task"]
    slots = narrowed(slots, len(tasks) * width, asked["threads"])
    binding = StepBinding(cpus_of(slots), verbose=asked["verbose"])
    kind, _, listed = asked["bind"].partition(":")
    kind = kind or _automatic(slots, len(tasks) * width) or asked["otherwise"]
    if listed or kind == "rank_ldom":
        binding.tasks = _as_listed(slots, kind, listed, len(tasks))
        if not all(cpus and set(cpus) <= set(binding.cpus) for cpus in binding.tasks):
            outside = "CPU binding outside of job step allocation"
            binding.problem = f"{outside}, allocated CPUs are: {mask(binding.cpus)}"
    elif kind != "none":
        if kind == "threads":
            slots = [slot._replace(cpus=(cpu,)) for slot in slots for cpu in slot.cpus]
        binding.tasks = _dealt(slots, width, tasks, _LEVELS.get(kind))
    return binding


def _automatic(slots: Sequence[Slot], wanted: int) -> str:
    """As in Slurm, by whatever the step has as many of as its tasks ask for CPUs."""
    if wanted == len(slots):
        return "slots"
    counts = ((kind, {getattr(slot, level) for slot in slots}) for kind, level in _LEVELS.items())
    return next((kind for kind, distinct in counts if len(distinct) == wanted), "")


def _dealt(
    slots: Sequence[Slot], width: int, tasks: Sequence[Task], level: str | None
) -> list[list[int]]:
    """Each task gets slots of its own, and then all that share their core, socket or NUMA node."""
    groups = [getattr(slot, level) if level else place for place, slot in enumerate(slots)]
    sharers, masks = Counter[int](), []
    for task in tasks:
        load, near = [sharers[group] for group in groups], list(map(set, task.get("near", ())))
        own = {groups[place] for place in choose(slots, width, load, near)}
        sharers.update(own)
        masks.append(cpus_of(s for s, group in zip(slots, groups, strict=True) if group in own))
    return masks


def _as_listed(slots: Sequence[Slot], kind: str, listed: str, tasks: int) -> list[list[int]]:
    entries = [[domain] for domain in sorted({slot.domain for slot in slots}) if not listed]
    for item in filter(None, listed.split(",")):
        word, _, times = item.partition("*")
        number = int(word, 16 if kind.startswith("mask") or word.startswith("0x") else 10)
        bits = [bit for bit in range(number.bit_length()) if number >> bit & 1]
        entries += [bits if kind.startswith("mask") else [number]] * min(int(times or 1), tasks)
    if kind.endswith("ldom"):
        entries = [cpus_of(slot for slot in slots if slot.domain in ids) for ids in entries]
    return list(islice(cycle(entries), tasks))


def translation(old: Sequence[Slot], new: Sequence[Slot]) -> Callable[[set[int]], set[int]]:
    """Turns a process's CPUs among the old slots into those at the same places among the new."""

    def translate(cpus: set[int]) -> set[int]:
        moved: set[int] = set()
        for before, after in zip(old, new, strict=True):
            ranks = [rank for rank, cpu in enumerate(before.cpus) if cpu in cpus]
            whole = len(ranks) == len(before.cpus)
            moved.update(after.cpus if whole else (after.cpus[r % len(after.cpus)] for r in ranks))
        return moved or set(cpus_of(new))

    return translate


def affinities(pids: Iterable[int]) -> dict[int, set[int]]:
    """Of each of their threads."""
    found = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            for thread in map(int, os.listdir(f"/proc/{pid}/task")):
                with contextlib.suppress(OSError):
                    found[thread] = os.sched_getaffinity(thread)
    return found


def bind(thread: int, cpus: Collection[int]) -> None:
    """It may have gone, or its CPUs may have, and a job is not failed for that."""
    if cpus:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, cpus)
