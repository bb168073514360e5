"""What a node keeps on disk about its jobs, until the controller acknowledges their ends.

    identity             the format's version and a random name
    jobs/7.0.sock        where the supervisor of job 7, attempt 0, listens for as long as it lives
    jobs/7.0             JSON lines: the job's nodes and uid, before anything runs; then its reports
    jobs/7.0.held        its cores, and the GPU files that are closed to it
    spares/7.0           the socket, while that supervisor waits for another job
    scripts/7.0          the batch script, which only its owner can read
    hosts, login.sh      see `addresses` and `job_path`

Nothing is synced. A crash of the machine changes `boot`, and the controller then takes any job
that the node has forgotten for lost.
"""

import contextlib
import fcntl
import json
import os
import socket
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rota_node.messages import Owner

VERSION = "1"


class Key(NamedTuple):
    job: int
    attempt: int

    def __str__(self) -> str:
        return f"{self.job}.{self.attempt}"


def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]


def mark_on_this_host(boot: str, key: Key) -> str:
    """ROTA_RUN of an attempt launched for that `boot`, or nothing if that is not this host's."""
    name, _, boot_id = boot.partition("-")
    return f"{name}-{key}" if boot_id == _boot_id() else ""


class Spool:
    """Makes its folder the working one, since a socket's path has to be short."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.abspath(folder)
        for name, mode in (("", 0o711), ("jobs", 0o700), ("spares", 0o700), ("scripts", 0o711)):
            os.makedirs(os.path.join(self.folder, name), mode, exist_ok=True)
            os.chmod(os.path.join(self.folder, name), mode)
        os.chdir(self.folder)
        identity = os.open("identity", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(identity, fcntl.LOCK_EX)  # an earlier agent may be on its way out
        words = os.read(identity, 100).decode(errors="replace").split()
        if words and words[0].isdigit() and words[0] != VERSION:
            raise SystemExit(f"{self.folder} was written by a later rota. Upgrade this one")
        if len(words) != 2:
            words = [VERSION, os.urandom(8).hex()]
            os.ftruncate(identity, 0)
            os.pwrite(identity, " ".join(words).encode(), 0)
        self.name = words[1]
        for name in os.listdir("spares"):
            os.unlink(f"spares/{name}")
        self.boot = f"{self.name}-{_boot_id()}"

    def attempts(self) -> set[Key]:
        names = (name.split(".")[:2] for name in os.listdir("jobs"))
        return {Key(*map(int, n)) for n in names if len(n) == 2 and all(map(str.isdigit, n))}

    def mark(self, key: Key) -> str:
        """The value of ROTA_RUN in the job's processes."""
        return f"{self.name}-{key}"

    def listen(self, key: Key) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"jobs/{key}.sock")
        listener.listen()
        return listener

    def connect(self, key: Key) -> int | None:
        """A connection to the job's supervisor, or None if it has gone."""
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(f"jobs/{key}.sock")
            except (ConnectionRefusedError, FileNotFoundError):
                return None
            return connection.detach()

    def set_aside(self, key: Key) -> None:
        """Keep the socket of a supervisor that waits for another job."""
        os.rename(f"jobs/{key}.sock", f"spares/{key}")

    def take_back(self, spare: Key, key: Key) -> None:
        os.rename(f"spares/{spare}", f"jobs/{key}.sock")

    def drop_spare(self, spare: Key) -> None:
        Path(f"spares/{spare}").unlink(missing_ok=True)

    def holds(self, key: Key) -> bool:
        return os.path.lexists(f"jobs/{key}.sock")

    def append(self, key: Key, entries: Iterable[Mapping[str, Any]]) -> None:
        # The first newline closes a line that a full disk cut short.
        text = "".join(f"\n{json.dumps(entry)}" for entry in entries)
        with open(f"jobs/{key}", "ab", opener=partial(os.open, mode=0o600)) as record:
            record.write(text.encode())

    def read(self, key: Key) -> list[Any]:
        entries = []
        with contextlib.suppress(FileNotFoundError), open(f"jobs/{key}", "rb") as record:
            for line in record:
                with contextlib.suppress(ValueError):
                    entries.append(json.loads(line))
        return entries

    def note(self, key: Key, held: Mapping[str, Any]) -> None:
        """In one write, and so whole even if the agent is killed. Only the first line counts."""
        file = os.open(f"jobs/{key}.held", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(file, json.dumps(held).encode() + b"\n")
        finally:
            os.close(file)

    def noted(self, key: Key) -> Any:
        try:
            return json.loads(Path(f"jobs/{key}.held").read_bytes().partition(b"\n")[0])
        except (FileNotFoundError, ValueError):
            return {}

    def write_script(self, key: Key, script: str, owner: Owner) -> str:
        with open(f"scripts/{key}", "wb", opener=partial(os.open, mode=0o700)) as file:
            file.write(os.fsencode(script))
        if os.getuid() == 0:
            os.chown(f"scripts/{key}", owner["uid"], -1)
        return f"{self.folder}/scripts/{key}"

    def drop(self, key: Key) -> None:
        for path in (f"scripts/{key}", f"jobs/{key}.held", f"jobs/{key}.sock", f"jobs/{key}"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
