"""How much of one counted resource is free, over time."""

from collections.abc import Iterable

from rota_sched.common import NEVER


class Timeline:
    """A step function from now on."""

    def __init__(self, now: int, free: int, returns: Iterable[tuple[int, int]]) -> None:
        """`returns` are the times, in order, at which running jobs give amounts back."""
        self.times, self.free = [now], [free]
        for time, amount in returns:
            free += amount
            # A job that is overdue may end at any moment, but has not ended now.
            if time <= now:
                time = now + 1
            if time == self.times[-1]:
                self.free[-1] = free
            else:
                self.times.append(time)
                self.free.append(free)

    def _time(self, step: int) -> int:
        return self.times[step]

    def _free(self, step: int) -> int:
        return self.free[step]

    def _begun_by(self, time: int) -> int:
        """How many steps begin no later."""
        low, high = 0, len(self.times)
        while low < high:
            middle = (low + high) >> 1
            if self._time(middle) <= time:
                low = middle + 1
            else:
                high = middle
        return low

    def room(self, amount: int) -> int:
        """Until when an amount is free from now on."""
        for step in range(len(self.times)):
            if self._free(step) < amount:
                return self._time(step)
        return NEVER

    def earliest(self, amount: int, duration: int, after: int) -> int:
        """The first step later than `after` from which an amount stays free for a duration."""
        start = NEVER
        for step in range(self._begun_by(after), len(self.times)):
            if self._time(step) - duration >= start:
                break
            if self._free(step) < amount:
                start = NEVER
            elif start == NEVER:
                start = self._time(step)
        return start

    def least(self, start: int, end: int) -> int:
        least = NEVER
        for step in range(self._begun_by(start) - 1, self._begun_by(end - 1)):
            least = min(least, self._free(step))
        return least

    def take(self, start: int, end: int, amount: int) -> None:
        first = self._split(start)
        for step in range(first, self._split(end)):
            self.free[step] = self._free(step) - amount

    def _split(self, time: int) -> int:
        step = self._begun_by(time - 1)
        if step == len(self.times) or self._time(step) != time:
            self.times.insert(step, time)
            self.free.insert(step, self.free[step - 1])
        return step
