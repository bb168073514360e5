"""Job ids as people write them: `7`, `7_2` and `7_[1-3,9]`."""

import re
from collections.abc import Container
from dataclasses import dataclass

_ID = re.compile(r"(\d{1,18})(?:_(?:(\d{1,18})|\[([\d,:-]+)(?:%\d+)?\]|\*))?", re.ASCII)
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,17}))?)?")


@dataclass(frozen=True, slots=True)
class _Tasks:
    ranges: list[range]

    def __contains__(self, task: object) -> bool:
        return isinstance(task, int) and any(task in each for each in self.ranges)


def parse_id(text: str) -> tuple[int, Container[int | None] | None]:
    """The job's number, and which of its tasks are meant if not all. Raises ValueError."""
    match = _ID.fullmatch(text)
    if not match or not int(match[1]):
        raise ValueError(f"Invalid job id {text}")
    if not (listed := match[2] or match[3]):
        return int(match[1]), None
    ranges = []
    for part in listed.split(","):
        if not (bounds := _RANGE.fullmatch(part)):
            raise ValueError(f"Invalid job id {text}")
        ranges.append(range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1, int(bounds[3] or 1)))
    return int(match[1]), _Tasks(ranges)
