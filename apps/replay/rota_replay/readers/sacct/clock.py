"""Times of day as sacct and spreadsheets write them, turned into Unix time."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from rota.errors import InputError
from rota.formats.units import quoted

_NEVER = frozenset(("", "unknown", "none", "n/a", "na", "nan", "nat", "null", "-", "0"))
_NO_VALUE = 2**32 - 2
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_OF_DAY = re.compile(
    r"(?<![\d:])(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?:\s*([ap])\.?m\.?)?"
    r"(?:\s*(z|utc|gmt|[-+]\d\d:?\d\d)\b)?",
    re.I,
)
_YEAR_LAST = re.compile(r"\s*(\d\d?)[-/](\d\d?)[-/](\d\d|\d{4})\b")
_WITHIN_THE_HOUR = {f":{m:02}:{s:02}": m * 60 + s for m in range(60) for s in range(60)}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def find_zone(name: str | None) -> tzinfo:
    """The zone of that name or, without one, this machine's."""
    if name is not None:
        try:
            return UTC if name.upper() == "UTC" else ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            cause = f"there is no time zone {quoted(name)}"
            raise InputError("--timezone", cause, "Give one such as Europe/Berlin") from None
    local = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    if local.startswith("/"):
        local = os.path.realpath(local).partition("zoneinfo/")[2]
    if not local.endswith("UTC"):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(local)
    return UTC


class Clock:
    """Reads the times of one file, which are on the wall clock of `zone` unless they say."""

    def __init__(self, zone: tzinfo, pattern: str | None = None) -> None:
        self.zone, self._pattern = zone, pattern
        self.day_first: bool | None = None
        self.used_zone = self.saw_seconds = False
        self.repeated = False
        """Whether a time has fallen in an hour that the wall clock went through twice."""
        self._hours: dict[str, int] = {}
        self._days: dict[str, tuple[int, int, int]] = {}

    def undecided(self, text: str) -> bool:
        """Learn from a date such as 01/02/2024. True while it is open which part is the day."""
        found = None if self._pattern or self.day_first is not None else _YEAR_LAST.match(text)
        if found and max(int(found[1]), int(found[2])) > 12:
            self.day_first = int(found[1]) > 12
        return bool(found) and self.day_first is None

    def read(self, text: str, not_before: int = 0) -> int | None:
        """None for `Unknown` and the like. `not_before` chooses within a repeated hour."""
        try:
            return self._hours[text[:13]] + _WITHIN_THE_HOUR[text[13:]]
        except KeyError:
            pass
        text = text.strip()
        if text.lower() in _NEVER:
            return None
        if 9 <= len(text) <= 10 and text.isdecimal() and not self._pattern:
            self.saw_seconds = True
            return int(text) if int(text) < _NO_VALUE else None
        try:
            moment = self._parse(text)
        except (ValueError, OverflowError, re.error):
            raise ValueError(
                f"{quoted(text)} is not a date and time that rota knows "
                "(--time-format takes a strptime pattern)"
            ) from None
        if moment.tzinfo:
            return int(moment.timestamp())
        self.used_zone = True
        first, second = self._instants(moment)
        if first < second:
            self.repeated = True
            return first if first >= not_before else second
        if text[13:] == f":{moment:%M:%S}" and not self._pattern:
            self._remember_hour(text[:13], moment)
        return first

    def _instants(self, moment: datetime) -> tuple[int, int]:
        zoned = moment.replace(tzinfo=self.zone)
        return int(zoned.timestamp()), int(zoned.replace(fold=1).timestamp())

    def _remember_hour(self, key: str, moment: datetime) -> None:
        begin = self._instants(moment.replace(minute=0, second=0))
        end = self._instants(moment.replace(minute=59, second=59))
        if begin[0] == begin[1] == end[0] - 3599 == end[1] - 3599:
            self._hours[key] = begin[0]

    def _parse(self, text: str) -> datetime:
        if self._pattern:
            self.saw_seconds = True
            return datetime.strptime(text, self._pattern)
        if re.fullmatch(r"[2-7]\d{4}([.,]\d+)?", text):
            self.saw_seconds = True
            seconds = round(float(text.replace(",", ".")) * 86400)
            return _SPREADSHEET_EPOCH + timedelta(seconds=seconds)
        if re.fullmatch(r"\d{9,10}\.\d+", text):
            self.saw_seconds = True
            return datetime.fromtimestamp(float(text), UTC)
        found = _TIME_OF_DAY.search(text) if len(text) < 60 else None
        if not found:
            raise ValueError
        hour, minute, second, half, offset = found.groups()
        self.saw_seconds |= second is not None
        date = text[: found.start()] + " " + text[found.end() :]
        if date not in self._days:
            self._days[date] = self._date(date)
        hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
        zone = offset and (UTC if offset.isalpha() else datetime.strptime(offset, "%z").tzinfo)
        return datetime(*self._days[date], hours, int(minute), int(second or 0), 0, zone or None)

    def _date(self, text: str) -> tuple[int, int, int]:
        numbers = re.findall(r"\d+", text)
        words = [word[:3] for word in re.findall(r"[a-z]{3,}", text.lower())]
        if months := [_MONTHS.index(word) + 1 for word in words if word in _MONTHS]:
            day, year = sorted(numbers, key=lambda number: len(number) > 2)
            month = str(months[0])
        elif numbers and len(numbers[0]) == 4:
            year, month, day = numbers
        elif self.day_first or "." in text:
            day, month, year = numbers
        elif self.day_first is None:
            raise ValueError
        else:
            month, day, year = numbers
        return int(year) + 2000 * (len(year) <= 2), int(month), int(day)
