"""`rota replay --report`."""

from collections.abc import Iterator, Mapping
from typing import Any

from rota_replay.display import duration, lost_work, measured, summary_lines
from rota_replay.page.heading import Heading
from rota_replay.page.markup import Html, finding, joined, section, tag, tile
from rota_replay.page.names import Names
from rota_replay.page.recorder import Recorder
from rota_replay.page.run_data import RunData, run_data
from rota_replay.page.runs import HELD, RunsDocument, verdict
from rota_replay.table import JobTable
from rota_slurm.printing import counted

_OWN_FIGURES = 4


def replay_page(
    file: str, summary: Mapping[str, Any], recorder: Recorder, anonymise: bool = False
) -> str:
    run, names = run_data(JobTable(recorder.replay), recorder), Names(anonymise)
    heading = Heading.of(recorder.replay.history, recorder.replay.site)
    page = RunsDocument(heading, {"replayed": run}, bool(summary["trust"]), names)
    title = "Replay of a history" if anonymise else f"Replay of {file}"
    top = finding(_finding(summary, run, names), _tiles(summary, names))
    lines = (line for text in summary_lines(summary) for line in text.split("\n"))
    details = tag("pre", Html("\n".join(joined([line]) for line in lines)), tabindex="0")
    body = (
        page.header(title),
        verdict(summary["trust"], "the replay"),
        tag("section", top, page.caution(summary["notices"]), id="finding"),
        page.charts(),
        # The causes for which jobs were rejected quote the jobs.
        "" if anonymise else section("The replay in figures", details),
        page.basis(summary["notices"]),
    )
    return page.written(title, body)


def _tiles(summary: Mapping[str, Any], names: Names) -> Iterator[Html]:
    trust = summary["trust"]
    for key, title in (("mean_wait", "Mean wait"), ("p95_wait", "95th-percentile wait")):
        real = f"recorded: {duration(trust[f'recorded_{key}'])}" if trust and trust["jobs"] else ""
        yield tile(title, duration(summary[key]), real)
    yield tile("Mean slowdown", f"{summary['mean_bounded_slowdown']:.2f}")
    for key, title in HELD.items():
        if (part := summary[key]) is not None:
            was = summary.get(f"recorded_{key}") if trust else None
            yield tile(title, f"{part:.1%}", "" if was is None else f"recorded: {was:.1%}")
    for name, value in list(summary["figures"].items())[:_OWN_FIGURES]:
        yield tile(names.of("figure", name), measured(value))


def _finding(summary: Mapping[str, Any], run: RunData, names: Names) -> Iterator[str]:
    if not summary["jobs"]:
        yield "In the replay, no job starts."
    else:
        yield (
            f"In the replay, {counted(summary['jobs'], 'job')} would wait "
            f"{duration(summary['mean_wait'])} on average, and hold {summary['utilization']:.0%} "
            "of the CPUs."
        )
        median, tail = duration(summary["median_wait"]), duration(summary["p95_wait"])
        yield f"Half would start within {median}, and 19 in 20 within {tail}."
    if lost := lost_work(summary):
        yield f"Work would be lost, and is not counted as held: {lost}."
    if reasons := run["reasons"]:
        reason = max(reasons, key=reasons.__getitem__)
        part = reasons[reason] / sum(reasons.values())
        portion = "All" if part == 1 else "Nearly all" if part > 0.995 else f"{part:.0%} of all"
        yield f"{portion} waiting would have the reason {reason}."
    for user in summary["longest_waiting_users"][: len(run["names"]["user"]) > 1]:
        name, wait = names.of("user", user["user"]), duration(user["mean_wait"])
        yield f"The user who would wait longest is {name}: {wait} a job."
    pending = "that can never start" if summary["until"] is None else "still waiting"
    absent = {"rejected": "rejected", "dropped": "unusable in the input", "pending": pending}
    if counts := [f"{summary[key]:,} {words}" for key, words in absent.items() if summary[key]]:
        yield f"Jobs that are not in the waits: {', '.join(counts)}."
