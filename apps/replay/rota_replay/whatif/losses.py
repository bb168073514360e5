"""The ways in which a side can look better by doing less, and what to say of each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rota_replay.display import amount, duration
from rota_replay.figures import FIGURES
from rota_replay.table import GROUPINGS

Figures = Mapping[str, dict[str, Any]]
"""One group's cells, by figure."""
LOSSES = (
    *("shut_out", "cut_short", "cancelled", "timeouts", "requeues"),
    *("lost_cpu_hours", "mean_suspended", "shared_cpu_hours"),
)
_BIASED_BY_LOST_JOBS = (*(key for key in FIGURES if key.endswith("_wait")), "mean_bounded_slowdown")
_FEW_CANCELLED = 0.01
"""Up to this fraction of the jobs that start, more cancellations cast no doubt on the waits."""
_LITTLE_SHARED = 0.1
"""A site that shares CPUs anyway may share this much more."""
_NAMED = 5


def _rise(figures: Figures, key: str) -> float:
    """How much a figure has risen, unless that is within noise."""
    cell = figures.get(key, {})
    rise: float = cell["change"] if cell.get("verdict") in ("worse", "untested") else 0
    return max(rise, 0)


def _more(figures: Figures, key: str) -> float:
    """As `_rise`, for counts in which no rise is negligible: one job may be the largest."""
    cell = figures.get(key, {})
    rise: float = cell["change"] if cell.get("verdict") == "negligible" else _rise(figures, key)
    return max(rise, 0)


def _more_shared(overall: Figures) -> float:
    hours = _rise(overall, "shared_cpu_hours")
    return (
        hours if hours and hours > _LITTLE_SHARED * overall["shared_cpu_hours"]["baseline"] else 0
    )


def _padding(overall: Figures) -> float:
    """The change in what jobs hold and did not ask for, if utilisation has gone the same way."""
    unasked, used = overall["unasked"], overall["utilization"]
    sure = {unasked["verdict"], used["verdict"]}.isdisjoint(("noise", "negligible", "same"))
    change: float = unasked["change"]
    large = abs(change) >= FIGURES["unasked"].least
    return change if sure and large and change * used["change"] > 0 else 0


def doubt_gains(side: Mapping[str, Any]) -> None:
    """Take `better` off the figures that gain when jobs are left undone, or CPUs given away."""
    overall = side["overall"]
    sharing = bool(_more_shared(overall))
    for figures in (overall, *(f for kind in GROUPINGS for f in side[f"by_{kind}"].values())):
        if sharing or does_less(figures):
            for key in (*_BIASED_BY_LOST_JOBS, "share_gap", *["utilization"] * sharing):
                if figures.get(key, {}).get("verdict") == "better":
                    figures[key]["verdict"] = "doubtful"
    if (change := _padding(overall)) and overall["utilization"]["verdict"] != "untested":
        overall["utilization"]["verdict"] = "higher" if change > 0 else "lower"


def does_less(figures: Figures) -> bool:
    """Whether a group's waits gain from jobs that are left undone, or CPUs that are given twice."""
    started = figures["jobs"]["value"] if "jobs" in figures else 0
    return bool(
        _more(figures, "shut_out")
        or _more(figures, "cut_short")
        or _more_shared(figures)
        or _rise(figures, "mean_suspended")
        or _rise(figures, "cancelled") > _FEW_CANCELLED * started
    )


def stopped(side: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, list[str]]:
    """The accounts, users and partitions that got jobs done in the baseline, and now get none."""

    def count(figures: Figures, *keys: str) -> float:
        return sum(figures[key]["value"] for key in keys if key in figures)

    def done(figures: Figures) -> bool:
        return count(figures, "jobs") > count(figures, "cut_short")

    # A group that a lighter load has left without jobs has lost none.
    refusing = _more(side["overall"], "shut_out")
    found = {}
    for kind in ("account", "user", "partition"):
        after = side[f"by_{kind}"]
        found[kind] = [
            name
            for name, before in base[f"by_{kind}"].items()
            if done(before) and (not done(after[name]) if name in after else refusing)
        ]
    return found


def losses(overall: Figures, groups: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """What a side leaves undone or throws away, beyond what the baseline does."""

    def jobs(number: float, one: str, many: str) -> str:
        shown = FIGURES["jobs"].show(number)
        return f"{shown} more {f'job {one}' if shown == '1' else f'jobs {many}'}"

    if number := _more(overall, "shut_out"):
        yield (
            f"{jobs(number, 'is rejected or never starts', 'are rejected or never start')}. "
            "The waits leave them out, and so look better than they are."
        )
    for kind, names in groups.items():
        if names:
            more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
            who = f"{kind.title()}{'s' * (len(names) > 1)} {', '.join(names[:_NAMED])}{more}"
            yield f"{who} can no longer run anything."
    if hours := _rise(overall, "lost_cpu_hours"):
        show = FIGURES["lost_cpu_hours"].show
        yield (
            f"Work is lost: {show(hours)} more CPU-hours are thrown away by jobs that are requeued "
            "or cut short, or that restart. Utilisation does not count them."
        )
    if number := _more(overall, "requeues"):
        yield f"There are {FIGURES['requeues'].show(number)} more requeues."
    if number := _more(overall, "timeouts"):
        yield f"New timeouts: {jobs(number, 'reaches', 'reach')} a time limit."
    if number := _more(overall, "cut_short"):
        yield (
            f"{jobs(number, 'is', 'are')} cut short for good: preempted, timed out or on a failed "
            "node. Others wait less for it."
        )
    if number := _rise(overall, "cancelled"):
        yield f"{jobs(number, 'is', 'are')} cancelled while waiting, and not in the waits."
    if seconds := _rise(overall, "mean_suspended"):
        yield f"A job is suspended for {duration(seconds)} more on average, beside its wait."
    if hours := _more_shared(overall):
        yield (
            f"Jobs share CPUs for {amount(hours)} more CPU-hours. A replay does not slow them down "
            "for it, unless PreemptMode=GANG has them take turns."
        )
    if _padding(overall):
        before, after = (overall["unasked"][key] for key in ("baseline", "value"))
        yield (
            f"Jobs did not ask for {after:.0%} of the CPU time that they hold, against "
            f"{before:.0%} in the baseline. Utilisation counts that time as used."
        )
