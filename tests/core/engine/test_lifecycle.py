"""Suspension, requeueing, deadlines, and jobs of several partitions."""

import pytest

from rota.engine.events import (
    Hold,
    Requeue,
    Resume,
    Suspend,
)
from rota.testing import Simulation, cluster


def test_a_job_of_several_partitions_runs_where_it_can_first():
    sim = Simulation(cluster(2, 4) + "PartitionName=a Nodes=n1\nPartitionName=b Nodes=n2 MaxTime=5")
    sim.submit("-p a -n 4", runtime=500)
    sim.submit("-p b -n 4", runtime=100)
    job = sim.submit("-p a,b -n 4")
    sim.run()
    assert (job.partition, job.start, job.time_limit, sim.nodes(job)) == ("b", 100, 300, ["n2"])


@pytest.mark.parametrize(
    ("second", "rate"),
    [
        ("CPUs=8 RealMemory=1000 Gres=gpu:1", 8 + 1000 + 100),
        ("CPUs=4 RealMemory=2000 Gres=gpu:1", 4 + 2000 + 100),
        ("CPUs=4 RealMemory=1000 Gres=gpu:2", 4 + 1000 + 200),
    ],
)
def test_like_jobs_are_each_billed_for_what_they_get(second, rate):
    sim = Simulation(
        "GresTypes=gpu\nAccountingStorageTRES=gres/gpu\nSelectTypeParameters=CR_CPU_Memory\n"
        f"NodeName=n1 CPUs=4 RealMemory=1000 Gres=gpu:1\nNodeName=n2 {second} Weight=2\n"
        "PartitionName=main Nodes=ALL Default=YES TRESBillingWeights=CPU=1,Mem=1,GRES/gpu=100"
    )
    jobs = [sim.submit("--exclusive --mem=0 --gres=gpu:1") for _ in range(2)]
    sim.run()
    assert [job.billing for job in jobs] == [4 + 1000 + 100, rate]


def test_only_running_time_counts_toward_the_limit(sim):
    job = sim.submit("-t 1", runtime=100)
    sim.advance(20)
    sim._send(Suspend(job.id))
    sim.advance(500)
    sim._send(Resume(job.id))
    sim.run()
    assert (job.state, job.end, job.elapsed(sim.now)) == ("TIMEOUT", 560, 60)


def test_requeue_and_hold_keep_the_id(sim):
    job = sim.submit()
    sim._send(Hold(job.id, "admin"))
    sim._send(Requeue(job.id))
    assert (job.attempt, sim.why(job).reason) == (1, "JobHeldAdmin")
    assert [event.kind for event in sim.events][-3:] == ["stopping", "requeued", "changed"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_job_runs_no_further_than_its_deadline(restart):
    sim = Simulation(settings={"Partition.main.MaxTime": 120})
    unbounded = sim.submit(runtime=5000, deadline=600)
    flexible = sim.submit("-t 100 --time-min=5", runtime=5000, deadline=900)
    if restart:
        sim.restart()
    sim.run()
    assert [(job.state, job.end) for job in (unbounded, flexible)] == [
        ("TIMEOUT", 600),
        ("TIMEOUT", 900),
    ]


@pytest.mark.parametrize(
    ("options", "minutes"),
    [("-t 120 --time-min=20", 59), ("-t 30 --time-min=20", 30), ("", 59), ("-t 0", 59)],
)
def test_a_deadline_cuts_the_limit_to_the_whole_minutes_that_are_left(sim, options, minutes):
    job = sim.submit(f"--begin=now+5 --deadline=now+1hour {options}", runtime=9000)
    sim.run()
    assert (job.state, job.time_limit, job.end) == ("TIMEOUT", minutes * 60, 5 + minutes * 60)
