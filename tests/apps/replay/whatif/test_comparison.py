"""`rota compare`."""

import csv
import os
import threading
from pathlib import Path

import pytest

from rota.model.accounts import Accounts, Association
from rota_replay.readers import read_history
from rota_replay.whatif.demand import with_jitter, with_load
from rota_replay.whatif.measure import entitlements
from rota_slurm.conf import parse_config
from support.sacct import moment, row, table
from support.whatif import CONF, FAVOUR_BOB, busy_jobs, refusal, rota, rota_json, write_site

FAIR = "PriorityWeightFairshare=100000"


def sides(site, *changes, repeats=1):
    withs = [word for change in changes for word in ("--with", change)]
    return rota_json("compare", *site, *withs, "--repeats", repeats)["sides"]


def value(side, key):
    return side["overall"][key]["value"]


def job(at, args, runtime, user="ann"):
    return {"at": at, "user": user, "args": args, "runtime": runtime}


def test_it_says_who_gains_and_who_loses(site):
    _, fair = sides(site, FAIR, repeats=3)
    verdicts = {name: group["mean_wait"]["verdict"] for name, group in fair["by_account"].items()}
    assert verdicts == {"big": "worse", "small": "better"}
    assert fair["by_user"]["bob"]["mean_wait"] == fair["by_account"]["small"]["mean_wait"]
    assert fair["by_partition"]["main"]["mean_wait"] == fair["overall"]["mean_wait"]
    assert list(fair["by_size"]) == ["2-4 CPUs"]
    assert fair["finding"][0].startswith("Mean wait falls from")
    assert "wait longer in the replay, on average: big (" in fair["finding"][-1]


def test_one_run_of_a_side_is_the_replay_with_its_settings(site):
    replayed = rota_json("replay", *site, "--set", FAIR)
    _, side = sides(site, FAIR)
    for key in ("jobs", "mean_wait", "median_wait", "p95_wait", "mean_bounded_slowdown"):
        assert value(side, key) == pytest.approx(replayed[key])
    assert side["overall"]["mean_wait"]["verdict"] == "untested"


@pytest.mark.parametrize(
    "question",
    [
        ("compare", "--with", FAIR),
        ("sweep", "--vary", "PriorityWeightFairshare=10,100000"),
        ("tune", "--vary", "PriorityWeightFairshare=1..100000", "--trials", 2),
    ],
)
def test_until_is_a_history_that_ends_there(question, tmp_path):
    command, *options = *question, "--repeats", 2
    whole = write_site(tmp_path, busy_jobs(4))
    shortened = rota_json(command, *whole, *options, "--until", busy_jobs(2)[-1]["at"])
    assert shortened == rota_json(command, *write_site(tmp_path, busy_jobs(2)), *options)


def test_jobs_that_still_wait_at_until_are_measured(site):
    assert rota_json("replay", *site, "--until", 300)["jobs"] == 4
    for side in sides([*site, "--until", 300], FAIR):
        assert (value(side, "jobs"), value(side, "shut_out")) == (12, 0)


def test_until_keeps_the_cluster_that_the_whole_history_shows(tmp_path):
    rows = [row(1), row(2, 1, 60), row(3, 500, 500, NodeList="n2")]
    (tmp_path / "sacct").write_text(table(rows))
    site = [tmp_path / "sacct", "--timezone", "UTC", "--until", moment(400)]
    baseline, _ = sides(site, FAIR)
    assert value(baseline, "jobs") == 2
    assert value(baseline, "max_wait") == rota_json("replay", *site)["max_wait"] < 30


@pytest.mark.parametrize("window", [("--until", -1), ("--warm-up", "1000s", "--until", 2000)])
def test_an_until_that_leaves_nothing_to_measure_is_refused(site, window):
    assert "--until: no job to measure" in refusal("compare", *site, "--with", FAIR, *window)


def test_a_change_that_only_moves_a_timer_is_called_noise(tmp_path):
    # The second job waits for the next full pass, which comes every minute or so.
    conf = CONF + "SchedulerParameters=bf_interval=-1,default_queue_depth=1\n"
    jobs = [job(1000 * n + 7 * n, "-n 1 -t 5", 10) for n in range(5) for _ in range(6)]
    site = write_site(tmp_path, jobs, conf)
    text = rota("compare", *site, "--with", "SchedulerParameters.sched_interval=61").stdout
    assert "Mean wait shows no clear change" in text and "is within noise." in text


def test_one_lucky_fit_is_not_a_finding(tmp_path):
    # The policy helps bob only because the first job happens to end a minute after he arrives.
    jobs = [job(0, "-n 16 -t 120", 6060), job(10, "-n 16 -t 120", 7000)]
    site = write_site(tmp_path, [*jobs, job(6000, "-n 16 -t 1", 60, "bob")])
    (policy := tmp_path / "bob.py").write_text(FAVOUR_BOB)
    _, side = sides(site, f"Policies={policy}", repeats=3)
    cell = side["by_user"]["bob"]["mean_wait"]
    assert cell["change"] < 0 and cell["verdict"] == "noise"


def test_run_times_vary_evenly_and_stay_within_their_limits(tmp_path):
    kinds = [("-t 60", 1000), ("-t 20", 1190), ("-t 1", 600), ("", 7190)]
    history = read_history(Path(write_site(tmp_path, [job(0, *k) for k in kinds] * 200)[0]))
    varied = with_jitter(history, parse_config(CONF).cluster, 1).submissions
    free, near, over, default = ([job.runtime for job in varied[n::4]] for n in range(4))
    assert 950 <= min(free) < 960 and 1040 < max(free) <= 1050
    assert sum(free) / 200 == pytest.approx(1000, abs=6)
    assert (max(near), set(over), max(default)) == (1200, {600}, 7200)


def test_it_says_what_it_rests_on(tmp_path):
    (history := tmp_path / "sacct.txt").write_text(
        "JobID|User|Submit|Start|End|State|ReqCPUS\n"
        "1|ann|2024-06-01T08:00:00|2024-06-01T09:00:00|2024-06-01T09:10:00|COMPLETED|1\n"
        "2|bob|2024-06-01T08:30:00|None|2024-06-01T08:30:01|CANCELLED|1\n"
    )
    report = tmp_path / "r.html"
    result = rota("compare", history, "--with", "load=2", "--repeats", 1, "--report", report)
    for text in (result.output, report.read_text()):
        assert "1 job: were cancelled while pending" in text and "inferred from the history" in text
        assert "where 60.0 min was recorded" in text and "do not rely on these waits" in text
    for command in ("sweep", "tune"):
        args = (
            command,
            history,
            "--vary",
            "load=2",
            "--repeats",
            1,
            "--resume",
            tmp_path / command,
        )
        for _ in ("afresh", "resumed"):
            assert "do not rely on these waits" in rota(*args).stdout


def test_it_says_when_the_baseline_itself_refuses_jobs(tmp_path):
    site = write_site(tmp_path, [job(0, "-N 9", 5), job(0, "-t 1", 5)])
    text = rota("compare", *site, "--with", FAIR, "--repeats", 1).stdout
    assert "In the baseline itself, jobs are rejected or never start: 1." in text


def test_it_says_when_nothing_changes_and_when_repeats_do_not_differ(tmp_path):
    site = write_site(tmp_path, [job(0, "-n 16 -t 1", 60)] * 3)
    result = rota("compare", *site, "--set", "SchedulerType=sched/fcfs", "--repeats", 2,
                  "--set", "PriorityType=priority/basic", "--with", FAIR)  # fmt: skip
    assert "It changes none of the figures of the replay." in result.stdout
    assert "came out the same" in result.stdout
    assert "changing PriorityWeightFairshare has no effect" in result.stderr


def test_a_side_may_be_another_file_with_a_policy(site, tmp_path):
    (tmp_path / "bob.py").write_text(FAVOUR_BOB)
    (other := tmp_path / "my other.conf").write_text(CONF + "Policies=./bob.py\n")
    _, bare, named = sides(site, other, f"name=new conf='{other}'")
    assert (named["name"], named["overall"]) == ("new", bare["overall"])
    assert bare["by_user"]["bob"]["mean_wait"]["change"] < -500


def test_a_side_may_hold_lines_about_nodes_and_partitions(site, tmp_path):
    (tmp_path / "6.conf").write_text(CONF.replace("1-4", "1-6"))
    lines = 'NodeName=n[5-6] CPUs=4 Reason="on loan" PartitionName=main Nodes+=n[5-6] name=more'
    quoted = "'NodeName=n[5-6] CPUs=4' Partition.main.Nodes=ALL"
    _, bare, whole, six = sides(site, lines, quoted, tmp_path / "6.conf")
    assert bare["name"] == "more" and bare["overall"] == whole["overall"] == six["overall"]


def test_more_and_fewer_nodes_equal_a_conf_that_has_them(site, tmp_path):
    for nodes in (2, 6):
        (tmp_path / f"{nodes}.conf").write_text(CONF.replace("1-4", f"1-{nodes}"))
    files = [tmp_path / "6.conf", tmp_path / "2.conf"]
    base, more, fewer, six, two = sides(site, "nodes=+2", "nodes.main=-50%", *files)
    assert (more["overall"], fewer["overall"]) == (six["overall"], two["overall"])
    assert value(more, "mean_wait") < value(base, "mean_wait") < value(fewer, "mean_wait")


def test_the_lower_utilisation_of_a_larger_cluster_is_not_called_worse(site):
    assert sides(site, "nodes=+8", repeats=3)[1]["overall"]["utilization"]["verdict"] == "lower"


def test_added_nodes_take_nothing_from_a_later_default_line(tmp_path):
    conf = CONF + "NodeName=DEFAULT Sockets=2 CoresPerSocket=32 State=FUTURE\n"
    (tmp_path / "6.conf").write_text(conf.replace("1-4", "1-6"))
    _, more, six = sides(write_site(tmp_path, conf=conf), "nodes=+2", tmp_path / "6.conf")
    assert more["overall"] == six["overall"]


def test_added_nodes_have_the_gpus_and_features_of_their_model(tmp_path):
    conf = CONF + "NodeName=g1 CPUs=2 Gres=gpu:1 Features=a,b\nPartitionName=gpu Nodes=g1\n"
    site = write_site(tmp_path, [job(0, "-p gpu -C b --gres=gpu:a100:1 -t 20", 900)] * 2, conf)
    (tmp_path / "gres.conf").write_text("NodeName=g1 Name=gpu Type=a100 File=/dev/nvidia0\n")
    base, more = sides(site, "nodes.gpu=+1")
    assert value(more, "max_wait") < 5 and value(base, "max_wait") >= 900


def test_a_trace_with_no_conf_gets_a_larger_pool(tmp_path):
    rows = [f"{n} 0 -1 100 4 -1 -1 4 100 -1 1 1 1 -1 -1 -1 -1 -1\n" for n in (1, 2)]
    (trace := tmp_path / "t.swf").write_text("".join(["; MaxProcs: 4\n", *rows]))
    base, twice = sides([trace, "--set", "SchedulerType=sched/easy"], "nodes=+100%")
    assert (value(base, "max_wait"), value(twice, "max_wait")) == (100, 0)


def test_jobs_that_no_longer_run_are_the_first_thing_said(tmp_path):
    site = write_site(tmp_path, [job(0, "-N 4 -n 16 -t 20", 900)] * 2 + [job(5, "-t 1", 9, "bob")])
    _, fewer, _ = sides(site, "nodes=-1", "Partition.main.State=DOWN")
    assert fewer["finding"][0].startswith("2 more jobs are rejected or never start")
    report = tmp_path / "r.html"
    text = rota("compare", *site, "--with", "Partition.main.State=DOWN", "--report", report).stdout
    assert "3 more jobs are rejected" in text and "none ran" in text


@pytest.mark.parametrize("factor", [0.5, 1.25, 3])
def test_load_scales_the_work_and_keeps_the_clock(site, factor):
    history = read_history(Path(site[0]))
    before, after = history.submissions, with_load(history, factor).submissions
    work = [sum(job.runtime for job in jobs) for jobs in (before, after)]
    assert work[1] / work[0] == pytest.approx(factor, rel=0.03)
    assert {job.at for job in after} <= {job.at for job in before}
    assert len({job.number for job in after}) == len(after) == round(factor * len(before))


def test_less_load_leaves_no_dependency_dangling(tmp_path):
    chain = [job(n, f"-t 5 -d afterok:{n}" if n else "-t 5", 10 + n) for n in range(8)]
    _, less, more = sides(write_site(tmp_path, chain), "load=0.3", "load=2")
    assert (value(less, "shut_out"), value(more, "shut_out"), value(more, "jobs")) == (0, 0, 16)


def test_exact_limits_let_a_short_job_backfill_and_raise_no_limit(tmp_path):
    jobs = [
        job(0, "-N 3 -n 12 -t 60", 3600),
        job(10, "-N 4 -n 16", 99999),
        job(20, "-n 4 -t 120", 90, "bob"),
    ]
    base, exact = sides(write_site(tmp_path, jobs), "limits=exact")
    waits = [side["by_user"]["bob"]["mean_wait"]["value"] for side in (base, exact)]
    assert waits[0] > 10000 and waits[1] <= 30
    assert value(exact, "jobs") == 3


def test_usage_counts_while_jobs_arrive(tmp_path):
    jobs = [job(0, "-A a -n 12 -t 60", 3000), job(0, "-A b -n 4 -t 60", 500, "bob")]
    site = write_site(tmp_path, [*jobs, job(1000, "-A b -t 1", 1, "bob")])
    base, _ = sides([*site, "--set", "SchedulerType=sched/fcfs"], FAIR)
    assert value(base, "utilization") == pytest.approx(14 / 16)
    figures = base["by_account"]["a"]
    assert (figures["usage"]["value"], figures["share"]["value"]) == pytest.approx((12 / 14, 0.5))
    assert value(base, "share_gap") == pytest.approx(12 / 14 - 0.5)


def test_shares_follow_the_tree_and_skip_idle_accounts():
    tree = [("x", "root", 3), ("y", "root", 1), ("a", "x", 2), ("b", "x", 1), ("idle", "x", 9)]
    accounts = Accounts([Association(account=a, parent=p, shares=s) for a, p, s in tree])
    assert entitlements(accounts, ["a", "b", "y"]) == pytest.approx([0.5, 0.25, 0.25])


@pytest.mark.parametrize("length", ["60", "1h", "0.04 d"])
def test_the_warm_up_is_left_out(site, length):
    base, _ = sides([*site, "--warm-up", length], FAIR)
    assert value(base, "jobs") == 36


def test_processes_give_what_one_does(site):
    args = ("compare", *site, "--with", FAIR, "--repeats", 2)
    assert rota_json(*args, "--workers", 2) == rota_json(*args)


def test_a_conf_may_come_through_a_pipe(site, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=(CONF,), daemon=True).start()
    assert sides([site[0], "-f", pipe], FAIR) == sides(site, FAIR)
    assert "Save it to a file" in refusal("compare", *site, "--with", f"conf={pipe}")


def test_names_stay_text_in_csv_and_on_a_terminal(tmp_path):
    site = write_site(tmp_path, busy_jobs(2, "=cmd()", "\x1b[2Jbob"))
    result = rota("compare", *site, "--with", FAIR, "--repeats", 2, "--csv", tmp_path / "out.csv")
    assert "\x1b" not in result.stdout and "\\x1b[2Jbob" in result.stdout
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = {(r["side"], r["group"], r["figure"]): r for r in csv.DictReader(file)}
    row = rows[FAIR, "'=cmd()", "mean_wait"]
    assert float(row["change"]) == pytest.approx(float(row["value"]) - float(row["baseline"]))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("PriorityWeightFairshar=1", "Did you mean PriorityWeightFairshare?"),
        ("PriorityWeightAge=lots", "error: 'PriorityWeightAge=lots': "),
        ("lod=2", "Did you mean load?"),
        ("missing.conf", "neither KEY=VALUE nor a file"),
        ("accounts=", "names no file"),
        ("load=0", "a factor above 0"),
        ("load=1e9", "at most 10"),
        ("nodes=4", "Write +4"),
        ("nodes=-4", "has 4 nodes"),
        ("nodes=+1%", "less than one"),
        ("nodes.mian=+1", "Did you mean"),
        ("limits=tight", "exact or requested"),
        ("name=baseline load=2", "two sides are named"),
        ("", "changes nothing"),
        ("Comment='open", "quotes"),
    ],
)
def test_a_bad_side_is_refused(site, change, words):
    assert words in refusal("compare", *site, "--with", change)


def test_no_output_overwrites_an_input(site):
    assert "already uses it" in refusal("compare", *site, "--with", FAIR, "--csv", site[2])
    assert Path(site[2]).read_text() == CONF


def test_a_failure_spares_earlier_outputs_and_success_replaces_them(site, tmp_path):
    (policy := tmp_path / "bad.py").write_text(FAVOUR_BOB.replace("100000 *", "1 // 0 *"))
    (old := tmp_path / "old.html").write_text(earlier := "earlier\n" * 100_000)
    args = ("compare", *site, "--repeats", 1, "--report", old, "--csv", tmp_path / "new.csv")
    refusal(*args, "--with", f"Policies={policy}")
    assert old.read_text() == earlier and not (tmp_path / "new.csv").exists()
    rota(*args, "--with", FAIR)
    assert old.read_text().endswith("</html>\n")


def test_a_conf_with_no_nodes_is_refused(tmp_path):
    assert "declares no node" in refusal("replay", *write_site(tmp_path, conf=""))


def test_a_failing_policy_is_named_with_its_side(site, tmp_path):
    (policy := tmp_path / "bad.py").write_text(FAVOUR_BOB.replace("100000 *", "1 // 0 *"))
    error = refusal("compare", *site, "--with", f"name=mine Policies={policy}", "--workers", 2)
    assert "mine" in error and f"{policy}:5: ZeroDivisionError" in error
