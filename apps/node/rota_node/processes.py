"""Forking, reaping, finding and measuring processes, through Linux's /proc.

A supervisor makes itself a subreaper. A child that daemonises is then adopted
by it rather than by init, so "my descendants" is the whole job and "no children" is its end.

psutil would be too slow here: it reads every process of the host each time it lists descendants,
and each job's supervisor lists its own.
"""

import contextlib
import ctypes
import os
import resource
import signal
import traceback
from collections.abc import Callable, Collection, Iterable

from rota_node.loop import Callback, Loop, read_some
from rota_node.messages import Outcome

OnExit = Callable[[int, int, resource.struct_rusage], object]
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_EXIT_SIGNAL = 35
"""Its place in /proc/PID/stat, after the name."""
_MOST_TRIED = 2000
_prctl = ctypes.CDLL(None).prctl
_PAGE = resource.getpagesize()


def fork(name: str, body: Callback, keep: Iterable[int]) -> int:
    """Run `body` in a subreaper with a session of its own, and only these files and stderr."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        # Not one wide range: a Python built without close_range would try each number in turn.
        for fd in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, *keep}:
            os.closerange(fd, fd + 1)
        os.setsid()
        set_name(name)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        body()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def set_name(name: str) -> None:
    """What top shows. It also keeps this process out of the way of a user's `pkill python`."""
    _prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


def reap_children(loop: Loop, on_exit: OnExit, on_reaped: Callback) -> None:
    """From now on, call `on_exit(pid, status, usage)` for each that ends, then `on_reaped()`."""

    def reap() -> None:
        read_some(wakeups)
        with contextlib.suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                on_exit(*child)
        on_reaped()

    wakeups, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    loop.on_readable(wakeups, reap)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def read_proc(pid: int, name: str) -> bytes:
    """One of a process's files, which is empty if the process has gone or is not ours to see."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _parent_of(pid: int) -> int | None:
    """None if it has gone, or is a thread: only those have no signal for their exit."""
    fields = read_proc(pid, "stat").rpartition(b")")[2].split(None, _EXIT_SIGNAL + 1)
    return int(fields[1]) if fields and fields[_EXIT_SIGNAL] != b"-1" else None


def _last_pid() -> int:
    """The newest that the kernel gave out, or 0 where a container only imitates the file."""
    with contextlib.suppress(OSError), open("/proc/loadavg", "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_dev == os.stat("/proc").st_dev:
            return int(file.read().split()[-1])
    return 0


def _exists(pid: int) -> bool:
    """Much quicker than /proc at saying no."""
    try:
        os.getsid(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _by_parent(pids: Iterable[int]) -> dict[int | None, list[int]]:
    children: dict[int | None, list[int]] = {}
    for pid in pids:
        children.setdefault(_parent_of(pid), []).append(pid)
    return children


def _take_family(children: dict[int | None, list[int]], head: int) -> list[int]:
    members = [head]
    for pid in members:
        members += children.pop(pid, ())
    return members


def is_outsider(pid: int) -> bool:
    """Whether it is known to be none of this process's descendants."""
    ancestor: int | None = pid
    while ancestor is not None and ancestor > 1:
        if ancestor == os.getpid():
            return False
        ancestor = _parent_of(ancestor)
    return ancestor is not None


class Descendants:
    """Finds this process's descendants. Not every kernel lists children, so it scans /proc."""

    def __init__(self) -> None:
        # Other processes never become descendants, so are read once. The inode shows a reused pid.
        self._outsiders: set[tuple[int, int]] = set()
        self._known: set[int] = set()
        self._last_pids = os.getpid(), os.getpid()

    def polled(self) -> dict[int, list[int]]:
        """As `by_child`, from those that it knows and the pids given out since, if they are few.

        Were each job to scan all of /proc at each poll, the cost would grow with their square.
        """
        # A pid is given out before its process shows, so each is tried at two polls.
        (since, previous), last = self._last_pids, _last_pid()
        self._last_pids = previous, last
        if 0 < since <= previous <= last <= since + _MOST_TRIED:
            children = _by_parent(self._known.union(filter(_exists, range(since + 1, last + 1))))
            ours = {pid: _take_family(children, pid) for pid in children.pop(os.getpid(), ())}
        else:
            ours = self.by_child()
        found = {pid for family in ours.values() for pid in family}
        # One whose parent died meanwhile was not found, and is still ours.
        self._known = found.union(filter(_parent_of, self._known - found))
        return ours

    def by_child(self) -> dict[int, list[int]]:
        """Each child, with a list of itself and all below it, parents first."""
        with os.scandir("/proc") as entries:
            present = {(int(e.name), e.inode()) for e in entries if e.name.isdigit()}
        self._outsiders &= present
        unknown = dict(present - self._outsiders)
        children = _by_parent(unknown)
        ours = {child: _take_family(children, child) for child in children.pop(os.getpid(), ())}
        # One whose parent died during the scan is in neither group, and is looked at again.
        for root in [0, *(pid for pid, _ in self._outsiders)]:
            self._outsiders.update((pid, unknown[pid]) for pid in _take_family(children, root)[1:])
        return ours

    def signal(self, number: int, skip: Collection[int] = (), *, srun: bool = True) -> None:
        """Signal all of them, but for the children in `skip` and those below them.

        Leave `srun` out if its step is signalled too: it would pass the signal on, or die of it.
        """
        reached: set[int] = set()
        srun = srun or number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL)
        for _ in range(10):
            families = self.by_child()
            found = [p for c in families if c not in skip for p in families[c] if p not in reached]
            for pid in found:
                if srun or read_proc(pid, "comm") != b"srun\n":
                    send_signal(pid, number)
            reached.update(found)
            # One may have forked meanwhile. A handler's children are not to get its signal, though.
            if not found or number not in (signal.SIGSTOP, signal.SIGKILL):
                return


def send_signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def resident(pid: int) -> int:
    """Bytes in memory, with shared pages counted in full. Quick."""
    fields = read_proc(pid, "statm").split()
    return int(fields[1]) * _PAGE if fields else 0


def largest_task(pids: list[int], tasks: list[int]) -> int:
    """Its resident bytes. Each task leads a session, and other sessions count as the first's."""
    sizes = dict.fromkeys(tasks, 0)
    for pid in pids if tasks else ():
        with contextlib.suppress(OSError):
            session = os.getsid(pid)
            sizes[session if session in sizes else tasks[0]] += resident(pid)
    return max(sizes.values(), default=0)


def proportional(pid: int) -> tuple[int, int]:
    """Its anonymous bytes and those of shared memory, each divided among sharers. Slow."""
    lines = read_proc(pid, "smaps_rollup").splitlines()
    sizes = [int(line.split()[1]) for line in lines if line.startswith((b"Pss_Anon", b"Pss_Shmem"))]
    return (sizes[0] * 1024, sizes[1] * 1024) if len(sizes) == 2 else (resident(pid), 0)


def new_outcome() -> Outcome:
    return Outcome(
        state="COMPLETED", exit_code=0, signal=0, user_cpu=0, system_cpu=0, peak_memory=0
    )


def add_usage(outcome: Outcome, usage: resource.struct_rusage) -> None:
    outcome["user_cpu"] += usage.ru_utime
    outcome["system_cpu"] += usage.ru_stime
    # The kernel's peak includes the moment before exec, when the child was a copy of this process.
    if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        outcome["peak_memory"] = max(outcome["peak_memory"], usage.ru_maxrss * 1024)


def add_status(outcome: Outcome, status: int) -> None:
    """Count in a wait status. Of several tasks, the highest exit code and signal stand."""
    code = os.waitstatus_to_exitcode(status)
    outcome["exit_code"] = max(outcome["exit_code"], code)
    outcome["signal"] = max(outcome["signal"], -code)
    if code and outcome["state"] == "COMPLETED":
        outcome["state"] = "FAILED"
