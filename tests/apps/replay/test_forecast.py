import json
import random

import pytest

from rota_replay.forecast.record import Seen
from rota_replay.forecast.starts import Closure, Forecast
from support.cli import rota
from support.sacct import EPOCH, moment, row, table

HOUR = 3600
CONF = "NodeName=n1 CPUs=4 RealMemory=16000\nPartitionName=batch Nodes=ALL Default=YES\n"
UNKNOWN = {"End": "Unknown"}
PENDING = UNKNOWN | {"Start": "Unknown", "State": "PENDING"}


def one_at_a_time(seed=0, count=400):
    """Bursts of jobs of about an hour, which ask for ten, on a machine that runs one."""
    dice, jobs, at, free = random.Random(seed), [], 0, 0
    while len(jobs) < count:
        at += dice.randrange(4 * HOUR, 14 * HOUR)
        for _ in range(8):
            start = max(at, free)
            free = start + dice.randrange(3000, 4200)
            jobs.append(
                Seen(str(len(jobs)), "ann", "p", 4, 1, 0, 10 * HOUR, at, at, start, free, 4)
            )
    return jobs


@pytest.mark.parametrize("seed", range(3))
def test_it_goes_by_what_jobs_use_and_not_by_their_limits(seed):
    jobs = one_at_a_time(seed)
    now = jobs[-8].submit + HOUR // 2
    starts = Forecast(jobs, now).of_pending()
    assert len(starts) >= 7
    for start in starts[2:]:
        real = jobs[int(start.id)].start
        assert start.earliest <= real <= start.latest
        assert 0.5 < (start.start - now) / (real - now) < 2


@pytest.mark.parametrize("seed", range(3))
def test_nothing_after_now_is_looked_at(seed):
    jobs, inf = one_at_a_time(seed, 100), float("inf")
    now = jobs[70].submit + HOUR
    known = [
        job._replace(
            start=job.start if job.start <= now else inf,
            end=job.end if job.end <= now else inf,
            held_cpus=job.held_cpus if job.start <= now else 0,
        )
        for job in jobs
        if job.submit <= now
    ]
    assert Forecast(known, now).of_pending() == Forecast(jobs, now).of_pending() != []


def test_holds_begin_times_dependencies_and_maintenance_put_a_start_off():
    def job(name, **fields):
        return Seen(name, "ann", "p", 1, 1, 0, 4 * HOUR, 0, 0)._replace(**fields)

    jobs = [
        job("running", start=0),
        job("held", eligible=float("inf")),
        job("after held", after=("held",)),
        job("begin", eligible=5 * HOUR),
        job("second", after=("running",)),
        job("third", after=("second",)),
        job("long", limit=40 * HOUR),
    ]
    made = Forecast(jobs, 60, {"cpu": 8}, [Closure("p", 30 * HOUR, 50 * HOUR)])
    starts = {start.id: start for start in made.of_pending()}
    assert starts["held"].start is None and starts["after held"].start is None
    assert starts["begin"].earliest >= 5 * HOUR
    assert HOUR < starts["second"].start < starts["third"].start - HOUR < 30 * HOUR
    assert starts["long"].earliest == 50 * HOUR


@pytest.fixture
def forecast(tmp_path):
    rows = [row(n, 0, n * HOUR, HOUR, Timelimit="10:00:00") for n in range(1, 9)]
    rows.append(row(9, 0, 9 * HOUR, 600, Timelimit="10:00:00", State="RUNNING", **UNKNOWN))
    rows += [row(n, 0, None, Timelimit="10:00:00", **PENDING) for n in ("10", "11_[1-3]")]
    rows.append(row(12, 0, None, 900))
    (tmp_path / "now.txt").write_text(table(rows))
    (tmp_path / "slurm.conf").write_text(CONF)
    site = "-f", tmp_path / "slurm.conf", "--timezone", "UTC"
    return lambda *args: rota("forecast", tmp_path / "now.txt", *site, *args)


def test_a_snapshots_pending_jobs_each_get_a_time_and_an_interval(forecast):
    told = json.loads(forecast("--json").stdout)
    assert told["now"] == EPOCH + 9 * HOUR + 600
    assert [job["id"] for job in told["jobs"]] == ["10", "11_1", "11_2", "11_3"]
    assert all(told["now"] <= j["earliest"] < j["start"] < j["latest"] for j in told["jobs"])
    assert told["jobs"][0]["start"] < told["jobs"][-1]["start"] < told["now"] + 8 * HOUR
    assert "11_3" in forecast().stdout and "FOUR TIMES IN FIVE" in forecast().stdout


def test_an_earlier_now_sees_the_queue_as_it_was(forecast):
    told = json.loads(forecast("--json", "--now", moment(7 * HOUR + 1)).stdout)
    assert [job["id"] for job in told["jobs"]][:3] == ["8", "9", "10"]


def test_two_ways_of_asking_are_compared(forecast, tmp_path):
    (tmp_path / "slurm.conf").write_text(CONF.replace("CPUs=4", "CPUs=6"))
    ways = "-c 2 --mem=1G -t 20", "-c 6 --mem=1G -t 600"
    small, large = json.loads(forecast("--json", "--job", ways[0], "--job", ways[1]).stdout)["jobs"]
    assert (small["id"], large["id"]) == ways
    assert small["start"] + HOUR < large["start"]


@pytest.mark.parametrize("options", ["-N 9", "--no-such-option", "-p nowhere"])
def test_a_job_that_the_site_would_refuse_is_refused(forecast, options):
    done = forecast("--job", options)
    assert done.exit_code and f"--job '{options}'" in done.stderr


def test_a_snapshots_listings_are_heeded(forecast, tmp_path):
    def start(job, *listing):
        return json.loads(forecast("--json", "--job", job, *listing).stdout)["jobs"][0]["start"]

    (tmp_path / "slurm.conf").write_text(CONF + "NodeName=n2 CPUs=4 RealMemory=16000\n")
    (events := tmp_path / "events").write_text(
        f"NodeName|TimeStart|TimeEnd|State\nn2|{moment(0)}|Unknown|DOWN\n"
    )
    assert start("-c 4 -t 20") < start("-c 4 -t 20", "--events", events)
    (booked := tmp_path / "reservations").write_text(
        f"Name|NodeName|TimeStart|TimeEnd\nall|n[1-2]|{moment(30 * HOUR)}|{moment(40 * HOUR)}\n"
    )
    listing = "--reservations", booked
    assert start("-t 20", *listing) < EPOCH + 30 * HOUR
    assert start("-t 2-0", *listing) == EPOCH + 40 * HOUR
    assert start("-t 20 --reservation all", *listing) == EPOCH + 30 * HOUR


@pytest.mark.parametrize(("hour", "order"), [(9.1, ["12", "11", "10"]), (7.5, ["10", "11", "12"])])
def test_priorities_order_the_queue_unless_they_are_from_a_later_time(tmp_path, hour, order):
    rows = [row(n, 0, n * HOUR, HOUR, Priority="5") for n in range(1, 10)]
    rows += [row(n, 0, None, Priority=str(n), **PENDING) for n in range(10, 13)]
    (tmp_path / "now.txt").write_text(table(rows))
    now = "--now", moment(int(hour * HOUR)), "--timezone", "UTC"
    jobs = json.loads(rota("forecast", tmp_path / "now.txt", *now, "--json").stdout)["jobs"]
    assert [job["id"] for job in sorted(jobs, key=lambda job: job["start"])][-3:] == order
