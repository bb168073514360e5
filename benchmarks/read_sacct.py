#!/usr/bin/env python3
"""Read a million rows of sacct's output, beside csv.DictReader on the same file.

Usage: read_sacct.py [ROWS] [--layout pipes|csv|fixed]

Every row is a job, which is the dearest case: steps are skipped at a glance. Each has its own
name and SubmitLine, one in twenty a dependency, and one in ten a pipe inside a field.

The layouts are those of `sacct -P`, of CSV with every cell in quotes, and of plain `sacct`
with wide columns.
"""

import argparse
import csv
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

MOST_SECONDS, MOST_MB = 15, 1024
COLUMNS = (
    "JobID|JobIDRaw|User|Account|Partition|QOS|Submit|Eligible|Start|End|Elapsed|Timelimit|State|"
    "ReqCPUS|ReqNodes|ReqMem|ReqTRES|AllocTRES|NodeList|Reservation|Constraints|JobName|SubmitLine"
)
WIDTHS = (12, 12, 9, 10, 10, 10, 19, 19, 19, 19, 10, 10, 10, 8, 8, 10, 40, 40, 15, 11, 11, 10, 90)
LAYOUTS = {
    "pipes": "|".join,
    "csv": lambda cells: ",".join(f'"{cell}"' for cell in cells),
    "fixed": lambda cells: "".join(f"{c:>{w}} " for c, w in zip(cells, WIDTHS, strict=True)),
}


def moment(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]


def write(path: Path, rows: int, layout: str) -> None:
    line = LAYOUTS[layout]
    rng, now = random.Random(1), 1_700_000_000
    habits = [
        (
            rng.randrange(500),
            rng.choice([1, 1, 1, 2, 8]),
            rng.choice([1, 4, 32]),
            rng.randint(1, 48),
        )
        for _ in range(20_000)
    ]
    with path.open("w") as file:
        print(line(COLUMNS.split("|")), file=file)
        if layout == "fixed":
            print(line("-" * width for width in WIDTHS), file=file)
        for job in range(1_000_000, 1_000_000 + rows):
            user, nodes, cpus, hours = rng.choice(habits)
            now += rng.randrange(20)
            start, run = now + rng.randrange(3600), rng.randrange(3600)
            tres = f"billing={nodes * cpus},cpu={nodes * cpus},mem={nodes * 4}G,node={nodes}"
            first = rng.randrange(1000)
            after = f" --dependency=afterok:{job - 1}" if job % 20 == 1 else ""
            cells = (
                *(job, job, f"user{user}", f"account{user // 10}", "batch", "normal", moment(now)),
                *(moment(start if after else now), moment(start), moment(start + run)),
                *(f"00:{run // 60:02}:{run % 60:02}", f"{hours:02}:00:00", "COMPLETED"),
                *(nodes * cpus, nodes, f"{nodes * 4}G", tres, tres),
                f"n[{first}-{first + nodes - 1}]" if nodes > 1 else f"n{first}",
                *("", "a|b" if user % 10 == 0 else "", f"run{job}"),
                f"sbatch -J run{job} -N {nodes} -c {cpus} -t {hours}:00:00{after} run.sh {job}",
            )
            print(line(map(str, cells)), file=file)


def measure(reader: str, path: str, layout: str) -> None:
    """In a process of its own, so that the peak memory is the reader's."""
    if reader == "rota":
        from rota_replay.readers import read_history

        rows = len(read_history(path, timezone="Europe/Berlin").submissions)
    else:
        with open(path) as file:
            delimiter = {"pipes": "|", "csv": ",", "fixed": " "}[layout]
            padded = layout == "fixed"
            rows = sum(
                1 for _ in csv.DictReader(file, delimiter=delimiter, skipinitialspace=padded)
            )
    print(rows, time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def main(rows: int, layout: str) -> bool:
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sacct.txt")
        write(path, rows, layout)
        for reader in ("csv", "rota"):
            command = [sys.executable, __file__, "--layout", layout, "--measure", reader, path]
            output = subprocess.check_output(command)
            figures[reader] = [float(word) for word in output.split()]
    jobs, seconds, megabytes = figures["rota"]
    ratio = seconds / figures["csv"][1]
    print(
        f"{jobs:,.0f} jobs: {seconds:.1f} CPU s ({ratio:.1f}x csv.DictReader), {megabytes:.0f} MB"
    )
    return jobs == rows and seconds <= MOST_SECONDS and megabytes <= MOST_MB


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--layout", choices=LAYOUTS, default="pipes")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure, options.layout)
    else:
        sys.exit(not main(options.rows, options.layout))
