"""Carries a step's input and output between its tasks on one node and srun.

The supervisors, the agent, the dispatcher and the controller lie between, and any of the last three
may restart. So frames to srun are numbered, and kept until it acknowledges them; once too many
are waiting, the tasks' pipes fill and the tasks wait.

    to srun    {"seq": n, ...} with one of: "output" (1 or 2) with "rank" and "data"; "exit";
               "notice"; "want" (the number of the next piece of input, or None for no more)
    from srun  {"ack": n}, with "again" after any break in the way between;
               {"input": k, "data": ...}, empty at the end; {"size": [rows, columns]}

MPI adds these.

    to srun    "mpi", once a rank of the node has started it; "abort" with "rank"; "failed";
               "fence" with "pairs", for PMI; and for PMIx "gather", the key of a gathering, with
               one "part" of the number "of", for the nodes "to"; "taken", once it has come
    from srun  {"fence": n, "pairs": ...}; {"pmix": key, "parts": [...]}
"""

import contextlib
import fcntl
import os
import struct
import termios
from binascii import a2b_base64, b2a_base64
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rota_node.loop import Loop, Writer, read_some
from rota_node.messages import Task
from rota_node.spawn import Stream

WINDOW = 2**20
"""How many bytes may be on their way to srun."""
_FRAME_COST = 256


def _cost(frame: dict[str, Any]) -> int:
    return _FRAME_COST + len(frame.get("data", ""))


class Streams:
    def __init__(
        self, loop: Loop, send: Callable[[dict[str, Any]], object], on_ack: Callable[[], object]
    ) -> None:
        self._loop, self._send, self._on_ack = loop, send, on_ack
        self._unacknowledged: deque[dict[str, Any]] = deque()
        self._posted = self._in_flight = 0
        self._outputs: dict[int, tuple[int, int]] = {}
        """The rank and the stream's number, by descriptor."""
        self._inputs: list[Writer] = []
        self._next_input, self._asked, self._input_ended = 0, False, False
        self._terminal: int | None = None

    @property
    def delivered(self) -> bool:
        return not self._unacknowledged and not self._outputs

    def open_pipes(self, task: Task, uid: int) -> list[Stream]:
        """The task's three streams. The caller closes those that are descriptors."""
        streams: list[Stream] = []
        for number, path in enumerate((task["stdin"], task["stdout"], task["stderr"])):
            if path is not None:
                streams.append(path)
                continue
            reader, writer = os.pipe()
            _chown(reader, uid)
            streams.append(writer if number else reader)
            if number:
                self._add_output(reader, task["rank"], number)
            else:
                self._inputs.append(Writer(self._loop, writer, self.ask_for_input))
        return streams

    def open_terminal(self, size: list[int], uid: int) -> list[Stream]:
        master, slave = os.openpty()
        _chown(slave, uid)
        self._terminal = os.dup(master)
        self._resize(size)
        self._add_output(master, 0, 1)
        self._inputs.append(Writer(self._loop, os.dup(master), self.ask_for_input))
        return [slave] * 3

    def post(self, frame: dict[str, Any]) -> None:
        self._posted += 1
        frame["seq"] = self._posted
        self._unacknowledged.append(frame)
        self._in_flight += _cost(frame)
        self._send(frame)

    def receive(self, frame: dict[str, Any]) -> None:
        if "ack" in frame:
            self._acknowledge(frame["ack"])
            for waiting in self._unacknowledged if frame.get("again") else ():
                self._send(waiting)
            self._on_ack()
        elif self._asked and frame.get("input") == self._next_input:
            self._take_input(a2b_base64(frame["data"]))
        elif "size" in frame:
            self._resize(frame["size"])

    # Output

    def _add_output(self, fd: int, rank: int, number: int) -> None:
        os.set_blocking(fd, False)
        self._outputs[fd] = rank, number
        self._loop.on_readable(fd, partial(self._forward, fd))

    def _forward(self, fd: int, last: bool = False) -> bool:
        """Pass on one piece of output, if there is one and there is room for it."""
        if self._in_flight >= WINDOW:
            self._loop.on_readable(fd, None)
            return False
        data = read_some(fd)
        if data:
            rank, number = self._outputs[fd]
            self.post({"output": number, "rank": rank, "data": b2a_base64(data).decode()})
        elif data == b"" or last:
            del self._outputs[fd]
            self._loop.close(fd)
        return bool(data)

    def drain(self) -> None:
        """The tasks have ended: pass on what they left, and wait for no one who holds a pipe."""
        for fd in list(self._outputs):
            while self._forward(fd, last=True):
                pass

    def _acknowledge(self, seq: int) -> None:
        was_full = self._in_flight >= WINDOW
        while self._unacknowledged and self._unacknowledged[0]["seq"] <= seq:
            self._in_flight -= _cost(self._unacknowledged.popleft())
        for fd in self._outputs if was_full else ():
            self._loop.on_readable(fd, partial(self._forward, fd))

    # Input

    def ask_for_input(self) -> None:
        """Ask srun for the next piece, once every task has taken the last."""
        for writer in list(self._inputs):
            if writer.broken or (self._input_ended and not writer.unsent):
                self._inputs.remove(writer)
                writer.close()
        if not self._asked and not any(writer.unsent for writer in self._inputs):
            self._asked = True
            self.post({"want": self._next_input if self._inputs else None})

    def _take_input(self, data: bytes) -> None:
        self._next_input += 1
        self._asked, self._input_ended = False, not data
        if not data and self._terminal is not None:
            data = b"\x04"
        for writer in self._inputs:
            writer.write(data)
        self.ask_for_input()

    def _resize(self, size: list[int]) -> None:
        if self._terminal is not None:
            fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))


def _chown(fd: int, uid: int) -> None:
    """Without this a task could not reopen the stream, as in `echo >/dev/stderr`."""
    with contextlib.suppress(OSError):
        os.fchown(fd, uid, -1)
