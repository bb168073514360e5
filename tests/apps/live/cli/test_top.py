"""`rota top` on a real cluster and in a real terminal. The GPUs are stand-ins."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rota_live.top.screen import heights
from support.gpus import nvidia_smi
from support.live import Lasting, eventually, rota, sbatch, text_of
from support.nvml import GB, Nvml
from support.terminal import DOWN, END, ENTER, TAB, Terminal

CONF = """\
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,bf_interval=1
KillWait=1
JobAcctGatherFrequency=1
NodeName=g1 CPUs=16 RealMemory=4000 Gres=gpu:a100:4
PartitionName=main Nodes=ALL Default=YES
"""
ODD = "[red]\x1b]0;x\x07\x9b2J\n\u202e模型" + "w" * 200
ROTA = Path(sys.executable).with_name("rota")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Job 1 keeps a GPU busy, 2 holds one idle, and this process is on a third. The rest wait."""
    folder = tmp_path_factory.mktemp("top")
    nvml = Nvml(folder)
    with pytest.MonkeyPatch.context() as monkeypatch, Lasting(folder, CONF) as cluster:
        nvidia_smi(folder, monkeypatch, *["A100"] * 4)
        for name, value in nvml.environment.items():
            monkeypatch.setenv(name, value)
        cluster.up()
        script = "echo $$ > pid.$SLURM_JOB_ID; exec sleep 600"
        for options in ("-J fit -t 60", "-J notebook -t 60"):
            job = sbatch(cluster, f"{options} --gres=gpu:1", script, cwd=folder)
            eventually(lambda job=job: text_of(folder / f"pid.{job}").endswith("\n"))
        cluster.run(["sbatch", "-J", ODD, "--gres=gpu:4", "--wrap", "true"], cwd=folder)
        sbatch(cluster, "-J sweep --array=1-5 --hold", cwd=folder)
        for number in range(20):
            cluster.submit("true", name=f"late{number}", hold=True)
        fit, notebook = (int(text_of(folder / f"pid.{job}")) for job in (1, 2))
        nvml.show([(fit, 90, 40 * GB)], [(notebook, 0, 2 * GB)], [(os.getpid(), 30, GB)], [])
        eventually(lambda: [gpu["utilization"] for gpu in seen(cluster)["gpus"]], [90, 0, 30, 0])
        yield cluster


def seen(cluster):
    return json.loads(rota("top", "--json", "--home", cluster.home).stdout)


def terminal(cluster, **size):
    return Terminal([ROTA, "top", "--every=1"], cluster.environment(), **size)


@pytest.mark.slow
def test_json_says_who_holds_what_and_who_waits(lab):
    top = seen(lab)
    assert [job["name"] for job in top["jobs"]] == ["fit", "notebook"]
    holders = [
        [(h["job"], h["utilization"], h["memory"]) for h in g["holders"]] for g in top["gpus"]
    ]
    assert holders == [[("1", 90, 40 * GB)], [("2", 0, 2 * GB)], [], []]
    assert [[p["pid"] for p in gpu["outsiders"]] for gpu in top["gpus"]] == [
        [],
        [],
        [os.getpid()],
        [],
    ]
    first, array, *_ = top["queue"]
    assert (first["name"], first["reason"]) == (ODD, "Resources")
    assert top["now"] < first["start"] < top["now"] + 2 * 3600
    assert (array["count"], array["start"], top["waiting"]) == (5, None, 26)
    [share] = top["shares"]
    assert (share["user"], share["gpus"], share["cpus"]) == (top["user"], 2, 2)


@pytest.mark.slow
def test_the_screen_fits_80_columns_scrolls_and_follows_the_cluster(lab):
    with terminal(lab) as screen:
        text = screen.until("q quit")
        for line in (
            r"GPUs 2/4 \(1 idle\)  CPUs 2/16  2 running  26 waiting",
            r"g1:0 +a100 +1 .* fit +90% +\|{9}\. +40/80G",
            r"g1:1 +a100 +2 .* notebook +0% .* idle",
            r"g1:3 +a100 +free",
            rf"g1:2 +{os.getpid()} .* 1G",
            r"3 .* \[red\]\?\]0;x.*\+ .* Resources +(\w+ )?\d\d:\d\d",
            r"4_1 \+4 .* JobHeldUser +unknown",
            r"WAITING \+\d+ .* LIKELY START",
            r"FAIR SHARE .* USED",
        ):
            assert re.search(f"(?m){line}", text), f"{line} is not in:\n{text}"
        screen.press("\x1a")  # Ctrl-Z
        screen.until(lambda text: psutil.Process(screen.child.pid).status() == "stopped")
        screen.screen.reset()
        screen.child.kill(signal.SIGCONT)
        screen.until("q quit")
        screen.press(TAB * 3, DOWN)
        screen.until(lambda text: "Resources" not in text)
        screen.press(END)
        screen.until("late19")
        screen.press(ENTER)
        screen.until(lambda text: "RUNNING" not in text and "late0" in text)
        screen.press(ENTER)
        screen.resize(50, 160)
        screen.until(lambda text: "[red]?]0;x??2J??模型" in text and "late19" in text)
        lab.run("scontrol update NodeName=g1 State=DRAIN Reason=fan")
        screen.until("drained: fan")
        lab.run("scontrol update NodeName=g1 State=RESUME")
        screen.press("q")
        assert screen.status() == 0
        assert not re.search("\x1b]0;x|\x9b|\u202e", screen.received.decode())
        assert b"\x1b[?1049l" in screen.received  # the shell's own screen is back


@pytest.mark.slow
def test_the_screen_outlasts_its_controller_and_says_when_it_is_stale(lab):
    with terminal(lab, rows=8, columns=40) as screen:
        screen.until("q quit")
        lab.down()
        screen.until("Out of date")
        lab.up()
        screen.until("q quit")
        lab.process.send_signal(signal.SIGSTOP)
        try:
            screen.until("Out of date")
            screen.press("q")
            assert screen.status() == 0
        finally:
            lab.process.send_signal(signal.SIGCONT)


@pytest.mark.slow
def test_off_a_terminal_it_prints_once_in_any_encoding(lab):
    environment = os.environ | {"COLUMNS": "80", "PYTHONIOENCODING": "ascii"}
    lines = rota("top", "--home", lab.home, env=environment).stdout.splitlines()
    assert any("late19" in line for line in lines)
    assert all(len(line) <= 80 and line.isprintable() for line in lines)


def test_gpus_come_first_on_a_short_screen():
    assert heights([10, 2, 30, 30, 5], 22) == [10, 2, 4, 3, 3]
    assert heights([90, 0, 3, 0, 2], 22) == [17, 0, 3, 0, 2]
    assert heights([10, 0, 30, 30, 5], 5) == [3, 0, 2, 0, 0]


def test_other_commands_do_not_load_the_terminal_library():
    command = [sys.executable, "-X", "importtime", ROTA, "top", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "rota_live.cli" in imported and not re.search(r"\b(textual|rich)\b", imported)
