"""A job's own view of the host's files: its /dev/shm, and a /dev without others' GPUs.

It takes root. Hiding a device by its path is not enough, so two other ways to it are closed:
device files outside /dev stop working, and so does /proc/PID/root of processes outside the job.
"""

import contextlib
import os
import stat
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from rota_node import kernel
from rota_node.kernel import call

SHM = "/dev/shm"
_HERE, _EMPTY_PATH, _RECURSIVE, _CLONE, _FROM_DESCRIPTOR = -100, 0x1000, 0x8000, 1, 4
_NO_DEVICES = struct.pack("4Q", kernel.MS_NODEV, 0, 0, 0)
_SCOPED_SOCKETS = struct.pack("3Q", 0, 0, 1)


def in_shm(path: str) -> bool:
    """By its text alone: a look at a user's files could block."""
    return f"/{os.path.normpath(path).strip('/')}/".startswith((f"{SHM}/", "/run/shm/"))


class Namespaces:
    """Made by the job's supervisor, which stays outside. They last until it closes them."""

    def __init__(self, shm_size: int | None, hidden: Sequence[str], kept: Sequence[str]) -> None:
        """`shm_size` is in bytes: 0 for the kernel's default, and None for the host's /dev/shm."""
        self.descriptors: list[int] = []
        self._shm: int | None = None
        self._by_landlock = bool(hidden) and _landlock_has_scopes()
        with _coming_back():
            kernel.own_mounts()
            if hidden:
                _hide(hidden, kept)
            if shm_size is not None:
                options = f"mode=1777,size={shm_size}" if shm_size else "mode=1777"
                call("mount", "shm", SHM, "tmpfs", kernel.MS_NOSUID | kernel.MS_NODEV, options)
                self._shm = _open(SHM)
            self.descriptors.append(_open("/proc/self/ns/mnt"))
        if hidden and not self._by_landlock:
            self.descriptors.append(_same_users())

    @contextlib.contextmanager
    def visited(self) -> Iterator[None]:
        """To fork in: that costs far less than a child's entering by itself."""
        with _coming_back():
            folder = os.getcwd()
            call("setns", self.descriptors[0], kernel.NEW_MOUNTS)
            with contextlib.suppress(OSError):
                os.chdir(folder)
            yield

    def seal(self) -> None:
        """In such a child. Either a Landlock domain or a user namespace closes /proc/PID/root."""
        for users in self.descriptors[1:]:
            call("setns", users, kernel.NEW_USERS)
        if self._by_landlock:
            # A domain must restrict something. This is the least: others' abstract sockets.
            rules = call("landlock_create_ruleset", _SCOPED_SOCKETS, len(_SCOPED_SOCKETS), 0)
            call("landlock_restrict_self", rules, 0)
            os.close(rules)

    def shm_used(self) -> int:
        if self._shm is None:
            return 0
        usage = os.fstatvfs(self._shm)
        return (usage.f_blocks - usage.f_bfree) * usage.f_frsize

    def close(self) -> None:
        """With the last of the job's processes, this frees all that it left in /dev/shm."""
        if self._shm is not None:
            os.close(self._shm)
        for descriptor in self.descriptors:
            os.close(descriptor)
        self.descriptors, self._shm = [], None


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY)


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    outside, folder = _open("/proc/self/ns/mnt"), _open(".")
    try:
        yield
    finally:
        call("setns", outside, kernel.NEW_MOUNTS)
        os.fchdir(folder)
        os.close(outside)
        os.close(folder)


def _hide(hidden: Sequence[str], kept: Sequence[str]) -> None:
    def copy(path: str) -> int:
        return call("open_tree", _HERE, path, _CLONE | _RECURSIVE | os.O_CLOEXEC)

    def put(tree: int, path: str) -> None:
        call("move_mount", tree, "", _HERE, path, _FROM_DESCRIPTOR)
        os.close(tree)

    usable = {path: copy(path) for path in ("/dev", *kept)}
    call("mount_setattr", _HERE, "/", _RECURSIVE, _NO_DEVICES, len(_NO_DEVICES))
    for path, tree in usable.items():
        put(tree, path)
    for path in hidden:
        # It keeps its numbers, or NVIDIA's library would set out to repair it.
        tree = copy(path if stat.S_ISCHR(os.stat(path).st_mode) else os.devnull)
        call("mount_setattr", tree, "", _EMPTY_PATH, _NO_DEVICES, len(_NO_DEVICES))
        put(tree, path)


@cache
def _landlock_has_scopes() -> bool:
    """From Linux 6.12. An earlier domain would forbid mounts, and so containers."""
    try:
        return call("landlock_create_ruleset", None, 0, 1) >= 6
    except OSError:
        return False


def _same_users() -> int:
    """A user namespace in which every user and group is itself."""
    (made, say_made), (done, say_done) = os.pipe(), os.pipe()
    if not (pid := os.fork()):
        try:
            os.close(say_done)
            call("unshare", kernel.NEW_USERS)
            os.write(say_made, b"\n")
            os.read(done, 1)
        finally:
            os._exit(0)
    os.close(say_made)
    try:
        if not os.read(made, 1):
            raise PermissionError(0, "user namespaces are switched off")
        for name in ("uid_map", "gid_map"):
            spans = map(str.split, Path("/proc/self", name).read_text().splitlines())
            same = "".join(f"{first} {first} {count}\n" for first, _, count in spans)
            Path(f"/proc/{pid}", name).write_text(same)
        return _open(f"/proc/{pid}/ns/user")
    finally:
        for descriptor in (made, done, say_done):
            os.close(descriptor)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)


@cache
def refusal(*, hiding: bool) -> str:
    """Why this process cannot give jobs a /dev/shm, or hide devices from them, or nothing."""

    def attempt() -> None:
        root = os.stat("/")
        Namespaces(None if hiding else 0, [os.devnull] * hiding, ()).seal()
        if not os.path.samestat(root, os.stat("/")):
            raise PermissionError(0, "it runs in a chroot")

    return kernel.refusal(attempt) if os.getuid() == 0 else "it is not root"
