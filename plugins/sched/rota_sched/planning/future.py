"""What will be free as the running jobs end. It lasts, and each start and end changes it.

It knows nothing of reservations or licences. Sets of nodes are plain integers.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from typing import NamedTuple

from rota.api import Cycle, Free, Job, NodeSet, Placement, Shape
from rota_sched.common import NEVER, members
from rota_sched.outlook import Outlook
from rota_sched.planning.profile import Need, Part, Profile, count_gpus, parts_of
from rota_sched.planning.readiness import ALREADY, Readiness

_IDLE = Need(NEVER, NEVER, NEVER)
"""Stands for a node without jobs."""


class Holding(NamedTuple):
    end: int
    """NEVER while the job is suspended."""
    placement: Placement
    parts: list[Part]


@dataclass(slots=True)
class Fit:
    """What a shape is sure to need. The selector is asked only where there is that much."""

    need: Need
    ready: Readiness
    nodes: int
    """The fewest that can hold it."""
    required: int
    cpus: int
    """Its total, if that many nodes with the need of each may still have too few, or else 0."""
    overdraft: int
    """How far below zero a job that shares CPUs may take a node's free ones."""


class Future:
    def __init__(self, cycle: Cycle, outlook: Outlook) -> None:
        self._cycle, self._outlook, self._changed = cycle, outlook, cycle.watch_allocations()
        self._empty = empty = cycle.free.imagine()
        for job in self._changed:
            empty.release(_held(job), job.shape.licenses)
        nodes = empty.cluster.nodes
        self._smallest_node, self._largest_node = int(nodes.cpus.min()), int(nodes.cpus.max())
        self.profiles = [
            Profile(cpus, [ALREADY], [cpus], [memory], [count_gpus(node.gres)])
            for node, cpus, memory in zip(nodes, empty.cpus, empty.memory, strict=True)
        ]
        """By node, with a step for the end of each of its jobs."""
        self._parts: list[list[Part]] = [[] for _ in nodes]
        """By node, what is given back at each of those steps."""
        self._imagined, self._released = empty.imagine(), [0] * len(nodes)
        """A state in which, on each node, so many of the first jobs have ended."""
        self._right_at = self._right_for = 0
        """A time, and the nodes that are known to stand as they will then."""
        self.holdings: dict[Job, Holding] = {}
        self.ends: list[int] = []
        """Those of all running jobs, in order. Beside each is its job, and the job's nodes."""
        self.ending: list[Job] = []
        self._where: list[int] = []
        self._touched: list[int] = []
        """The nodes that have changed, in turn. Each `Readiness` has seen a first part of it."""
        self._ready: dict[Need, Readiness] = {}
        self._idle: Readiness | None = None
        self._fits: dict[Shape, Fit] = {}
        self._totals: dict[tuple[int, int, int], int] = {}

    def update(self, outlook: Outlook) -> None:
        """Catch up with the engine."""
        changed, now = self._changed, self._cycle.now
        if outlook is not self._outlook or not self._cycle.shortcuts:
            self._outlook = outlook
            changed.update(dict.fromkeys(self.holdings, True))
        # A job that is overdue may end at any moment, but has not ended now.
        for job in self.ending[: bisect_right(self.ends, now)]:
            changed[job] = True
        for job in changed:
            self._follow(job)
        changed.clear()
        self._totals.clear()
        # This also forgets the shapes of jobs that are long gone.
        if len(self._touched) > 16 * len(self.profiles) + 4096 or not self._cycle.shortcuts:
            self._touched, self._ready, self._fits, self._idle = [], {}, {}, None

    def follow_start(self) -> Holding:
        """Take in the first job that has started since `update` and is not taken in yet."""
        del self._changed[job := next(iter(self._changed))]
        self._follow(job)
        self._totals.clear()
        return self.holdings[job]

    def _follow(self, job: Job) -> None:
        self._right_for = 0
        if holding := self.holdings.pop(job, None):
            self._remove(job, holding)
        if job.placement and job.end is None:
            running = job.suspended_at is None
            end = max(self._outlook.end(job), self._cycle.now + 1) if running else NEVER
            placement = _held(job)
            same = holding and holding.placement is placement
            parts = holding.parts if holding and same else parts_of(placement)
            self.holdings[job] = holding = Holding(end, placement, parts)
            self._add(job, holding)

    def _add(self, job: Job, holding: Holding) -> None:
        end, placement, parts = holding
        if end < NEVER:
            self.ends.insert(place := bisect_right(self.ends, end), end)
            self.ending.insert(place, job)
            self._where.insert(place, int(placement.node_set))
        for node, part in zip(placement.nodes, parts):  # noqa: B905
            profile = self.profiles[node]
            step = profile.split(end)
            profile.add(0, step, part, -1)
            self._parts[node].insert(step - 1, part)
            if step - 1 <= self._released[node]:
                self._released[node] += 1
            else:
                self._imagined.take(part[3])
        self._touched += placement.nodes

    def _remove(self, job: Job, holding: Holding) -> None:
        end, placement, parts = holding
        if end < NEVER:
            place = self.ending.index(job, bisect_left(self.ends, end))
            del self.ends[place], self.ending[place], self._where[place]
        for node, part in zip(placement.nodes, parts):  # noqa: B905
            profile, on_node = self.profiles[node], self._parts[node]
            step = on_node.index(part, bisect_left(profile.times, end) - 1) + 1
            profile.add(0, step, part, 1)
            del profile.times[step], profile.cpus[step], profile.memory[step], profile.gpus[step]
            del on_node[step - 1]
            if step <= self._released[node]:
                self._released[node] -= 1
            else:
                self._imagined.release(part[3])
        self._touched += placement.nodes

    def fit(self, job: Job) -> Fit:
        """It holds until the next change."""
        if (fit := self._fits.get(job.shape)) is None:
            fit = self._fits[job.shape] = self._new_fit(job)
        elif fit.ready.seen < len(self._touched):
            self._readiness(fit.need)
        return fit

    def _new_fit(self, job: Job) -> Fit:
        shape, alone = job.shape, self._cycle.placement_alone(job)
        # What it gets alone shows whether the selector hands out memory and GPUs.
        cpus, gpus = shape.min_cpus, 0
        if shape.max_nodes == len(alone.nodes) == 1 and not self._may_spread(job, alone):
            cpus = shape.cpus
            # Nodes with too few of a total still sway the selector's choice among the others.
            gpus = 0 if any(gres.per == "job" for gres in shape.gres) else shape.gpus
        if shape.tasks_per_node and not shape.tasks:
            cpus = max(cpus, shape.tasks_per_node * shape.cpus_per_task)
        memory = (shape.memory or (shape.memory_per_cpu or 0) * cpus) if alone.memory else 0
        on_each = [g.count for g in shape.gres if g.kind == "gpu" and g.per == "node"]
        gpus = max([gpus, *on_each]) if any(map(count_gpus, alone.gres)) else 0
        overdraft = (shape.share - 1) * self._largest_node
        whole = shape.exclusive and not overdraft
        need = Need(0 if whole else cpus - overdraft, memory, gpus, whole)
        nodes = max(shape.min_nodes, -(-shape.cpus // self._largest_node))
        each = max(cpus, self._smallest_node) if whole else cpus
        total = shape.cpus if shape.cpus > nodes * each else 0
        return Fit(need, self._readiness(need), nodes, int(shape.required), total, overdraft)

    def _may_spread(self, job: Job, alone: Placement) -> bool:
        """A selector of whole nodes may take a node count as a minimum, and give several small."""
        sizes = self._empty.cluster.nodes.cpus
        if job.shape.cpus <= self._smallest_node or alone.held_cpus[0] < sizes[alone.nodes[0]]:
            return False
        small = self._cycle.candidates(job) & NodeSet.where(sizes < job.shape.cpus)
        return isinstance(self._cycle.place(job, self._empty, small), Placement)

    def _readiness(self, need: Need) -> Readiness:
        profiles, touched = self.profiles, self._touched
        if (ready := self._ready.get(need)) is None:
            ready = self._ready[need] = Readiness(
                (lambda node: profiles[node].times[-1])
                if need is _IDLE
                else (lambda node: profiles[node].ready(need)),
                len(profiles),
            )
        elif ready.seen < len(touched):
            ready.update(set(touched[ready.seen :]))
        ready.seen = len(touched)
        return ready

    def busy_at(self, time: int, nodes: int) -> int:
        """Those of some nodes that still have jobs then."""
        if (idle := self._idle) is None or idle.seen < len(self._touched):
            idle = self._idle = self._readiness(_IDLE)
        return nodes ^ nodes & idle.by(time)

    def fits_now(self, job: Job, nodes: int) -> bool:
        """Whether some nodes seem to have room now for a job that needs no licences."""
        fit, cycle = self.fit(job), self._cycle
        if self._changed:  # Jobs have started that it does not know of.
            nodes &= int(cycle.free.open)
        if (nodes := nodes & fit.ready.now).bit_count() < fit.nodes or job.shape.licenses:
            return False
        return self.soonest(fit, nodes, cycle.now, cycle.now + 1) == cycle.now

    def soonest(self, fit: Fit, nodes: int, time: int, before: int) -> int:
        """From a time on, when some nodes may first have room for a shape, or else `before`."""
        if required := fit.required:
            if nodes & required != required:
                return before
            time = max(time, *map(fit.ready.at.__getitem__, NodeSet(required)))
        if time >= before:
            return before
        time = fit.ready.soonest(nodes, fit.nodes, time, before)
        return self._have_cpus(fit, nodes, time, before) if fit.cpus and time < before else time

    def _have_cpus(self, fit: Fit, nodes: int, time: int, before: int) -> int:
        if (missing := fit.cpus - self._cpus_at(time, nodes, fit)) <= 0:
            return time
        ends, where = self.ends, self._where
        for place in range(bisect_right(ends, time), bisect_left(ends, before)):
            if where[place] & nodes:
                placement = self.holdings[self.ending[place]].placement
                for node, cpus in zip(placement.nodes, placement.held_cpus):  # noqa: B905
                    missing -= cpus * (nodes >> node & 1)
                if missing <= 0:
                    return ends[place]
        return before

    def _cpus_at(self, time: int, nodes: int, fit: Fit) -> int:
        """What some nodes have free then, or any figure that is enough for a fit."""
        if (total := self._totals.get(key := (time, nodes, fit.overdraft))) is not None:
            return total
        total, overdraft, enough, profiles = 0, fit.overdraft, fit.cpus, self.profiles
        if self._smallest_node == self._largest_node:
            busy = self.busy_at(time, nodes)
            total, nodes = (nodes ^ busy).bit_count() * self._largest_node, busy
        for node in members(nodes):
            if total >= enough:
                return total
            profile = profiles[node]
            if (free := profile.cpus[bisect_right(profile.times, time) - 1] + overdraft) > 0:
                total += free if free < profile.size else profile.size
        self._totals[key] = total
        return total

    def first_end(self, nodes: int, after: int) -> int:
        """Of a job on these nodes, or NEVER."""
        first = NEVER
        if self._are_few(nodes):
            for node in members(nodes):
                times = self.profiles[node].times
                if (step := bisect_right(times, after)) < len(times) and times[step] < first:
                    first = times[step]
            return first
        where = self._where
        for place in range(bisect_right(self.ends, after), len(where)):
            if where[place] & nodes:
                return self.ends[place]
        return first

    def last_end(self, nodes: int, until: int) -> int:
        """Of a job on these nodes, or ALREADY."""
        last = ALREADY
        if self._are_few(nodes):
            for node in members(nodes):
                times = self.profiles[node].times
                if (time := times[bisect_right(times, until) - 1]) > last:
                    last = time
            return last
        where = self._where
        for place in range(bisect_right(self.ends, until) - 1, -1, -1):
            if where[place] & nodes:
                return self.ends[place]
        return last

    def _are_few(self, nodes: int) -> bool:
        """Whether asking each is quicker than looking through all ends for one of theirs."""
        return 4 * nodes.bit_count() ** 2 <= len(self.profiles)

    def ending_on(self, node: int, after: int, until: int) -> list[Part]:
        times = self.profiles[node].times
        return self._parts[node][bisect_right(times, after) - 1 : bisect_right(times, until) - 1]

    def state_at(self, time: int, nodes: int) -> Free:
        """The free resources at a time, until the next call. Only those of `nodes` are right."""
        if not self.busy_at(time, nodes):
            return self._empty
        state, released = self._imagined, self._released
        right = self._right_for if self._right_at == time else 0
        self._right_at, self._right_for = time, nodes | right
        # One question is much like the last, so few jobs change sides.
        for node in members(nodes ^ nodes & right):
            ended = bisect_right(self.profiles[node].times, time) - 1
            if ended != (before := released[node]):
                released[node], parts = ended, self._parts[node]
                for part in parts[before:ended]:
                    state.release(part[3])
                for part in parts[ended:before]:
                    state.take(part[3])
        return state


def _held(job: Job) -> Placement:
    """Its placement, less the CPUs that it lends while it is suspended."""
    placement = job.placement
    assert placement is not None
    return replace(placement, held_cpus=(0,) * len(placement.nodes)) if job.lent_cpus else placement


class LastingFuture:
    """A scheduler's one `Future`, which costs nothing until a plan asks for it."""

    _future: Future | None = None

    def __call__(self, cycle: Cycle, outlook: Outlook) -> Future:
        future = self._future = self._future or Future(cycle, outlook)
        future.update(outlook)
        return future
