import os
import subprocess
import sys

from rota_node import processes

THREADED = "import threading as t; t.Thread(target=input).start(); print(flush=True)"


def test_polls_find_new_processes_keep_old_ones_and_count_no_thread(monkeypatch):
    descendants = processes.Descendants()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    descendants.polled()
    descendants.polled()
    with subprocess.Popen(["sh", "-c", f"{sys.executable} -ISc '{THREADED}'; :"], **pipes) as shell:
        shell.stdout.readline()
        family = descendants.by_child()[shell.pid]
        assert len(family) == 2 and len(os.listdir(f"/proc/{family[1]}/task")) == 2
        assert [descendants.polled()[shell.pid] for _ in range(4)] == [family] * 4
        monkeypatch.setattr(processes, "_last_pid", lambda: 0)
        assert processes.Descendants().polled()[shell.pid] == family
        shell.communicate(b"\n")
    assert shell.pid not in descendants.polled()
