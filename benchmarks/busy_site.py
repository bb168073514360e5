"""Replays one week and four weeks of an invented busy site, to show that cost follows length.

    python benchmarks/busy_site.py [--nodes N] [--seed N] [--keep FOLDER]

The site has 1,000 nodes, a tenth of them with GPUs, and is offered 97% of what it can do: arrays of
small jobs, parallel jobs on whole nodes and GPU jobs, under fair share and limits. It fails if four
weeks take over five times the CPU time of one, or a replay over 150 MB plus 1 kB a job.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

WEEK, LOAD, MOST_RATIO = 7 * 86400, 0.97, 5
CPUS, GPUS = 64, 4
CONF = """\
GresTypes=gpu
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=limits,qos
DefMemPerCPU=1000
PriorityType=priority/multifactor
PriorityWeightFairshare=100000
PriorityWeightAge=10000
PriorityWeightJobSize=5000
SchedulerParameters=bf_window=4320,bf_resolution=300,bf_max_job_test=1500,bf_max_job_user=50
NodeName=c[1-{plain}] CPUs=64 RealMemory=256000
NodeName=g[1-{with_gpus}] CPUs=64 RealMemory=512000 Gres=gpu:4
PartitionName=cpu Nodes=c[1-{plain}] MaxTime=3-0 Default=YES
PartitionName=gpu Nodes=g[1-{with_gpus}] MaxTime=2-0
"""
QOS = "Name|MaxJobsPU|MaxTRESPU\nnormal|1000|cpu=8192,gres/gpu=48\n"


class Request(NamedTuple):
    options: str
    size: int
    """In its partition's scarce resource, over all of its tasks."""


def cpu_request(dice: Random, nodes: int) -> Request:
    if dice.random() < 0.15:
        count = min(dice.choices([2, 4, 8, 16, 64], [2, 2, 1, 1, 1])[0], nodes // 4)
        return Request(f"-p cpu -N {count} --ntasks-per-node={CPUS}", count * CPUS)
    cpus, [tasks] = 2 ** dice.randrange(6), dice.choices([1, 20, 200], [14, 1, 1])
    options = f"-p cpu -c {cpus} --mem-per-cpu={1000 * 2 ** dice.randrange(3)}"
    return Request(options + (f" --array=1-{tasks}" if tasks > 1 else ""), cpus * tasks)


def gpu_request(dice: Random, nodes: int) -> Request:
    [gpus] = dice.choices([1, 2, 4], [3, 1, 1])
    memory = 32 * dice.randint(1, 3) * gpus
    return Request(f"-p gpu --gres=gpu:{gpus} -c {8 * gpus} --mem={memory}G", gpus)


def submissions(
    dice: Random, request: Callable[[Random, int], Request], nodes: int, each: int, week: int
) -> Iterator[dict[str, Any]]:
    """A few users submit most, and most jobs use a small part of their limits."""
    left = LOAD * nodes * each * WEEK
    while left > 0:
        (options, size), user = request(dice, nodes), int(200 * dice.random() ** 2)
        minutes = 60 * dice.choice([1, 4, 12, 24, 48])
        runtime = max(30, int(60 * minutes * dice.random() ** 2))
        left -= size * runtime
        yield {
            "at": week * WEEK + dice.randrange(WEEK),
            "user": f"u{user}",
            "args": f"{options} -t {minutes} -A a{user % 25}",
            "runtime": runtime,
        }


def write_site(folder: Path, nodes: int, weeks: int, seed: int) -> list[object]:
    """Gives the arguments of its replay. A longer history begins with the shorter."""
    dice, with_gpus = Random(seed), nodes // 10
    jobs: list[dict[str, Any]] = []
    for week in range(weeks):
        jobs += submissions(dice, cpu_request, nodes - with_gpus, CPUS, week)
        jobs += submissions(dice, gpu_request, with_gpus, GPUS, week)
    jobs.sort(key=lambda job: job["at"])
    conf, qos, history = folder / "slurm.conf", folder / "qos.txt", folder / f"{weeks}-weeks.jsonl"
    conf.write_text(CONF.format(plain=nodes - with_gpus, with_gpus=with_gpus))
    qos.write_text(QOS)
    # Ids leave room for the tasks of the largest array.
    lines = (json.dumps(job | {"id": 1 + 201 * n}) + "\n" for n, job in enumerate(jobs))
    history.write_text("".join(lines))
    return [history, "-f", conf, "--qos", qos]


def replay(arguments: list[object]) -> tuple[dict[str, float], float, float]:
    """Its summary, CPU seconds and peak MB."""
    with tempfile.TemporaryFile() as out:
        child = subprocess.Popen(["rota", "replay", *map(str, arguments), "--json"], stdout=out)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"rota replay exited with {child.returncode}")
        out.seek(0)
        return json.load(out), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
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
            site = write_site(options.keep or Path(folder), options.nodes, weeks, options.seed)
            summary, taken, peak = replay(site)
            jobs, allowed = summary["jobs"], 150 + summary["jobs"] / 1000
            print(
                f"{7 * weeks} days: {jobs:,} jobs, mean wait {summary['mean_wait'] / 3600:.1f} h, "
                f"{taken:.1f} CPU s, {peak:.0f} MB (at most {allowed:.0f})",
                flush=True,
            )
            holds &= peak <= allowed
            seconds.append(taken)
    ratio = seconds[1] / seconds[0]
    print(f"Four weeks take {ratio:.1f} times as long as one (at most {MOST_RATIO})")
    sys.exit(not (holds and ratio <= MOST_RATIO))


if __name__ == "__main__":
    main()
