#!/usr/bin/env python3
"""Kill the controller with SIGKILL during bursts of submissions; nothing acknowledged may be lost.

Usage: crash.py [KILLS]      (default: 5)

Each job appends its name to a file and exits with a status of its own. Afterwards every job for
which sbatch printed an id must have run exactly once and show that status in sacct, and no id may
have been given out twice. The cluster lives in a temporary folder.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from common import CONF, command_line, finish, run


def enter(home: Path) -> None:
    """Put the cluster's commands first on PATH."""
    shell = run("sh", "-c", 'eval "$(rota env --home "$0")" && env -0', home).output
    os.environ.update(entry.split("=", 1) for entry in shell.split("\0") if entry)


def submit_until(stop: threading.Event, marks: Path, acknowledged: dict[int, str]) -> None:
    for n in range(1, sys.maxsize):
        if stop.is_set():
            return
        script = f"echo {n} >> {marks}; sleep 0.3; exit {n % 7}"
        command = ["sbatch", "--parsable", "-J", f"j{n}", "-o", "/dev/null", "--wrap", script]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            acknowledged[n] = done.stdout.strip()


def burst(home: Path, kills: int, marks: Path) -> dict[int, str]:
    acknowledged: dict[int, str] = {}
    stop, dice = threading.Event(), random.Random(1)
    client = threading.Thread(target=submit_until, args=(stop, marks, acknowledged))
    client.start()
    try:
        for _ in range(kills):
            time.sleep(dice.uniform(1, 3))
            status = json.loads(run("rota", "status", "--home", home, "--json").output)
            os.kill(status["pid"], signal.SIGKILL)
            time.sleep(0.5)
            run("rota", "up", "--home", home, "-f", CONF)
        time.sleep(1)
    finally:
        stop.set()
        client.join()
    return acknowledged


def left_after(seconds: float) -> int:
    """Wait for the queue to empty; return how many jobs stay in it."""
    deadline = time.monotonic() + seconds
    while (left := run("squeue", "-h").output.splitlines()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return len(left)


def main() -> tuple[bool, str]:
    parser = command_line(__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=5)
    kills = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as folder:
        home, marks = Path(folder, "home"), Path(folder, "marks")
        marks.touch()
        run("rota", "up", "--home", home, "-f", CONF)
        try:
            enter(home)
            acknowledged = burst(home, kills, marks)
            stuck = left_after(90)
            rows = set(run("sacct", "-XnP", "-o", "JobID,JobName,ExitCode").output.split())
        finally:
            run("rota", "down", "--home", home)
        runs = Counter(map(int, marks.read_text().split()))
    faults = {
        "stuck": stuck,
        "never ran": sum(runs[n] == 0 for n in acknowledged),
        "ran twice": sum(count > 1 for count in runs.values()),
        "ids reused": len(acknowledged) - len(set(acknowledged.values())),
        "wrong in sacct": sum(f"{i}|j{n}|{n % 7}:0" not in rows for n, i in acknowledged.items()),
    }
    listed = ", ".join(f"{count} {fault}" for fault, count in faults.items())
    holds = len(acknowledged) >= 10 * kills and not any(faults.values())
    return holds, f"{len(acknowledged)} jobs acknowledged across {kills} kills: {listed}"


if __name__ == "__main__":
    finish(main)
