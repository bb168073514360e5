"""Jobs' cgroups (v2), under one that has been delegated to the agent."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rota_node.kernel import call

_MOUNT = "/sys/fs/cgroup"
_DAEMONS = "daemons"
_PROG_LOAD, _PROG_ATTACH, _DEVICE_PROGRAM, _DEVICE_HOOK, _BESIDE_OTHERS = 5, 8, 15, 6, 2
_LOAD, _AND, _SKIP_UNLESS, _SET, _EXIT = 0x61, 0x57, 0x55, 0xB7, 0x95
_CHARACTER_DEVICE = 2


class Delegated(NamedTuple):
    path: str | None = None
    controllers: Collection[str] = ()
    """Of `memory` and `cpuset`, those that it has."""
    problem: str = ""
    """Why one that was named cannot be used."""


def find(configured: str | None) -> Delegated:
    """CgroupRoot, else ROTA_CGROUP, else the agent's own if systemd delegated that."""
    named = configured or os.environ.get("ROTA_CGROUP")
    try:
        root = Path(named or _delegated_by_systemd())
        offered = (root / "cgroup.controllers").read_text().split()
        if not os.access(root, os.W_OK):
            raise PermissionError(0, "it is not this user's")
    except OSError as error:
        return Delegated(problem=f"{named}: {error.strerror}" if named else "")
    return Delegated(str(root), [name for name in ("memory", "cpuset") if name in offered])


@cache
def prepared(configured: str | None) -> Delegated:
    """The same, made ready for jobs' cgroups."""
    found = find(configured)
    if found.path and found.controllers:
        root = Path(found.path)
        try:
            # A cgroup that hands out memory may hold no processes itself.
            (root / _DAEMONS).mkdir(exist_ok=True)
            for pid in (root / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    (root / _DAEMONS / "cgroup.procs").write_text(pid)
            wanted = " ".join(f"+{name}" for name in found.controllers)
            (root / "cgroup.subtree_control").write_text(wanted)
        except OSError as error:
            found = Delegated(problem=f"{root}: {error.strerror}")
    if found.problem:
        os.write(2, f"Jobs get no cgroups, and memory is polled: {found.problem}\n".encode())
    return found


def _delegated_by_systemd() -> str:
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    root = _MOUNT + own.removesuffix(f"/{_DAEMONS}")
    if os.getxattr(root, "user.delegate") != b"1":
        raise OSError("not delegated")
    return root


def limit_memory(cgroup: str, limit: int, swap_percent: float | None) -> None:
    Path(cgroup, "memory.max").write_text(str(limit))
    if swap_percent is not None:
        with contextlib.suppress(OSError):  # the kernel may not account for swap
            Path(cgroup, "memory.swap.max").write_text(str(int(limit * swap_percent / 100)))


def oom_kills(cgroup: str) -> int:
    try:
        words = Path(cgroup, "memory.events").read_text().split()
        return int(words[words.index("oom_kill") + 1])
    except (OSError, ValueError):
        return 0


def limit_cpus(cgroup: str, cpus: Iterable[int]) -> None:
    Path(cgroup, "cpuset.cpus").write_text(",".join(map(str, cpus)))


def deny_devices(cgroup: str, devices: Iterable[int]) -> None:
    """Attach a BPF program that refuses these character devices. It goes with the cgroup."""

    def op(code: int, target: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
        return struct.pack("<BBhi", code, source << 4 | target, offset, value)

    # Register 1 points at the request: the device's type in 16 bits, then its major and minor.
    program = [op(_LOAD, 2 + n, 1, offset=4 * n) for n in range(3)] + [op(_AND, 2, value=0xFFFF)]
    for device in devices:
        wanted = _CHARACTER_DEVICE, os.major(device), os.minor(device)
        program += [op(_SKIP_UNLESS, 2 + n, offset=4 - n, value=v) for n, v in enumerate(wanted)]
        program += [op(_SET, value=0), op(_EXIT)]
    program += [op(_SET, value=1), op(_EXIT)]
    code, licence = ctypes.create_string_buffer(b"".join(program)), ctypes.create_string_buffer(1)
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    request = struct.pack("IIQQ", _DEVICE_PROGRAM, len(program), *addresses)
    with contextlib.ExitStack() as opened:
        opened.callback(os.close, loaded := call("bpf", _PROG_LOAD, request, len(request)))
        opened.callback(os.close, target := os.open(cgroup, os.O_RDONLY))
        request = struct.pack("4I", target, loaded, _DEVICE_HOOK, _BESIDE_OTHERS)
        call("bpf", _PROG_ATTACH, request, len(request))


@cache
def can_deny_devices(root: str | None) -> bool:
    if root is None or os.getuid() != 0:
        return False
    trial = f"{root}/trial-{os.getpid()}"
    try:
        os.mkdir(trial)
        try:
            deny_devices(trial, ())
        finally:
            os.rmdir(trial)
    except OSError:
        return False
    return True
