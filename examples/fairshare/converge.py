"""On a saturated cluster, each account's part of the work settles on its share.

    python converge.py [fair_tree | classic | depth_oblivious]

Three accounts submit the same load, each enough to fill the cluster. The one with the largest
share starts with a debt, so it waits at first and then catches up.
"""

import json
import sys
import tempfile
from pathlib import Path
from random import Random

from rota_replay import replay

SHARES = {"physics": 60, "biology": 30, "design": 10}
CPUS, DAY = 16, 86400
CONF = f"""
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
PriorityDecayHalfLife=7-0
AccountingStorageEnforce=limits
NodeName=n1 CPUs={CPUS}
PartitionName=main Nodes=n1 Default=YES
"""


def workload(days):
    rng = Random(1)
    for at in range(0, days * DAY, 3600):
        for account in SHARES:
            args, runtime = f"-A {account} -n 4 -t 6:00:00", rng.randint(2 * 3600, 6 * 3600)
            yield {"at": at, "user": "ann", "args": args, "runtime": runtime, "patience": DAY}


def weekly_parts(algorithm="fair_tree", weeks=8):
    """For each week, each account's part of the CPU time of the jobs that started in it."""
    files = {
        "history": "".join(json.dumps(job) + "\n" for job in workload(7 * weeks)),
        "conf": f"{CONF}FairShareType=fairshare/{algorithm}\n",
        "accounts": "".join(
            f"Parent - root\nAccount - {name}:Fairshare={shares}\nParent - {name}\nUser - ann\n"
            for name, shares in SHARES.items()
        ),
        "usage": f"Account|User|RawUsage\nphysics|ann|{CPUS * 10 * DAY}\n",
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in files}
        for name, text in files.items():
            paths[name].write_text(text)
        result = replay(**paths, until=7 * weeks * DAY - 1)
    used = [dict.fromkeys(SHARES, 0) for _ in range(weeks)]
    for job in result.jobs():
        if job["start"] is not None and job["end"] is not None:
            used[job["start"] // (7 * DAY)][job["account"]] += job["end"] - job["start"]
    return [{name: week[name] / sum(week.values()) for name in week} for week in used]


if __name__ == "__main__":
    print("week ", *(f"{name:>8}" for name in SHARES))
    for number, week in enumerate(weekly_parts(*sys.argv[1:2]), 1):
        print(f"{number:<5}", *(f"{part:8.1%}" for part in week.values()))
    print("share", *(f"{shares / sum(SHARES.values()):8.1%}" for shares in SHARES.values()))
