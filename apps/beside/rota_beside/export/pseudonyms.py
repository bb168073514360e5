"""Names to share in place of the real ones."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

_SLURMS_OWN = {"user": {"root"}, "account": {"root"}, "qos": {"normal"}, "reason": {"powered down"}}
_SHORTEST = 3
"""A name that is shorter than this counts in a partition's or a QOS's only as a whole word."""


class RealNames:
    """For a plain export, which replaces nothing."""

    hides = False

    def of(self, kind: str, name: str) -> str:
        return name

    def of_list(self, kind: str, names: str) -> str:
        """As in `a,b` or `+a,-b`."""
        return re.sub(r"[^,+\s-][^,]*", lambda found: self.of(kind, found[0]), names)


class Pseudonyms(RealNames):
    """One name always gets one pseudonym. The key is kept nowhere."""

    hides = True

    def __init__(self, known: Mapping[str, Iterable[str]]) -> None:
        """The `known` names, by kind, keep their order, by which Slurm and rota break ties."""
        self._given: dict[str, dict[str, str]] = defaultdict(dict)
        for kind, names in known.items():
            ordered = sorted({_folded(kind, name) for name in names} - {""})
            for number, name in enumerate(ordered, 1):
                self._given[kind][name] = f"{kind}{number:0{len(str(len(ordered)))}}"
        owners = {name.lower() for kind in ("user", "account") for name in self._given[kind]}
        self._owners = owners - {"root"}

    def of(self, kind: str, name: str) -> str:
        given, key = self._given[kind], _folded(kind, name)
        if not name or key in _SLURMS_OWN.get(kind, ()) or (name == "ALL" and kind != "job"):
            return name
        if key not in given:
            # A partition or a QOS keeps its name, unless that is its owner's.
            public = kind in ("partition", "qos") and not self._names_an_owner(key)
            given[key] = "" if public else f"{kind}{len(given) + 1}"
        return given[key] or name

    def _names_an_owner(self, name: str) -> bool:
        words = re.split(r"[\W_]", name)
        return any(o in (name if len(o) >= _SHORTEST else words) for o in self._owners)


def _folded(kind: str, name: str) -> str:
    return name.lower() if kind in ("account", "qos", "partition", "reason") else name
