"""Slurm's hostlists, such as `n[1-3,7]`."""

import itertools
import math
import re
from collections.abc import Iterable

from rota.formats.units import quoted

MAX_HOSTS = 1_000_000
MAX_NAME = 255

_ITEM = re.compile(r"(?:[^\s,\[\]]++|\[[^\[\]]*+\])++")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", re.ASCII)
_WELL_FORMED = re.compile(r"(?:[^\[\]]++|\[[^\[\]]*+\])*+")

_Ranges = list[tuple[range, int]]
"""What one pair of brackets holds: numbers, and the width to which they are padded."""


def split_hostlist(text: str) -> list[str]:
    """The items between the commas that stand outside brackets."""
    if not _WELL_FORMED.fullmatch(text):
        raise ValueError(f"the brackets in {quoted(text)} do not pair up")
    return _ITEM.findall(text)


def expand_hostlist(text: str) -> list[str]:
    """The names in the order written. Raises ValueError, and at once past MAX_HOSTS."""
    items = [_parse_item(item) for item in split_hostlist(text)]
    count = sum(
        math.prod(sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        for _, brackets in items
    )
    if count > MAX_HOSTS:
        raise ValueError(f"{quoted(text)} names more than the limit of {MAX_HOSTS:,} hosts")
    names: list[str] = []
    for texts, brackets in items:
        choices = [[texts[0]]]
        for ranges, after in zip(brackets, texts[1:], strict=True):
            choices.append([f"{n:0{width}}{after}" for numbers, width in ranges for n in numbers])
        names += map("".join, itertools.product(*choices))
    return names


def _parse_item(item: str) -> tuple[list[str], list[_Ranges]]:
    pieces = _BRACKETS.split(item)
    texts, brackets = pieces[::2], [_parse_ranges(piece, item) for piece in pieces[1::2]]
    digits = sum(max(width for _, width in ranges) for ranges in brackets)
    if sum(map(len, texts)) + digits > MAX_NAME:
        raise ValueError(f"the host name {quoted(item)} is longer than {MAX_NAME} characters")
    return texts, brackets


def _parse_ranges(text: str, item: str) -> _Ranges:
    ranges = []
    for piece in text.split(","):
        match = _RANGE.fullmatch(piece)
        if not match:
            raise ValueError(f"{quoted(piece)} in {quoted(item)} is not a number or a range")
        low, high = match[1], match[2] or match[1]
        if int(high) < int(low):
            raise ValueError(f"the range {quoted(piece)} in {quoted(item)} runs backwards")
        ranges.append((range(int(low), int(high) + 1), len(low)))
    return ranges


def compress_hostlist(names: Iterable[str]) -> str:
    """The hostlist that expands to these names, in this order."""
    groups: list[tuple[str, list[list[str]]]] = []
    for name in names:
        prefix = name.rstrip("0123456789")
        digits = name[len(prefix) :]
        if not 0 < len(digits) <= 18:
            groups.append((name, []))
        elif not (groups and groups[-1][0] == prefix and groups[-1][1]):
            groups.append((prefix, [[digits, digits]]))
        else:
            runs = groups[-1][1]
            low, high = runs[-1]
            if digits == f"{int(high) + 1:0{len(low)}}":
                runs[-1][1] = digits
            else:
                runs.append([digits, digits])
    return ",".join(prefix + _format_runs(runs) for prefix, runs in groups)


def _format_runs(runs: list[list[str]]) -> str:
    text = ",".join(low if low == high else f"{low}-{high}" for low, high in runs)
    return f"[{text}]" if "," in text or "-" in text else text
