"""Slurm's kind of plan: a reservation closes whole nodes, in slots of `bf_resolution`.

Sets of nodes are plain integers here, since the search does little else than combine them.
"""

from bisect import bisect_left
from collections import deque
from typing import NamedTuple

from rota.api import Cycle, Job, NodeSet, Placement, Shape, Wait
from rota_sched.common import NEVER
from rota_sched.outlook import Outlook, shortest_limit
from rota_sched.planning.calendar import Calendar, Candidates
from rota_sched.planning.future import LastingFuture
from rota_sched.planning.plan import NO_ROOM, RESERVED, RESERVED_FROM_ALL, NodePlan, PlanRules
from rota_sched.planning.will_run import WillRun


class _Search(NamedTuple):
    will_run: WillRun
    until: int
    """The end of the stretch."""


class WholeNodePlan(NodePlan):
    def __init__(
        self,
        cycle: Cycle,
        outlook: Outlook,
        rules: PlanRules,
        future: LastingFuture,
        resolution: int,
        linear: int,
    ) -> None:
        super().__init__(cycle, outlook, rules, future)
        self._resolution, self._linear, self._calendar = resolution, linear, Calendar(cycle)
        self._not_before: dict[int, int] = {}
        """For each kind, where the search for its last job ended, and so the next begins."""
        self._chances: dict[tuple[Shape, int], int] = {}
        """By shape and duration, a time before which there is no room. Reservations only grow."""
        self._last_closed = 0, NEVER
        """The nodes of the last reservation, and from when it closes them."""
        self._search: _Search | None = None
        """Where the last reservation was found, for a like job to go on from."""
        self._harmless = 0, 0, 0
        """Some nodes, a time, and how many groups cannot be planned on those before then."""
        self._unseen: deque[int] = deque()
        """For each start that `_future` lacks: how many groups are ahead, and so ignore it."""

    def has_room(self, job: Job, duration: int) -> bool:
        candidates = self._cycle.candidates(job, time_limit=shortest_limit(job))
        return bool(self._room(job, duration, int(candidates)))

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        cycle, waiting, end = self._cycle, self.waiting, self._cycle.now + duration
        candidates = int(cycle.candidates(job, time_limit=shortest_limit(job)))
        room = self._room(job, duration, candidates)
        while room and (groups := self._in_the_way(job, duration, room)):
            while room and self._planned < groups:
                self._last_closed = 0, NEVER
                if waiting[position := self._planned]:
                    self._plan_next(position)
                nodes, since = self._last_closed
                if since < end and (nodes & room or job.shape.licenses):
                    room = self._room(job, duration, room)
                if not waiting[position]:
                    self._planned += 1
                elif position == groups - 1 and since >= end:
                    break  # The rest of the group is likely to be out of the way too.
        if not room:
            return NO_ROOM
        nodes = candidates & self._calendar.open_between(cycle.now, end)
        answer = cycle.place(job, None, NodeSet(nodes))
        if isinstance(answer, Wait):
            return RESERVED_FROM_ALL if answer.alike else RESERVED
        return answer

    def _room(self, job: Job, duration: int, nodes: int) -> int:
        """Those of some nodes that may have room for a run from now, or none if too few do."""
        cycle, future, now = self._cycle, self._future, self._cycle.now
        if self._unseen:
            self._follow_starts()
            if job.shape.share == 1:
                nodes &= int(cycle.free.open)
        fit = future.fit(job)
        if nodes := nodes & fit.ready.now:
            nodes &= self._calendar.open_between(now, now + duration)
        if nodes.bit_count() < fit.nodes or not self._licensed(job, now, duration):
            return 0
        return 0 if fit.cpus and future.soonest(fit, nodes, now, now + 1) > now else nodes

    def _in_the_way(self, job: Job, duration: int, room: int) -> int:
        """How many groups there are up to the first that may be planned in a job's room, or 0."""
        waiting, first, least = self.waiting, self._planned, self.outlook.least
        if job.shape.licenses or self._timed:
            return first + 1 if first < len(waiting) else 0
        # A reservation reaches back to the start of its slot.
        end = self._cycle.now + duration + self._resolution
        nodes, before, groups = self._harmless
        if room & nodes == room and end <= before:
            first = max(first, groups)
        found, harmless, chances = 0, set(), self._chances
        for position in range(first, len(waiting)):
            if group := waiting[position]:
                run = group[0].shape, least(group[0])
                if run not in harmless and chances.get(run, 0) < end:
                    if self._may_take(group[0], run, room, end):
                        found = position + 1
                        break
                    harmless.add(run)
        self._harmless = room, end, found - 1 if found else len(waiting)
        return found

    def _may_take(self, job: Job, run: tuple[Shape, int], nodes: int, before: int) -> bool:
        """Whether a job may be planned on any of these nodes before a time."""
        candidates = int(self._cycle.candidates(job))
        if not (nodes := nodes & candidates):
            return False
        future, time = self._future, self._chances.get(run, self._cycle.now)
        fit, chance = future.fit(job), self._calendar.first_chance
        if (time := max(time, fit.ready.first_of(nodes))) >= before:
            return False
        return chance(future, fit, candidates, run[1], time, before, nodes) < before

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        end = min(self._calendar.first_closed(int(placement.node_set)), self._licensed_until(job))
        return max(min(job.time_limit, end - self._cycle.now), least)

    def started(self, job: Job, placement: Placement) -> None:
        self._unseen.append(len(self.waiting))
        self._take_licences(job, self._cycle.now, self.outlook.end(job))

    def _follow_starts(self) -> None:
        unseen = self._unseen
        while unseen and unseen[0] <= self._planned:
            unseen.popleft()
            self._future.follow_start()
            self._search = None

    def _is_hopeless(self, job: Job, horizon: int) -> bool:
        return self._not_before.get(job.kind, 0) > horizon

    def _reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int | None:
        start, nodes = self._earliest(job, duration, NEVER - 1 if exact else horizon)
        if start >= NEVER:
            return None
        if nodes and start <= horizon:
            end = start + duration
            first, last = start - start % self._resolution, end + -end % self._resolution
            self._calendar.close(nodes, max(first, self._cycle.now), last)
            self._last_closed = nodes, first
            if self._search and last < self._search.until:  # It lapses within the stretch.
                self._search = None
            if job.shape.licenses:
                self._take_licences(job, start, end)
        return start

    def _earliest(self, job: Job, duration: int, horizon: int) -> tuple[int, int]:
        """Try each stretch from one lapse of a reservation to the next. Gives a start and nodes.

        Past the horizon it gives up, with the time that it had reached.
        """
        cycle, calendar, future = self._cycle, self._calendar, self._future
        time = self._not_before.get(job.kind, cycle.now)
        if time > horizon:
            return time, 0
        if self._unseen:
            self._follow_starts()
        candidates, run = self._candidates(job), (job.shape, duration)
        known, found = self._chances.get(run, cycle.now), None
        search, self._search = self._search, None
        if search and search.will_run.job.kind == job.kind:
            will_run, until = search
            will_run.job = job
            if not (found := self._within(will_run, candidates, duration, time, until)):
                time = until
        else:
            will_run = WillRun(cycle, future, job, self._linear)
        while not found and time <= horizon:
            chance = calendar.first_chance(
                future, will_run.fit, candidates, duration, max(time, known), horizon + 1
            )
            if time <= known and not self._timed:
                self._chances[run] = known = chance
            if chance > horizon:
                time = chance
                break
            time, until = calendar.stretch(candidates, time, chance)
            if not (found := self._within(will_run, candidates, duration, time, until)):
                time = until
        if will_run.alike:
            self._not_before[job.kind] = time
            # Under advance reservations, the next job may have other nodes and another stretch.
            if found and found[0] <= horizon and cycle.shortcuts and not self._timed:
                self._search = _Search(will_run, until)
        return found or (time, 0)

    def _candidates(self, job: Job) -> Candidates:
        if self._timed:
            return lambda start: int(self._cycle.candidates(job, start, shortest_limit(job)))
        return int(self._cycle.candidates(job))

    def _within(
        self, will_run: WillRun, nodes: Candidates, duration: int, time: int, until: int
    ) -> tuple[int, int] | None:
        """The will-run test knows no reservations. If it runs into one, ask again from then."""
        job, now, calendar = will_run.job, self._cycle.now, self._calendar
        if time == now:
            # Its answer changes once a run from now would touch another slot, or a job is overdue.
            touched = calendar.times[bisect_left(calendar.times, now + duration)]
            self.stale_at = min(self.stale_at, touched - duration + 1, *self._future.ends[:1])
        while time < until:
            if job.shape.licenses and not self._licensed(job, time, duration):
                time = self._next_licence_change(job, time)
                continue
            # Slurm also counts a reservation that begins just as the run would end.
            among = nodes(time) if callable(nodes) else nodes
            among &= calendar.open_between(time, time + duration + (time > now))
            if not (found := will_run.test(among, time, until, until + duration)):
                break
            start, chosen = found
            if start == time or (
                calendar.staying_open(chosen, max(start, time + duration), start + duration)
                == chosen
                and not (callable(nodes) and chosen & ~nodes(start))
                and self._licensed(job, start, duration)
            ):
                return found
            time = start
        return None

    def _next_licence_change(self, job: Job, time: int) -> int:
        steps = (t for name, _ in job.shape.licenses for t in self._licence(name).times)
        return min((step for step in steps if step > time), default=NEVER)
