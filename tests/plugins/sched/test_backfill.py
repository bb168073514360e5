"""sched/backfill's timer, depth, window and reservations."""

import pytest

from rota.api import UNLIMITED, RotaError
from support.sched import SLURM_TIMERS, simulation, submit_exact


@pytest.mark.parametrize(("reserves", "start"), [("nodes", 600), ("resources", 0)])
def test_slurm_reserves_whole_nodes(reserves, start):
    sim = simulation("backfill", 1, 8, BackfillReserves=reserves)
    beside = submit_exact(sim, (6, 10), (4, 10), (2, 30))[2]
    sim.run()
    assert beside.start == start


def test_backfill_waits_for_its_timer_and_plans_each_job():
    sim = simulation("backfill", **SLURM_TIMERS)
    sim.advance(5)
    _, wide, after, short = submit_exact(sim, (3, 10), (4, 10), (4, 10), (1, 2))
    sim.advance(3)
    assert [sim.why(job).reason for job in (wide, after, short)] == [
        "Resources",
        "Priority",
        "Priority",
    ]
    assert (sim.expected_start(wide), sim.expected_start(after)) == (605, 1260)
    sim.run()
    assert short.start == 30


@pytest.mark.parametrize(
    ("option", "start"),
    [("bf_max_job_test=3", 0), ("bf_max_job_test=2", 1200), ("bf_max_job_user=2", 1200)],
)
def test_backfill_looks_no_deeper_than_it_is_told(option, start):
    sim = simulation("backfill", SchedulerParameters=f"batch_sched_delay=0,{option}")
    last = submit_exact(sim, (3, 10), (4, 10), (3, 10), (1, 2))[3]
    sim.run()
    assert last.start == start


@pytest.mark.parametrize("key", ["bf_window", "bf_resolution", "bf_max_job_test"])
def test_a_setting_is_used_up_to_its_limit_and_refused_beyond(key):
    sim = simulation("backfill", SchedulerParameters=f"{key}={UNLIMITED}")
    jobs = submit_exact(sim, (3, 10), (4, 10), (3, 10), (1, 2))
    sim.run()
    assert [job.start for job in jobs[:3]] == [0, 600, 1200]
    with pytest.raises(RotaError, match=f"{key}.*{UNLIMITED}"):
        simulation("backfill", SchedulerParameters=f"{key}={UNLIMITED + 1}")


@pytest.mark.parametrize(("option", "start"), [("bf_window=11", 1200), ("bf_window=9", 0)])
def test_no_room_is_kept_beyond_the_window(option, start):
    sim = simulation("backfill", SchedulerParameters=f"batch_sched_delay=0,{option}")
    long = submit_exact(sim, (3, 10), (4, 10), (1, 30))[2]
    sim.run()
    assert long.start == start


@pytest.mark.parametrize("reserves", ["nodes", "resources"])
def test_time_min_gets_as_much_as_delays_nobody(reserves):
    sim = simulation("backfill", BackfillReserves=reserves)
    submit_exact(sim, (3, 10), (4, 10))
    flexible = sim.submit("-t 60 --time-min=2", runtime=9999)
    assert (flexible.start, flexible.time_limit) == (0, 600)


@pytest.mark.parametrize(("option", "start"), [("bf_licenses", 1200), ("bf_continue", 0)])
def test_licences_are_planned_on_request(option, start):
    sim = simulation(
        "backfill", 3, more="Licenses=x:2", SchedulerParameters=f"batch_sched_delay=0,{option}"
    )
    sim.submit("-L x -t 10", runtime=600)
    both = sim.submit("-L x:2 -t 10", runtime=600)
    one = sim.submit("-L x -t 30", runtime=1800)
    assert (sim.why(both).reason, sim.why(both).category) == ("Licenses", "LICENSE")
    sim.run()
    assert one.start == start


def test_backfill_keeps_room_for_a_job_that_gets_more_nodes_than_it_names():
    sim = simulation("backfill", 2, 4, SelectType="select/ordered")
    sim.submit("-t 10", runtime=600)
    wide, long = sim.submit("-N 1 -n 8 -t 5"), sim.submit("-t 60", runtime=3600)
    sim.run()
    assert wide.start == 600 < long.start
