"""Queues of thousands on dozens of nodes come out the same with and without shortcuts."""

from itertools import count
from random import Random

import pytest

from rota.api import Limits, Qos
from rota.testing import Simulation, accounts, simulation
from support.engine import schedule

USERS = [f"u{n}" for n in range(12)]
TREE = {"a": dict.fromkeys(USERS[:5], 1), "b": dict.fromkeys(USERS[5:], 1)}
CONF = """
AccountingStorageEnforce=limits
DefMemPerCPU=1000
MaxArraySize=1000
PriorityWeightAge=1000
PriorityMaxAge=300
PriorityWeightFairshare=2000
PriorityWeightJobSize=500
SchedulerParameters=bf_interval=300,bf_max_job_test=40,bf_max_job_user=8,sched_interval=600,\
batch_sched_delay=100,default_queue_depth=40,bf_max_job_array_resv=5
NodeName=n[1-28] CPUs=8 RealMemory=16000
NodeName=m[1-8] CPUs=16 RealMemory=64000
"""
PARTITIONS = """
PartitionName=main Nodes=ALL Default=YES
PartitionName=fat Nodes=m[1-8]
PartitionName=fast Nodes=n[17-28],m[1-2] PriorityTier=2
"""
SITES = {
    "limits": "PriorityType=priority/multifactor",
    "by partition": "PriorityType=priority/basic\n"
    "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE",
    "by QOS": "PriorityType=priority/multifactor\nPreemptType=preempt/qos\nPreemptMode=CANCEL",
    "gang": "PriorityType=priority/basic\nPreemptType=preempt/partition_prio\n"
    "PreemptMode=SUSPEND,GANG\nSchedulerTimeSlice=300\nPartitionName=DEFAULT OverSubscribe=FORCE:2",
}
CAPS = Limits(max_jobs_per_user=14, max_tres_per_user={"cpu": 64}, grp_tres={"cpu": 330})
QOS = [
    Qos(name="normal", limits=CAPS),
    Qos(name="urgent", preempt=frozenset({"normal"}), limits=Limits(max_jobs_per_user=2)),
]


def options(dice):
    words = [
        dice.choice(["-c 1", "-c 2", "-c 4", "-c 8", "-n 24", "-N 3 -n 6", "-c 2 --mem=12000"]),
        f"-t {dice.choice([10, 30, 60])}",
        dice.choice([*[""] * 6, "-p fat", "-p main,fat", "-p fast", "--qos=urgent"]),
        dice.choice([*[""] * 8, "--array=1-20", "--array=1-150", "--array=1-40%3"]),
    ]
    return " ".join(filter(None, words))


def play(site, seed, shortcuts):
    dice, tree = Random(seed), accounts(TREE, QOS)
    sim = Simulation(
        CONF + SITES[site] + PARTITIONS, settings={"Shortcuts": shortcuts}, accounts=tree
    )
    deepest = 0
    for _ in range(16):
        for _ in range(12):
            sim.submit(options(dice), user=dice.choice(USERS), runtime=100 * dice.randint(2, 20))
        waiting = [job for job in sim.jobs if job.state == "PENDING"]
        deepest = max(deepest, len(waiting))
        sim.cancel(dice.choice(waiting))
        sim.hold(held := dice.choice([job for job in waiting if not job.finished]))
        sim.advance(400)
        sim.release(held)
    sim.advance(4000)
    assert deepest > 2000
    return sim


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "site"), list(enumerate(SITES)))
def test_shortcuts_change_no_schedule(site, seed, monkeypatch):
    check, steps = simulation.check_invariants, count()
    monkeypatch.setattr(simulation, "check_invariants", lambda e: next(steps) % 50 or check(e))
    quick, full = play(site, seed, "YES"), play(site, seed, "NO")
    assert schedule(quick) == schedule(full)

    started = [job for job in quick.jobs if job.start is not None]
    assert len(started) > 300
    assert any(job.wait and job.wait.reason.startswith("QOS") for job in started)
    displaced = any(event.kind in ("stopping", "suspended") for event in quick.events)
    assert displaced == (site != "limits")
