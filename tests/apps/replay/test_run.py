"""A replay of Slurm's own records: its delays, a warm start, and the report on its accuracy."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
from click.testing import CliRunner

from rota.errors import InputError
from rota_replay import replay
from rota_replay.command import replay_command
from rota_replay.options import HistoryFile
from rota_replay.readers import read_history
from support.sacct import EPOCH, moment, row, table

CONF = "NodeName=n[1-2] CPUs=4 RealMemory=8192\nPartitionName=batch Nodes=ALL Default=YES\n"
FIFO = Path(__file__).parents[3] / "benchmarks/recordings/runs/22.05/fifo-linear"


@pytest.fixture
def files(tmp_path):
    def write(*rows):
        (tmp_path / "sacct").write_text(table(rows))
        (tmp_path / "slurm.conf").write_text(CONF)
        return tmp_path / "sacct", tmp_path / "slurm.conf"

    return write


@pytest.fixture
def play(files):
    def play(*rows, settings=(), scheduler="builtin", **options):
        path, conf = files(*rows)
        settings = [f"SchedulerType=sched/{scheduler}", *settings]
        return replay(path, timezone="UTC", conf=conf, settings=settings, **options)

    return play


def spans(result):
    return {
        job["id"]: tuple(t and t - EPOCH for t in (job["start"], job["end"]))
        for job in result.jobs()
    }


def wide(*args, **cells):
    whole = {"ReqCPUS": "8", "ReqNodes": "2", "AllocTRES": "cpu=8,node=2", "NodeList": "n[1-2]"}
    return row(*args, **whole | cells)


def test_resources_are_free_only_after_the_release_delay(play):
    rows = wide(1, 0, 0, 100), wide(2, 0, 100, 50)
    assert spans(play(*rows, settings=["ReleaseDelay=7"])) == {"1": (0, 100), "2": (107, 157)}
    assert spans(play(*rows, settings=["ReleaseDelay=0"]))["2"] == (100, 150)


def test_by_default_half_of_the_ends_are_seen_a_second_late(play):
    result = play(
        *(wide(n, 0, 0, 10 + n % 7) for n in range(1, 201)),
        settings=["SchedulerParameters=batch_sched_delay=0"],
    )
    times = list(spans(result).values())
    gaps = [later[0] - earlier[1] for earlier, later in pairwise(times)]
    assert set(gaps) == {0, 1} and 80 <= sum(gaps) <= 120


def test_passes_after_ends_are_batch_sched_delay_apart(play):
    rows = row(1, 0, 0, 10), row(2, 0, 0, 11), row(3, 0, 10), row(4, 0, 13)
    starts = [start for start, _ in spans(play(*rows, settings=["ReleaseDelay=0"])).values()]
    assert starts == [0, 0, 10, 13]


OVERRUN = wide(1, 0, 0, 72, Timelimit="00:01:00", State="TIMEOUT"), wide(2, 0, 72, 10)


@pytest.mark.parametrize(
    ("settings", "end"),
    [
        ([], 72),
        (["RecordedOverruns=NO", "TimeLimitCheck=35"], 70),
        (["RecordedOverruns=NO", "TimeLimitCheck=0"], 60),
    ],
)
def test_a_job_is_not_stopped_on_time(play, settings, end):
    first = next(play(*OVERRUN, settings=settings).jobs())
    assert (first["state"], first["end"] - EPOCH) == ("TIMEOUT", end)


@pytest.mark.parametrize("scheduler", ["fcfs", "easy", "conservative"])
def test_the_textbook_schedulers_have_no_delays(play, scheduler):
    result = play(*OVERRUN, scheduler=scheduler, settings=["ReleaseDelay=7"])
    assert spans(result) == {"1": (0, 60), "2": (60, 70)}


def test_a_cancellation_is_honoured_whether_or_not_the_job_has_started(play):
    result = play(row(1, 0, 0, 100), row(2, 0, None, 30), row(3, 0, None, 20))
    assert spans(result) == {"1": (0, 100), "2": (0, 30), "3": (None, 20)}
    assert [job["state"] for job in result.jobs()] == ["COMPLETED", "CANCELLED", "CANCELLED"]


def test_a_dependency_follows_the_replay_and_not_the_record(play):
    after = row(2, 0, 900, eligible=900, SubmitLine="sbatch -d afterok:1 job.sh")
    assert spans(play(row(1, 0, 800, 100), after, scheduler="fcfs"))["2"] == (100, 160)


WINDOW = (
    row(1, 0, 0, 50),
    row(2, 0, 60, 100, NodeList="n2"),
    wide(3, 10, 160, 40, SubmitLine="sbatch -d afterok:1 job.sh", eligible=50),
    row(4, 120, 200, 10),
)


@pytest.mark.parametrize("since", [EPOCH + 100, moment(100)])
def test_a_warm_start_has_the_jobs_that_were_running_and_waiting(play, since):
    result = play(*WINDOW, scheduler="fcfs", since=since)
    assert spans(result) == {"2": (60, 160), "3": (160, 200), "4": (200, 210)}
    running, waiting, _ = result.jobs()
    assert ([node["name"] for node in running["nodes"]], waiting["submit"]) == (["n2"], EPOCH + 10)
    summary = result.summary
    assert (summary["jobs"], summary["warm_up_jobs"], summary["mean_wait"]) == (1, 2, 80)
    assert summary["utilization"] == 4 * 20 / (8 * 20)


def test_a_running_job_that_no_longer_fits_queues_again_and_is_counted(play):
    rows = row(1, 0, 0, 200), row(2, 0, 0, 200), row(3, 0, 1, 200), row(4, 150, 150)
    result = play(*rows, scheduler="fcfs", since=EPOCH + 100)
    assert spans(result)["3"] == (200, 400)
    assert [n for cause, n in result.summary["adjusted_by_cause"].items() if "fit" in cause] == [1]


def test_usage_starts_from_the_given_at_the_start_of_the_window(files, tmp_path):
    path, conf = files(*WINDOW)
    (tmp_path / "usage").write_text("Account|User|RawUsage\nphysics|ann|1000\n")
    (tmp_path / "accounts").write_text("Account|User|Share\nphysics||1\nphysics|ann|1\n")
    site = {"conf": conf, "usage": tmp_path / "usage", "accounts": tmp_path / "accounts"}
    history = read_history(path, timezone="UTC")
    result = replay(history, **site, since=EPOCH + 100, until=EPOCH + 100)
    assert [share["raw_usage"] for share in result.shares() if share["user"] == "ann"] == [1000]


def test_an_export_that_begins_in_the_middle_is_told_of_since(files):
    def notices(*rows, since=None):
        return HistoryFile(files(*rows)[0], timezone="UTC", since=since).load().notices

    later = [row(n, 86400, 86400) for n in range(2, 30)]
    (advice,) = notices(row(1, 0, 80000, 9000), *later)
    assert f"--since {moment(86459)} " in advice
    assert not notices(row(1, 0, 80000, 9000), *later, since=moment(86000))
    assert not notices(row(1, 0, 0, 60), *later)


def test_a_warm_up_is_played_and_not_measured(play):
    result = play(
        wide(1, 0, 0, 100),
        wide(2, 0, 100, 100),
        wide(3, 150, 200, 50),
        scheduler="fcfs",
        warm_up="2",
    )
    summary = result.summary
    assert (summary["jobs"], summary["warm_up_jobs"], summary["mean_wait"]) == (1, 2, 50)
    assert (summary["utilization"], summary["trust"]["jobs"]) == (1, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"since": "soon"}, "--since: 'soon' is not a time"),
        ({"since": "2030-01-01"}, "--since: no job is submitted after it"),
        ({"warm_up": "a week"}, "--warm-up: 'a week' is not a time"),
        ({"since": EPOCH + 100, "until": EPOCH + 99}, "--until: the measured period only begins"),
        ({"warm_up": "7-0"}, "--warm-up: no job"),
    ],
)
def test_a_window_outside_the_history_is_an_error(play, options, words):
    with pytest.raises(InputError, match=words):
        play(*WINDOW, **options)


def test_the_trust_report_sets_the_replay_beside_a_guess(play):
    rows = wide(1, 0, 0, 100), row(2, 0, 110), row(3, 0, 130), row(4, 0, 0, Partition="gone")
    trust = play(*rows, scheduler="fcfs").summary["trust"]
    assert (trust["jobs"], trust["not_started"], trust["recorded_mean_wait"]) == (3, 1, 80)
    assert (trust["error"], trust["naive_error"]) == pytest.approx((40 / 3, 130 / 3))
    assert {name: group["error"] for name, group in trust["by_size"].items()} == {
        "2-4 CPUs": 20,
        "5-16 CPUs": 0,
    }
    assert list(trust["by_partition"]) == ["batch"]


def test_the_command_infers_a_cluster_and_says_so(files):
    path, _ = files(*WINDOW)
    path.write_text(path.read_text().partition("\n")[2])
    options = [str(path), "--columns", ",".join(WINDOW[0]), "--timezone", "UTC"]
    result = CliRunner().invoke(replay_command, [*options, "--until", moment(130), "--json"])
    assert "inferred from the history: 2 nodes, 8 CPUs" in result.stderr
    assert json.loads(result.stdout)["until"] == EPOCH + 130
    assert "Against the recorded waits" in CliRunner().invoke(replay_command, options).stdout
    assert "sacct -a -D" in CliRunner().invoke(replay_command, ["--help"]).stdout


def test_a_recording_of_real_slurm_is_predicted_to_within_seconds():
    """Two runs of this workload on Slurm 22.05 differed by 6.8 s in a job's wait."""
    history = read_history(FIFO / "sacct-1.txt", timezone="UTC")
    trust = replay(history, conf=FIFO / "slurm.conf").summary["trust"]
    assert (trust["jobs"], trust["not_started"]) == (138, 0)
    assert trust["error"] < 6.8
