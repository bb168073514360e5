"""A large array hides no other job from a pass of limited depth."""

from random import Random

import pytest

from rota.testing import Simulation, cluster
from rota_replay import replay
from support.engine import schedule
from support.sacct import row, table


def behind_arrays(parameters, arrays=1, minutes=60):
    """A job that fits beside the running one, submitted after arrays that have to wait."""
    sim = Simulation(cluster(1, 8), settings={"SchedulerParameters": parameters})
    sim.submit(f"-n 6 -t {minutes}", runtime=3500)
    sim.advance(10)
    for _ in range(arrays):
        sim.submit(f"--array=1-{600 // arrays} -n 8 -t {minutes}", runtime=3500)
    sim.advance(10)
    small = sim.submit("-n 1 -t 5", runtime=60)
    sim.advance(100)
    return sim, small


def test_backfill_looks_past_a_large_array():
    assert behind_arrays("bf_interval=30")[1].start == 30


def test_backfill_looks_past_a_large_array_of_an_export(tmp_path):
    def held(cpus):
        return {"ReqCPUS": str(cpus), "ReqMem": "100M", "AllocTRES": f"cpu={cpus},mem=100M,node=1"}

    tasks = [row(f"2_{n}", 5, 3600 * n, 3600, **held(8)) for n in range(1, 601)]
    small = row(900, 10, 30, Timelimit="00:05:00", **held(1))
    (tmp_path / "jobs.txt").write_text(table([row(1, run=3600, **held(4)), *tasks, small]))
    (tmp_path / "slurm.conf").write_text(
        "NodeName=n1 CPUs=8 RealMemory=8000\nPartitionName=batch Nodes=ALL Default=YES\n"
    )
    result = replay(tmp_path / "jobs.txt", conf=tmp_path / "slurm.conf", timezone="UTC")
    job = next(job for job in result.jobs() if job["id"] == "900")
    assert job["start"] - job["submit"] == 20


@pytest.mark.parametrize("cap", ["test", "user", "part", "user_part", "assoc"])
def test_only_the_tasks_that_a_pass_plans_count_against_a_cap(cap):
    assert behind_arrays(f"bf_max_job_{cap}=21")[1].start == 30
    assert behind_arrays(f"bf_max_job_{cap}=20")[1].start is None
    assert behind_arrays(f"bf_max_job_{cap}=4,bf_max_job_array_resv=3")[1].start == 30


@pytest.mark.parametrize("cap", ["test", "user", "part", "user_part", "assoc"])
def test_an_array_that_would_start_beyond_the_window_counts_as_one_job(cap):
    assert behind_arrays(f"bf_max_job_{cap}=31", arrays=30, minutes=3000)[1].start == 30
    assert behind_arrays(f"bf_max_job_{cap}=30", arrays=30, minutes=3000)[1].start is None


@pytest.mark.parametrize("cap", ["part", "user_part"])
def test_tasks_that_start_in_another_partition_count_only_there(cap):
    conf = "NodeName=n[1-2] CPUs=8 RealMemory=8000\nDefMemPerCPU=100\n"
    conf += "PartitionName=a Nodes=n1 Default=YES\nPartitionName=b Nodes=n2\n"
    parameters = f"sched_interval=-1,bf_window=10,bf_max_job_{cap}=3"
    sim = Simulation(conf, settings={"SchedulerParameters": parameters})
    sim.submit("-n 7 -t 60", runtime=3600)
    sim.advance(40)
    sim.submit("--array=1-3 -p a,b -n 2 -t 5", runtime=300)
    in_a, in_b = (sim.submit(f"-p {name} -t 5", runtime=300) for name in "ab")
    sim.advance(60)
    assert (in_a.start, in_b.start) == (60, 90)


@pytest.mark.parametrize(("setting", "planned"), [("", 20), ("bf_max_job_array_resv=3", 3)])
def test_room_is_kept_for_so_many_tasks(setting, planned):
    sim = Simulation(cluster(1, 8), settings={"SchedulerParameters": setting})
    sim.submit("--array=1-40 -n 8 -t 10", runtime=600)
    sim.advance(60)
    waiting = [job for job in sim.jobs if job.state == "PENDING"]
    assert [job for job in waiting if sim.expected_start(job)] == waiting[:planned]


@pytest.mark.parametrize("kept", [0, 2])
def test_any_number_of_tasks_start_at_once(kept):
    settings = {"SchedulerParameters": f"sched_interval=-1,bf_max_job_array_resv={kept}"}
    sim = Simulation(cluster(1, 64), settings=settings)
    sim.submit("--array=1-100 -n 1 -t 10", runtime=600)
    sim.advance(30)
    assert sum(job.state == "RUNNING" for job in sim.jobs) == 64


def test_the_main_loop_looks_past_an_array_that_has_to_wait():
    conf = (
        "NodeName=n[1-2] CPUs=1\nPartitionName=a Nodes=n1 Default=YES\nPartitionName=b Nodes=n2\n"
    )
    sim = Simulation(conf, settings={"SchedulerType": "sched/builtin", "SchedulerParameters": ""})
    sim.submit("--array=1-600 -t 60", runtime=3000)
    sim.advance(10)
    other = sim.submit("-p b -t 5", runtime=60)
    sim.advance(5)
    assert other.start == 10


@pytest.mark.parametrize("scheduler", ["builtin", "backfill", "easy", "greedy", "conservative"])
def test_all_tasks_start_in_a_lower_tier_if_the_higher_is_full(scheduler):
    conf = "NodeName=n[1-2] CPUs=8 RealMemory=8000\nDefMemPerCPU=100\n"
    conf += "PartitionName=a Nodes=n1 Default=YES\nPartitionName=b Nodes=n2 PriorityTier=2\n"
    sim = Simulation(conf, settings={"SchedulerType": f"sched/{scheduler}"})
    sim.submit("-p b -n 3 -t 30 --array=1-4", runtime=1200)
    sim.advance(10)
    sim.submit("-p b,a -n 1 -t 60 --array=1-8", runtime=300)
    sim.advance(100)
    assert [job.start for job in sim.jobs[4:]] == [10] * 8


@pytest.mark.parametrize("reserves", ["nodes", "resources"])
@pytest.mark.parametrize("cap", ["bf_max_job_test=9", "bf_max_job_user=5", "default_queue_depth=3"])
def test_shortcuts_change_no_schedule_of_arrays(cap, reserves):
    def play(shortcuts):
        dice = Random(cap)
        parameters = f"{cap},bf_max_job_array_resv=4,bf_window=15"
        settings = {"SchedulerParameters": parameters, "BackfillReserves": reserves}
        sim = Simulation(cluster(3, 4), settings=settings | {"Shortcuts": shortcuts})
        for _ in range(30):
            sim.advance(dice.choice([0, 1, 40]))
            minutes, array = dice.choice([1, 3, 10]), dice.choice(["", "", "-a 1-7", "-a 1-6%3"])
            options = f"{array} -n {dice.choice([1, 2, 5, 9])} -t {minutes}"
            sim.submit(options, user=dice.choice("ab"), runtime=dice.randint(1, 60 * minutes))
        return schedule(sim.run())

    assert play("YES") == play("NO")


@pytest.mark.parametrize("scheduler", ["builtin", "backfill", "easy", "greedy"])
@pytest.mark.parametrize("seed", range(4))
def test_shortcuts_change_no_schedule_of_arrays_in_several_tiers(scheduler, seed):
    conf = "NodeName=n[1-4] CPUs=8 RealMemory=8000\nDefMemPerCPU=100\n"
    conf += "PartitionName=a Nodes=n[1-2]\n"
    conf += "PartitionName=b Nodes=n[3-4] PriorityTier=2\nPartitionName=c Nodes=n[2-3]\n"

    def play(shortcuts):
        dice = Random(seed)
        settings = {"SchedulerType": f"sched/{scheduler}", "Shortcuts": shortcuts}
        sim = Simulation(conf, settings=settings)
        for _ in range(20):
            sim.advance(dice.choice([0, 10, 200]))
            where, array = dice.choice(["b", "a,b", "b,c", "a,b,c"]), dice.choice(["", "-a 1-8"])
            options = f"{array} -p {where} -n {dice.choice([1, 3, 9])} -t {dice.choice([5, 30])}"
            sim.submit(options, runtime=dice.randint(1, 300))
        return schedule(sim.run())

    assert play("YES") == play("NO")
