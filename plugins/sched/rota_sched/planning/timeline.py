"""How much of one counted resource is free, over time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable


class Timeline:
    """A step function from now on."""

    def __init__(self, now: int, free: int, returns: Iterable[tuple[int, int]]) -> None:
        """`returns` are the times, in order, at which running jobs give amounts back."""
        self.times, self.free = times, amounts = [now], [free]
        for time, amount in returns:
            free += amount
            # A job that is overdue may end at any moment, but has not ended now.
            if time <= now:
                time = now + 1
            if time == times[-1]:
                amounts[-1] = free
            else:
                times.append(time)
                amounts.append(free)

    def room(self, amount: int) -> int | None:
        """Until when an amount is free from now on, or None if it always is."""
        for time, free in zip(self.times, self.free):  # noqa: B905
            if free < amount:
                return time
        return None

    def earliest(self, amount: int, duration: int, after: int) -> int | None:
        """The first step later than `after` from which an amount stays free for a duration."""
        times, free = self.times, self.free
        start = None
        for step in range(bisect_right(times, after), len(times)):
            if start is not None and times[step] >= start + duration:
                break
            if free[step] < amount:
                start = None
            elif start is None:
                start = times[step]
        return start

    def least(self, start: int, end: int) -> int:
        first = bisect_right(self.times, start) - 1
        return min(self.free[first : bisect_left(self.times, end)])

    def take(self, start: int, end: int, amount: int) -> None:
        free = self.free
        for step in range(self._split(start), self._split(end)):
            free[step] -= amount

    def _split(self, time: int) -> int:
        step = bisect_left(self.times, time)
        if step == len(self.times) or self.times[step] != time:
            self.times.insert(step, time)
            self.free.insert(step, self.free[step - 1])
        return step
