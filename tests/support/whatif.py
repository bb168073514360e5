"""A tiny busy site for what-if tests, and the `rota` command run on it."""

import json
import random
from pathlib import Path

from click.testing import CliRunner

from rota_cli.main import cli

EXAMPLE = Path(__file__).parents[2] / "examples" / "site"
CONF = """\
PriorityType=priority/multifactor
PriorityWeightAge=1000
SchedulerParameters=bf_window=600,bf_continue
SelectTypeParameters=CR_CPU
NodeName=n[1-4] CPUs=4
PartitionName=main Nodes=n[1-4] Default=YES MaxTime=2:00:00
"""
FAVOUR_BOB = """\
from rota.api import hookimpl

@hookimpl
def rota_priority_factor(jobs):
    return 100000 * jobs.of_user("bob")
"""


def busy_jobs(rounds=4, heavy="ann", light="bob"):
    """Over and over, ann floods the queue with long jobs, and then bob brings short ones."""
    rng, jobs = random.Random(1), []
    for start in range(0, rounds * 5000, 5000):
        for n in range(12):
            user, account, runtime = (heavy, "big", 1500) if n < 8 else (light, "small", 100)
            args = f"-A {account} -N 1 -n 4 -t {runtime // 30}"
            at, runtime = start + 20 * n + rng.randrange(9), runtime + rng.randrange(60)
            jobs.append({"at": at, "user": user, "args": args, "runtime": runtime})
    return jobs


def write_site(folder, jobs=None, conf=CONF):
    """Write a workload and a slurm.conf, and give the arguments that name them."""
    lines = (json.dumps(job) + "\n" for job in (busy_jobs() if jobs is None else jobs))
    (folder / "jobs.jsonl").write_text("".join(lines))
    (folder / "slurm.conf").write_text(conf)
    return [str(folder / "jobs.jsonl"), "-f", str(folder / "slurm.conf")]


def rota(*args, status=0):
    args = list(map(str, args))
    if args[0] not in ("replay", "report", "check") and not {"--workers", "--scheduler"} & set(
        args
    ):
        args += ["--workers", "1"]
    result = CliRunner().invoke(cli, args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rota_json(*args):
    return json.loads(rota(*args, "--json").stdout)


def refusal(*args):
    return rota(*args, status=1).stderr
