#!/usr/bin/env python3
"""Record what real Slurm does with a seeded workload, in real time.

    record.py plan DIR            print the submissions that DIR/workload.toml gives
    record.py record DIR RUN LAB  play them in a new lab named LAB; write DIR/sacct-RUN.txt
    record.py compare DIR         say how far DIR/sacct-1.txt and DIR/sacct-2.txt differ

DIR holds slurm.conf and workload.toml. Recording needs root and takes about 15 minutes, on
whichever Slurm is first on PATH.
"""

import csv
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

LAB = str(Path(__file__).resolve().parents[2] / "slurm-lab")
USERS = {"u1": "daemon", "u2": "bin", "u3": "sys", "u4": "games", "u5": "man", "u6": "lp"}
ALIASES = {system: alias for alias, system in USERS.items()}
FIELDS = (
    "JobID,JobName,User,Account,Partition,QOS,Submit,Eligible,Start,End,Elapsed,Timelimit,"
    "ReqCPUS,ReqNodes,ReqMem,ReqTRES,AllocTRES,NodeList,State,ExitCode,Priority,SubmitLine"
)
DRAIN_SECONDS = 900
EXPORTS = {
    "events": ["event"],
    "reservations": [
        "reservation",
        "format=Cluster,Name,NodeName,TRES,TimeStart,TimeEnd,Flags,Associations",
    ],
}


@dataclass(frozen=True)
class Event:
    second: int
    user: str
    command: list[str]


def workload(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "workload.toml").read_text())


def plan(spec: dict[str, Any]) -> list[Event]:
    """Draw the submissions. `@N` in a command stands for the id that the Nth job gets."""
    rng = random.Random(spec["seed"])
    jobs: list[tuple[str, list[str], bool]] = []
    sound: dict[str, int] = {}  # each user's latest job that is going to succeed
    work = 0
    for job_id in range(1, spec["jobs"] + 1):
        user = rng.choices(list(USERS), spec["activity"])[0]
        kind = rng.choices(spec["kind"], [k["weight"] for k in spec["kind"]])[0]
        nodes, cpus, memory = (rng.choice(kind[key]) for key in ("nodes", "cpus", "memory"))
        longest = kind.get("minutes", 5)
        seconds = min(10 + int(rng.expovariate(1 / spec["spread"])), 150, longest * 60 - 10)
        minutes = rng.randint((seconds + 5) // 60 + 1, longest)
        fate = rng.choices(["succeed", "cancel", "fail", "overrun"], [87, 8, 3, 2])[0]
        if fate == "overrun":
            seconds, minutes = 150, 1
        size = kind.get("size") or [
            f"--nodes={nodes}",
            "--ntasks-per-node=1",
            f"--cpus-per-task={cpus}",
        ]
        command = [
            "sbatch",
            f"--job-name=j{job_id:03}",
            *size,
            f"--mem={memory}",
            f"--time={minutes}",
            *kind.get("options", []),
        ]
        tasks = rng.choice(kind["tasks"]) if "tasks" in kind else 1
        if tasks > 1:
            command.append(f"--array=1-{tasks}")
            fate = "succeed" if fate == "cancel" else fate
        if rng.random() < 0.05 and user in sound:
            command.append(f"--dependency={rng.choice(['afterok', 'afterany'])}:@{sound[user]}")
        command.append(f"--wrap=sleep {seconds}" + ("; exit 1" if fate == "fail" else ""))
        if fate == "succeed":
            sound[user] = job_id
        if fate != "cancel":
            work += (
                min(seconds, minutes * 60) * tasks * nodes * (1 if spec["whole_nodes"] else cpus)
            )
        jobs.append((user, command, fate == "cancel"))

    span = work / spec["capacity"] / spec["load"]
    arrivals = sorted(
        int(rng.uniform(0, 20 if index < len(jobs) // 8 else span)) for index in range(len(jobs))
    )
    events = [Event(at, "root", line.split()) for at, line in spec.get("admin", [])]
    for job_id, (second, (user, command, cancel)) in enumerate(
        zip(arrivals, jobs, strict=False), 1
    ):
        events.append(Event(second, user, command))
        if cancel:
            scancel = ["scancel", "--state=PENDING", f"@{job_id}"]
            events.append(Event(second + rng.randint(3, 25), user, scancel))
    return sorted(events, key=lambda event: event.second)


def call(*command: str, user: str | None = None, cwd: Path | None = None) -> str:
    check = command[0] != "scancel"  # it fails if the job has run and ended already
    return subprocess.run(
        command,
        user=user,
        group=user and "nogroup",
        cwd=cwd,
        check=check,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def in_script(command: list[str], scripts: Path) -> list[str]:
    """The same submission with its options as #SBATCH lines, which accounting does not keep."""
    name, *options, wrap = command[1:]
    typed = [option for option in options if option.startswith("--dependency")]
    lines = [f"#SBATCH {option}" for option in (name, *options) if option not in typed]
    script = scripts / f"{name.partition('=')[2]}.sh"
    script.write_text("\n".join(["#!/bin/sh", *lines, wrap.removeprefix("--wrap="), ""]))
    return ["sbatch", *typed, script.name]


def play(folder: Path, run: int) -> None:
    """Set up the accounts, submit, drain and save. Runs inside the lab."""
    spec = workload(folder)
    os.environ.update(TZ="UTC", SBATCH_OUTPUT=os.devnull)
    for line in spec["sacctmgr"]:
        call("sacctmgr", "-i", *re.sub(r"\bu\d\b", lambda m: USERS[m[0]], line).split())
    # Each run meets Slurm's periodic timers at another phase, which no history records.
    origin, late = int(time.time()) + 5 + 23 * (run - 1) + 0.1, 0.0
    ids: list[str] = []
    scripts = Path(tempfile.mkdtemp())
    scripts.chmod(0o755)
    for event in plan(spec):
        time.sleep(max(0, origin + event.second - time.time()))
        command = [re.sub(r"@(\d+)", lambda m: ids[int(m[1]) - 1], w) for w in event.command]
        if command[0] == "sbatch" and spec.get("scripts"):
            command = in_script(command, scripts)
        said = call(*command, user=USERS.get(event.user), cwd=scripts)
        if command[0] == "sbatch":
            ids.append(said.split()[-1])
        late = max(late, time.time() - origin - event.second)
    deadline = time.time() + DRAIN_SECONDS
    while call("squeue", "-h"):
        if time.time() > deadline:
            sys.exit("record.py: the queue did not drain")
        time.sleep(5)
    time.sleep(10)  # the last records reach slurmdbd

    table = call("sacct", "-a", "-P", "-S", "now-1hour", "-o", FIELDS)
    rows = [line.split("|") for line in table.splitlines()]
    for row in rows:
        row[2] = ALIASES.get(row[2], row[2])
    (folder / f"sacct-{run}.txt").write_text("".join("|".join(row) + "\n" for row in rows))
    for name, entity in EXPORTS.items() if spec.get("admin") else ():
        listing = call("sacctmgr", "-P", "show", *entity, "start=now-1hour", "end=now")
        (folder / f"{name}-{run}.txt").write_text(listing)
    with tempfile.TemporaryDirectory() as scratch:
        call("sacctmgr", "dump", "lab", f"file={scratch}/dump")
        dump = re.sub(r"(?m)^#.*\n", "", Path(scratch, "dump").read_text())
    dump = re.sub(r"(?<=User - ')\w+", lambda m: ALIASES.get(m[0], m[0]), dump)
    (folder / "accounts.cfg").write_text(dump)
    (folder / "qos.txt").write_text(call("sacctmgr", "-P", "show", "qos"))
    print(f"{folder.name} run {run}: the latest command returned {late:.2f} s after its time")


def record(folder: Path, run: str, lab: str) -> None:
    subprocess.run([LAB, "up", lab, folder / "slurm.conf"], check=True)
    try:
        subprocess.run([LAB, "run", lab, sys.executable, __file__, "play", folder, run], check=True)
    finally:
        subprocess.run([LAB, "down", lab])


def started(path: Path) -> dict[str, tuple[float, float]]:
    """Each job that ran, with its submit and start times."""

    def seconds(text: str) -> float:
        return datetime.fromisoformat(text + "Z").timestamp()

    rows = csv.DictReader(path.read_text().splitlines(), delimiter="|")
    return {
        row["JobName"] + row["JobID"].lstrip("0123456789"): (
            seconds(row["Submit"]),
            seconds(row["Start"]),
        )
        for row in rows
        if "." not in row["JobID"] and row["AllocTRES"]
    }


def ranks(values: list[float]) -> list[float]:
    ordered = sorted(values)
    return [ordered.index(value) + (ordered.count(value) - 1) / 2 for value in values]


def compare(folder: Path) -> dict[str, object]:
    runs = [started(folder / f"sacct-{run}.txt") for run in (1, 2)]
    both = sorted(runs[0].keys() & runs[1].keys())
    waits = [[run[job][1] - run[job][0] for job in both] for run in runs]
    gaps = [abs(first - second) for first, second in zip(*waits, strict=False)]
    orders = [ranks([run[job][1] for job in both]) for run in runs]
    return {
        "started": [len(run) for run in runs],
        "started_in_both": len(both),
        "mean_wait": [round(statistics.mean(wait), 1) for wait in waits],
        "mean_wait_difference": round(statistics.mean(gaps), 1),
        "median_wait_difference": statistics.median(gaps),
        "start_order_spearman": round(statistics.correlation(orders[0], orders[1]), 4),
    }


def main() -> None:
    match sys.argv[1:]:
        case ["plan", folder]:
            for event in plan(workload(Path(folder))):
                print(event.second, event.user, *event.command)
        case ["record", folder, run, lab] if run.isdigit():
            record(Path(folder).resolve(), run, lab)
        case ["play", folder, run]:
            play(Path(folder), int(run))
        case ["compare", folder]:
            print(json.dumps(compare(Path(folder))))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
