"""Why jobs could not start at once: dependencies, array throttles, holds and begin times.

Eligible tells when the old policy let a job go. A replay uses it only where the cause is not
known, or does not depend on the policy.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from rota.api import Dependency
from rota_replay.history import History
from rota_replay.submission import Submission
from rota_slurm.sbatch import OptionError
from rota_slurm.sbatch.dependencies import parse_dependencies

MAX_TARGETS = 1000
"""A dependency on more tasks than this is replaced by the job's Eligible time."""

_NEXT_PASS = 5
"""Seconds. Slurm finds an array eligible only in the pass after its submission."""
_UNKNOWN_CAUSE = "became eligible late for no recorded reason, and wait until that time"
_LOST_TARGET = "depended on a job that the history lacks, and wait until their Eligible time"


class DelayedJob(NamedTuple):
    job: Submission
    eligible: int | None
    """None unless it is later than the submission."""
    never_eligible: bool
    typed: Mapping[str, str]
    """Options from its command line."""


class EligibilityResolver:
    """`history.submissions` are in their final order and numbered."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._position = dict(zip(map(attrgetter("id"), history.submissions), count()))
        self._slots: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def apply(self, delays: list[DelayedJob]) -> None:
        """`delays` are in the order of the file."""
        for delay in sorted(delays, key=attrgetter("job.at")):
            delay.job.own = self._fields(delay) or None

    @cached_property
    def _tasks(self) -> dict[str, list[Submission]]:
        tasks = defaultdict(list)
        for job in self._history.submissions:
            if "_" in job.id and "#" not in job.id:
                tasks[job.id.partition("_")[0]].append(job)
        return tasks

    def _fields(self, delay: DelayedJob) -> dict[str, Any]:
        job, typed = delay.job, delay.typed
        fields: dict[str, Any] = {}
        cause = _UNKNOWN_CAUSE
        if "dependency" in typed:
            fields = self._dependencies(job, typed["dependency"])
            cause = _LOST_TARGET if not fields else ""
        throttle = re.search(r"%(\d{1,9})\]?$", typed.get("array", ""))
        if throttle and int(throttle[1]) and "_" in job.id and not fields.get("any_dependency"):
            if slot := self._throttle_dependency(job, int(throttle[1])):
                fields["dependencies"] = (*fields.get("dependencies", ()), slot)
            if cause == _UNKNOWN_CAUSE:
                cause = ""
        by_hand = "begin" in typed or "hold" in typed
        if cause or by_hand:
            if delay.never_eligible:
                fields["hold"] = True
            elif delay.eligible:
                fields["begin"] = delay.eligible
                if cause and not by_hand and delay.eligible - job.at > _NEXT_PASS:
                    self._history.adjusted[cause] += 1
        return fields

    def _dependencies(self, job: Submission, text: str) -> dict[str, Any]:
        """Empty unless they all name earlier jobs of the history, and agree with what happened."""
        try:
            conditions, any_will_do = parse_dependencies(text)
        except OptionError:
            return {}
        found: list[Dependency] = []
        for condition in conditions:
            if condition.kind == "singleton":
                found.append(condition)
                continue
            targets = self._targets(job, condition)
            several = len(targets) > 1 and (any_will_do or condition.kind == "afternotok")
            if not targets or several or len(found) + len(targets) > MAX_TARGETS:
                return {}
            kind = "afterok" if condition.kind == "aftercorr" else condition.kind
            for target in targets:
                unmet = kind == ("afternotok" if target.outcome == "COMPLETED" else "afterok")
                later = self._position[target.id] >= self._position[job.id]
                if later or (unmet and not (job.abandoned or any_will_do)):
                    return {}
                found.append(Dependency(kind, target.number, None, condition.delay))
        return {"dependencies": tuple(found), "any_dependency": any_will_do} if found else {}

    def _targets(self, job: Submission, condition: Dependency) -> list[Submission]:
        task = job.id.partition("_")[2] if condition.kind == "aftercorr" else condition.task
        for label in f"{condition.job}_{task}", str(condition.job):
            if label in self._position:
                return [self._history.submissions[self._position[label]]]
        return self._tasks.get(str(condition.job), []) if task is None else []

    def _throttle_dependency(self, job: Submission, throttle: int) -> Dependency | None:
        """A throttled task takes the place of the earlier one that really ended first."""
        slots = self._slots[job.id.partition("_")[0]]
        freed = heappop(slots)[1] if len(slots) >= throttle else None
        start = job.recorded_start
        heappush(slots, (float("inf") if start is None else start + job.runtime, job.number))
        return None if freed is None else Dependency("afterany", freed)
