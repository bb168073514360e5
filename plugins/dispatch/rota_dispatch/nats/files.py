"""Files that hold secrets, and the locks by which background processes are found."""

import fcntl
import json
import os
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from rota.api import InputError

FORMAT = 1
STOP_SECONDS = 30


def replace(path: Path, text: str, mode: int = 0o600, group: int = -1) -> None:
    """The file is never half written, nor for a moment more readable than `mode`."""
    handle, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(handle, "w") as file:
            os.fchown(handle, -1, group)
            os.fchmod(handle, mode)
            file.write(text)
            file.flush()
            os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def save(path: Path, fields: dict[str, Any]) -> None:
    replace(path, json.dumps({"format": FORMAT, **fields}, indent=1) + "\n")


def load(path: Path, limit: int = 2**26) -> dict[str, Any]:
    """Raises ValueError if `save` did not write it."""
    with open(path, "rb") as file:
        try:
            fields = json.loads(file.read(limit))
        except RecursionError:
            fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
        raise ValueError("it has no format")
    if fields.pop("format") > FORMAT:
        raise InputError(str(path), "it was written by a later rota", "Upgrade this one")
    return fields


class Lock:
    """Held for as long as a process lives. The file has its id."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def take(self) -> int | None:
        """A descriptor that holds the lock, or None if another process does."""
        handle = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(handle)
            return None
        os.ftruncate(handle, 0)
        return handle

    @staticmethod
    def give(handle: int, pid: int) -> None:
        """Name the process that keeps the descriptor."""
        os.pwrite(handle, b"%10d\n" % pid, 0)

    def pid(self) -> int | None:
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def signal(self, number: int) -> int | None:
        if pid := self.pid():
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pid

    def stop(self) -> bool:
        """End the holder, and wait until it has gone. False if there was none."""
        pid, deadline = self.signal(signal.SIGTERM), time.monotonic() + STOP_SECONDS
        while pid and self.pid() == pid:
            if time.monotonic() > deadline:
                fix = f"`kill -9 {pid}` loses nothing"
                raise InputError(str(self._path), "its process does not stop", fix)
            time.sleep(0.02)
        return pid is not None
