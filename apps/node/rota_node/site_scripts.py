"""The site's prolog and epilog: run once for each node, as the agent's user."""

import contextlib
import os
import signal
from collections.abc import Callable

from rota.model.dispatch import Launch
from rota_node.loop import Loop

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_LONGEST_VALUE = 30_000
"""A longer one might make exec fail, and so let one job's options drain a node."""


class SiteScripts:
    """One round of them. `then` is given what went wrong, by node, once all have ended."""

    def __init__(self, loop: Loop, then: Callable[[dict[str, str]], object]) -> None:
        self._loop, self._then = loop, then
        self.running: dict[int, str] = {}
        self._failures: dict[str, str] = {}
        self._path = ""

    def start(self, path: str, launch: Launch, variables: dict[str, str]) -> None:
        self._path = path
        for node in launch["nodes"]:
            # Never the user's own environment: this may run as root.
            known = {**launch["variables"], **launch["shares"][node]["variables"], **variables}
            known = {name: value for name, value in known.items() if len(value) <= _LONGEST_VALUE}
            try:
                pid = os.posix_spawn(
                    path,
                    [path],
                    {**known, "PATH": _PATH},
                    setpgroup=0,
                    setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
                    file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)],
                )
                self.running[pid] = node
            except OSError as error:
                self._failures[node] = f"{path}: {error.strerror}"
        if self.running:
            self._loop.later(launch["rules"]["script_timeout"], self._time_out)
        else:
            self._then(self._failures)

    def _time_out(self) -> None:
        for pid, node in self.running.items():
            self._failures[node] = f"{self._path} ran for longer than PrologEpilogTimeout"
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)

    def ended(self, pid: int, status: int) -> None:
        node = self.running.pop(pid)
        if code := os.waitstatus_to_exitcode(status):
            how = f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
            self._failures.setdefault(node, f"{self._path} {how}")
        if not self.running:
            self._then(self._failures)
