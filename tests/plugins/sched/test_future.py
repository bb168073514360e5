"""The future that lasts from pass to pass, and what the plans over it leave undone."""

import pytest

from rota.api import hookimpl
from rota.testing import Simulation, cluster
from rota_sched.outlook import BY_ESTIMATES
from rota_sched.planning.future import LastingFuture
from rota_sched.planning.nodes import Nodes
from rota_sched.planning.profile import Profile
from support.engine import Guesses, play
from support.sched import submit_exact


class Witness:
    """Compares the future with the engine's state, after every third pass."""

    def __init__(self):
        self.lasting, self.passes, self.compared = LastingFuture(), 0, 0

    @hookimpl
    def rota_after_pass(self, cycle):
        self.passes += 1
        if self.passes % 3:
            return
        future, state = self.lasting(cycle, BY_ESTIMATES), cycle.free.imagine()
        ends = [max(job.expected_end, cycle.now + 1) for job in cycle.ending]
        assert [holding.end for holding in future.ending] == ends
        for time in sorted({cycle.now, *ends}):
            for job, end in zip(cycle.ending, ends, strict=True):
                if end == time:
                    state.release(job.placement)
            told = future.state_at(time, Nodes(len(state.cpus), int(state.cluster.all_nodes)))
            assert (told.cpus, told.memory, told.gres) == (state.cpus, state.memory, state.gres)
            profiles = map(Profile.of, future.occupancies)
            for profile, cpus, memory in zip(profiles, state.cpus, state.memory, strict=True):
                step = sum(since <= time for since in profile.times) - 1
                assert (profile.cpus[step], profile.memory[step]) == (cpus, memory)
            self.compared += 1


@pytest.mark.parametrize("seed", range(6))
def test_the_future_follows_starts_ends_suspensions_and_estimates(seed):
    witness = Witness()
    play(seed, {"SchedulerType": "sched/greedy"}, policies=[witness, Guesses()])
    assert witness.compared > 20


class Asked:
    """A policy's scores are asked for whenever a selector that is not monotone is."""

    def __init__(self):
        self.jobs = []

    @hookimpl
    def rota_node_score(self, job):
        self.jobs.append(job.id)


@pytest.mark.parametrize("scheduler", ["backfill", "conservative", "easy"])
def test_the_selector_is_not_asked_about_times_without_enough_gpus(scheduler):
    conf = "GresTypes=gpu\nNodeName=n1 CPUs=16 Gres=gpu:1\nPartitionName=p Nodes=ALL Default=YES"
    settings, asked = {"SchedulerType": f"sched/{scheduler}", "SelectType": "select/score"}, Asked()
    sim = Simulation(conf, settings=settings, policies=[asked])
    for minutes in (1, 2, 4, 8, 16, 32):
        sim.submit(f"-t {minutes}", runtime=9999)
    sim.submit("--gres=gpu:1 -t 600", runtime=99999)
    waiting = sim.submit("--gres=gpu:1 -t 5")
    asked.jobs.clear()
    assert sim.expected_start(waiting) == 36000
    assert len(asked.jobs) <= 2  # EASY also asks about the present


def test_conservative_plans_a_late_small_job_without_the_long_queue_ahead():
    asked, settings = Asked(), {"SchedulerType": "sched/conservative"}
    sim = Simulation(cluster(2, 2), settings=settings, policies=[asked])
    _, _, *wide = submit_exact(sim, (2, 100), (1, 5), *[(4, 60)] * 20)
    pair, single = submit_exact(sim, (2, 10), (1, 20))
    assert pair.id in asked.jobs and not {job.id for job in wide} & set(asked.jobs)
    sim.run()
    assert (pair.start, single.start, wide[0].start) == (300, 900, 6000)


def test_a_node_count_may_be_a_minimum_on_the_small_nodes_alone():
    conf = "NodeName=a CPUs=8\nNodeName=b[1-2] CPUs=4\nPartitionName=p Nodes=ALL Default=YES"
    sim = Simulation(conf, settings={"SelectType": "select/ordered"})
    sim.submit("-w a -t 600", runtime=36000)
    sim.submit("-w b1 -t 10", runtime=600)
    assert sim.expected_start(sim.submit("-N 1 -n 8 -t 5")) == 600
