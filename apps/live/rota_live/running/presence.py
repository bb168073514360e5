"""Names a process on this host, so that a later controller can tell whether it is still there."""

import os
import zlib
from functools import cache
from pathlib import Path


def name_of(pid: int) -> str:
    """Empty if there is no such process to be seen."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return "" if state in (b"Z", b"X") else f"{_pid_space()}-{pid}-{int(fields[18])}"
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return ""


def is_alive(name: str) -> bool | None:
    """None if that cannot be told from here, as for a process on another host."""
    try:
        space, pid, _ = name.split("-")
        return name_of(int(pid)) == name if space == _pid_space() else None
    except (OSError, ValueError):
        return None


@cache
def _pid_space() -> str:
    """A pid means something only within one boot and one namespace."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{zlib.crc32((boot + os.readlink('/proc/self/ns/pid')).encode()):x}"
