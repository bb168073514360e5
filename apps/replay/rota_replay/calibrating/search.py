"""Finding the explanations that help, in a bounded number of replays."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf, log
from time import process_time
from typing import Any

import numpy as np

from rota.api import Ints, Job
from rota.errors import InputError
from rota.runtime import Plugins
from rota_replay.calibrating.explanations import Explanation, explanations
from rota_replay.calibrating.record import Record
from rota_replay.calibration.model import Calibration, Line
from rota_replay.history import History
from rota_replay.run import Replay, site_for
from rota_replay.table import JobTable
from rota_replay.trust import trust
from rota_slurm.options import SiteFiles

MOST_REPLAYS = 24
_MOST_TIME = 26
"""In plain replays. Some explanations make a replay slower."""
_NO_HURRY = 5
"""CPU seconds. A shorter search is never cut short, so that it always finds the same."""
_WORTH_KEEPING = 0.02
"""What an explanation has to gain, as a part of the misfit."""
_SHIFT = 71

Choice = Mapping[Explanation, tuple[Line, ...]]


@dataclass(frozen=True)
class Fit:
    """The measured jobs that really started. One that a replay never starts waits to its end."""

    submit: Ints
    recorded: Ints
    replayed: Ints
    trust: dict[str, Any]

    @property
    def error(self) -> float:
        return float(np.abs(self.replayed - self.recorded).mean())

    @property
    def guess(self) -> float:
        """The error of guessing that every job waits the median."""
        return float(np.abs(self.recorded - np.median(self.recorded)).mean())

    @property
    def ratio(self) -> float:
        """The mean wait over the recorded one."""
        return float((self.replayed.mean() + 1) / (self.recorded.mean() + 1))

    @property
    def misfit(self) -> float:
        """Error and bias together, since a verdict goes by both."""
        return self.error / max(self.guess, 1) + abs(log(self.ratio))


@dataclass(frozen=True)
class Tested:
    explanation: Explanation
    lines: tuple[Line, ...]
    """Empty if it is not kept."""
    change: tuple[Fit, Fit] | None
    """Without it and with it, and all else equal, when last tried. None if it never was."""


@dataclass(frozen=True)
class Findings:
    plain: Fit
    calibrated: Fit
    shifted: Fit
    """The same with the scheduler's timers in another phase, which no record tells."""
    tested: list[Tested]
    replays: int
    cost: float
    """The search's CPU time, over a plain replay's."""


class Search:
    """Begins with every explanation, and changes one at a time for as long as that helps.

    They are not added one by one, because a queue follows the record only once most are right.
    """

    def __init__(
        self, history: History, files: SiteFiles, progress: Callable[[int], None] | None
    ) -> None:
        self._history, self._files, self._progress = history, files, progress
        self._plugins = Plugins()
        self._fits: dict[frozenset[Line], Fit] = {}
        self._changes: dict[Explanation, tuple[Fit, Fit]] = {}
        self._deadline = self._slowest = inf

    def run(self, plain: Replay, keep_priorities: bool) -> Findings:
        began = process_time()
        plain.run()
        self._fits[frozenset()] = before = _fit(plain)
        self._slowest = one = process_time() - began
        self._deadline = began + max(_MOST_TIME * one, _NO_HURRY)
        site, priority = plain.site, plain.engine.assembly.priority
        factors = plain.engine.assembly.hooks["rota_priority_factor"]
        may_order = not (keep_priorities or site.accounts.associations_supplied or factors)
        fair_share = bool(plain.choices.chosen("fairshare")) and priority.options.needs_fairshare
        found = explanations(Record(plain), may_order, fair_share and not self._files.usage)
        choice = self._descend(found, {each: each.forms[0] for each in found})
        if self._fit(choice).misfit >= before.misfit:
            choice = {}
        tested = [Tested(e, choice.get(e, ()), self._changes.get(e)) for e in found[::-1]]
        shifted = self._replayed(_lines(choice), _SHIFT)
        cost = (process_time() - began) / max(one, 1e-3)
        return Findings(before, self._fit(choice), shifted, tested, len(self._fits) + 1, cost)

    def _descend(self, found: list[Explanation], choice: Choice) -> Choice:
        seen: list[Choice] = []
        while choice not in seen:
            seen.append(choice)
            for each in found:
                choice = {**choice, each: self._best_form(each, choice)}
        return choice

    def _best_form(self, each: Explanation, choice: Choice) -> tuple[Line, ...]:
        """The form of one explanation, or none, that goes best with the rest."""
        fits = {}
        for form in dict.fromkeys((choice[each], (), *each.forms)):
            if self._can_try(changed := {**choice, each: form}):
                fits[form] = self._fit(changed)
        without = fits.pop((), None)
        if not (without and fits):
            return choice[each]
        best = min(fits, key=lambda form: fits[form].misfit)
        self._changes[each] = without, fits[best]
        return best if fits[best].misfit + 0.005 < without.misfit * (1 - _WORTH_KEEPING) else ()

    def _can_try(self, choice: Choice) -> bool:
        if frozenset(_lines(choice)) in self._fits or len(self._fits) == 1:
            return True
        # The last replay is for `Findings.shifted`.
        in_time = process_time() + 2 * self._slowest < self._deadline
        return in_time and len(self._fits) + 1 < MOST_REPLAYS

    def _fit(self, choice: Choice) -> Fit:
        lines = _lines(choice)
        if (key := frozenset(lines)) not in self._fits:
            began = process_time()
            self._fits[key] = self._replayed(lines)
            self._slowest = max(self._slowest, process_time() - began)
            if self._progress:
                self._progress(len(self._fits))
        return self._fits[key]

    def _replayed(self, lines: tuple[Line, ...], shift: int = 0) -> Fit:
        history = replace(self._history, calibration=Calibration(lines))
        site = site_for(history, self._files)
        replay = Replay(history, replace(site, origin=site.origin - shift), plugins=self._plugins)
        with closing(replay.choices):
            replay.run()
            return _fit(replay)


def _lines(choice: Choice) -> tuple[Line, ...]:
    return tuple(line for lines in reversed(list(choice.values())) for line in lines)


def _fit(replay: Replay) -> Fit:
    history, rows = replay.history, []
    for submission, job in replay.outcomes():
        if submission.recorded_start is not None and not history.warms_up(submission):
            start = job.start if isinstance(job, Job) else submission.recorded_start
            end = max(replay.engine.now, submission.recorded_start)
            rows.append((submission.at, submission.recorded_start, end if start is None else start))
    if not rows:
        cause = "the history records no start times, so there is nothing to calibrate against"
        raise InputError("", cause, "Give sacct's output with Start, or a trace with waits")
    submit, recorded, replayed = np.array(rows, np.int64).T
    return Fit(submit, recorded - submit, replayed - submit, trust(JobTable(replay)) or {})
