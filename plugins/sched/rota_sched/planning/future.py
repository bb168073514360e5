"""What will be free as the running jobs end. It lasts, and each start and end changes it.

It knows nothing of reservations or licences.
"""

from array import array
from dataclasses import replace

from rota.api import Cycle, Free, Job, NodeSet, Placement, Shape
from rota_sched.common import ALREADY, NEVER
from rota_sched.outlook import Outlook
from rota_sched.planning.needs import Least, Need, Needs, count_gpus
from rota_sched.planning.nodes import Nodes
from rota_sched.planning.occupancy import Occupancy, parts_of
from rota_sched.planning.readiness import Readiness


class Holding:
    def __init__(self, job: Job, placement: Placement) -> None:
        self.job, self.placement, self.parts = job, placement, parts_of(placement)
        self.end = NEVER
        """NEVER while the job is suspended."""
        self._only = placement.nodes[0] if len(self.parts) == 1 else -1

    def is_on(self, nodes: Nodes) -> bool:
        if self._only >= 0:
            return nodes.has(self._only)
        for part in self.parts:  # noqa: SIM110 (compiled, it may hold no generator)
            if nodes.has(part.node):
                return True
        return False

    def cpus_on(self, nodes: Nodes) -> int:
        cpus = 0
        for part in self.parts:
            cpus += part.cpus * nodes.has(part.node)
        return cpus


class Fit:
    """A shape's `Least`, and when nodes are ready for it."""

    def __init__(self, least: Least, ready: Readiness) -> None:
        self.need, self.nodes, self.required, self.cpus, self.overdraft = least
        self.ready = ready


class Future:
    def __init__(self, cycle: Cycle, outlook: Outlook) -> None:
        self._cycle, self._outlook, self._changed = cycle, outlook, cycle.watch_allocations()
        self._empty = empty = cycle.free.imagine()
        for job in self._changed:
            empty.release(_held(job), job.shape.licenses)
        nodes, self._needs = empty.cluster.nodes, Needs(cycle, empty)
        self.occupancies = [
            Occupancy(cpus, memory, count_gpus(node.gres))
            for node, cpus, memory in zip(nodes, empty.cpus, empty.memory, strict=True)
        ]
        self._imagined = empty.imagine()
        """A state in which each node stands as at the time that it was last asked about."""
        self._holdings: dict[Job, Holding] = {}
        self.ending: list[Holding] = []
        """Those of all running jobs, in the order of their ends."""
        self._version = self._forgot_at = 0
        self._changed_at = array("q", [0]) * len(nodes)
        """By node, the version at which it last changed."""
        self._ready: dict[Need, Readiness] = {}
        self._fits: dict[Shape, Fit] = {}
        self._scratch = Nodes(len(nodes))

    def update(self, outlook: Outlook) -> None:
        """Catch up with the engine."""
        changed, shortcuts = self._changed, self._cycle.shortcuts
        if outlook is not self._outlook or not shortcuts:
            self._outlook = outlook
            changed.update(dict.fromkeys(self._holdings, True))
        # A job that is overdue may end at any moment, but has not ended now.
        for place in range(self.ended_by(self._cycle.now)):
            changed[self.ending[place].job] = True
        for job in changed:
            self._follow(job)
        changed.clear()
        # The shapes of jobs that are long gone must not pile up.
        if self._version - self._forgot_at > 16 * len(self.occupancies) + 4096 or not shortcuts:
            self._forgot_at, self._ready, self._fits = self._version, {}, {}

    def follow_start(self) -> Holding:
        """Take in the first job that has started since `update` and is not taken in yet."""
        job = next(iter(self._changed))
        del self._changed[job]
        self._follow(job)
        return self._holdings[job]

    def _follow(self, job: Job) -> None:
        self._version += 1
        placement = _held(job) if job.placement and job.end is None else None
        holding = self._holdings.get(job)
        if holding is not None:
            self._remove(holding, holding.placement is not placement)
        if placement is not None:
            if holding is None or holding.placement is not placement:
                holding = self._holdings[job] = Holding(job, placement)
            running = job.suspended_at is None
            holding.end = max(self._outlook.end(job), self._cycle.now + 1) if running else NEVER
            self._add(holding)

    def _add(self, holding: Holding) -> None:
        if holding.end < NEVER:
            self.ending.insert(self.ended_by(holding.end), holding)
        for part in holding.parts:
            part.end = holding.end
            self._on(part.node).add(part)
            self._changed_at[part.node] = self._version

    def _remove(self, holding: Holding, for_good: bool) -> None:
        if holding.end < NEVER:
            place = self.ended_by(holding.end - 1)
            while self.ending[place] is not holding:
                place += 1
            del self.ending[place]
        for part in holding.parts:
            self._on(part.node).remove(part)
            self._changed_at[part.node] = self._version
            if for_good and part.shown:
                self._imagined.release(part.placement())
        if for_good:
            del self._holdings[holding.job]

    def _on(self, node: int) -> Occupancy:
        return self.occupancies[node]

    def fit(self, job: Job) -> Fit:
        """It holds until the next change."""
        fit = self._fits.get(job.shape)
        if fit is None:
            fit = self._fits[job.shape] = self._new_fit(job)
        fit.ready.catch_up(self._changed_at, self._version)
        return fit

    def _new_fit(self, job: Job) -> Fit:
        least = self._needs.of(job)
        if least.need not in self._ready:
            self._ready[least.need] = Readiness(least.need, self.occupancies, self._version)
        return Fit(least, self._ready[least.need])

    def fits_now(self, job: Job, candidates: NodeSet) -> bool:
        """Whether some nodes seem to have room now for a job that needs no licences."""
        fit, nodes, now = self.fit(job), self._scratch, self._cycle.now
        if self._changed:  # Jobs have started that it does not know of.
            candidates &= self._cycle.free.open
        nodes.load(int(candidates))
        nodes.keep(fit.ready.now)
        return not job.shape.licenses and self.soonest(fit, nodes, now, now + 1) == now

    def soonest(self, fit: Fit, nodes: Nodes, time: int, before: int) -> int:
        """From a time on, when some nodes may first have room for a shape, or else `before`."""
        for node in fit.required:
            time = max(time, fit.ready.at[node] if nodes.has(node) else before)
        if time >= before:
            return before
        time = fit.ready.soonest(nodes, fit.nodes, time, before)
        return self._have_cpus(fit, nodes, time, before) if fit.cpus and time < before else time

    def _have_cpus(self, fit: Fit, nodes: Nodes, time: int, before: int) -> int:
        missing, node = fit.cpus, nodes.after(-1)
        while missing > 0 and node >= 0:
            occupancy = self._on(node)
            missing -= min(max(occupancy.cpus_at(time) + fit.overdraft, 0), occupancy.size)
            node = nodes.after(node)
        place = self.ended_by(time)
        while missing > 0:
            time = self.end_at(place)
            if time >= before:
                return before
            missing -= self._ending(place).cpus_on(nodes)
            place += 1
        return time

    def _ending(self, place: int) -> Holding:
        return self.ending[place]

    def end_at(self, place: int) -> int:
        """That of the job at a place in `ending`, or NEVER past the last."""
        return self._ending(place).end if place < len(self.ending) else NEVER

    def ended_by(self, time: int) -> int:
        """How many jobs will have ended."""
        low, high = 0, len(self.ending)
        while low < high:
            middle = (low + high) >> 1
            if self._ending(middle).end <= time:
                low = middle + 1
            else:
                high = middle
        return low

    def first_end(self, nodes: Nodes, after: int, until: int) -> int:
        """Of a job on these nodes, between two times. NEVER if there is none."""
        for place in range(self.ended_by(after), len(self.ending)):
            holding = self._ending(place)
            if holding.end > until:
                break
            if holding.is_on(nodes):
                return holding.end
        return NEVER

    def last_end(self, nodes: Nodes, since: int, until: int) -> int:
        """Of a job on these nodes, between two times. The first of them if there is none."""
        for place in range(self.ended_by(until) - 1, -1, -1):
            holding = self._ending(place)
            if holding.end <= since:
                break
            if holding.is_on(nodes):
                return holding.end
        return since

    def settled_from(self, nodes: Nodes, time: int) -> int:
        """From when some nodes stand as they will at a time. For a few, it beats `last_end`."""
        since, node = ALREADY, nodes.after(-1)
        while node >= 0:
            since, node = max(since, self._on(node).last_end(time)), nodes.after(node)
        return since

    def state_at(self, time: int, nodes: Nodes) -> Free:
        """The free resources at a time, until the next call. Only those of `nodes` are right."""
        node = nodes.after(-1)
        while node >= 0 and self._on(node).idle_from <= time:
            node = nodes.after(node)
        if node < 0:
            return self._empty
        node = nodes.after(-1)
        while node >= 0:
            self._on(node).show(time, self._imagined)
            node = nodes.after(node)
        return self._imagined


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
