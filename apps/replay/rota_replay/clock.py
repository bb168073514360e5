"""The virtual clock: it feeds a history to the engine, and its commands to virtual nodes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import itemgetter

from rota.api import Cycle, Job, JobSpec
from rota.errors import InputError, Refused
from rota.notation import expand_hostlist
from rota.runtime import Engine, Event, Step, events
from rota_replay.bookings import reservation_events
from rota_replay.delays import delays_of, requeue_delay
from rota_replay.history import History
from rota_replay.messages import Messages, refusal_with
from rota_replay.outages import node_events
from rota_replay.submission import Submission
from rota_replay.virtual_nodes import VirtualNodes
from rota_slurm.sbatch import details_of_line

_DAY = 86400
_NEVER = 2**62
_CACHED_NAMES = 4096
STALLED_AFTER = 7 * _DAY
"""With nothing running and nothing more to come, waiting jobs get this long to start."""
STALLED_AFTER_WITH_TIMERS = 400 * _DAY

Watcher = Callable[[int, Step], None]


def _cluster_events(history: History, engine: Engine) -> list[tuple[int, Event]]:
    """The history's own events and those of its listings, in order, and none before the start."""
    start = history.origin if history.since is None else history.since
    cluster = engine.assembly.site.cluster
    away = node_events(history.outages, cluster, start)
    booked = reservation_events(history.bookings, cluster, start)
    timed = sorted((*history.events, *away, *booked), key=itemgetter(0))
    return [(max(time, start), event) for time, event in timed]


class VirtualClock:
    def __init__(self, history: History, engine: Engine) -> None:
        self._history, self._engine = history, engine
        self.submitted: list[Sequence[Job] | Job | str] = []
        """For each submission so far: its job, its array's tasks, or why it was refused."""
        self.interrupted: list[Job] = []
        """Attempts that ended in a requeue."""
        self.displaced = 0
        """Jobs that were running at the start, found no room, and had to queue again."""
        self.missed = 0
        """Recorded jobs that still waited when their reservation ended, and left it."""
        self._booked_until = {booking.name: booking.end for booking in history.bookings}
        self.messages = Messages()
        self._has_rules = bool(engine.assembly.hooks["rota_job_submit"])
        self._named: dict[tuple[int, str, str], JobSpec] = {}
        self._by_job: dict[int, Submission] = {}
        delays = delays_of(engine.assembly.site, history, self._by_job)
        engine.delay_requeues(requeue_delay(engine.assembly.site, history))
        self._nodes = VirtualNodes(self._by_job, delays)
        self.cluster_events = _cluster_events(history, engine)
        self._changes = self.cluster_events[::-1]
        """What is yet to happen to the cluster, with the next at the end."""

    def run(self, until: int | None, watchers: Sequence[Watcher], by_hand: bool) -> Iterator[Cycle]:
        """At each instant: all ends and other events, then all submissions, then one step.

        `by_hand`, it yields each pass to the caller, and does not ask the scheduler.
        """
        engine, nodes, submissions = self._engine, self._nodes, self._history.submissions
        handle, times, submitted, by_job = engine.handle, nodes.times, self.submitted, self._by_job
        last = _NEVER - 1 if until is None else until
        position, active = 0, engine.now
        if self._history.since is not None and self._history.since <= last:
            position = self._start_warm(self._history.since)
        arrival = submissions[position].at if position < len(submissions) else _NEVER
        change = self._changes[-1][0] if self._changes else _NEVER
        while True:
            now = times[0] if times and times[0] < arrival else arrival
            if not by_job and now == _NEVER and until is None:
                break
            if change < now:
                now = change
            wake = engine.next_wake
            if wake is not None and wake < now:
                if now == _NEVER and until is None:
                    timeout = STALLED_AFTER_WITH_TIMERS if engine.has_timers else STALLED_AFTER
                    if wake > active + timeout:
                        break
                now = wake
            else:
                active = now
            if now > last:
                break
            if change == now:
                change = self._change_cluster(now)
            if times and times[0] == now:
                for event in nodes.take_next():
                    if type(event) is events.Ended:
                        handle(event, now)
                    else:
                        self._handle_event(event, now)
            while arrival == now:
                submitted.append(self._submit(submissions[position]))
                position += 1
                arrival = submissions[position].at if position < len(submissions) else _NEVER
            step = (yield from engine.step_by_hand(now)) if by_hand else engine.step(now)
            for command in step.commands:
                nodes.carry_out(command, now)
            for job_event in step.events:
                if job_event.kind == "ended":
                    del by_job[job_event.job.id]
                elif job_event.kind == "requeued":
                    self.interrupted.append(job_event.job)
            for watcher in watchers:
                watcher(now, step)
        if until is not None and by_hand:
            yield from engine.step_by_hand(until)
        elif until is not None:
            engine.step(until)

    def _change_cluster(self, now: int) -> int:
        """Apply the changes that are due, and return the time of the next."""
        changes = self._changes
        while changes and changes[-1][0] <= now:
            self._handle_event(changes.pop()[1], now)
        return changes[-1][0] if changes else _NEVER

    def _start_warm(self, start: int) -> int:
        """Submit the jobs that were pending or running at the start, and return their number."""
        running = []
        earlier = list(takewhile(lambda job: job.at < start, self._history.submissions))
        wanted = {job.spec.reservation for job in earlier}
        reserved = {
            event.reservation.name: event
            for time, event in self.cluster_events
            if time == start and type(event) is events.Reserve and event.reservation.name in wanted
        }
        for event in reserved.values():
            self._handle_event(event, start)
        for submission in earlier:
            self.submitted.append(job := self._submit(submission, since=submission.at))
            began = submission.recorded_start
            if isinstance(job, Job) and began is not None and began < start:
                running.append(
                    events.Adopt(job.id, began, self._known_nodes(submission.recorded_nodes))
                )
        # The first step makes them again. Until then, they must not displace what really ran.
        for name, event in reserved.items():
            if event.reservation.start > start:
                self._handle_event(events.Unreserve(name), start)
        # Those whose nodes are known go first, so that no other takes their place.
        for adoption in sorted(running, key=lambda adoption: (not adoption.nodes, adoption.since)):
            try:
                self._engine.handle(adoption, start)
            except Refused:
                self.displaced += 1
        self._nodes.put(start)  # for a step at this time
        return len(self.submitted)

    def _known_nodes(self, hostlist: str) -> tuple[str, ...]:
        known = self._engine.assembly.site.cluster.nodes.index_of
        with suppress(ValueError):
            return tuple(name for name in expand_hostlist(hostlist) if name in known)
        return ()

    def _request(self, submission: Submission) -> JobSpec:
        """Jobs of one name share one JobSpec object, which the engine's caches reward."""
        if submission.own is not None:
            return submission.request()
        key = id(submission.spec), submission.name, submission.comment
        if key not in self._named:
            if len(self._named) >= _CACHED_NAMES:
                self._named.clear()
            self._named[key] = submission.request()
        return self._named[key]

    def _submit(
        self, submission: Submission, since: int | None = None
    ) -> Sequence[Job] | Job | str:
        if submission.refusal is not None:
            return submission.refusal
        plain = not (submission.name or submission.comment or submission.own)
        spec = submission.spec if plain else self._request(submission)
        event = events.Submit(spec, submission.number, since)
        if "_" in submission.id and (array := submission.id.partition("_")[0]).isdecimal():
            event.task_of = int(array)
        if self._has_rules and submission.line is not None:
            event.submission = details_of_line(submission.line)
        told = self._engine.told
        try:
            jobs = self._engine.handle(event, submission.at)
        except Refused as refusal:
            return refusal_with(refusal, told)
        if told:
            self.messages.take(submission.id, told)
        for job in jobs:
            self._by_job[job.id] = submission
            if submission.patience is not None:
                time = submission.at + submission.patience
                self._nodes.put(time, events.Cancel(job.id, job.user))
            if end := self._booked_until.get(job.spec.reservation or ""):
                ordinary = job.spec.replace(reservation=None)
                self._nodes.put(end, events.Modify(job.id, ordinary, amended=True))
        return jobs[0] if jobs[0].array_id is None else jobs

    def _handle_event(self, event: Event, now: int) -> None:
        if isinstance(event, events.Cancel):
            job = self._engine.jobs.get(event.job)
            if job is None:
                return
            if not self._by_job[job.id].abandoned and (job.state != "PENDING" or job.attempt):
                return
        elif isinstance(event, events.Modify):
            # Slurm would hold it. Its user got it run, so here too they would ask again.
            if (job := self._engine.jobs.get(event.job)) and job.state == "PENDING":
                with suppress(Refused):
                    self._engine.handle(event, now)
                    self.missed += not self._by_job[job.id].abandoned
            return
        try:
            self._engine.handle(event, now)
        except Refused as refusal:
            place = f"the history's event at time {now}"
            raise InputError(place, str(refusal), "Correct it, or the slurm.conf") from None
