"""Which SiteFactors are rota's. Each is on disk before Slurm is told, so a kill loses none."""

import fcntl
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from rota.errors import InputError
from rota_beside.advise.queue import Key, QueuedJob

FORMAT = 1
_TABLE = "CREATE TABLE IF NOT EXISTS factors (id, submit, value, PRIMARY KEY (id, submit, value))"


def usual_folder(cluster: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "rota-advice", cluster.replace("/", "_"))


class Ledger:
    def __init__(self, folder: Path, *, writes: bool) -> None:
        """Only one process at a time `writes`. One that does not leaves no file behind."""
        self.values: dict[Key, set[int]] = defaultdict(set)
        """Two for a job while it is not known whether an update has arrived."""
        self._lock, path = None, folder / "ledger.db"
        if writes:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._lock)
                raise InputError(
                    str(folder), "another `rota advise` is at work", "Stop it first"
                ) from None
        self._db = sqlite3.connect(path if writes or path.exists() else ":memory:")
        try:
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(str(path), "a later rota wrote it", "Upgrade rota")
            if writes or not path.exists():
                self._db.executescript(f"{_TABLE}; PRAGMA user_version = {FORMAT}")
            for *key, value in self._db.execute("SELECT * FROM factors"):
                self.values[Key(*key)].add(value)
        except sqlite3.DatabaseError as error:
            fix = "Move it away, and set the pending jobs' SiteFactor to 0 by hand"
            raise InputError(str(path), str(error), fix) from None

    def close(self) -> None:
        self._db.close()
        if self._lock is not None:
            os.close(self._lock)

    def is_foreign(self, job: QueuedJob) -> bool:
        """Whether someone else has set its SiteFactor."""
        return len(job.site_factors) > 1 or not job.site_factors <= {
            0,
            *self.values.get(job.key, ()),
        }

    def intend(self, updates: Collection[tuple[Key, int]]) -> None:
        with self._db:
            rows = ((*key, value) for key, value in updates if value)
            self._db.executemany("INSERT OR IGNORE INTO factors VALUES (?, ?, ?)", rows)
        for key, value in updates:
            if value:
                self.values[key].add(value)

    def settle(self, queue: Iterable[QueuedJob]) -> None:
        """Forget jobs that have gone, and values that a job is seen not to have."""
        jobs = {job.key: job for job in queue}
        stale = [
            (key, value)
            for key, values in self.values.items()
            for value in values
            if key not in jobs or (jobs[key].site_factors and value not in jobs[key].site_factors)
        ]
        self.forget(stale)

    def forget(self, entries: Collection[tuple[Key, int]]) -> None:
        with self._db:
            rows = ((*key, value) for key, value in entries)
            self._db.executemany("DELETE FROM factors WHERE (id, submit, value) = (?, ?, ?)", rows)
        for key, value in entries:
            self.values[key].discard(value)
            if not self.values[key]:
                del self.values[key]
