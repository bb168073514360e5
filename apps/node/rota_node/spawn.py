"""Starts a user's program. Whatever touches the user's files happens in the child, as the user."""

import contextlib
import errno
import fcntl
import os
import resource
import signal
import termios
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rota_node.kernel import MFD_CLOEXEC, call
from rota_node.loop import read_some
from rota_node.messages import Owner, Program

USUAL_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
"""The limit before the agent raised its own."""

IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}
"""A child would inherit that, so they are reset for it."""

MAX_PROLOG_OUTPUT = 2**20

Stream = int | str
"""A descriptor, or a file to open."""


class LaunchError(Exception):
    def __init__(self, what: str, error: OSError | None, status: int = 1) -> None:
        super().__init__(f"{what}: {error.strerror}" if error else what)
        self.status = status


@dataclass(slots=True)
class Child:
    pid: int
    _error_pipe: int | None = None

    def problem(self) -> str:
        """Why it failed before exec, or nothing. Ask once, after it has ended."""
        if self._error_pipe is None:
            return ""
        text = read_some(self._error_pipe) or b""
        os.close(self._error_pipe)
        return os.fsdecode(text)


def spawn(
    owner: Owner,
    program: Program,
    variables: Mapping[str, str],
    streams: Sequence[Stream],
    confine: Callable[[], None] | None,
    inherit: int | None = None,
    terminal: bool = False,
) -> Child:
    """Fork, and return at once: opening a file may block, and a job must stay cancellable."""
    errors, error_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    if pid := os.fork():
        os.close(error_writer)
        return Child(pid, errors)
    status, redirected = 1, False
    try:
        os.setsid()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        _close_agent_log()
        if confine:
            _confine(confine)
        become(owner)
        os.umask(program["umask"])
        _redirect(streams, program["append"])
        redirected = isinstance(streams[2], str)  # otherwise srun says it
        if terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if inherit is not None:
            os.set_inheritable(inherit, True)
        _enter(program["directory"])
        environment = {**program["environment"], "SLURM_TASK_PID": str(os.getpid()), **variables}
        if "site_prolog" in program:
            _run_prolog("TaskProlog", program["site_prolog"], environment)
        if "prolog" in program:
            _run_prolog("--task-prolog", program["prolog"], environment)
        set_limits(program.get("limits", {}))
        _execute(program["argv"], environment)
    except Exception as error:
        status = error.status if isinstance(error, LaunchError) else 1
        os.write(error_writer, os.fsencode(str(error))[:4000])
        if redirected:
            os.write(2, os.fsencode(f"slurmstepd: error: {error}\n"))
    finally:
        os._exit(status)


def spawn_epilog(
    owner: Owner,
    path: str,
    program: Program,
    variables: Mapping[str, str],
    task: int,
    confine: Callable[[], None] | None,
) -> Child:
    """For the task that had this pid, program and variables."""
    epilog = program.copy()
    epilog["argv"] = [os.path.join(program["directory"], path)]
    epilog.pop("prolog", None)
    epilog.pop("site_prolog", None)
    own = {"SLURM_TASK_PID": str(task), "SLURM_SCRIPT_CONTEXT": "epilog_task"}
    return spawn(owner, epilog, {**variables, **own}, [os.devnull] * 3, confine)


def _confine(confine: Callable[[], None]) -> None:
    try:
        confine()
    except OSError as error:
        raise LaunchError("Could not confine it", error) from None


def _close_agent_log() -> None:
    """Make stderr /dev/null, as stdout is. Or `--output=/dev/stderr` would truncate the log."""
    os.dup2(1, 2)


def become(owner: Owner) -> None:
    if owner["uid"] == os.getuid() != 0:
        return
    try:
        if owner["uid"] != 0 or os.getuid() != 0:  # root in a container may not set its groups
            os.initgroups(owner["user"], owner["gid"])
        os.setgid(owner["gid"])
        os.setuid(owner["uid"])
    except OSError as error:
        raise LaunchError(f"Could not run as {owner['user']}", error) from None


def _redirect(streams: Sequence[Stream], append: bool) -> None:
    opened: dict[Stream, int] = {}
    for target in (2, 1, 0):
        stream = streams[target]
        try:
            if isinstance(stream, int):
                fd = stream
            elif target == 0:
                fd = os.open(stream, os.O_RDONLY)
            elif (fd := opened.get(stream, -1)) < 0:
                fd = opened[stream] = open_output(stream, append)
        except OSError as error:
            name = ("input", "output", "output" if stream == streams[1] else "error")[target]
            raise LaunchError(f"Could not open the {name} file {stream}", error) from None
        os.dup2(fd, target)


def open_output(path: str, append: bool) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY | (0 if append else os.O_TRUNC)
    try:
        return os.open(path, flags, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags, 0o666)


def set_limits(limits: Mapping[str, int]) -> None:
    for name, wanted in {"NOFILE": USUAL_OPEN_FILES, **limits}.items():
        kind = getattr(resource, f"RLIMIT_{name}")
        hard = resource.getrlimit(kind)[1]
        within = hard == resource.RLIM_INFINITY or 0 <= wanted <= hard
        resource.setrlimit(kind, (wanted if within else hard, hard))


def _enter(directory: str) -> None:
    try:
        os.chdir(directory)
    except OSError as error:
        raise LaunchError(f"Could not enter the working folder {directory}", error) from None


def _run_prolog(what: str, path: str, environment: dict[str, str]) -> None:
    """Obey the `export`, `unset` and `print` lines of a task's prolog."""
    # Not a pipe, which a daemon that it starts would hold open.
    with open(call("memfd_create", "prolog", MFD_CLOEXEC), "rb") as output:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output.fileno(), 1),
        ]
        known = environment | {"SLURM_SCRIPT_CONTEXT": "prolog_task"}
        try:
            pid = os.posix_spawn(
                path, [path], known, file_actions=streams, setsigdef=IGNORED_BY_PYTHON
            )
        except OSError as error:
            raise LaunchError(f"Could not run {what} {path}", error) from None
        if code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            raise LaunchError(f"{what} failed status={code}", None, max(code, 1))
        said = os.pread(output.fileno(), MAX_PROLOG_OUTPUT + 1, 0)
    if len(said) > MAX_PROLOG_OUTPUT:
        raise LaunchError(f"{what} may print {MAX_PROLOG_OUTPUT} bytes", None)
    for line in said.splitlines():
        verb, _, rest = os.fsdecode(line).lstrip().partition(" ")
        name, equals, value = rest.partition("=")
        if verb == "export" and equals and name.strip():
            environment[name.strip()] = value
        elif verb == "unset":
            environment.pop(rest.strip(), None)
        elif verb == "print":
            os.write(1, os.fsencode(rest + "\n"))


def _execute(argv: list[str], environment: dict[str, str]) -> None:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        try:
            os.execvpe(argv[0], argv, environment)
        except FileNotFoundError:
            if "/" in argv[0]:
                raise
            os.execve(argv[0], argv, environment)  # srun looks in the working folder last
    except OSError as error:
        raise LaunchError(f"execve(): {argv[0]}", error, error.errno or errno.EPERM) from None


def append_as(owner: Owner, path: str, text: str) -> None:
    """Add to a job's output file, if that can be done within a moment."""
    with contextlib.suppress(OSError):
        if pid := os.fork():
            os.waitpid(pid, os.WUNTRACED)  # it is the owner's, who may stop it
            return
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            signal.alarm(2)
            _close_agent_log()
            become(owner)
            os.write(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), os.fsencode(text))
        finally:
            os._exit(0)
