"""DataFrames and Parquet, in and out."""

from decimal import Decimal
from io import StringIO
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from rota.errors import InputError
from rota_replay import compare, replay
from rota_replay.command import replay_command
from support.sacct import EPOCH, row, step, table

CONF = """\
SchedulerType=sched/fcfs
NodeName=n1 CPUs=4 RealMemory=64000
PartitionName=batch Nodes=ALL Default=YES
"""
JOBS = [
    row(1, 0, 0, 100),
    step(row(1, 0, 0, 100)),
    row("2_1", 10, 130, 90, User="bob", Timelimit="1-00:00:00"),
    row(3, 20, None, 30),
    row(4, 30, 30, Partition="gone"),
]
NAMES = {"Submit": "queued_at", "Elapsed": "took", "User": "who"}
SITE = {"conf": "slurm.conf", "timezone": "UTC"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slurm.conf").write_text(CONF)
    Path("jobs.txt").write_text(table(JOBS))


def typed(zone="Asia/Tokyo"):
    """As an analyst keeps it."""
    frame = pd.read_csv(StringIO(table(JOBS)), sep="|", dtype={"JobID": str})
    for name in ("Submit", "Eligible", "Start", "End"):
        times = pd.to_datetime(frame[name], utc=True) + pd.Timedelta(milliseconds=700)
        frame[name] = times.dt.tz_convert(zone)
    frame["Elapsed"] = pd.to_timedelta(frame["Elapsed"])
    frame["Timelimit"] = pd.to_timedelta(frame["Timelimit"].str.replace("-", " days "))
    frame["ReqCPUS"] = frame["ReqCPUS"].astype(float)
    kinds = dict.fromkeys(("User", "State", "Partition"), "category")
    return frame.astype(kinds).rename(columns=NAMES)


def untidy():
    frame = typed(None).assign(notes=[{}, 1, "x", None, object()])
    frame["JobID"] = [1, "1.batch", "2_1", 3, 4]
    frame["took"] = frame["took"].dt.total_seconds()
    frame["NodeList"] = [["n1"], ["n1"], ["n1"], [], ["n1"]]
    return frame.set_index("JobID")


def from_a_database():
    frame = typed()
    frame["took"] = frame["took"].dt.total_seconds().map(lambda n: Decimal(f"{n:.2f}"))
    frame["ReqCPUS"] = frame["ReqCPUS"].map(lambda n: Decimal(f"{n:.2f}"))
    frame["Timelimit"] = frame["Timelimit"].dt.total_seconds() / 60 - 0.5
    return frame


def parquet():
    pl.from_pandas(typed()).write_parquet("history")
    return "history"


@pytest.mark.parametrize(
    "make", [typed, untidy, from_a_database, parquet, lambda: pl.from_pandas(typed())]
)
def test_a_frame_replays_as_its_text_does(make):
    text, frame = replay("jobs.txt", **SITE), replay(make(), columns=NAMES, **SITE)
    assert list(frame.jobs()) == list(text.jobs()) and frame.summary == text.summary


def test_the_mapping_may_be_that_of_rename_and_dates_are_in_the_frames_zone():
    renaming = {own: name for name, own in NAMES.items()}
    result = replay(typed(), columns=renaming, conf="slurm.conf", since="2024-06-10T15:13:25")
    assert result.summary["first_submit"] == EPOCH + 5


@pytest.mark.parametrize(
    ("make", "columns", "said"),
    [
        (typed, {"Submit": "when"}, "no column 'when'. It has 'JobID'"),
        (typed, {"Submitt": "queued_at"}, "such as Submit"),
        (typed, "JobID,User", "have names already"),
        (lambda: typed()[["JobID", "took"]], None, "no column says when jobs were submitted"),
        (lambda: typed().assign(State="BOGUS"), NAMES, "row 0: .*not a job state"),
        (lambda: typed().head(0), NAMES, "no job"),
        (lambda: [1], None, "neither a path nor a DataFrame"),
        (lambda: "jobs.txt", NAMES, "only a DataFrame or Parquet"),
        (lambda: Path("cut").write_bytes(b"PAR1 cut") and "cut", None, "cut: it cannot be read"),
    ],
)
def test_what_cannot_be_read_is_named(make, columns, said):
    with pytest.raises(InputError, match=said):
        replay(make(), columns=columns, **SITE)


def written(table):
    """Through Parquet by both libraries."""
    table.to_pandas().to_parquet("pandas.parquet")
    pl.DataFrame(table).write_parquet("polars.parquet")
    assert pd.read_parquet("pandas.parquet").shape == table.shape
    return pl.read_parquet("polars.parquet")


def test_the_command_reads_and_writes_parquet():
    words = f"{parquet()} -f slurm.conf --columns Submit=queued_at,Elapsed=took --jobs out.parquet"
    assert CliRunner().invoke(replay_command, words, catch_exceptions=False).exit_code == 0
    jobs = pl.read_parquet("out.parquet")
    assert jobs["wait"].to_list() == [0, 90, None, None]
    assert jobs["recorded_start"].dt.strftime("%H:%M:%S")[1] == "15:15:30"


def test_results_are_flat_tables():
    jobs = written(replay("jobs.txt", **SITE).jobs_table())
    wanted = ("id", "wait", "recorded_wait", "time_limit", "alloc_cpus", "req_gpus", "node_list")
    assert jobs.select(wanted).row(1) == ("2_1", 90, 120, 86400, 4, 0, "n1")

    changes = [{"name": "two", "nodes": "+1"}, "SchedulerType=sched/easy"]
    result = compare(typed(), changes, columns=NAMES, repeats=1, **SITE)
    assert "verdict" in str(result).splitlines()[0]
    waits = written(result.figures_table()).filter(by="user", group="bob", figure="mean_wait")
    assert waits["value"].to_list() == [90, 0, 90]
    jobs = written(result.jobs_table()).filter(user="bob")
    assert jobs.select("side", "wait").rows()[:2] == [("baseline", 90), ("two", 0)]
