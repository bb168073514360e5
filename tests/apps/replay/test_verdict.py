"""Good, fair or poor."""

import pytest

from rota_replay import replay
from rota_replay.display import summary_lines
from support.sacct import row, table

CONF = """\
SchedulerType=sched/fcfs
NodeName=n1 CPUs=4 RealMemory=64000
PartitionName=batch Nodes=ALL Default=YES
"""


@pytest.fixture
def summary_of(tmp_path):
    def run(jobs, columns=None):
        (tmp_path / "jobs.txt").write_text(table(jobs, columns=columns))
        (tmp_path / "slurm.conf").write_text(CONF)
        return replay(tmp_path / "jobs.txt", conf=tmp_path / "slurm.conf", timezone="UTC").summary

    return run


def queue(factor, count=40):
    """Jobs that a replay starts a minute apart, and that really waited `factor` times as long."""
    return [row(n + 1, 0, round(60 * n * factor)) for n in range(count)]


@pytest.mark.parametrize(
    ("jobs", "word", "said"),
    [
        (queue(1), "good", "Every job waits as long as it really did"),
        (queue(1.1), "good", "9% too short"),
        (queue(1.4), "fair", "29% too short"),
        (queue(93), "poor", "93 times too short"),
        (queue(0.4), "poor", "2.5 times too long"),
        ([row(n + 1, 0, 60 * (39 - n)) for n in range(40)], "poor", "no better than"),
        (queue(1, 5), "fair", "only 5 jobs"),
        ([row(n, 100 * n, 100 * n + n % 2) for n in range(1, 41)], "fair", "Hardly any job waited"),
        (queue(1) + [row(n, Partition="gone") for n in (50, 51, 52)], "poor", "3 did not start"),
        ([row(1, Partition="gone")], "poor", "1 did not start"),
        ([*queue(1), row(99, 0, None, 5000)], "good", "Every job"),
    ],
)
def test_the_verdict_heads_the_summary(summary_of, jobs, word, said):
    summary = summary_of(jobs)
    assert summary["trust"]["verdict"] == word and said in summary["trust"]["reason"]
    assert next(summary_lines(summary)).startswith(f"Verdict        {word.capitalize()}")


def test_the_next_step_names_what_was_not_given(summary_of):
    step = summary_of(queue(3))["trust"]["next_step"]
    assert "--accounts, --events and --reservations" in step and "rota calibrate" in step


def test_a_history_without_starts_cannot_be_checked(summary_of):
    summary = summary_of(queue(1), ["JobID", "Submit", "Elapsed", "ReqCPUS"])
    assert summary["trust"] is None and "cannot be checked" in next(summary_lines(summary))
