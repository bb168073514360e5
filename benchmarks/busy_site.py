"""Replays one week and four weeks of the `campus` site, to show how cost follows length.

    python benchmarks/busy_site.py [--nodes N] [--seed N] [--keep FOLDER]

The site has 1,000 nodes, a tenth of them with GPUs, and is offered 97% of what it can do: arrays of
small jobs, parallel jobs on whole nodes and GPU jobs, under fair share and limits. It fails if four
weeks take over five times the CPU time of one, or a replay over 150 MB plus 1 kB a job.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).with_name("checks")))
from common import allowed_mb, finish, summarise
from sites import campus

MOST_RATIO = 5


def main() -> tuple[bool, str]:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="an existing folder for the site's files")
    options = parser.parse_args()
    if options.nodes < 10:
        parser.error("--nodes must be 10 or more")

    holds, seconds = True, []
    with tempfile.TemporaryDirectory() as folder:
        for weeks in 1, 4:
            site = campus(Random(options.seed), options.nodes, weeks)
            given = site.write(options.keep or Path(folder), f"{weeks}-weeks.jsonl")
            summary, taken = summarise(site.tasks, *given)
            jobs, allowed = summary["jobs"], allowed_mb(summary["jobs"])
            print(
                f"{7 * weeks} days: {jobs:,} jobs, mean wait {summary['mean_wait'] / 3600:.1f} h, "
                f"{taken.cpu_seconds:.1f} CPU s, {taken.peak_mb:.0f} MB (at most {allowed:.0f})",
                flush=True,
            )
            holds &= taken.peak_mb <= allowed
            seconds.append(taken.cpu_seconds)
    ratio = seconds[1] / seconds[0]
    figure = f"Four weeks take {ratio:.1f} times as long as one (at most {MOST_RATIO})"
    return holds and ratio <= MOST_RATIO, figure


if __name__ == "__main__":
    finish(main)
