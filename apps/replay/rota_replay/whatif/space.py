"""The settings that a sweep or a search varies: `--vary KEY=A,B,C` or `--vary KEY=LOW..HIGH`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from rota.errors import InputError
from rota.notation import quoted
from rota_replay.whatif.words import LINE

MAX_POINTS = 10_000
_NUMBER = r"([+-]?[0-9]{1,15}(?:\.[0-9]{1,15})?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")
_MEANT_AS_RANGE = re.compile(r"[^/]*[0-9%][a-zA-Z]? *\.\.[^/]*")
_LAST_KEY = re.compile(r"(.*\s\w+\+?)=(.*)")
_THOUSANDS = re.compile(r"(^|,)[0-9]{1,3},0[0-9]{2}(,|$)")


@dataclass(frozen=True)
class Axis:
    key: str
    """For a line, all of it up to its last key."""
    values: tuple[str, ...]
    """The choices, or the two ends of a range."""
    is_range: bool = False


def axes(texts: Sequence[str]) -> list[Axis]:
    found: dict[str, Axis] = {}
    for text in texts:
        place = f"--vary {quoted(text)}"
        key, values = map(str.strip, _key_and_values(text.strip()))
        if not key or not values or key.lower() == "name":
            raise InputError(place, "it is not KEY=VALUES", "Write, say, PriorityWeightAge=0,1000")
        if key.lower() in found:
            raise InputError(place, f"{key} is varied twice", "Give all of its values at once")
        if ends := _RANGE.fullmatch(values):
            if float(ends[1]) >= float(ends[2]):
                raise InputError(place, "the range is empty", "Put the lower end first")
            found[key.lower()] = Axis(key, ends.groups(), is_range=True)
        elif _MEANT_AS_RANGE.fullmatch(values):
            fix = "Write plain numbers, as in 1440..10080 for minutes, or list values with commas"
            raise InputError(place, "it is not a range of numbers", fix)
        elif _THOUSANDS.search(values):
            fix = "Write 1000, not 1,000; or put | between the values"
            raise InputError(place, "a comma seems to mark thousands", fix)
        else:
            choices = map(str.strip, values.split("|" if "|" in values else ","))
            found[key.lower()] = Axis(key, tuple(dict.fromkeys(choices)))
    return list(found.values())


def _key_and_values(text: str) -> tuple[str, str]:
    """A line varies in its last key, unless `|` sets whole lines side by side."""
    key, _, values = text.partition("=")
    others = text.split("|")[1:]
    whole = others and all(" " in other.strip() for other in others)
    last = _LAST_KEY.fullmatch(text) if LINE.match(text) and not whole else None
    return (last[1], last[2]) if last else (key, values)


def words_of(point: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in point.items()]


def grid(space: Sequence[Axis]) -> list[dict[str, str]]:
    """Every combination of values, by key."""
    for axis in space:
        if axis.is_range:
            fix = "List the values with commas, or search the range with rota tune"
            raise InputError(f"--vary {axis.key}", "a sweep takes no range", fix)
    if (points := prod(len(axis.values) for axis in space)) > MAX_POINTS:
        cause = f"the grid has {points:,} points, and the limit is {MAX_POINTS:,}"
        raise InputError("--vary", cause, "Give fewer values, or search with rota tune")
    keys, values = [axis.key for axis in space], [axis.values for axis in space]
    return [dict(zip(keys, point, strict=True)) for point in product(*values)]


def edges(space: Sequence[Axis]) -> list[dict[str, str]]:
    """Points that between them have each value that was written."""
    corner = {axis.key: axis.values[0] for axis in space}
    return [corner | {axis.key: value} for axis in space for value in axis.values]
