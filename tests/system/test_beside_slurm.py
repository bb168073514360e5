"""Export and advice on a real Slurm, whichever is first on PATH."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAB = ROOT / "benchmarks" / "slurm-lab"
pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(
        os.geteuid() != 0
        or not all(map(shutil.which, ("slurmctld", "slurmdbd", "mariadbd", "munged"))),
        reason="needs root, and `benchmarks/slurm-lab install`",
    ),
]

CONF = """\
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
NodeName=n1 CPUs=1
PartitionName=main Nodes=n1 Default=YES
"""
# With no usage Fair Tree makes them all equal, so Slurm alone starts them as they came.
POLICY = """\
from rota.api import Shares, hookimpl

@hookimpl
def rota_fairshare_algorithms():
    return {"fairshare/largest": lambda site: lambda tree: Shares(tree.level_shares[tree.parent])}
"""
SET_UP = """
for share in 1 2 3; do
    sacctmgr -i add account lab$share fairshare=$share; sacctmgr -i add user root account=lab$share
done; sleep 2
sbatch -J blocker --export=ALL,TOKEN=hunter2 --wrap 'until [ -e go ]; do sleep 0.2; done'
until squeue -ht R | grep -q .; do sleep 0.2; done
for share in 1 2 3; do sbatch -A lab$share --wrap "echo $share >> order"; done
sbatch -H --wrap true
"""
ADVISE = "rota advise --state state --set Policies=./largest.py"
ADVISE += " --set FairShareType=fairshare/largest --apply"


def test_a_policy_orders_slurms_jobs_and_is_undone_after_a_kill(tmp_path):
    name, path = f"rota{os.getpid()}", f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def there(script):
        command = [LAB, "run", name, "timeout", "120", "bash", "-ec", script]
        env = os.environ | {"PATH": path}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    (tmp_path / "site.conf").write_text(CONF)
    (tmp_path / "largest.py").write_text(POLICY)
    try:
        subprocess.run([LAB, "up", name, tmp_path / "site.conf"], check=True)
        there(SET_UP)
        waits = "until sprio -ho %S | grep -q '[1-9]'; do sleep 0.2; done"
        there(f"{ADVISE} --every 600 --rate 1 & {waits}; kill -9 $!")
        there("rota advise --state state --undo")
        assert there("sprio -ho %S").split() == ["0"] * 3
        there(f"{ADVISE}; touch go; until [ $(cat order | wc -l) = 3 ]; do sleep 0.2; done")
        assert (tmp_path / "order").read_text().split() == ["3", "2", "1"]
        there("sleep 3; rota export site --since now-1hours")
        there("rota export hidden --since now-1hours --anonymise")
        summaries = [json.loads(there(f"rota replay {each} --json")) for each in ("site", "hidden")]
        assert "hunter2" not in there("zcat -f site/*")
    finally:
        subprocess.run([LAB, "down", name], check=False)
    assert summaries[0]["jobs"] == 4 and sum(summaries[0]["states"].values()) == 5
    assert summaries[0]["mean_wait"] == summaries[1]["mean_wait"] > 0
