"""rota up, status, down, env and sandbox."""

import json
import os
import socket
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import psutil
import pytest

from rota.errors import RotaError
from rota_commands.plugin import rota_slurm_commands
from support.live import PATIENCE, background, eventually, rota, text_of

pytestmark = pytest.mark.slow


def test_up_env_status_and_down_in_a_home_with_an_awkward_name(tmp_path):
    home = tmp_path / ("it's a long näme " * 6)
    started = rota("up", "--home", home)
    try:
        assert "wrote" in started.stderr, started.stderr
        assert "already running" in rota("up", "--home", home).stderr
        shell = f"{rota('env', '--home', home).stdout}\nsbatch -W -o log --wrap 'echo hello'"
        subprocess.run(["sh", "-c", shell], check=True, capture_output=True)
        assert text_of("log") == "hello\n"
        report = json.loads(rota("status", "--home", home, "--json").stdout)
        assert psutil.pid_exists(report["pid"]) and report["nodes"] == 1
    finally:
        assert rota("down", "--home", home).returncode == 0
    assert rota("status", "--home", home).returncode == 3
    refused = subprocess.run([home / "bin" / "squeue"], capture_output=True, text=True)
    assert refused.returncode == 1 and "rota up" in refused.stderr


def test_a_broken_configuration_is_one_line_of_error(tmp_path):
    Path("slurm.conf").write_text("NodeName=n1 CPUs=many\n")
    done = rota("up", "--home", "home", "-f", "slurm.conf")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "slurm.conf:1" in done.stderr


def test_a_pipe_that_the_controller_could_not_read_is_refused(lasting):
    with pytest.raises(RotaError, match="Save it as a file"):
        lasting.up(accounts=Path("/dev/fd/63"))


def test_a_sandbox_exits_as_its_command_does_and_leaves_nothing():
    script = "sbatch --wrap 'echo $$ > pid; sleep 600'; until [ -s pid ]; do sleep 0.05; done"
    done = rota("sandbox", "--", "sh", "-c", f'{script}; echo "$ROTA_HOME"; exit 7')
    assert done.returncode == 7, done.stderr
    assert not Path(done.stdout.split()[-1]).exists()
    eventually(lambda: psutil.pid_exists(int(text_of("pid"))), False)


def test_a_sandbox_cleans_up_after_being_killed():
    command = [
        Path(sys.executable).with_name("rota"),
        "sandbox",
        "sh",
        "-c",
        "echo $ROTA_HOME; cat",
    ]
    with background(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sandbox:
        home = Path(sandbox.stdout.readline().decode().strip())
        assert home.is_dir()
        sandbox.kill()
    eventually(home.exists, False)


def test_in_the_foreground_it_tells_systemd_when_it_is_ready():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(PATIENCE)
        command = [Path(sys.executable).with_name("rota"), "up", "--foreground", "--home", "home"]
        environment = os.environ | {"NOTIFY_SOCKET": os.path.abspath("notify")}
        with background(command, env=environment, stderr=subprocess.DEVNULL) as controller:
            assert manager.recv(100) == b"READY=1"
            subprocess.run(["home/bin/sinfo"], check=True, capture_output=True)
            controller.terminate()
            assert controller.wait(PATIENCE) == 0


def test_installing_rota_shadows_no_command_of_slurm():
    ours = {
        point.name for point in entry_points(group="console_scripts") if point.dist.name == "rota"
    }
    assert "rota" in ours and ours.isdisjoint(rota_slurm_commands())
