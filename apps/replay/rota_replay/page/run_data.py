"""One run as the data that its charts are drawn from, in plain JSON on the history's clock."""

from collections import Counter
from typing import TypedDict

import numpy as np

from rota.api import Bools, Floats, Ints, Job, ratio
from rota_replay.capacity import RESOURCES, capacity
from rota_replay.levels import Level
from rota_replay.page.layout import rectangles
from rota_replay.page.packing import Packed, packed
from rota_replay.page.recorder import SAMPLES, Recorder
from rota_replay.page.series import Series, Slices
from rota_replay.shares import entitlements
from rota_replay.submission import Submission
from rota_replay.table import JobTable
from rota_replay.work import cpus_asked

WAIT_EDGES = (10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)
NAMED = ("account", "user", "partition")


class Curves(TypedDict):
    """What the replay and the record both have."""

    held: dict[str, Series]
    """The part of the cluster, for each of RESOURCES of which any is held."""
    queue: Series
    """The most jobs that waited at once."""
    deepest: tuple[int, int]
    """The peak of that, and when it came."""
    wait: Series
    """By time of submission."""
    started: list[float]
    """The part of the jobs that started within each of WAIT_EDGES."""


class AccountUse(TypedDict):
    names: list[str]
    used: list[float]
    """Each one's part of all that was billed."""
    shares: list[float] | None
    """None if the site gave none."""
    recent: Series
    """A row for each: its part of the decayed usage."""
    factor: Series
    """A row for each: its users' mean fair-share factor."""


class RunData(TypedDict):
    first: int
    last: int
    counted: tuple[int, int]
    """The period of utilisation."""
    replayed: Curves
    recorded: Curves | None
    reasons: dict[str, int]
    accounts: AccountUse
    nodes: list[str]
    node_cpus: list[int]
    names: dict[str, list[str]]
    """For each of NAMED, what the codes in `jobs` stand for."""
    jobs: dict[str, Packed]
    """Here a start counts from `first`."""
    boxes: dict[str, Packed]


def run_data(
    table: JobTable, recorder: Recorder, whole: tuple[Bools, Floats] | None = None
) -> RunData:
    """Where jobs were split, `whole` has the rows that stand for one each, and all rows' waits."""
    first, nodes = table.first, table.replay.site.cluster.nodes
    # Jobs that can never start keep the clock going long after all else has happened.
    last = int(table.end[~table.pending].max(initial=max(table.last_arrival, first + 1)))
    recorder.finish(last)
    kept = ~table.lost * table.run / np.maximum(table.end - table.start, 1)
    runs = table.start, table.end, np.array([table.cpus, table.gpus, table.memory]) * kept
    measured, wait = whole or (table.measured, table.start - table.submit)
    waited, pieces = measured & table.started, table.measured & ~measured
    waits = table.submit[waited], (table.submit + wait.astype(np.int64))[waited]
    queue, reasons = Level(table.queued, table.start), _by_code(recorder.waiting)
    if behind := int((table.queued - table.submit)[pieces].sum()):
        reasons = dict(Counter(reasons) - Counter(Dependency=behind))
    recorded, recorded_last = _recorded(table)
    jobs = {
        "start": table.start - first,
        "length": table.end - table.start,
        "wait": table.start - np.where(pieces, table.queued, table.submit),
        "cpus": table.cpus,
        "gpus": table.gpus,
        "memory": table.memory,
        "running": np.array(list(map(_running, table.submissions, table.jobs)), np.int64),
        **{kind: table.groupings[kind].codes for kind in NAMED},
    }
    ids = packed(list(map(table.label, range(len(table.jobs)))))
    job, low, height = map(packed, rectangles(table, nodes.cpus.tolist()))
    return RunData(
        first=first,
        last=max(last, recorded_last),
        counted=table.busy_period,
        replayed=_curves(table, last, runs, queue, waits),
        recorded=recorded,
        reasons=reasons,
        accounts=_accounts(table, recorder, last),
        nodes=list(nodes.names),
        node_cpus=nodes.cpus.tolist(),
        names={kind: table.groupings[kind].names for kind in NAMED},
        jobs={"ids": ids} | {name: packed(column) for name, column in jobs.items()},
        boxes={"job": job, "low": low, "height": height},
    )


def _by_code(waiting: dict[str, int]) -> dict[str, int]:
    """After its code, a reason may list nodes."""
    codes: dict[str, int] = {}
    for reason, seconds in waiting.items():
        if seconds:
            code = reason.partition(",")[0]
            codes[code] = codes.get(code, 0) + seconds
    return codes


def _running(submission: Submission, job: Job) -> int:
    """1 if the replay stopped before its end, and 2 if the history did."""
    return 1 if job.end is None else 2 * (submission.unfinished and not submission.abandoned)


def _curves(
    table: JobTable,
    last: int,
    runs: tuple[Ints, Ints, Floats],
    queue: Level,
    waits: tuple[Ints, Ints],
) -> Curves:
    """`runs` has starts, ends and a row for each of RESOURCES; `waits` submissions and starts."""
    has, slices = capacity(table.replay.site.cluster), Slices(table.first, last)
    (begin, end, amounts), (submit, start) = runs, waits
    within = np.searchsorted(np.sort(start - submit), WAIT_EDGES, "right") / max(len(start), 1)
    return Curves(
        held={
            name: slices.means(Level(begin, end, row), has[name])
            for name, row in zip(RESOURCES, amounts, strict=True)
            if has[name] and (name == "cpu" or row.any())
        },
        queue=slices.peaks(queue),
        deepest=queue.highest(table.first, last),
        wait=slices.averages(submit, start - submit),
        started=within.tolist(),
    )


def _recorded(table: JobTable) -> tuple[Curves | None, int]:
    """What really happened, if the history says, and when that was over."""
    rows = []
    for job, outcome in table.replay.outcomes():
        if job.recorded_start is None:
            if job.abandoned:
                rows.append((job.at, job.at + (job.patience or 0), 0, False, 0, 0, 0))
            continue
        cpus, gpus, memory = cpus_asked(job.spec), 0, 0
        if job.record:
            totals = job.record.alloc or job.record.req
            cpus, gpus, memory = totals.cpus, totals.count("gpu"), totals.memory
        if not (memory or isinstance(outcome, str)) and outcome.placement:
            memory = sum(outcome.placement.memory)  # It had the site's default, as it has here.
        rows.append((job.at, job.recorded_start, job.runtime, True, cpus, gpus, memory))
    columns = np.array(rows, np.int64).reshape(-1, 4 + len(RESOURCES)).T
    submit, start, runtime, ran = columns[:4]
    if not ran.any():
        return None, table.first
    last, until = int((start + runtime).max()), table.replay.until
    last = max(last if until is None else min(last, until), table.first + 1)
    waited = (ran > 0) & (submit >= table.first) & (start <= last)
    runs = start, start + runtime, columns[4:].astype(np.float64)
    return _curves(table, last, runs, Level(submit, start), (submit[waited], start[waited])), last


def _accounts(table: JobTable, recorder: Recorder, last: int) -> AccountUse:
    accounts, grouping = recorder.replay.site.accounts, table.groupings["account"]
    names, seconds = grouping.names, table.seconds_run(*table.busy_period)
    billed = np.bincount(grouping.codes, seconds * table.billing, len(names)).astype(np.float64)
    slices = Slices(table.first, last, 2 * SAMPLES)
    figures = np.zeros((2, len(names), len(slices.edges) - 1))
    if recorder.shares:
        times, *samples = map(np.array, zip(*recorder.shares, strict=True))
        latest = (np.searchsorted(times, slices.edges[1:], "right") - 1).clip(0)
        known = {name: index for index, name in enumerate(recorder.accounts)}
        for row, name in enumerate(names):
            if name in known:
                figures[:, row] = [sample[latest, known[name]] for sample in samples]
    recent, factor = map(slices.of, figures.round(4))
    return AccountUse(
        names=names,
        used=ratio(billed, float(billed.sum())).tolist(),
        shares=entitlements(accounts, names).tolist() if accounts.associations_supplied else None,
        recent=recent,
        factor=factor,
    )
