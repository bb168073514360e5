#!/usr/bin/env python3
"""How well a replay predicts the waits of real Slurm, beside how well Slurm repeats itself.

Usage: fidelity.py [FOLDER...]      (default: every folder in recordings/runs/22.05)

rota gets each history with the answers removed: every job seems to have started as soon as it
was eligible, with no node list and no priority. Error is the mean absolute difference of a job's
wait, averaged over a folder's two recordings. It has to be within 1.5 times the difference
between the recordings, the mean wait within 15%, and 95% of the jobs that started have to start.

Under backfill the schedule is chaotic: a second's shift reorders later jobs, and moves the error
by a tenth. So each history is replayed at five phases of the timers, and the figures are means.
Model what Slurm does; a constant fitted to these recordings will not hold on others.
"""

import statistics
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from common import RECORDINGS, command_line, finish, replay

Row = dict[str, str]
Waits = dict[str, float]
PHASES = (1, 14, 27, 40, 53)


def read(path: Path) -> list[Row]:
    header, *lines = path.read_text().splitlines()
    return [dict(zip(header.split("|"), line.split("|"), strict=False)) for line in lines]


def started(row: Row) -> bool:
    return row["Start"][:1].isdigit()


def moment(row: Row, column: str) -> datetime:
    return datetime.fromisoformat(row[column])


def name(row: Row) -> str:
    """The same in every recording of a workload, which an array's ids are not."""
    return row["JobName"] + row["JobID"].lstrip("0123456789")


def waits(rows: list[Row]) -> Waits:
    return {
        name(row): (moment(row, "Start") - moment(row, "Submit")).total_seconds()
        for row in rows
        if started(row) and "." not in row["JobID"]
    }


def blinded(rows: list[Row]) -> str:
    lines = ["|".join(rows[0])]
    for row in rows:
        if "." in row["JobID"]:
            continue
        row = row | {"Priority": ""}
        if started(row):
            end = moment(row, "Eligible") + (moment(row, "End") - moment(row, "Start"))
            row |= {"Start": row["Eligible"], "End": end.isoformat(), "NodeList": ""}
        lines.append("|".join(row.values()))
    return "\n".join(lines) + "\n"


def predict(folder: Path, rows: list[Row], phase: int, *options: object) -> Waits:
    since = min(moment(row, "Submit") for row in rows) - timedelta(seconds=phase)
    with tempfile.TemporaryDirectory() as scratch:
        history = Path(scratch, "sacct.txt")
        history.write_text(blinded(rows))
        site = ["--accounts", "accounts.cfg", "--qos", "qos.txt", "--since", since.isoformat()]
        jobs = replay(history, *site, *options, cwd=folder)
    ran = [(row, job) for row in rows if (job := jobs.get(row["JobID"])) and job["start"]]
    return {name(row): job["start"] - job["submit"] for row, job in ran}


def error(one: Waits, other: Waits) -> float:
    common = one.keys() & other.keys()
    return statistics.mean(abs(one[n] - other[n]) for n in common) if common else float("inf")


def total_wait(runs: list[Waits], others: list[Waits]) -> float:
    return sum(
        run[n] for run, other in zip(runs, others, strict=False) for n in run.keys() & other.keys()
    )


def agreement(real: list[Waits], ours: list[Waits]) -> tuple[float, float, float]:
    """The error, the least share of jobs that started, and by how much the mean wait is out."""
    missed = statistics.mean(map(error, real, ours))
    covered = min(len(a.keys() & b.keys()) / len(a) for a, b in zip(real, ours, strict=False))
    bias = total_wait(ours, real) / total_wait(real, ours) - 1 if covered else float("inf")
    return missed, covered, bias


def folders_given(docstring: str | None, default: str) -> list[Path]:
    parser = command_line(docstring)
    recorded = sorted(conf.parent for conf in RECORDINGS.glob(f"runs/{default}/slurm.conf"))
    parser.add_argument("folders", nargs="*", type=Path, default=recorded)
    return [folder.resolve() for folder in parser.parse_args().folders]


def main() -> tuple[bool, str]:
    holds, figures = True, []
    for folder in folders_given(__doc__, "22.05/*"):
        histories = [read(folder / f"sacct-{n}.txt") for n in (1, 2)]
        real = [waits(rows) for rows in histories]
        itself, real = error(*real), real * len(PHASES)
        ours = [
            predict(folder, rows, at, "-f", "slurm.conf") for at in PHASES for rows in histories
        ]
        missed, covered, bias = agreement(real, ours)
        holds &= missed <= 1.5 * itself and abs(bias) <= 0.15 and covered >= 0.95
        print(f"{folder.name}: {covered:.0%} of the jobs started")
        figures.append(f"{folder.name} {missed:.1f} s ({itself:.1f} s), mean {bias:+.0%}")
    return holds, "error in a job's wait (Slurm against itself): " + "; ".join(figures)


if __name__ == "__main__":
    finish(main)
