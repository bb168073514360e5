"""A periodic pass that sleeps through the ticks at which it could change nothing."""

from rota.api import Cycle
from rota_sched.common import NEVER


class Timer:
    def __init__(self, origin: int, period: int) -> None:
        """A period of -1 never ticks."""
        self._origin, self._period = origin, max(period, 1)
        self._off = period < 0
        self._armed_for = NEVER
        self._version = -1
        self._stale_at = NEVER
        """When a pass is worthwhile again even though nothing has changed."""

    def last_tick(self, now: int) -> int:
        return now - (now - self._origin) % self._period

    def ticks(self, now: int) -> bool:
        """Whether a tick falls now or, as may happen live, one that was waited for was missed."""
        missed, self._armed_for = self._armed_for < now, NEVER
        return (missed or not (now - self._origin) % self._period) and not self._off

    def worthwhile(self, cycle: Cycle) -> bool:
        return not cycle.nothing_fits and (
            cycle.version != self._version or cycle.now >= self._stale_at
        )

    def settled(self, cycle: Cycle, stale_at: int = NEVER) -> None:
        """Note that a pass over the state as it is now can do no more."""
        # Under an advance reservation, a job's candidates change with the time.
        timeless = cycle.shortcuts and not cycle.reservations
        self._version, self._stale_at = cycle.version, stale_at if timeless else cycle.now

    def ignore_arrival(self, cycle: Cycle) -> None:
        """Stay settled, if one arrival is all that has happened since."""
        if cycle.one_arrival_since(self._version):
            self._version = cycle.version

    def next_tick(self, now: int, version: int) -> int:
        """The next tick that is worth waking for, which is then waited for."""
        after = now if version != self._version or self._stale_at <= now else self._stale_at - 1
        if after < NEVER - 1 and not self._off:
            self._armed_for = after + self._period - (after - self._origin) % self._period
        return self._armed_for


def arm(cycle: Cycle, *timers: Timer) -> None:
    """Have the scheduler called at the first tick that could start a job."""
    if not cycle.nothing_fits:
        now, version, wake = cycle.now, cycle.version, NEVER
        for timer in timers:
            if (tick := timer.next_tick(now, version)) < wake:
                wake = tick
        if wake < NEVER:
            cycle.wake_at(wake)
