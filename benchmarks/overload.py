"""What doubling an overloaded queue costs, and what a long array costs beside a short one.

Usage: overload.py [CASE...] [--jobs N]

Jobs arrive at twice the capacity of 32 nodes. Each case is replayed with N jobs and with 2N, and
the ratio of the CPU times is 2 if the cost of a job does not depend on the queue. In `array`, 2,000
tasks run at a limit of 100 at once, with 98,000 waiting behind them and with none.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from random import Random

from rota_replay.readers import read_history
from rota_replay.run import Replay, site_for
from rota_slurm.options import SiteFiles

NODES = "DefMemPerCPU=1000\nPriorityType=priority/basic\nNodeName=n[1-32] CPUs=32 RealMemory=128000"
MAIN = "PartitionName=main Nodes=ALL Default=YES"
ENFORCED = f"{MAIN}\nAccountingStorageEnforce=limits,qos"
CASES = {
    "limits": ENFORCED,
    "preempt": f"{MAIN}\nPartitionName=urgent Nodes=ALL PriorityTier=5\n"
    "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE",
    "gang": f"{MAIN} OverSubscribe=FORCE:4\nPreemptMode=GANG",
    "partitions": "\n".join(
        f"PartitionName=p{n} Nodes=n[{4 * n + 1}-{4 * n + 4}]" for n in range(8)
    ),
    "array": f"{ENFORCED}\nMaxArraySize=100001",
}


def overload(case: str, count: int) -> list[dict[str, object]]:
    dice, jobs, at = Random(1), [], 0.0
    for _ in range(count):
        at += dice.expovariate(2 * 1024 / (41 * 1830))
        args = f"-n {dice.choice([1, 4, 16, 32, 64, 128])} -t {dice.choice([60, 120, 240])}"
        args += " -p urgent" * (case == "preempt" and dice.random() < 1 / 3)
        args += f" -p p{dice.randrange(8)}" * (case == "partitions")
        user, runtime = f"u{dice.randrange(50)}", dice.randint(60, 3600)
        jobs.append({"at": int(at), "user": user, "args": args, "runtime": runtime})
    return jobs


def cpu_seconds(case: str, jobs: list[dict[str, object]], until: int | None = None) -> float:
    with tempfile.TemporaryDirectory() as name:
        conf, qos, workload = (Path(name, file) for file in ("slurm.conf", "qos.txt", "jobs.jsonl"))
        conf.write_text(f"{NODES}\n{CASES[case]}\n")
        limits = "100||" if case == "array" else "3|cpu=128|cpu=700"
        qos.write_text(f"Name|MaxJobsPU|MaxTRESPU|GrpTRES\nnormal|{limits}\n")
        workload.write_text("".join(json.dumps(job) + "\n" for job in jobs))
        history = read_history(workload)
        replay = Replay(history, site_for(history, SiteFiles(conf=conf, qos=qos)))
        began = time.process_time()
        replay.run(until)
        return time.process_time() - began


def array(tasks: int) -> None:
    # The first hundred end at different times, so that each later end causes a pass.
    first = [{"at": 0, "user": "ann", "args": "-t 99", "runtime": 20 * n} for n in range(1, 101)]
    jobs = [*first, {"at": 0, "user": "ann", "args": f"-t 99 -a 1-{tasks}", "runtime": 2000}]
    submission, whole = (cpu_seconds("array", jobs, until) for until in (0, 40_000))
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
        once, twice = (cpu_seconds(case, overload(case, n * args.jobs)) for n in (1, 2))
        print(f"{case}: {once:.1f} s, and {twice / once:.1f} times that for twice the jobs")


if __name__ == "__main__":
    main()
