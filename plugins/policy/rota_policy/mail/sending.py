"""Running MailProg on a thread of its own, which outlives any one assembly."""

import atexit
import logging
import os
import queue
import re
import subprocess
import threading
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

MOST_WAITING = 10_000
TIMEOUT = 60
_AT_EXIT = 5
"""Seconds for which a controller that is stopping goes on sending."""
# To mail programs, `-x` is an option, `/x` and `+x` are files, and `|x` is a command.
_ADDRESS = re.compile(r"\w[\w.+=%'-]{0,127}(@\w[\w.-]{0,254})?", re.ASCII)

log = logging.getLogger("rota.mail")


class Mail(NamedTuple):
    program: str
    subject: str
    address: str
    variables: Mapping[str, str]


def addresses(text: str, domain: str) -> str | None:
    """The list with its domains filled in, or None unless each is plainly an address."""
    each = [word.strip() for word in text.split(",") if word.strip()]
    if not each or not all(map(_ADDRESS.fullmatch, each)):
        return None
    return ",".join(f"{a}@{domain}" if domain and "@" not in a else a for a in each)


def one_line(text: str) -> str:
    """A line break in a subject would begin a header of the user's choice."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def send(mail: Mail) -> None:
    """Returns at once."""
    try:
        _outbox().put_nowait(mail)
    except queue.Full:
        log.error("%d mails wait for MailProg, so none goes to %s", MOST_WAITING, mail.address)


def wait_until_sent(seconds: float = _AT_EXIT) -> None:
    waiter = threading.Thread(target=_outbox().join, daemon=True)
    waiter.start()
    waiter.join(seconds)
    if unsent := _outbox().unfinished_tasks:
        log.error("MailProg is slow, and leaves mails unsent: %d", unsent)


@cache
def _outbox() -> "queue.Queue[Mail]":
    outbox: queue.Queue[Mail] = queue.Queue(MOST_WAITING)

    def work() -> None:
        while True:
            _run(outbox.get())
            outbox.task_done()

    threading.Thread(target=work, name="mail", daemon=True).start()
    atexit.register(wait_until_sent)
    return outbox


def _run(mail: Mail) -> None:
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "TZ") if name in os.environ}
    try:
        subprocess.run(
            [mail.program, "-s", mail.subject, mail.address],
            env=inherited | {"LANG": "C.UTF-8", **mail.variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            timeout=TIMEOUT,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log.error("no mail went to %s: %s", mail.address, error)
