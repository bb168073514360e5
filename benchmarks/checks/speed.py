#!/usr/bin/env python3
"""Replay speed, as rota's CPU time over that of a yardstick timed in the same run.

Usage: speed.py [CASE...] --data FOLDER      (default: all)

    case    rota replays                                      yardstick                  at most
    easy    SDSC-BLUE, sched/easy                             easy_reference, same log   8
    deep    RICC, whose queues are deep, sched/easy           easy_reference, same log   0.5
    slurm   SDSC-SP2, multifactor, Fair Tree, sched/backfill  easy_reference, same log   40
    site    a week of a 217-node site under its slurm.conf    easy_reference, SDSC-BLUE  75
    growth  KTH ten times over, as in `slurm`                 rota on KTH once           11

Peak memory may be 150 MB plus 1 kB a job. The reference only counts processors; it does 60,000 to
120,000 jobs a CPU second, and 5,400 on RICC. In `site` the cluster is overloaded, and one user
submits 13,072 jobs against a limit of 10,000, so some are rightly refused.
"""

import gzip
import tempfile
from pathlib import Path

from common import Record, Result, allowed_mb, finish, summarise, yardstick
from data import Data, parser_with_data

EASY = ["--set", "SchedulerType=sched/easy"]
SLURM = [
    *("--set", "SchedulerType=sched/backfill"),
    *("--set", "PriorityType=priority/multifactor"),
    *("--set", "PriorityWeightFairshare=10000"),
    *("--set", "PriorityWeightAge=1000"),
    *("--set", "PriorityWeightJobSize=1000"),
]
LIMITS = {"easy": 8, "deep": 0.5, "slurm": 40, "site": 75, "growth": 11}
ON_TRACES = {
    "easy": ("SDSC-BLUE", 230_000, EASY),
    "deep": ("RICC", 440_000, EASY),
    "slurm": ("SDSC-SP2", 53_000, SLURM),
}


def growth(kth: Path) -> tuple[Record, Result, Result]:
    with gzip.open(kth, "rt", encoding="latin-1") as file:
        rows = [line.split() for line in file if line.strip() and not line.startswith(";")]
    span = int(rows[-1][1])
    with tempfile.TemporaryDirectory() as folder:
        tenfold = Path(folder, "tenfold.swf")
        with tenfold.open("w") as out:
            print("; MaxProcs: 100", file=out)
            for turn in range(10):
                for n, row in enumerate(rows, turn * len(rows) + 1):
                    print(n, int(row[1]) + turn * span, *row[2:16], -1, -1, file=out)
        return *summarise(280_000, tenfold, *SLURM), summarise(28_000, kth, *SLURM)[1]


def measure(case: str, data: Data) -> tuple[Record, Result, Result]:
    """rota's summary and cost, and the yardstick's cost."""
    if case == "growth":
        return growth(data.trace("KTH"))
    if case == "site":
        blue = data.trace("SDSC-BLUE")
        return *summarise(16_000, *data.week()), yardstick(blue)
    name, at_least, policy = ON_TRACES[case]
    return *summarise(at_least, data.trace(name), *policy), yardstick(data.trace(name))


def main() -> tuple[bool, str]:
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="*", default=list(LIMITS))
    args = parser.parse_args()
    if unknown := set(args.cases) - set(LIMITS):
        parser.error(f"no such case: {', '.join(unknown)}")
    holds, figures = True, []
    for name in args.cases:
        summary, ours, peer = measure(name, args.data)
        jobs, ratio, limit = summary["jobs"], ours.cpu_seconds / peer.cpu_seconds, LIMITS[name]
        holds &= ratio <= limit and ours.peak_mb <= allowed_mb(jobs)
        rate = f"{jobs / ours.cpu_seconds:.0f} jobs/s, {ours.peak_mb:.0f} MB"
        figures.append(f"{name} {ratio:.2f}x (at most {limit}; {rate})")
        print(figures[-1], flush=True)
    return holds, "; ".join(figures)


if __name__ == "__main__":
    finish(main)
