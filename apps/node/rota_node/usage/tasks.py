"""Measures every job's tasks in one pass over /proc."""

import os
import pwd
import re
import resource
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from rota_node.messages import Family
from rota_node.processes import read_proc
from rota_node.usage.sample import CardSample, GpuProcess, StepSample, TaskSample

SHORTEST_SPAN = 0.5
"""Seconds. Over less, the kernel's ticks give no fair rate."""
_TICK, _PAGE = 1 / os.sysconf("SC_CLK_TCK"), resource.getpagesize()
_PARENT, _SESSION, _FAULTS, _TIMES, _START, _VIRTUAL, _RESIDENT = 1, 3, 9, 11, 19, 20, 21
"""Places in /proc/PID/stat, after the name."""
_UID = re.compile(rb"^Uid:\s+(\d+)", re.MULTILINE)


class _Mark(NamedTuple):
    at: float
    cpu_time: float
    busy: float


class _Scan:
    def __init__(self) -> None:
        self.at = time.clock_gettime(time.CLOCK_BOOTTIME)
        self.stats: dict[int, list[bytes]] = {}
        self.children: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            name, _, rest = read_proc(pid, "stat").rpartition(b")")
            # A step's supervisor is none of the batch script's processes.
            if rest and not name.endswith(b"(rota-step"):
                self.stats[pid] = fields = rest.split(None, _RESIDENT + 1)
                self.children.setdefault(int(fields[_PARENT]), []).append(pid)

    def by_task(self, family: Family) -> dict[int, list[int]]:
        """A daemon has been adopted by the supervisor. Its session may still name its task."""
        members: dict[int, list[int]] = {pid: [] for pid, _ in family["tasks"]}
        for child in self.children.pop(family["supervisor"], ()) if members else ():
            tree = [child]
            for pid in tree:
                tree += self.children.pop(pid, ())
            session = int(self.stats[child][_SESSION])
            members[session if session in members else family["tasks"][0][0]] += tree
        return members


class TaskMeter:
    def __init__(self) -> None:
        self._marks: dict[int, _Mark] = {}

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        steps = self._steps(request["families"]) if request["families"] else []
        in_jobs = {pid for step in steps for task in step.tasks for pid in task.pids}
        cards = [CardSample(*card) for card in request["cards"]]
        for processes in filter(None, (card.processes for card in cards)):
            processes[:] = [p if p[0] in in_jobs else _named(GpuProcess(*p)) for p in processes]
        return {"steps": steps, "cards": cards}

    def _steps(self, families: Sequence[Family]) -> list[StepSample]:
        scan, earlier, steps = _Scan(), self._marks, []
        self._marks = {}
        for family in families:
            members = scan.by_task(family)
            tasks = [
                self._task(scan, earlier.get(pid), (rank, local, pid), members[pid])
                for local, (pid, rank) in enumerate(family["tasks"])
                if members[pid]
            ]
            which = family["job"], family["attempt"], family["step"], family["nodes"][0]
            steps.append(StepSample(*which, tasks))
        return steps

    def _task(
        self, scan: _Scan, mark: _Mark | None, which: tuple[int, int, int], pids: list[int]
    ) -> TaskSample:
        """The kernel adds a child's time, faults and bytes to its parent's when it is reaped."""
        ticks = pages = virtual = faults = read = written = 0
        for pid in pids:
            stat = scan.stats[pid]
            ticks += sum(map(int, stat[_TIMES : _TIMES + 4]))
            faults += int(stat[_FAULTS]) + int(stat[_FAULTS + 1])
            pages, virtual = pages + int(stat[_RESIDENT]), virtual + int(stat[_VIRTUAL])
            if io := read_proc(pid, "io").split(None, 4):
                read, written = read + int(io[1]), written + int(io[3])
        cpu_time = ticks * _TICK
        mark = mark or _Mark(int(scan.stats[pids[0]][_START]) * _TICK, 0, 0)
        if (span := scan.at - mark.at) >= SHORTEST_SPAN:
            mark = _Mark(scan.at, cpu_time, round(max(cpu_time - mark.cpu_time, 0) / span, 3))
        self._marks[which[2]] = mark
        sizes = pages * _PAGE, virtual, faults, read, written
        return TaskSample(*which, pids, mark.busy, round(cpu_time, 2), *sizes)


def _named(process: GpuProcess) -> GpuProcess:
    """Its arguments may hold secrets, so the command is its name alone."""
    if not (uid := _UID.search(read_proc(process.pid, "status"))):
        return process
    try:
        user = pwd.getpwuid(int(uid[1])).pw_name
    except KeyError:
        user = uid[1].decode()
    command = read_proc(process.pid, "comm").decode(errors="replace").removesuffix("\n")
    return process._replace(user=user, command=command)
