"""Taking over saved state."""

import json

from rota.runtime import Engine, assemble
from rota.testing import Simulation, cluster
from support.select import Bench


def test_jobs_outlive_a_configuration_that_no_longer_suits_them():
    old = Simulation(cluster(2, 4) + "PartitionName=gone Nodes=n2")
    running, waiting = old.submit("-p gone -n 4"), old.submit("-p gone")
    engine, new = old._engine, Simulation(cluster(3, 4))._engine
    saved = json.loads(json.dumps([engine.save(0), list(map(engine.save_job, old.jobs))]))
    new.restore(*saved, 5)
    new.step(5)
    assert list(new.free.cpus) == [4, 0, 4]
    assert new.jobs[running.id].state == "RUNNING"
    assert "there is no 'gone'" in new.wait_of(new.jobs[waiting.id]).detail


def test_a_delay_after_a_start_outlives_a_restart(sim):
    first = sim.submit("--begin=now+1000", runtime=10)
    second = sim.submit(f"-d after:{first.id}+5")
    sim.advance(1100)
    sim.restart()
    sim.run()
    assert second.start == 1300


def test_a_controller_meets_many_shapes_over_several_steps_and_schedules_the_same():
    old = Bench("NodeName=n[1-2] CPUs=4 RealMemory=1000\nSelectTypeParameters=CR_CPU_Memory")
    blocker = old.submit("-N2 --exclusive")
    jobs = [old.submit(f"--mem={1000 - n}") for n in range(350)]
    saved = old.engine.save(0), [old.engine.save_job(job, as_json=False) for job in jobs]
    assert blocker.state == "RUNNING"
    smaller = Bench("NodeName=n[1-2] CPUs=4 RealMemory=700\nSelectTypeParameters=CR_CPU_Memory")

    def outcome(journalled):
        engine, idle_steps = Engine(assemble(smaller.site), journalled=journalled), 0
        engine.restore(*saved, 0)
        while engine.settling:
            assert not engine.running
            engine.step(0)
            engine.committed()
            idle_steps += 1
        engine.step(0)
        unfit = [job.id for job in engine.jobs.values() if engine.never_runnable(job)]
        return idle_steps, unfit, [job.id for job in engine.running]

    unfit, started = [job.id for job in jobs[:300]], [job.id for job in jobs[300:302]]
    assert outcome(journalled=False) == (0, unfit, started)
    assert outcome(journalled=True) == (3, unfit, started)
