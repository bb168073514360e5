"""Invented sites on which jobs really queue. A seed always gives the same jobs."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

WEEK = 7 * 86400
COMMON = "DefMemPerCPU=1000\nGresTypes=gpu\nAccountingStorageTRES=gres/gpu\nPriorityType=priority/"
SMALL = COMMON + "basic\nNodeName=n[1-32] CPUs=32 RealMemory=128000\n"
MAIN = "PartitionName=main Nodes=ALL Default=YES"
ENFORCE = "\nAccountingStorageEnforce=limits,qos"
OVERLOADED = {
    "backfill": MAIN,
    "limits": MAIN + ENFORCE,
    "preempt": MAIN + "\nPartitionName=urgent Nodes=ALL PriorityTier=5\n"
    "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE",
    "gang": MAIN + " OverSubscribe=FORCE:4\nPreemptMode=GANG",
    "conservative": MAIN + "\nSchedulerType=sched/conservative",
    "partitions": "\n".join(
        f"PartitionName=p{n} Nodes=n[{4 * n + 1}-{4 * n + 4}]" for n in range(8)
    ),
}
CAMPUS = f"""{COMMON}multifactor{ENFORCE}
PriorityWeightFairshare=100000
PriorityWeightAge=10000
PriorityWeightJobSize=5000
SchedulerParameters=bf_window=4320,bf_resolution=300,bf_max_job_test=1500,bf_max_job_user=50
NodeName=c[001-{{plain:03}}] CPUs=64 RealMemory=256000
NodeName=g[001-{{with_gpus:03}}] CPUs=64 RealMemory=512000 Gres=gpu:4
PartitionName=cpu Nodes=c[001-{{plain:03}}] Default=YES MaxTime=3-0
PartitionName=gpu Nodes=g[001-{{with_gpus:03}}] MaxTime=2-0
"""


class Site(NamedTuple):
    conf: str
    qos: str
    """A row of Name, MaxJobsPU, MaxTRESPU and GrpTRES."""
    jobs: list[dict]

    @property
    def tasks(self) -> int:
        arrays = (re.search(r"--array=1-(\d+)", job["args"]) for job in self.jobs)
        return sum(int(array[1]) if array else 1 for array in arrays)

    def write(self, folder: Path, history: str = "jobs.jsonl") -> list[object]:
        """Return the arguments that replay it."""
        (folder / "slurm.conf").write_text(self.conf + "\n")
        (folder / "qos.txt").write_text(f"Name|MaxJobsPU|MaxTRESPU|GrpTRES\n{self.qos}\n")
        (folder / history).write_text("".join(json.dumps(job) + "\n" for job in self.jobs))
        return [folder / history, "-f", folder / "slurm.conf", "--qos", folder / "qos.txt"]


def overloaded(case: str, dice: random.Random, count: int = 2000) -> Site:
    """Jobs arrive at twice the capacity of 32 nodes."""
    jobs, at = [], 0.0
    for _ in range(count):
        at += dice.expovariate(2 * 1024 / (41 * 1830))
        args = f"-n {dice.choice([1, 4, 16, 32, 64, 128])} -t {dice.choice([60, 120, 240])}"
        args += " -p urgent" * (case == "preempt" and dice.random() < 1 / 3)
        if case == "partitions":
            args += f" -p p{dice.randrange(8)}"
        user, runtime = f"u{dice.randrange(50)}", dice.randint(60, 3600)
        jobs.append({"at": int(at), "user": user, "args": args, "runtime": runtime})
    return Site(SMALL + OVERLOADED[case], "normal|3|cpu=128|cpu=700", jobs)


def campus(dice: random.Random, nodes: int = 1000, weeks: int = 1) -> Site:
    """At 97% load, with GPUs in a tenth of the nodes. A longer history begins with the shorter."""
    with_gpus = nodes // 10
    plain = nodes - with_gpus
    jobs = [
        job | {"at": week * WEEK + job["at"]}
        for week in range(weeks)
        for job in (*offered(dice, "cpu", plain, 64), *offered(dice, "gpu", with_gpus, 4))
    ]
    jobs.sort(key=lambda job: job["at"])
    # Ids leave room for the tasks of the largest array.
    numbered = [job | {"id": 1 + 201 * n} for n, job in enumerate(jobs)]
    conf = CAMPUS.format(plain=plain, with_gpus=with_gpus)
    return Site(conf, "normal|1000|cpu=8192,gres/gpu=48|", numbered)


def offered(dice: random.Random, partition: str, nodes: int, each: int) -> Iterator[dict]:
    """A week's jobs. A few users submit most, and most jobs use a small part of their limits."""
    work, capacity = 0, nodes * each
    while work < 0.97 * capacity * WEEK:
        user, hours = int(200 * dice.random() ** 2), dice.choice([1, 4, 12, 24, 48])
        runtime, tasks = max(30, int(hours * 3600 * dice.random() ** 2)), 1
        if partition == "gpu":
            size = dice.choice([1, 1, 1, 2, 4])
            args = f"--gres=gpu:{size} -c {8 * size} --mem={dice.choice([32, 64, 96]) * size}G"
        elif dice.random() < 0.15:
            count = min(dice.choice([2, 2, 4, 4, 8, 16, 64]), nodes // 4)
            size, args = each * count, f"-N {count} --ntasks-per-node={each}"
        else:
            size, tasks = dice.choice([1, 2, 4, 8, 16, 32]), dice.choice([1] * 14 + [20, 200])
            args = f"-c {size} --mem-per-cpu={dice.choice([1000, 2000, 4000])}"
            args += f" --array=1-{tasks}" * (tasks > 1)
        work += size * tasks * runtime
        args += f" -p {partition} -t {hours * 60} -A a{user % 25}"
        yield {"at": dice.randrange(WEEK), "user": f"u{user}", "args": args, "runtime": runtime}
