"""A package outside the project adds commands to a real cluster."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.live import CONF, Lasting, rota, sbatch

GUIDE = Path(__file__).parents[4] / "docs/writing-a-command.md"
SITE_TOOLS = """\
import time

from rota.api import hookimpl


async def sjstat(call, controller):
    [job] = controller.jobs.find(call.args[0])
    call.out(f"{job.label} waits for {controller.queue.wait_of(job).reason}\\n")
    return 3


async def sact(call, controller):
    [job], site = controller.jobs.find(call.args[1]), controller.site
    {
        "cancel": lambda: controller.jobs.cancel(job),
        "release": lambda: controller.jobs.release(job),
        "signal": lambda: controller.jobs.signal(job, 9, "all"),
        "rename": lambda: controller.jobs.modify(job, job.spec.replace(name="taken")),
        "read": lambda: controller.jobs.payload(job),
        "drain": lambda: controller.nodes.set_state(["n1"], "DRAIN", "mine"),
        "join": lambda: controller.accounting.set_accounts(site.accounts.including([("a", "b")])),
        "reconfigure": controller.config.reconfigure,
        "stop": controller.shut_down,
    }[call.args[0]]()


async def sbroken(call, controller):
    return 1 / 0


async def swordy(call, controller):
    return "done"


async def sslow(call, controller):
    time.sleep(600)


@hookimpl
def rota_slurm_commands():
    own = {command.__name__: command for command in (sjstat, sact, sbroken, swordy, sslow)}
    return own | {"squeue": sbroken, "api": sbroken}
"""
OFFERS = "from rota.api import hookimpl\n@hookimpl\ndef rota_slurm_commands():\n    return {}\n"
PACKAGES = {
    "from_guide": re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1],
    "a_site": SITE_TOOLS,
    "with_path": OFFERS.format("{'../sout': print}"),
    "with_list": OFFERS.format("[print]"),
    "with_fault": OFFERS.format("undefined"),
}


@pytest.fixture(scope="module")
def site():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        (folder := Path(name).resolve()).chmod(0o755)
        for package, source in PACKAGES.items():
            (folder / f"{package}.py").write_text(source)
            (info := folder / f"{package}-1.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
            (info / "entry_points.txt").write_text(f"[rota]\n{package} = {package}\n")
        patch.setenv("PYTHONPATH", str(folder))
        patch.chdir(folder)
        with Lasting(folder, f"{CONF}PluginTimeout=2\n") as cluster:
            cluster.notices = "\n".join(cluster.up())
            yield cluster


def test_the_guides_command_changes_the_queue(site):
    job = sbatch(site, "--begin=now+1hour")
    assert site.run("spause main").stdout == f"held {job}\n"
    assert site.run(f"squeue -h -j {job} -o %r").stdout == "JobHeldUser\n"
    done = site.run("spause", check=False)
    assert (done.returncode, done.stderr) == (1, "spause: error: name one partition\n")


def test_a_command_that_rota_lacks_can_be_supplied(site):
    job = sbatch(site, "--hold")
    done = site.run(f"sjstat {job}", check=False)
    assert (done.returncode, done.stdout) == (3, f"{job} waits for JobHeldUser\n")
    assert "rota, which lacks sbcast" in site.run("sbcast", check=False).stderr


def test_names_that_are_taken_and_faulty_hooks_are_reported_and_cost_nothing(site):
    for said in (
        "a_site's command squeue is left out: rota has one",
        "a_site's command api is left out",
        "unlike '../sout'",
        "it must return a dict",
        "with_fault.py:4",
    ):
        assert said in site.notices
    assert not (site.home / "sout").exists()
    assert "JOBID" in site.run("squeue").stdout


@pytest.mark.parametrize(
    ("name", "said"),
    [("sbroken", r"a_site\.py:\d+"), ("swordy", "must return its exit status"), ("sslow", "sslow")],
)
def test_a_command_that_fails_or_blocks_is_its_plugins_fault(site, name, said):
    done = site.run(name, check=False, timeout=60)
    assert done.returncode == 1 and "a_site" in done.stderr and re.search(said, done.stderr)
    assert site.status()["running"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_the_view_checks_rights_for_a_command_that_does_not(site):
    job, nobody = sbatch(site, "--hold"), {"user": "nobody", "group": 65534, "extra_groups": []}
    actions = re.findall(r'^        "(\w+)":', SITE_TOOLS, re.MULTILINE)
    said = [site.run(f"sact {each} {job}", check=False, **nobody).stderr for each in actions]
    assert said == ["sact: error: Access/permission denied\n"] * 9
    site.run(f"sact cancel {job}")
    assert site.job(job).state == "CANCELLED"


def test_another_hosts_home_gets_the_commands_that_are_installed_there(site, tmp_path):
    assert rota("prepare-home", "--relayed", "--home", tmp_path / "home").returncode == 0
    assert {"spause", "sbatch"} <= set(os.listdir(tmp_path / "home/bin"))


def test_loading_the_plugins_imports_no_command():
    program = "import sys, rota.runtime; rota.runtime.Plugins(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {name for name in loaded if name.startswith(("rota_commands.", "rota_live.view"))}
    assert ours == {"rota_commands.plugin"}
