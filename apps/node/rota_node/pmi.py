"""PMI-1, by which the ranks of an MPICH program find each other under srun.

Each rank puts its address under a key, enters a barrier, and gets the others'. Once all ranks of
this node have entered, their pairs go to srun, which sends every node the pairs of all.
"""

import json
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from rota_node.loop import Loop, Writer, read_some
from rota_node.messages import LaunchStep

MAX_LINE = 4096
MAX_KEYS_FOR_EACH_RANK = 4096
MAX_FENCE = 4 * 2**20
"""Bytes of JSON that a node's ranks may put between two barriers: they travel as one report."""


class PmiServer:
    def __init__(
        self,
        loop: Loop,
        order: LaunchStep,
        node: str,
        post: Callable[[dict[str, Any]], object],
        on_event: Callable[[str, int, int], object],
    ) -> None:
        """`on_event` is told of a rank's `init`, `finalize` and `abort`."""
        self._loop, self._post, self._on_event = loop, post, on_event
        self._size = order["size"]
        self._local = len(order["tasks"][node])
        self._space = f"{order['job']}.{order['step']}"
        self._pairs = {"PMI_process_mapping": order["pmi"] or ""}
        self._fresh: dict[str, str] = {}
        self._writers: dict[int, Writer] = {}
        self._partial: dict[int, bytes] = {}
        self._in_barrier: set[int] = set()
        self._fences = self._fresh_bytes = 0

    def open(self, rank: int, variables: dict[str, str]) -> int:
        """The descriptor for a task to inherit, which is also entered in its variables."""
        ours, theirs = (end.detach() for end in socket.socketpair())
        self._writers[rank], self._partial[rank] = Writer(self._loop, ours), b""
        self._loop.on_readable(ours, partial(self._read, rank))
        variables.update(PMI_FD=str(theirs), PMI_RANK=str(rank), PMI_SIZE=str(self._size))
        return theirs

    def release(self, frame: dict[str, Any]) -> None:
        """Every node has reached the barrier."""
        if frame["fence"] == self._fences:
            self._fences += 1
            self._pairs.update(frame["pairs"])
            while self._in_barrier:
                self._reply(self._in_barrier.pop(), "barrier_out")

    def _read(self, rank: int) -> None:
        writer = self._writers[rank]
        data = read_some(writer.fd)
        *lines, self._partial[rank] = (self._partial[rank] + (data or b"")).split(b"\n")
        if data == b"" or max(len(self._partial[rank]), len(writer.unsent)) > MAX_LINE:
            writer.close()
            return
        for line in lines:
            head, _, value = line.decode("latin-1").partition(" value=")
            fields = dict(word.partition("=")[::2] for word in head.split())
            self._answer(rank, fields, value)

    def _reply(self, rank: int, text: str) -> None:
        self._writers[rank].write(f"cmd={text}\n".encode("latin-1", "replace"))

    def _put(self, key: str, value: str) -> bool:
        total = self._fresh_bytes + len(json.dumps({key: value}))
        if total > MAX_FENCE or len(self._pairs) >= MAX_KEYS_FOR_EACH_RANK * self._size:
            return False
        self._pairs[key] = self._fresh[key] = value
        self._fresh_bytes = total
        return True

    def _answer(self, rank: int, fields: dict[str, str], value: str) -> None:
        reply, key = partial(self._reply, rank), fields.get("key", "")
        match fields.get("cmd"):
            case "init":
                self._on_event("init", rank, 0)
                code = 0 if fields.get("pmi_version") == "1" else -1
                reply(f"response_to_init pmi_version=1 pmi_subversion=1 rc={code}")
            case "get_maxes":
                reply("maxes kvsname_max=256 keylen_max=64 vallen_max=1024")
            case "get_appnum":
                reply("appnum appnum=0")
            case "get_my_kvsname":
                reply(f"my_kvsname kvsname={self._space}")
            case "get_universe_size":
                reply(f"universe_size size={self._size}")
            case "put" if self._put(key, value):
                reply("put_result rc=0 msg=success")
            case "put":
                reply("put_result rc=-1 msg=no_room")
            case "get" if key in self._pairs:
                reply(f"get_result rc=0 msg=success value={self._pairs[key]}")
            case "get":
                reply("get_result rc=-1 msg=key_not_found value=unknown")
            case "barrier_in" if rank not in self._in_barrier:
                self._in_barrier.add(rank)
                if len(self._in_barrier) == self._local:
                    self._post({"fence": self._fences, "pairs": self._fresh})
                    self._fresh, self._fresh_bytes = {}, 0
            case "finalize":
                self._on_event("finalize", rank, 0)
                reply("finalize_ack")
            case "abort":
                code_text = fields.get("exitcode", "")
                self._on_event("abort", rank, int(code_text) if code_text.isdecimal() else 1)
            case command:
                reply(f"{command}_result rc=-1 msg=not_supported")
