"""The resume file: a line of JSON for each finished run, under a hash of its inputs."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from rota.errors import InputError

FORMAT, VERSION = "rota-resume", 1


class ResumeFile:
    """It stays open, so that a command that finishes and deletes it leaves another one unharmed."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        """`file` is `path`, open to read and to append."""
        self.path, self._file = path, file
        self._entries: dict[str, Any] = {}
        file.seek(0)
        if header := file.readline(1000):
            self._check(header)
            line = header
            for line in file:
                self._load_line(line)
            if not line.endswith(b"\n"):
                self._write(b"\n")
        else:
            self._write(_line({"format": FORMAT, "version": VERSION}))
        self._earlier = set(self._entries)
        self.reused: set[str] = set()
        """The keys of what an earlier command left, and this one has used."""

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()

    def _check(self, line: bytes) -> None:
        try:
            header = json.loads(line)
            ours, later = header["format"] == FORMAT, header["version"] > VERSION
        except (ValueError, TypeError, KeyError):
            ours = later = False
        if not ours:
            raise InputError(str(self.path), "it is not a resume file", "Name a new file")
        if later:
            raise InputError(str(self.path), "a later release of rota wrote it", "Upgrade rota")

    def _load_line(self, line: bytes) -> None:
        try:
            entry = json.loads(line)
            self._entries[entry["key"]] = entry["value"]
        except (ValueError, TypeError, KeyError):
            # It was cut short by the interruption, and its run is simply done again.
            return

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def get(self, key: str) -> Any:
        if key in self._earlier:
            self.reused.add(key)
        return self._entries.get(key)

    def discard(self, key: str) -> None:
        """It is out of date. Its line stays in the file, where a later one overrides it."""
        self._entries.pop(key, None)
        self._earlier.discard(key)
        self.reused.discard(key)

    def put(self, key: str, value: Any) -> None:
        self._entries[key] = value
        self._write(_line({"key": key, "value": value}))


def _line(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def cached_path(name: str) -> Path:
    """Where a command keeps its resume file if it is given none."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rota"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{name}.jsonl"
