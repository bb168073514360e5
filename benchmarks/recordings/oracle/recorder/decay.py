"""Real jobs charged in real time under a short half-life: RawUsage after each calculation."""

import time
from random import Random

from .lab import EAGER, Json, cluster, parse_tres

LABS = 2
PERIODS = 3
ENFORCE = ["associations,limits,qos", "associations,qos"]
QOS = {"normal": 1.0, "double": 2.0, "cheap": 0.25}  # UsageFactor


def record(rng: Random, index: int) -> list[Json]:
    conf = (
        f"PriorityType=priority/multifactor\nPriorityDecayHalfLife={rng.randint(1, 4)}\n"
        f"PriorityCalcPeriod=1\nAccountingStorageEnforce={ENFORCE[index % 2]}\n"
        f"SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\n{EAGER}"
        "NodeName=n1 CPUs=64\n"
        'PartitionName=dear Nodes=ALL Default=YES TRESBillingWeights="CPU=1000000"\n'
        'PartitionName=fraction Nodes=ALL TRESBillingWeights="CPU=1.9"\n'
    )
    plan = [
        (f"-n {rng.randint(1, 8)}", rng.randint(10, 40)),
        (f"-n {rng.randint(1, 8)}", rng.randint(70, 100)),
        (f"-n {rng.randint(1, 8)}", 900),
        ("-n 2 -q double", rng.randint(10, 40)),
        ("-n 2 -q cheap", rng.randint(70, 100)),
        ("-n 1 -p fraction", 900),
    ]
    names = "abcdef"
    with cluster(conf) as slurm:
        for name in QOS.keys() - {"normal"}:
            slurm.run("sacctmgr", "-i", "add", "qos", name, f"UsageFactor={QOS[name]}")
        accounts = slurm.load_accounts(
            "Cluster - 'lab'\nParent - 'root'\n"
            + "".join(f"Account - '{name}':QOS='{','.join(QOS)}'\n" for name in names)
            + "".join(f"Parent - '{name}'\nUser - 'root'\n" for name in names)
        )
        last = origin = slurm.recalculate(conf)
        jobs = {}
        for name, (args, seconds) in zip(names, plan, strict=False):
            jobs[slurm.submit(f"-A {name} {args}", f"exec sleep {seconds}")] = f"-A {name} {args}"
        samples = []
        for _ in range(PERIODS):
            time.sleep(max(0, last + 59 - time.time()))
            last = slurm.calculation_after(last)
            rows = slurm.table("sshare", "-anP", "-o", "Account,User,RawUsage")
            samples.append(
                {
                    "at": last - origin,
                    "raw_usage": {
                        account: int(raw)
                        for account, user, raw in rows
                        if user and account != "root"
                    },
                }
            )
        rows = slurm.table(
            "env",
            "SLURM_TIME_FORMAT=%s",
            "sacct",
            "-nPX",
            "--noconvert",
            "-o",
            "JobID,Start,End,AllocTRES",
        )
        slurm.cancel(*(job_id for job_id, _, end, _ in rows if not end.isdigit()))
    return [
        {
            "conf": conf,
            "accounts": accounts,
            "qos_usage_factor": QOS,
            "jobs": [
                {
                    "user": "root",
                    "args": jobs[job_id],
                    "start": int(start) - origin,
                    "end": int(end) - origin if end.isdigit() else None,
                    "alloc_tres": parse_tres(tres),
                }
                for job_id, start, end, tres in rows
            ],
            "samples": samples,
        }
    ]
