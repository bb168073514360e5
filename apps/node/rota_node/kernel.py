"""The system calls that Python 3.11 lacks, or that conda's builds of Python leave out."""

import contextlib
import ctypes
import os
from collections.abc import Callable

NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000
MS_NOSUID, MS_NODEV, MS_BIND, MS_REC, MS_SLAVE = 2, 4, 0x1000, 0x4000, 0x80000
MFD_CLOEXEC = 1
_NUMBERS = {
    "open_tree": 428,
    "move_mount": 429,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_restrict_self": 446,
    "bpf": {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361}.get(os.uname()[4], -1),
}
_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | str | bytes | None) -> int:
    """Raises OSError."""
    passed = [
        ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a
        for a in arguments
    ]
    if name in _NUMBERS:
        result = _libc.syscall(ctypes.c_long(_NUMBERS[name]), *passed)
    else:
        result = getattr(_libc, name)(*passed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return int(result)


def own_mounts() -> None:
    """From now on this process sees the host's new mounts, and the host does not see its own."""
    call("unshare", NEW_MOUNTS)
    call("mount", None, "/", None, MS_REC | MS_SLAVE, None)


def refusal(attempt: Callable[[], object]) -> str:
    """Try in a child what cannot be undone. Returns why it failed, or nothing."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            attempt()
            os.write(writer, b"\n")
        except OSError as error:
            os.write(writer, str(error.strerror).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as said, contextlib.suppress(ChildProcessError):
        answer = said.read()
        os.waitpid(pid, 0)
    return answer.strip() if answer else "the attempt was killed"
