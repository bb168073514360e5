"""What a report's charts are drawn from."""

import random

import numpy as np
import pytest

from rota_replay import replay
from rota_replay.page.layout import rectangles
from rota_replay.page.recorder import Recorder
from rota_replay.page.run_data import run_data
from rota_replay.readers import read_history
from rota_replay.run import Replay, site_for
from rota_replay.table import JobTable
from rota_slurm.options import SiteFiles
from support.whatif import CONF, busy_jobs, rota_json, write_site


def recorded(folder, jobs, conf=CONF):
    write_site(folder, jobs, conf)
    history = read_history(folder / "jobs.jsonl")
    run = Replay(history, site_for(history, SiteFiles(folder / "slurm.conf")))
    run.watchers.append(recorder := Recorder(run))
    run.run()
    return JobTable(run), recorder


def mixed_jobs(seed, count=120):
    rng = random.Random(seed)
    return [
        {
            "at": 40 * n,
            "user": rng.choice(["ann", "bob"]),
            "args": f"-n {rng.choice([1, 1, 2, 3, 5, 8])} -t 30",
            "runtime": rng.randrange(600),
        }
        for n in range(count)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_boxes_cover_each_jobs_cpus_on_its_nodes_and_never_overlap(tmp_path, seed):
    table, _ = recorded(tmp_path, mixed_jobs(seed))
    picture = np.zeros((16, table.now), int)
    drawn = np.zeros((len(table.jobs), 16), int)
    for row, low, height in rectangles(table, [4] * 4).T:
        picture[low : low + height, table.start[row] : table.end[row]] += 1
        drawn[row, low : low + height] += 1
    assert picture.max() == 1
    for job, cpus in zip(table.jobs, drawn.reshape(-1, 4, 4).sum(axis=2).tolist(), strict=True):
        given = dict(zip(job.placement.nodes, job.placement.cpus, strict=True))
        assert job.end == job.start or {n: c for n, c in enumerate(cpus) if c} == given


def test_the_chart_of_utilisation_counts_what_the_figure_does(tmp_path):
    conf = CONF + "PartitionName=high Nodes=ALL PriorityTier=5\n"
    conf += "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n"
    lines = [(0, "-n 16 -t 60", 400), (100, "-n 16 -p high", 100), (500, "-n 1 -t 60", 1)]
    jobs = [{"at": at, "user": "ann", "args": args, "runtime": run} for at, args, run in lines]
    data = run_data(*recorded(tmp_path, jobs, conf))
    summary = rota_json("replay", *write_site(tmp_path, jobs, conf))
    assert (data["counted"], summary["requeues"]) == ([0, 500], 1)
    slices = round(500 / data["span"] * len(data["utilization"]))
    assert np.mean(data["utilization"][:slices]) == pytest.approx(summary["utilization"], abs=0.005)


def test_the_charts_add_up_to_the_jobs(tmp_path):
    table, recorder = recorded(tmp_path, mixed_jobs(5))
    data = run_data(table, recorder)
    waited = sum(job.start - job.submit for job in table.jobs)
    used = sum(job.cpus * (job.end - job.start) for job in table.jobs)
    assert np.mean(data["queue"]) * data["span"] == pytest.approx(waited, rel=0.001)
    assert np.mean(data["utilization"]) * data["span"] * 16 == pytest.approx(used, rel=0.001)
    assert (sum(dict(data["reasons"]).values()), sum(data["waits"])) == (waited, 120)


def test_each_stretch_of_a_wait_goes_to_its_reason(tmp_path):
    args = ["-n 8 -t 5", "-n 16 -t 5 -d afterok:1", "-n 8 -t 50"]
    jobs = [{"at": 0, "user": "ann", "args": a, "runtime": 300 if "50" in a else 100} for a in args]
    conf = CONF + "SchedulerType=sched/fcfs\n"
    data = run_data(*recorded(tmp_path, jobs, conf))
    assert dict(data["reasons"]) == {"Dependency": 100, "Resources": 200}


def test_fair_share_follows_usage(tmp_path):
    table, recorder = recorded(tmp_path, busy_jobs())
    data = run_data(table, recorder)
    site = {"history": tmp_path / "jobs.jsonl", "conf": tmp_path / "slurm.conf"}
    listed = replay(**site, until=table.first + data["fairShare"]["times"][-1]).shares()
    (row,) = (row for row in listed if (row["account"], row["user"]) == ("big", "ann"))
    big, small = data["fairShare"]["accounts"]
    assert (big["name"], big["share"]) == ("big", 0.5)
    assert big["usage"][-1] == pytest.approx(row["norm_usage"], abs=0.0001)
    assert big["factor"][-1] == pytest.approx(row["fair_share"], abs=0.0001)
    assert big["factor"][-1] < small["factor"][-1]


def test_writing_a_report_changes_no_result(tmp_path):
    args = ("replay", *write_site(tmp_path, mixed_jobs(7)), "--set", "PriorityWeightFairshare=900")
    assert rota_json(*args, "--report", tmp_path / "r.html") == rota_json(*args)


def test_requeued_and_suspended_jobs_are_drawn(tmp_path):
    for mode, boxes in (("REQUEUE", 3), ("SUSPEND,GANG", 2)):
        conf = f"{CONF}PreemptType=preempt/partition_prio\nPreemptMode={mode}\n"
        conf += "PartitionName=urgent Nodes=ALL PriorityTier=9\n"
        jobs = [
            {"at": at, "user": "ann", "args": f"-p {partition} -n 16 -t 30", "runtime": 600}
            for at, partition in ((0, "main"), (100, "urgent"))
        ]
        table, recorder = recorded(tmp_path, jobs, conf)
        assert rectangles(table, [4] * 4).shape == (3, boxes)
        assert sum(run_data(table, recorder)["waits"]) == 2
