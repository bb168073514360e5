"""A history, as every reader returns it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import cached_property

from rota.runtime import Event
from rota_replay.bookings import Booking
from rota_replay.calibration.model import Calibration
from rota_replay.infer import infer_conf
from rota_replay.outages import Outage
from rota_replay.submission import Submission


@dataclass
class History:
    submissions: list[Submission]
    """In order of time, and then of the file."""
    events: list[tuple[int, Event]] = field(default_factory=list)
    """Node states and reservations, with their times, in order."""
    processors: int | None = None
    """The size of the pool to run on when there is no slurm.conf."""
    from_accounting: bool = False
    """It is a scheduler's record, in Unix time, so a cluster can be inferred from it."""
    mixed_clusters: tuple[str, ...] = ()
    """The clusters that it covers, if they are several and --cluster chose none."""
    origin: int = 0
    epoch: int = 0
    timezone: tzinfo = UTC
    """With `origin` and `epoch`, as in `Site`."""
    since: int | None = None
    """Where the replay begins. Earlier submissions are then already waiting or running."""
    measured_from: int | None = None
    """Earlier submissions are replayed, and left out of the figures."""
    complete_from: int | None = None
    """Where an export seems to begin, if no `since` says so. It lacks what had ended by then."""
    dropped: Counter[str] = field(default_factory=Counter)
    """How many jobs were unusable, by cause in words."""
    adjusted: Counter[str] = field(default_factory=Counter)
    """How many jobs were clipped or needed an assumption, by what was done in words."""
    notices: list[str] = field(default_factory=list)
    bookings: tuple[Booking, ...] = ()
    """The reservations that accounting lists."""
    outages: tuple[Outage, ...] = ()
    """In any order. They may overlap, and reach beyond the part that is replayed."""
    calibration: Calibration = field(default_factory=Calibration)
    given: frozenset[str] = field(default=frozenset(), repr=False)
    """Which of `events`, `reservations` and `calibration` came with it."""
    columns: frozenset[str] = frozenset()
    """Those of an export that was read `with_use`, by `column_key`."""

    def format_time(self, time: int) -> str:
        """A time as the history itself would show it."""
        if not self.from_accounting or not 0 <= time < 2**35:
            return str(time)
        return datetime.fromtimestamp(time, self.timezone).isoformat()[:19]

    def notices_of_the_record(self) -> list[str]:
        """Less those that bear only on a replay."""
        of_replays = "The history has no column", "No job ends before", "Fair share starts"
        return [notice for notice in self.notices if not notice.startswith(of_replays)]

    def warms_up(self, submission: Submission) -> bool:
        """Whether a job is left out of the figures."""
        return self.measured_from is not None and submission.at < self.measured_from

    @cached_property
    def inferred_conf(self) -> str | None:
        """A slurm.conf to run on when there is none, and no pool."""
        return infer_conf(self.submissions) if self.from_accounting else None
