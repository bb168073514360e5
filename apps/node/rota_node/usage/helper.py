"""A process that answers the agent's questions, so that the agent waits for nothing."""

import json
import signal
import socket
from collections.abc import Callable
from typing import Any

from rota_node import processes
from rota_node.loop import Loop, Peer

LONGEST_ANSWER = 60
"""Seconds after which the kernel kills it."""


class Helper:
    """It starts at the first question, and anew only once the last has gone: one that is stuck
    in a driver cannot be killed, and more would pile up behind it."""

    def __init__(
        self,
        loop: Loop,
        name: str,
        answerer: Callable[[], Callable[[Any], object]],
        on_answer: Callable[[Any], object],
    ) -> None:
        """`on_answer` gets None if the helper has died of the question."""
        self._loop, self._name, self._answerer, self._on_answer = loop, name, answerer, on_answer
        self._peer: Peer | None = None
        self._pid = 0
        self.busy = False

    def ask(self, question: object) -> None:
        self.busy = True
        try:
            self._peer = self._peer or self._start()
        except OSError:
            self._gone()
        else:
            self._peer.send({"question": question})

    def close(self) -> None:
        if self._peer:
            self._peer.close()
            if self.busy:
                processes.send_signal(self._pid, signal.SIGKILL)
        self._peer, self.busy = None, False

    def _start(self) -> Peer:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._pid = processes.fork(self._name, lambda: self._serve(theirs), [theirs.fileno()])
            return Peer(self._loop, ours.detach(), self._answered, self._gone)

    def _serve(self, link: socket.socket) -> None:
        answer = self._answerer()
        try:
            for line in link.makefile("rb"):
                signal.alarm(LONGEST_ANSWER)
                said = answer(json.loads(line)["question"])
                signal.alarm(0)
                link.sendall(json.dumps(said).encode() + b"\n")
        except ConnectionError:  # the agent has gone
            return

    def _answered(self, answer: Any) -> None:
        self.busy = False
        self._on_answer(answer)

    def _gone(self) -> None:
        self._peer = None
        if self.busy:
            self._answered(None)
