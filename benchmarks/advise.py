"""One round of advice on a long queue, as rota's own CPU time.

    python benchmarks/advise.py [JOBS]

Slurm's listings are made beforehand and updates go nowhere, so only rota's work is timed: reading
the listings, ranking, finding the changes, and the ledger. The limit is 10 s for 50,000 jobs.
"""

import random
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

from rota_beside.advise import applying, rounds
from rota_beside.advise.ledger import Ledger
from rota_slurm.options import SiteFiles

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.queued_slurm import Queued, QueuedSlurm

CONF = """\
PriorityWeightFairshare=100000
PriorityWeightAge=10000
PriorityWeightJobSize=5000
NodeName=c[0001-1000] CPUs=64 RealMemory=256000
PartitionName=main Nodes=ALL Default=YES
"""
POLICY = """\
from rota.api import hookimpl

@hookimpl
def rota_priority_factor(jobs):
    return 20_000 * (jobs.time_limit <= 3600)
"""


def slurm_with(count, conf):
    dice, now, users = random.Random(1), int(time.time()), range(1000)
    queue = []
    for number in range(1, count + 1):
        user, cpus = int(1000 * dice.random() ** 2), dice.choice([1, 2, 4, 8, 16, 32, 64])
        tres = f"cpu={cpus},mem={cpus * dice.choice([1, 2, 3])}G,node=1"
        fields = {"user": f"u{user}", "account": f"a{user % 100}", "name": f"job{number}"}
        limit, submit = f"{dice.choice([1, 4, 12, 23])}:00:00", now - 10 * (count - number)
        queue.append(
            Queued(number, dice.randint(1, 10**5), **fields, limit=limit, tres=tres, submit=submit)
        )
    assoc = ["Account|User|ParentName|Share", "root|||1", *(f"a{n}||root|1" for n in range(100))]
    assoc += [f"a{n % 100}|u{n}||1" for n in users]
    usage = ["Account|User|RawUsage", *(f"a{n % 100}|u{n}|{dice.randrange(10**7)}" for n in users)]
    slurm = QueuedSlurm(conf, queue, assoc="\n".join(assoc), sshare="\n".join(usage))
    slurm.run, slurm.tell = cache(slurm.run), lambda program, script: []
    return slurm


def main(count=50_000):
    with tempfile.TemporaryDirectory() as name, patch("secrets.token_hex", return_value="mark"):
        folder = Path(name)
        (folder / "slurm.conf").write_text(CONF)
        (folder / "policy.py").write_text(POLICY)
        slurm = slurm_with(count, folder / "slurm.conf")
        began = time.process_time()
        rounds.read_queue(slurm)
        listing = time.process_time() - began
        files = SiteFiles(overrides=(f"Policies={folder / 'policy.py'}",))
        began, ledger = time.process_time(), Ledger(folder, writes=True)
        advice = rounds.advise(slurm, files, ledger, applies=True)
        print(advice.summary())
        applying.apply(slurm, ledger, advice.changes, rate=10**9)
        taken = time.process_time() - began
    print(f"{taken:.1f} s, {taken / listing:.1f} times that of printing and reading the listings")
    return taken > count / 5000


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
