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
        """When something is due, as a heap."""
        self._expected: dict[int, events.Ended] = {}
        """How each running job is to end. Any other end of it in the agenda is void."""

    def put(self, time: int, *due: Event) -> None:
        """Have something happen at a time, in turn with the ends that fall on it."""
        if time in self._agenda:
            self._agenda[time] += due
        else:
            self._agenda[time] = list(due)
            heappush(self.times, time)

    def take_next(self) -> list[Event]:
        """What happens at the first of `times`."""
        due: list[Event] = []
        for event in self._agenda.pop(heappop(self.times)):
            if type(event) is not events.Ended:
                due.append(event)
            elif self._expected.get(event.job) is event:
                due.append(self._expected.pop(event.job))
        return due

    def carry_out(self, command: Command, now: int) -> None:
        """Whatever the command is, the job's state now says how it will end."""
        job = command.job
        if (
            job.attempt != command.attempt
            or job.start is None
            or job.end is not None
            or job.state == "SUSPENDED"
        ):
            self._expected.pop(job.id, None)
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
        self._expected[job.id] = ended
        self.put(self._delays.released_at(end) if self._delays else end, ended)
