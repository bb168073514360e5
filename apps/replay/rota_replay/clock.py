"""The virtual clock: it feeds a history to the engine, and plays the part of the nodes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from itertools import takewhile

from rota.engine import Engine
from rota.engine.commands import Command, Step
from rota.engine.events import Adopt, Cancel, Ended, Event, Submit
from rota.errors import InputError, Refused
from rota.formats.hostlist import expand_hostlist
from rota.model.job import EndState, Job
from rota.model.request import JobSpec
from rota_replay.delays import Delays
from rota_replay.history import History, Submission

_DAY = 86400
_NEVER = 2**62
_REMEMBERED_NAMES = 4096
STALLED_AFTER = 7 * _DAY
"""With nothing running and nothing more to come, waiting jobs get this long to start."""
STALLED_AFTER_WITH_TIMERS = 400 * _DAY

Watcher = Callable[[int, Step], None]


class Clock:
    def __init__(self, history: History, engine: Engine) -> None:
        self._history, self._engine = history, engine
        self.played: list[Sequence[Job] | Job | str] = []
        """For each submission so far: its job, its array's tasks, or why it was refused."""
        self.interrupted: list[Job] = []
        """Attempts that ended in a requeue."""
        self.displaced = 0
        """Jobs that were running at the start, found no room, and had to queue again."""
        self._delays = Delays(engine.assembly.site, history)
        self._named: dict[tuple[int, str], JobSpec] = {}
        self._source: dict[int, Submission] = {}
        self._agenda: dict[int, list[Event]] = {}
        self._times: list[int] = []
        """The agenda's keys, as a heap."""
        self._expected: dict[int, Ended] = {}
        """How each running job is to end. Any other end of it in the agenda is void."""
        for time, event in history.events:
            self._put(time, event)

    def run(self, until: int | None = None, watchers: Sequence[Watcher] = ()) -> None:
        """At each instant: all ends and other events, then all submissions, then one step."""
        engine, times, submissions = self._engine, self._times, self._history.submissions
        handle, played, source = engine.handle, self.played, self._source
        last = _NEVER - 1 if until is None else until
        position, active = 0, engine.now
        if self._history.since is not None and self._history.since <= last:
            position = self._start_warm(self._history.since)
        arrival = submissions[position].at if position < len(submissions) else _NEVER
        while True:
            now = times[0] if times and times[0] < arrival else arrival
            wake = engine.next_wake
            if wake is not None and wake < now:
                patience = STALLED_AFTER_WITH_TIMERS if engine.has_timers else STALLED_AFTER
                if now == _NEVER and until is None and wake > active + patience:
                    break
                now = wake
            else:
                active = now
            if now > last:
                break
            if times and times[0] == now:
                for event in self._agenda.pop(heappop(times)):
                    if type(event) is not Ended:
                        self._intervene(event, now)
                    elif self._expected.get(event.job) is event:
                        del self._expected[event.job]
                        handle(event, now)
            while arrival == now:
                played.append(self._submit(submissions[position]))
                position += 1
                arrival = submissions[position].at if position < len(submissions) else _NEVER
            step = engine.step(now)
            for command in step.commands:
                self._carry_out(command, now)
            for happened in step.events:
                if happened.kind == "ended":
                    del source[happened.job.id]
                elif happened.kind == "requeued":
                    self.interrupted.append(happened.job)
            for watcher in watchers:
                watcher(now, step)
        if until is not None:
            engine.step(until)

    def _put(self, time: int, event: Event) -> None:
        if time in self._agenda:
            self._agenda[time].append(event)
        else:
            self._agenda[time] = [event]
            heappush(self._times, time)

    def _start_warm(self, start: int) -> int:
        """Take in the jobs that are there at the start, and say how many they are."""
        running = []
        for submission in takewhile(lambda job: job.at < start, self._history.submissions):
            self.played.append(job := self._submit(submission, since=submission.at))
            began = submission.recorded_start
            if isinstance(job, Job) and began is not None and began < start:
                running.append(Adopt(job.id, began, self._known_nodes(submission.recorded_nodes)))
        # Those whose nodes are known go first, so that no other takes their place.
        for adoption in sorted(running, key=lambda adoption: (not adoption.nodes, adoption.since)):
            try:
                self._engine.handle(adoption, start)
            except Refused:
                self.displaced += 1
        # An end that nothing expects is void, and brings about a step at this time.
        self._put(start, Ended(0, 0))
        return len(self.played)

    def _known_nodes(self, hostlist: str) -> tuple[str, ...]:
        known = self._engine.assembly.site.cluster.nodes.index_of
        with suppress(ValueError):
            return tuple(name for name in expand_hostlist(hostlist) if name in known)
        return ()

    def _request(self, submission: Submission) -> JobSpec:
        """Jobs of one name share a request here too, since the engine is quicker with them."""
        if submission.own is not None:
            return submission.request()
        key = id(submission.spec), submission.name
        if key not in self._named:
            if len(self._named) >= _REMEMBERED_NAMES:
                self._named.clear()
            self._named[key] = submission.request()
        return self._named[key]

    def _submit(
        self, submission: Submission, since: int | None = None
    ) -> Sequence[Job] | Job | str:
        if submission.refusal is not None:
            return submission.refusal
        spec = self._request(submission) if submission.name or submission.own else submission.spec
        try:
            jobs = self._engine.handle(Submit(spec, submission.number, since), submission.at)
        except Refused as refusal:
            return str(refusal)
        for job in jobs:
            self._source[job.id] = submission
            if submission.patience is not None:
                time = submission.at + submission.patience
                self._put(time, Cancel(job.id, job.user))
        return jobs[0] if jobs[0].array_id is None else jobs

    def _intervene(self, event: Event, now: int) -> None:
        if isinstance(event, Cancel):
            job = self._engine.jobs.get(event.job)
            if job is None:
                return
            if not self._source[job.id].abandoned and (job.state != "PENDING" or job.attempt):
                return
        try:
            self._engine.handle(event, now)
        except Refused as refusal:
            place = f"the history's event at time {now}"
            raise InputError(place, str(refusal), "Correct it, or the slurm.conf") from None

    def _carry_out(self, command: Command, now: int) -> None:
        job = command.job
        if job.attempt != command.attempt or job.start is None or job.end is not None:
            self._expected.pop(job.id, None)
            return
        state: EndState
        if job.suspended_at is None:
            submission = self._source[job.id]
            end, state = job.start + job.suspended_for + submission.runtime, submission.outcome
            if end > job.due:
                stop = job.due
                if job.state != "COMPLETING":
                    stop = self._delays.stopped_at(submission, stop)
                if end > stop:
                    end, state = stop, "TIMEOUT"
        elif job.state == "COMPLETING":
            end, state = now, "CANCELLED"
        else:
            self._expected.pop(job.id, None)
            return
        ended = self._expected[job.id] = Ended(job.id, job.attempt, state, int(state == "FAILED"))
        if self._delays.release:
            ended.at = max(end, now)
            end = self._delays.released_at(ended.at)
        self._put(max(end, now), ended)
