"""The PMIx server of one step on one node. Its standard input is a socket to the step's supervisor.

libpmix serves the tasks, and calls on this for whatever involves another node. That goes to srun as
the parts of a gathering (see `rota_node.streams`): one from each node of a fence, and a single one
for a question about a rank's data, or for its answer.
"""

import ctypes
import hashlib
import itertools
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from binascii import a2b_base64, b2a_base64
from collections import Counter
from typing import Any

from rota_node.messages import Pmix
from rota_node.pmix import relay
from rota_node.pmix.library import (
    DONE,
    EVERY_RANK,
    NOT_FOUND,
    NOT_SUPPORTED,
    SUCCESS,
    Facts,
    Found,
    Library,
    PmixError,
    Process,
    Rank,
    Release,
)
from rota_node.spawn import LaunchError, become

MAX_PART = 4 * 2**20
MAX_GATHERED = 10 * 2**20
"""Bytes from one node, and from all, in a fence. Each travels as one message, in base64."""


class Supervisor:
    def __init__(self) -> None:
        self._socket, self._lock = socket.socket(fileno=0), threading.Lock()
        self.messages = map(json.loads, self._socket.makefile("rb"))

    def tell(self, **message: object) -> None:
        with self._lock:
            try:
                self._socket.sendall(json.dumps(message).encode() + b"\n")
            except OSError:  # the step has ended
                return


class Server:
    def __init__(self, library: Library, plan: Pmix, node: str, supervisor: Supervisor) -> None:
        self._library, self._plan, self._node, self._tell = library, plan, node, supervisor.tell
        self._name = plan["name"].encode()
        self._ranks = dict(zip(plan["nodes"], plan["ranks"], strict=True))
        self._node_of = {rank: on for on, ranks in self._ranks.items() for rank in ranks}
        self._fences = Counter[str]()
        """How many there have been, for each set of ranks."""
        self._tokens = itertools.count(1)
        self._waiting: dict[str, tuple[Any, int]] = {}
        """By gathering: the library's function for the answer, and its argument."""
        self._asked: dict[int, tuple[str, str]] = {}
        """By token: another node, and the gathering by which it awaits a rank's data."""
        self._lent: dict[int, bytes] = {}
        self._on_found, self._on_release = Found(self._found), Release(self._lent.pop)

    def start(self, folder: str) -> tuple[str, int]:
        """Returns the library's address."""
        callbacks: dict[str, Any] = {
            "connected": lambda task, *_: self._report("init", task),
            "finalized": lambda task, *_: self._report("finalize", task),
            "abort": lambda task, _, code, *__: self._report("abort", task, code),
            "fence": self._fence,
            "fetch": self._fetch,
            # With none, the library would not take on to remove a dead rank's files.
            "control": lambda *_: NOT_SUPPORTED,
        }
        own = [("pmix.srv.nspace", "rota"), ("pmix.srv.rank", Rank(0))]
        host = [("pmix.hname", self._node), ("pmix.fqdn", True)]
        folders = [("pmix.srvr.tmpdir", folder), ("pmix.sys.tmpdir", folder)]
        self._library.start(callbacks, [*own, *host, *folders])
        here = [Process(self._name, rank) for rank in self._ranks[self._node]]
        self._library.add_step(self._name, len(here), self._facts(folder))
        for task in here:
            self._library.add_task(task, os.getuid(), os.getgid())
        return self._library.address(here[0])

    def _facts(self, folder: str) -> Facts:
        pattern, here, size = self._library.pattern, self._ranks[self._node], len(self._node_of)
        listed = {node: ",".join(map(str, ranks)) for node, ranks in self._ranks.items()}
        os.mkdir(of_step := f"{folder}/step")
        facts: list[tuple[str, Any]] = [
            ("pmix.jobid", self._plan["name"]),
            *((f"pmix.{whole}.size", size) for whole in ("univ", "job", "app", "max")),
            *((f"pmix.{part}.size", len(here)) for part in ("local", "node")),
            ("pmix.job.napps", 1),
            ("pmix.appnum", 0),
            ("pmix.aldr", Rank(0)),
            ("pmix.nmap", pattern("regex", ",".join(listed))),
            ("pmix.pmap", pattern("ppn", ";".join(listed.values()))),
            ("pmix.lpeers", listed[self._node]),
            ("pmix.lldr", Rank(min(here))),
            ("pmix.tmpdir", folder),
            ("pmix.nsdir", of_step),
            ("pmix.tdir.rmclean", True),
        ]
        for index, (node, ranks) in enumerate(self._ranks.items()):
            for local, rank in enumerate(ranks):
                of_task = [
                    *((f"pmix.{key}", Rank(rank)) for key in ("rank", "grank", "apprank")),
                    *((f"pmix.{key}", ctypes.c_uint16(local)) for key in ("lrank", "nrank")),
                    ("pmix.appnum", 0),
                    ("pmix.hname", node),
                    ("pmix.nodeid", index),
                ]
                facts.append(("pmix.pdata", of_task))
        return facts

    def receive(self, key: str, parts: list[Any]) -> None:
        """A gathering is complete. It may come twice."""
        if key.startswith("question"):
            node, answer, rank = parts[0]
            self._asked[token := next(self._tokens)] = node, answer
            self._library.look_up(Process(self._name, rank), self._on_found, token)
        elif waiting := self._waiting.pop(key, None):
            function, argument = waiting
            status = NOT_FOUND if None in parts else SUCCESS
            data = b"".join(a2b_base64(part or "") for part in parts)
            self._lent[token := next(self._tokens)] = data
            function(status, data or None, len(data), argument, self._on_release, token)

    # Called by the library

    def _report(self, event: str, task: Any, code: int = 0) -> int:
        self._tell(event=event, rank=task[0].rank, code=code)
        return DONE

    def _fence(self, tasks: Any, count: int, *rest: Any) -> int:
        *_, data, size, function, argument = rest
        ranks = {task.rank for task in tasks[:count]}
        ranks = set(self._node_of) if EVERY_RANK in ranks else ranks
        if not (ranks <= self._node_of.keys() and self._are_ours(tasks[:count])):
            return NOT_FOUND
        nodes = sorted({self._node_of[rank] for rank in ranks})
        among = hashlib.blake2b(str(sorted(ranks)).encode(), digest_size=8).hexdigest()
        self._fences[among] += 1
        self._waiting[key := f"fence {among} {self._fences[among]}"] = function, argument
        self._contribute(key, len(nodes), nodes, data, size)
        return SUCCESS

    def _fetch(self, task: Any, *rest: Any) -> int:
        *_, function, argument = rest
        node = self._node_of.get(task[0].rank)
        if node is None or not self._are_ours(task[:1]):
            return NOT_FOUND
        number = f"{self._node} {next(self._tokens)}"
        self._waiting[answer := f"answer {number}"] = function, argument
        question = self._node, answer, task[0].rank
        self._tell(gather=f"question {number}", of=1, to=[node], part=question)
        return SUCCESS

    def _found(self, status: int, data: int, size: int, token: int) -> None:
        node, answer = self._asked.pop(token)
        if status == SUCCESS:
            self._contribute(answer, 1, [node], data, size)
        else:
            self._tell(gather=answer, of=1, to=[node], part=None)

    def _are_ours(self, tasks: list[Process]) -> bool:
        return all(task.namespace == self._name for task in tasks)

    def _contribute(self, key: str, of: int, to: list[str], data: int, size: int) -> None:
        if size > (most := min(MAX_PART, MAX_GATHERED // of)):
            self._tell(failed=f"its ranks share {size} bytes at once, and may share {most}")
        else:
            part = b2a_base64(ctypes.string_at(data, size), newline=False).decode()
            self._tell(gather=key, of=of, to=to, part=part)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    listener, supervisor = socket.socket(fileno=int(sys.argv[1])), Supervisor()
    try:
        setup = next(supervisor.messages)
        become(setup["owner"])
        library = Library(setup["library"])
        with tempfile.TemporaryDirectory(prefix="rota-pmix-", ignore_cleanup_errors=True) as folder:
            server = Server(library, setup["plan"], setup["node"], supervisor)
            relay.serve(listener, server.start(folder))
            try:
                for message in supervisor.messages:
                    server.receive(message["pmix"], message["parts"])
            except (ConnectionError, ValueError):  # the supervisor has hung up in mid-message
                pass
            library.stop()
    except (OSError, AttributeError, LaunchError, PmixError) as error:
        supervisor.tell(failed=str(error))


if __name__ == "__main__":
    main()
