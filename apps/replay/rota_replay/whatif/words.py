"""The text of a `--with`, as changes. Each is one word, or a line of words about one thing."""

import re
import shlex
from collections.abc import Sequence

from rota.errors import InputError
from rota.notation import quoted

_HEADS = r"(?:Node|Partition|Reservation|QOS|Account|User)Name=|NodeSet=|DownNodes="
LINE = re.compile(rf"{_HEADS}|Jobs(?:\s|$)", re.I)
"""What begins a line."""
_NO_KEY_OF_A_LINE = re.compile(r"--set$|-f$|(?:name|load|limits|restart|conf)=|\w+\.[^=]+=", re.I)


def split(text: str, place: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(place, str(error).lower(), "Check its quotes") from None


def joined(words: Sequence[str]) -> str:
    """A line as slurm.conf would have it."""
    return " ".join(map(_in_quotes, words))


def _in_quotes(word: str) -> str:
    key, equals, value = word.partition("=")
    return f'{key}="{value}"' if equals and (" " in value or not value) else word


def changes_in(words: Sequence[str]) -> list[str]:
    """As in slurm.conf, the keys after `PartitionName=` or the like are about what it names."""
    changes: list[list[str]] = []
    head = ""
    for word in words:
        if head and _continues(head, word.lower()):
            changes[-1].append(word)
            continue
        # A line in quotes of its own is whole already.
        head = word.lower() if LINE.match(word) and " " not in word else ""
        if word not in ("--set", "-f"):
            changes.append([word])
    return [joined(line) if line[1:] else line[0] for line in changes]


def _continues(head: str, word: str) -> bool:
    if word.startswith("partitionname="):
        return head.startswith("reservationname=") and " " not in word
    if word.startswith("price="):
        return head.startswith("nodename=")
    return not (LINE.match(word) or _NO_KEY_OF_A_LINE.match(word))


def pair(word: str, change: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    if not (key and equals):
        raise InputError(quoted(change), f"{quoted(word)} is not KEY=VALUE", "Leave out the spaces")
    return key, value
