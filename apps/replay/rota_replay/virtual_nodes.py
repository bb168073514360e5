"""Nodes on which nothing runs: they answer the engine's commands with the ends that would come."""

from collections.abc import Mapping
from heapq import heappop, heappush
from typing import Protocol

from rota.runtime import Command, EndState, Event, events


class Script(Protocol):
    """What a job does if it is left alone."""

    @property
    def runtime(self) -> int: ...

    @property
    def outcome(self) -> EndState: ...

    @property
    def exit_code(self) -> int: ...


class Delays(Protocol):
    """The time that is lost around a job's end."""

    def stopped_at(self, job: int, due: int) -> int:
        """When the job of this id, which reaches its limit at `due`, is really stopped."""

    def released_at(self, end: int) -> int:
        """When the resources of a job that ends at `end` are free."""


class VirtualNodes:
    def __init__(self, scripts: Mapping[int, Script], delays: Delays | None = None) -> None:
        """The caller keeps `scripts` up to date, by job id."""
        self._scripts, self._delays = scripts, delays
        self._agenda: dict[int, list[Event]] = {}
        self.times: list[int] = []
        """As a heap. Something is due at the first. At others, all may have been called off."""
        self._ends: dict[int, tuple[int, Event]] = {}
        """When and how each running job is to end."""

    def put(self, time: int, *due: Event) -> None:
        """Have something happen at a time, in turn with the ends that fall on it."""
        if time in self._agenda:
            self._agenda[time] += due
        else:
            self._agenda[time] = list(due)
            heappush(self.times, time)

    def take_next(self) -> list[Event]:
        """What happens at the first of `times`."""
        due = self._agenda.pop(self.times[0])
        for event in due:
            if type(event) is events.Ended:
                del self._ends[event.job]
        self._drop_empty_times()
        return due

    def _call_off(self, time: int, end: Event) -> None:
        self._agenda[time].remove(end)
        if not self._agenda[time]:
            del self._agenda[time]
            self._drop_empty_times()

    def _drop_empty_times(self) -> None:
        while self.times and self.times[0] not in self._agenda:
            heappop(self.times)

    def carry_out(self, command: Command, now: int) -> None:
        """Whatever the command is, the job's state now says how it will end."""
        if (job := command.job).id in self._ends:
            self._call_off(*self._ends.pop(job.id))
        if (
            job.attempt != command.attempt
            or job.start is None
            or job.end is not None
            or job.state == "SUSPENDED"
        ):
            return
        if job.suspended_at is None:
            script = self._scripts[job.id]
            end = job.start + job.suspended_for + script.runtime
            ended = events.Ended(job.id, job.attempt, script.outcome, script.exit_code)
            stop = job.due
            if end > stop and self._delays and job.state != "COMPLETING":
                stop = self._delays.stopped_at(job.id, stop)
            if end > stop:
                end, ended = stop, events.Ended(job.id, job.attempt, "TIMEOUT")
        else:
            end, ended = now, events.Ended(job.id, job.attempt, "CANCELLED")
        ended.at = end = end if end > now else now
        released = self._delays.released_at(end) if self._delays else end
        self._ends[job.id] = released, ended
        self.put(released, ended)
