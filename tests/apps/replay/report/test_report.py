"""`rota report` on exports whose figures can be worked out by hand."""

import json
import re
from pathlib import Path

import pytest

from support.whatif import refusal, rota, rota_json, write_site

CONF = """\
GresTypes=gpu
AccountingStorageTRES=gres/gpu
NodeName=c1 CPUs=8 RealMemory=32768
NodeName=g1 CPUs=8 RealMemory=32768 Gres=gpu:2
PartitionName=cpu Nodes=c1 Default=YES
PartitionName=gpu Nodes=g1 TRESBillingWeights=CPU=0.5,Mem=0.25G,GRES/gpu=10
"""
DUMP = "Cluster - 'c'\n" + "".join(
    f"Parent - 'root'\nAccount - '{account}':Fairshare={n}\nParent - '{account}'\nUser - '{user}'\n"
    for account, n, user in (("lab", 6, "ann"), ("ml", 3, "bob"), ("idle", 1, "cat"))
)
HEADER = (
    "JobID|User|Account|Partition|Submit|Start|Elapsed|Timelimit|State|AllocTRES|NodeList|"
    "NTasks|TotalCPU|MaxRSS|TRESUsageInTot\n"
)
JOBS = """\
1|ann|lab|cpu|{0}00:00|{0}00:00|04:00:00|08:00:00|COMPLETED|cpu=2,mem=32G,node=1|c1||02:00:00||
1.batch||lab||{0}00:00|{0}00:00|04:00:00||COMPLETED|cpu=2,mem=32G,node=1|c1|1|00:00.010|1024K|
1.0||lab||{0}00:00|{0}00:00|01:00:00||COMPLETED|cpu=2,mem=32G,node=1|c1|2|02:00:00|4G|
2|ann|lab|cpu|{0}01:00|{0}04:00|01:00:00|01:00:00|TIMEOUT|cpu=2,mem=4G,node=1|c1||00:00:00||
3|bob|ml|gpu|{0}00:00|{0}00:00|02:00:00|20:00:00|COMPLETED|{1}=2,billing=23|g1||04:00:00||
3.0||ml||{0}00:00|{0}00:00|02:00:00||COMPLETED|{1}=1|g1|1|02:00:00|1G|{2}=40,gres/gpumem=6G
3.1||ml||{0}00:00|{0}00:00|02:00:00||COMPLETED|{1}=1|g1|1|02:00:00|1G|{2}=10,gres/gpumem=2G
4|bob|ml|gpu|{0}01:00|{0}03:00|01:00:00|20:00:00|RUNNING|{1}=1,billing=13|g1||00:00:00||
""".format("2024-06-30T", "cpu=2,mem=8G,node=1,gres/gpu", "cpu=02:00:00,mem=1G,gres/gpuutil")
JOBS = re.sub(r"(T\d\d:\d\d)", r"\1:00", JOBS)
SITE = ("h.txt", "-f", "slurm.conf", "--accounts", "a.cfg", "--timezone", "UTC")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (("h.txt", HEADER + JOBS), ("slurm.conf", CONF), ("a.cfg", DUMP)):
        Path(name).write_text(text)


def report(*args):
    return rota_json("report", *args)


def of(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def only(*columns):
    """Leave these columns in the export."""
    rows = [line.split("|") for line in (HEADER + JOBS).splitlines()]
    kept = [rows[0].index(name) for name in columns]
    Path("h.txt").write_text("".join("|".join(row[n] for n in kept) + "\n" for row in rows))


def test_hours_bills_and_shares_by_account():
    found = report(*SITE)
    keys = ("account", "jobs", "cpu_hours", "gpu_hours", "memory_gb_hours", "billing_hours")
    assert of(found["accounts"], *keys) == [
        ("ml", 2, 6, 5, 24, 59),
        ("lab", 2, 10, 0, 132, 10),
        ("idle", 0, 0, 0, 0, 0),
    ]
    assert [row["share"] for row in found["accounts"]] == pytest.approx([0.3, 0.6, 0.1])
    assert [row["use"] for row in found["accounts"]] == pytest.approx([59 / 69, 10 / 69, 0])
    assert found["utilization"] == pytest.approx({"cpu": 0.2, "gpu": 0.5, "mem": 156 / 320})
    assert (found["lacking"], found["notices"]) == ({}, [])
    assert (
        "Furthest above its share is ml, with 86% of the use and 30%"
        in rota("report", *SITE).stdout
    )


def test_bills_follow_the_weights_given_and_otherwise_the_record():
    dearer = report(*SITE, "--set", "Partition.gpu.TRESBillingWeights=GRES/gpu=100")
    assert dearer["accounts"][0]["billing_hours"] == 500
    assert "another billing for 2 jobs" in dearer["notices"][0]
    assert report(*SITE, "--set", "PriorityFlags=MAX_TRES")["accounts"][0]["billing_hours"] == 50
    assert report("h.txt")["accounts"][0]["billing_hours"] == 59


def test_a_job_that_named_several_partitions_is_billed_where_it_ran():
    header = "JobID|Partition|Submit|Elapsed|AllocTRES|SubmitLine\n"
    job = "1|gpu|2024-06-30T00:00:00|01:00:00|cpu=4,node=1|sbatch -p cpu,gpu a.sh\n"
    Path("h.txt").write_text(header + job)
    assert report("h.txt", "-f", "slurm.conf")["billing_hours"] == 2


def test_a_short_busy_step_does_not_hide_an_idle_gpu():
    short = re.sub(r"(?m)^(3\.0.*?)\|02:00:00\|\|", r"\1|00:30:00||", JOBS)
    Path("h.txt").write_text(HEADER + short)
    assert report(*SITE)["users"][0]["gpu"]["efficiency"] == pytest.approx((0.4 / 4 + 0.1) / 2)


def test_use_is_measured_from_the_steps_of_finished_jobs():
    found = report(*SITE)
    bob, ann = found["users"]
    assert ann["cpu"] == {"held_hours": 8, "idle_hours": 6, "efficiency": 0.25}
    assert ann["mem"]["efficiency"] == 0.25 and ann["gpu"] is None
    # His two steps ran side by side.
    assert bob["gpu"] == {"held_hours": 4, "idle_hours": 3, "efficiency": 0.25}
    assert (bob["mem"]["efficiency"], bob["gpu_memory_gb"], bob["cpu"]["efficiency"]) == (
        0.25,
        4,
        1,
    )
    assert found["requests"]["time"] == {
        "jobs": 3,
        "requested_hours": pytest.approx(29),
        "used_hours": pytest.approx(7),
        "median_part": 0.5,
        "jobs_by_part": [0, 1, 0, 1, 1],
        "timeouts": 1,
    }


def test_a_sorted_or_repeated_export_and_other_columns_of_use_give_the_same():
    expected = report(*SITE)["users"]
    for text in (
        HEADER + "".join(sorted(JOBS.splitlines(keepends=True))),
        HEADER + JOBS + JOBS,
        HEADER + JOBS.replace("|c1|2|", "|c1|2.00E+00|"),
        HEADER.replace("InTot", "InAve") + JOBS,
        HEADER.replace("InTot", "InMax") + JOBS.replace("|4G|", f"|{4 * 2**30}|"),
    ):
        Path("h.txt").write_text(text)
        assert report(*SITE)["users"] == expected


def test_what_was_short_is_judged_on_each_partitions_nodes():
    cpu, gpu = report(*SITE)["shortage"]
    assert of([cpu, gpu], "partition", "jobs", "wait_hours") == [("cpu", 1, 3), ("gpu", 1, 2)]
    assert cpu["short_hours"] == {"cpu": 0, "gpu": 0, "mem": 3, "none": 0}
    assert gpu["short_hours"] == {"cpu": 0, "gpu": 1, "mem": 0, "none": 1}
    uncounted = report(*SITE, "--set", "SelectTypeParameters=CR_Core")
    assert uncounted["shortage"][0]["short_hours"] == {"cpu": 0, "gpu": 0, "none": 3}


def test_waiting_for_nodes_that_are_away_is_no_shortage():
    spell = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason\nc|g1|{0}02:00:00|{0}03:00:00|DOWN|x\n"
    Path("events.txt").write_text(spell.format("2024-06-30T"))
    _, gpu = report(*SITE, "--events", "events.txt")["shortage"]
    assert gpu["short_hours"] == {"cpu": 0, "gpu": 1, "mem": 0, "away": 1, "none": 0}


def test_periods_that_adjoin_add_up_to_the_whole():
    cut = "2024-06-30T01:30"
    early, late = report(*SITE, "--until", cut), report(*SITE, "--since", cut)
    assert (early["jobs"], early["cpu_hours"], early["gpu_hours"]) == (2, 6, 3)
    assert (late["jobs"], late["cpu_hours"], late["gpu_hours"]) == (4, 10, 2)
    waits = [sum(row["wait_hours"] for row in part["shortage"]) for part in (early, late)]
    assert waits == [1, 4] and early["requests"]["time"] is None
    month = report(*SITE, "--since", "2024-06-30", "--until", "2024-07-31")
    assert month["utilization"]["gpu"] == 0.5 and "ends at 2024-06-30T05:00" in month["notices"][0]
    assert "no job in this period" in refusal("report", *SITE, "--since", "2024-07-01")
    assert "not after --since" in refusal("report", *SITE, "--since", cut, "--until", cut)


def test_what_a_history_lacks_is_named_and_is_no_zero():
    only("JobID", "Submit", "Elapsed", "AllocTRES")
    Path("h.txt").write_text(Path("h.txt").read_text().replace("billing", "energy"))
    found, text = report("h.txt"), rota("report", "h.txt").stdout
    for key in ("accounts", "users", "billing_hours", "cpu", "gpu", "mem", "shortage"):
        assert found[key] is None
    assert set(found["requests"].values()) == {None} and found["gpu_hours"] == 5
    for column in ("Account", "User", "Timelimit", "TotalCPU", "MaxRSS", "TRESUsageInTot", "Start"):
        assert f"has no column {column}." in text


def test_an_export_without_steps_is_not_taken_for_idle_jobs():
    lines = (line for line in JOBS.splitlines(keepends=True) if line[1] == "|")
    Path("h.txt").write_text(
        HEADER + "".join(lines).replace("||02:", "||00:").replace("||04:", "||00:")
    )
    found = report(*SITE)
    assert found["cpu"] is None and "no -X" in found["lacking"]["cpu"]


def test_the_steps_of_saccts_json_are_read():
    def tres(**counts):
        return [{"type": name, "count": count} for name, count in counts.items()]

    time = {"submission": 1719705600, "start": 1719705600, "elapsed": 100}
    step = {"time": {"elapsed": 100}, "tres": {"requested": {"total": tres(mem=2**28)}}}
    job = {
        "job_id": 1,
        "user": "ann",
        "state": {"current": "COMPLETED"},
        "time": time | {"total": {"seconds": 150, "microseconds": 0}},
        "tres": {"allocated": tres(cpu=2, mem=1024, node=1)},
        "steps": [step],
    }
    Path("h.json").write_text(json.dumps({"jobs": [job]}))
    found = report("h.json")
    assert (found["cpu"]["efficiency"], found["mem"]["efficiency"]) == (0.75, 0.25)


def test_a_workload_is_refused_and_its_replays_store_is_read(tmp_path):
    jobs = [{"at": 0, "user": "ann", "args": "-A lab -n 16 -t 90", "runtime": 3600}] * 2
    site = write_site(tmp_path, jobs)
    assert "records no job's start" in refusal("report", *site)
    rota("replay", *site, "--set", "SchedulerType=sched/fcfs", "--store", "run.db")
    found = report("run.db", *site[1:])
    assert of(found["accounts"], "account", "cpu_hours") == [("lab", 32)]
    assert found["shortage"][0]["short_hours"] == {"cpu": 1, "none": 0}
    assert report("run.db", "--since", 5400)["cpu_hours"] == 8
    assert "already uses it" in refusal("report", "run.db", "--report", "run.db")


def test_names_stay_text_in_a_terminal():
    Path("h.txt").write_text(HEADER + JOBS.replace("bob", "b\x1b[2Job"))
    assert "b\\x1b[2Job" in rota("report", "h.txt").stdout


def test_with_no_history_and_no_cluster_it_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_HOME", str(tmp_path / "nowhere"))
    assert "Name a HISTORY, or start one" in refusal("report")
