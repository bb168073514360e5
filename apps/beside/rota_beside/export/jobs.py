"""The history: asked of sacct a slice at a time, and kept in a file from which it resumes."""

import json
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path

from rota.errors import InputError
from rota_beside.export import command_lines
from rota_beside.export.pseudonyms import RealNames
from rota_beside.slurm import Slurm, SlurmError, delimiter, for_slurm, rows_in
from rota_replay.export import EXPORTED

_WANTED = (*(name for name in EXPORTED if name != "JobIDRaw"), "Priority", "Comment", "Exclusive")
_NAMES = {
    "User": "user",
    "Account": "account",
    "JobName": "job",
    "Comment": "comment",
    "Partition": "partition",
    "QOS": "qos",
    "Reservation": "reservation",
}
_LONGEST_SLICE, _SHORTEST_SLICE = 86400, 900
_IDS_AT_ONCE = 500
_SLOW = 30
"""Seconds for one answer, after which the slices are halved."""
_TABLES = """
    CREATE TABLE IF NOT EXISTS progress (cluster, asked, columns, since, reached);
    CREATE TABLE IF NOT EXISTS jobs (number, submit, rows, PRIMARY KEY (number, submit));
"""

Row = dict[str, str]


class Gathering:
    """The jobs so far. A job that two slices list keeps its later rows."""

    def __init__(self, path: Path, slurm: Slurm, asked: str, since: int) -> None:
        """`asked` is `since` as it was typed, by which a resumed export is recognised."""
        path.touch(0o600)
        self._slurm, self._db = slurm, sqlite3.connect(path)
        offered = slurm.run("sacct", "--helpformat").lower().split()
        self.columns = [*(name for name in _WANTED if name.lower() in offered), "JobIDRaw"]
        key = slurm.config["ClusterName"], asked, ",".join(self.columns)
        try:
            self._db.executescript(_TABLES)
        except sqlite3.DatabaseError as error:
            raise InputError(str(path), str(error), "Delete it, to begin again") from None
        with self._db:
            earlier = self._db.execute("SELECT * FROM progress").fetchone()
            if not earlier or earlier[:3] != key:
                earlier = (*key, since, since)
                self._db.executescript("DELETE FROM progress; DELETE FROM jobs")
                self._db.execute("INSERT INTO progress VALUES (?, ?, ?, ?, ?)", earlier)
        self.since: int = earlier[3]
        self.reached: int = earlier[4]

    def close(self) -> None:
        self._db.close()

    def gather(self, show: Callable[[int], None]) -> None:
        """Up to the present. It rests for as long as each answer took, to leave slurmdbd room."""
        length = _LONGEST_SLICE
        while True:
            began, now = time.monotonic(), int(time.time())
            end = min(self.reached + length, now)
            try:
                period = "-S", for_slurm(self.reached), "-E", for_slurm(max(end, self.reached + 1))
                self._keep(self._ask(*period), end)
            except SlurmError as error:
                if length <= _SHORTEST_SLICE or not re.search("(?i)too (wide|large)", str(error)):
                    raise SlurmError(f"{error}. The same command will go on from here") from None
                length //= 2
                continue
            show(end)
            if end == now:
                return self._add_ineligible()
            taken = time.monotonic() - began
            length = max(length // 2, _SHORTEST_SLICE) if taken > _SLOW else length
            time.sleep(taken)

    def _add_ineligible(self) -> None:
        """A query by time leaves out jobs that are held or wait for another."""
        pending = map(int, self._slurm.run("squeue", "-ah", "-t", "PD", "-o", "%A").split())
        query = "SELECT 1 FROM jobs WHERE number = ?"
        lacking = [str(n) for n in set(pending) if not self._db.execute(query, (n,)).fetchone()]
        for first in range(0, len(lacking), _IDS_AT_ONCE):
            ids = ",".join(lacking[first : first + _IDS_AT_ONCE])
            self._keep(self._ask("-j", ids), self.reached)

    def _ask(self, *selection: str) -> Iterator[Row]:
        mark = delimiter()
        output = self._slurm.run(
            *("sacct", "-a", "-D", "-n", "-P", "--local", "--noconvert", f"--delimiter={mark}"),
            *(*selection, "-o", ",".join(self.columns)),
        )
        return rows_in(output, mark, self.columns)

    def _keep(self, rows: Iterator[Row], reached: int) -> None:
        jobs: dict[tuple[int, str], list[Row]] = {}
        latest: list[Row] = []
        for row in rows:
            if row["JobIDRaw"].isdecimal():
                latest = jobs.setdefault((int(row["JobIDRaw"]), row["Submit"]), [])
            latest.append(_without_secrets(row))
        with self._db:
            kept = ((*key, json.dumps(rows)) for key, rows in jobs.items())
            self._db.executemany("REPLACE INTO jobs VALUES (?, ?, ?)", kept)
            self._db.execute("UPDATE progress SET reached = ?", (reached,))
        self.reached = reached

    @property
    def first_submit(self) -> float:
        return self._db.execute("SELECT min(submit + 0) FROM jobs").fetchone()[0] or inf

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM jobs").fetchone()[0])

    def __iter__(self) -> Iterator[Row]:
        """Each job and then its steps, in sacct's order."""
        for (rows,) in self._db.execute("SELECT rows FROM jobs ORDER BY number, submit"):
            yield from json.loads(rows)


def _without_secrets(row: Row) -> Row:
    if not row["JobIDRaw"].isdecimal():
        return row | {"SubmitLine": "", "Comment": "", "JobName": ""}
    line, comment = command_lines.reduced(row["SubmitLine"], row["Comment"], row["JobName"])
    return row | {"SubmitLine": line, "Comment": comment}


def renamed(row: Row, names: RealNames) -> Row:
    if not names.hides:
        return row
    changes = {
        "SubmitLine": command_lines.renamed(row["SubmitLine"], names),
        "State": row["State"].partition(" by ")[0],
        "Reason": row["Reason"].partition(",")[0],
    }
    for column, kind in _NAMES.items():
        replace = names.of_list if kind in ("partition", "qos") else names.of
        changes[column] = replace(kind, row[column])
    return row | changes
