"""A scenario: what differs from the site as it is, written in Slurm's words."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rota.errors import InputError
from rota.notation import UNLIMITED, parse_time, quoted, split_list, suggest
from rota_replay.whatif.moves import Move
from rota_replay.whatif.words import changes_in, joined, pair, split
from rota_slurm.options import SiteFiles

BASELINE = "baseline"
MAX_LOAD = 10
_FILES = ("conf", "accounts", "qos", "usage")
OWN_KEYS = (*_FILES, "nodes", "price", "topology", "load", "limits", "restart", "name")
"""The changes that are no settings."""
_LIMITS = ("requested", "exact", "cut", "split")
_AMOUNT = re.compile(r"([+-][0-9]{1,7}|0)(%?)")
_KINDS = "(reservation|qos|account|user)"
_DOTTED = re.compile(rf"{_KINDS}(?:name)?\.([^=]+)\.(\w+[+-]?=.*)", re.I | re.S)
_NAMED = re.compile(rf"{_KINDS}name=", re.I)
_MOVE = "'Jobs where Account=physics set QOS=low'"
EXAMPLES = {
    "reservation": "'ReservationName=maint StartTime=2025-06-01T08:00 Duration=8:00:00 Nodes=ALL'",
    "qos": "QOS.long.MaxWall=2-0",
    "account": "Account.physics.GrpTRES=cpu=500",
    "user": "User.ann.MaxJobs=10",
}
_MEANT = EXAMPLES | {
    **dict.fromkeys(("maint", "maintenance", "create", "scontrol"), EXAMPLES["reservation"]),
    **dict.fromkeys(("modify", "sacctmgr"), f"{EXAMPLES['qos']} or {EXAMPLES['account']}"),
    **dict.fromkeys(("job", "jobs", "move"), _MOVE),
    **{word: f"Partition.long.MaxTime=1-0 limits={word}" for word in ("cut", "split")},
}
"""What to write instead of a change that begins with one of these words."""


@dataclass(frozen=True)
class NodeChange:
    """More or fewer nodes in a partition. None is the default partition."""

    partition: str | None
    amount: int
    percent: bool
    word: str

    def count(self, present: int) -> int:
        return round(present * self.amount / 100) if self.percent else self.amount


@dataclass(frozen=True)
class Edit:
    """One key of a reservation, a QOS, an account or a user."""

    kind: str
    name: str
    key: str
    value: str
    place: str = field(repr=False)


@dataclass(frozen=True)
class Demand:
    """How the jobs differ from the history's."""

    load: float = 1
    limits: str = "requested"
    restart: int = 0
    """The seconds that each later piece of a split job needs before it gets on with its work."""
    moves: tuple[Move, ...] = ()


@dataclass(frozen=True)
class Scenario:
    name: str
    files: SiteFiles
    changes: tuple[str, ...] = ()
    """As they were written."""
    settings: tuple[tuple[str, str], ...] = ()
    """The overrides of slurm.conf among them, each with the change that it comes from."""
    nodes: tuple[NodeChange, ...] = ()
    topology: str | None = None
    """Where the nodes of `nodes=` go."""
    prices: tuple[tuple[str, float], ...] = ()
    """Of one node, by hostlist. An empty one stands for all other nodes."""
    edits: tuple[Edit, ...] = ()
    demand: Demand = Demand()

    def changed(self, words: Iterable[str]) -> "Scenario":
        """This one with changes laid over it, and named after them unless one is `name=`."""
        words = list(words)
        names = [word[5:] for word in words if word.lower().startswith("name=")]
        changes = tuple(word for word in words if not word.lower().startswith("name="))
        name = names[-1] if names and names[-1] else " ".join(changes)
        scenario = replace(self, name=name, changes=changes)
        for word in changes:
            scenario = scenario._with(word)
        return scenario

    def _with(self, word: str) -> "Scenario":
        place = quoted(word)
        key, equals, value = word.partition("=")
        kind, _, partition = key.partition(".")
        key, kind = key.lower(), kind.lower()
        if not equals and os.path.exists(word):
            return self._with_file("conf", word, place)
        if key.split()[:1] == ["jobs"] and word.split()[1:]:
            return self._with_demand(moves=(*self.demand.moves, Move.parse(word)))
        if edits := _edits(word):
            return replace(self, edits=(*self.edits, *edits))
        if equals and key in _FILES:
            return self._with_file(key, value, place)
        if kind in _MEANT:
            raise InputError(place, "it is not a change", f"Write, say, {_MEANT[kind]}")
        if not equals:
            fix = "Write a change such as PriorityWeightAge=1000, or name another slurm.conf"
            raise InputError(place, "it is neither KEY=VALUE nor a file", fix)
        if kind == "nodes":
            if not (amount := _AMOUNT.fullmatch(value)):
                raise InputError(place, "it is not a change in nodes", "Write +4 or -25%")
            change = NodeChange(partition or None, int(amount[1]), bool(amount[2]), word)
            return replace(self, nodes=(*self.nodes, change))
        match key:
            case "nodename":
                return self._with_node_line(word)
            case "price":
                return replace(self, prices=(*self.prices, ("", _price(value, place))))
            case "topology":
                return replace(self, topology=value)
            case "load":
                return self._with_demand(load=_load(value, place))
            case "restart":
                return self._with_demand(restart=length(value, place))
            case "limits":
                if value.lower() not in _LIMITS:
                    cause = "limits are cut, split, exact or requested"
                    raise InputError(place, cause, suggest(value, _LIMITS))
                return self._with_demand(limits=value.lower())
        return self._with_settings(word, word)

    def _with_demand(self, **fields: Any) -> "Scenario":
        return replace(self, demand=replace(self.demand, **fields))

    def _with_settings(self, word: str, *overrides: str) -> "Scenario":
        files = replace(self.files, overrides=(*self.files.overrides, *overrides))
        settings = (*self.settings, *((override, word) for override in overrides))
        return replace(self, files=files, settings=settings)

    def _with_file(self, key: str, name: str, place: str) -> "Scenario":
        if not name:
            raise InputError(place, "it names no file", f"Write {key}=FILE")
        path = Path(name).expanduser()
        if key == "qos" and not path.exists():
            fix = f"Name a file of QOS, or write, say, {EXAMPLES['qos']} or {_MOVE}"
            raise InputError(place, "there is no such file", fix)
        if path.is_fifo():
            raise InputError(place, "a pipe can be read only once", "Save it to a file")
        changed: dict[str, Any] = {key: path}
        return replace(self, files=replace(self.files, **changed))

    def _with_node_line(self, line: str) -> "Scenario":
        """Beside slurm.conf's keys, it may have the nodes' partitions and the price of each."""
        head, *words = split(line, quoted(line))
        hosts, kept, joins, prices = head.partition("=")[2], [head], [], self.prices
        for word in words:
            key, _, value = word.partition("=")
            if key.lower() in ("partition", "partitions"):
                joins += [f"Partition.{name}.Nodes+={hosts}" for name in split_list(value)]
            elif key.lower() == "price":
                prices += ((hosts, _price(value, quoted(line))),)
            else:
                kept.append(word)
        override = joined(kept) if len(kept) <= len(words) else line
        return replace(self, prices=prices)._with_settings(line, override, *joins)


def _edits(change: str) -> list[Edit]:
    """`QOS.long.MaxWall=60` is `QOSName=long MaxWall=60`, as for partitions."""
    place = quoted(change)
    if dotted := _DOTTED.fullmatch(change):
        kind, name, *words = dotted.groups()
    elif named := _NAMED.match(change):
        head, *words = split(change, place)
        kind, name = named[1], head.partition("=")[2]
        if not (name and words):
            cause = "it sets nothing" if name else "it has no name"
            raise InputError(place, cause, f"Write, say, {EXAMPLES[kind.lower()]}")
    else:
        return []
    return [Edit(kind.lower(), name, *pair(word, change), place) for word in words]


def length(text: str, place: str) -> int:
    """Seconds, from a time as Slurm writes one."""
    try:
        seconds = parse_time(text)
    except ValueError:
        seconds = UNLIMITED
    if seconds == UNLIMITED:
        fix = "Write minutes, hours:minutes:seconds or days-hours"
        raise InputError(place, f"{quoted(text)} is not a length of time", fix)
    return seconds


def _price(value: str, place: str) -> float:
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,2})?", value):
        return float(value)
    fix = "Write a plain number such as 25000 or 0.75, with no currency and no mark of thousands"
    raise InputError(place, f"{quoted(value)} is not a price", fix)


def _load(value: str, place: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+", value) and 0 < float(value) <= MAX_LOAD:
        return float(value)
    cause = f"the load is a factor above 0 and at most {MAX_LOAD}"
    raise InputError(place, cause, "Write load=1.2 for a fifth more work")


def sides(baseline: Scenario, texts: Iterable[str]) -> list[Scenario]:
    """The baseline, and a scenario for each `--with`."""
    scenarios = {baseline.name: baseline}
    for text in texts:
        place = f"--with {quoted(text)}"
        words = [text] if text and os.path.exists(text) else split(text, place)
        side = baseline.changed(changes_in(words))
        if not side.changes:
            raise InputError(place, "it changes nothing", "Write, say, PriorityWeightAge=1000")
        if side.demand.restart and side.demand.limits != "split":
            raise InputError(place, "only a split job restarts", "Add limits=split")
        if scenarios.setdefault(side.name, side) is not side:
            raise InputError(place, f"two sides are named {quoted(side.name)}", "Add name=OTHER")
    return list(scenarios.values())
