"""A GPU is handed out whole or in shards, and a job's shards lie on one GPU."""

import random
from collections import Counter

import pytest

from rota.engine import Engine
from rota.model.shards import WHOLE, gpus_of
from rota.runtime import assemble
from rota.testing import Simulation
from rota_slurm.conf import parse_config
from support.select import Bench

NODE = "SelectTypeParameters=CR_CPU\nNodeName=n1 CPUs=32 Gres=gpu:a:2,shard:8"


def test_a_gpu_with_a_shard_in_use_is_not_given_whole():
    bench = Bench(NODE)
    small = bench.submit("--gres=shard:1")
    both = bench.submit("--gres=gpu:2")
    assert both.state == "PENDING"
    bench.end(small)
    assert both.state == "RUNNING"
    assert bench.why("--gres=shard:1").reason == "Resources"


def test_a_job_that_shares_a_whole_node_gets_the_free_gpus_and_their_shards():
    node = NODE.replace("gpu:a:2,shard:8", "gpu:a:3,shard:12")
    bench = Bench(f"{node}\nPartitionName=p Nodes=ALL Default=YES OverSubscribe=FORCE:3")
    bench.submit("--gres=shard:1")
    whole = bench.submit("--exclusive").placement
    assert (whole.gres, whole.devices) == (({"gpu:a": 2, "shard": 8},), ({1: WHOLE, 2: WHOLE},))
    assert bench.submit("--gres=shard:3").state == "RUNNING"


def test_shards_fill_one_gpu_and_leave_the_other_whole():
    bench = Bench(NODE)
    held = [bench.submit(f"--gres={gres}").placement for gres in ("shard:1", "shard:3", "gpu:1")]
    assert [placement.devices for placement in held] == [({0: 1},), ({0: 3},), ({1: WHOLE},)]


def test_free_shards_on_two_gpus_are_not_enough_also_after_a_restart():
    bench = Bench(NODE)
    first, _ = bench.submit("--gres=shard:3"), bench.submit("--gres=shard:3")
    assert bench.why("--gres=shard:2").reason == "Resources"
    bench.end(first)
    bench.restart()
    assert bench.submit("--gres=shard:1").placement.devices == ({1: 1},)


@pytest.mark.parametrize(
    ("running", "waits", "starts"),
    [
        ("gpu:2", "shard:1", ""),
        ("shard:1", "gpu:2", "gpu:1"),
        ("shard:3 gpu:1", "shard:2", "shard:1"),
    ],
)
def test_jobs_that_were_saved_without_devices_still_hold_their_gpus(running, waits, starts):
    bench = Bench(NODE)
    for gres in running.split():
        bench.submit(f"--gres={gres}")
    old, bench.engine = bench.engine, Engine(assemble(bench.site))
    saved = [old.save_job(job) for job in old.jobs.values()]
    for job in saved:
        del job["placement"]["devices"]
    bench.engine.restore(old.save(bench.now), saved, bench.now)
    assert bench.why(f"--gres={waits}").reason == "Resources"
    assert bench.submit(f"--gres={starts or 'none'}").state == "RUNNING"


def test_more_shards_than_one_gpu_has_are_refused():
    assert "5 shard of one GPU asked for" in Bench(NODE).refusal("--gres=shard:5")


def test_a_count_of_gpus_goes_to_the_nodes_that_have_them_whole():
    bench = Bench(NODE.replace("n1", "n[1-2]"))
    bench.submit("-w n1 --gres=shard:1")
    assert bench.submit("--gpus=3").placement.gres == ({"gpu:a": 1}, {"gpu:a": 2})


@pytest.mark.parametrize(
    ("gres", "gres_conf", "shards"),
    [
        ("gpu:3,shard:8", "", [3, 3, 2]),
        ("gpu:2,mps:200", "", [100, 100]),
        ("gpu:a:1,gpu:b:2,shard:b:8", "", [0, 4, 4]),
        ("gpu:2,shard:8", "Name=shard Count=8 File=/dev/nvidia1", [0, 8]),
        (
            "gpu:2,shard:8",
            "Name=gpu File=/dev/nvidia[2-3]\nName=shard Count=2 File=/dev/nvidia3\n"
            "Name=shard Count=6 File=/dev/nvidia2",
            [6, 2],
        ),
    ],
)
def test_where_the_shards_are(gres, gres_conf, shards):
    config = parse_config(f"NodeName=n1 Gres={gres}", companions={"gres.conf": gres_conf})
    assert [gpu.shards for gpu in gpus_of(config.cluster.nodes[0])] == shards


@pytest.mark.parametrize("scheduler", ["backfill", "conservative", "easy", "builtin"])
@pytest.mark.parametrize("sharing", ["NO", "FORCE:2", "FORCE:3"])
@pytest.mark.parametrize("seed", range(4))
def test_no_gpu_is_ever_overcommitted(scheduler, seed, sharing):
    conf = NODE.replace("n1", "n[1-2]")
    conf += f"\nPartitionName=p Nodes=ALL Default=YES OverSubscribe={sharing}"
    sim = Simulation(conf, settings={"SchedulerType": f"sched/{scheduler}"})
    rng = random.Random(seed)
    asks = [f"--gres=shard:{n}" for n in (1, 1, 2, 3, 4)] + ["--gres=gpu:1", "-G3", "--exclusive"]
    for turn in range(160):
        if turn < 40:
            sim.submit(f"{rng.choice(asks)} -t {rng.randint(2, 4)}", runtime=rng.randint(10, 120))
        sim.advance(5 if turn < 40 else 40)
        used = Counter()
        for job in sim.jobs:
            if job.state == "RUNNING":
                if sharing != "NO" and not (job.shape.gres or job.placement.gres):
                    continue  # It shares a whole node whose GPUs are all in use.
                assert all(job.placement.devices)
                for node, held in zip(job.placement.nodes, job.placement.devices, strict=True):
                    used.update({(node, gpu): min(count, 4) for gpu, count in held.items()})
        assert max(used.values(), default=0) <= 4
    assert {job.state for job in sim.jobs} == {"COMPLETED"}
