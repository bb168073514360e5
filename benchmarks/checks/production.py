#!/usr/bin/env python3
"""Replays and forecasts against what a production site really did, month by month.

Usage: production.py [verdict] [calibrate] [forecast] --data FOLDER [--months FOLDER]

A job's error is the absolute difference in its wait. The guess is that every job waits the month's
recorded median. A row that is CANCELLED after 0 s was cancelled while it waited, and is not scored.

verdict    A plain replay's `trust.verdict` is "poor" if its mean error is no less than the guess's
           or its mean wait is out by a factor of 2. It is "good" if the error is under a third of
           the guess's and the mean within 15%, and never if the error is over 0.6 of the guess's.
calibrate  `rota calibrate` sees the month, and writes at most 100 lines that name no job. With
           those, a replay that is not shown the start times beats the guess in three months of
           four, and has the mean wait within a third in as many.
forecast   At noon on every fourth day, `rota forecast` sees the queue and the fortnight before. A
           job's miss is the factor by which its remaining wait is out, ten minutes being added to
           both. The geometric mean has to be under that of "it will wait as long again", and 60% to
           95% of the starts have to fall within the stated 80% intervals.
"""

import gzip
import json
import math
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from statistics import mean, median

from common import Failure, finish, replay, run
from data import parser_with_data

Row = dict[str, str]
Site = list[object]


def read(month: Path) -> list[Row]:
    header, *lines = gzip.decompress(month.read_bytes()).decode().splitlines()
    return [dict(zip(header.split("|"), line.split("|"), strict=False)) for line in lines]


def write(path: Path, rows: list[Row]) -> Path:
    path.write_text("".join("|".join(cells) + "\n" for cells in (rows[0], *map(dict.values, rows))))
    return path


def seconds(text: str) -> float:
    return datetime.fromisoformat(text + "Z").timestamp()


def later(text: str, by: float) -> str:
    return (datetime.fromisoformat(text) + timedelta(seconds=by)).isoformat()


def first_day(month: Path) -> str:
    return month.name[:7] + "-01T00:00:00"


def ran(row: Row) -> bool:
    return not (row["State"].startswith("CANCELLED") and row["ElapsedRaw"] == "0")


def scores(rows: list[Row], since: str, jobs: dict[str, dict]) -> tuple[float, float]:
    """The error over the guess's, and the mean wait over the recorded one."""
    rows = [row for row in rows if row["Submit"] >= since and ran(row)]
    pairs = [
        (seconds(row["Start"]) - seconds(row["Submit"]), job["start"] - job["submit"])
        for row in rows
        if (job := jobs.get(row["JobID"])) and job["start"]
    ]
    if len(pairs) < 0.95 * len(rows):
        raise Failure(f"{since[:7]}: only {len(pairs)} of {len(rows)} jobs started")
    guess = median(real for real, _ in pairs)
    error = mean(abs(real - ours) for real, ours in pairs) / mean(abs(r - guess) for r, _ in pairs)
    return error, sum(ours for _, ours in pairs) / sum(real for real, _ in pairs)


def verdict(month: Path, site: Site, scratch: Path) -> bool:
    since, out = first_day(month), scratch / "jobs.jsonl"
    said = run("rota", "replay", month, *site, "--since", since, "--json", "--jobs", out).output
    word = json.loads(said)["trust"].get("verdict")
    jobs = {job["id"]: job for job in map(json.loads, out.read_text().splitlines())}
    error, waits = scores(read(month), since, jobs)
    print(f"{since[:7]}: error {error:.2f} of the guess's, mean wait x{waits:.2f}, called {word}")
    if error >= 1.02 or not 0.49 < waits < 2.04:
        return word == "poor"
    if error < 1 / 3 and abs(waits - 1) < 0.15:
        return word == "good"
    return word in ("fair", "poor") or (word == "good" and error <= 0.6)


def calibrate(month: Path, site: Site, scratch: Path) -> tuple[float, float]:
    since, rows, found = first_day(month), read(month), scratch / "calibration.txt"
    run("rota", "calibrate", month, *site, "--since", since, "--out", found)
    text = found.read_text()
    named = set(re.findall(r"\d+_\d+", text)) & {row["JobID"] for row in rows}
    if named or len(text.splitlines()) > 100 or len(text) > 12_000:
        raise Failure(f"{since[:7]}: the calibration is too long, or names jobs")
    blind = []
    for row in rows:
        if ran(row) and row["Start"] > since:
            start = max(row["Submit"], later(since, 1))
            row = row | {"Start": start, "End": later(start, int(row["ElapsedRaw"]))}
        blind.append(row)
    history = write(scratch / "blind.psv", blind)
    error, waits = scores(
        rows, since, replay(history, *site, "--since", since, "--calibration", found)
    )
    print(f"{since[:7]}: calibrated, error {error:.2f} of the guess's, mean wait x{waits:.2f}")
    return error, waits


def as_of(row: Row, now: str) -> Row:
    if row["Start"] > now:
        # The history has only a job's last priority, which would tell how long it went on to wait.
        unknown = {
            "Start": "Unknown",
            "End": "Unknown",
            "ElapsedRaw": "0",
            "NCPUS": "0",
            "Priority": "",
        }
        return row | unknown | {"State": "PENDING"}
    if row["End"] > now:
        elapsed = str(int(seconds(now) - seconds(row["Start"])))
        return row | {"End": "Unknown", "ElapsedRaw": elapsed, "State": "RUNNING"}
    return row


def forecast(month: Path, site: Site, scratch: Path) -> list[tuple[float, float, float]]:
    """For each snapshot, the log miss of rota and of the rule of thumb, and the share covered."""
    rows, found = read(month), []
    for day in range(10, 28, 4):
        now = later(first_day(month), (day + 0.5) * 86400)
        begin = later(now, -14 * 86400)
        known = [row for row in rows if row["Submit"] <= now and row["End"] > begin]
        waiting = [
            row for row in known if row["Start"] > now and ran(row) and "[" not in row["JobID"]
        ]
        if len(waiting) < 5:
            continue
        snapshot = write(scratch / "snapshot.psv", [as_of(row, now) for row in known])
        said = json.loads(run("rota", "forecast", snapshot, *site, "--now", now, "--json").output)
        told, at = {job["id"]: job for job in said["jobs"]}, seconds(now)
        each = []
        for row in waiting:
            job, start = told.get(row["JobID"], {}), seconds(row["Start"])
            guesses = job.get("start") or at + 14 * 86400, 2 * at - seconds(row["Submit"])
            misses = (abs(math.log((max(g - at, 0) + 600) / (start - at + 600))) for g in guesses)
            each.append((*misses, (job.get("earliest") or at) <= start <= (job.get("latest") or 0)))
        found.append(tuple(map(mean, zip(*each, strict=False))))
    return found


def main() -> tuple[bool, str]:
    parser = parser_with_data(__doc__)
    parser.add_argument("parts", nargs="*", default=["verdict", "calibrate", "forecast"])
    parser.add_argument("--months", type=Path, help="a folder of some months, or of other ones")
    args = parser.parse_args()
    site = ["-f", args.data.production("slurm.conf"), "--timezone", "UTC"]
    months = sorted((args.months or args.data.production()).glob("*.psv.gz"))
    if not months or set(args.parts) - {"verdict", "calibrate", "forecast"}:
        raise Failure("no such part, or no months in that folder")

    def each_month(part):
        def one(month: Path):
            with tempfile.TemporaryDirectory() as scratch:
                return part(month, site, Path(scratch))

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(one, months))

    holds, figures, count = True, [], len(months)
    if "verdict" in args.parts:
        right = sum(each_month(verdict))
        holds &= right == count
        figures.append(f"verdict right in {right} of {count} months")
    if "calibrate" in args.parts:
        results = each_month(calibrate)
        beaten = sum(error < 1 for error, _ in results)
        near = sum(abs(waits - 1) <= 1 / 3 for _, waits in results)
        holds &= min(beaten, near) >= 0.75 * count
        figures.append(f"calibrated beats the guess in {beaten} of {count}, mean near in {near}")
    if "forecast" in args.parts:
        snapshots = chain.from_iterable(each_month(forecast))
        ours, thumb, covered = map(mean, zip(*snapshots, strict=False))
        holds &= ours < thumb and 0.6 <= covered <= 0.95
        misses = f"x{math.exp(ours):.2f} (rule of thumb x{math.exp(thumb):.2f})"
        figures.append(f"forecasts out by {misses}, {covered:.0%} covered")
    return holds, "; ".join(figures)


if __name__ == "__main__":
    finish(main)
