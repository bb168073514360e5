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
from support.page import unpacked
from support.whatif import CONF, busy_jobs, rota_json, write_site


def recorded(folder, jobs, conf=CONF):
    write_site(folder, jobs, conf)
    history = read_history(folder / "jobs.jsonl")
    run = Replay(history, site_for(history, SiteFiles(folder / "slurm.conf")))
    run.watchers.append(recorder := Recorder(run))
    run.run()
    return JobTable(run), recorder


def area(series, end=None):
    """Under a series that begins at 0."""
    size = None if end is None else end // series["step"]
    return np.dot(series["values"][:size], series["weights"][:size])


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
    data = unpacked(run_data(*recorded(tmp_path, jobs, conf)))
    summary = rota_json("replay", *write_site(tmp_path, jobs, conf))
    assert (data["counted"], summary["requeues"]) == ((0, 500), 1)
    held = area(data["replayed"]["held"]["cpu"], 500)
    assert held / 500 == pytest.approx(summary["utilization"], abs=0.005)


def test_the_charts_add_up_to_the_jobs(tmp_path):
    table, recorder = recorded(tmp_path, mixed_jobs(5))
    data = unpacked(run_data(table, recorder))
    waited = sum(job.start - job.submit for job in table.jobs)
    used = sum(job.cpus * (job.end - job.start) for job in table.jobs)
    curves = data["replayed"]
    assert area(curves["wait"]) == pytest.approx(waited) == sum(data["reasons"].values())
    assert area(curves["held"]["cpu"]) * 16 == pytest.approx(used, rel=0.001)
    depths = [sum(job.submit <= t < job.start for job in table.jobs) for t in range(table.now)]
    assert curves["queue"]["values"] == depths[: len(curves["queue"]["values"])]
    assert curves["deepest"] == (max(depths), depths.index(max(depths)))
    assert curves["started"][1] == sum(job.start - job.submit <= 60 for job in table.jobs) / 120


def test_each_stretch_of_a_wait_goes_to_its_reason(tmp_path):
    args = ["-n 8 -t 5", "-n 16 -t 5 -d afterok:1", "-n 8 -t 50"]
    jobs = [{"at": 0, "user": "ann", "args": a, "runtime": 300 if "50" in a else 100} for a in args]
    conf = CONF + "SchedulerType=sched/fcfs\n"
    data = unpacked(run_data(*recorded(tmp_path, jobs, conf)))
    assert dict(data["reasons"]) == {"Dependency": 100, "Resources": 200}


def test_fair_share_follows_usage(tmp_path):
    table, recorder = recorded(tmp_path, busy_jobs())
    data = unpacked(run_data(table, recorder))
    site = {"history": tmp_path / "jobs.jsonl", "conf": tmp_path / "slurm.conf"}
    listed = replay(**site, until=recorder.shares[-1][0]).shares()
    (row,) = (row for row in listed if (row["account"], row["user"]) == ("big", "ann"))
    use = data["accounts"]
    usage, factor = (np.reshape(use[key]["values"], (2, -1))[:, -1] for key in ("recent", "factor"))
    assert (use["names"], use["shares"]) == (["big", "small"], None)
    assert (usage[0], factor[0]) == pytest.approx((row["norm_usage"], row["fair_share"]), abs=0.001)
    assert factor[0] < factor[1]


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
        assert sum(unpacked(run_data(table, recorder))["replayed"]["wait"]["weights"]) == 2
