"""sacct, on a history with known figures and on jobs that run."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from rota_replay import replay
from support.live import PATIENCE, eventually, sbatch
from support.storage import complaint, output

THAT_DAY = "-S 2023-11-15 -E 2023-11-16"
PERIOD = "start=2023-11-15 end=2023-11-16"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (THAT_DAY, "1 2 3 4 5_0 5_1"),
        (f"{THAT_DAY} -D -u bob", "2 4 4"),
        (f"{THAT_DAY} -A PHYSICS -r main -q normal", "1 5_0 5_1"),
        (f"{THAT_DAY} --name Train,x -W thesis -g 5000", "1"),
        (f"{THAT_DAY} -s f,REQUEUED", "2 4"),
        (f"{THAT_DAY} -N n[2-3]", "2"),
        (f"{THAT_DAY} -I 2-4 -i 1", "1 2"),
        (f"{THAT_DAY} -C b", "3"),
        (f"{THAT_DAY} -R BeginTime,Resources", "4"),
        (f"{THAT_DAY} -k 121 -K UNLIMITED", "4"),
        ("-S 2023-11-16 -E 2023-11-17", "3"),
        ("-S 2023-11-15T01:25 -s r", "1"),
        ("-S 2023-11-15T01:25 -s pd", "2"),
        ("-S 2023-11-15T01:00 -E 2023-11-15T01:59 -s cd", ""),
        ("-j 5_1 -j 2,99999", "2 5_1"),
        ("-j 6", "5_0"),
        ("-j 1.batch", "1"),
        (f"{THAT_DAY} -u -1", "1 2 3 4 5_0 5_1"),
        *((f"{THAT_DAY} {option} ''", "") for option in ("--name", "-A", "-q", "-r", "-N", "-g")),
        ("-j 5,2 -s cd", "5_0 5_1"),
    ],
)
def test_options_choose_jobs(lab, options, expected):
    everyone = "" if "-u" in options else "-a"
    assert output(lab, f"sacct -nXP -o JobID {everyone} {options}") == expected.split()


def test_steps_and_what_they_used(lab):
    assert output(lab, "sacct -P -j 1 -o JobID,User,TotalCPU,MaxRSS,ReqMem,DerivedExitCode") == [
        "JobID|User|TotalCPU|MaxRSS|ReqMem|DerivedExitCode",
        "1|ann|01:00:03||1.50G|1:0",
        "1.batch||00:01.500|62320K||",
        "1.9||01:00:00|62320K||",
        "1.10||00:01.500|62320K||",
    ]
    assert output(lab, "sacct -nP -j 1.9 -o JobID,MaxRSS --units=GB") == ["1.9|0.06G"]
    assert output(lab, "sacct -nXp -j 1 -o ReqMem --noconvert --delimiter=,") == ["1536M,"]


def test_times(lab):
    times = "sacct -nXP -j 3 -o Start,End,Elapsed,CPUTimeRAW,Planned,TimelimitRaw"
    assert output(lab, times) == [
        "2023-11-15T23:00:00|2023-11-16T01:00:00|02:00:00|7200|00:10:00|120"
    ]
    assert output(lab, f"{times} -T {THAT_DAY}", SLURM_TIME_FORMAT="%H") == [
        "23|00|01:00:00|3600|00:10:00|120"
    ]


def test_widths_and_other_peoples_text(lab):
    assert output(lab, "sacct -j 3", SACCT_FORMAT="job%3,jobname%-16,state%5,elapsedraw%2") == [
        "Job JobName          State El ",
        "--- ---------------- ----- -- ",
        "  3 ?[2Jevil?line    COMP+ 7200 ",
    ]


def test_every_column_can_be_printed(lab):
    header, *rows = output(lab, "sacct -P -j 1,4,5 -l -o ALL")
    assert {row.count("|") for row in rows} == {header.count("|")}
    assert set(" ".join(output(lab, "sacct -e")).split()) == set(header.split("|"))


def test_json(lab):
    first, second = json.loads(lab.run("sacct --json -j 1,2").stdout)["jobs"]
    assert (first["time"]["elapsed"], len(first["steps"])) == (3600, 3)
    ended = second["exit_code"]
    assert (ended["status"], ended["return_code"]["number"]) == (["ERROR"], 2)
    assert json.loads(lab.run("sacct --json -j 99999").stdout)["jobs"] == []


def test_a_replay_reads_the_json_as_it_does_the_table(lab, tmp_path):
    columns = "JobID,User,Account,Partition,Submit,Eligible,Start,End,State,ReqTRES,AllocTRES"
    found = []
    for style in ("--json", f"-PXo {columns},Timelimit,ElapsedRaw,NodeList"):
        (tmp_path / "jobs").write_text(lab.run(f"sacct -a {THAT_DAY} {style}").stdout)
        found.append(replay(tmp_path / "jobs").summary)
    assert found[0]["jobs"] > 2
    assert all(
        found[0][key] == found[1][key] for key in ("jobs", "dropped", "mean_wait", "utilization")
    )


def test_a_job_shows_at_once_and_ids_go_on_from_the_history(lab):
    job = sbatch(lab, "--hold --array=0-3,7%2")
    assert job > 6
    show = f"sacct -nP -o JobID,State,Reason -j {job}"
    assert output(lab, show) == [f"{job}_[0-3,7%2]|PENDING|JobHeldUser"]
    assert output(lab, f"{show}_2") == [f"{job}_2|PENDING|JobHeldUser"]
    assert f"{job}_[0-3,7%2]" in output(lab, "sacct -nP -o JobID")
    assert "true" in output(lab, f"sacct -B -j {job}")
    lab.run(f"scancel {job}_1")
    assert output(lab, f"sacct -nP -o JobID,State -j {job}") == [
        f"{job}_1|CANCELLED by {os.getuid()}",
        f"{job}_[0,2-3,7%2]|PENDING",
    ]
    lab.run(f"scancel {job}")


def test_waiting_tasks_that_are_named_by_their_own_ids_each_show_once(lab):
    job = sbatch(lab, "--hold --array=0-29")
    show = "sacct -nP -o JobID -j "
    ids = dict(line.split("|") for line in output(lab, f"{show}{job} --array -o JobIDRaw"))
    named = ",".join(ids[f"{job}_{task}"] for task in range(5, 25))
    assert output(lab, show + named) == [f"{job}_{task}" for task in range(5, 25)]
    assert output(lab, f"{show}{job},{named}") == [f"{job}_[0-29]"]
    assert output(lab, f"{show}{job + 7},{job}") == [f"{job}_[0-29]"]
    lab.cancel(job)


def test_jobs_in_both_the_queue_and_the_storage_show_once(lab):
    job = sbatch(lab, "--hold --array=0-349 -J wide")
    lab.run(f"scancel {job}_[100-349]")
    expected = [*(f"{job}_{task}" for task in range(100, 350)), f"{job}_[0-99]"]
    listed = "sacct -nP --name wide -S now-1hour -o JobID"
    assert output(lab, listed) == expected
    with closing(sqlite3.connect("past.db")) as database:
        count = "SELECT count(*) FROM jobs WHERE name = 'wide'"
        eventually(lambda: database.execute(count).fetchone(), (250,))
    assert output(lab, listed) == expected
    lab.cancel(job)


@pytest.mark.rota_cluster(
    "NodeName=n1 CPUs=2 Gres=gpu:a100:1,gpu:t4:2\nPartitionName=main Nodes=ALL Default=YES\n",
    settings={"AccountingStorageTRES": "gres/gpu:t4", "SchedulerParameters": "batch_sched_delay=0"},
)
def test_a_step_has_the_resources_that_the_site_tracks(rota_cluster):
    job = sbatch(rota_cluster, "--gres=gpu:3 -o /dev/null", "srun --gres=gpu:1 true")
    rota_cluster.wait(job, PATIENCE)
    lines = output(rota_cluster, f"sacct -nP -j {job} -o AllocTRES")
    gres = [[tres for tres in line.split(",") if "gres" in tres] for line in lines]
    assert gres == [["gres/gpu:t4=2"], ["gres/gpu:t4=2"], []]


def test_a_running_job_shows_all_of_its_many_steps(lab):
    job = sbatch(lab, "", "for n in $(seq 23); do srun true; done; touch ran; sleep 600")
    eventually(lambda: os.path.exists("ran"))
    expected = [f"{job}|RUNNING", f"{job}.batch|RUNNING"]
    expected += [f"{job}.{step}|COMPLETED" for step in range(23)]
    eventually(lambda: output(lab, f"sacct -nP -j {job} -o JobID,State"), expected)
    lab.cancel(job)
    lab.wait(job, 60)
    assert len(output(lab, f"sacct -n -j {job}")) == 25


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sacct -j x", "sacct: fatal: Bad job/step specified: x"),
        ("sacct -j 1.x", "Bad step"),
        ("sacct -s bogus", "unrecognized job state value 'bogus'"),
        ("sacct -S bogus", "Invalid time specification"),
        ("sacct -S now -E now-1hour", "is after end time"),
        ("sacct -u no-such-user", "Invalid user id: no-such-user"),
        ("sacct -u ''", "Invalid user id"),
        ("sacct -K 10", "give its start with -k"),
        ("sacct -I many", "not a whole number"),
        ("sacct --units=X", "Invalid unit type"),
        ("sacct -o JobID%999999999", "a format may have"),
        ("sacct extra", "Unknown arguments"),
        ("sreport cluster bogus", "Not valid report bogus"),
        ("sreport cluster util bogus=1", "Unknown condition: bogus=1"),
        ("sreport cluster util accounts=art", "Unknown condition for this report: accounts"),
        ("sreport job sizes topcount=3", "Unknown condition for this report: topcount"),
        ("sreport -T bogus cluster util", "No valid TRES"),
        ("sreport user top topcount=x", "whole numbers"),
        ("sreport user top start=now+1day", "in the future"),
    ],
)
def test_bad_options_are_refused(lab, command, message):
    assert message in complaint(lab, command)
