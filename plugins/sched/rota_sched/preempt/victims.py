"""Who may preempt whom, and how."""

from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import permutations
from math import inf

import numpy as np

from rota.api import UNLIMITED, Bools, InputError, Job, Jobs, Site, Victim
from rota_sched.preempt.settings import (
    MODES,
    Mode,
    PartitionVictimSettings,
    VictimOrderSettings,
    VictimSettings,
    exempt_priority,
)


def _mode(flags: frozenset[str]) -> Mode | None:
    return next((mode for mode in MODES if mode in flags), None)


def _node_count(job: Job) -> int:
    return len(job.placement.nodes) if job.placement else 0


class _Preemption:
    def __init__(self, site: Site) -> None:
        self._settings = site.settings(VictimSettings)
        flags, older = self._settings.preempt_parameters, site.settings(VictimOrderSettings)
        self._youngest_first = "YOUNGEST_FIRST" in flags or older.preempt_youngest_first
        self._exempt_from = exempt_priority(flags) or inf
        self._by_priority: set[str] = set()
        """The partitions, or QOS, whose jobs yield only to a higher priority."""

    def _victim(self, job: Job, mode: Mode, grace: int, exempt: int | None = None) -> Victim:
        exempt = self._settings.preempt_exempt_time if exempt is None else exempt
        # As in Slurm, -1 or INFINITE means no exemption, and suspension ignores it.
        if mode == "SUSPEND" or exempt >= UNLIMITED:
            exempt = 0
        return Victim(job, mode, grace, (job.start or 0) + exempt)

    def _ordered(self, victims: list[Victim], rank: Callable[[Job], int]) -> list[Victim]:
        victims = [victim for victim in victims if victim.job.priority < self._exempt_from]
        if self._youngest_first:
            return sorted(victims, key=lambda v: (-(v.job.start or 0), -v.job.id))
        return sorted(victims, key=lambda v: (rank(v.job), _node_count(v.job), -v.job.id))


class ByPartition(_Preemption):
    """A job preempts those of partitions with a lower PriorityTier."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        partitions = site.cluster.partitions
        self._treatment: dict[str, tuple[Mode, int]] = {}
        for name in partitions:
            own = site.settings(PartitionVictimSettings, name)
            flags = (own.preempt_mode or frozenset()) - {"PRIORITY"}
            if mode := _mode(flags or self._settings.preempt_mode):
                self._treatment[name] = (mode, own.grace_time)
            if "PRIORITY" in self._settings.preempt_mode.union(own.preempt_mode or ()):
                self._by_priority.add(name)
        self._below: dict[str, set[str]] = {name: set() for name in partitions}
        for high, low in permutations(partitions.values(), 2):
            overlap = high.nodes & low.nodes
            if overlap and high.priority_tier > low.priority_tier and low.name in self._treatment:
                self._below[high.name].add(low.name)
        self.inert = not any(self._below.values())
        # Last, here and for QOS, is the entry for a job that has none.
        self._has_lower = np.array([*map(bool, self._below.values()), False])

    def may_preempt(self, jobs: Jobs) -> Bools:
        return self._has_lower[jobs.partition_index]

    def victims(self, job: Job, running: Sequence[Job], now: int) -> Sequence[Victim]:
        if not (below := self._below[job.partition]):
            return ()
        victims = [
            self._victim(j, *self._treatment[name])
            for j in running
            if (name := j.shape.partition.name) in below
            if j.priority < job.priority or name not in self._by_priority
        ]
        return self._ordered(victims, lambda job: job.shape.partition.priority_tier)


class ByQos(_Preemption):
    """A job preempts those of the QOS that its own lists under Preempt."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._qos = site.accounts.qos
        try:
            TopologicalSorter({n: sorted(q.preempt - {n}) for n, q in self._qos.items()}).prepare()
        except CycleError as error:
            loop = " displaces ".join(reversed(error.args[1]))
            cause = f"QOS Preemption loop detected: {loop}"
            raise InputError("preempt/qos", cause, "Take one out of a Preempt list") from None
        self._treatment: dict[str, tuple[Mode, int, int | None]] = {}
        self._within: set[str] = set()
        for name, qos in self._qos.items():
            own = frozenset((qos.preempt_mode or "").upper().split(","))
            either = own | self._settings.preempt_mode
            if mode := _mode(own & {"OFF", *MODES} or self._settings.preempt_mode):
                self._treatment[name] = (mode, qos.grace_time, qos.preempt_exempt_time)
                if "WITHIN" in either:
                    self._within.add(name)
                if "PRIORITY" in either:
                    self._by_priority.add(name)
        has_lower = [
            name in self._within or not self._treatment.keys().isdisjoint(qos.preempt)
            for name, qos in self._qos.items()
        ]
        self.inert, self._has_lower = not any(has_lower), np.array([*has_lower, False])

    def may_preempt(self, jobs: Jobs) -> Bools:
        return self._has_lower[jobs.qos_index]

    def victims(self, job: Job, running: Sequence[Job], now: int) -> Sequence[Victim]:
        if (own := self._qos.get(job.qos)) is None:
            return ()
        below = (self._treatment.keys() & own.preempt) - {job.qos}
        always, lower = below - self._by_priority, below | (self._within & {job.qos})
        victims = [
            self._victim(j, *self._treatment[j.qos])
            for j in (running if lower else ())
            if j.qos in always or (j.qos in lower and j.priority < job.priority)
        ]
        return self._ordered(victims, lambda job: self._qos[job.qos].priority)
