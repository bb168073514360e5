"""`rota tune`."""

import re

import pytest

from rota_replay.whatif.goals import Requirement
from rota_replay.whatif.paste import conf_lines
from rota_slurm.conf import parse_config
from support.whatif import CONF, busy_jobs, refusal, rota, rota_json, write_site

SEARCH = ("--vary", "PriorityWeightFairshare=1..100000", "--trials", 6, "--repeats", 1)
MEAN = ("--minimize", "mean_wait")


def test_the_lines_that_it_prints_bring_the_gain(site, tmp_path):
    text = rota("tune", *site, *SEARCH, *MEAN, "--require", "utilisation >= 0.9x").stdout
    assert "The gain holds" in text
    before = rota_json("replay", *site)["mean_wait"]
    (tmp_path / "slurm.conf").write_text(CONF + text[text.index("# slurm.conf") :])
    assert rota_json("replay", *site)["mean_wait"] < 0.8 * before


def test_a_calibration_is_not_among_the_lines_to_adopt(site, tmp_path):
    (found := tmp_path / "found").write_text("Set SchedulerParameters.bf_window=700\n")
    args = "--vary", "nodes=+0..+1", "--trials", 4, "--repeats", 1, "--calibration", found
    lines = rota_json("tune", *site, *args, *MEAN)["lines"]
    assert "nodes=+1" in lines[-1] and not re.search("calibration|700", str(lines))


def test_a_requirement_can_rule_out_every_gain(site):
    args = ("--vary", "PriorityWeightFairshare=50000..100000", "--trials", 2, "--repeats", 1)
    result = rota_json("tune", *site, *args, *MEAN, "--require", "account.*.mean_wait <= 1x")
    assert (result["outcome"], result["lines"]) == ("infeasible", [])
    assert "account big" in result["best"]["requirements"][0]["detail"]


def test_a_gain_that_the_rest_does_not_show_is_not_recommended(tmp_path):
    quiet = [
        {"at": 20000 + 500 * n, "user": "ann", "args": "-A big -t 5", "runtime": 9}
        for n in range(24)
    ]
    site = write_site(tmp_path, busy_jobs(3) + quiet)
    result = rota_json("tune", *site, *SEARCH, *MEAN)
    assert result["split_at"] == 20000 and result["best"]["value"] < result["baseline"]
    assert (result["outcome"], result["lines"]) == ("not_confirmed", [])
    assert result["confirmation"]["comparison"]["sides"][1]["overall"]["jobs"]["value"] == 24


def test_it_does_not_win_by_shutting_jobs_out(site):
    vary = ("--vary", "Partition.main.MaxTime=10,120", "--trials", 6, "--repeats", 1)
    result = rota_json("tune", *site, *vary, *MEAN)
    assert min(trial["value"] for trial in result["trials"]) < result["baseline"] / 10
    assert result["outcome"] == "no_gain"


def test_it_searches_a_range_of_nodes(site):
    result = rota_json("tune", *site, "--vary", "nodes=+0..+1", "--trials", 4, "--repeats", 1)
    assert result["best"]["settings"] == ["nodes=+1"]


def test_a_resumed_search_retraces_its_steps_on_other_workers(site, tmp_path):
    file = tmp_path / "resume.jsonl"
    args = ("tune", *site, *SEARCH, "--maximize", "utilization", "--resume", file, "--json")
    whole = rota(*args).stdout
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:6]))
    again = rota(*args, "--workers", 5)
    assert again.stdout == whole and "took 4 runs from" in again.stderr


def test_lines_that_slurm_reads_only_whole_are_given_whole():
    changes = ["SchedulerParameters.bf_window=90", "Partition.main.MaxTime=30"]
    changes += ["BackfillReserves=resources", "PriorityWeightAge=7"]
    assert conf_lines(parse_config(CONF, changes), ["load=2"]) == [
        "# slurm.conf",
        "PriorityWeightAge=7",
        "SchedulerParameters=bf_window=90,bf_continue",
        "PartitionName=main Nodes=n[1-4] Default=YES MaxTime=30",
        "# rota.conf, since Slurm does not know these",
        "BackfillReserves=resources",
        "# not a setting: load=2",
    ]


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        ("SchedulerParameters.bf_continue=no", ["SchedulerParameters=bf_window=600"]),
        ("SchedulerParameters=", ["# remove SchedulerParameters"]),
        ("DefMemPerNode=9", ["# remove DefMemPerCPU", "DefMemPerNode=9"]),
        ("Partition.main.MaxTime=", ["PartitionName=main Nodes=n[1-4] Default=YES"]),
        ("PartitionName=new Nodes=n1", ["PartitionName=new Nodes=n1"]),
        ("NodeName=g[1-2] CPUs=8", ["NodeName=g[1-2] CPUs=8"]),
        ("Node.*.Weight=3", ["# on the NodeName line of n[1-4]: Weight=3"]),
    ],
)
def test_the_lines_mean_in_slurm_what_the_change_meant_here(change, lines):
    assert conf_lines(parse_config(CONF + "DefMemPerCPU=5", [change])) == ["# slurm.conf", *lines]


def test_the_line_of_options_keeps_one_that_has_moved_elsewhere():
    config = parse_config("SchedulerParameters=kill_invalid_depend", ["SchedulerParameters+=defer"])
    assert conf_lines(config)[1:] == ["SchedulerParameters=kill_invalid_depend,defer"]


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("user.*.mean_wait <= 2x", False),
        ("user.*.mean_wait <= 2x + 1 min", True),
        ("user.a.b.mean_wait<1x", True),
        ("user.*.mean_wait <= 0.1h", False),
        ("user.*.mean_wait >= 40s", True),
        ("user.*.mean_wait > 1x", False),
    ],
)
def test_requirements(text, holds):
    before, after = (
        [{"user": {"a.b": {"mean_wait": first}, "c": {"mean_wait": second}}}]
        for first, second in ((1000, 10), (900, 50))
    )
    assert (Requirement.parse(text).check(before, after).excess <= 0) == holds


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("--minimize", "mean_wiat"), "Did you mean mean_wait?"),
        (("--minimize", "account.smal.mean_wait"), "Did you mean small?"),
        (("--require", "team.a.mean_wait < 2x"), "names no group"),
        (("--require", "mean_wait = 5s"), "not FIGURE <= BOUND"),
        (("--require", "mean_wait < 5"), "Give waits in s, min, h or d"),
        (("--vary", "PriorityWeightAge=9..1"), "range is empty"),
        (("--require", "utilization >= 80"), "Write, say, 80%"),
        (("--vary", "PriorityMaxAge=1-0..7-0"), "not a range of numbers"),
        (("--split", 0.001), "nothing to search on"),
    ],
)
def test_a_bad_goal_is_refused(site, args, words):
    assert words in refusal("tune", *site, *SEARCH, *args)
