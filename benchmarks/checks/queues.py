#!/usr/bin/env python3
"""Replay speed where jobs really queue, as rota's CPU time over a yardstick's in the same run.

Usage: queues.py [CASE...] --data FOLDER [--seed N]      (default: all)

The yardstick is easy_reference.py on SDSC-BLUE, about 3 CPU seconds. Peak memory may be 150 MB
plus 1 kB a job. `LIMITS` has what each case may take, and what release 0.1.0 took.

    week      an overloaded week of a 217-node site, under its own slurm.conf
    month     September 2019 of the production site: 62,000 jobs, most of them in arrays
    campus    a week of an invented 1,000-node site at 97% load: 74,000 jobs, GPUs, arrays, limits
    the rest  2,000 jobs at twice the capacity of 32 nodes, under the policy named
"""

import random
import tempfile
from pathlib import Path

from common import allowed_mb, finish, summarise, yardstick
from data import Data, parser_with_data
from sites import campus, overloaded

LIMITS = {
    "week": (5, 21),
    "month": (4, 15),
    "campus": (10, 181),
    "backfill": (1.5, 6),
    "limits": (2, 15),
    "preempt": (2, 10),
    "gang": (4, 34),
    "conservative": (10, 63),
}


def options(case: str, seed: int, data: Data, folder: Path) -> tuple[int, list[object]]:
    """The fewest jobs that have to start, and the arguments of the replay."""
    if case == "week":
        return 16_000, data.week()
    if case == "month":
        history, conf = data.production("2019-09.psv.gz"), data.production("slurm.conf")
        return 60_000, [history, "-f", conf, "--since", "2019-09-01"]
    dice = random.Random(seed)
    site = campus(dice) if case == "campus" else overloaded(case, dice)
    return site.tasks, site.write(folder)


def main() -> tuple[bool, str]:
    parser = parser_with_data(__doc__)
    parser.add_argument("cases", nargs="*", default=list(LIMITS))
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(LIMITS):
        parser.error(f"no such case: {', '.join(unknown)}")
    blue = args.data.trace("SDSC-BLUE")
    holds, figures = True, []
    for case in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            least, given = options(case, args.seed, args.data, Path(folder))
            summary, ours = summarise(least, *given)
        jobs, limit = summary["jobs"], LIMITS[case][0]
        ratio = ours.cpu_seconds / yardstick(blue).cpu_seconds
        holds &= ratio <= limit and ours.peak_mb <= allowed_mb(jobs)
        print(
            f"{case}: {jobs} jobs, {jobs / ours.cpu_seconds:.0f} a second, {ours.peak_mb:.0f} MB",
            flush=True,
        )
        figures.append(f"{case} {ratio:.1f} ({limit})")
    return holds, "times the yardstick (at most): " + ", ".join(figures)


if __name__ == "__main__":
    finish(main)
