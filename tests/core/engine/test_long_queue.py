"""A pass costs what has changed, and the jobs that it steps over are none the worse for it."""

import pytest

from rota.api import Accounts, Limits, PluginError, Qos, Wait, hookimpl, never_reserves
from rota.testing import Simulation, cluster, simulation
from support.growth import work

CONF = """MaxArraySize=10000
AccountingStorageEnforce=limits
SelectTypeParameters=CR_CPU
NodeName=n[1-2] CPUs=4
PartitionName=main Nodes=n1 Default=YES
PartitionName=other Nodes=n2
"""
PREEMPTION = """PartitionName=urgent Nodes=ALL PriorityTier=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
"""


@pytest.fixture
def unchecked(monkeypatch):
    """The invariants are checked on every job at every step."""
    monkeypatch.setattr(simulation, "check_invariants", lambda engine: None)


def limited(jobs):
    qos = Qos(name="normal", limits=Limits(max_jobs_per_user=jobs))
    return Accounts(qos=[qos]).including([("ann", None), ("bob", None)])


@pytest.mark.usefixtures("unchecked")
@pytest.mark.parametrize("more", ["", PREEMPTION])
@pytest.mark.parametrize("limit", [2, 100])
def test_passes_cost_no_more_for_a_longer_array(limit, more):
    def work_beside(tasks):
        sim = Simulation(CONF + more, accounts=limited(limit))
        sim.submit(f"-a 1-{tasks} -t 5", runtime=100)
        sim.submit("-a 1-9 -t 5 -p other", user="bob", runtime=250)
        sim.advance(130)
        lines = work(sim.advance, 300)
        assert 8 < sum(job.start is not None for job in sim.jobs) < 40
        return lines

    assert work_beside(3000) < 1.1 * work_beside(300)


@pytest.mark.usefixtures("unchecked")
def test_tasks_that_a_pass_steps_over_get_their_reason():
    sim = Simulation(CONF, accounts=limited(2))
    sim.submit("-a 1-300 -t 5", runtime=100)
    sim.hold(late := sim.jobs[200])
    sim.advance(130)
    sim.release(late)
    sim.advance(130)
    reasons = {job.wait and job.wait.reason for job in sim.jobs if job.state == "PENDING"}
    assert reasons == {"QOSMaxJobsPerUserLimit"}


def test_a_job_behind_many_of_a_closed_partition_starts_on_the_tick():
    settings = {"SchedulerType": "sched/builtin", "SchedulerParameters": "default_queue_depth=5"}
    sim = Simulation(CONF, settings=settings)
    for minutes in range(20, 60):
        sim.submit(f"-n 4 -t {minutes}", runtime=600)
    sim.advance(1)
    last = sim.submit("-p other")
    sim.advance(100)
    assert last.start == 60


@pytest.mark.usefixtures("unchecked")
def test_a_long_queue_follows_a_job_that_overtakes_it():
    settings = {"PriorityType": "priority/multifactor", "PriorityMaxAge": "20"}
    sim = Simulation(cluster(1, 1), settings=settings | {"PriorityWeightAge": "1000"})
    sim.submit("-a 1-600", runtime=700)
    sim.advance(650)
    late = sim.submit("--nice=-100")
    sim.advance(2000)
    # It is behind at 700 and 1400, and ahead once it is as old as PriorityMaxAge allows.
    assert [job.start // 700 for job in (*sim.jobs[:3], late)] == [0, 1, 2, 3]


class OneEach:
    """One running job for each user."""

    def __init__(self, again=None):
        self.again, self.asked = again, []

    @hookimpl
    @never_reserves
    def rota_job_gate(self, job, usage):
        self.asked.append(job.id)
        held = usage.of_user(job.user)
        again = self.again and (lambda: self.again(held))
        return Wait("OneEach", alike=True, again=again) if held.jobs else None


def test_a_gate_that_never_reserves_is_not_asked_about_a_job_that_nobody_tries():
    gate = OneEach()
    sim = Simulation(cluster(1, 4), policies=[gate], settings={"SchedulerType": "sched/fcfs"})
    jobs = [sim.submit("-n 4", user=user) for user in ("ann", "bob", "cat")]
    assert set(gate.asked) == {jobs[0].id, jobs[1].id}


def two_wait_for_ann(gate):
    sim = Simulation(cluster(1, 4), policies=[gate], settings={"SchedulerType": "sched/fcfs"})
    sim.submit(runtime=100)
    waiting = sim.submit()
    sim.submit(user="bob", runtime=10)
    gate.asked.clear()
    sim.advance(20)
    return sim, waiting


def test_again_answers_for_the_gate_until_it_gives_none():
    gate = OneEach(lambda held: Wait("Still", alike=True) if held.jobs else None)
    sim, waiting = two_wait_for_ann(gate)
    assert (sim.why(waiting).reason, gate.asked) == ("Still", [])
    sim.run()
    assert (waiting.start, set(gate.asked)) == (100, {waiting.id})


def test_a_fault_in_again_is_its_plugins():
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        two_wait_for_ann(OneEach(lambda held: 1 / 0))
