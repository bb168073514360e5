"""A replay's jobs as columns, from which all of its figures and charts are computed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from rota.api import Bools, Floats, Ints, Job, Placement
from rota_replay.own_figures import own_figures
from rota_replay.records import label
from rota_replay.run import Replay, usable_cpus
from rota_replay.submission import Submission
from rota_replay.work import cpus_asked, cut_short, shared_seconds

SLOWDOWN_BOUND = 10
NO_ACCOUNT = "(none)"
GROUPINGS = ("account", "partition", "size", "user")
_SIZES = (1, 4, 16, 64, 256, 1024, 4096)
"""The most CPUs in each class of job size."""
SIZE_NAMES = [
    "1 CPU",
    *(f"{a + 1}-{b} CPUs" for a, b in pairwise(_SIZES)),
    f"{_SIZES[-1] + 1}+ CPUs",
]


@dataclass(frozen=True)
class Grouping:
    names: list[str]
    codes: Ints
    """Each row's position in `names`."""


_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("submit", "queued", "start", "end", "run")),
        *((name, np.int64) for name in ("cpus", "asked", "size", "memory")),
        *((name, np.int32) for name in ("gpus", "account", "partition", "user")),
        *((name, np.bool_) for name in ("started", "pending", "cut_short", "timed_out")),
        ("billing", np.float64),
    ]
)


def _gpus(placement: Placement) -> int:
    held = (pair for on_node in placement.gres for pair in on_node.items())
    return sum(count for name, count in held if name.partition(":")[0] == "gpu")


class JobTable:
    """A row for each job that was accepted, and then one for each attempt that was requeued."""

    def __init__(self, replay: Replay) -> None:
        history, now = replay.history, replay.engine.now
        self.replay, self.now = replay, now
        self.jobs: list[Job] = []
        self.submissions: list[Submission] = []
        self.refusals: list[tuple[Submission, str]] = []
        """The submissions that were rejected, and why. They have no rows."""
        for submission, outcome in replay.outcomes():
            if isinstance(outcome, str):
                self.refusals.append((submission, outcome))
            else:
                self.jobs.append(outcome)
                self.submissions.append(submission)
        accepted, attempts = len(self.jobs), replay.clock.interrupted
        if attempts:
            source = {job.id: s for job, s in zip(self.jobs, self.submissions, strict=True)}
            self.submissions += [source[attempt.id] for attempt in attempts]
            self.jobs += attempts

        codes: dict[str, dict[str, int]] = {"account": {}, "partition": {}, "user": {}}
        rows = np.fromiter(self._rows(*codes.values()), _ROW, len(self.jobs))
        self.submit: Ints = rows["submit"]
        self.queued: Ints = rows["queued"]
        """When it joined the queue, which after a requeue is later than `submit`."""
        self.start: Ints = rows["start"]
        """For a job that did not start, when it stopped waiting."""
        self.end: Ints = rows["end"]
        self.run: Ints = rows["run"]
        self.cpus: Ints = rows["cpus"]
        self.asked: Ints = rows["asked"]
        """How many of its CPUs it asked for. It got the rest as whole cores or nodes."""
        self.gpus: Ints = rows["gpus"]
        self.memory: Ints = rows["memory"]
        """In MB, and 0 where memory is not handed out."""
        self.billing: Floats = rows["billing"]
        groupings = {kind: Grouping(list(names), rows[kind]) for kind, names in codes.items()}
        groupings["size"] = Grouping(SIZE_NAMES, np.searchsorted(_SIZES, rows["size"]))
        self.groupings = {kind: groupings[kind] for kind in GROUPINGS}
        self.started: Bools = rows["started"]
        self.pending: Bools = rows["pending"]
        self.timed_out: Bools = rows["timed_out"]
        self.requeued: Bools = np.arange(len(self.jobs)) >= accepted
        self.lost: Bools = self.requeued | rows["cut_short"]
        """Which rows' work was thrown away."""
        self.first = history.submissions[0].at if history.submissions else now
        """When the measured period begins."""
        if history.measured_from is not None:
            self.first = history.measured_from
        self.measured: Bools = ~self.requeued & (self.submit >= self.first)
        """Which rows count in the figures: not earlier attempts, nor jobs of the warm-up."""
        self.last_arrival = min(history.submissions[-1].at, now) if history.submissions else now
        """After this the cluster only drains, which says nothing of how well it is used."""
        self.last_end = int(self.end[self.started & ~self.requeued].max(initial=self.first))
        first, last = self.first, self.last_arrival
        if history.complete_from is not None and first < history.complete_from < last:
            first = history.complete_from
        first, last = self.busy_period = first, last if last > first else self.last_end
        """The period of utilisation: to the last submission or, if all come at once, last end."""
        self.capacity = usable_cpus(replay.site.cluster) * (last - first)
        kept = compress(self.jobs, ~self.lost)
        self.shared = shared_seconds(kept, replay.site.cluster, first, last, now)
        """The CPU-seconds of the busy period that the kept rows hold more than once."""

    def _rows(
        self, accounts: dict[str, int], partitions: dict[str, int], users: dict[str, int]
    ) -> Iterator[tuple[float, ...]]:
        now = self.now
        for submission, job in zip(self.submissions, self.jobs, strict=True):
            end, cpus = now if job.end is None else job.end, job.cpus
            placement = job.placement
            yield (
                submission.at,
                job.submit if job.attempt else submission.at,
                end if job.start is None else job.start,
                end,
                job.elapsed(now),
                cpus,
                min(cpus_asked(submission.spec), cpus),
                job.shape.cpus,
                sum(placement.memory) if placement else 0,
                _gpus(placement) if placement and placement.gres else 0,
                accounts.setdefault(job.account or NO_ACCOUNT, len(accounts)),
                # Jobs are grouped by what they asked for: what they got is the policy's doing.
                partitions.setdefault(submission.spec.partition or job.partition, len(partitions)),
                users.setdefault(job.user, len(users)),
                job.start is not None,
                job.state == "PENDING",
                cut_short(submission, job, now),
                job.state == "TIMEOUT",
                job.billing,
            )

    @cached_property
    def rejected(self) -> dict[str, Counter[str]]:
        """How many jobs of each group were rejected in the measured period."""
        site, counts = self.replay.site, {kind: Counter[str]() for kind in GROUPINGS}
        default = site.cluster.default_partition
        for spec in (job.request() for job, _ in self.refusals if job.at >= self.first):
            groups = {
                "account": site.accounts.charge(spec.user, spec.account).account or NO_ACCOUNT,
                "partition": spec.partition or (default.name if default else NO_ACCOUNT),
                "size": SIZE_NAMES[bisect_left(_SIZES, cpus_asked(spec))],
                "user": spec.user,
            }
            for kind, name in groups.items():
                counts[kind][name] += len(spec.array.tasks) if spec.array else 1
        return counts

    def own_figures(self) -> dict[str, float]:
        """What the plugins make of the measured jobs, and of their earlier attempts."""
        assembly = self.replay.engine.assembly
        if not assembly.hooks["rota_figures"]:
            return {}
        jobs = list(compress(self.jobs, self.submit >= self.first))
        return own_figures(assembly, jobs, self.first, self.now)

    def utilization(self) -> float:
        """Of the work that was kept, over the busy period."""
        used = (self.seconds_run(*self.busy_period) * self.cpus)[~self.lost].sum() - self.shared
        return float(used) / self.capacity if self.capacity > 0 else 0

    def lost_cpu_hours(self) -> float:
        return float((self.seconds_run(self.first, self.now) * self.cpus)[self.lost].sum()) / 3600

    def waits(self, rows: Ints) -> tuple[Floats, Floats]:
        """The waits and bounded slowdowns of rows that started. A suspension slows a job down."""
        submit, run = self.submit[rows], self.run[rows]
        slowdown = (self.end[rows] - submit) / np.maximum(run, SLOWDOWN_BOUND)
        return (self.start[rows] - submit).astype(np.float64), np.maximum(slowdown, 1)

    def label(self, row: int) -> str:
        return label(self.submissions[row], self.jobs[row])

    def seconds_run(self, begin: int, end: int) -> Floats:
        """How long each row ran in a period. A suspension is spread evenly over its job's life."""
        overlap = (np.minimum(self.end, end) - np.maximum(self.start, begin)).clip(0)
        seconds: Floats = overlap * (self.run / np.maximum(self.end - self.start, 1))
        return seconds
