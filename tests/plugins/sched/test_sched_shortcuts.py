"""Long queues, on which the shortcuts of EASY and of the plans come into play."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest

from rota.api import Refused, Wait, hookimpl
from rota.engine.events import Modify, Requeue
from rota.testing import Simulation, cluster
from support.engine import Guesses, schedule


def play(seed, conf, settings, requests, jobs, policies=()):
    dice = Random(seed)
    sim = Simulation(conf, settings=settings, policies=policies)
    for _ in range(jobs):
        sim.advance(dice.choice([0, 1, 1, 20]))
        minutes = dice.choice([1, 2, 5, 10, 30])
        options = f"{dice.choice(requests)} -t {minutes}"
        sim.submit(options, user=dice.choice("abc"), runtime=dice.randint(1, 60 * minutes))
        job = dice.choice([job for job in sim.jobs if not job.finished])
        with suppress(Refused):
            match dice.randrange(30):
                case 0:
                    sim.cancel(job)
                case 1:
                    sim._send(Requeue(job.id))
                case 2:
                    sim._send(Modify(job.id, job.spec.replace(time_limit=2400)))
    return schedule(sim.run())


@pytest.mark.parametrize("priority", ["basic", "multifactor"])
def test_easy_on_a_pool_starts_what_the_general_rule_does(priority):
    settings = {
        "SchedulerType": "sched/easy",
        "SelectTypeParameters": "CR_CPU",
        "PriorityType": f"priority/{priority}",
        "PriorityWeightJobSize": "100",
    }
    requests = [f"-n {n}" for n in (1, 1, 1, 2, 3, 8, 20, 31)]
    quick, full = (
        play(1, cluster(1, 32), settings | {"Shortcuts": on}, requests, 160) for on in ("YES", "NO")
    )
    assert quick == full


@pytest.mark.parametrize(
    ("scheduler", "order", "jobs"),
    [
        ("easy", "queue", 130),
        ("easy", "shortest", 130),
        ("conservative", "queue", 40),
        ("backfill", "queue", 24),
    ],
)
def test_on_a_pool_the_shortcuts_follow_estimates(scheduler, order, jobs):
    settings = {
        "SchedulerType": f"sched/{scheduler}",
        "SelectTypeParameters": "CR_CPU",
        "BackfillReserves": "resources",
        "EasyBackfillOrder": order,
    }
    requests = [f"-n {n}" for n in (1, 1, 1, 2, 3, 8, 20, 31)] * 2 + ["-n 20 --deadline=now+1hour"]
    quick, full = (
        play(3, cluster(1, 32), settings | {"Shortcuts": on}, requests, jobs, [Guesses()])
        for on in ("YES", "NO")
    )
    assert quick == full


@pytest.mark.parametrize("selector", ["cons_tres", "ordered"])
def test_bounds_by_node_change_no_reservation(selector):
    conf = "NodeName=n[1-5] CPUs=4 RealMemory=4000\nPartitionName=p Nodes=ALL Default=YES"
    settings = {
        "SchedulerType": "sched/conservative",
        "SelectType": f"select/{selector}",
        "DefMemPerCPU": "500",
    }
    requests = ["-n 1", "-c 3", "--mem=3000", "-N 3 -n 6", "-n 9", "-N 2 --exclusive"]
    quick, full = (
        play(2, conf, settings | {"Shortcuts": on}, requests, 24) for on in ("YES", "NO")
    )
    assert quick == full


@pytest.mark.parametrize(("seed", "policies"), [(4, ()), (5, (Guesses(),))])
def test_putting_reservations_off_moves_no_window(seed, policies):
    conf = "NodeName=n[1-4] CPUs=4 RealMemory=4000\nPartitionName=p Nodes=ALL Default=YES"
    settings = {"SchedulerParameters": "bf_interval=120,sched_interval=-1", "DefMemPerCPU": "500"}
    requests = ["-n 1", "-n 1", "-c 3", "--mem=3000", "-N 3 -n 6", "-n 9", "-N 2 --exclusive"]
    quick, full = (
        play(seed, conf, settings | {"Shortcuts": on}, requests, 30, policies)
        for on in ("YES", "NO")
    )
    assert quick == full


class EverySeventh:
    """A gate that tells like jobs apart."""

    @hookimpl
    def rota_job_gate(self, job, now):
        until = job.submit + 400
        return Wait("Seventh", until=until) if job.id % 7 == 0 and now < until else None


@pytest.mark.parametrize(("depth", "start"), [(9, 30), (8, None)])
def test_of_like_jobs_in_a_row_one_that_is_kept_back_does_not_count(depth, start):
    settings = {"SchedulerParameters": f"bf_max_job_test={depth}"}
    sim = Simulation(cluster(1, 8), settings=settings, policies=[EverySeventh()])
    sim.submit("-n 6 -t 60", runtime=3500)
    sim.advance(10)
    for _ in range(9):
        sim.submit("-n 8 -t 60")
    small = sim.submit("-n 1 -t 5")
    sim.advance(100)
    assert small.start == start


@pytest.mark.parametrize("shortcuts", ["YES", "NO"])
def test_a_like_job_whose_run_would_reach_an_advance_reservation_has_its_own_stretch(shortcuts):
    conf = "NodeName=n[1-4] CPUs=8 RealMemory=8000\nPartitionName=p Nodes=ALL Default=YES"
    sim = Simulation(conf, settings={"DefMemPerCPU": "100", "Shortcuts": shortcuts})
    running = [(1, 2, 2), (1, 2, 63), (2, 4, 50), (2, 4, 56), (3, 8, 10), (4, 8, 5)]
    for node, cpus, minutes in running:
        sim.submit(f"-w n{node} -c {cpus} -t {minutes}", runtime=60 * minutes)
    sim.advance(4)
    sim.reserve("r", "n4", start=9000, duration=100000, users=["z"])
    sim.submit("-w n4 -c 8 -t 55")
    jobs = [sim.submit(each) for each in ("-c 8 -t 120", "-c 8 -t 120", "-w n1 -c 4 -t 100")]
    assert [sim.expected_start(job) for job in jobs] == [600, 3780, 10980]


def test_like_jobs_all_start_in_their_second_partition_when_the_first_is_full():
    conf = """NodeName=n[1-2] CPUs=8
PartitionName=first Nodes=n1 PriorityTier=2
PartitionName=second Nodes=n2"""
    settings = {"SchedulerParameters": "sched_interval=-1,bf_max_job_user=100"}
    sim = Simulation(conf, settings=settings | {"SelectTypeParameters": "CR_CPU"})
    sim.submit("-p first -n 8 -t 60", runtime=3500)
    sim.advance(40)
    jobs = [sim.submit("-p first,second -n 2 -t 10", runtime=500) for _ in range(4)]
    sim.advance(200)
    assert [job.start for job in jobs] == [60] * 4


class EvenNodes:
    @hookimpl
    def rota_node_score(self, job, nodes):
        return (np.arange(len(nodes)) + job.id) % 2.0


@pytest.mark.parametrize(
    ("seed", "parameters", "policy"),
    [
        (1, "bf_resolution=1", None),
        (2, "bf_resolution=300,bf_window=30", EverySeventh()),
        (3, "bf_max_job_user=7,default_queue_depth=4", EverySeventh()),
        (4, "bf_max_job_test=12", EvenNodes()),
    ],
)
def test_like_jobs_in_a_row_are_planned_as_each_would_be(seed, parameters, policy):
    conf = """NodeName=n[1-10] CPUs=8 RealMemory=8000
PartitionName=p Nodes=ALL Default=YES
PartitionName=q Nodes=n[1-4]"""
    requests = ["-n 1", "-c 3", "-c 6", "--mem=5000", "-N 2 -n 6", "-n 12", "-c 6 -p q"]

    def plans(shortcuts):
        settings = {"SchedulerParameters": f"bf_interval=120,{parameters}", "DefMemPerCPU": "500"}
        dice, policies, seen = Random(seed), [policy] if policy else [], []
        sim = Simulation(conf, settings=settings | {"Shortcuts": shortcuts}, policies=policies)
        for _ in range(12):
            minutes, user = dice.choice([2, 5, 20]), dice.choice("abc")
            options = f"{dice.choice(requests)} -t {minutes}"
            for _ in range(dice.choice([1, 5, 12])):
                last = sim.submit(options, user=user, runtime=dice.randint(30, 60 * minutes))
            sim.advance(20)
            seen.append(sim.expected_start(last))
        return seen, schedule(sim.run())

    quick = plans("YES")
    assert quick == plans("NO")
    assert any(quick[0])
