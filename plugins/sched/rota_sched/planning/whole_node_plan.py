"""Slurm's kind of plan: a reservation closes whole nodes, in slots of `bf_resolution`."""

from collections import deque

from rota.api import Cycle, Job, NodeSet, Placement, Shape, Wait
from rota_sched.common import NEVER
from rota_sched.outlook import Outlook, shortest_limit
from rota_sched.planning.calendar import Calendar, Candidates
from rota_sched.planning.future import LastingFuture
from rota_sched.planning.nodes import Nodes
from rota_sched.planning.plan import NO_ROOM, RESERVED, RESERVED_FROM_ALL, NodePlan, PlanRules
from rota_sched.planning.will_run import WillRun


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
        self._now, self._resolution, self._calendar = cycle.now, resolution, Calendar(cycle)
        self._candidates, self._will_run = Candidates(cycle), WillRun(cycle, linear)
        self._not_before: dict[int, int] = {}
        """For each kind, where the search for its last job ended, and so the next begins."""
        self._chances: dict[tuple[Shape, int], int] = {}
        """By shape and duration, a time before which there is no room. Reservations only grow."""
        self._closed_from = NEVER
        """When the last reservation closes its nodes."""
        self._room = Nodes(len(cycle.free.cluster.nodes))
        """Where the job that is being tried may still start."""
        self._open, self._harmless_on = self._room.copy(), self._room.copy()
        self._harmless = self._harmless_until = 0
        """So many groups cannot be planned on those nodes before then."""
        self._unseen: deque[int] = deque()
        """For each start that the future lacks: how many groups are ahead, and so ignore it."""

    def has_room(self, job: Job, duration: int) -> bool:
        self._room.load(int(self._cycle.candidates(job, None, shortest_limit(job))))
        return self._narrow_room(job, duration)

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        end = self._now + duration
        if not self.has_room(job, duration):
            return NO_ROOM
        while groups := self._in_the_way(job, duration):
            while self._planned < groups:
                self._closed_from, position = NEVER, self._planned
                if self.waiting[position]:
                    self._plan_next(position)
                if (
                    self._closed_from < end
                    and (self._room.common(self._will_run.chosen) or job.shape.licenses)
                    and not self._narrow_room(job, duration)
                ):
                    return NO_ROOM
                if not self.waiting[position]:
                    self._planned += 1
                elif position == groups - 1 and self._closed_from >= end:
                    break  # The rest of the group is likely to be out of the way too.
        self._open.load(int(self._cycle.candidates(job, None, shortest_limit(job))))
        self._calendar.keep_open(self._open, self._now, end)
        answer = self._cycle.place(job, None, NodeSet(int(self._open)))
        if isinstance(answer, Wait):
            return RESERVED_FROM_ALL if answer.alike else RESERVED
        return answer

    def _narrow_room(self, job: Job, duration: int) -> bool:
        """To the nodes that may have room for a run from now. Gives whether they are enough."""
        future, room, now = self.future(), self._room, self._now
        if self._unseen:
            self._follow_starts()
            if job.shape.share == 1:
                self._open.load(int(self._cycle.free.open))
                room.keep(self._open)
        fit = future.fit(job)
        room.keep(fit.ready.now)
        self._calendar.keep_open(room, now, now + duration)
        return future.soonest(fit, room, now, now + 1) == now and self._licensed(job, now, duration)

    def _in_the_way(self, job: Job, duration: int) -> int:
        """How many groups there are up to the first that may be planned in a job's room, or 0."""
        waiting, first, least = self.waiting, self._planned, self.outlook.least
        if job.shape.licenses or self._timed:
            return first + 1 if first < len(waiting) else 0
        # A reservation reaches back to the start of its slot.
        end = self._now + duration + self._resolution
        if end <= self._harmless_until and self._room.within(self._harmless_on):
            first = max(first, self._harmless)
        self._harmless_on.become(self._room)
        self._harmless_until, self._harmless, harmless = end, len(waiting), set()
        for position in range(first, len(waiting)):
            if group := waiting[position]:
                run = group[0].shape, least(group[0])
                if run not in harmless and self._may_take(group[0], run, end):
                    self._harmless = position
                    return position + 1
                harmless.add(run)
        return 0

    def _may_take(self, job: Job, run: tuple[Shape, int], before: int) -> bool:
        """Whether a job may be planned on any node of the room before a time."""
        time, candidates, future = (
            self._chances.get(run, self._now),
            self._candidates,
            self.future(),
        )
        if time >= before:
            return False
        candidates.are_of(job)
        if not self._room.common(candidates.at(time)):
            return False
        return before > self._calendar.first_chance(
            future, future.fit(job), candidates, run[1], time, before, self._room
        )

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        self._open.load(int(placement.node_set))
        end = min(self._calendar.first_closed(self._open), self._licensed_until(job))
        return max(min(job.time_limit, end - self._now), least)

    def started(self, job: Job, placement: Placement) -> None:
        self._unseen.append(len(self.waiting))
        self._take_licences(job, self._now, self.outlook.end(job))

    def _follow_starts(self) -> None:
        unseen = self._unseen
        while unseen and unseen[0] <= self._planned:
            unseen.popleft()
            self.future().follow_start()

    def _is_hopeless(self, job: Job, horizon: int) -> bool:
        return self._not_before.get(job.kind, 0) > horizon

    def _reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int:
        start = self._earliest(job, duration, NEVER - 1 if exact else horizon)
        if start <= horizon:
            end = start + duration
            self._closed_from = first = start - start % self._resolution
            last = end + -end % self._resolution
            self._calendar.close(self._will_run.chosen, max(first, self._now), last)
            self._take_licences(job, start, end)
        return start

    def _earliest(self, job: Job, duration: int, horizon: int) -> int:
        """Try each stretch from one lapse of a reservation to the next.

        Past the horizon it gives up, with the time that it had reached.
        """
        calendar, candidates, will_run = self._calendar, self._candidates, self._will_run
        time = self._not_before.get(job.kind, self._now)
        if time > horizon:
            return time
        future, run = self.future(), (job.shape, duration)
        self._follow_starts()
        candidates.are_of(job)
        will_run.turn_to(job, future)
        known, start = self._chances.get(run, self._now), NEVER
        while start == NEVER and time <= horizon:
            chance = calendar.first_chance(
                future, will_run.fit, candidates, duration, max(time, known), horizon + 1, None
            )
            if time <= known and not self._timed:
                self._chances[run] = known = chance
            if chance > horizon:
                time = chance
                break
            time = calendar.last_lapse(candidates, time, chance)
            until = calendar.next_lapse(candidates, chance)
            start = self._within(job, duration, time, until)
            if start == NEVER:
                time = until
        if will_run.alike:
            self._not_before[job.kind] = time
        return time if start == NEVER else start

    def _within(self, job: Job, duration: int, time: int, until: int) -> int:
        """The will-run test knows no reservations. If it runs into one, ask again from then."""
        calendar, candidates, will_run = self._calendar, self._candidates, self._will_run
        now, nodes, chosen = self._now, self._open, will_run.chosen
        if time == now:
            # Its answer changes once a run from now would touch another slot, or a job is overdue.
            touching = calendar.next_slot(now + duration) - duration + 1
            self.stale_at = min(self.stale_at, touching, self.future().end_at(0))
        while time < until:
            if not self._licensed(job, time, duration):
                time = self._next_licence_change(job, time)
                continue
            nodes.become(candidates.at(time))
            # Slurm also counts a reservation that begins just as the run would end.
            calendar.keep_open(nodes, time, time + duration + (time > now))
            start = will_run.test(nodes, time, until, until + duration)
            if start in (time, NEVER):
                return start
            nodes.become(candidates.at(start))
            calendar.keep_open(nodes, max(start, time + duration), start + duration)
            if chosen.within(nodes) and self._licensed(job, start, duration):
                return start
            time = start
        return NEVER

    def _next_licence_change(self, job: Job, time: int) -> int:
        steps = [t for name, _ in job.shape.licenses for t in self._licence(name).times if t > time]
        return min(steps, default=NEVER)
