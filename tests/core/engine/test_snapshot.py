"""Taking over saved state."""

import json
from contextlib import closing
from itertools import count

from rota.engine.events import Cancel, Hold, Modify, Submit
from rota.runtime import Engine, assemble
from rota.testing import Simulation, cluster
from rota_live.stored.journal import Journal
from rota_slurm.sbatch import parse_request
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
    saved = old.engine.save(0), [*old.engine.save_jobs(jobs, as_json=False)]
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


def many_shapes():
    """A controller's engine that has just taken over 350 shapes, of two jobs each."""
    conf = "NodeName=n1 CPUs=4 RealMemory=1000\nSelectTypeParameters=CR_CPU_Memory"
    old, new = Bench(conf), Bench(conf)
    jobs = [old.submit(f"--hold --mem={1000 - n // 2}") for n in range(700)]
    new.engine = Engine(assemble(new.site), journalled=True)
    new.engine.restore(old.engine.save(0), old.engine.save_jobs(jobs), 0)
    return new


def steps_to_settle(engine):
    for steps in count():
        if not engine.settling:
            return steps
        engine.step(0)
        engine.committed()


def test_a_job_that_changes_before_its_shape_is_met_does_not_speak_for_its_like():
    new = many_shapes()
    changed, like = new.engine.jobs[401], new.engine.jobs[402]
    new.engine.handle(Modify(changed.id, changed.spec.replace(memory=5, tasks=3)), 0)
    steps_to_settle(new.engine)
    assert new.engine.explain(like).alone.memory == (800,)


def test_new_users_in_a_row_hold_up_starts_no_longer_than_one():
    new = many_shapes()
    steps_to_settle(new.engine)
    for _ in range(10):
        new.engine.update_associations(assemble(new.site), 0)
    assert steps_to_settle(new.engine) == 3


def test_like_tasks_are_saved_as_one_and_come_back_as_they_were(tmp_path):
    conf = "NodeName=n[1-2] CPUs=2\nPartitionName=a Nodes=n1\nPartitionName=b Nodes=n2"
    old = Bench(conf)
    tasks = old.send(Submit(parse_request("-p a,b -a 3-90:3", user="ann", now=0)))
    odd = 'x","array_task":7,{'
    old.send(Submit(parse_request("-p b -a 0-20%2", user="bob", now=0).replace(comment=odd)))
    old.send(Hold(tasks[9].id, "user"))
    old.send(Cancel(tasks[15].id))
    jobs = list(old.engine.jobs.values())
    with closing(Journal(tmp_path / "journal.db")) as journal:
        journal.batch.add_jobs(old.engine.save_jobs(jobs))
        journal.commit()
        one_by_one = [saved for _, saved in journal.rows("jobs")]
        grouped = list(journal.jobs())
    assert one_by_one == sorted(map(old.engine.save_job, jobs), key=lambda saved: saved["id"])
    assert len(grouped) < len(jobs) / 3

    def outcome(saved):
        # Each task now has a row that can never run.
        new = Bench(conf.replace("Nodes=n1", "Nodes=n1 MinNodes=2"))
        new.engine.restore(old.engine.save(0), saved, 0)
        seen = [[(job.label, job.id, job.held) for job in new.engine.jobs.values()]]
        while running := list(new.engine.running):
            seen.append([(job.label, job.partition) for job in running])
            new.end(running[0])
        return seen

    assert len(outcome(one_by_one)) == len(jobs)
    assert outcome(grouped) == outcome(one_by_one)
    assert outcome(old.engine.save_jobs(jobs, as_json=False)) == outcome(one_by_one)
