"""An overview in words: its headline, and a table for each part of the screen."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from rota.notation import compress_hostlist, format_time
from rota_live.top.table import Column, Line, Table, cut
from rota_slurm.printing import counted

Row = dict[str, Any]
NAMES = "gpus", "outside", "running", "waiting", "shares"
BAR = 10
_STATES = {"DRAIN": "drained", "SILENT": "not responding"}

_USER, _NAME = Column("USER", least=8), Column("NAME", least=8)
_ACCOUNT, _PARTITION = Column("ACCOUNT", least=8, spare=3), Column("PARTITION", least=9, spare=4)
_LIMIT = Column("LIMIT", right=True, spare=1)
_GPUS = (
    *(Column("GPU", least=16), Column("TYPE", least=6, spare=2), Column("JOB"), _USER, _NAME),
    *(Column("BUSY", right=True), Column("", spare=1), Column("MEMORY", right=True)),
    Column("", least=12),
)
_OUTSIDE = (
    *(Column("OUTSIDE ANY JOB"), Column("PID", right=True), _USER),
    *(Column("MEMORY", right=True), Column("COMMAND", least=8)),
)
_RUNNING = (
    *(Column("RUNNING"), _USER, _ACCOUNT, _NAME, _PARTITION, Column("NODES", least=6, spare=2)),
    *(Column("GPUS", right=True), Column("CPUS", right=True), Column("MEMORY", right=True)),
    *(Column("TIME", right=True), _LIMIT, Column("", least=4)),
)
_WAITING = (
    *(Column("WAITING"), _USER, _ACCOUNT, _NAME, _PARTITION, Column("GPUS", right=True)),
    *(Column("CPUS", right=True, spare=1), Column("LIMIT", right=True, spare=2)),
    *(Column("REASON", least=18), Column("LIKELY START")),
)
_SHARES = (
    *(Column("FAIR SHARE", least=10), Column("ACCOUNT", least=8), _PARTITION),
    *(Column("SHARE", right=True), Column("USED", right=True), Column("", spare=1)),
    *(Column("FACTOR", right=True), Column("GPUS", right=True), Column("CPUS", right=True)),
)


def tables(overview: Row) -> dict[str, Table]:
    """By the `NAMES`."""
    made = (
        Table(_GPUS, list(_gpus(overview))),
        Table(_OUTSIDE, list(_outside(overview))),
        Table(_RUNNING, [_running(job, overview["user"]) for job in overview["jobs"]]),
        Table(_WAITING, [_waiting(job, overview) for job in overview["queue"]]),
        Table(_SHARES, [_share(row, overview["user"]) for row in overview["shares"]]),
    )
    return dict(zip(NAMES, made, strict=True))


def headline(overview: Row) -> str:
    nodes, gpus = overview["nodes"], overview["gpus"]
    parts = [f"{cut(overview['cluster'], 12)} {_clock(overview['now'], '%H:%M:%S')}"]
    if nodes and gpus:
        held = [gpu for gpu in gpus if gpu["holders"]]
        idle = sum(all(each["utilization"] == 0 for each in gpu["holders"]) for gpu in held)
        parts.append(f"GPUs {len(held)}/{len(gpus)}" + f" ({idle} idle)" * bool(idle))
    if nodes:
        cpus, taken = (sum(node[key] for node in nodes) for key in ("cpus", "cpus_held"))
        parts.append(f"CPUs {taken}/{cpus}")
    running = sum(job["state"] == "RUNNING" for job in overview["jobs"])
    whose = "yours: " * ("jobs" in overview["private"])
    return "  ".join([*parts, f"{whose}{running:,} running", f"{overview['waiting']:,} waiting"])


def notes(overview: Row) -> Iterator[str]:
    """What is out of order, and what the tables lack."""
    nodes = overview["nodes"]
    states = Counter(_state(node) for node in nodes if node["state"] not in ("UP", "RESERVED"))
    if states:
        yield ", ".join(f"{counted(count, 'node')} {state}" for state, count in states.items())
    if troubled := [node for node in nodes if node["gpu_problem"]]:
        names = cut(compress_hostlist(node["name"] for node in troubled), 20)
        yield f"GPUs of {names}: {troubled[0]['gpu_problem']}"
    if left_out := overview["waiting"] - sum(job["count"] for job in overview["queue"]):
        yield f"{left_out:,} more wait further back: squeue lists them"
    if hidden := [
        kind for kind in overview["private"] if kind in ("jobs", "nodes", "usage", "users")
    ]:
        yield f"PrivateData hides: {', '.join(hidden)}"


def _state(node: Row) -> str:
    return _STATES.get(node["state"], node["state"].lower())


def _gpus(overview: Row) -> Iterator[Line]:
    """Neighbours that nobody uses share a line, so that a large cluster's are few."""
    states = {
        node["name"]: ": ".join(filter(None, [_state(node), node["reason"]]))
        for node in overview["nodes"]
        if node["state"] != "UP"
    }

    def kind_if_unused(gpu: Row) -> tuple[str, str] | None:
        used = gpu["holders"] or gpu["outsiders"] or gpu["utilization"]
        return None if used else (gpu["type"], states.get(gpu["node"], ""))

    for kind, gpus in groupby(overview["gpus"], kind_if_unused):
        if kind is None:
            for gpu in gpus:
                yield from _used_gpu(gpu, overview["user"], states.get(gpu["node"], ""))
            continue
        for place, count in _places(gpus):
            note = kind[1] or (f"{count} free" if count > 1 else "free")
            yield Line((place, kind[0], *[""] * 6, note), "red" if kind[1] else "green")


def _places(gpus: Iterable[Row]) -> Iterator[tuple[str, int]]:
    """Such as `g[2-9]:0-3`, each with how many GPUs that is."""
    on_nodes = groupby(gpus, lambda gpu: gpu["node"])
    by_node = [(node, [str(gpu["number"]) for gpu in its]) for node, its in on_nodes]
    for numbers, alike in groupby(by_node, lambda pair: pair[1]):
        names = [node for node, _ in alike]
        ranges = compress_hostlist(numbers).strip("[]")
        yield f"{compress_hostlist(names)}:{ranges}", len(names) * len(numbers)


def _used_gpu(gpu: Row, user: str, state: str) -> Iterator[Line]:
    """Each job shows its own figures: the card's may be of the job before, or of an outsider."""
    place, holders = f"{gpu['node']}:{gpu['number']}", gpu["holders"]
    outside = "used outside any job" if gpu["outsiders"] else ""
    if not holders:
        figures = _load(gpu["utilization"], gpu["memory"], gpu["total_memory"])
        yield Line((place, gpu["type"], "", "", "", *figures, outside or state or "in use"), "red")
    for holder in holders:
        busy, memory = holder["utilization"], holder["memory"]
        who = (holder["job"], holder["user"], holder["name"]) if holder["job"] else ("", "", "")
        remarks = (
            "" if holder["job"] else "held",
            "idle" if busy == 0 else "",
            counted(holder["shards"], "shard") if holder["shards"] else "",
            outside,
            state,
        )
        cells = place, gpu["type"], *who, *_load(busy, memory, gpu["total_memory"])
        colour = "red" if outside else "yellow" if busy == 0 else ""
        yield Line((*cells, ", ".join(filter(None, remarks))), _style(holder, user, colour))


def _load(busy: int | None, memory: int | None, total: int | None) -> tuple[str, str, str]:
    if busy is None:
        return "?", "", "" if memory is None else _sizes(memory, total)
    return f"{busy}%", _bar(busy / 100), _sizes(memory, total)


def _outside(overview: Row) -> Iterator[Line]:
    for gpu in overview["gpus"]:
        for process in gpu["outsiders"]:
            who = f"{gpu['node']}:{gpu['number']}", str(process["pid"]), process["user"] or "?"
            cells = *who, _sizes(process["memory"], None), process["command"]
            yield Line(cells, _style(process, overview["user"], "red"))


def _running(job: Row, user: str) -> Line:
    who = job["id"], job["user"], job["account"] or "", job["name"], job["partition"], job["nodes"]
    busy = "?" if job["cpus_used"] is None else f"{job['cpus_used']:.1f}"
    held = _gpu_count(job), f"{busy}/{job['cpus']}", _sizes(job["memory_used"], job["memory"])
    times = format_time(job["elapsed"], short=True), _limit(job)
    state = "" if job["state"] == "RUNNING" else job["state"].lower()
    return Line((*who, *held, *times, state), _style(job, user))


def _waiting(job: Row, overview: Row) -> Line:
    label = job["id"] + f" +{job['count'] - 1}" * (job["count"] > 1)
    who = label, job["user"], job["account"] or "", job["name"], job["partition"]
    asked = _gpu_count(job), str(job["cpus"]), _limit(job)
    cells = *who, *asked, job["reason"], _start(job["start"], overview["now"])
    return Line(cells, _style(job, overview["user"]))


def _start(start: int | None, now: int) -> str:
    if start is None:
        return "unknown"
    if start < now + 60:
        return "soon"
    today = _clock(start, "%F") == _clock(now, "%F")
    return _clock(start, "%H:%M" if today else "%a %H:%M" if start < now + 6 * 86400 else "%F")


def _share(row: Row, user: str) -> Line:
    share, used, factor = row["share"], row["usage"], row["fair_share"]
    cells = (
        *(row["user"], row["account"], row["partition"] or ""),
        *("parent" if share is None else f"{share:.1%}", f"{used:.1%}", _bar(used)),
        "" if factor is None else f"{float(factor):.2f}",
        *(str(row["gpus"] or ""), str(row["cpus"] or "")),
    )
    over = share is not None and round(used, 3) > round(share, 3)
    return Line(cells, _style(row, user, "yellow" * over))


def _style(row: Row, user: str, colour: str = "") -> str:
    return f"bold {colour}".strip() if row["user"] == user else colour


def _gpu_count(job: Row) -> str:
    return f"{job['shards']}sh" if job["shards"] else str(job["gpus"] or "")


def _limit(job: Row) -> str:
    return "" if job["time_limit"] is None else format_time(job["time_limit"], short=True)


def _bar(fraction: float) -> str:
    """Any use at all shows."""
    return ("|" * max(round(min(fraction, 1) * BAR), fraction > 0)).ljust(BAR, ".")


def _sizes(used: int | None, total: int | None) -> str:
    """Such as `3.5/80G`, in the unit of the larger."""
    unit, size = ("G", 2**30) if max(used or 0, total or 0) >= 2**30 else ("M", 2**20)

    def scaled(amount: int) -> str:
        return f"{amount / size:.{int(amount < 10 * size)}f}".removesuffix(".0")

    if not total:
        return "?" if used is None else scaled(used) + unit
    return f"{'?' if used is None else scaled(used)}/{scaled(total)}{unit}"


def _clock(moment: int, form: str) -> str:
    return time.strftime(form, time.localtime(moment))
