"""The time that a real cluster loses around the end of a job."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from rota.api import Count, Settings, Site, YesNo
from rota_replay.history import History
from rota_replay.submission import Submission
from rota_replay.virtual_nodes import Delays

TEXTBOOK = ("sched/fcfs", "sched/easy", "sched/conservative")
SLURM_RELEASE = 0.5
"""Slurm looks once a second for a reason to schedule, so on average it sees an end this late."""
SLURM_LIMIT_CHECK = 30
SLURM_REQUEUE_DELAY = 120


class DelaySettings(Settings):
    release_delay: Annotated[float, Field(ge=0, le=86400)] | None = None
    """In a replay, the mean seconds from a job's end until its resources are free. Unset, it is
    0.5 for a history from Slurm's accounting, and otherwise 0."""
    time_limit_check: Count | None = None
    """In a replay, seconds between checks for jobs that are past their limit; 0 stops them on
    time. Unset, it is Slurm's 30 for a history from its accounting, and otherwise 0."""
    recorded_overruns: YesNo = True
    """In a replay, a job runs as far past its limit as the history says that it did."""


def delays_of(site: Site, history: History, by_job: Mapping[int, Submission]) -> Delays | None:
    """The textbook schedulers are defined without any, and get none whatever is set."""
    if site.config.choice("SchedulerType") in TEXTBOOK:
        return None
    return _SlurmDelays(site, history.from_accounting, by_job)


def requeue_delay(site: Site, history: History) -> int:
    """Slurm lets a requeued job's credentials expire before it runs again."""
    if not history.from_accounting or site.config.choice("SchedulerType") in TEXTBOOK:
        return 0
    lifetime = re.search(r"cred_expire=(\d{1,9})", site.config.written("AuthInfo") or "", re.I)
    return int(lifetime[1]) if lifetime else SLURM_REQUEUE_DELAY


class _SlurmDelays:
    def __init__(self, site: Site, from_slurm: bool, by_job: Mapping[int, Submission]) -> None:
        settings = site.settings(DelaySettings)
        release, period = settings.release_delay, settings.time_limit_check
        self._origin, self._by_job = site.origin, by_job
        self._release = SLURM_RELEASE * from_slurm if release is None else release
        self._check_period = SLURM_LIMIT_CHECK * from_slurm if period is None else period
        self._recorded = settings.recorded_overruns
        self._carried = 0.0

    def released_at(self, end: int) -> int:
        """The clock has whole seconds, so the fraction is carried over to the next end."""
        if not self._release:
            return end
        seconds, self._carried = divmod(self._carried + self._release, 1)
        return end + int(seconds)

    def stopped_at(self, job: int, due: int) -> int:
        if self._recorded and (overrun := self._by_job[job].overrun) is not None:
            return due + overrun
        return due + (self._origin - due) % self._check_period if self._check_period else due
