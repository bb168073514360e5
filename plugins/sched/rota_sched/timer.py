"""A periodic pass that sleeps through the ticks at which it could change nothing."""

from rota.api import Cycle


class Timer:
    def __init__(self, origin: int, period: int) -> None:
        self._origin, self._period = origin, period
        self._armed_for: int | None = None
        self._version = -1
        self.stale_at = 2**62
        """When a pass is worthwhile again even though nothing has changed."""

    def last_tick(self, now: int) -> int:
        return now - (now - self._origin) % self._period

    def ticks(self, now: int) -> bool:
        """Whether a tick falls now or, as may happen live, one that was waited for was missed."""
        armed_for, self._armed_for = self._armed_for, None
        return (now - self._origin) % self._period == 0 or (
            armed_for is not None and armed_for < now
        )

    def worthwhile(self, cycle: Cycle) -> bool:
        if cycle.crowded:
            return False
        return cycle.version != self._version or cycle.now >= self.stale_at or not cycle.shortcuts

    def ran(self, cycle: Cycle) -> None:
        """Call this before the pass, so that whatever it starts makes the next one worthwhile."""
        self._version, self.stale_at = cycle.version, 2**62

    def arm(self, cycle: Cycle) -> None:
        if cycle.crowded:
            return
        if cycle.version != self._version or not cycle.shortcuts:
            after = cycle.now
        elif self.stale_at < 2**62:
            after = max(cycle.now, self.stale_at - 1)
        else:
            return
        self._armed_for = self.last_tick(after) + self._period
        cycle.wake_at(self._armed_for)
