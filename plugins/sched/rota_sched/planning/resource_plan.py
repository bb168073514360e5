"""A plan that reserves just the resources that a job needs, and leaves its nodes open."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from operator import attrgetter

from rota.api import Cycle, Free, ImaginedFree, Job, NodeSet, Placement, Shape, Wait
from rota_sched.common import NEVER, is_pool, members, reservation_ends
from rota_sched.outlook import Outlook, shortest_limit
from rota_sched.planning.future import Fit, LastingFuture
from rota_sched.planning.nodes import Nodes
from rota_sched.planning.occupancy import Part, parts_of
from rota_sched.planning.plan import NO_ROOM, RESERVED, RESERVED_FROM_ALL, NodePlan, Plan, PlanRules
from rota_sched.planning.pool_plan import PoolPlan
from rota_sched.planning.profile import Profile
from rota_sched.planning.timeline import Timeline

_NOWHERE = Placement((), (), ())
_position = attrgetter("position")


def resource_plan(cycle: Cycle, outlook: Outlook, rules: PlanRules, future: LastingFuture) -> Plan:
    """A `ResourcePlan`, or its quick equal where that will do."""
    if any(is_pool(cycle, job) for job in cycle.queue[:1]):
        return PoolPlan(cycle, outlook, rules)
    return ResourcePlan(cycle, outlook, rules, future)


@dataclass(slots=True)
class _Search:
    """How far the search has come for jobs that find room at the same times."""

    job: Job
    duration: int
    time: int
    """None of them can start sooner. Reservations only grow."""
    on_node: list[int]
    """The same by node, once the search has begun."""
    roomy: int = 0
    """The nodes with room from `time` on, if they are known to be enough."""
    groups: deque[int] = field(default_factory=deque)
    """Where they are in `waiting`."""
    position: int = NEVER
    """The first of those."""


class ResourcePlan(NodePlan):
    """For any cluster. The selector is asked about whatever stays free for a job's whole run.

    A job is planned out of turn if it will be over before any unplanned one ahead of it can start,
    since neither then affects the other. So most of a long queue is never planned.
    """

    def __init__(
        self, cycle: Cycle, outlook: Outlook, rules: PlanRules, future: LastingFuture
    ) -> None:
        super().__init__(cycle, outlook, rules, future)
        self._shares = any(p.share > 1 for p in cycle.free.cluster.partitions.values())
        self._holds: defaultdict[int, list[tuple[int, int, Placement]]] = defaultdict(list)
        """By node, each reservation's start, end and part."""
        self._profiles: dict[int, Profile] = {}
        """Those of the nodes that have been looked at."""
        self._searches: dict[tuple[Shape, int, int, str | None], _Search] = {}
        self._sorted = 0
        """How many groups have been given to their searches."""
        self._found: tuple[Job, int, Placement] | None = None

    @cached_property
    def _cpus(self) -> Timeline:
        """The CPUs in all, which rule most times out. A job can start only at one of its steps."""
        cycle = self._cycle
        returns = [(each.end, sum(each.placement.held_cpus)) for each in self.future().ending]
        cpus = Timeline(cycle.now, cycle.free.total_cpus, returns)
        for time in reservation_ends(cycle):
            cpus.take(time, time, 0)
        return cpus

    def has_room(self, job: Job, duration: int) -> bool:
        fit, nodes = self.future().fit(job), self._cycle.candidates(job, None, shortest_limit(job))
        return bool(self._room_now(job, fit, duration, int(nodes) & int(fit.ready.now)))

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        cycle, now = self._cycle, self._cycle.now
        candidates = cycle.candidates(job, time_limit=shortest_limit(job))
        fit, end = self.future().fit(job), now + duration
        room = self._room_now(job, fit, duration, int(candidates) & int(fit.ready.now))
        while room and (search := self._in_the_way(len(self.waiting), end)):
            while ahead := self._in_the_way(search.position, search.time + search.duration):
                search = ahead
            self._plan_early(search)
            room = self._room_now(job, fit, duration, room)
        if not room:
            return NO_ROOM
        answer = self._select(job, cycle.free, candidates, room, now, end)
        if isinstance(answer, Wait):
            return RESERVED_FROM_ALL if answer.alike else RESERVED
        return answer

    def _room_now(self, job: Job, fit: Fit, duration: int, nodes: int) -> int:
        now = self._cycle.now
        if self._cpus.least(now, now + duration) < job.shape.cpus and not self._shares:
            return 0
        return self._roomy(job, fit, duration, now, members(nodes), {})

    def _roomy(
        self,
        job: Job,
        fit: Fit,
        duration: int,
        time: int,
        nodes: Iterable[int],
        on_node: list[int] | dict[int, int],
    ) -> int:
        """Those of some nodes with room for a run from a time, or none if they are too few.

        It notes in `on_node` when each has room next.
        """
        roomy, missing = 0, fit.cpus
        for node in nodes:
            start, cpus = self._profile(node).earliest(fit.need, duration, time)
            on_node[node] = start
            if start == time:
                roomy, missing = roomy | 1 << node, missing - max(cpus + fit.overdraft, 0)
        enough = missing <= 0 and roomy.bit_count() >= fit.nodes
        return roomy if enough and self._licensed(job, time, duration) else 0

    def _profile(self, node: int) -> Profile:
        if (profile := self._profiles.get(node)) is None:
            profile = self._profiles[node] = Profile.of(self.future().occupancies[node])
        return profile

    def _state_at(self, time: int, nodes: int) -> Free:
        return self.future().state_at(time, Nodes(len(self._cycle.free.cluster.nodes), nodes))

    def _search_for(self, job: Job) -> _Search:
        key = job.shape, self.outlook.least(job), shortest_limit(job), job.spec.reservation
        if (search := self._searches.get(key)) is None:
            search = self._searches[key] = _Search(job, key[1], self._cycle.now + 1, [])
        return search

    def _in_the_way(self, groups: int, end: int) -> _Search | None:
        """That of the first job in so many groups that may start before a time."""
        waiting = self.waiting
        for position in range(self._sorted, len(waiting)):
            if waiting[position]:
                search = self._search_for(waiting[position][0])
                search.groups.append(position)
                search.position = search.groups[0]
        self._sorted = len(waiting)
        maybe = [s for s in self._searches.values() if s.time < end and s.position < groups]
        for search in maybe:
            while search.groups and not waiting[search.groups[0]]:
                search.groups.popleft()
            search.position = search.groups[0] if search.groups else NEVER
        for search in sorted(maybe, key=_position):
            if search.position < groups:
                search.job = waiting[search.position][0]
                if self._advance(search, end) < end:
                    return search
        return None

    def _advance(self, search: _Search, before: int) -> int:
        """To the first time at which there may be room, or at least to `before`."""
        if search.roomy:
            return search.time
        job, duration, cycle = search.job, search.duration, self._cycle
        fit, total = self.future().fit(job), -NEVER if self._shares else job.shape.cpus
        time, nodes = max(search.time, cycle.now + 1), None
        while (time := self._cpus.earliest(total, duration, time - 1)) < before:
            on_node = search.on_node = search.on_node or list(fit.ready.at)
            if nodes is None or self._timed:
                nodes = tuple(members(int(cycle.candidates(job, time, shortest_limit(job)))))
            ready = [node for node in nodes if on_node[node] <= time]
            if roomy := self._roomy(job, fit, duration, time, ready, on_node):
                search.roomy = roomy
                break
            time += 1
            if not self._timed:
                soonest = sorted(map(on_node.__getitem__, nodes))[fit.nodes - 1 : fit.nodes]
                time = max(time, *soonest or [NEVER])
        search.time = time
        return time

    def _plan_early(self, search: _Search) -> None:
        """Plan its first job if that fits where the search stands, or else learn that it cannot."""
        answer = self._ask(search)
        if isinstance(answer, Placement):
            self._found = search.job, search.time, answer
            self._plan_next(search.position)
            self._found = None
        elif answer.alike:
            search.time, search.roomy = search.time + 1, 0
        else:
            self.plan_all(search.position + 1)

    def _ask(self, search: _Search) -> Placement | Wait:
        job, start = search.job, search.time
        candidates = self._cycle.candidates(job, start, shortest_limit(job))
        roomy = int(candidates) if job.shape.share > 1 else search.roomy
        state = self._state_at(start, roomy)
        return self._select(job, state, candidates, roomy, start, start + search.duration)

    def _reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int:
        search, before = self._search_for(job), NEVER if exact else horizon + 1
        start, answer = self._found[1:] if self._found else (search.time, RESERVED)
        search.job = job
        while isinstance(answer, Wait):
            if (start := self._advance(search, before)) >= before:
                return min(start, NEVER)
            if isinstance(answer := self._ask(search), Wait):
                if not answer.alike:  # Others of its kind may still fit here.
                    search = _Search(job, duration, start, search.on_node[:])
                search.time, search.roomy = start + 1, 0
        if start <= horizon:
            self._take(job, parts_of(answer), start, start + duration)
        return start

    def _take(self, job: Job, parts: list[Part], start: int, end: int) -> None:
        for part in parts:
            self._profile(part.node).take(start, end, part)
            self._holds[part.node].append((start, end, part.placement()))
        self._count(job, parts, start, end)

    def _count(self, job: Job, parts: list[Part], start: int, end: int) -> None:
        self._cpus.take(start, end, sum([part.cpus for part in parts]))
        self._take_licences(job, start, end)
        for search in self._searches.values():
            if search.time < end and start < search.time + search.duration:
                search.roomy = 0

    def started(self, job: Job, placement: Placement) -> None:
        holding = self.future().follow_start()
        for part in holding.parts:
            if profile := self._profiles.get(part.node):
                profile.take(self._cycle.now, holding.end, part)
        self._count(job, holding.parts, self._cycle.now, holding.end)

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        now, nodes = self._cycle.now, int(placement.node_set)
        end = min(now + job.time_limit, self._licensed_until(job))
        starts = {start for node in placement.nodes for start, _, _ in self._holds.get(node, ())}
        for time in sorted(start for start in starts if start < end):
            state = self._throughout(self._state_at(time, nodes), nodes, time, time + 1)
            if state.shortage(placement, job.shape.share):
                end = time
                break
        return min(max(end - now, least), job.time_limit)

    def _select(
        self, job: Job, state: Free, candidates: NodeSet, roomy: int, start: int, end: int
    ) -> Placement | Wait:
        """`state` is what running jobs leave at the start, at least on the `roomy` nodes."""
        if job.shape.share > 1:
            roomy = int(candidates)
        room = self._throughout(state, roomy, start, end)
        # The others stay candidates, since a policy may ask what the job could ever get.
        if others := tuple(members(int(candidates & room.open) & ~roomy)):
            cpus = tuple(map(room.cpus.__getitem__, others))
            room.take(Placement(others, cpus, cpus))
        for name, _ in job.shape.licenses:
            kept = room.licenses[name] - self._licence(name).least(start, end)
            room.take(_NOWHERE, ((name, kept),))
        return self._cycle.place(job, room, candidates)

    def _throughout(self, state: Free, nodes: int, start: int, end: int) -> ImaginedFree:
        """What stays free on some nodes, from the state that running jobs leave at a start."""
        held = [self._lows(node, start, end) for node in members(nodes) if node in self._holds]
        least = None
        for lows in zip_longest(*held, fillvalue=((), ())):
            room = state.imagine()
            for ended, reserved in lows:
                for part in ended:
                    room.release(part.placement())
                for placement in reserved:
                    room.take(placement)
            if least is not None:
                room.restrict(least)
            least = room
        return least or state.imagine()

    def _lows(
        self, node: int, start: int, end: int
    ) -> Iterator[tuple[list[Part], list[Placement]]]:
        """For each moment at which a node is fullest: what has ended, and what is reserved."""
        holds = [hold for hold in self._holds[node] if hold[0] < end and start < hold[1]]
        moments = sorted({start, *(max(hold[0], start) for hold in holds)})
        parts = self.future().occupancies[node].parts
        ends = sorted([*(part.end for part in parts), *(hold[1] for hold in holds)])
        for moment, following in zip_longest(moments, moments[1:]):
            if following is None or bisect_right(ends, moment) < bisect_right(ends, following):
                reserved = [part for since, until, part in holds if since <= moment < until]
                yield [part for part in parts if start < part.end <= moment], reserved
