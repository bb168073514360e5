"""One run as the data that the page's charts are drawn from."""

import base64
import json
import zlib
from bisect import bisect_left
from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from rota.api import Floats, Ints
from rota_replay.page.layout import rectangles
from rota_replay.page.recorder import SAMPLES, Recorder
from rota_replay.run import usable_cpus
from rota_replay.shares import entitlements
from rota_replay.table import JobTable

WAIT_EDGES = (0, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)
_LATEST = 2**31 - 1
_WEEK = 7 * 86400


def run_data(table: JobTable, recorder: Recorder) -> dict[str, Any]:
    """Times are seconds from the start of the measured period."""
    replay, first = recorder.replay, table.first
    history, nodes = replay.history, replay.site.cluster.nodes
    cpus = usable_cpus(replay.site.cluster)
    # Jobs that can never start keep the clock going long after all else has happened.
    last = int(table.end[~table.pending].max(initial=max(table.last_arrival, first + 1)))
    edges = np.linspace(0, last - first, min(2 * SAMPLES, last - first) + 1)
    queued, start, end = table.queued - first, table.start - first, table.end - first
    kept = ~table.lost * table.cpus * table.run / np.maximum(end - start, 1)
    waits = (table.start - table.submit)[table.measured & table.started]
    classes = np.searchsorted(WAIT_EDGES, waits, "right") - 1
    recorder.finish(last)

    dated, unix = history.from_accounting or history.epoch, history.epoch + first
    job, low, height = map(_packed, rectangles(table, nodes.cpus.tolist()))
    return {
        "first": first,
        "wallClock": _wall_clock(unix, last - first, history.timezone) if dated else None,
        "span": last - first,
        "utilization": _rounded((_levels(start, end, kept, edges) / max(cpus, 1)).clip(max=1)),
        "counted": [time - first for time in table.busy_period],
        "queue": _rounded(_levels(queued, start, np.ones(len(start)), edges)),
        "waitEdges": WAIT_EDGES,
        "waits": np.bincount(classes, minlength=len(WAIT_EDGES)).tolist(),
        "reasons": [pair for pair in recorder.waiting.most_common() if pair[1]],
        "fairShare": _fair_share(table, recorder),
        "names": {kind: table.groupings[kind].names for kind in ("account", "user", "partition")},
        "nodes": {"names": nodes.names, "cpus": nodes.cpus.tolist()},
        "jobs": {
            "ids": _deflated(json.dumps(list(map(table.label, range(len(start))))).encode()),
            "start": _packed(start),
            "length": _packed(end - start),
            "wait": _packed(table.start - table.submit),
            "cpus": _packed(table.cpus),
            **{k: _packed(table.groupings[k].codes) for k in ("account", "user", "partition")},
        },
        "boxes": {"job": job, "low": low, "height": height},
    }


def _wall_clock(unix: int, span: int, zone: tzinfo) -> list[tuple[int, int]]:
    """For the start and each change of UTC offset: its time, and the local time of second 0."""

    def zero(time: int) -> int:
        offset = datetime.fromtimestamp(unix + time, zone).utcoffset() or timedelta()
        return unix + int(offset.total_seconds())

    stretches = [(0, zero(0))]
    for begin in range(0, min(span, _LATEST), _WEEK):
        if (later := zero(begin + _WEEK)) != stretches[-1][1]:
            change = begin + bisect_left(range(_WEEK), True, key=lambda n: zero(begin + n) == later)
            stretches.append((change, later))
    return stretches


def _levels(begin: Ints, end: Ints, weight: Floats, edges: Floats) -> Floats:
    """The mean, between each two edges, of the weight of all the periods that are under way."""
    times = np.concatenate([edges[:1], begin, end, edges[-1:]]).clip(edges[0], edges[-1])
    order = times.argsort(kind="stable")
    level = np.concatenate([[0], weight, -weight, [0]])[order].cumsum()
    area = np.concatenate([[0], (level[:-1] * np.diff(times[order])).cumsum()])
    means: Floats = np.diff(np.interp(edges, times[order], area)) / np.diff(edges)
    return means.clip(0)


def _fair_share(table: JobTable, recorder: Recorder) -> dict[str, Any]:
    known = {name: index for index, name in enumerate(recorder.accounts)}
    names = [name for name in table.groupings["account"].names if name in known]
    if not recorder.shares:
        return {"times": [], "accounts": []}
    times, usage, factor = map(np.array, zip(*recorder.shares, strict=True))
    due = entitlements(recorder.replay.site.accounts, names)
    accounts = [
        {
            "name": name,
            "share": share,
            "usage": _rounded(usage[:, known[name]]),
            "factor": _rounded(factor[:, known[name]]),
        }
        for name, share in zip(names, due.tolist(), strict=True)
    ]
    accounts.sort(key=lambda account: -sum(account["usage"]))
    return {"times": (times - table.first).tolist(), "accounts": accounts}


def _rounded(values: Floats) -> list[float]:
    rounded: list[float] = values.round(4).tolist()
    return rounded


def _packed(column: Ints) -> str:
    """32-bit integers, with all lowest bytes first and so on, which deflates far better."""
    planes = column.clip(-_LATEST, _LATEST).astype("<i4").view(np.uint8).reshape(-1, 4).T
    return _deflated(planes.tobytes())


def _deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 4)).decode()
