"""The names on a page: the real ones or, with `--anonymise`, numbered stand-ins."""

import re
from collections import defaultdict

_NAMELESS = re.compile(
    r"[-+0-9.:%,]*[KMGT]?|(sched|select|priority|preempt|fairshare|topology)/\w+|(?i:yes|no|exact)"
)
_KEY = re.compile(r"(SchedulerParameters\.)?[A-Za-z_+]+")
_OF_NAMES = re.compile("account|user|group|name", re.I)
"""Keys whose values may be names that look like numbers."""
_OF_FLAGS = ("selecttypeparameters", "priorityflags", "preemptmode", "schedulerparameters")


class Names:
    """Names cannot be found in running text, where a user may be called `1` or `wait`. So each is
    replaced where it is known to be one, and a page leaves out the text that may hold some."""

    def __init__(self, replaced: bool = False) -> None:
        self.replaced = replaced
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of(self, kind: str, name: str) -> str:
        """`kind` is such as `user` or `account`."""
        if not self.replaced:
            return name
        numbers = self._numbers[kind]
        return f"{kind}{numbers.setdefault(name, len(numbers) + 1)}"

    def setting(self, text: str) -> str:
        """A `KEY=VALUE`, with an ellipsis for each part that may be a name."""
        if not self.replaced:
            return text
        key, equals, value = text.partition("=")
        if not equals:
            return "…"
        plain = _NAMELESS.fullmatch(value) and not _OF_NAMES.search(key.rpartition(".")[2])
        if not _KEY.fullmatch(key):
            first, *rest = key.split(".")
            key = ".".join([first, "…", *rest[1:][-1:]])
        return f"{key}={value if plain or key.lower() in _OF_FLAGS else '…'}"
