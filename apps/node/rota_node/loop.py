"""A small event loop, and JSON lines over it. Unlike asyncio's, it is cheap and safe to fork."""

import heapq
import json
import os
import select
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Callback = Callable[[], object]
CHUNK = 65536
_LONGEST_SLEEP = 86400


@dataclass(order=True, slots=True)
class Timer:
    when: float
    callback: Callback | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class Loop:
    def __init__(self) -> None:
        self._poll = select.poll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._timers: list[Timer] = []
        self._stopped = False

    def on_readable(self, fd: int, callback: Callback | None) -> None:
        """None stops watching. A callback may be called when there is nothing to read after all."""
        self._watch(self._readers, fd, callback)

    def on_writable(self, fd: int, callback: Callback | None) -> None:
        self._watch(self._writers, fd, callback)

    def _watch(self, watchers: dict[int, Callback], fd: int, callback: Callback | None) -> None:
        if callback:
            watchers[fd] = callback
        elif not watchers.pop(fd, None):
            return
        mask = select.POLLIN * (fd in self._readers) | select.POLLOUT * (fd in self._writers)
        if mask:
            self._poll.register(fd, mask)
        else:
            self._poll.unregister(fd)

    def close(self, fd: int) -> None:
        self.on_readable(fd, None)
        self.on_writable(fd, None)
        os.close(fd)

    def later(self, seconds: float, callback: Callback) -> Timer:
        timer = Timer(time.monotonic() + seconds, callback)
        heapq.heappush(self._timers, timer)
        return timer

    def cancel_timers(self) -> None:
        self._timers.clear()

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        timers = self._timers
        while not self._stopped:
            while timers and not timers[0].callback:
                heapq.heappop(timers)
            wait = timers[0].when - time.monotonic() if timers else _LONGEST_SLEEP
            for fd, event in self._poll.poll(min(max(wait, 0), _LONGEST_SLEEP) * 1000):
                if event & ~select.POLLOUT and (reader := self._readers.get(fd)):
                    reader()
                if event & ~select.POLLIN and (writer := self._writers.get(fd)):
                    writer()
            now = time.monotonic()
            while timers and timers[0].when <= now and not self._stopped:
                if callback := heapq.heappop(timers).callback:
                    callback()


def read_some(fd: int) -> bytes | None:
    """What a non-blocking descriptor holds: None if nothing yet, and empty at its end."""
    try:
        return os.read(fd, CHUNK)
    except BlockingIOError:
        return None
    except OSError:  # a reset connection, or a terminal that has been hung up
        return b""


class Writer:
    """Writes to a descriptor without blocking. Once the reader has gone, data is dropped."""

    def __init__(self, loop: Loop, fd: int, on_drained: Callback | None = None) -> None:
        os.set_blocking(fd, False)
        self.fd, self._loop, self._on_drained = fd, loop, on_drained
        self.unsent = bytearray()
        self.broken = False

    def write(self, data: bytes) -> None:
        if not self.broken:
            self.unsent += data
            self._flush()

    def _flush(self) -> None:
        try:
            del self.unsent[: os.write(self.fd, self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.broken = True
            self.unsent.clear()
        self._loop.on_writable(self.fd, self._resume if self.unsent else None)

    def _resume(self) -> None:
        self._flush()
        if not self.unsent and self._on_drained:
            self._on_drained()

    def close(self) -> None:
        self.broken = True
        self.unsent.clear()
        self._loop.close(self.fd)


class Peer:
    """A socket to another process, carrying lines of JSON."""

    def __init__(
        self, loop: Loop, fd: int, on_message: Callable[[Any], object], on_close: Callback
    ) -> None:
        self._writer = Writer(loop, fd)
        self.on_message, self.on_close = on_message, on_close
        self._partial = bytearray()
        self.closed = False
        loop.on_readable(fd, self._read)

    def send(self, message: Mapping[str, Any]) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    def finish(self) -> None:
        """Wait until all that was sent has been taken, or the peer has gone."""
        while self._writer.unsent:
            writable = select.poll()
            writable.register(self._writer.fd, select.POLLOUT)
            writable.poll()
            self._writer.write(b"")

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._writer.close()

    def read_waiting(self) -> None:
        """Handle now all that the peer has sent."""
        while not self.closed and self._read():
            pass

    def _read(self) -> bool:
        data = read_some(self._writer.fd)
        if data == b"":
            self.close()
            self.on_close()
        elif data:
            self._partial += data
            if b"\n" in data:
                *lines, self._partial = self._partial.split(b"\n")
                for line in lines:
                    self.on_message(json.loads(line))
        return bool(data)
