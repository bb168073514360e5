"""Why jobs could not start at once: dependencies, array throttles, holds and begin times.

Eligible tells when the old policy let a job go. A replay uses it only where the cause is not
known, or does not depend on the policy.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from rota.formats.sbatch import OptionError
from rota.formats.sbatch.values import dependencies as parse_dependencies
from rota.model.request import MAX_COUNT, Dependency
from rota_replay.history import History, Submission

MAX_TARGETS = 1000
"""A dependency on more tasks than this is replaced by the job's Eligible time."""

_UNKNOWN_CAUSE = "became eligible late for no recorded reason, and wait until that time"
_LOST_TARGET = "depended on a job that the history lacks, and wait until their Eligible time"


class Delay(NamedTuple):
    job: Submission
    eligible: int | None
    """None if it never was, or if the history does not say."""
    never_eligible: bool
    typed: Mapping[str, str]
    """Options from its command line."""


def number_jobs(jobs: list[Submission]) -> None:
    """Tasks without a JobIDRaw, and jobs that share one, get numbers above all the others."""
    numbers = set(map(attrgetter("number"), jobs))
    if len(numbers) == len(jobs) and 0 < min(numbers) <= max(numbers) <= MAX_COUNT:
        return
    spare = max((number for number in numbers if number <= MAX_COUNT), default=0)
    taken = {0}
    for job in jobs:
        if job.number in taken or job.number > MAX_COUNT:
            job.number = spare = spare + 1
        else:
            taken.add(job.number)


class Links:
    """`history.submissions` are in their final order, and numbered."""

    def __init__(self, history: History, by_id: Mapping[str, Submission]) -> None:
        self._history, self._by_id = history, by_id
        self._tasks: dict[str, list[Submission]] = defaultdict(list)
        self._position: dict[int, int] = {}
        self._slots: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def apply(self, delays: list[Delay]) -> None:
        if any(delay.typed for delay in delays):
            jobs = self._history.submissions
            self._position = dict(zip(map(attrgetter("number"), jobs), count()))
            for job in jobs:
                if "_" in job.id and "#" not in job.id:
                    self._tasks[job.id.partition("_")[0]].append(job)
            delays.sort(key=lambda delay: self._position.get(delay.job.number, 0))
        for delay in delays:
            if self._by_id.get(delay.job.id) is delay.job:
                delay.job.own = self._fields(delay) or None

    def _fields(self, delay: Delay) -> dict[str, Any]:
        job, typed = delay.job, delay.typed
        fields: dict[str, Any] = {}
        cause = _UNKNOWN_CAUSE
        if "dependency" in typed:
            fields = self._dependencies(job, typed["dependency"])
            cause = _LOST_TARGET if not fields else ""
        throttle = re.search(r"%(\d{1,9})\]?$", typed.get("array", ""))
        if throttle and int(throttle[1]) and "_" in job.id and not fields.get("any_dependency"):
            if turn := self._turn(job, int(throttle[1])):
                fields["dependencies"] = (*fields.get("dependencies", ()), turn)
            if cause == _UNKNOWN_CAUSE:
                cause = ""
        by_hand = "begin" in typed or "hold" in typed
        if cause or by_hand:
            if delay.never_eligible:
                fields["hold"] = True
            elif delay.eligible and delay.eligible > job.at:
                fields["begin"] = delay.eligible
                if cause and not by_hand:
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
                later = self._position[target.number] >= self._position[job.number]
                if later or (unmet and not (job.abandoned or any_will_do)):
                    return {}
                found.append(Dependency(kind, target.number, None, condition.delay))
        return {"dependencies": tuple(found), "any_dependency": any_will_do} if found else {}

    def _targets(self, job: Submission, condition: Dependency) -> list[Submission]:
        task = job.id.partition("_")[2] if condition.kind == "aftercorr" else condition.task
        single = self._by_id.get(f"{condition.job}_{task}") or self._by_id.get(str(condition.job))
        if single or task is not None:
            return [single] if single else []
        return self._tasks.get(str(condition.job), [])

    def _turn(self, job: Submission, throttle: int) -> Dependency | None:
        """A throttled task takes the place of the earlier one that really ended first."""
        slots = self._slots[job.id.partition("_")[0]]
        freed = heappop(slots)[1] if len(slots) >= throttle else None
        start = job.recorded_start
        heappush(slots, (float("inf") if start is None else start + job.runtime, job.number))
        return None if freed is None else Dependency("afterany", freed)
