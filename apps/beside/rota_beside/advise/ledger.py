"""Which SiteFactors are rota's. Each is on disk before Slurm is told, so a kill loses none."""

import fcntl
import os
import sqlite3
from collections.abc import Collection, Iterable
from pathlib import Path

from rota.errors import InputError
from rota_beside.advise.queue import Key, QueuedJob

FORMAT = 1
_TABLE = "CREATE TABLE IF NOT EXISTS factors (id, submit, value, PRIMARY KEY (id, value))"


def usual_folder(cluster: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "rota-advice", cluster.replace("/", "_"))


class Ledger:
    def __init__(self, folder: Path, *, writes: bool) -> None:
        """Only one process at a time `writes`. One that does not leaves no file behind."""
        self._entries: dict[int, dict[int, int]] = {}
        """By id and value, the submit time. Two values while an update may not have arrived."""
        self._lock, path = None, folder / "ledger.db"
        if writes:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._lock)
                cause = "another `rota advise` is at work"
                raise InputError(str(folder), cause, "Stop it first") from None
        self._db = sqlite3.connect(path if writes or path.exists() else ":memory:")
        try:
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(str(path), "a later rota wrote it", "Upgrade rota")
            if writes or not path.exists():
                self._db.executescript(f"{_TABLE}; PRAGMA user_version = {FORMAT}")
            for number, submit, value in self._db.execute("SELECT * FROM factors"):
                self._entries.setdefault(number, {})[value] = submit
        except sqlite3.DatabaseError as error:
            fix = "Move it away, and set the pending jobs' SiteFactor to 0 by hand"
            raise InputError(str(path), str(error), fix) from None

    def close(self) -> None:
        self._db.close()
        if self._lock is not None:
            os.close(self._lock)

    def values(self, job: QueuedJob) -> set[int]:
        """Those that rota has given it."""
        entries = self._entries.get(job.key.id, {}).items()
        return {value for value, submit in entries if submit == job.key.submit or job.requeued}

    def foreign(self, job: QueuedJob) -> set[int]:
        """Those that someone else has given it, or one of its tasks."""
        seen = job.site_factors.keys() - {0}
        return seen and seen - self.values(job)

    def intend(self, updates: Iterable[tuple[Key, int]]) -> None:
        rows = [(*key, value) for key, value in updates if value]
        with self._db:
            self._db.executemany("REPLACE INTO factors VALUES (?, ?, ?)", rows)
        for number, submit, value in rows:
            self._entries.setdefault(number, {})[value] = submit

    def settle(self, queue: Iterable[QueuedJob]) -> None:
        """Forget jobs that have gone, and values that a job is seen not to have."""
        possible = {
            (job.key.id, value)
            for job in queue
            for value in self.values(job)
            if value in job.site_factors or not job.site_factors
        }
        noted = {(number, value) for number, values in self._entries.items() for value in values}
        self.forget(noted - possible)

    def forget(self, entries: Collection[tuple[int, int]]) -> None:
        """Each is a job's id and a value."""
        with self._db:
            self._db.executemany("DELETE FROM factors WHERE (id, value) = (?, ?)", entries)
        for number, value in entries:
            del self._entries[number][value]
            if not self._entries[number]:
                del self._entries[number]
