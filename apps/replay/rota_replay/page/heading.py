"""What a page is about: the cluster, the period and the settings."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Self

from rota.api import Site
from rota.notation import split_list
from rota_replay.calibrated import POLICY
from rota_replay.calibration.model import Away, Closed, Limit, Order, Setting, Usage
from rota_replay.capacity import capacity
from rota_replay.display import duration
from rota_replay.history import History
from rota_replay.page.markup import Html, tag
from rota_replay.page.names import Names
from rota_slurm.conf import config_of
from rota_slurm.moments import LAST_MOMENT
from rota_slurm.printing import counted
from rota_slurm.zones import zone_name

_WEEK = 7 * 86400
_LONGEST = 2**31
_ROLES = ("SchedulerType", "SelectType", "PriorityType", "PreemptType")
_KEYS = (
    *("SchedulerParameters", "SelectTypeParameters", "PreemptMode", "FairShareType"),
    *(f"PriorityWeight{factor}" for factor in ("Age", "Assoc", "Fairshare", "JobSize")),
    *(f"PriorityWeight{factor}" for factor in ("Partition", "QOS", "TRES")),
    *("PriorityFlags", "PriorityDecayHalfLife", "Policies"),
)
_INFERRED = {
    Closed: "closure",
    Away: "partial outage",
    Limit: "limit",
    Order: "fixed order",
    Usage: "starting usage",
    Setting: "setting",
}


@dataclass(frozen=True)
class Clock:
    """A history's times in words: dates if it has them, and otherwise days from its 0."""

    epoch: int
    zone: tzinfo | None

    @classmethod
    def of(cls, history: History) -> Self:
        dated = history.from_accounting or history.epoch
        return cls(history.epoch, history.timezone if dated else None)

    def _date(self, time: int) -> datetime:
        return datetime.fromtimestamp(min(max(self.epoch + time, 0), LAST_MOMENT), self.zone)

    def moment(self, time: int) -> str:
        if self.zone is None:
            return f"day {time // 86400}, {time // 3600 % 24:02}:{time // 60 % 60:02}"
        return f"{self._date(time):%d %b %Y, %H:%M}".lstrip("0")

    def period(self, first: int, last: int) -> str:
        zone = f" {zone_name(self.zone)}" if self.zone else ""
        return f"{self.moment(first)} to {self.moment(last)}{zone} ({duration(last - first)})"

    def offsets(self, first: int, last: int) -> list[tuple[int, int]] | None:
        """For the start and each change of the clocks: its time, and what gives the local time."""
        if self.zone is None:
            return None

        def at(time: int) -> int:
            return self.epoch + int((self._date(time).utcoffset() or timedelta()).total_seconds())

        offsets = [(first, at(first))]
        for begin in range(first, min(last, first + _LONGEST), _WEEK):
            if (later := at(begin + _WEEK)) != offsets[-1][1]:
                after = bisect_left(range(_WEEK), True, key=lambda n: at(begin + n) == later)
                offsets.append((begin + after, later))
        return offsets


@dataclass(frozen=True)
class Heading:
    clock: Clock
    cluster: str | None
    """Its name, if slurm.conf gives one."""
    size: str
    settings: list[str]
    """Those that bear most on who waits, and all that `--set` gave."""
    calibration: str = ""
    """What it adds to the site's files, in words."""

    @classmethod
    def of(cls, history: History, site: Site) -> Self:
        config, has = config_of(site), capacity(site.cluster)
        parts = [counted(has["node"], "node"), counted(has["cpu"], "CPU")]
        parts += [counted(has["gpu"], "GPU")] * bool(has["gpu"])
        parts += [f"{has['mem'] / 1024:,.0f} GB of memory"] * (has["mem"] > 1024 * has["node"])
        size = ", ".join(parts)
        if not config.path:
            pool = f"one pool of {counted(has['cpu'], 'processor')}"
            size = f"{size}, inferred from the history" if history.from_accounting else pool
        values = {key: config.choice(key) for key in _ROLES}
        values |= {key: config.written(key) for key in _KEYS}
        policies = (name for name in split_list(values["Policies"] or "") if name != POLICY)
        values["Policies"] = ",".join(policies)
        settings = [f"{key}={value}" for key, value in values.items() if value]
        settings += (each for each in config.overrides if each != f"Policies+={POLICY}")
        name = site.cluster.name if config.place("ClusterName") else None
        lines = Counter(_INFERRED[type(line)] for line in history.calibration.lines)
        inferred = ", ".join(counted(count, kind) for kind, count in lines.items())
        return cls(Clock.of(history), name, size, [*dict.fromkeys(settings)], inferred)

    def header(
        self, title: str, period: tuple[int, int], names: Names, settings: Iterable[str]
    ) -> Html:
        named = f"{self.cluster}: " if self.cluster and not names.replaced else ""
        facts = {
            "Cluster": named + self.size,
            "Period": self.clock.period(*period),
            "Settings": ", ".join(map(names.setting, settings)),
            "Calibration": self.calibration,
            "Names": "replaced by numbers" * names.replaced,
        }
        items = (part for k, v in facts.items() if v for part in (tag("dt", k), tag("dd", v)))
        return tag("header", tag("h1", title), tag("dl", *items))
