"""A report's figures as words and tables, for the terminal and for the page alike."""

from collections.abc import Iterator, Mapping
from textwrap import fill
from typing import Any, NamedTuple

from rota_replay.capacity import RESOURCES
from rota_replay.display import amount
from rota_replay.page.heading import Heading
from rota_replay.page.names import Names
from rota_replay.report.figures import HOURS
from rota_replay.report.ledger import Ledger
from rota_replay.report.shortage import NEARLY_ALL
from rota_slurm.columns import aligned
from rota_slurm.printing import counted, printable

Figures = Mapping[str, Any]
TITLES = {
    "cpu_hours": "CPU-hours",
    "gpu_hours": "GPU-hours",
    "memory_gb_hours": "memory GB-hours",
    "billing_hours": "billing hours",
}
_UNKNOWN = {
    "accounts": "Accounts are unknown",
    "shares": "Shares are unknown",
    "users": "Users are unknown",
    "bills": "Bills are unknown",
    "gpu_hours": "GPU-hours are unknown",
    "memory_gb_hours": "Memory held is unknown",
    "time": "Time requested is unknown",
    "cpu": "CPU use is unknown",
    "gpu": "GPU use is unknown",
    "mem": "Memory use is unknown",
    "shortage": "What was short is unknown",
}
_NOUNS = {"cpu": "CPUs", "gpu": "GPUs", "mem": "memory"}
_CAUSES = {key: f"{noun} short" for key, noun in _NOUNS.items()}
_CAUSES |= {"away": "nodes away", "none": "none of these"}
_CLASSES = ("under 10%", "to 25%", "to 50%", "to 75%", "more")
_ROWS_IN_TEXT = 15
_WIDEST = 32


class Bar(NamedTuple):
    """A cell that a page draws too."""

    text: str
    part: float
    mark: float | None = None


class Section(NamedTuple):
    key: str
    title: str
    note: str
    heads: list[str]
    rows: list[list[str | Bar]]
    lacking: list[str]


def _part(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def _bar(fraction: float) -> Bar:
    return Bar(_percent(fraction), fraction)


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def _lacks(result: Figures, *keys: str) -> list[str]:
    return [
        f"{_UNKNOWN[key]}: {result['lacking'][key]}." for key in keys if key in result["lacking"]
    ]


def findings(result: Figures, names: Names) -> Iterator[str]:
    hours = [f"{amount(result[k])} {TITLES[k]}" for k in ("cpu_hours", "gpu_hours") if result[k]]
    yield f"{counted(result['jobs'], 'job')} held {' and '.join(hours) or 'nothing'}."
    if parts := [
        f"{_percent(p)} of the {_NOUNS[k]}" for k, p in result["utilization"].items() if p
    ]:
        inferred = " of the cluster inferred from them" * result["inferred_cluster"]
        yield f"That is {_listed(parts)}{inferred}."
    shared = [row for row in result["accounts"] or () if row["share"] is not None]
    if len(shared) > 1:
        top = max(shared, key=lambda row: row["use"] - row["share"])
        yield (
            f"Furthest above its share is {names.of('account', top['account'])}, with "
            f"{_percent(top['use'])} of the use and {_percent(top['share'])} of the shares."
        )
    if used := [
        f"{_percent(result[k]['efficiency'])} of their {n}" for k, n in _NOUNS.items() if result[k]
    ]:
        yield f"The jobs that were measured used {_listed(used)}."
    if waits := result["shortage"]:
        total = sum(row["wait_hours"] for row in waits)
        short = {k: sum(row["short_hours"][k] for row in waits) for k in waits[0]["short_hours"]}
        away, none = short.pop("away", 0), short.pop("none")
        most = max(short, key=short.__getitem__)
        if short[most]:
            yield (
                f"Most often short: {_NOUNS[most]}, in {_percent(short[most] / total)} of the "
                f"waiting. In {_percent(none / total)} of it nothing was short."
            )
        else:
            yield "No resource was short while jobs waited."
        if away:
            yield f"In {_percent(away / total)} of it, the cause was nodes out of service."


def sections(result: Figures, names: Names) -> Iterator[Section]:
    yield _accounts(result, names)
    yield _users(result, names)
    yield _requests(result)
    for name in RESOURCES:
        if name != "gpu" or result["gpu_hours"]:
            yield _idle(result, name, names)
    yield _shortage(result, names)


def _hours(result: Figures, kind: str, names: Names) -> tuple[list[str], list[list[str | Bar]]]:
    keys = [key for key in TITLES if result[key] is not None]
    rows: list[list[str | Bar]] = [
        [names.of(kind, row[kind]), f"{row['jobs']:,}", *(amount(row[key]) for key in keys)]
        for row in result[f"{kind}s"] or ()
    ]
    return [kind.title(), "jobs", *map(TITLES.__getitem__, keys)], rows


def _accounts(result: Figures, names: Names) -> Section:
    (heads, rows), accounts = _hours(result, "account", names), result["accounts"] or ()
    shared = any(row["share"] is not None for row in accounts)
    reach = max((max(row["use"], row["share"] or 0) for row in accounts), default=0) or 1
    for cells, row in zip(rows, accounts, strict=True):
        use, share = row["use"], row["share"]
        cells += [*[_part(share)] * shared, Bar(_part(use), use / reach, share and share / reach)]
    unit = "CPU-hours" if result["billing_hours"] is None else "billing hours"
    note = f"Use is an account's part of all {unit}, after each QOS's UsageFactor."
    lacking = _lacks(result, "accounts", "shares", "bills", "gpu_hours", "memory_gb_hours")
    heads += [*["share"] * shared, "use"]
    return Section("accounts", "Use and bills by account", note, heads, rows, lacking)


def _users(result: Figures, names: Names) -> Section:
    heads, rows = _hours(result, "user", names)
    return Section("users", "Use and bills by user", "", heads, rows, _lacks(result, "users"))


def _requests(result: Figures) -> Section:
    titles = {"time": "Time limit", **RESOURCES}
    rows: list[list[str | Bar]] = []
    for key, spread in result["requests"].items():
        if spread:
            classes = (_percent(n / spread["jobs"]) for n in spread["jobs_by_part"])
            whole = _bar(spread["used_hours"] / spread["requested_hours"])
            median = _percent(spread["median_part"])
            rows.append([titles[key], f"{spread['jobs']:,}", whole, median, *classes])
    note = "The last columns count the jobs by the part that they used."
    if time := result["requests"]["time"]:
        note += f" Jobs that ran into their time limit: {time['timeouts']:,}."
    heads = ["Request", "jobs", "used in all", "by the median job", *_CLASSES]
    lacking = _lacks(result, "time", *RESOURCES)
    return Section("requests", "Requested against used", note, heads, rows, lacking)


def _idle(result: Figures, name: str, names: Names) -> Section:
    unit = TITLES[HOURS[name]].removeprefix("memory ")
    heads = ["User", f"{unit} measured", f"{unit} idle", "used"]
    users = [user for user in result["users"] or () if user[name]]
    with_memory = name == "gpu" and result["gpu_memory_gb"] is not None
    rows: list[list[str | Bar]] = []
    for user in sorted(users, key=lambda user: -user[name]["idle_hours"]):
        own, gb = user[name], user["gpu_memory_gb"]
        hours = amount(own["held_hours"]), amount(own["idle_hours"])
        rows.append([names.of("user", user["user"]), *hours, _bar(own["efficiency"])])
        rows[-1] += ["-" if gb is None else amount(gb)] * with_memory
    note = {
        "cpu": "From the CPU time of finished jobs.",
        "gpu": "From each step's utilisation: rota records its mean, and Slurm its highest.",
        "mem": "From each job's peak, so its mean use is lower.",
    }[name]
    if result[name]:
        known = result[name]["held_hours"] / result[HOURS[name]]
        note += f" {_percent(known)} of all {unit} were measured."
    heads += ["GB used on a GPU"] * with_memory
    title = f"Who held idle {_NOUNS[name]}"
    return Section(f"idle-{name}", title, note, heads, rows, _lacks(result, name, "users"))


def _shortage(result: Figures, names: Names) -> Section:
    found = result["shortage"] or []
    keys = list(found[0]["short_hours"]) if found else []
    heads = ["Partition", "jobs", "hours waited", *map(_CAUSES.__getitem__, keys)]
    rows: list[list[str | Bar]] = [
        [
            names.of("partition", row["partition"]),
            f"{row['jobs']:,}",
            amount(row["wait_hours"]),
            *(_bar(row["short_hours"][key] / row["wait_hours"]) for key in keys),
        ]
        for row in found
    ]
    note = (
        "The part of the waiting in which less was free in the partition than the job needed, or "
        f"{NEARLY_ALL:.0%} was held. Where none was short, the likely cause is a limit, a "
        "reservation or a job ahead, or an outage that --events does not list."
    )
    lacking = _lacks(result, "shortage") or ["No job waited."] * (not found)
    return Section("shortage", "What was short while jobs waited", note, heads, rows, lacking)


def report_lines(ledger: Ledger, result: Figures) -> Iterator[str]:
    heading, names = Heading.of(ledger.history, ledger.site), Names()
    yield printable(f"Cluster  {f'{heading.cluster}: ' if heading.cluster else ''}{heading.size}")
    yield f"Period   {heading.clock.period(ledger.first, ledger.last)}\n"
    yield from map(printable, findings(result, names))
    for _, title, note, heads, rows, lacking in sections(result, names):
        yield f"\n{title}"
        if rows:
            cells = (
                [c.text if isinstance(c, Bar) else c for c in row] for row in rows[:_ROWS_IN_TEXT]
            )
            table = aligned([heads, *cells], right=range(1, len(heads)), cut=_WIDEST)
            yield from (f"  {line}" for line in table)
            more = [f"{len(rows) - _ROWS_IN_TEXT:,} more are in --json and --report."]
            lacking = [*more * (len(rows) > _ROWS_IN_TEXT), *filter(None, [note]), *lacking]
        for sentence in lacking:
            yield fill(sentence, 100, initial_indent="  ", subsequent_indent="  ")
