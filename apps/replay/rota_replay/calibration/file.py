"""A calibration as text: a word, then KEY=VALUE pairs, on each line."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from os import PathLike
from typing import Any, get_args

from rota.api import UNLIMITED, compress_hostlist, expand_hostlist, format_time
from rota.errors import InputError
from rota.notation import parse_time, quoted, suggest
from rota_replay.calibration.model import (
    Away,
    Calibration,
    Closed,
    Limit,
    Line,
    Measure,
    Order,
    Setting,
    Timed,
    Usage,
)
from rota_slurm.printing import printable
from rota_slurm.text import read_text

MAX_LINES = 100
_MAX_BYTES = 2**20
_SPELL = {"Start": "start", "End": "end"}
_MEASURES = dict(zip(("Jobs", "CPUs", "Nodes", "GPUs"), get_args(Measure), strict=True))
_WHOSE = {"User": "user", "Account": "account", "QOS": "qos", "Partition": "partition"}
_KEYS: dict[type[Line], dict[str, str]] = {
    Closed: {**_SPELL, "Announced": "announced"},
    Away: {"Nodes": "nodes", "Among": "among", "For": "only_for", **_SPELL},
    Limit: {**_WHOSE, "TimeLimit": "time_limit", "JobNodes": "job_nodes", **_MEASURES, **_SPELL},
    Order: {"AgeWeight": "age_weight", "Ages": "ages"},
    Usage: {"Account": "account", "User": "user", "RawUsage": "raw_usage"},
}
"""For each kind of line, its fields by their keys."""
_NEEDED = {Closed: ("Start", "End"), Away: ("Nodes",), Usage: tuple(_KEYS[Usage])}
_TIMES = ("start", "end", "announced")
_NAMES = (*_WHOSE.values(), "among", "only_for")


def read_calibration(path: str | PathLike[str], zone: tzinfo | None) -> Calibration:
    """`zone` is that of the history's dates, or None if its clock has none."""
    lines: list[Line] = []
    for number, text in enumerate(read_text(path, _MAX_BYTES).splitlines(), 1):
        place = f"{path}:{number}"
        if not (text := text.strip()) or text.startswith("#"):
            continue
        if len(lines) == MAX_LINES:
            cause = f"a calibration says at most {MAX_LINES} things"
            raise InputError(place, cause, "Give long lists of outages with --events")
        line = replace(_read_line(text, place, zone), place=place)
        if isinstance(line, Order) and (first := Calibration(tuple(lines)).order):
            raise InputError(place, f"Order is already given at {first.place}", "Remove one")
        lines.append(line)
    return Calibration(tuple(lines))


def _read_line(text: str, place: str, zone: tzinfo | None) -> Line:
    word, *rest = re.split(r"\s+#", text)[0].split(None, 1)
    if word.lower() == "set":
        if not rest or "=" not in rest[0]:
            raise InputError(place, "Set needs KEY=VALUE", "Write, say, Set ReleaseDelay=10")
        return Setting(rest[0])
    kind = next((kind for kind in _KEYS if kind.__name__.lower() == word.lower()), None)
    if kind is None:
        words = ["Set", *(kind.__name__ for kind in _KEYS)]
        raise InputError(place, f"no line begins with {quoted(word)}", suggest(word, words))
    try:
        pairs = shlex.split(text, comments=True)[1:]
    except ValueError as error:
        raise InputError(place, str(error).lower(), "Check its quotes") from None
    fields = _fields(kind, pairs, place, zone)
    for key in _NEEDED.get(kind, ()):
        if _KEYS[kind][key] not in fields:
            raise InputError(place, f"{kind.__name__} needs {key}", f"Add {key}=...")
    if kind is Limit:
        given = [measure for measure in _MEASURES.values() if measure in fields]
        if len(given) != 1:
            fix = "Write a line for each limit"
            raise InputError(place, f"Limit needs exactly one of {', '.join(_MEASURES)}", fix)
        fields |= {"measure": given[0], "most": fields.pop(given[0])}
    _check(line := kind(**fields), place)
    return line


def _fields(kind: type[Line], pairs: list[str], place: str, zone: tzinfo | None) -> dict[str, Any]:
    known = {key.lower(): name for key, name in _KEYS[kind].items()}
    fields: dict[str, Any] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if not (key and value):
            fix = "Leave no space around = or in a time, and begin a comment with #"
            raise InputError(place, f"{quoted(pair)} is not KEY=VALUE", fix)
        if (name := known.get(key.lower())) is None:
            cause = f"{kind.__name__} has no key {quoted(key)}"
            raise InputError(place, cause, suggest(key, list(_KEYS[kind])))
        if name in fields:
            raise InputError(place, f"{key} is given twice", "Remove one")
        read, expected = _reader(kind, name, zone)
        try:
            fields[name] = read(value)
        except (ValueError, OverflowError):
            cause = f"{quoted(value)} does not suit {key}"
            raise InputError(place, cause, f"Give {expected}") from None
    return fields


def _reader(kind: type[Line], name: str, zone: tzinfo | None) -> tuple[Callable[[str], Any], str]:
    if name in _TIMES:
        expected = "a time such as 2024-06-01T08:00" if zone else "seconds on the history's clock"
        return lambda text: _moment(text, zone), expected
    if name in _NAMES:
        return str, "a name"
    if name == "ages":
        return lambda text: bool(["no", "yes"].index(text.lower())), "YES or NO"
    if name == "time_limit":
        return parse_time, "a time as for sbatch -t"
    if kind is Away:
        return _nodes, "a number of nodes, or their names as in node[01-04]"
    if kind is Limit:
        return lambda text: _whole(text, 1, 2**31), "a whole number above 0"
    return lambda text: _whole(text, 0, 2**31 if kind is Order else 2**63), "a whole number"


def _whole(text: str, least: int, beyond: int) -> int:
    if not least <= (number := int(text)) < beyond:
        raise ValueError(text)
    return number


def _nodes(text: str) -> tuple[str, ...] | int:
    counted = re.fullmatch(r"[-+.\d]+", text)
    return _whole(text, 1, 2**31) if counted else tuple(expand_hostlist(text))


def _moment(text: str, zone: tzinfo | None) -> int:
    if zone is None:
        return _whole(text, -(2**40), 2**40)
    moment = datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())


def _check(line: Line, place: str) -> None:
    if isinstance(line, Timed) and line.end <= line.start:
        raise InputError(place, "End is not after Start", "Correct one of them")
    if isinstance(line, Closed) and line.announced is not None and line.announced > line.start:
        raise InputError(place, "Announced is after Start", "Correct it, or leave it out")
    if isinstance(line, Away) and line.among and line.only_for:
        raise InputError(place, "Among and For exclude each other", "Remove one")
    if isinstance(line, Away) and (line.among or line.only_for) and type(line.nodes) is tuple:
        raise InputError(place, "Among and For go with a number of nodes", "Give one, not names")


def format_line(line: Line, zone: tzinfo | None) -> str:
    """Without its evidence."""
    if isinstance(line, Setting):
        return f"Set {line.text}"
    values: Mapping[str, Any] = vars(line)
    if isinstance(line, Limit):
        values = {**values, line.measure: line.most}
    words = [type(line).__name__]
    for key, name in _KEYS[type(line)].items():
        if (value := values.get(name)) is None or (name in _TIMES and abs(value) >= UNLIMITED):
            continue
        if name in _TIMES and zone:
            moment = datetime.fromtimestamp(value, zone)
            value = moment.isoformat()[: None if moment.fold else 19]
        elif name == "time_limit":
            value = format_time(value)
        elif name in _NAMES and value != "*":
            value = shlex.quote(printable(value))
        elif isinstance(value, bool):
            value = "YES" if value else "NO"
        elif isinstance(value, tuple):
            value = compress_hostlist(value)
        words.append(f"{key}={value}")
    return " ".join(words)
