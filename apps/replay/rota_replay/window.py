"""The part of a history that is replayed, and the part of that which is measured."""

import re
from dataclasses import replace

from rota.api import UNLIMITED, Dependency
from rota.errors import InputError
from rota.notation import parse_time, quoted
from rota_replay.display import UNITS
from rota_replay.history import History
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_replay.submission import Submission

_ENOUGH_JOBS = 20
_SUSPICIOUS_GAP = 6 * 3600
_YEAR = 366 * 86400


def moment(history: History, given: int | str | None, option: str) -> int | None:
    """Seconds on the history's clock, from such seconds or from a date."""
    if given is None:
        return None
    text = str(given).strip()
    time, jobs = _read_moment(history, text, option), history.submissions
    if history.from_accounting and jobs and time < jobs[0].at - _YEAR:
        cause = f"{quoted(text)} is over a year before the first job"
        fix = f"Give Unix time, or a date such as {history.format_time(jobs[0].at)}"
        raise InputError(option, cause, fix)
    return time


def last_moment(history: History, until: int | str | None) -> int | None:
    time, first = moment(history, until, "--until"), history.measured_from
    if time is not None and first is not None and time < first:
        cause = f"the measured period only begins at {history.format_time(first)}"
        raise InputError("--until", cause, "Give a later time")
    return time


def submitted_by(history: History, until: int | str | None) -> History:
    """Without the jobs submitted after `until`.

    A comparison cannot stop there as a replay does: a side that left jobs waiting would be
    measured without its longest waits.
    """
    last = last_moment(history, until)
    if last is None:
        return history
    kept = [job for job in history.submissions if job.at <= last]
    if all(map(history.warms_up, kept)):
        cause = f"no job to measure is submitted by {history.format_time(last)}"
        raise InputError("--until", cause, "Give a later time")
    shorter = replace(history, submissions=kept)
    shorter.inferred_conf = history.inferred_conf  # later jobs too tell what the cluster has
    return shorter


def _read_moment(history: History, text: str, option: str) -> int:
    if re.fullmatch(r"-?[0-9]{1,12}", text):
        return int(text)
    try:
        time = TimeParser(history.timezone).read(text if ":" in text else f"{text} 00:00")
    except ValueError:
        time = None
    if time is None:
        fix = "Give seconds on the history's clock, or a date such as 2024-06-01T08:00"
        raise InputError(option, f"{quoted(text)} is not a time", fix)
    if not (history.from_accounting or history.epoch):
        raise InputError(option, "the history has no dates", "Give seconds on its own clock")
    return time - history.epoch


def windowed(history: History, since: int | str | None, warm_up: int | str | None) -> History:
    """The history from `since`, with its first `warm_up` not measured."""
    start = moment(history, since, "--since")
    if start is not None:
        history = _starting_at(history, start)
    elif history.since is None and history.complete_from is None:
        history = _with_likely_start(history)
    if warm_up is not None and history.submissions:
        begins = history.submissions[0].at if history.since is None else history.since
        history = replace(history, measured_from=begins + _length(warm_up))
    last = history.submissions[-1].at if history.submissions else -UNLIMITED
    if history.measured_from is not None and history.measured_from > last:
        option = "--since" if warm_up is None else "--warm-up"
        raise InputError(option, "no job is submitted after it", "Choose a time within the history")
    return history


def _with_likely_start(history: History) -> History:
    """sacct -S leaves out what ended earlier, so the first days of an export are too quiet."""
    jobs = history.submissions
    if not history.from_accounting or len(jobs) < _ENOUGH_JOBS:
        return history
    first_end = min(_recorded_end(job) or UNLIMITED for job in jobs)
    if first_end == UNLIMITED or first_end - jobs[0].at < _SUSPICIOUS_GAP:
        return history
    time = history.format_time(first_end - 1)
    advice = (
        f"No job ends before {time}, long after the first was submitted, so utilisation counts "
        f"from then. If the export begins then, give --since {time} to start with the jobs that "
        "were running and waiting."
    )
    return replace(history, complete_from=first_end - 1, notices=[*history.notices, advice])


def _length(given: int | str) -> int:
    """Seconds, from such seconds, from `2d` or from one of Slurm's spellings."""
    if isinstance(given, int):
        return given
    if found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|min|h|d)", given.strip().lower()):
        return round(float(found[1]) * UNITS.get(found[2], 1))
    try:
        return parse_time(given)
    except ValueError:
        fix = "Write, say, 2d, 12h or 90min, or a time as for sbatch -t"
        raise InputError("--warm-up", f"{quoted(given)} is not a time", fix) from None


def _starting_at(history: History, start: int) -> History:
    kept: list[Submission] = []
    gone: set[int] = set()
    adjusted, dropped = history.adjusted.copy(), history.dropped.copy()
    for job in history.submissions:
        if job.at < start:
            end = _recorded_end(job)
            if end is None or end <= start:
                gone.add(job.number)
                dropped["submitted before --since, with no recorded start"] += end is None
                adjusted["ended before --since, and are left out"] += end is not None
                continue
            running = job.recorded_start is not None and job.recorded_start < start
            adjusted[f"were {'running' if running else 'waiting'} at the start"] += 1
        kept.append(_without_met_dependencies(job, gone))
    return replace(
        history,
        submissions=kept,
        origin=start,
        since=start,
        complete_from=None,
        measured_from=start,
        adjusted=+adjusted,
        dropped=+dropped,
    )


def _recorded_end(job: Submission) -> int | None:
    if job.abandoned:
        return job.at + (job.patience or 0)
    return None if job.recorded_start is None else job.recorded_start + job.runtime


def dependencies(job: Submission) -> tuple[Dependency, ...]:
    return tuple((job.own or {}).get("dependencies", job.spec.dependencies))


def _without_met_dependencies(job: Submission, gone: set[int]) -> Submission:
    """A dependency on a job that ended before the start has been met."""
    links = dependencies(job)
    left = tuple(link for link in links if link.job not in gone)
    if len(left) == len(links):
        return job
    one_is_enough = job.request().any_dependency
    return replace(job, own=(job.own or {}) | {"dependencies": () if one_is_enough else left})
