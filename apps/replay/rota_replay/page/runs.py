"""The parts of a page that show a replay, or the sides of a comparison."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rota_replay.capacity import RESOURCES
from rota_replay.display import MEANINGS, duration
from rota_replay.page.document import SLICE, Document, canvas, pairs, zoomable
from rota_replay.page.heading import Heading
from rota_replay.page.markup import Html, barred, joined, note, section, select, table, tag
from rota_replay.page.names import Names
from rota_replay.page.run_data import NAMED, WAIT_EDGES, Curves, RunData

HELD = {
    "utilization": "CPUs held",
    "gpu_utilization": "GPUs held",
    "memory_utilization": "Memory held",
}
_WITHIN = ("10 s", "1 min", "5 min", "15 min", "1 h", "3 h", "6 h", "12 h", "1 d", "3 d", "7 d")
_REASONS = {
    "Priority": "jobs of higher priority wait",
    "Resources": "next in line, with too little free",
    "Dependency": "another job must go first",
    "ReqNodeNotAvail": "the nodes are away, or will be before it could end",
    "Reservation": "its reservation has not begun, or is full",
    "CalibratedLimit": "a limit of the calibration",
    "BeginTime": "its begin time has not come",
    "None": "the scheduler has yet to look at it",
}
_UNCHECKED = (
    "There are no real waits on this cluster to check the replay against.",
    "To learn how far a replay can be trusted, give a history with start times, and the "
    "slurm.conf that it ran under.",
)
_NO_SHARES = (
    "No shares are drawn, since the site gave none. The replay gave every account one share; "
    "give the real ones with --accounts."
)
_NODE_KEYS = (
    "Point at a job or tap it for its details, or step through the jobs with ← and →. To zoom in "
    "on nodes, drag with Shift or press Shift and ↑; then ↑ and ↓ move."
)


def verdict(trust: Mapping[str, Any] | None, subject: str, *more: str) -> Html:
    """`subject` is what was judged, such as `the replay`."""
    if trust:
        word, reason, step = trust["verdict"], trust["reason"], trust["next_step"]
        title = f"The verdict on {subject} is {word}: {MEANINGS[word]}."
    else:
        word, title, (reason, step) = "", f"There is no verdict on {subject}.", _UNCHECKED
    pieces = enumerate(step.split("`"))
    step = joined(tag("code", piece) if n % 2 else piece for n, piece in pieces)
    words = (tag("p", text) for text in (*more, reason, joined([tag("b", "Next: "), step])))
    return section(title, *words, id="verdict", class_=word)


class RunsDocument(Document):
    """`runs` are by name. The first is the baseline, and its record is drawn if it is `checked`."""

    def __init__(
        self, heading: Heading, runs: Mapping[str, RunData], checked: bool, names: Names
    ) -> None:
        self.base = base = next(iter(runs.values()))
        first, last = min(r["first"] for r in runs.values()), max(r["last"] for r in runs.values())
        super().__init__(heading.clock, first, last, names)
        self._heading, self._runs = heading, runs
        # Grey is for the baseline of a comparison.
        self.colours = {name: f"s{n % 8 if len(runs) > 1 else 1}" for n, name in enumerate(runs)}
        self._curves = [(name, self.colours[name], run["replayed"]) for name, run in runs.items()]
        if checked and base["recorded"]:
            self._curves.append(("recorded", "actual", base["recorded"]))
        totals = Counter[str]()
        for use in (run["accounts"] for run in runs.values()):
            totals.update(dict(zip(use["names"], use["used"], strict=True)))
        self._accounts = {name: names.of("account", name) for name, _ in totals.most_common()}

    def header(self, title: str) -> Html:
        heading = self._heading
        return heading.header(title, self.base["counted"], self.names, heading.settings)

    def charts(self) -> Html:
        timed = [self._wait(), self._queue(), *self._held()]
        over_time = zoomable(pairs(*timed), self._fair_share(), self._nodes())
        # Half of the page holds the reasons of two sides at most.
        waits = self._started(), self._reasons()
        shown = pairs(*waits) if len(self._runs) < 3 else joined(waits)
        return joined([over_time, shown, self._use()])

    def _lines(self, key: str, of: Callable[[Curves], object]) -> list[dict[str, Any]]:
        return [
            {"name": name, "colour": colour, "dashed": colour == "actual", key: values}
            for name, colour, curves in self._curves
            if (values := of(curves)) is not None
        ]

    def _held(self) -> Iterator[Html]:
        words = ("Means over ", SLICE, ", less lost work. The figures leave out the shaded time.")
        for resource, title in RESOURCES.items():
            if any(resource in run["replayed"]["held"] for run in self._runs.values()):
                lines = self._lines("series", lambda c: c["held"].get(resource))  # noqa: B023
                chart = {"unit": "percent", "top": 1, "counted": self.base["counted"]}
                yield self.chart(resource, f"{title} held", words, lines=lines, **chart)

    def _queue(self) -> Html:
        peaks = []
        for name, _, curves in self._curves:
            depth, time = curves["deepest"]
            peaks += [f"{depth:,} at {self.clock.moment(time)} ({name})"] * bool(depth)
        words = ["The most jobs waiting at once in each ", SLICE, "."]
        words += [f" Peaks: {'; '.join(peaks)}."] * bool(peaks)
        lines = self._lines("series", lambda curves: curves["queue"])
        return self.chart("queue", "Queue depth", words, unit="count", peaks=True, lines=lines)

    def _wait(self) -> Html:
        words = ("The mean wait of the jobs submitted in each ", SLICE, ".")
        lines = self._lines("series", lambda curves: curves["wait"])
        return self.chart("wait", "Wait", words, unit="duration", sparse=True, lines=lines)

    def _started(self) -> Html:
        open_ended = (sum(0 < part < 1 for part in c["started"]) for *_, c in self._curves)
        leading = max(c["started"].count(0) for *_, c in self._curves)
        size = min(max(4, leading + max(open_ended) + 1), len(WAIT_EDGES))
        return self.chart(
            "started",
            "How soon jobs start",
            ["The part of the jobs that start within each time."],
            unit="percent",
            top=1,
            each="within",
            classes=_WITHIN[:size],
            lines=self._lines("values", lambda curves: curves["started"][:size]),
        )

    def _reasons(self) -> Html:
        waits = {name: Counter(run["reasons"]) for name, run in self._runs.items()}
        most = Counter[str]()
        for of_run in waits.values():
            most |= of_run
        rows = []
        for reason, _ in most.most_common():
            cells = (
                barred(duration(own[reason]), own[reason] / max(most.values()), self.colours[name])
                for name, own in waits.items()
            )
            rows.append([reason, *cells])
        shown = table(["Reason", *waits], rows) if rows else tag("p", "No job waits.")
        words = note("The waiting of all jobs in the replay, by Slurm's reason.")
        meanings = note(*(f"{code}: {text}. " for code, text in _REASONS.items() if code in most))
        return section("What jobs wait for", words, shown, meanings, id="reasons")

    def _use(self) -> Html:
        if len(self._accounts) < 2:
            return Html()
        uses = {name: run["accounts"] for name, run in self._runs.items()}
        parts = [p for use in uses.values() for p in (*use["used"], *(use["shares"] or ()))]
        reach = max(parts, default=0) or 1
        heads, columns = ["Account"], []
        for name, use in uses.items():
            colour, side = self.colours[name], f", {name}" * (len(uses) > 1)
            shares = use["shares"] or [0] * len(use["names"])
            rows = list(zip(use["names"], use["used"], shares, strict=True))
            if use["shares"] is not None:
                heads.append(f"share{side}")
                columns.append({account: f"{share:.1%}" for account, _, share in rows})
            heads.append(f"use{side}")
            columns.append(
                {
                    account: barred(f"{used:.1%}", used / reach, colour, share / reach or None)
                    for account, used, share in rows
                }
            )
        lines = ([shown, *(c.get(n, "-") for c in columns)] for n, shown in self._accounts.items())
        words = "Each account's part of all that the replay bills in the period. "
        if any(use["shares"] is not None for use in uses.values()):
            words += "The mark is its share among the accounts that have jobs."
        else:
            words += _NO_SHARES
        return section("Use by account", note(words), table(heads, lines), id="use")

    def _fair_share(self) -> Html:
        if len(self._accounts) < 2:
            return Html()
        recent, factors = [], []
        for name, run in self._runs.items():
            use = run["accounts"]
            rows = {account: row for row, account in enumerate(use["names"])}
            listed = list(map(rows.get, self._accounts))
            line: dict[str, Any] = {"name": name, "colour": self.colours[name], "rows": listed}
            recent.append(line | {"series": use["recent"]})
            factors.append(line | {"series": use["factor"]})
            if use["shares"] is not None:
                share = f"share, {name}" if len(self._runs) > 1 else "share"
                level = {"name": share, "dashed": True, "levels": use["shares"]}
                recent.append(line | {"series": use["recent"]} | level)
        self.data["accounts"] = {
            "recent": {"unit": "percent", "lines": recent},
            "factor": {"unit": "factor", "top": 1, "lines": factors},
        }
        choice = select("account", "Account", (("", name) for name in self._accounts.values()))
        lacking = f" {_NO_SHARES}" * (len(recent) == len(factors))
        usage = "An account's recent usage"
        factor = "Its fair-share factor"
        return pairs(
            tag(
                "section",
                tag("div", tag("h2", usage), choice, class_="controls"),
                note("Its part of the decayed usage, sampled in each ", SLICE, ".", lacking),
                canvas("recent", usage),
            ),
            section(
                factor,
                note("The mean over its users, sampled in each ", SLICE, "."),
                canvas("factor", factor),
            ),
        )

    def _nodes(self) -> Html:
        self.data["runs"] = list(map(self._jobs, self._runs.values()))
        kinds = [*NAMED, "wait"][len(self._accounts) == 1 :]
        title = "Jobs on nodes, as the replay places them"
        controls = (
            select("side", "Side", (("", name) for name in self._runs), len(self._runs) == 1),
            select("colour", "Colour", ((kind, f"Colour by {kind}") for kind in kinds)),
            tag(
                "input",
                id="find",
                placeholder="Job id",
                aria_label="Find a job by its id",
                hidden=self.names.replaced,
            ),
        )
        return tag(
            "section",
            tag("div", tag("h2", title), *controls, class_="controls"),
            tag("p", _NODE_KEYS, class_="note keys"),
            canvas("nodes", title),
            tag("div", id="node-legend", class_="legend"),
            tag("p", id="job", aria_live="polite"),
        )

    def _jobs(self, run: RunData) -> dict[str, Any]:
        of = self.names.of
        # With a job's id, anyone on the cluster could look up its user.
        ids = {"ids": None} if self.names.replaced else {}
        return {
            "first": run["first"],
            "names": {kind: [of(kind, name) for name in run["names"][kind]] for kind in NAMED},
            "nodes": {
                "names": [of("node", name) for name in run["nodes"]],
                "cpus": run["node_cpus"],
            },
            "jobs": {**run["jobs"], **ids},
            "boxes": run["boxes"],
        }
