"""`rota sweep`, and going on after an interruption."""

import csv
import json
import py_compile
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.live import PATIENCE, eventually, text_of
from support.whatif import CONF, FAVOUR_BOB, refusal, rota, rota_json

pytestmark = pytest.mark.slow

WEIGHTS = ("--vary", "PriorityWeightFairshare=10,100000")
COUNTING = """\
import os, time
from rota.api import hookimpl

runs = []

@hookimpl
def rota_on_events():
    if not runs:
        runs.append(1)
        with open({log!r}, "ab", buffering=0) as log:
            log.write(b"run\\n")
            number = log.tell() // 4
        while number > 2 and os.path.exists({log!r} + ".stall"):
            time.sleep(0.02)
"""


@pytest.fixture
def counted(site, tmp_path):
    """A sweep of six runs, each of which leaves a line in runs.log."""
    (tmp_path / "count.py").write_text(COUNTING.format(log=str(tmp_path / "runs.log")))
    return ("sweep", *site, "--set", f"Policies={tmp_path}/count.py", *WEIGHTS, "--repeats", "2")


def runs_done(tmp_path):
    log = tmp_path / "runs.log"
    count = len(log.read_text().split()) if log.exists() else 0
    log.unlink(missing_ok=True)
    return count


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_each_point_is_what_compare_finds_for_it(site, tmp_path):
    flags = "PriorityFlags=NO_FAIR_TREE,SMALL_RELATIVE_TO_TIME|"
    args = (*site, "--repeats", 2)
    result = rota_json("sweep", *args, *WEIGHTS, "--vary", flags, "--csv", tmp_path / "out.csv")
    assert len(result["points"]) == 4
    last = result["points"][-1]
    assert last["settings"] == {"PriorityWeightFairshare": "100000", "PriorityFlags": ""}
    side = rota_json("compare", *args, "--with", "PriorityWeightFairshare=100000")["sides"][1]
    assert (last["overall"], last["loses_most"]["account"]) == (side["overall"], "big")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert float(rows[4]["mean_wait"]) == last["overall"]["mean_wait"]["value"]


def test_the_table_marks_what_is_no_different(site):
    vary = ("--vary", "PriorityWeightFairshare=0,100000")
    lines = rota("sweep", *site, *vary, "--repeats", 2).stdout.splitlines()
    assert lines[4].count("~") == 4 and lines[5].count("~") < 4


def test_one_run_names_no_loser_and_no_nodes_is_a_point(site):
    _, _, head, base, same, *_ = rota(
        "sweep", *site, "--vary", "nodes=0,+1", "--repeats", 1
    ).stdout.splitlines()
    assert "loses" not in head and base.split()[1:] == same.replace("~", "").split()[1:]


def test_a_resume_file_saves_runs_until_an_input_changes(counted, tmp_path):
    args = (*counted, "--resume", tmp_path / "resume.jsonl")
    first = rota_json(*args)
    assert runs_done(tmp_path) == 6
    (tmp_path / "resume.jsonl").write_bytes((tmp_path / "resume.jsonl").read_bytes()[:-50])
    assert (rota_json(*args), runs_done(tmp_path)) == (first, 1)
    assert (rota_json(*args), runs_done(tmp_path)) == (first, 0)
    for name, more in (
        ("slurm.conf", "PriorityWeightJobSize=5\n"),
        ("count.py", "# edited\n"),
        ("jobs.jsonl", '{"at": 99999, "user": "ann", "args": "", "runtime": 1}\n'),
    ):
        with (tmp_path / name).open("a") as file:
            file.write(more)
        rota(*args, "--repeats", 1)
        assert runs_done(tmp_path) == 3


def test_no_run_is_reused_after_an_installed_plugin_is_edited(site, tmp_path, monkeypatch):
    for name, text in {
        "edited-1.dist-info/METADATA": "Name: edited\nVersion: 1\n",
        "edited-1.dist-info/entry_points.txt": "[rota]\nedited = rota_edited\n",
        "rota_edited/__init__.py": FAVOUR_BOB,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    args = ("sweep", *site, "--vary", "Policies=edited", "--repeats", 1, "--resume", tmp_path / "r")
    rota(*args)
    assert "took 2 runs from" in rota(*args).stderr
    (tmp_path / "rota_edited/weights.py").write_text("POINTS = 5\n")
    assert "took 1 run from" in rota(*args).stderr


HELPED = """\
import sys
from pathlib import Path
from rota.api import hookimpl

here = Path(__file__).parent
sys.path.insert(0, str(here / "lib"))
import helper

@hookimpl
def rota_on_events():
    for file in (here / "tables").glob("*.csv"):
        file.read_text()
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_no_run_is_reused_after_a_file_that_a_policy_read_is_edited(
    site, tmp_path, monkeypatch, workers
):
    (tmp_path / "tables").mkdir()
    (tmp_path / "lib").mkdir()
    (tmp_path / "policy.py").write_text(HELPED)
    (tmp_path / "lib/helper.py").write_text(
        f"WEIGHTS = open({str(tmp_path / 'once.csv')!r}).read()"
    )
    for name in ("once.csv", "tables/each.csv"):
        (tmp_path / name).write_text("1")
    py_compile.compile(tmp_path / "lib/helper.py")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    args = ("sweep", *site, "--set", f"Policies={tmp_path}/policy.py", "--repeats", 1)
    args += ("--vary", "PriorityWeightAge=5", "--workers", workers, "--resume", tmp_path / "r")

    def sweep_after_editing(name):
        with (tmp_path / name).open("a") as file:
            file.write("\n")
        try:
            return rota(*args).stderr
        finally:
            del sys.modules["helper"]

    for name in ("notes.txt", "lib/helper.py", "once.csv", "tables/each.csv", "tables/new.csv"):
        assert "took" not in sweep_after_editing(name)
    assert "took 2 runs from" in sweep_after_editing("notes.txt")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_sweep_goes_on_and_leaves_nothing_behind(counted, tmp_path, cache, how):
    (stall := tmp_path / "runs.log.stall").touch()
    command = [str(Path(sys.executable).with_name("rota")), *counted, "--workers", "2"]
    # A shell's background jobs, such as these tests may be, start with SIGINT ignored.
    process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    try:
        # Two runs are stored and both workers are stalled, so nothing is under way.
        log = tmp_path / "runs.log"
        eventually(lambda: text_of(log).count("run"), 4)
        eventually(lambda: sum(file.read_text().count("\n") for file in cache.glob("*")), 3)
        workers = psutil.Process(process.pid).children()
        process.send_signal(how)
        assert process.wait(PATIENCE) == {signal.SIGINT: 130, signal.SIGKILL: -9}[how]
        eventually(lambda: any(map(lives, workers)), False)
    finally:
        stall.unlink()
        process.kill()
    runs_done(tmp_path)
    resumed = rota_json(*counted)
    assert runs_done(tmp_path) == 4 and not list(cache.glob("*"))
    assert resumed == rota_json(*counted)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CONF, "not a resume file"),
        (json.dumps({"format": "rota-resume", "version": 99}) + "\n", "Upgrade rota"),
    ],
)
def test_another_file_is_not_taken_for_a_resume_file(site, tmp_path, text, words):
    (file := tmp_path / "other").write_text(text)
    assert words in refusal("sweep", *site, *WEIGHTS, "--resume", file)
    assert file.read_text() == text


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        (["PriorityWeightAge"], "not KEY=VALUES"),
        (["PriorityWeightAge=1..5"], "takes no range"),
        (["PriorityWeightAge=500,1,000"], "seems to mark thousands"),
        (["load=1,2", "Load=3"], "varied twice"),
        ([f"Key{n}=1,2,3,4,5,6,7,8,9,10" for n in range(12)], "the limit is 10,000"),
    ],
)
def test_a_bad_grid_is_refused(site, vary, words):
    assert words in refusal("sweep", *site, *(f"--vary={text}" for text in vary))


def test_a_policys_neighbour_reaches_workers_and_its_edit_is_noticed(site, tmp_path):
    (tmp_path / "policy.py").write_text("from helpers import rota_priority_factor")
    args = ("sweep", *site, "--set", f"Policies={tmp_path}/policy.py", "--repeats", 1, "--json")
    args += ("--vary", "PriorityWeightAge=5", "--workers", 2, "--resume", tmp_path / "r")
    results = []
    for user in ("bob", "ann", "ann"):
        (tmp_path / "helpers.py").write_text(FAVOUR_BOB.replace("bob", user))
        results.append(rota(*args))
    assert ["took" in result.stderr for result in results] == [False, False, True]
    assert results[0].stdout != results[1].stdout == results[2].stdout
