"""What each line of a calibration does, and what a wrong one is told."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from rota.errors import InputError
from rota_replay import replay
from rota_replay.calibration.file import format_line, read_calibration
from rota_replay.calibration.model import Away, Closed, Limit, Order, Setting, Usage
from support.cli import rota
from support.sacct import EPOCH, moment, row, table

CONF = """\
SchedulerType=sched/greedy
NodeName=n[1-4] CPUs=4 RealMemory=64000
PartitionName=batch Nodes=ALL Default=YES
PartitionName=short Nodes=ALL
"""


@pytest.fixture
def files(tmp_path):
    def write(text, jobs=None):
        jobs = jobs or [row(n, run=100, Priority=str(n)) for n in range(1, 5)]
        for name, content in ("jobs", table(jobs)), ("conf", CONF), ("found", text):
            (tmp_path / name).write_text(content)
        return tmp_path / "jobs", tmp_path / "conf", tmp_path / "found"

    return write


@pytest.fixture
def starts(files):
    def run(text, jobs=None, **options):
        history, conf, found = files(text, jobs)
        settings = ["ReleaseDelay=0", *options.pop("settings", ())]
        options |= {"conf": conf, "calibration": found, "timezone": "UTC", "settings": settings}
        return [job["start"] - EPOCH for job in replay(history, **options).jobs()]

    return run


def spell(start, end):
    return f"Start={moment(start)} End={moment(end)}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# nothing", [0, 0, 0, 0]),
        ("Away Nodes=2", [0, 0, 100, 100]),
        ("away nodes=n[1-3]  # broken", [0, 100, 200, 300]),
        (f"Away Nodes=1\nAway Nodes=2 {spell(0, 50)}", [0, 50, 50, 100]),
        (f"Away Nodes=n1\nAway Nodes=2 {spell(0, 50)}", [0, 50, 50, 100]),
        ("Away Nodes=3 For=short", [0, 0, 0, 0]),
        (f"Away Nodes=2 For=batch\nAway Nodes=2 For=batch {spell(0, 30)}", [30, 30, 130, 130]),
        (f"Closed {spell(0, 70)}", [70, 70, 70, 70]),
        (f"Closed {spell(500, 600)}", [0, 0, 0, 0]),
        (f"Closed {spell(500, 600)} Announced={moment(0)}", [600, 600, 600, 600]),
        ("Limit User=ann Jobs=3", [0, 0, 0, 100]),
        ("Limit User=* CPUs=8", [0, 0, 100, 100]),
        ("Limit Account=physics CPUs=2", [0, 100, 200, 300]),
        ("Limit Partition=batch TimeLimit=2:00:00 JobNodes=1 Nodes=2", [0, 0, 100, 100]),
        ("Limit TimeLimit=1:00:00 Jobs=1", [0, 0, 0, 0]),
        (f"Limit Jobs=1 {spell(0, 20)}", [0, 20, 20, 20]),
        ("Order\nAway Nodes=3", [300, 200, 100, 0]),
        ("Order AgeWeight=10\nAway Nodes=3", [0, 100, 200, 300]),
    ],
)
def test_each_line_has_its_effect(starts, text, expected):
    assert starts(text) == expected


@pytest.mark.parametrize("text", ["Away Nodes=3", "Away Nodes=3 For=batch", "Away Nodes=n[1-3]"])
def test_added_nodes_count_in_full(starts, text):
    more = ["NodeName=m1 CPUs=4 RealMemory=64000", "PartitionName=batch Nodes+=m1"]
    assert starts(text, settings=more) == [0, 0, 100, 100]


def test_a_number_of_nodes_is_taken_from_those_that_fall_idle_first(starts):
    jobs = [row(n, run=run) for n, run in enumerate((400, 300, 200, 100, 50), 1)]
    assert starts(f"Away Nodes=2 {spell(10, 1000)}", jobs)[-1] == 300


def test_the_command_line_overrides_its_settings(starts):
    assert starts("Set Partition.batch.Nodes=n1")[-1] == 300
    assert starts("Set Partition.batch.Nodes=n1", settings=["Partition.batch.Nodes=ALL"])[-1] == 0


def test_what_is_written_is_read_again(tmp_path):
    zone, repeated_hour = ZoneInfo("Europe/Berlin"), 1729992600
    lines = (
        Closed(5, start=60, end=repeated_hour),
        Away(("n1", "n2"), end=100),
        Away(3, only_for="a b"),
        Limit("gpus", 2, user="*", qos="#1", time_limit=86400, job_nodes=2),
        Order(7000, ages=False),
        Usage("physics", "o'neil", 12),
        Setting('NodeName=x[1-2] Features="a,b"'),
    )
    (path := tmp_path / "found").write_text("".join(f"{format_line(x, zone)} # a\n" for x in lines))
    assert read_calibration(path, zone).lines == lines != read_calibration(path, UTC).lines


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Awey Nodes=2", "Did you mean Away?"),
        ("Away Node=2", "Did you mean Nodes?"),
        ("Away", "Away needs Nodes"),
        ("Away Nodes=-1", "does not suit Nodes"),
        ("Away Nodes=5", "5 nodes are away, of 4"),
        ("Away Nodes=n9", "no node"),
        ("Away Nodes=1 Nodes=2", "given twice"),
        ("Away Nodes=1 For=shrot", "Did you mean 'short'?"),
        ("Away Nodes=n1 For=short", "go with a number"),
        ("Away Nodes=1 Start=2024-06-10 08:00", "is not KEY=VALUE"),
        ("Away Nodes=1 Start=monday", "such as 2024-06-01T08:00"),
        (f"Closed {spell(9, 1)}", "End is not after Start"),
        (f"Closed {spell(1, 9)} Announced={moment(5)}", "Announced is after Start"),
        ("Limit User=ann", "exactly one of Jobs"),
        ("Limit User='ann Jobs=1", "Check its quotes"),
        ("Set ReleaseDelay", "Set needs KEY=VALUE"),
        ("Set TimeLimitCheck=soon", "TimeLimitCheck"),
        ("Set ReleaseDelai=3", "ReleaseDelay"),
        ("Order", "already given"),
    ],
)
def test_a_bad_edit_is_told_with_its_line(starts, text, said):
    with pytest.raises(InputError, match="found:2: ") as error:
        starts(f"Order\n{text}")
    assert said in str(error.value)


def test_an_order_needs_recorded_priorities(starts):
    with pytest.raises(InputError, match="column Priority"):
        starts("Order", [row(1)])


def test_a_name_that_no_job_has_is_pointed_out(starts, caplog):
    starts("Limit User=anne Jobs=1")
    assert "found:1: no job has the user 'anne'" in caplog.text


@pytest.mark.parametrize(
    "question",
    [
        ("compare", "--with", "PriorityWeightAge=5"),
        ("compare", "--with", "Partition.short.PriorityJobFactor=5"),
        ("compare", "--with", "Account.physics.Fairshare=5"),
        ("compare", "--with", "Policies=./favour.py"),
        ("sweep", "--vary", "PriorityWeightFairshare=0,10"),
    ],
)
def test_priorities_cannot_be_compared_under_a_fixed_order(files, question, monkeypatch):
    history, conf, found = files("Order")
    monkeypatch.chdir(found.parent)
    hook = "@hookimpl\ndef rota_priority_factor(jobs):\n    return jobs.cpus\n"
    found.with_name("favour.py").write_text(f"from rota.api import hookimpl\n{hook}")
    done = rota(*question, history, "-f", conf, "--calibration", found, "--workers", 1)
    assert done.exit_code == 1 and "found:1 fixes the queue's order" in done.stderr
