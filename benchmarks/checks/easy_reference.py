#!/usr/bin/env python3
"""Reference FCFS and EASY replay of an SWF trace, counting processors only.

Usage: easy_reference.py TRACE[.gz] fcfs|easy
Prints JSON: {"jobs", "mean_wait" (seconds), "mean_bounded_slowdown"}.

Reading (SWF fields are numbered from 1)
  * Machine size is the "; MaxProcs:" header; a trace without one is an error.
  * size = field 8 (requested processors) if > 0, else field 5 (allocated).
  * submit = field 2, runtime = field 4, request = field 9. Every other field,
    including the recorded wait and the status, is ignored.
  * Dropped: runtime <= 0, request <= 0 (so request = -1), size <= 0,
    size > MaxProcs, submit < 0.
  * runtime > request: the job is killed at its request (runtime = request).
  * Queue order is submit time, then order in the file.

Scheduling
  * At each instant with an event: all ends are applied, then all submits, then
    there is one pass. There is no other pass and no scheduling delay.
  * fcfs: start jobs from the head of the queue until one does not fit.
  * easy: the same, then reserve for the blocked head. Its shadow time is the
    earliest (start + request) of a running job by which enough processors are
    free; `extra` is what is left beside the head then, counting every job due
    at exactly that time. Both are worked out afresh in each pass. The rest of
    the queue is scanned once, in order, with no depth limit. A job starts if it
    fits now and either now + request <= shadow, or else size <= extra (only
    this second case uses up extra).

Metrics, over all kept jobs, with no warm-up or cool-down trimmed
  * wait = start - submit
  * bounded slowdown = max(1, (wait + runtime) / max(runtime, 10))
"""

import gzip
import json
import sys
from collections import deque
from heapq import heappop, heappush


def read_swf(path):
    """Return (MaxProcs, [(submit, size, runtime, request), ...] in queue order)."""
    procs, jobs = 0, []
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="latin-1") as lines:
        for line in lines:
            f = line.split()
            if f and f[0].startswith(";"):
                key, _, value = line.lstrip("; \t").partition(":")
                if key == "MaxProcs":
                    procs = int(value.split()[0])
            elif f:
                size, request = int(f[7]) if int(f[7]) > 0 else int(f[4]), int(f[8])
                jobs.append((int(f[1]), size, min(int(float(f[3])), request), request))
    if procs <= 0:
        sys.exit(f"{path}: no '; MaxProcs:' header")
    kept = [j for j in jobs if j[0] >= 0 and 0 < j[1] <= procs and j[2] > 0]
    return procs, sorted(kept, key=lambda j: j[0])


def simulate(procs, jobs, backfill):
    """Return each job's start time, in the order of `jobs`."""
    starts, queue, free, arrived = [None] * len(jobs), deque(), procs, 0
    ends, due = [], {}  # heap of (true end, job); running job -> (start + request, size)

    def start(i):
        nonlocal free
        _, size, runtime, request = jobs[i]
        starts[i], due[i], free = now, (now + request, size), free - size
        heappush(ends, (now + runtime, i))

    while arrived < len(jobs) or ends:
        now = jobs[arrived][0] if arrived < len(jobs) else ends[0][0]
        if ends and ends[0][0] < now:
            now = ends[0][0]
        while ends and ends[0][0] == now:
            free += due.pop(heappop(ends)[1])[1]
        while arrived < len(jobs) and jobs[arrived][0] == now:
            queue.append(arrived)
            arrived += 1
        while queue and jobs[queue[0]][1] <= free:
            start(queue.popleft())
        if not (backfill and free and len(queue) > 1):
            continue
        extra, shadow = free - jobs[queue[0]][1], now
        for when, size in sorted(due.values()):
            if extra >= 0 and when > shadow:
                break
            extra, shadow = extra + size, when
        for i in [i for i in queue if jobs[i][1] <= free]:  # the head never fits
            _, size, _, request = jobs[i]
            if size <= free and (now + request <= shadow or size <= extra):
                if now + request > shadow:
                    extra -= size
                queue.remove(i)
                start(i)
    return starts


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in ("fcfs", "easy"):
        sys.exit("usage: easy_reference.py TRACE[.gz] fcfs|easy")
    procs, jobs = read_swf(sys.argv[1])
    if not jobs:
        sys.exit(f"{sys.argv[1]}: no usable jobs")
    waits = [
        s - j[0] for s, j in zip(simulate(procs, jobs, sys.argv[2] == "easy"), jobs, strict=False)
    ]
    slow = sum(max(1, (w + j[2]) / max(j[2], 10)) for w, j in zip(waits, jobs, strict=False))
    n = len(jobs)
    print(json.dumps({"jobs": n, "mean_wait": sum(waits) / n, "mean_bounded_slowdown": slow / n}))
