"""The period and the work that a replay's utilisation counts."""

import pytest

from rota_replay import replay
from rota_replay.display import summary_lines
from support.sacct import row, table
from support.whatif import rota_json, write_site

CONF = """\
SchedulerType=sched/fcfs
NodeName=n1 CPUs=8 RealMemory=64000
PartitionName=batch Nodes=ALL Default=YES
"""


def summary_of(tmp_path, *jobs):
    lines = [{"at": at, "user": "ann", "args": args, "runtime": run} for at, args, run in jobs]
    return rota_json("replay", *write_site(tmp_path, lines, CONF))


def test_the_drain_after_the_last_submission_does_not_count(tmp_path):
    summary = summary_of(tmp_path, (0, "-n 8", 960), (1000, "-n 1", 50_000))
    assert summary["utilization"] == 0.96
    assert (summary["last_submit"], summary["last_end"]) == (1000, 51_000)
    assert summary["recorded_utilization"] is None


def test_jobs_that_all_come_at_once_count_until_the_last_ends(tmp_path):
    assert summary_of(tmp_path, (0, "-n 8", 100), (0, "-n 4", 100))["utilization"] == 0.75


def test_the_recorded_figure_is_over_the_same_period(tmp_path):
    timeout = row(1, 0, 500, 7220, State="TIMEOUT")
    (tmp_path / "jobs.txt").write_text(table([timeout, row(2, 1000, 1000, 7000)]))
    (tmp_path / "slurm.conf").write_text(CONF)
    summary = replay(tmp_path / "jobs.txt", conf=tmp_path / "slurm.conf", timezone="UTC").summary
    assert (summary["utilization"], summary["recorded_utilization"]) == pytest.approx((0.5, 0.25))
    assert summary["lost_cpu_hours"] == 0
    said = "50.0% of the CPUs over 16.7 min, up to the last submission (recorded: 25.0%)"
    assert f"Utilisation    {said}" in summary_lines(summary)


def test_nor_do_the_days_before_an_export_begins(tmp_path):
    """sacct lists a job that ran into its period, and none of the others of that time."""
    day = 86400
    old = row(1, run=day + 1001, Timelimit="2-00:00:00")
    rows = [row(2 + n, day + 1000 * n, day + 1000 * n, 1000) for n in range(25)]
    (tmp_path / "jobs.txt").write_text(table([old, *rows]))
    (tmp_path / "slurm.conf").write_text(CONF)
    site = (tmp_path / "jobs.txt", "-f", tmp_path / "slurm.conf", "--timezone", "UTC")
    summary = rota_json("replay", *site)
    assert summary["utilization_period"][0] - summary["first_submit"] == day + 999
    compared = rota_json("compare", *site, "--with", "PriorityWeightAge=1", "--repeats", 1)
    assert compared["sides"][0]["overall"]["utilization"]["value"] == summary["utilization"]
    assert summary["utilization"] == (23_001 + 2) * 4 / (23_001 * 8)


def test_a_cpu_that_two_jobs_share_counts_once(tmp_path):
    lines = [(0, "-n 8", 300), (100, "-n 6", 500), (1000, "-n 1", 1)]
    jobs = [{"at": at, "user": "ann", "args": args, "runtime": run} for at, args, run in lines]
    conf = f"SelectTypeParameters=CR_CPU\n{CONF.strip()} OverSubscribe=FORCE:2\n"
    summary = rota_json("replay", *write_site(tmp_path, jobs, conf))
    assert summary["utilization"] == (8 * 300 + 6 * 300) / 8000


def test_gpus_and_memory_are_counted_beside_cpus(tmp_path):
    conf = CONF.replace("64000", "65536 Gres=gpu:a100:4") + "GresTypes=gpu\n"
    jobs = [
        ("ann", "-n 2 --gpus=3 --mem=16G"),
        ("bob", "-n 2 --gpus=2 --mem=32G"),
        ("cy", "--mem=1G"),
    ]
    lines = [{"at": 0, "user": user, "args": args, "runtime": 3600} for user, args in jobs]
    site = write_site(tmp_path, lines, conf)
    summary = rota_json("replay", *site)
    assert (summary["gpu_utilization"], summary["memory_utilization"]) == (5 / 8, 49 / 128)
    assert (summary["held_gpu_hours"], summary["mean_gpu_wait"]) == (5, 1800)
    assert "62.5% of the GPUs and 38.3% of the memory" in "".join(summary_lines(summary))
    compared = rota_json("compare", *site, "--with", "nodes=+1", "--repeats", "1", "--workers", "1")
    bob = compared["sides"][0]["by_user"]["bob"]
    assert (bob["held_gpu_hours"]["value"], bob["held_gb_hours"]["value"]) == (2, 32)


def test_a_cluster_without_gpus_has_no_figure_for_them(tmp_path):
    summary = summary_of(tmp_path, (0, "-n 8", 100))
    assert (summary["gpu_utilization"], summary["mean_gpu_wait"]) == (None, None)
