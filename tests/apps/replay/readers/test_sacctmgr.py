"""`--events` and `--reservations`."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from rota.errors import InputError
from rota_replay import replay
from rota_replay.command import replay_command
from support.sacct import EPOCH, moment, row, table

CONF = """\
SchedulerType=sched/easy
Licenses=matlab:2
NodeName=n[1-2] CPUs=4 RealMemory=64000
PartitionName=batch Nodes=ALL Default=YES
"""
EVENTS = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User\n"
RESERVATIONS = "Cluster|Name|NodeName|TRES|TimeStart|TimeEnd|Flags\n"
SHORT = {"Timelimit": "00:02:00"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slurm.conf").write_text(CONF)


def event(node, start, end, state="DOWN", reason="fans"):
    until = "Unknown" if end is None else moment(end)
    return f"lab|{node}|{moment(start)}|{until}|{state}|{reason}|root(0)\n"


def booking(name, nodes, start, end, tres="", flags=""):
    return f"lab|{name}|{nodes}|{tres}|{moment(start)}|{moment(end)}|{flags}\n"


def run(jobs, events=None, reservations=None, **options):
    Path("jobs.txt").write_text(table([{"Reservation": ""} | job for job in jobs]))
    for name, text in (("events", events), ("reservations", reservations)):
        if text is not None:
            Path(name).write_text(text)
            options[name] = name
    return replay("jobs.txt", conf="slurm.conf", timezone="UTC", **options)


def starts(*args, **options):
    return [job["start"] and job["start"] - EPOCH for job in run(*args, **options).jobs()]


def both_nodes(number, submit, **cells):
    return row(number, submit, submit, ReqCPUS="8", AllocTRES="cpu=8,node=2", NodeList="", **cells)


def test_a_node_is_away_until_the_last_of_its_overlapping_spells_ends():
    events = EVENTS + event("", 0, None, "", "Cluster Registered TRES") + event("n2", 50, 300)
    events += event("n2", 100, 200, "DRAIN*") + event("n2", 300, 400, reason="a|b")
    result = run([row(1), both_nodes(2, 110), row(3, 800, 800)], events)
    assert [job["wait"] for job in result.jobs()] == [0, 290, 0]
    assert result.summary["out_of_service"] == pytest.approx(350 / 800 / 2)


def test_a_node_that_saves_power_is_in_service():
    events = EVENTS + event("n1", 0, 500, "IDLE~", "") + event("n2", 0, 500, reason="Powered down")
    assert starts([both_nodes(1, 10)], events) == [10]


def test_a_node_that_slurm_conf_keeps_out_does_not_return():
    Path("slurm.conf").write_text(CONF + "DownNodes=n2 State=DOWN\n")
    assert starts([row(1, 50, 50), row(2, 50, 50)], EVENTS + event("n2", 0, 10)) == [50, 110]


def test_what_comes_after_the_last_job_does_not_prolong_the_replay():
    far = 90 * 86400
    events, later = event("n2", 30, far), booking("maint", "n1", 9000, far, flags="MAINT")
    plain, told = run([row(1)]), run([row(1)], EVENTS + events, RESERVATIONS + later)
    assert told.shares() == plain.shares()


def test_an_outage_from_before_since_holds_and_one_that_was_over_does_not():
    events = EVENTS + event("n1", 0, 50) + event("n2", 0, 500)
    assert starts([row(1, 110, 110), row(2, 110, 110)], events, since=EPOCH + 100) == [110, 170]


@pytest.mark.parametrize(
    ("listed", "state", "start"),
    [
        pytest.param(1000, "DRAIN", 2000, id="from when it fell idle, as Slurm lists it"),
        pytest.param(800, "DRAIN", 600, id="from the order, as rota does"),
        pytest.param(1000, "DOWN", 600, id="a failure comes unannounced"),
    ],
)
def test_a_drain_began_before_its_node_fell_idle(listed, state, start):
    half = {"ReqCPUS": "2", "AllocTRES": "cpu=2,mem=8G,node=1"}
    jobs = [row(1, run=5000), row(2, run=1000, NodeList="n2", **half), row(3, 600, 2000, **half)]
    assert starts(jobs, EVENTS + event("n2", listed, 2000, state))[2] == start


def test_without_node_lists_a_drain_began_as_long_before_as_a_job_has_left():
    jobs = [both_nodes(1, 0, run=200), both_nodes(2, 880, run=200), both_nodes(3, 3920, run=200)]
    events = EVENTS + event("n2", 1000, 2000, "DRAIN") + event("n2", 4000, 5000, "DRAIN")
    assert starts(jobs, events) == [0, 880, 5000]


def test_a_maintenance_keeps_back_the_jobs_that_would_run_into_it():
    maint = RESERVATIONS + booking("maint", "n[1-2]", 1000, 2000, "cpu=8", "MAINT,ALL_NODES")
    jobs = [row(1, 0, 2000), row(2, 10, 10, **SHORT)]
    assert starts(jobs, reservations=maint) == [2000, 10]
    more = ["NodeName=n3 CPUs=4 RealMemory=64000"]
    assert starts(jobs, reservations=maint, settings=more) == [2000, 10]


def test_a_reservation_was_made_after_a_start_that_it_would_have_forbidden():
    maint = RESERVATIONS + booking("maint", "n[1-2]", 1000, 2000, flags="MAINT")
    assert starts([row(1, 100, 100), row(2, 200, 2000)], reservations=maint) == [100, 2000]


def test_jobs_run_in_the_occurrence_of_the_reservation_that_they_used():
    daily = booking("class", "n2", 100, 400, "cpu=4") + booking("class", "n2", 1100, 1400, "cpu=4")
    own = {"Reservation": "class", "NodeList": "n2"} | SHORT
    jobs = [row(1, 0, 100, **own), row(2, 0, 1100, **own), row(3, 0, 0, Reservation="lost")]
    result = run(jobs, reservations=RESERVATIONS + daily)
    placed = [(job["wait"], job["nodes"][0]["name"]) for job in result.jobs()]
    assert placed == [(100, "n2"), (1100, "n2"), (0, "n1")]
    assert list(result.summary["adjusted_by_cause"].values()) == [1]


def test_a_reservation_that_was_changed_goes_on_with_its_jobs():
    rows = booking("class", "n2", 0, 100, "cpu=4") + booking("class", "n[1-2]", 100, 900, "cpu=8")
    jobs = [row(1, 50, 50, 300, Reservation="class"), row(2, 150, 900)]
    first, second = run(jobs, reservations=RESERVATIONS + rows).jobs()
    assert (first["state"], first["end"] - EPOCH, second["wait"]) == ("COMPLETED", 350, 750)


def test_a_warm_start_keeps_jobs_in_their_reservation_and_before_a_later_one():
    rows = booking("class", "n2", 0, 900) + booking("next", "n1", 7250, 9000)
    jobs = [
        row(1, 0, 0, 300),
        row(2, 0, 0, 300, Reservation="class", NodeList="n2"),
        row(3, 0, 7250, Reservation="next"),
        row(4, 110, 110, Reservation="class"),
    ]
    assert starts(jobs, None, RESERVATIONS + rows, since=EPOCH + 100) == [0, 0, 7250, 300]


def test_a_reservation_of_cores_or_licences_leaves_the_rest():
    rows = booking("cores", "n2", 0, 900, "cpu=2") + booking("lic", "", 0, 500, "license/matlab=2")
    two = {"ReqCPUS": "2", "AllocTRES": "cpu=2,node=1", "NodeList": ""}
    licensed = two | {"AllocTRES": "cpu=2,node=1,license/matlab=1"}
    jobs = [row(n, 10, 10, 100, **two) for n in range(1, 5)] + [row(5, 300, 300, **licensed)]
    assert starts(jobs, reservations=RESERVATIONS + rows) == [10, 10, 10, 110, 500]


def test_sacctmgrs_default_layouts_are_read():
    events = f"""\
   Cluster NodeName                  TimeStart             TimeEnd  State     Reason       User
---------- --------------- ------------------- ------------------- ------ ---------- ----------
       lab                 {moment(0)}             Unknown        Cluster R+
       lab n1              {moment(0)} {moment(50)}   DOWN   a|b fans    root(0)
"""
    reservations = f"""\
   Cluster            Name       TRES           TimeStart             TimeEnd UnusedWall
---------- --------------- ---------- ------------------- ------------------- ----------
       lab           class      cpu=4 {moment(0)} {moment(900)}   0.000000
"""
    result = run([row(1, 10, 10), row(2, 10, 10)], events, reservations)
    assert [job["wait"] for job in result.jobs()] == [40, 100]
    notices = " ".join(result.summary["notices"])
    assert "no column NodeName" in notices and "add the column Reservation" in notices


def test_a_listing_of_another_time_or_other_nodes_gets_a_notice():
    notices = " ".join(run([row(1)], EVENTS + event("x7", 9000, 9100)).summary["notices"])
    assert "falls within the history" in notices and "such as x7" in notices


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (RESERVATIONS, "events: it lists reservations"),
        ("NodeName|TimeStart\n", "no column TimeEnd"),
        (EVENTS + "lab|n1|soon|Unknown|DOWN||\n", "events:2: 'soon' is not a date"),
        (EVENTS + event("n1", 9000, 0), "events:2: it ends before it starts"),
        (EVENTS + event("a-very-long-na+", 0, 9), "is cut short"),
        (EVENTS + "lab|n1\n", "events:2: the row has 2 cells"),
        (EVENTS + event("n1", 0, 9) + event("n1", 0, 9).replace("lab", "x"), "several clusters"),
    ],
)
def test_a_bad_listing_is_refused_with_its_place(text, said):
    with pytest.raises(InputError, match=said):
        run([row(1)], text)


def test_the_command_takes_both_and_writes_over_neither():
    run([both_nodes(1, 10)], EVENTS + event("n1", 0, 50), RESERVATIONS + booking("r", "n2", 0, 70))
    words = "jobs.txt -f slurm.conf --timezone UTC --events events --reservations reservations"
    assert "longest 60 s" in CliRunner().invoke(replay_command, words).stdout
    assert "already uses" in str(
        CliRunner().invoke(replay_command, f"{words} --shares events").exception
    )


def test_a_job_that_misses_its_reservation_queues_with_the_rest():
    own = {"Reservation": "class", "NodeList": "n2"}
    jobs = [row(1, 0, 200, 290, **own), row(2, 1, 100, 100, **own), row(3, 2, 2, 900, **SHORT)]
    rows = RESERVATIONS + booking("class", "n2", 100, 500, "cpu=4")
    result = run(jobs, EVENTS + event("n2", 50, 300), rows)
    assert [job["start"] - EPOCH for job in result.jobs()] == [300, 500, 2]
    assert "1 job missed a reservation" in " ".join(result.summary["notices"])
