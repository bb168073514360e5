"""The controller's durable state: committed decisions, in one SQLite file.

A row holds the latest state of something, so the file is as large as the queue and recovery asks
no plugin anything. Each batch is one transaction and one sync, however many jobs it touches.
"""

import errno
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from rota.errors import InputError, RotaError
from rota.runtime import UNFINISHED
from rota_live.stored import task_rows
from rota_live.stored.witness import Witness

FORMAT = 2
"""Of the tables, of the JSON in them, and of the home's layout. Even a new field raises it.

An older rota must refuse what it would misread. Fields that have their defaults are left out, so a
changed default is a new format too. Format 2 only adds to 1, which becomes it at the first commit.
"""
IN_DOUBT = "in_doubt"
"""The fact that lists the jobs which a backup or `rota recover` has held."""
BALLAST = 16 * 2**20
"""Bytes set aside, and given up when the disk fills so that running jobs can still end."""
HEADROOM = 2**20
_REPAIR = "Free some disk space or, if it is damaged, put back a backup or run `rota recover`"

_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE submissions (id INTEGER PRIMARY KEY, details TEXT NOT NULL, payload TEXT NOT NULL);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE runs (id INTEGER PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE outbox (id INTEGER PRIMARY KEY, state TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def as_json(record: Any) -> dict[str, Any]:
    """A flat dataclass's fields, leaving out those that have their defaults."""
    return {
        name: value
        for name, default in _defaults(type(record))  # type: ignore[arg-type]
        if (value := getattr(record, name)) != default
    }


@lru_cache
def _defaults(kind: type) -> tuple[tuple[str, Any], ...]:
    return tuple((field.name, field.default) for field in fields(kind))


class JournalError(RotaError):
    """The journal cannot be written just now. The file has nothing of the batch."""


def require_format(path: Path, database: sqlite3.Connection) -> int:
    """The journal's format, which is 0 before it has tables."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        cause = f"it has format {version}, and this rota reads up to {FORMAT}"
        raise InputError(str(path), cause, "Install the newer rota that wrote it")
    return version


@dataclass(slots=True)
class JournalBatch:
    """Changes that reach the disk together. Values are JSON, and None deletes a row."""

    facts: dict[str, Any] = field(default_factory=dict)
    submissions: dict[int, tuple[Any, Any] | None] = field(default_factory=dict)
    """Details and payload, under the id that sbatch printed."""
    jobs: dict[int, Any] = field(default_factory=dict)
    """What the engine knows of each job."""
    runs: dict[int, Any] = field(default_factory=dict)
    """What the runner knows of each job."""
    outbox: dict[int, Any] = field(default_factory=dict)
    """Accounting records that the storage may not have yet."""

    def add_jobs(self, jobs: Iterable[dict[str, Any]]) -> None:
        """Take what `Engine.save_jobs` gives."""
        for saved in jobs:
            self.jobs[saved["id"]] = saved
            if alike := saved.pop("alike", None):
                self.jobs |= task_rows.rows_like(to_json(saved), alike)

    def __bool__(self) -> bool:
        return bool(self.facts or self.submissions or self.jobs or self.runs or self.outbox)


class Journal:
    def __init__(self, path: Path, witness: Path | None = None) -> None:
        """`witness` is the file to keep up to date, if this is a home's own journal."""
        self.path, self._witness_path = path, witness
        self._log_header = self._read_log_header()
        self.batch = JournalBatch()
        """The changes that the next commit writes."""
        self._ballast = path.with_name("ballast")
        with self._recovering():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._db = sqlite3.connect(path, isolation_level=None)
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = require_format(path, self._db)
            self._db.execute("PRAGMA auto_vacuum = FULL")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute(f"PRAGMA journal_size_limit = {8 * 2**20}")
            if not version:
                self._db.executescript(_SCHEMA)
        self._outdated = 0 < version < FORMAT
        self._ballasted = self._take_ballast()
        self._witness = (witness and Witness.read(witness)) or Witness()
        self._witness.commits = self.fact("commits", 0)

    def fact(self, name: str, default: Any = None) -> Any:
        return self.facts_like(name).get(name, default)

    def facts_like(self, pattern: str) -> dict[str, Any]:
        with self._recovering():
            rows = self._db.execute("SELECT * FROM facts WHERE name GLOB ?", (pattern,))
            return {name: json.loads(text) for name, text in rows}

    def rows(self, table: str) -> Iterator[tuple[int, Any]]:
        """All of `jobs` or `runs`, or the details of `submissions`, by rising id."""
        column = "details" if table == "submissions" else "state"
        with self._recovering():
            for key, text in self._db.execute(f"SELECT id, {column} FROM {table} ORDER BY id"):
                yield key, json.loads(text)

    def jobs(self) -> Iterator[dict[str, Any]]:
        """For `Engine.restore`."""
        with self._recovering():
            yield from task_rows.decoded(self._db.execute("SELECT * FROM jobs ORDER BY id"))

    def details(self) -> dict[int, str]:
        """Of each submission, checked but still as text."""
        with self._recovering():
            return dict(self._db.execute("SELECT id, json(details) FROM submissions"))

    def last_job(self) -> int:
        """The highest id that it has, or 0."""
        with self._recovering():
            return self._db.execute("SELECT max(id) FROM jobs").fetchone()[0] or 0

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            cause = f"the journal cannot be opened: {error}"
            raise InputError(str(self.path), cause, _REPAIR) from None

    def payload(self, submission: int) -> Any:
        query = "SELECT payload FROM submissions WHERE id = ?"
        with self._recovering():
            return json.loads(self._db.execute(query, (submission,)).fetchone()[0])

    def outbox_span(self) -> tuple[int, int]:
        """The first and last key of the outbox: (1, 0) if it is empty."""
        with self._recovering():
            first, last = self._db.execute("SELECT min(id), max(id) FROM outbox").fetchone()
        return first or 1, last or 0

    def outbox_after(self, key: int, limit: int) -> list[tuple[int, str]]:
        """The next rows, still as text, so that they can be decoded off the loop."""
        query = "SELECT id, state FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
        return self._db.execute(query, (key, limit)).fetchall()

    def has_room(self, size: int) -> bool:
        """Whether new work of this many bytes may be taken on."""
        self._ballasted = self._ballasted or self._take_ballast()
        return self._ballasted and self._is_free(2 * size + HEADROOM)

    def _is_free(self, size: int) -> bool:
        disk = os.statvfs(self.path.parent)
        # Some file systems report no size at all.
        return not disk.f_blocks or disk.f_bavail * disk.f_frsize > size

    def commit(self) -> None:
        """Return once the batch is on disk, or raise JournalError and keep it."""
        if not self.batch:
            return
        self.batch.facts["commits"] = self._witness.commits + 1
        try:
            self._write(self.batch)
        except JournalError:
            if not self._ballasted:
                raise
            self._ballast.unlink(missing_ok=True)
            self._ballasted = False
            self._write(self.batch)
        self._tell_witness(self.batch)
        self.batch = JournalBatch()

    def _tell_witness(self, batch: JournalBatch) -> None:
        witness, header = self._witness, self._read_log_header()
        # SQLite starts the log afresh once the file has all of it.
        if header and header != self._log_header:
            self._log_header, witness.checkpointed = header, witness.commits
        witness.commits += 1
        witness.sources = batch.facts.get("sources", witness.sources)
        if self._witness_path:
            saved = batch.facts.get("engine", {}).get("next_id", 0)
            witness.write(self._witness_path, max(saved, max(batch.jobs, default=0) + 1))

    def _read_log_header(self) -> bytes | None:
        with suppress(OSError), open(f"{self.path}-wal", "rb", buffering=0) as log:
            return log.read(32)
        return None

    def _write(self, batch: JournalBatch) -> None:
        try:
            self._db.execute("BEGIN")
            self._put("facts", "name", batch.facts)
            for table in ("jobs", "runs", "outbox"):
                self._put(table, "id", getattr(batch, table))
            for key, pair in batch.submissions.items():
                if pair is None:
                    self._db.execute("DELETE FROM submissions WHERE id = ?", (key,))
                else:
                    row = (key, *map(to_json, pair))
                    self._db.execute("REPLACE INTO submissions VALUES (?, ?, ?)", row)
            if self._outdated:
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
            self._db.execute("COMMIT")
            self._outdated = False
        except sqlite3.Error as error:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
            raise JournalError(f"cannot write {self.path}: {error}") from None

    def _put(self, table: str, key_name: str, rows: dict[Any, Any]) -> None:
        kept = (
            (key, value.text(key) if type(value) is task_rows.TaskRow else to_json(value))
            for key, value in rows.items()
            if value is not None
        )
        if rows:
            self._db.executemany(f"REPLACE INTO {table} VALUES (?, ?)", kept)
        if gone := [(key,) for key, value in rows.items() if value is None]:
            self._db.executemany(f"DELETE FROM {table} WHERE {key_name} = ?", gone)

    def _take_ballast(self) -> bool:
        """False if the disk is too full. Not every file system has fallocate, so it is written."""
        try:
            with open(self._ballast, "ab") as file:
                if (missing := BALLAST - file.tell()) > 0:
                    if not self._is_free(missing):
                        return False
                    # Zeros would take no room where files are compressed.
                    file.writelines([os.urandom(2**20)] * -(-missing // 2**20))
        except OSError as error:
            self._ballast.unlink(missing_ok=True)
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)
        return True

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, which opens as a journal."""
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with _writing(path) as copy:
            self._db.backup(copy)

    def close(self) -> None:
        self._db.close()


@contextmanager
def _writing(copy: Path) -> Iterator[sqlite3.Connection]:
    """One transaction on a journal that no controller has open."""
    try:
        with closing(sqlite3.connect(copy)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise JournalError(f"cannot write {copy}: {error}") from None


def set_fact(copy: Path, name: str, value: Any) -> None:
    with _writing(copy) as database:
        database.execute("REPLACE INTO facts VALUES (?, ?)", (name, to_json(value)))


def hold_jobs(copy: Path) -> None:
    """Hold each unfinished job that could start again, and list it under IN_DOUBT."""
    with _writing(copy) as database:
        earlier = database.execute("SELECT value FROM facts WHERE name = ?", (IN_DOUBT,))
        numbers = {number for (text,) in earlier for number in json.loads(text)}
        for key, text in database.execute("SELECT * FROM jobs").fetchall():
            job = json.loads(text)
            may_start = job["state"] == "PENDING" or job["spec"].get("requeue") is not False
            if job["state"] in UNFINISHED and may_start and not job["held"]:
                held = to_json(job | {"held": "user"})
                database.execute("REPLACE INTO jobs VALUES (?, ?)", (key, held))
                numbers.add(key)
        database.execute("REPLACE INTO facts VALUES (?, ?)", (IN_DOUBT, to_json(sorted(numbers))))
