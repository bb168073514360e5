"""`rota replay`, as people run it."""

import csv
import gc
import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from rota.errors import InputError
from rota_replay import replay
from rota_replay.command import replay_command
from support.whatif import EXAMPLE, FAVOUR_BOB

ROTA = Path(sys.executable).with_name("rota")
CONF = """\
SchedulerType=sched/fcfs
NodeName=n[1-2] CPUs=4 RealMemory=8000
PartitionName=batch Nodes=ALL Default=YES
"""
WORKLOAD = [
    {"at": 0, "user": "ann", "args": "-n 8 -t 5", "runtime": 100},
    {"at": 10, "user": "=bob\x1b[2J", "args": "-n 4 -t 1", "runtime": 500},
    {"at": 20, "user": "ann", "args": "--nodez=1", "runtime": 5},
    {"at": 30, "user": "ann", "args": "-n 4", "runtime": 5, "patience": 15},
]
SITE = ("work.jsonl", "-f", "slurm.conf")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slurm.conf").write_text(CONF)
    write(WORKLOAD)


def write(jobs):
    Path("work.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))


def run(*words):
    return CliRunner().invoke(replay_command, words, catch_exceptions=False)


def lines_of(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_the_summary_as_json_and_from_python():
    summary = json.loads(run(*SITE, "--json").stdout)
    assert (summary["jobs"], summary["rejected"], summary["dropped"]) == (2, 1, 0)
    assert (summary["mean_wait"], summary["mean_bounded_slowdown"]) == (45, (1 + 150 / 60) / 2)
    assert summary["utilization"] == 1
    assert replay("work.jsonl", conf="slurm.conf").summary == summary


def test_a_program_that_runs_the_command_keeps_its_cycle_collector():
    frozen = gc.get_freeze_count()
    assert run(*SITE).exit_code == 0
    assert gc.isenabled() and gc.get_freeze_count() <= frozen


def test_the_summary_for_a_person_shows_names_as_text():
    shown = run(*SITE).stdout
    assert "mean 45 s" in shown and "Rejected at submission" in shown
    assert r"=bob\x1b[2J" in shown and "\x1b" not in shown


def test_a_record_of_every_submission():
    run(*SITE, "--jobs", "jobs.jsonl")
    jobs = lines_of("jobs.jsonl")
    assert [(job["id"], job["state"], job["start"], job["end"]) for job in jobs] == [
        ("1", "COMPLETED", 0, 100),
        ("2", "TIMEOUT", 100, 160),
        ("3", "REJECTED", None, None),
        ("4", "CANCELLED", None, 45),
    ]
    assert [(node["name"], node["cpus"]) for node in jobs[0]["nodes"]] == [("n1", 4), ("n2", 4)]
    assert (jobs[1]["reason"], jobs[1]["alloc_tres"]["cpu"]) == ("Resources", 4)
    assert "--nodez" in jobs[2]["message"]


def test_csv_holds_no_formula():
    run(*SITE, "--jobs", "jobs.csv")
    with open("jobs.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[1]["start"], rows[1]["user"][:5]) == (4, "100", "'=bob")


def test_until_stops_after_all_that_is_due_then():
    run(*SITE, "--until", "10", "--jobs", "jobs.jsonl", "--shares", "shares.json")
    running, waiting = lines_of("jobs.jsonl")
    assert (running["state"], waiting["state"]) == ("RUNNING", "PENDING")
    assert list(waiting["factors"]) == ["batch"]
    assert "ann" in [share["user"] for share in json.loads(Path("shares.json").read_text())]


def test_only_store_writes_to_accounting():
    run(*SITE)
    assert sorted(os.listdir()) == ["slurm.conf", "work.jsonl"]
    run(*SITE, "--store", "jobs.db")
    with closing(sqlite3.connect("jobs.db")) as database:
        states = [state for (state,) in database.execute("select state from jobs order by number")]
    assert states == ["COMPLETED", "TIMEOUT", "REJECTED", "CANCELLED"]


def test_why_decisions_and_profile():
    result = run(*SITE, "--why", "2", "--decisions", "log.jsonl", "--profile")
    assert "10  waits: Resources" in result.stdout and "100  started on n1" in result.stdout
    assert [(line["time"], line["id"]) for line in lines_of("log.jsonl")] == [(0, "1"), (100, "2")]
    assert "sched/fcfs" in result.stderr
    assert "submitted after" in run(*SITE, "--why", "2", "--until", "5").stdout


@pytest.mark.parametrize("scheduler", ["fcfs", "backfill"])
def test_a_job_that_can_never_start_is_reported_and_the_replay_ends(scheduler):
    write([WORKLOAD[0] | {"args": "-N 3"}, WORKLOAD[0] | {"args": "--hold"}, WORKLOAD[0]])
    shown = run(*SITE, "--set", f"SchedulerType=sched/{scheduler}").stdout
    assert "Jobs started   1 " in shown
    assert "Can never start" in shown and "JobHeldUser, such as job 2" in shown


def test_a_trace_without_requested_times_runs_on_a_pool_with_a_notice():
    job = "{} 0 7 50 4 -1 -1 -1 -1 -1 -1 1 1 -1 -1 -1 -1 -1\n"
    Path("trace.swf").write_text("; MaxProcs: 4\n" + job.format(1) + job.format(2))
    result = run("trace.swf", "--set", "SchedulerType=sched/easy")
    assert "no requested times" in result.stderr and "longest 50 s" in result.stdout
    assert result.stdout.startswith("Verdict") and "record (7 s on" in result.stdout
    assert json.loads(run("trace.swf", "--json").stdout)["trust"]["recorded_mean_wait"] == 7


def test_the_same_input_gives_the_same_output():
    write(
        {"at": n, "user": f"u{n % 5}", "args": f"-n {1 + n % 7} -t {1 + n % 3}", "runtime": 9 + n}
        for n in range(60)
    )
    policy = ["--set=SchedulerType=sched/backfill", "--set=PriorityType=priority/multifactor"]
    command = [ROTA, "replay", *SITE, *policy, "--set=PriorityWeightFairshare=1000"]
    outputs = [
        subprocess.check_output(
            [*command, "--jobs", f"{seed}.csv"], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        + Path(f"{seed}.csv").read_bytes()
        for seed in "12"
    ]
    assert outputs[0] == outputs[1] and b"Jobs started   60" in outputs[0]


def test_a_terminal_gets_a_progress_bar_and_a_pipe_can_be_the_history():
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [ROTA, "replay", "/dev/stdin", *SITE[1:], "--json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(theirs)
        process.stdin.write(Path("work.jsonl").read_bytes())
        process.stdin.close()
        shown = b""
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
        os.close(ours)
        assert json.load(process.stdout)["jobs"] == 2
    assert b"Replaying" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["work.jsonl"], "-f slurm.conf"),
        ([*SITE, "--jobs", "work.jsonl"], "already uses it"),
        ([*SITE, "--jobs", "nowhere/jobs.csv"], "nowhere/jobs.csv"),
    ],
)
def test_a_mistake_gets_a_message_and_loses_nothing(words, message):
    result = subprocess.run([ROTA, "replay", *words], capture_output=True, text=True)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert lines_of("work.jsonl") == WORKLOAD


def test_no_output_overwrites_another_or_a_file_that_the_conf_names():
    Path("more.conf").write_text("# kept\n")
    Path("mine.py").write_text(FAVOUR_BOB)
    Path("slurm.conf").write_text(CONF + "Include more.conf\n")
    for name in ("more.conf", "mine.py"):
        with pytest.raises(InputError, match="already uses it"):
            run(*SITE, "--set", "Policies=mine.py", "--report", name)
        assert Path(name).read_text()
    with pytest.raises(InputError, match="already uses it"):
        run(*SITE, "--jobs", "a.csv", "--report", "a.csv")


def test_states_that_count_jobs_which_never_started_say_so():
    text = run(*SITE).stdout
    assert "(of 3 in all: " in text and "on average, 1 job\n" in text
    write(WORKLOAD[:1])
    assert "1 over 100 s (1 completed)" in run(*SITE).stdout


@pytest.mark.parametrize("option", ["--since", "--until"])
@pytest.mark.parametrize("time", ["600", "20240601", "2014-06-01"])
def test_a_time_long_before_an_export_is_refused(option, time):
    Path("sacct.txt").write_text("JobID|Submit|Elapsed|ReqCPUS\n1|2024-06-01T08:00:00|00:10:00|1\n")
    with pytest.raises(InputError, match="such as 2024-06-01T08:00:00"):
        run("sacct.txt", option, time)


def test_a_report_points_from_its_finding_to_the_notices():
    run(*SITE, "--set", "Nonsense=1", "--report", "r.html")
    top, basis = Path("r.html").read_text().split('<section id="basis">')
    assert 'href="#basis"' in top and "Nonsense is unknown" in basis


def test_python_and_json_are_told_of_a_misspelt_key(caplog):
    (notice,) = replay("work.jsonl", conf="slurm.conf", settings="Nonsense=1").summary["notices"]
    assert "Nonsense is unknown" in notice and caplog.messages == [notice]
    assert json.loads(run(*SITE, "--set", "Nonsense=1", "--json").stdout)["notices"] == [notice]


def test_settings_from_python_may_be_lists_or_none():
    Path("slurm.conf").write_text(CONF + "Nonsense=1\n")
    settings = {"Nonsense": None, "Partition.batch.Nodes": ["n1"]}
    summary = replay("work.jsonl", conf="slurm.conf", settings=settings).summary
    assert (summary["notices"], summary["states"].get("COMPLETED")) == ([], None)


def test_nodes_that_can_run_nothing_do_not_lower_utilisation():
    before = replay("work.jsonl", conf="slurm.conf").summary["utilization"]
    more = ["NodeName=login CPUs=64", "NodeName=soon CPUs=64 State=FUTURE"]
    more.append("Partition.batch.Nodes=n[1-2],soon")
    assert replay("work.jsonl", conf="slurm.conf", settings=more).summary["utilization"] == before


@pytest.mark.parametrize("links", ["afterok:1", "afterok:1?afterok:2"])
def test_a_dependency_on_a_job_from_before_since_is_met(links):
    write(
        [WORKLOAD[0], WORKLOAD[0] | {"at": 150}, WORKLOAD[3] | {"at": 500, "args": f"-d {links}"}]
    )
    *_, last = replay("work.jsonl", conf="slurm.conf", since=120).jobs()
    assert (last["state"], last["start"]) == ("COMPLETED", 500)


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ((), ["--accounts", "--usage"]),
        (("--since", "2025-03-12"), ["--accounts", "--usage"]),
        (("--accounts", str(EXAMPLE / "accounts.cfg"), "--warm-up", "1"), []),
        (("--set", "PriorityWeightFairshare=0"), []),
    ],
)
def test_assumed_shares_and_usage_are_told_where_they_count(options, told):
    site = (str(EXAMPLE / "history.txt"), "-f", str(EXAMPLE), "--timezone", "UTC")
    until = "2025-03-12T01:00" if "--since" in options else "2025-03-04"
    notices = run(*site, *options, "--until", until).stderr
    assert [option for option in ("--accounts", "--usage") if option in notices] == told


def test_shares_under_a_priority_that_uses_none_follow_the_flags():
    conf = ["PriorityType=priority/basic", "PriorityFlags=NO_FAIR_TREE"]
    shares = replay(SITE[0], conf=SITE[2], settings=conf).shares()
    assert {row["level_fs"] for row in shares} == {None}


def test_shares_are_as_of_the_last_end_and_not_when_a_preempted_job_would_have_ended():
    Path("slurm.conf").write_text(
        "NodeName=n1 CPUs=8\nPreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n"
        "PartitionName=p Nodes=ALL Default=YES\nPartitionName=q Nodes=ALL PriorityTier=2\n"
    )

    def shares(runtime):
        jobs = [
            {"at": 0, "user": "ann", "args": "-c 8 -t 5-0", "runtime": runtime},
            {"at": 1000, "user": "bob", "args": "-c 8 -t 10 -p q", "runtime": 300},
        ]
        Path("jobs.jsonl").write_text("".join(json.dumps(job) + "\n" for job in jobs))
        return replay("jobs.jsonl", conf="slurm.conf").shares()

    assert shares(400_000) == shares(1100)


def test_a_user_who_has_left_the_dump_is_named():
    lines = (EXAMPLE / "accounts.cfg").read_text().splitlines(keepends=True)
    Path("left.cfg").write_text("".join(line for line in lines if "'ann'" not in line))
    site = (str(EXAMPLE / "history.txt"), "-f", str(EXAMPLE), "--accounts", "left.cfg")
    notices = run(*site, "--until", "2025-03-04").stderr
    assert "lacks 1 association of the history, such as ann in physics" in notices
