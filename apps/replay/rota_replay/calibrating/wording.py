"""What a calibration found, as its file, as a report and as JSON."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rota_replay.calibrated import FIXED_ORDER
from rota_replay.calibrating.search import Findings, Fit, Tested
from rota_replay.calibration.file import format_line
from rota_replay.calibration.model import Line, Order
from rota_replay.display import MEANINGS, duration
from rota_replay.history import History
from rota_slurm.printing import counted

_DAY = 86400
_DAYS_SHOWN = 7
_NO_WAIT = 30
_WRONG, _NOTABLE = 0.5, 0.05
"""A day's error, as a part of its recorded waits and of all days' error."""


class WrongDay(NamedTuple):
    """Of the jobs that were submitted on it."""

    day: str
    jobs: int
    recorded_mean_wait: float
    predicted_mean_wait: float
    share_of_error: float


def wrong_days(fit: Fit, history: History) -> list[WrongDay]:
    """The worst first."""
    names, days = np.unique([_day(time, history) for time in fit.submit], return_inverse=True)
    errors = np.bincount(days, np.abs(fit.replayed - fit.recorded))
    jobs, real, ours = (
        np.bincount(days, weights) for weights in (None, fit.recorded, fit.replayed)
    )
    wrong = errors > _WRONG * real + _NO_WAIT * jobs
    wrong &= errors >= min(_NOTABLE * errors.sum(), errors.mean())
    return [
        WrongDay(
            str(names[n]),
            int(jobs[n]),
            real[n] / jobs[n],
            ours[n] / jobs[n],
            errors[n] / errors.sum(),
        )
        for n in np.argsort(-errors, kind="stable")
        if wrong[n]
    ]


def _day(time: int, history: History) -> str:
    if history.from_accounting or history.epoch:
        return datetime.fromtimestamp(time + history.epoch, history.timezone).date().isoformat()
    return f"day {time // _DAY}"


def _figures(fit: Fit) -> str:
    return f"error {duration(fit.error)}, mean wait x{fit.ratio:.2f}"


def _gain(tested: Tested) -> str:
    if tested.change is None:
        return "there was no time to try it alone"
    without, with_it = tested.change
    return f"without it {_figures(without)}; with it {_figures(with_it)}"


def _fixes_order(findings: Findings) -> bool:
    return any(isinstance(line, Order) for each in findings.tested for line in each.lines)


def _lines_of(lines: tuple[Line, ...], history: History) -> list[str]:
    zone = history.timezone if history.from_accounting else None
    return [format_line(line, zone) for line in lines]


def file_lines(findings: Findings, history: History) -> Iterator[str]:
    fit = findings.calibrated
    period = " to ".join({_day(t, history): None for t in (fit.submit.min(), fit.submit.max())})
    yield f"# Written by rota calibrate for {period}. These are inferences: correct them."
    yield f"# Plain: {_figures(findings.plain)}. Calibrated: {_figures(fit)}."
    if days := wrong_days(fit, history)[:_DAYS_SHOWN]:
        yield f"# Still wrong for the jobs of {', '.join(sorted(day.day for day in days))}."
    if _fixes_order(findings):
        yield f"# {FIXED_ORDER}"
    for tested in (each for each in findings.tested if each.lines):
        yield ""
        yield f"# {tested.explanation.title}: {_gain(tested)}."
        said = ""
        for line, text in zip(tested.lines, _lines_of(tested.lines, history), strict=True):
            yield f"{text}  # {line.why}" if line.why not in ("", said) else text
            said = line.why


def report_lines(findings: Findings, history: History, path: Path) -> Iterator[str]:
    plain, fit = findings.plain, findings.calibrated
    if verdict := fit.trust.get("verdict"):
        before = plain.trust.get("verdict")
        yield f"Calibrated, the verdict is {verdict}: {MEANINGS[verdict]}. Plain, it is {before}."
    yield f"  Plain       {_figures(plain)}"
    yield f"  Calibrated  {_figures(fit)}"
    yield f"  Once more   {_figures(findings.shifted)}, with the scheduler's timers shifted"
    yield f"  The guess   error {duration(fit.guess)}, if every job waits the median"
    yield "These are for the history that it was fitted to, so they flatter it."
    for heading, kept in ("Kept:", True), ("Tried, and of no help:", False):
        if listed := [each for each in findings.tested if bool(each.lines) == kept]:
            yield from ("", heading)
        for each in listed:
            # One that was not kept is shown too, for a reader who knows it to be true.
            lines = _lines_of(each.lines or each.explanation.forms[0], history)
            said = lines[0] if len(lines) == 1 else counted(len(lines), "line")
            yield f"  {each.explanation.title}: {said}"
            yield f"    {_gain(each)}"
    if not findings.tested:
        yield from ("", "The record shows nothing that the site's files leave out.")
    days = wrong_days(fit, history)
    yield ""
    yield "Still wrong, by the day of submission:" if days else "No day stands out as wrong."
    for day in days[:_DAYS_SHOWN]:
        yield (
            f"  {day.day}  {counted(day.jobs, 'job')} waited {duration(day.recorded_mean_wait)} on "
            f"average, and {duration(day.predicted_mean_wait)} in the replay: "
            f"{day.share_of_error:.0%} of the error"
        )
    if len(days) > _DAYS_SHOWN:
        yield f"  and {counted(len(days) - _DAYS_SHOWN, 'more day')}, which --json lists"
    if _fixes_order(findings):
        yield from ("", f"{FIXED_ORDER} For that, calibrate with --keep-priorities.")
    yield ""
    yield f"It took {counted(findings.replays, 'replay')}. Read {path}, and use --calibration."


def as_json(findings: Findings, history: History) -> dict[str, Any]:
    def figures(fit: Fit) -> dict[str, Any]:
        verdict = {"verdict": fit.trust.get("verdict")}
        return verdict | {"error": fit.error, "naive_error": fit.guess, "wait_ratio": fit.ratio}

    def explanation(each: Tested) -> dict[str, Any]:
        without, with_it = map(figures, each.change) if each.change else (None, None)
        said = {"title": each.explanation.title, "kept": bool(each.lines)}
        return said | {"lines": _lines_of(each.lines, history), "without": without, "with": with_it}

    return {
        "plain": figures(findings.plain),
        "calibrated": figures(findings.calibrated),
        "shifted": figures(findings.shifted),
        "explanations": list(map(explanation, findings.tested)),
        "fixes_order": _fixes_order(findings),
        "wrong_days": [day._asdict() for day in wrong_days(findings.calibrated, history)],
        "replays": findings.replays,
        "cost_in_replays": findings.cost,
    }
