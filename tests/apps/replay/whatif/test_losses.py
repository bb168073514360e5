"""A side that does less, or throws work away, is not called better."""

import json

import pytest

from rota_replay.whatif.runner import RUN
from support.whatif import CONF, busy_jobs, rota, rota_json, write_site

TIERS = """\
SelectTypeParameters=CR_CPU
NodeName=n1 CPUs=4
PartitionName=low Nodes=ALL Default=YES
PartitionName=high Nodes=ALL PriorityTier=5
"""
PREEMPT = "PreemptType=preempt/partition_prio PreemptMode="
REFUSE_BIG = """\
from rota.api import Reject, hookimpl

@hookimpl
def rota_job_submit(request):
    return Reject("no") if request.account == "big" else None
"""


def job(at, args, runtime, user="ann"):
    return {"at": at, "user": user, "args": args, "runtime": runtime}


@pytest.fixture
def tiers(tmp_path):
    """In each of four rounds a long job is half done when an urgent one comes."""
    jobs = []
    for start in range(0, 40_000, 10_000):
        jobs += [job(start, "-n 4 -t 120", 3600), job(start + 1800, "-n 4 -p high", 900, "bob")]
    return write_site(tmp_path, [*jobs, job(40_000, "-n 1", 1, "cat")], TIERS)


def side(site, change, repeats=3):
    return rota_json("compare", *site, "--with", change, "--repeats", repeats)["sides"][1]


def test_work_that_a_requeue_throws_away_is_no_gain_in_utilisation(tiers, tmp_path):
    found = side(tiers, f"{PREEMPT}REQUEUE")
    overall = found["overall"]
    assert overall["utilization"]["verdict"] == "same"
    assert overall["lost_cpu_hours"]["value"] == pytest.approx(8, abs=0.05)
    assert (overall["requeues"]["value"], overall["requeues"]["verdict"]) == (4, "worse")
    said, page = "Work is lost: 8 more CPU-hours", tmp_path / "page.html"
    assert found["warnings"][0].startswith(said)
    text = rota("compare", *tiers, "--with", f"{PREEMPT}REQUEUE", "--repeats", 1, "--report", page)
    assert said in text.stdout and said in page.read_text()


def test_a_replay_counts_the_same_work_as_a_comparison(tiers):
    settings = [word for pair in f"{PREEMPT}CANCEL".split() for word in ("--set", pair)]
    summary, overall = rota_json("replay", *tiers, *settings), side(tiers, f"{PREEMPT}CANCEL", 1)
    assert summary["utilization"] == 4 * 900 / 40_000
    for key in ("utilization", "lost_cpu_hours", "cut_short"):
        assert summary[key] == pytest.approx(overall["overall"][key]["value"])
    assert "8 CPU-hours, in 0 requeues and 4 jobs cut" in rota("replay", *tiers, *settings).stdout


@pytest.mark.parametrize(
    ("mode", "said"),
    [("CANCEL", "4 more jobs are cut short"), ("SUSPEND,GANG", "A job is suspended for")],
)
def test_waits_that_fall_because_jobs_are_stopped_are_doubtful(tiers, mode, said):
    found = side(tiers, PREEMPT + mode)
    assert found["overall"]["mean_wait"]["verdict"] == "doubtful"
    assert found["by_user"]["bob"]["mean_wait"]["verdict"] == "better"
    assert any(warning.startswith(said) for warning in found["warnings"])


def test_new_timeouts_are_named_and_their_work_is_not_counted(tmp_path):
    jobs = [job(100 * n, "-n 16", 1000) for n in range(6)]
    jobs += [job(600, "-n 16 -t 1", 1000), job(9000, "-n 1", 1, "bob")]
    found = side(write_site(tmp_path, jobs), "PartitionName=main DefaultTime=5")
    overall = found["overall"]
    assert (overall["timeouts"]["baseline"], overall["timeouts"]["value"]) == (1, 7)
    assert (overall["cut_short"]["baseline"], overall["cut_short"]["value"]) == (0, 6)
    assert overall["utilization"]["value"] == 60 / 9000
    assert overall["mean_wait"]["verdict"] == "doubtful"
    assert "New timeouts: 6 more jobs reach a time limit." in found["finding"]


@pytest.mark.parametrize("how", ["Policies=./refuse.py", "PartitionName=main MaxTime=10"])
def test_an_account_that_can_no_longer_run_anything_is_named(site, tmp_path, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "refuse.py").write_text(REFUSE_BIG)
    found = side(site, how)
    assert found["stopped"] == {"account": ["big"], "user": ["ann"], "partition": []}
    assert found["finding"][1] == "Account big can no longer run anything."
    assert found["by_account"]["big"]["shut_out"]["value"] == 32
    assert found["by_account"]["big"]["share"]["value"] == 0.5
    assert "better" not in {cell["verdict"] for cell in found["overall"].values()}


def test_a_user_whom_a_lighter_load_leaves_out_has_not_been_stopped(tmp_path):
    jobs = [job(n, "-n 1", 10 + n, f"user{n}") for n in range(10)]
    assert side(write_site(tmp_path, jobs), "load=0.5", 1)["warnings"] == []


def test_every_task_of_a_rejected_array_counts(tmp_path):
    site = write_site(tmp_path, [job(0, "-a 1-30 -t 60", 10), job(5, "-t 1", 10)])
    found = side(site, "MaxArraySize=5", 1)
    assert found["overall"]["shut_out"]["change"] == 30


def test_nodes_that_a_comparison_adds_to_no_partition_are_named(site):
    found = side(site, "NodeName=extra[1-2] CPUs=16", 1)
    assert "no partition" in found["finding"][0] and "extra[1-2]" in found["finding"][0]
    assert side(site, "nodes=-1", 1)["warnings"] == side(site, "nodes=+1", 1)["warnings"] == []


def test_the_higher_utilisation_of_a_smaller_cluster_is_not_called_better(site):
    found = side(site, "PartitionName=main Nodes=n[1-3]")
    assert found["overall"]["utilization"]["verdict"] == "higher"


def test_a_sweep_names_what_each_point_loses(tiers, tmp_path):
    vary = ("--vary", "PreemptType=preempt/partition_prio", "--vary", "PreemptMode=CANCEL,REQUEUE")
    vary += ("--resume", tmp_path / "runs")
    text = rota("sweep", *tiers, *vary).stdout
    assert "lost CPU-h" in text and "! looks better, but less gets done." in text
    assert "PreemptMode=CANCEL, as replayed\n  User ann can no longer run anything." in text
    cancel, requeue = rota_json("sweep", *tiers, *vary)["points"]
    assert cancel["stopped"]["user"] == ["ann"]
    assert requeue["warnings"][0].startswith("Work is lost")


def test_a_search_does_not_win_by_throwing_work_away_unless_it_may(tiers):
    search = ("--vary", "PreemptType=preempt/partition_prio", "--vary", "PreemptMode=REQUEUE")
    search += ("--minimize", "user.bob.mean_wait", "--trials", 1, "--repeats", 1)
    text = rota("tune", *tiers, *search).stdout
    assert "FAILS: lost_cpu_hours" in text and "No candidate meets" in text
    text = rota("tune", *tiers, *search, "--require", "lost_cpu_hours <= 100").stdout
    assert "The gain holds" in text and "Work is lost" in text


def test_runs_whose_figures_meant_something_else_are_kept_and_not_used(tmp_path):
    record = tmp_path / "runs"
    sweep = ("sweep", *write_site(tmp_path, busy_jobs(1), CONF), "--repeats", 1, "--json")
    sweep += ("--vary", "PriorityWeightAge=5", "--resume", record)
    expected = rota(*sweep).stdout
    header, *lines = record.read_text().splitlines()
    old = []
    for entry in map(json.loads, lines):
        entry["value"]["measures"]["all"]["all"]["utilization"] = 0.99
        old.append(json.dumps(entry | {"key": entry["key"].replace(RUN, "run/")}))
    record.write_text("\n".join([header, *old, ""]))
    again = rota(*sweep)
    assert again.stdout == expected and "2 runs of a release that measured other" in again.stderr
    assert record.read_text().splitlines()[1:3] == old


def test_cpus_that_jobs_share_count_once_and_are_no_sure_gain(site):
    change = "PartitionName=main OverSubscribe=FORCE:4"
    found, summary = side(site, change), rota_json("replay", *site, "--set", change)
    assert summary["utilization"] == side(site, change, 1)["overall"]["utilization"]["value"]
    assert summary["utilization"] < rota_json("replay", *site)["utilization"]
    assert found["warnings"][0].startswith("Jobs share CPUs for")
    assert found["overall"]["mean_wait"]["verdict"] == "doubtful"
    assert found["by_user"]["bob"]["mean_wait"]["verdict"] == "doubtful"
    assert side(site, f"PreemptMode=GANG {change}", 1)["overall"]["shared_cpu_hours"]["value"] == 0


@pytest.mark.parametrize(
    "change", ["SelectType=select/linear", "PartitionName=main OverSubscribe=EXCLUSIVE"]
)
def test_cpus_that_jobs_did_not_ask_for_are_no_gain_in_utilisation(tmp_path, change):
    site = write_site(tmp_path, [job(100 * n, "-n 1 -t 10", 200) for n in range(20)])
    found = side(site, change)
    assert found["overall"]["utilization"]["verdict"] == "higher"
    assert found["finding"][0].startswith("Jobs did not ask for 75% of the CPU time")


def test_a_change_of_allowed_groups_does_not_pass_for_one_without_effect(site):
    assert "no groups" in side(site, "PartitionName=main AllowGroups=staff", 1)["finding"][0]


def test_nor_does_a_search_fill_the_cluster_with_idle_cpus(tmp_path):
    site = write_site(tmp_path, [job(100 * n, "-n 1 -t 10", 200) for n in range(20)])
    search = ("--vary", "SelectType=select/linear", "--maximize", "utilization")
    assert "FAILS: unasked" in rota("tune", *site, *search, "--trials", 1, "--repeats", 1).stdout
