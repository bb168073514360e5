"""Readers of options' values. Each raises ValueError with a cause, or Slurm's own OptionError."""

import re
import signal
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

from rota.api import Array
from rota.notation import UNLIMITED, Hostlist, parse_size, parse_time, whole_minutes
from rota.runtime import MAX_COUNT
from rota_slurm.getopt import OptionError
from rota_slurm.printing import without_surrogates
from rota_slurm.ranges import parse_ranges
from rota_slurm.sbatch.submission import SubmissionError, WarningSignal

T = TypeVar("T")

LARGEST_ARRAY = 4_000_001
"""The most that Slurm allows for MaxArraySize."""
MAX_NAMED_NODES = 100_000
MAX_ITEMS = 1000
"""In any other list, such as of licences or labels."""
MAX_NICE = 2**31 - 3

_SCALED = re.compile(r"([0-9]{1,18})([kmgtp]?)", re.IGNORECASE)
_LIMITS = "AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"
_MAIL_TYPES = {
    *("NONE", "BEGIN", "END", "FAIL", "REQUEUE", "ALL", "INVALID_DEPEND", "STAGE_OUT"),
    *("TIME_LIMIT", "TIME_LIMIT_90", "TIME_LIMIT_80", "TIME_LIMIT_50", "ARRAY_TASKS"),
}


class NotANumber(ValueError):
    pass


def name(value: str) -> str | None:
    return without_surrogates(value) or None


def names(value: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items(without_surrogates(value))))


def items(value: str) -> list[str]:
    if value.count(",") >= MAX_ITEMS:
        raise ValueError(f"a list may have {MAX_ITEMS} items")
    return list(filter(None, value.split(",")))


def whole(value: str) -> int:
    if not re.fullmatch(r"\s*\+?[0-9]{1,10}", value) or int(value) > MAX_COUNT:
        raise NotANumber(f"{value!r} is not a whole number up to {MAX_COUNT}")
    return int(value)


def count(value: str) -> int:
    if number := whole(value):
        return number
    raise NotANumber("it must be at least 1")


def choice(meanings: Mapping[str, T]) -> Callable[[str], T]:
    def read(value: str) -> T:
        if value.lower() not in meanings:
            raise ValueError(f"{value!r} is not one of {', '.join(filter(None, meanings))}")
        return meanings[value.lower()]

    return read


def megabytes(value: str) -> int:
    if "." in value:
        raise ValueError(f"{value!r} is not a whole number: write 1536M for 1.5G")
    return parse_size(value)


def time_limit(value: str) -> int:
    """Seconds, rounded up to whole minutes. No limit, which 0 also means, is -1."""
    seconds = whole_minutes(parse_time(value))
    return -1 if seconds in (0, UNLIMITED) else seconds


def time_min(value: str) -> int | None:
    seconds = time_limit(value)
    return None if seconds == -1 else seconds


def nice(value: str) -> int:
    if not re.fullmatch(r"([+-]?[0-9]{1,100})?", value):
        raise ValueError(f"{value!r} is not a whole number")
    if abs(number := int(value or 100)) > MAX_NICE:
        raise OptionError(f"Invalid --nice value, out of range (+/- {MAX_NICE})", status=255)
    return number


def speed(value: str) -> float:
    if not re.fullmatch(r"[0-9]{1,18}(\.[0-9]{1,18})?", value):
        raise ValueError(f"{value!r} is not a number, in the unit of the nodes' Speed=")
    return float(value)


def scaled(value: str) -> int | None:
    """A count with an optional binary suffix, as `2k`."""
    match = _SCALED.fullmatch(value)
    return int(match[1]) << 10 * " kmgtp".index(match[2].lower() or " ") if match else None


def node_count(value: str) -> tuple[int, int | None, tuple[int, ...]]:
    """The fewest, the most if that is more, and the counts of a list such as `2,4` or `1-9:4`."""
    if "," in value or ":" in value:
        return _node_counts(value)
    first, dash, last = value.partition("-")
    low = scaled(first or "1") if first or last else None
    high = scaled(last) if dash and last else low
    if low is None or high is None or max(low, high) > MAX_COUNT:
        raise OptionError(f'"{value}" is not a valid node count', status=255)
    if high < low:
        raise OptionError(
            f"Maximum node count {high} is less than minimum node count {low}", status=255
        )
    low = max(low, 1)
    return low, high if high > low else None, ()


def _node_counts(value: str) -> tuple[int, int | None, tuple[int, ...]]:
    counts: set[int] = set()
    try:
        for part in parse_ranges(",".join(items(value))):
            if not part or part[0] < 1 or part[-1] > MAX_COUNT:
                raise ValueError(f"counts go upwards, from 1 to {MAX_COUNT}")
            counts.update(part[: MAX_ITEMS + 1])
            if len(counts) > MAX_ITEMS:
                raise ValueError(f"a list may have {MAX_ITEMS} items")
    except ValueError as error:
        raise OptionError(f'"{value}" is not a valid node count', str(error), status=255) from None
    low, high = min(counts), max(counts)
    return (low, high, tuple(sorted(counts))) if high > low else (low, None, ())


def hosts(value: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(hosts_in_order(value)))


def hosts_in_order(value: str) -> tuple[str, ...]:
    """With each name as often as it is given. `n1*2` is `n1,n1`."""
    pieces = re.split(r"\*([0-9]{1,9})(?:,|$)", ",".join(without_surrogates(value).split()))
    found: list[str] = []
    try:
        for text, times in zip(pieces[::2], [*pieces[1::2], "1"], strict=True):
            # The jobs of a history name the same nodes over and over.
            listed = list(map(sys.intern, Hostlist(text, MAX_NAMED_NODES)))
            if len(found) + len(listed) + int(times) - 1 > MAX_NAMED_NODES:
                raise ValueError(f"a list may name {MAX_NAMED_NODES} nodes")
            found += listed[:-1] + listed[-1:] * int(times)
    except ValueError as error:
        raise SubmissionError("Invalid node name specified", str(error)) from None
    return tuple(found)


def distribution(value: str) -> str:
    """Only the first level counts: the others say how to bind tasks within a node."""
    levels, *packing = value.lower().split(",")
    if re.fullmatch("arbitrary|plane(=[1-9][0-9]{0,8})?", levels):
        return levels
    across, *within = levels.split(":")
    if (
        across not in ("block", "cyclic", "*", "pack", "nopack")
        or not {*within} <= {"block", "cyclic", "fcyclic", "*"}
        or not {*packing} <= {"pack", "nopack"}
    ):
        raise ValueError(f"{value!r} is not block, cyclic, plane=SIZE or arbitrary")
    return value.lower()


def limits(value: str) -> tuple[str, ...]:
    """The resource limits that `--propagate` names."""
    asked = set(items(value.upper() or "ALL"))
    if unknown := asked - {*_LIMITS, "ALL", "NONE"}:
        raise ValueError(f"{min(unknown)!r} is not ALL, NONE or one of {', '.join(_LIMITS)}")
    return tuple(limit for limit in _LIMITS if limit in asked or "ALL" in asked)


def array(value: str, size: int = LARGEST_ARRAY) -> Array | None:
    """Task numbers stay below `size`, which is checked before any range is written out."""
    if not value:
        return None
    invalid = "Invalid job array specification"
    body, percent, throttle = value.strip().removeprefix("[").replace("]", "", 1).partition("%")
    if percent and not re.fullmatch("[0-9]{1,9}", throttle):
        raise SubmissionError(invalid, f"the throttle {throttle!r} is not a number")
    tasks: set[int] = set()
    listed = 0
    try:
        for part in parse_ranges(body):
            last = part.stop - 1
            if not part:
                raise ValueError(f"{part.start}-{last} does not count upwards")
            if last >= size:
                raise ValueError(f"task {last} is not below MaxArraySize, {size}")
            if (listed := listed + len(part)) > 2 * size:
                raise ValueError("the ranges repeat the same tasks over and over")
            tasks.update(part)
    except ValueError as error:
        raise SubmissionError(invalid, str(error)) from None
    return Array(tuple(sorted(tasks)), int(throttle or 0) or None)


def licenses(value: str) -> tuple[tuple[str, int], ...]:
    found: dict[str, int] = {}
    for item in items(without_surrogates(value).replace(";", ",")):
        match = re.fullmatch(r"([^:*=|\s]+)(?:[:*=]([0-9]{1,9}))?", item)
        if not match:
            raise SubmissionError("Invalid license specification", f"{item!r} is not NAME[:COUNT]")
        found[match[1]] = found.get(match[1], 0) + int(match[2] or 1)
    return tuple((license, amount) for license, amount in found.items() if amount)


def switches(value: str) -> tuple[int | None, int | None]:
    number, at, wait = value.partition("@")
    return whole(number) or None, min(parse_time(wait), UNLIMITED - 1) if at else None


def signal_number(value: str) -> int:
    if re.fullmatch("[0-9]{1,2}", value) and 0 < int(value) < signal.NSIG:
        return int(value)
    try:
        return signal.Signals["SIG" + value.upper().removeprefix("SIG")].value
    except KeyError:
        raise ValueError(f"{value!r} is not the name or number of a signal") from None


def ignored_signals(value: str) -> tuple[int, ...]:
    numbers = tuple(map(signal_number, items(value)))
    handled = "INT", "QUIT", "TERM", "HUP", "USR1", "USR2"
    if not set(numbers) <= set(map(signal_number, handled)):
        raise ValueError(f"srun can ignore only {', '.join(handled)}")
    return numbers


def warning_signal(value: str) -> WarningSignal:
    match = re.fullmatch(r"(?:([BR]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", value, re.IGNORECASE)
    if not match or int(match[3] or 0) > 65535:
        raise ValueError(f"{value!r} is not [B:]SIGNAL[@SECONDS], with at most 65535 seconds")
    batch_only = "B" in (match[1] or "").upper()
    return WarningSignal(signal_number(match[2]), int(match[3] or 60), batch_only)


def open_mode(value: str) -> str:
    for mode in ("append", "truncate"):
        if value and mode.startswith(value.lower()):
            return mode
    raise ValueError(f"{value!r} is not append or truncate")


def mail_types(value: str) -> tuple[str, ...]:
    """As in Slurm, an unknown word is passed over if a known one stands beside it."""
    if not (given := _MAIL_TYPES.intersection(value.upper().split(","))):
        raise ValueError(f"{value!r} is not a list of BEGIN, END, FAIL, ALL and the like")
    if "ALL" in given:
        given |= {"BEGIN", "END", "FAIL", "INVALID_DEPEND", "REQUEUE", "STAGE_OUT"}
    return () if "NONE" in given else tuple(sorted(given - {"ALL"}))


def mail_user(value: str) -> str | None:
    return without_surrogates(value)[:1024] or None


def hint(value: str) -> int | None:
    """The threads to use of each core."""
    hints = set(value.lower().split(","))
    if not hints <= {"compute_bound", "memory_bound", "multithread", "nomultithread"}:
        raise OptionError(
            f'unrecognized --hint argument "{value}", see --hint=help',
            "the hints are compute_bound, memory_bound, multithread and nomultithread",
        )
    return None if "multithread" in hints else 1
