"""A replay in which the caller takes the scheduler's place.

Every `rota` command imports this with the package, so the rest is imported on first use.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Self

from rota.api import Cycle, Free, Job, Placement, PluginError, Refused, RotaError, Site, Wait
from rota_replay.result import Columns, File, Result, Source


class SteppedReplay:
    """A replay that pauses wherever the scheduler would be asked about waiting jobs.

    It takes what `replay` takes, and begins paused at the first decision.
    """

    def __init__(
        self,
        history: Source,
        *,
        conf: File | None = None,
        settings: Mapping[str, object] | Iterable[str] = (),
        policies: Iterable[object] = (),
        accounts: File | None = None,
        qos: File | None = None,
        usage: File | None = None,
        events: File | None = None,
        reservations: File | None = None,
        calibration: File | None = None,
        format: str | None = None,
        columns: Columns = None,
        timezone: str | None = None,
        time_format: str | None = None,
        cluster: str | None = None,
        since: int | str | None = None,
        warm_up: int | str | None = None,
        until: int | str | None = None,
    ) -> None:
        from rota_replay.prepared import Prepared

        self._prepared = Prepared(
            history,
            conf,
            settings,
            (accounts, qos, usage),
            events=events,
            reservations=reservations,
            calibration=calibration,
            format=format,
            columns=columns,
            timezone=timezone,
            time_format=time_format,
            cluster=cluster,
        )
        self._policies = list(policies) if isinstance(policies, Iterator) else policies
        self._since, self._warm_up, self._until = since, warm_up, until
        self._passes: Generator[Cycle, None, None] | None = None
        self._cycle: Cycle | None = None
        self._result: Result | None = None
        self.reset()

    def reset(
        self,
        *,
        since: int | str | None = None,
        until: int | str | None = None,
        policies: Iterable[object] | None = None,
    ) -> None:
        """Begin again without reading the history. An argument holds for this episode alone."""
        from rota_replay.window import last_moment

        self.close()
        self._result = None
        self._replay = replay = self._prepared.replay(
            self._policies if policies is None else policies,
            self._since if since is None else since,
            self._warm_up,
        )
        with replay.closed_on_failure():
            last = last_moment(replay.history, self._until if until is None else until)
        self._passes = replay.passes(last, by_hand=True)
        self._next_decision(self._passes)

    def close(self) -> None:
        """Abandon the episode, as `reset` does, or dropping the last reference."""
        passes, self._passes, self._cycle = self._passes, None, None
        if passes:
            passes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def done(self) -> bool:
        return self._cycle is None

    @property
    def site(self) -> Site:
        return self._replay.site

    @property
    def now(self) -> int:
        return self._replay.engine.now

    @property
    def free(self) -> Free:
        return self._replay.engine.free

    @property
    def running(self) -> Sequence[Job]:
        """The first `due` first."""
        return list(self._replay.engine.running)

    @property
    def waiting(self) -> Sequence[Job]:
        """The jobs that no hold, dependency or begin time keeps back, by the site's priority."""
        return [job for job in self._cycle.queue if job.state == "PENDING"] if self._cycle else []

    @property
    def cycle(self) -> Cycle:
        """All that a scheduler is given. Use it only until the next `advance`."""
        if self._cycle is None:
            raise RotaError("the replay is over. Look at `done` first, or begin again with reset()")
        return self._cycle

    def can_start(self, job: Job) -> bool:
        """Whether `start` would start it."""
        cycle = self._cycle_with(job)
        placement = cycle.place(job)
        return isinstance(placement, Placement) and not cycle.gate(job, placement)

    def start(self, job: Job, placement: Placement | None = None) -> Wait | None:
        """Start a waiting job, or say why not. Without a placement the selector gives one."""
        try:
            return self._cycle_with(job).start(job, placement)
        except PluginError as error:
            if error.hook != "schedule":
                raise
            raise Refused("The job cannot start there", error.problem) from None

    def advance(self, wake_at: int | None = None) -> None:
        """Let time go on until something changes while jobs wait, or until `wake_at` if sooner."""
        cycle = self.cycle
        if wake_at is not None:
            if wake_at < self.now + 1:
                raise Refused("Time only goes forward", f"{wake_at} is not after now, {self.now}")
            cycle.wake_at(wake_at)
        assert self._passes is not None
        self._next_decision(self._passes)

    def result(self) -> Result:
        """What `replay` gives, once the episode has come to its end."""
        if self._result is None:
            raise RotaError("the replay has not come to its end. Call advance() until it is `done`")
        return self._result

    def _next_decision(self, passes: Iterator[Cycle]) -> None:
        self._cycle = None  # so that a plugin's failure ends the episode, with no result
        self._cycle = next((cycle for cycle in passes if cycle.shapes or cycle.suspended), None)
        if self._cycle is None:
            self._result = Result(self._replay)._close()

    def _cycle_with(self, job: Job) -> Cycle:
        if job not in self.cycle.queue or job.state != "PENDING":
            raise Refused("The job is not waiting", f"{job!r} is not one of `waiting`")
        return self.cycle
