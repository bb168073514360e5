"""A real terminal for a program: a pty, and an emulator that keeps what it would show."""

import time
from contextlib import suppress

import pexpect
import pyte

from support.live import PATIENCE

DOWN, END, ENTER, TAB = "\x1b[B", "\x1b[F", "\r", "\t"


class Terminal:
    def __init__(self, command, environment, rows=24, columns=80, **options):
        self.screen, self.received = pyte.Screen(columns, rows), b""
        self._stream = pyte.ByteStream(self.screen)
        inherited = {"COLUMNS", "LINES", "NO_COLOR", "COLORTERM"}
        environment = {key: value for key, value in environment.items() if key not in inherited}
        environment |= {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
        program, *words = map(str, command)
        self.child = pexpect.spawn(
            program, words, env=environment, dimensions=(rows, columns), **options
        )

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def until(self, test):
        """Wait until the screen has this text, or passes this test, and has come to rest."""
        deadline = time.monotonic() + PATIENCE
        while self._read() or not (test(self.text) if callable(test) else test in self.text):
            assert time.monotonic() < deadline, f"never saw {test!r} in:\n{self.text}"
        return self.text

    def _read(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            self.received += (data := self.child.read_nonblocking(2**16, 0.1))
            self._stream.feed(data)
            return True

    def press(self, *keys):
        self.child.send("".join(keys))

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def status(self):
        """Once the program has ended."""
        self.until(lambda text: not self.child.isalive())
        return self.child.exitstatus

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.child.close(force=True)
