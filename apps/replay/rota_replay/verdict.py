"""Good, fair or poor: how far a replay's waits can be trusted, why, and what to do next."""

from collections.abc import Mapping
from typing import Any

from rota_replay.display import duration
from rota_replay.run import Replay
from rota_slurm.conf import config_of
from rota_slurm.printing import counted

_GOOD_ERROR, _GOOD_BIAS = 0.5, 0.2
"""The most error, as a part of the guess's, and the most bias in the mean wait."""
_POOR_FACTOR = 2
_MOST_MISSED = 0.05
"""Of the jobs that really started. Those that a replay leaves out may be the hard ones."""
_ENOUGH_JOBS = 30
_NO_WAIT = 30
"""Seconds. Slurm's own timers make mean waits as long as this on an empty cluster."""


def verdict(figures: Mapping[str, Any], replay: Replay) -> dict[str, str]:
    word, reason, step = _judged(figures)
    if word != "poor" and replay.history.calibration.lines:
        reason += " That is with a calibration, which flatters the period that it was fitted to."
    return {"verdict": word, "reason": reason, "next_step": step or _next_step(word, replay)}


def _judged(figures: Mapping[str, Any]) -> tuple[str, str, str | None]:
    """The word, the reason, and the next step if it is not a matter of better input."""
    jobs, missed = figures["jobs"], figures["not_started"]
    if missed > _MOST_MISSED * (jobs + missed):
        return (
            "poor",
            f"Of {counted(jobs + missed, 'job')} that really started, {missed:,} did not start in "
            "the replay.",
            "`rota replay` lists why jobs were rejected or left waiting. Give the slurm.conf, "
            "--accounts and --qos of that time.",
        )
    real, ours = figures["recorded_mean_wait"], figures["predicted_mean_wait"]
    error, guess = figures["error"], figures["naive_error"]
    reason = f"{_bias(real, ours)} {_error(error, guess)}"
    close = error <= _GOOD_ERROR * guess and abs(ours - real) <= _GOOD_BIAS * real
    if max(real, ours) <= _NO_WAIT and not (close and guess):
        return (
            "fair",
            f"Hardly any job waited, in the record ({duration(real)} on average) or in the replay "
            f"({duration(ours)}), so this history does not test how a queue is ordered.",
            "Replay a busier period before you compare policies.",
        )
    if close and jobs < _ENOUGH_JOBS:
        few = f"{reason} But that rests on only {counted(jobs, 'job')}."
        return "fair", few, "Replay a longer period."
    if close:
        return "good", reason, None
    poor = error >= guess or max(real, ours) >= _POOR_FACTOR * min(real, ours)
    return "poor" if poor else "fair", reason, None


def _bias(real: float, ours: float) -> str:
    low, high = sorted((real, ours))
    side = "long" if ours > real else "short"
    if not low or high < 1.005 * low:
        by = ""
    elif high >= _POOR_FACTOR * low:
        by = f": {high / low:,.{int(high < 10 * low)}f} times too {side}"
    else:
        by = f": {abs(ours / real - 1):.0%} too {side}"
    return f"The replayed mean wait is {duration(ours)} where {duration(real)} was recorded{by}."


def _error(error: float, guess: float) -> str:
    if not error:
        return "Every job waits as long as it really did."
    than = "against" if error < guess else "no better than"
    return (
        f"A job's wait is {duration(error)} off on average, {than} {duration(guess)} for the "
        "guess that every job waits the median."
    )


def _next_step(word: str, replay: Replay) -> str:
    """What is most likely to be missing from the replay's input."""
    history = replay.history
    if word == "good":
        return "Try a change with `rota compare`."
    if not config_of(replay.site).path:
        return "Give the slurm.conf that really ran, with -f."
    lacking = {
        "--accounts": not replay.site.accounts.associations_supplied,
        "--events": "events" not in history.given,
        "--reservations": "reservations" not in history.given,
        "--since": history.complete_from is not None,
    }
    options = [option for option in lacking if lacking[option] and history.from_accounting]
    if "calibration" in history.given:
        last = "correct the calibration on the days that `rota calibrate` says are still wrong"
    else:
        last = "run `rota calibrate` to work out what the files do not say"
    if not options:
        return f"If this is the configuration that really ran, {last}."
    listed = " and ".join(filter(None, (", ".join(options[:-1]), options[-1])))
    return f"Give {listed} if you can, and {last}."
