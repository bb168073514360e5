"""How a plugin says no: not now, or not at all."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

WaitClass = Literal["NO_HOST", "INSUFFICIENT_SLOTS", "LIMITS", "START_TIME", "ON_HOLD", "LICENSE"]

_CLASSES: dict[str, WaitClass] = {
    **dict.fromkeys(("Resources", "Priority"), "INSUFFICIENT_SLOTS"),
    **dict.fromkeys(("None", "BeginTime", "Reservation"), "START_TIME"),
    **dict.fromkeys(
        ("BadConstraints", "NodeDown", "PartitionConfig", "ReqNodeNotAvail"), "NO_HOST"
    ),
    **dict.fromkeys(
        ("Dependency", "DependencyNeverSatisfied", "JobHeldAdmin", "JobHeldUser"), "ON_HOLD"
    ),
    **dict.fromkeys(("PartitionDown", "PartitionInactive", "PluginFailure"), "ON_HOLD"),
    "Licenses": "LICENSE",
}


@dataclass(slots=True)
class Wait:
    """The job cannot start now. `reason` is Slurm's code, or a word of the site's own."""

    reason: str
    detail: str = ""
    until: int | None = None
    """When to ask again. Unset, that is when a job ends or the configuration changes."""
    never: bool = field(default=False, kw_only=True)
    """Waiting will not help: the job or the configuration has to change."""
    alike: bool = field(default=False, kw_only=True)
    """Every job of the same `kind` would be told the same, so they need not be asked."""
    reserve: bool = field(default=False, kw_only=True)
    """From a gate: keep room, so that jobs behind this one start only if they cannot delay it."""
    again: "Callable[[], Wait | None] | None" = field(default=None, kw_only=True, compare=False)
    """From a gate, with `alike`: a quicker way to ask about that kind after a job has ended. It
    gives an `alike` wait without `until`, never to be changed, or None to have the gate asked."""
    category: WaitClass | None = field(default=None, kw_only=True)
    """The broad class. Unset, it follows from the reason, and is LIMITS for an unknown one."""
    plugin: str = field(default="", kw_only=True)
    """Who said so. The core fills this in."""

    def __post_init__(self) -> None:
        until: object = self.until
        if until is not None and type(until) is not int and not isinstance(until, Real):
            raise TypeError(
                f"`until` must be seconds like `now`, not {until!r}. site.time_of converts a date"
            )
        if self.category is None:
            self.category = _CLASSES.get(self.reason, "LIMITS")

    def _copy(self) -> "Wait":
        """For the engine, since a plugin may change the one that it gave."""
        copy = Wait.__new__(Wait)
        copy.reason, copy.detail, copy.until = self.reason, self.detail, self.until
        copy.never, copy.alike, copy.reserve = self.never, self.alike, self.reserve
        copy.category, copy.plugin, copy.again = self.category, self.plugin, None
        return copy


@dataclass(frozen=True, slots=True)
class Reject:
    """The submission is refused. `detail` gives the figure asked and the best on offer."""

    message: str
    detail: str = ""
