import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from rota.runtime import load_plugin
from rota_cli.main import cli
from rota_slurm.conf.policy_files import loaders

ROOT = Path(__file__).parents[3]
ROLES = {
    "policy": "my-policy",
    "priority": "priority/my-priority",
    "fairshare": "fairshare/my-fairshare",
    "select": "select/my-select",
    "accounting": "accounting_storage/my-accounting",
    "sched": "sched/my-sched",
}


def rota(*words):
    return CliRunner().invoke(cli, words)


@pytest.mark.parametrize("role", ROLES)
def test_the_plugin_replays_as_the_command_says(role, tmp_path):
    made = rota("new-plugin", "Try_2", "--role", role)
    source = tmp_path / "Try_2/src/rota_try_2/__init__.py"
    (load,) = loaders([str(source)]).values()
    assert load_plugin("try_2", str(source), load, None).error is None
    options = made.stdout.partition("HISTORY")[2].replace("Policies=Try_2", "Policies=").split()
    Path("jobs.jsonl").write_text('{"at": 0, "user": "ann", "args": "-n 2", "runtime": 9}\n')
    Path("slurm.conf").write_text("NodeName=n1 CPUs=2\nPartitionName=a Nodes=ALL Default=YES\n")
    options += ["--set", f"Policies={source}", "-f", "slurm.conf", "--store", "kept"]
    assert json.loads(rota("replay", "jobs.jsonl", "--json", *options).stdout)["jobs"] == 1


def test_the_selector_honours_what_a_selector_of_whole_nodes_can():
    rota("new-plugin", "mine", "--role", "select")
    keys = ["Policies=mine/src/rota_mine/__init__.py", "SelectType=select/mine"]
    options = [f"--set={key}" for key in (*keys, "SelectTypeParameters=CR_Memory,CR_CPU_Memory")]
    report = json.loads(rota("check", "--json", *options).stdout)
    assert [key["values"] for key in report["keys"]["not_honoured"]] == [["CR_CPU_Memory"]]


@pytest.mark.parametrize(
    "name", ["", "2fast", "a b", "../up", "a/b", ".", "a--b", "end-", "é", "a\n", "x" * 41, "$name"]
)
def test_a_bad_name_is_refused(name):
    result = rota("new-plugin", name)
    assert (result.exit_code, os.listdir()) == (1, [])
    assert "this cannot name a plugin" in result.stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("limits", "rota has a plugin of this name"),
        ("Rota-Easy", "rota has a plugin of this name"),
        ("cli", "rota_cli, is installed already"),
    ],
)
def test_a_name_that_would_clash_is_refused(name, cause):
    result = rota("new-plugin", name)
    assert (result.exit_code, os.listdir()) == (1, [])
    assert cause in result.stderr


def test_an_existing_folder_is_left_alone():
    Path("mine").mkdir()
    Path("mine/README.md").write_text("precious")
    result = rota("new-plugin", "mine")
    assert result.exit_code == 1 and "exists already" in result.stderr
    assert [path.read_text() for path in Path("mine").iterdir()] == ["precious"]


@pytest.mark.slow
def test_every_role_and_the_example_package_work_with_only_the_wheel(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MYPYPATH")}
    environment["MYPY_CACHE_DIR"] = str(tmp_path / "mypy")
    environment["CC"] = "false"  # Compiling would add a minute.

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "wheel", "--no-deps", "-w", "wheels", ROOT)
    [wheel] = (tmp_path / "wheels").iterdir()
    run(programs / "pip", "install", "--no-compile", wheel, "pytest", "mypy")
    for role in ROLES:
        run(programs / "rota", "new-plugin", f"my-{role}", "--role", role)
    folders = [*(tmp_path / f"my-{role}" for role in ROLES), ROOT / "examples/rota-cheap-hours"]
    run(programs / "pip", "install", *folders)

    report = tmp_path / "report.xml"
    for folder in folders:
        run(programs / "pytest", "-p", "no:cacheprovider", f"--junitxml={report}", cwd=folder)
        assert any(len(case) == 0 for case in ElementTree.parse(report).iter("testcase"))
        run(programs / "mypy", "--strict", ".", cwd=folder)
    listing = json.loads(run(programs / "rota", "plugins", "--json"))
    listed = [*listing["policies"], *(c for choices in listing["roles"].values() for c in choices)]
    outside = {entry["name"]: entry for entry in listed if entry["package"] != "rota"}
    assert outside.keys() == {*ROLES.values(), "cheap-hours"} and not listing["failed"]
    assert all(entry["settings"] and not entry["active"] for entry in outside.values())
    assert "cheap" in run(programs / "rota", "cheap-hours")
