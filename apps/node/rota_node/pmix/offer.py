"""Offers PMIx to the tasks of one step on one node, and starts its server if one of them calls."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rota_node import processes
from rota_node.loop import Loop, Peer
from rota_node.messages import Owner, Pmix, Program, Task
from rota_node.spawn import Child, spawn
from rota_node.streams import Streams

LIBRARY = "libpmix.so.2"
CLEAN_UP_SECONDS = 5
"""How long a server has to remove what the ranks have left, before it is killed."""
_URIS = [f"PMIX_SERVER_URI{version}" for version in (2, 21, 3, 4, 41)]
_FOR_CLIENTS = {
    "PMIX_SECURITY_MODE": "native",
    "PMIX_GDS_MODULE": "hash",
    "PMIX_BFROP_BUFFER_TYPE": "PMIX_BFROP_BUFFER_NON_DESC",
}
"""What `PMIx_server_setup_fork` would set. Clients of every version read it alike."""
VARIABLES = frozenset((*_URIS, *_FOR_CLIENTS, "PMIX_NAMESPACE", "PMIX_RANK", "PMIX_HOSTNAME"))
_FOR_SERVER = {
    "PMIX_MCA_gds": "hash",
    "PMIX_MCA_psec": "native",
    "PMIX_MCA_preg": "^compress",  # so that maps are plain strings
    "PYTHONPATH": str(Path(__file__).parents[2]),
}


def why_unavailable(library: str) -> str:
    """Or nothing. To load it would cost every step some milliseconds."""
    if library:
        found = os.path.isfile(library)
        return "" if found else f"PMIx is not available: PmixLibrary={library} is not on this node"
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if any(os.path.exists(f"{folder}/{LIBRARY}") for folder in folders) or _in_loaders_cache():
        return ""
    fix = "Install it (Debian's libpmix2, Red Hat's pmix), or give its path as PmixLibrary"
    return f"PMIx is not available: this node has no {LIBRARY}. {fix}"


def _in_loaders_cache() -> bool:
    try:
        return f"{LIBRARY}\0".encode() in Path("/etc/ld.so.cache").read_bytes()
    except OSError:
        return False


class PmixOffer:
    def __init__(
        self,
        loop: Loop,
        plan: Pmix,
        node: str,
        owner: Owner,
        streams: Streams,
        confine: Callable[[], None],
        mark: str,
        on_event: Callable[[str, int, int], object],
    ) -> None:
        """`on_event` is told of a rank's `init`, `finalize` and `abort`."""
        self._loop, self._plan, self._node, self._owner = loop, plan, node, owner
        self._streams, self._confine, self._on_event = streams, confine, on_event
        self._variables = {"ROTA_RUN": mark}
        self._listener: socket.socket | None = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._uri = f"rota.0;tcp4://127.0.0.1:{self._listener.getsockname()[1]}"
        self._link: Peer | None = None
        self.servers: dict[int, Child] = {}
        """The one that runs, if any, by its pid. The step's signals are not for it."""
        loop.on_readable(self._listener.fileno(), self._start)

    def variables(self, rank: int) -> dict[str, str]:
        own = {"PMIX_NAMESPACE": self._plan["name"], "PMIX_RANK": str(rank)}
        return {
            **_FOR_CLIENTS,
            **dict.fromkeys(_URIS, self._uri),
            **own,
            "PMIX_HOSTNAME": self._node,
        }

    def deliver(self, frame: dict[str, Any]) -> None:
        """What other nodes have sent, by way of srun."""
        self._streams.post({"taken": frame["pmix"]})
        self._start()
        if self._link:
            self._link.send(frame)

    def catch_up(self) -> None:
        """Hear what a task told the server before it ended."""
        if self._link:
            self._link.read_waiting()

    def close(self) -> None:
        """The tasks have ended."""
        if listener := self._take_listener():
            listener.close()
        if self._link:
            self._link.close()
            self._link = None
            self._loop.later(CLEAN_UP_SECONDS, self._kill)

    def server_ended(self, pid: int, status: int) -> None:
        problem = self.servers.pop(pid).problem()
        if self._link:
            self.catch_up()
            self._fail(problem or f"its server ended, status={os.waitstatus_to_exitcode(status)}")

    def _take_listener(self) -> socket.socket | None:
        listener, self._listener = self._listener, None
        if listener:
            self._loop.on_readable(listener.fileno(), None)
        return listener

    def _start(self) -> None:
        if not (listener := self._take_listener()):
            return
        try:
            with listener:
                self._spawn(listener.fileno())
        except OSError as error:
            self._fail(f"could not start its server: {error.strerror}")

    def _spawn(self, listener: int) -> None:
        """A program of its own, or a user's process would have a copy of the agent's memory."""
        paths = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        program = Program(
            argv=[sys.executable, "-SP", "-m", f"{__package__}.server", str(listener)],
            directory="/",
            environment=_FOR_SERVER | paths,
            umask=0o077,
            append=False,
            limits={"NOFILE": -1},
        )
        # The library's complaints go out with those of the node's first task.
        rank = self._plan["ranks"][self._plan["nodes"].index(self._node)][0]
        task = Task(rank=rank, variables={}, stdin=os.devnull, stdout=os.devnull, stderr=None)
        # It becomes the job's owner by itself, who may have no right to this Python's files.
        agent = Owner(user="", uid=os.getuid(), gid=os.getgid())
        ours, theirs = socket.socketpair()
        with ours, theirs:
            errors = int(self._streams.open_pipes(task, self._owner["uid"])[2])
            streams = theirs.fileno(), os.devnull, errors
            try:
                child = spawn(agent, program, self._variables, streams, self._confine, listener)
            finally:
                os.close(errors)
            self.servers[child.pid] = child
            self._link = Peer(self._loop, ours.detach(), self._heard, lambda: None)
        library = self._plan["library"] or LIBRARY
        setup = {"plan": self._plan, "node": self._node, "owner": self._owner, "library": library}
        self._link.send(setup)

    def _heard(self, message: dict[str, Any]) -> None:
        if "failed" in message:
            self._fail(message["failed"])
        elif "gather" in message:
            self._streams.post({key: message[key] for key in ("gather", "of", "to", "part")})
        else:
            self._on_event(message["event"], message["rank"], message["code"])

    def _fail(self, cause: str) -> None:
        self._streams.post({"failed": f"{self._node}: PMIx failed: {cause}"})

    def _kill(self) -> None:
        for pid in self.servers:
            processes.send_signal(pid, signal.SIGKILL)
