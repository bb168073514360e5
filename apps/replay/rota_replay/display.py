"""A replay's results as text for a person."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from rota_slurm.printing import counted, printable
from rota_slurm.timing import Timings

UNITS = {"d": 86400, "h": 3600, "min": 60}
_CAUSES_SHOWN = 8
MEANINGS = {
    "good": "these waits are close to those recorded",
    "fair": "take these waits as rough",
    "poor": "do not rely on these waits",
}
UNCHECKED = "The history records no start times, so the replay cannot be checked against it."


def duration(seconds: float) -> str:
    """Such as `42 s` or `3.5 h`."""
    for unit, size in UNITS.items():
        if abs(seconds) >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def amount(number: float) -> str:
    """Such as `0.042`, `3.5` or `1,204`."""
    return f"{number:.2g}" if abs(number) < 10 else f"{number:,.0f}"


def measured(number: float) -> str:
    """A number in a unit that rota does not know: four digits, or all of a larger whole part."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:z.4g}"


def _labelled(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        text, 100, initial_indent=f"{label:<15}", subsequent_indent=" " * 15, break_on_hyphens=False
    )


def _verdict_lines(trust: Mapping[str, Any] | None) -> Iterator[str]:
    if trust is None:
        yield from _labelled("Verdict", f"None. {UNCHECKED}")
        return
    word = trust["verdict"]
    yield from _labelled("Verdict", f"{word.capitalize()}: {MEANINGS[word]}.")
    yield from _labelled("", trust["reason"])
    yield from _labelled("Next step", trust["next_step"])


def summary_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    yield from _verdict_lines(summary["trust"])
    yield "\nIn the replay"
    span = duration(summary["last_end"] - summary["first_submit"])
    states = ", ".join(f"{count:,} {state.lower()}" for state, count in summary["states"].items())
    if (total := sum(summary["states"].values())) != summary["jobs"] and states:
        states = f"of {total:,} in all: {states}"
    yield f"Jobs started   {summary['jobs']:,} over {span}" + (f" ({states})" if states else "")
    waits = [duration(summary[f"{name}_wait"]) for name in ("mean", "median", "p95", "max")]
    yield "Wait           mean {}, median {}, 95th percentile {}, longest {}".format(*waits)
    if summary["mean_gpu_wait"] is not None:
        yield f"               mean {duration(summary['mean_gpu_wait'])} for jobs with GPUs"
    yield f"Slowdown       {summary['mean_bounded_slowdown']:.2f} (mean, bounded at 10 s)"
    yield f"Utilisation    {summary['utilization']:.1%} of the CPUs{utilization_remark(summary)}"
    others = {"GPUs": summary["gpu_utilization"], "memory": summary["memory_utilization"]}
    if used := [f"{part:.1%} of the {name}" for name, part in others.items() if part is not None]:
        yield f"               {' and '.join(used)}"
    if away := summary["out_of_service"]:
        yield f"Out of service {away:.1%} of the CPU time, which utilisation counts as idle"
    if lost := lost_work(summary):
        yield f"Lost work      {lost}"
    if summary["warm_up_jobs"]:
        yield f"Warm-up        {summary['warm_up_jobs']:,} earlier jobs are not in these figures"
    if figures := summary["figures"]:
        yield "\nPlugins' figures"
        width = max(map(len, figures))
        yield from (f"  {name:<{width}}  {measured(value):>9}" for name, value in figures.items())
    if summary["trust"]:
        yield from _trust_lines(summary["trust"])
    if users := summary["longest_waiting_users"]:
        yield "\nUsers who wait longest in the replay"
        width = max(len(printable(user["user"])) for user in users)
        for user in users:
            name, wait = printable(user["user"]), duration(user["mean_wait"])
            yield f"  {name:<{width}}  {wait:>9} on average, {counted(user['jobs'], 'job')}"
    yield from _causes("Dropped from the input", summary["dropped_by_cause"])
    yield from _causes("Clipped or assumed", summary["adjusted_by_cause"])
    yield from _causes("Rejected at submission", summary["rejected_by_cause"])
    waiting = {
        f"{reason}, such as job {jobs['example']}: {jobs['detail']}": jobs["jobs"]
        for reason, jobs in summary["pending_by_reason"].items()
    }
    yield from _causes("Can never start" if summary["until"] is None else "Still waiting", waiting)


def utilization_remark(summary: Mapping[str, Any]) -> str:
    first, last = summary["utilization_period"]
    period = f" over {duration(last - first)}"
    period += ", up to the last submission" * (
        last == summary["last_submit"] and not summary["until"]
    )
    recorded = summary["recorded_utilization"] if summary["trust"] else None
    return period + ("" if recorded is None else f" (recorded: {recorded:.1%})")


def lost_work(summary: Mapping[str, Any]) -> str:
    if not summary["lost_cpu_hours"]:
        return ""
    requeues, jobs = counted(summary["requeues"], "requeue"), counted(summary["cut_short"], "job")
    return f"{amount(summary['lost_cpu_hours'])} CPU-hours, in {requeues} and {jobs} cut short"


def trust_sentences(trust: Mapping[str, Any] | None, replay: str = "the replay") -> Iterator[str]:
    """The verdict, its reason and the next step."""
    if trust:
        yield f"The verdict on {replay} is {trust['verdict']}: {MEANINGS[trust['verdict']]}."
        yield trust["reason"]
        yield trust["next_step"]


def _missed(trust: Mapping[str, Any]) -> str:
    return f"{counted(trust['not_started'], 'job')} that really started did not start here."


def _trust_lines(trust: Mapping[str, Any]) -> Iterator[str]:
    busiest = sorted(trust["by_partition"].items(), key=lambda item: -item[1]["jobs"])
    rows = [("All jobs", trust)]
    for groups in (busiest[:_CAUSES_SHOWN], list(trust["by_size"].items())):
        rows += [(printable(name, 24), figures) for name, figures in groups if len(groups) > 1]
    yield f"\n{'Against the recorded waits':<37}{'mean wait':>22}{'error in a wait':>22}"
    yield f"{'jobs':>37}{'recorded':>11}{'replayed':>11}{'replay':>11}{'guess':>11}"
    keys = ("recorded_mean_wait", "predicted_mean_wait", "error", "naive_error")
    for name, figures in rows:
        times = "".join(f"{duration(figures[key]):>11}" for key in keys)
        yield f"  {name:<26}{figures['jobs']:>9,}{times}"
    yield "  The guess is that every job of a row waits that row's recorded median."
    if trust["error"] < trust["naive_error"]:
        share = trust["error"] / trust["naive_error"]
        part = f"{share:.0%}" if share >= 0.01 else "under 1%"
        yield f"  The replay's error is {part} of the guess's."
    if trust["not_started"]:
        yield f"  {_missed(trust)}"


def _causes(title: str, counts: Mapping[str, int]) -> Iterator[str]:
    if counts:
        yield f"\n{title}"
        ranked = sorted(counts.items(), key=lambda item: -item[1])
        for cause, count in ranked[:_CAUSES_SHOWN]:
            yield f"  {count:>7,}  {printable(cause)}"
        if rest := sum(count for _, count in ranked[_CAUSES_SHOWN:]):
            yield f"  {rest:>7,}  for other causes, which --json lists"


def profile_lines(timings: Timings, total: float) -> Iterator[str]:
    yield f"{'Plugin':<26}{'Hook':<22}{'Calls':>11}{'Seconds':>9}{'µs a call':>11}"
    for (plugin, hook), timing in sorted(timings.items(), key=lambda item: -item[1].seconds):
        if timing.calls:
            each = 1e6 * timing.seconds / timing.calls
            hook = "shares" if hook == "__call__" else hook
            yield f"{plugin:<26}{hook:<22}{timing.calls:>11,}{timing.seconds:>9.3f}{each:>11.1f}"
    rest = total - sum(timing.seconds for timing in timings.values())
    yield f"{'the rest':<59}{rest:>9.3f}"
