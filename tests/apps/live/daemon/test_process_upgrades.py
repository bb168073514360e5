"""Restarts, and pip under a running controller, cost running jobs nothing."""

import os
import shutil
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

import psutil
import pytest

from rota_commands.plugin import rota_slurm_commands
from rota_live.client import Unreachable
from rota_live.home import Home
from rota_live.thin.wire import is_worth_awaiting
from support.live import GATE, PATIENCE, background, eventually, rota, sbatch, text_of

pytestmark = pytest.mark.slow


def test_a_step_waits_out_a_routine_restart(lasting):
    lasting.up()
    job = sbatch(lasting, "", f"set -e; touch up; {GATE}; srun touch stepped")
    eventually(Path("up").exists)
    lasting.down()
    Path("go").touch()
    eventually(lambda: callers(lasting, "srun"), 1)
    lasting.up()
    assert lasting.wait(job, PATIENCE).state == "COMPLETED"
    assert Path("stepped").exists()


def callers(cluster, *names):
    wanted = {str(cluster.home / "bin" / name) for name in names}
    lines = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    return sum(bool(wanted.intersection(line[2:3])) for line in lines)


def test_whatever_a_job_calls_waits_and_nothing_else_does(lasting):
    lasting.up()
    python = f"{sys.executable} -c 'from rota_live.client import Client; print(Client().job(1).id)'"
    script = f"""touch up; {GATE}
        {python} > python & env -i "$(command -v squeue)" -h -j 1 -o %T > queue &
        sbatch --parsable --hold --wrap true > child; wait"""
    job = sbatch(lasting, "", script)
    shell = ["salloc", "-Q", "sh", "-c", f"touch in; {GATE}; srun touch stepped"]
    with background(shell, env=lasting.environment(), stdin=subprocess.DEVNULL) as salloc:
        eventually(lambda: Path("up").exists() and Path("in").exists())
        lasting.down()
        Path("go").touch()
        eventually(lambda: callers(lasting, "squeue", "sbatch", "srun"), 3)
        # Nor does a job of another cluster, within which this one runs.
        outside = lasting.run("squeue", check=False, env={"SLURM_JOB_ID": "1"}, timeout=PATIENCE)
        assert "Start it with `rota up`" in outside.stderr
        with pytest.raises(Unreachable):
            lasting.jobs()
        lasting.up()
        assert salloc.wait(PATIENCE) == 0
    assert lasting.wait(job, PATIENCE).state == "COMPLETED"
    assert list(map(text_of, ("python", "queue", "child"))) == ["1\n", "RUNNING\n", "3\n"]


def test_nothing_waits_for_a_controller_that_has_cancelled_every_job(lasting, tmp_path):
    epilog = tmp_path / "epilog"
    epilog.write_text(f"#!/bin/sh\nsqueue; touch {tmp_path}/cleaned\n")
    epilog.chmod(0o755)
    lasting.up(overrides=(f"Epilog={epilog}",))
    command = ["sbatch", "--wait", "--wrap", f"touch up; {GATE}"]
    with background(command, env=lasting.environment()) as waiting:
        eventually(Path("up").exists)
        assert rota("down", "--cancel-jobs", "--home", lasting.home).returncode == 0
        assert waiting.wait(PATIENCE) != 0
    eventually((tmp_path / "cleaned").exists)
    lasting.process.wait()
    lasting.up()
    assert is_worth_awaiting(str(Home(lasting.home).socket))


def test_a_stop_leaves_no_submission_in_doubt(lasting):
    lasting.up()
    loop = "until [ -e go ]; do sbatch --parsable -H --wrap true >> ids || touch failed; done"
    job = sbatch(lasting, "", f"for _ in 1 2 3; do ({loop}) & done; wait")
    for _ in range(2):
        given = len(text_of("ids"))
        eventually(lambda given=given: len(text_of("ids")) > given)
        lasting.down()
        lasting.up()
    Path("go").touch()
    lasting.wait(job, PATIENCE)
    assert not Path("failed").exists()
    assert sorted(text_of("ids").split()) == sorted(record.id for record in lasting.jobs())


def test_commands_work_while_pip_has_taken_rotas_files_away(lasting, tmp_path, monkeypatch):
    packages = tmp_path / "packages"
    points = metadata.entry_points(group="rota")
    for name in {"rota", *(p.module.partition(".")[0] for p in points if p.dist.name == "rota")}:
        shutil.copytree(import_module(name).__path__[0], packages / name)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    lasting.up()
    assert lasting.run("srun true").returncode == 0  # so the node agent has started
    for package in packages.iterdir():
        shutil.rmtree(package)
    for name in rota_slurm_commands():
        assert name in lasting.run([name, "--help"]).stdout
    assert lasting.run("srun -n2 echo hi").stdout == "hi\nhi\n"
    lasting.run("sbatch --wait --wrap 'srun true'")
    for line in ("sacct --json", "sacctmgr dump file=a", "sacctmgr -i load a", "sreport user top"):
        lasting.run(line)
    assert lasting.job(3).state == "COMPLETED"


@pytest.mark.parametrize(
    ("recorded", "named"), [("0.0.9", "rota 0.0.9"), (None, "an earlier rota")]
)
def test_a_controller_of_another_release_is_said_to_need_a_restart(lasting, recorded, named):
    lasting.up()
    file = lasting.home / "controller.release"
    file.write_text(recorded) if recorded else file.unlink()
    for words in (["status"], ["backup", "saved"]):
        done = rota(*words, "--home", lasting.home)
        assert f"runs {named}" in done.stdout + done.stderr
    assert "Restart the controller" in lasting.run("scontrol reconfigure", check=False).stderr
    # Running jobs get the commands that wait before the controller goes.
    client = lasting.home / "lib/rota_thin/__init__.py"
    present = client.read_text()
    client.write_text("")
    assert rota("down", "--home", lasting.home).returncode == 0
    assert client.read_text() == present
    lasting.process.wait()
    lasting.up()
    assert "Problem" not in rota("status", "--home", lasting.home).stdout


LACKING = """sattach sbcast scrontab scrun sh5util strigger sview swait
    sgather sjobexitmod sjstat smail""".split()  # noqa: SIM905


def test_a_command_that_rota_lacks_does_not_reach_another_slurm(lasting, tmp_path, monkeypatch):
    (other := tmp_path / "slurm").mkdir()
    for name in (*LACKING, "srun"):
        (other / name).write_text("#!/bin/sh\necho another Slurm\n")
        (other / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(other), prepend=":")
    prolog = tmp_path / "prolog"
    prolog.write_text(f"#!/bin/sh\ncommand -v sbcast > {tmp_path}/in-prolog; true\n")
    prolog.chmod(0o755)
    lasting.up(overrides=(f"Prolog={prolog}",))
    for name in LACKING:
        done = lasting.run([name, "1"], check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"rota, which lacks {name}" in done.stderr
    # Also for one who has not put the home on PATH.
    for line in ("sbatch -QW -o /dev/null --wrap", "srun sh -c", "salloc -Q sh -c"):
        name, *words = line.split()
        command = [Home(lasting.home).bin / name, *words, f"sbcast 2> in-{name}"]
        subprocess.run(command, stdin=subprocess.DEVNULL, env=os.environ, timeout=PATIENCE)
        assert "lacks sbcast" in text_of(f"in-{name}")
    assert text_of("in-prolog") == f"{lasting.home}/bin/sbcast\n"


def test_down_signals_no_process_that_only_shares_the_controllers_id(lasting):
    """As when the home is on NFS, and its controller on another host."""
    home = Home(lasting.home)
    home.prepare()
    with open(home.lock(), "wb") as lock, background(["sleep", "600"]) as stranger:
        os.pwrite(lock.fileno(), b"%10d\n" % stranger.pid, 0)
        assert "another host" in rota("down", "--home", lasting.home).stderr
        assert stranger.poll() is None
