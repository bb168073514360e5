"""The verdict on a comparison, its weeks, and results that come in parts."""

import json

import pytest

from rota_replay.whatif.noise import differences, margin
from support.sacct import moment, row, table
from support.whatif import busy_jobs, rota, rota_json, write_site

FAIR = "PriorityWeightFairshare=100000"
QUESTIONS = [
    ("compare", "--with", "load=2"),
    ("sweep", "--vary", "load=2"),
    ("tune", "--vary", "load=0.5", "--trials", 1),
]


def recorded(tmp_path, wait):
    """Jobs that have the cluster to themselves, and are recorded to have waited."""
    rows = [row(n + 1, 5000 * n, 5000 * n + wait * (n % 2)) for n in range(4)]
    (tmp_path / "sacct").write_text(table(rows))
    return tmp_path / "sacct", "--timezone", "UTC", "--repeats", 1


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_poor_baseline_is_said_first_and_nothing_rests_on_it(tmp_path, question):
    args = (*question, *recorded(tmp_path, 3600))
    result, text = rota_json(*args), rota(*args).stdout
    assert result["unreliable"] and text.startswith("The verdict on the baseline is poor")
    assert result["trust"]["next_step"] in text
    if question[0] == "tune":
        assert (result["outcome"], result["best"], result["lines"]) == ("unreliable", None, [])
        assert "Nothing is recommended" in text and "load=" not in text
    else:
        assert "This finding is unreliable" in text
    assert not rota_json(*question, *recorded(tmp_path, 0))["unreliable"]


def test_it_counts_the_weeks_in_which_a_gain_holds(tmp_path):
    week, quiet = 7 * 86400, {"user": "ann", "args": "-A big -t 5", "runtime": 9}
    busy = [job | {"at": job["at"] + n * week} for n in (0, 2) for job in busy_jobs(1)]
    jobs = sorted(
        [*busy, *(quiet | {"at": n * week + 9000} for n in (1, 3))], key=lambda j: j["at"]
    )
    args = (*write_site(tmp_path, jobs), "--set", "SchedulerType=sched/easy", "--repeats", 1)
    side = rota_json("compare", *args, "--with", "nodes=+4")["sides"][1]
    assert [side["weeks"][key] for key in ("better", "worse", "total")] == [2, 0, 3]
    assert (
        "The replayed mean wait is shorter in 2 of 3 weeks, and longer in none." in side["finding"]
    )


def test_a_groups_interval_is_a_95_percent_one_however_many_groups_there_are():
    changes = [-10, -12, -14]
    lucky, others = [(100, 100 + change) for change in changes], [(100, 90), (100, 111), (100, 99)]
    found = differences([lucky, *[others] * 50], -1)[0]
    assert (found.change_margin, found.verdict) == (margin(changes), "noise")


@pytest.mark.slow
def test_a_comparison_shows_results_as_they_come_and_goes_on_after_a_failure(tmp_path, cache):
    (policy := tmp_path / "policy.py").write_text(
        "import os\nfrom rota.api import hookimpl\n@hookimpl\ndef rota_on_events():\n"
        f"    assert not os.path.exists({str(tmp_path / 'broken')!r})\n"
    )
    args = ("compare", *write_site(tmp_path, busy_jobs(1)), "--repeats", 2)
    args += ("--with", FAIR, "--with", f"Policies={policy}", "--report", tmp_path / "r.html")
    (tmp_path / "broken").touch()
    assert f"{FAIR}, after run 1 of 2: replayed mean wait" in rota(*args, status=1).stderr
    (tmp_path / "broken").unlink()
    resumed, page = rota(*args), (tmp_path / "r.html").read_text()
    assert "took 2 runs" in resumed.stderr and not list(cache.iterdir())
    assert (resumed.stdout, page) == (rota(*args).stdout, (tmp_path / "r.html").read_text())


def test_a_run_is_reused_only_for_the_same_question(tmp_path):
    args = ("compare", *write_site(tmp_path, busy_jobs(1)), "--repeats", 1)
    args += ("--resume", record := tmp_path / "runs")
    old = {"key": "run/0123/4567/0/None/None", "value": {"measures": {}}}
    record.write_text(head := f'{{"format":"rota-resume","version":1}}\n{json.dumps(old)}\n')
    line = "ReservationName=m StartTime=60 Duration"
    for change in (f"{line}=1", f"{line}=2", "User.ann.MaxJobs=1", "User.ann.MaxJobs=2"):
        assert "took 2" not in rota(*args, "--with", change).stderr
    assert "took 2" in rota(*args, "--with", f"name=other {line}=1").stderr
    assert record.read_text().startswith(head)


@pytest.mark.parametrize(
    ("option", "listing"),
    [
        ("--events", "NodeName|TimeStart|TimeEnd|State\nn1|{}|{}|DOWN\n"),
        ("--reservations", "Name|NodeName|TimeStart|TimeEnd|Flags\nm|n1|{}|{}|MAINT\n"),
    ],
)
def test_no_run_is_reused_after_a_listing_is_edited(tmp_path, option, listing):
    args = ("compare", *recorded(tmp_path, 0), "--with", "load=2", option, tmp_path / "listing")
    results = []
    for end in (6000, 6000, 7000):
        (tmp_path / "listing").write_text(listing.format(moment(4000), moment(end)))
        results.append(rota(*args, "--resume", tmp_path / "runs"))
    assert ["took" in result.stderr for result in results] == [False, True, False]
    assert results[0].stdout == results[1].stdout != results[2].stdout


def test_a_comparison_needs_no_cache_that_it_can_write_to(tmp_path, monkeypatch):
    site = write_site(tmp_path, busy_jobs(1))
    monkeypatch.setenv("XDG_CACHE_HOME", site[0])
    assert "give --resume FILE" in rota("compare", *site, "--with", FAIR, "--repeats", 1).stderr
