"""What preemption may do to a job."""

from dataclasses import dataclass
from typing import Literal

from rota.model.job import Job


@dataclass(frozen=True, slots=True)
class Victim:
    """A running job that may be displaced, and how."""

    job: Job
    mode: Literal["CANCEL", "REQUEUE", "SUSPEND"]
    grace: int = 0
    """Seconds for which it may run on."""
    exempt_until: int = 0
    """It may not be displaced before this time."""
