"""Starts a script without a fork, which would be two thirds of what a short job costs its node.

No code of ours can then run in the child. So this is for a job that is this user's own and is not
confined, as in a test suite; and for a script of /bin/sh, since only a shell can tell it its pid,
and that one changes nothing of the environment that the script's own would not.
"""

import contextlib
import os
import resource
from collections.abc import Mapping, Sequence

from rota_node.messages import Owner, Program
from rota_node.spawn import IGNORED_BY_PYTHON, Child, open_output, set_limits

SHELL = "/bin/sh"
_WITH_PID = [SHELL, "-c", 'export SLURM_TASK_PID=$$; exec "$0" "$@"']
_HARMLESS_LIMITS = {"CORE", "MEMLOCK", "NOFILE", "STACK"}
"""This process takes them on for a moment, so that the child inherits them."""


def start_quickly(
    owner: Owner, program: Program, variables: Mapping[str, str], paths: Sequence[str]
) -> Child | None:
    """None if anything is in the way, such as a file that will not open: `spawn` explains that."""
    limits, environment = program.get("limits", {}), {**program["environment"], **variables}
    if (
        (owner["uid"], owner["gid"]) != (os.getuid(), os.getgid())
        or program["argv"][0] != SHELL
        or not program.keys().isdisjoint(("prolog", "site_prolog"))
        or not _HARMLESS_LIMITS.issuperset(limits)
        or not all(map(_is_plain, {*paths} - {os.devnull}))
    ):
        return None
    # Not every build of Python can spawn into a new session.
    failures = OSError, ValueError, NotImplementedError
    pid = None
    with contextlib.suppress(*failures), contextlib.ExitStack() as undo:
        undo.callback(os.umask, os.umask(program["umask"]))
        files = dict.fromkeys(paths[1:], -1)
        for path in files:
            files[path] = open_output(path, program["append"])
            undo.callback(os.close, files[path])
        undo.callback(os.close, stdin := os.open(paths[0], os.O_RDONLY))
        streams = enumerate((stdin, files[paths[1]], files[paths[2]]))
        undo.callback(os.chdir, os.getcwd())
        os.chdir(program["directory"])
        for kind in (getattr(resource, f"RLIMIT_{name}") for name in _HARMLESS_LIMITS):
            undo.callback(resource.setrlimit, kind, resource.getrlimit(kind))
        set_limits(limits)
        pid = os.posix_spawn(
            SHELL,
            _WITH_PID + program["argv"],
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in streams],
            setsid=True,
            setsigmask=(),
            setsigdef=IGNORED_BY_PYTHON,
        )
    # Once it has started, a failure to undo something must not start it again.
    return None if pid is None else Child(pid)


def _is_plain(path: str) -> bool:
    """A pipe would block, and names such as /dev/stderr mean another file in the child."""
    special = os.path.realpath(os.path.dirname(path)).startswith(("/dev", "/proc"))
    return (
        not special
        and not os.path.islink(path)
        and (os.path.isfile(path) or not os.path.exists(path))
    )
