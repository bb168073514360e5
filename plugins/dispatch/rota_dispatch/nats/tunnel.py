"""Carries the bytes of one command's socket through a session, no faster than they are read."""

import asyncio
import socket
import time
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from typing import Any

PIECE = 2**16
WINDOW = 2**19
"""Bytes that may be on their way, in each direction."""


class Tunnel:
    """One end. It sends the other `data`, how much it has `taken`, and that it has `closed`.

    asyncio's transports drop unread input when a write fails, which here would be an exit status.
    """

    def __init__(
        self,
        end: socket.socket,
        send: Callable[[dict[str, Any]], object],
        on_closed: Callable[[], object],
    ) -> None:
        end.setblocking(False)
        self._socket, self._send, self._on_closed = end, send, on_closed
        self._loop = asyncio.get_running_loop()
        self._unwritten = bytearray()
        self._in_flight = self._taken = 0
        self._closing = False
        self.opened = time.monotonic()
        self.was_cut = False
        self._loop.add_reader(end.fileno(), self._read)

    def _read(self) -> None:
        try:
            data = self._socket.recv(PIECE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._send({"closed": True})
            self._close()
            return
        self._in_flight += len(data)
        self._send({"data": b2a_base64(data, newline=False).decode()})
        if self._in_flight >= WINDOW:
            self._loop.remove_reader(self._socket.fileno())

    def receive(self, piece: dict[str, Any]) -> None:
        if "data" in piece:
            self._unwritten += a2b_base64(piece["data"])
            if len(self._unwritten) > WINDOW + PIECE:
                raise ValueError("it sends more than has been asked for")
            self._write()
        elif "taken" in piece:
            self._in_flight -= piece["taken"]
            if self._in_flight < WINDOW:
                self._loop.add_reader(self._socket.fileno(), self._read)
        else:
            self._closing = True
            self._write()

    def _write(self) -> None:
        try:
            written = self._socket.send(self._unwritten) if self._unwritten else 0
        except BlockingIOError:
            written = 0
        except OSError:  # the reader has gone, but what it said last is still to be read
            written = len(self._unwritten)
        del self._unwritten[:written]
        self._taken += written
        if self._taken >= WINDOW // 2:
            self._send({"taken": self._taken})
            self._taken = 0
        if self._unwritten:
            self._loop.add_writer(self._socket.fileno(), self._write)
        elif self._closing:
            self._close()
        else:
            self._loop.remove_writer(self._socket.fileno())

    def cut(self) -> None:
        self.was_cut = not self._closing
        self._close()

    def _close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._socket.close()
        self._on_closed()
