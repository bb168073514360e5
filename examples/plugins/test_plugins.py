"""Each example as a short story. Run them with `pytest` in this folder."""

import json
import runpy
import threading
from pathlib import Path

import pytest

from rota.api import Caller, JobQuery, JobRecord, Refused, SubmissionDetails
from rota.testing import Simulation, accounts, cluster

HERE = Path(__file__).parent
HOUR = 3600
GPU_NODES = "NodeName=g[1-2] CPUs=8 RealMemory=16000 Gres=gpu:4\n"


def test_route():
    conf = cluster(nodes=1) + "PartitionName=short Nodes=n1 PriorityTier=2\n"
    sim = Simulation(conf, policies=[HERE / "route.py"])
    assert [sim.submit(o).partition for o in ("-t 30", "-t 31")] == ["short", "main"]
    with pytest.raises(Refused, match="give a time limit"):
        sim.submit()


def test_house_rules():
    conf = cluster() + "Licenses=matlab:2\nPartitionName=long Nodes=n1\n"
    sim = Simulation(conf, policies=[HERE / "house_rules.py"])
    job = sim.submit("--hold -t 5", submission=SubmissionDetails(script="matlab -batch fit"))
    assert job.spec.licenses == (("matlab", 1),)
    assert sim.told == ["your script runs matlab, so the job takes a licence"]
    with pytest.raises(Refused, match="ask an operator"):
        sim.modify(job, partition="long")
    sim.modify(job, caller=Caller("root", operator=True), partition="long")
    assert (job.partition, job.spec.licenses) == ("long", (("matlab", 1),))
    sim.submit()
    assert sim.told == ["with no time limit, the job cannot start in a gap"]


def test_gpu_cap():
    sim = Simulation(cluster(gpus=4), policies=[HERE / "gpu_cap.py"], settings={"GpusPerUser": 3})
    first, second = sim.submit("--gres=gpu:2", runtime=100), sim.submit("--gres=gpu:2")
    assert sim.why(second).reason == "GpuCap"
    assert sim.submit("--gres=gpu:2", user="bob").state == "RUNNING"
    sim.run()
    assert second.start == first.end == 100
    with pytest.raises(Refused, match="Too many GPUs"):
        sim.submit("--gres=gpu:4")


def test_deadline():
    settings = {"PriorityType": "priority/multifactor"}
    sim = Simulation(cluster(1, cpus=1), policies=[HERE / "deadline.py"], settings=settings)
    sim.submit(runtime=HOUR)
    relaxed, urgent = sim.submit("-t 60"), sim.submit("-t 60 --deadline=now+3hours")
    sim.run()
    assert urgent.start == HOUR < relaxed.start


def test_usual_share():
    sim = Simulation(policies=[HERE / "usual_share.py"])
    sim.submit("-t 60", runtime=HOUR // 4)
    sim.run()
    job = sim.submit("-t 240", runtime=3 * HOUR)
    assert job.estimate == HOUR
    sim.advance(HOUR + 60)
    assert job.estimate == 2 * HOUR


def test_cheap_hours():
    sim = Simulation(policies=[HERE.parent / "rota-cheap-hours/rota_cheap_hours.py"])
    sim.advance(6 * HOUR - 1)
    in_time = sim.submit("--comment=flexible")
    sim.advance(1)
    late = sim.submit("--comment=flexible")
    sim.run()
    assert (in_time.start, late.start) == (6 * HOUR - 1, 22 * HOUR)


def test_gpu_nodes():
    sim = Simulation(cluster(nodes=1) + GPU_NODES, policies=[HERE / "gpu_nodes.py"])
    sim.submit("-c 8")
    assert sim.submit("-c 1").state == "PENDING"
    sim.submit("-w g2 --gres=gpu:1")
    sim.submit("-w g1 -c 4 --gres=gpu:1")
    sim.submit("-w g2 --gres=gpu:1")
    assert sim.nodes(sim.submit("--gres=gpu:1")) == ["g2"]


@pytest.mark.parametrize(("algorithm", "first"), [("classic", "ann"), ("dominant", "bob")])
def test_dominant_share(algorithm, first):
    """ann holds all of the GPUs with one CPU, and bob half of the CPUs."""
    settings = {"PriorityType": "priority/multifactor", "PriorityWeightFairshare": 10000}
    sim = Simulation(
        cluster(nodes=1, gpus=4),
        policies=[HERE / "dominant_share.py"],
        settings=settings | {"FairShareType": f"fairshare/{algorithm}"},
        accounts=accounts({"lab": {"ann": 1, "bob": 1}}),
    )
    sim.submit("--gres=gpu:4", user="ann", runtime=HOUR)
    sim.submit("-c 4", user="bob", runtime=HOUR)
    sim.advance(HOUR // 2)
    waiting = [sim.submit("-c 8", user=user) for user in ("ann", "bob")]
    assert max(waiting, key=sim.priority).user == first


def test_balanced():
    sim = Simulation(policies=[HERE / "balanced.py"], settings={"SelectType": "select/balanced"})
    sim.submit("-w n1 -c 5 --mem=1000")
    sim.submit("-w n2 -c 1 --mem=8000")
    assert sim.nodes(sim.submit("-c 1 --mem=7000")) == ["n1"]
    assert sim.nodes(sim.submit("-c 2 --mem=500")) == ["n2"]


def test_jsonl_storage_recovers_from_half_a_line(tmp_path):
    store = runpy.run_path(str(HERE / "jsonl_storage.py"))["JsonlStore"](tmp_path)
    jobs = [JobRecord(id=str(n), number=n, user="ann", state="PENDING", submit=0) for n in (1, 2)]
    store.write(jobs[:1])
    with (tmp_path / "jobs.jsonl").open("a") as file:
        file.write('{"format": 1, "val')
    assert store.jobs(JobQuery()) == jobs[:1]
    store.write(jobs[1:])
    lines = (tmp_path / "jobs.jsonl").read_text().splitlines()
    assert [json.loads(line)["value"]["id"] for line in lines] == ["1", "2"]


@pytest.mark.parametrize(("replay", "told"), [(False, [1, 3]), (True, [])])
def test_notify(replay, told, capfd):
    before = set(threading.enumerate())
    sim = Simulation(
        policies=[HERE / "notify.py"], settings={"NotifyProgram": "echo"}, replay=replay
    )
    for pause in (100, HOUR, 100):
        sim.submit("-t 1", runtime=999)
        sim.advance(pause)
        sim.restart()
    sim.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()
    lines = sorted(capfd.readouterr().out.splitlines())
    assert lines == [f"ann job {job} ended as TIMEOUT" for job in told]


def test_idle_gpus():
    """A simulation takes no samples, so the test hands them to the hook."""
    sim, told = Simulation(cluster(gpus=1), policies=[HERE / "idle_gpus.py"]), []
    job = sim.submit("--gres=gpu:1", runtime=9 * HOUR)
    policy = runpy.run_path(str(HERE / "idle_gpus.py"))["IdleGpus"](sim.site)

    def ended_within(minutes, used):
        for _ in range(minutes):
            sim.advance(60)
            if policy.rota_job_usage(job, used, sim.now, told.append):
                return True
        return False

    idle, busy = {"gres/gpuutil": 0}, {"gres/gpuutil": 80}
    assert not ended_within(30, idle) and not told
    assert not ended_within(30, idle) and len(told) == 1
    assert not ended_within(1, busy) and not ended_within(50, idle) and len(told) == 2
    assert not ended_within(90, {"cpu": 1})  # what it did meanwhile is not known
    assert not ended_within(60, idle) and ended_within(1, idle)


def test_scratch():
    sim = Simulation(policies=[HERE / "scratch.py"], settings={"ScratchSize": "10G"})
    first, second, small = (sim.submit(f"--scratch={size}") for size in ("8G", "8G", "2G"))
    assert sim.why(second).reason == "Scratch"
    assert sim.environment(small) == {"SCRATCH": f"/scratch/{small.id}"}
    sim.run()
    assert second.start == first.end
    with pytest.raises(Refused, match="Too much scratch"):
        sim.submit("--scratch=11G")
