"""Plugins' figures, from a replay's summary to `rota tune`."""

import csv
from pathlib import Path

import pytest

from rota.api import PluginError
from rota.testing import Simulation
from rota_replay import replay
from support.whatif import CONF, busy_jobs, refusal, rota, rota_json, write_site

WAITS = """\
from rota.api import hookimpl

@hookimpl
def rota_figures(jobs):
    waits = [job.start - job.submit for job in jobs if job.user == "bob"]
    return {"bob_wait": sum(waits) / len(waits), "gain": -sum(waits), "seen": len(jobs), "no": None}
"""
FAIR = "PriorityWeightFairshare=100000"


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("waits.py").write_text(WAITS)
    return write_site(tmp_path, conf=f"{CONF}Policies=./waits.py\n")


def giving(expression, name="mine", arguments=""):
    Path(f"{name}.py").write_text(
        "import numpy\nfrom rota.api import hookimpl\n@hookimpl\n"
        f"def rota_figures({arguments}):\n    return {expression}\n"
    )
    return f"./{name}.py"


def test_a_replay_gives_them_in_every_form(site):
    result = replay(site[0], conf=site[2])
    waits = [job["start"] - job["submit"] for job in result.jobs() if job["user"] == "bob"]
    expected = {"bob_wait": sum(waits) / len(waits), "gain": -sum(waits), "seen": 48}
    assert result.summary["figures"] == rota_json("replay", *site)["figures"] == expected
    lines = rota("replay", *site, "--report", "page.html").stdout.splitlines()
    assert ["gain", f"{-sum(waits):,}"] in [line.split() for line in lines]
    assert f"<span>gain</span><b>{-sum(waits):,}</b>" in Path("page.html").read_text("utf-8")


def test_a_warm_up_is_left_out_or_else_said_to_be_in(site):
    policies = ["./waits.py", giving("{'span': now - since}", "span", "since, now")]
    settings = {"Policies": [*policies, giving("{'blind': 1}")]}
    summary = replay(site[0], conf=site[2], settings=settings, warm_up=9000).summary
    assert summary["figures"]["seen"] == summary["jobs"] == 24
    assert summary["figures"]["span"] == summary["last_end"] - busy_jobs()[0]["at"] - 9000
    assert [n.split()[3] for n in summary["notices"] if "rota_figures" in n] == ["mine"]
    assert not replay(site[0], conf=site[2], settings=settings).summary["notices"]


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("{'mean_wait': 1}", "rota itself has a figure named mean_wait"),
        ("{'no': 1}", "the plugin waits has a figure named no"),
        ("{'Energy (J)': 1}", "cannot name a figure"),
        ("{1: 1}", "cannot name a figure"),
        ("{'a': float('nan')}", "a is 'nan'. Give a finite number"),
        ("{'a': -numpy.inf}", "Give a finite number"),
        ("{'a': 10**400}", "Give a finite number"),
        ("{'a': '12 kWh'}", "Give a finite number"),
        ("[1]", "it must return a dict"),
        ("{f'a{n}': n for n in range(101)}", "over 100 figures"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_wrong_figure_is_an_error_with_its_place(site, expression, problem):
    sim = Simulation(policies=["waits.py", giving(expression)])
    sim.submit(user="bob")
    with pytest.raises(
        PluginError, match=rf"plugin mine, in rota_figures: .*mine.py:\d.*{problem}"
    ):
        sim.run().figures()


def test_numpy_numbers_become_json(site):
    policy = giving("{'a': numpy.int64(3), 'b': numpy.float32(0.5)}")
    figures = rota_json("replay", *site, "--set", f"Policies={policy}")["figures"]
    assert repr(figures) == "{'a': 3, 'b': 0.5}"


def test_a_comparison_shows_them_also_if_one_side_lacks_them(site):
    other = f"Policies={giving('dict(watts=0.125)')}"
    args = ("compare", *site, "--with", FAIR, "--with", other, "--repeats", 3)
    _, fair, _ = rota_json(*args)["sides"]
    wait, gain = fair["overall"]["bob_wait"], fair["overall"]["gain"]
    assert wait["value"] == pytest.approx(fair["by_user"]["bob"]["mean_wait"]["value"])
    assert (wait["verdict"], gain["verdict"]) == ("lower", "higher")
    assert any(line.startswith("gain rises from -") and "(+" in line for line in fair["finding"])
    text = rota(*args, "--csv", "c.csv", "--report", "c.html").stdout
    rows = [line.split() for line in text.splitlines()]
    assert ["watts", "-", "0.125"] in rows and ["seen", "48", "-"] in rows
    assert ",all,all,watts,0.125," in Path("c.csv").read_text()
    assert '<th scope="row">bob_wait</th>' in Path("c.html").read_text("utf-8")


def test_a_sweep_has_columns_for_them_and_resumes_with_them(site):
    args = ("sweep", *site, "--vary", "PriorityWeightFairshare=0,100000", "--resume", "r.jsonl")
    first = rota(*args, "--csv", "s.csv").stdout
    assert "bob_wait" in first.splitlines()[2]
    with open("s.csv") as file:
        assert [row["bob_wait_verdict"] for row in csv.DictReader(file)] == ["", "same", "lower"]
    again = rota(*args)
    assert again.stdout == first and "took 9 runs" in again.stderr


def test_a_search_can_aim_at_them_and_bound_them(site):
    search = ("tune", *site, "--vary", "PriorityWeightFairshare=1..100000", "--trials", 4)
    search += ("--repeats", 1)
    result = rota_json(*search, "--maximize", "gain", "--require", "gain >= -1000000")
    assert result["outcome"] == "confirmed" and result["baseline"] < result["best"]["value"] < 0
    tested = result["confirmation"]["comparison"]["sides"][1]["overall"]
    assert tested["seen"]["value"] == tested["jobs"]["value"] < 48
    assert rota_json(*search, "--require", "bob_wait <= 1")["outcome"] == "infeasible"
    assert "Did you mean bob_wait?" in refusal(*search, "--minimize", "bobwait")
    assert "Did you mean mean_wait?" in refusal(*search, "--require", "mean_wiat <= 1x")
    assert "not by group" in refusal(*search, "--minimize", "user.bob.gain")
