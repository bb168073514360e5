"""What a calibration can say. Each class is one kind of line in its file."""

from dataclasses import dataclass, field
from typing import Literal, TypeVar

from rota.api import UNLIMITED

Measure = Literal["jobs", "cpus", "nodes", "gpus"]
EACH = "*"
"""For a user or an account: every one, counted by itself."""


@dataclass(frozen=True, kw_only=True)
class Line:
    why: str = field(default="", compare=False, repr=False)
    """The evidence, for the reader."""
    place: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Timed(Line):
    start: int = -UNLIMITED
    end: int = UNLIMITED


@dataclass(frozen=True)
class Closed(Timed):
    """The whole machine, with any nodes that are added to it, takes no job."""

    announced: int | None = None
    """From then on, no job starts whose limit reaches into the spell."""


@dataclass(frozen=True)
class Away(Timed):
    """Nodes take no new job: these, or this many of whichever are idle first."""

    nodes: tuple[str, ...] | int
    among: str | None = None
    """The partition of whose nodes they are."""
    only_for: str | None = None
    """The partition that has to do with this many fewer. The others can use them."""


@dataclass(frozen=True)
class Limit(Timed):
    """The most that the running jobs which match all that is given may hold together."""

    measure: Measure
    most: int
    user: str | None = None
    account: str | None = None
    qos: str | None = None
    partition: str | None = None
    time_limit: int | None = None
    job_nodes: int | None = None


@dataclass(frozen=True)
class Order(Line):
    """The queue goes by the recorded priorities."""

    age_weight: int = 0
    """As `PriorityWeightAge`: how much of a recorded priority can be the job's age."""
    ages: bool = True
    """Whether jobs gain that much again as they wait in the replay."""


@dataclass(frozen=True)
class Usage(Line):
    """An association's usage at the start."""

    account: str
    user: str
    raw_usage: int


@dataclass(frozen=True)
class Setting(Line):
    text: str
    """As `--set` takes it."""


L = TypeVar("L", bound=Line)


@dataclass(frozen=True)
class Calibration:
    lines: tuple[Line, ...] = ()

    def all(self, kind: type[L]) -> list[L]:
        return [line for line in self.lines if isinstance(line, kind)]

    @property
    def order(self) -> Order | None:
        return next(iter(self.all(Order)), None)
