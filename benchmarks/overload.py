"""What doubling an overloaded queue costs, and what a long array costs beside a short one.

Usage: overload.py [CASE...] [--jobs N]

Jobs arrive at twice the capacity of 32 nodes. Each case is replayed with N jobs and with 2N, and
the ratio of the CPU times is 2 if the cost of a job does not depend on the queue. In `array`, 2,000
tasks run at a limit of 100 at once, with 98,000 waiting behind them and with none.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from rota_replay.readers import read_history
from rota_replay.run import Replay, site_for
from rota_slurm.options import SiteFiles

sys.path.insert(0, str(Path(__file__).with_name("checks")))
from sites import OVERLOADED, SMALL, Site, overloaded

CASES = "limits", "preempt", "gang", "partitions", "array"


def cpu_seconds(site: Site, until: int | None = None) -> float:
    with tempfile.TemporaryDirectory() as name:
        site.write(folder := Path(name))
        history = read_history(folder / "jobs.jsonl")
        files = SiteFiles(conf=folder / "slurm.conf", qos=folder / "qos.txt")
        replay = Replay(history, site_for(history, files))
        began = time.process_time()
        replay.run(until)
        return time.process_time() - began


def array(tasks: int) -> None:
    # The first hundred end at different times, so that each later end causes a pass.
    first = [{"at": 0, "user": "ann", "args": "-t 99", "runtime": 20 * n} for n in range(1, 101)]
    jobs = [*first, {"at": 0, "user": "ann", "args": f"-t 99 -a 1-{tasks}", "runtime": 2000}]
    site = Site(f"{SMALL}{OVERLOADED['limits']}\nMaxArraySize=100001", "normal|100||", jobs)
    submission, whole = (cpu_seconds(site, until) for until in (0, 40_000))
    print(f"array of {tasks}: {submission:.2f} s to submit, {whole - submission:.2f} s to run")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--jobs", type=int, default=2000)
    args = parser.parse_args()
    for case in args.cases:
        if case == "array":
            array(2000)
            array(100_000)
            continue
        once, twice = (cpu_seconds(overloaded(case, Random(1), n * args.jobs)) for n in (1, 2))
        print(f"{case}: {once:.1f} s, and {twice / once:.1f} times that for twice the jobs")


if __name__ == "__main__":
    main()
