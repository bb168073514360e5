"""A real node agent, driven by hand as a dispatcher would."""

import json
import os
import pwd
import socket
import subprocess
import time
from pathlib import Path

import psutil

from rota.api import agent_command

PATIENCE = 60
GATE = "until [ -e go ]; do sleep 0.05; done"
RULES = {
    "kill_wait": 1,
    "prolog": None,
    "epilog": None,
    "script_timeout": 60,
    "poll": 1,
    "cgroup": None,
}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def pid_in(path):
    return int(wait_for(lambda: Path(path).exists() and Path(path).read_text().strip()))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


class Agent:
    def __init__(self, folder, log=None):
        self.folder, self.spool, self.log = folder, folder / "spool", log
        self.start()

    def start(self):
        """Returns the attempts that the new agent holds."""
        self.link, theirs = socket.socketpair()
        self.link.settimeout(PATIENCE)
        with theirs:
            command = agent_command(self.folder)
            self.process = subprocess.Popen(command, stdin=theirs, stderr=self.log)
        self.lines, self.unread = self.link.makefile("rb"), []
        return self.inventory()

    def inventory(self):
        self.write({"kind": "take_inventory", "nodes": ["n1", "n2"]})
        report = self.expect("inventory")
        self.boot = report["boot"]
        return report["jobs"]

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.lines.close()
        self.link.close()

    def close(self):
        if self.process.poll() is not None:
            self.start()
        self.write({"kind": "shut_down", "nodes": []})
        self.lines.read()
        self.kill()

    def write(self, order):
        self.link.sendall(json.dumps(order).encode() + b"\n")

    def send(self, kind, job=1, attempt=0, nodes=("n1",), **fields):
        self.write({"kind": kind, "job": job, "attempt": attempt, "nodes": nodes, **fields})

    def expect(self, kind):
        """The next report of this kind."""
        while not (found := [report for report in self.unread if report["kind"] == kind]):
            self.unread.append(json.loads(self.lines.readline()))
        self.unread.remove(found[0])
        return found[0]

    def surroundings(self, argv=()):
        return {
            "argv": list(argv),
            "directory": str(self.folder),
            "environment": {"PATH": os.environ["PATH"]},
            "umask": 0o022,
            "append": False,
        }

    def launch(self, script, *, batch=None, rules=None, memory=0, user=None, boot=None, **fields):
        """With no script it is an allocation."""
        owner = pwd.getpwnam(user) if user else pwd.getpwuid(os.getuid())
        out = str(self.folder / "out")
        job = {"node": "n1", "script": f"#!/bin/sh\n{script}\n", **self.surroundings()}
        job |= {"stdin": os.devnull, "stdout": out, "stderr": out, **(batch or {})}
        share = {"boot": boot or self.boot, "memory": memory}
        order = {
            "owner": {"user": owner.pw_name, "uid": owner.pw_uid, "gid": owner.pw_gid},
            "variables": {"SLURM_JOB_ID": "1"},
            "shares": {n: {**share, "variables": {"SLURMD_NODENAME": n}} for n in ("n1", "n2")},
            "batch": job if script else None,
            "time_left": None,
            "warning": None,
            "rules": RULES | (rules or {}),
        }
        self.send("launch", **order | fields)

    def launch_step(self, script, **fields):
        task = {"rank": 0, "variables": {}, "stdin": os.devnull, "stdout": None, "stderr": None}
        order = {"step": 0, "program": self.surroundings(["sh", "-c", script]), "pmi": None}
        order |= {"tasks": {"n1": [task]}, "size": 1, "terminal": None, "time_left": None}
        self.send("launch_step", **order | fields)

    def cancel(self, **fields):
        self.send("kill", **{"step": None, "grace": 0, "cause": "", "at_once": False} | fields)

    def run(self, script, **options):
        self.launch(script, **options)
        return self.expect("ended")

    @property
    def output(self):
        return (self.folder / "out").read_text()
