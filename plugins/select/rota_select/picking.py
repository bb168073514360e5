"""Ways to choose a job's nodes from a pool."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import sub

import numpy as np

from rota.api import Floats, Ints, NodeSet
from rota_select.pool import Pool, Run
from rota_select.supply import Supply

MANY_RUNS = 64


class Pick:
    """The nodes chosen so far, starting with the required ones, and what is still missing."""

    def __init__(self, supply: Supply, pool: Pool, required: NodeSet, sparing: bool = True) -> None:
        demand = self.demand = supply.demand
        self.supply, self.pool = supply, pool
        self.sparing = sparing and not demand.whole
        """Leave work for the nodes that are still needed."""
        self.allowed: dict[int, int] = {}
        """The most CPUs that the job may use on each chosen node."""
        self.cpus = demand.cpus
        self.totals = [want.count for want in demand.totals] if demand.totals else ()
        self.needed, self.wanted, self.room = (
            demand.min_nodes,
            demand.wanted_nodes,
            demand.max_nodes,
        )
        self.required_at = [bisect_left(pool.nodes, node) for node in required] if required else ()
        for at in self.required_at:
            self.take(at)

    def take(self, at: int) -> None:
        demand, node, cpus = self.demand, self.pool.nodes[at], self.pool.offers[at]
        if cpus > demand.max_cpus:
            cpus = demand.max_cpus
        elif self.sparing:
            left = self.cpus
            if self.needed > 1:
                left -= (self.needed - 1) * demand.hardware.block[node]
            if left < cpus:
                cpus = max(left, demand.min_free_cpus)
        self.allowed[node] = cpus
        self.cpus -= cpus - cpus % demand.step
        self.needed -= 1
        self.wanted -= 1
        self.room -= 1
        if self.totals:
            spare = self.supply.spare(node)
            self.totals = list(map(sub, self.totals, spare))

    def take_from(self, positions: Iterable[int]) -> None:
        """Take nodes in turn. The last that the node count allows must hold all the rest."""
        nodes, offers = self.pool.nodes, self.pool.offers
        for at in positions:
            if self.finished():
                return
            if nodes[at] not in self.allowed and (self.room > 1 or offers[at] >= self.cpus):
                self.take(at)

    def finished(self) -> bool:
        return self.room <= 0 or (self.wanted <= 0 and self.enough())

    def enough(self) -> bool:
        return (
            self.cpus <= 0
            and self.needed <= 0 <= self.room
            and not (self.totals and max(self.totals) > 0)
        )

    def in_one_piece(self) -> bool:
        return max(self.allowed) - min(self.allowed) + 1 == len(self.allowed)

    def has_totals(self, positions: Iterable[int]) -> bool:
        """Whether some nodes have what is missing of the resources that are counted by job."""
        missing: Sequence[int] = self.totals
        for at in positions:
            if (node := self.pool.nodes[at]) not in self.allowed:
                spare = self.supply.spare(node)
                missing = list(map(sub, missing, spare))
            if max(missing) <= 0:
                return True
        return False


def best_fit(pick: Pick) -> None:
    """Take the tightest run of consecutive nodes that holds the rest, or else the largest."""
    demand, pool = pick.demand, pick.pool
    contiguous, whole_nodes = demand.shape.contiguous, demand.rules.unit == "node"
    runs = pool.runs(by_rank=not (contiguous or whole_nodes))
    if whole_nodes:
        runs = [(0, cpus, start, stop) for _, cpus, start, stop in runs]
    if contiguous:
        runs = [run for run in runs if _around(run, pick.required_at) and _holds(pick, run)]
    elif len(runs) > MANY_RUNS:
        runs = _take_largest(pick, runs)
    while runs and not pick.finished():
        run = runs[0] if len(runs) == 1 else _best(pick, runs)
        _, _, start, stop = run
        if pick.required_at and (inside := [at for at in pick.required_at if start <= at < stop]):
            pick.take_from(chain(range(inside[0], stop), range(inside[0], start - 1, -1)))
        elif pick.wanted <= 1 and not whole_nodes and (at := _tightest(pick, run)) >= 0:
            pick.take(at)
        else:
            pick.take_from(range(start, stop))
        if contiguous:
            return
        runs.remove(run)


def _around(run: Run, positions: Sequence[int]) -> bool:
    return all(run[2] <= at < run[3] for at in positions)


def _untaken(pick: Pick, run: Run) -> tuple[int, int]:
    """A run's CPUs and number of nodes, without the required ones."""
    _, cpus, start, stop = run
    inside = [at for at in pick.required_at if start <= at < stop]
    return cpus - sum(pick.pool.offers[at] for at in inside), stop - start - len(inside)


def _holds(pick: Pick, run: Run) -> bool:
    cpus, nodes = _untaken(pick, run)
    if cpus < pick.cpus or nodes < pick.needed:
        return False
    return not pick.totals or pick.has_totals(range(run[2], run[3]))


def _best(pick: Pick, runs: list[Run]) -> Run:
    """Slurm's scan: each run in turn is compared with the best so far."""
    missing, needed, plain = pick.cpus, pick.needed, not (pick.required_at or pick.totals)
    best, best_rank, best_cpus, best_holds, best_anchored = runs[0], -1, 0, False, False
    for run in runs:
        rank, cpus, start, stop = run
        if plain:
            holds, anchored = cpus >= missing and stop - start >= needed, False
        else:
            cpus, nodes = _untaken(pick, run)
            if not nodes:
                continue
            holds, anchored = _holds(pick, run), nodes < stop - start
        if rank != best_rank:
            better = rank < best_rank or best_rank < 0
        else:
            better = (cpus < best_cpus or not best_holds) if holds else cpus > best_cpus
        if better or anchored > best_anchored:
            best, best_rank, best_cpus, best_holds, best_anchored = run, rank, cpus, holds, anchored
    return best


def _take_largest(pick: Pick, runs: list[Run]) -> list[Run]:
    """While no run is large enough, take them by size without a scan for each. Return the rest."""
    longest = max(stop - start for _, _, start, stop in runs)
    most = max(cpus for _, cpus, _, _ in runs)
    if pick.wanted <= longest and pick.cpus <= most:
        return runs
    rest = []
    for run in sorted(runs, key=lambda run: (run[0], -run[1])):
        if pick.wanted > longest or pick.cpus > most:
            pick.take_from(range(run[2], run[3]))
        else:
            rest.append(run)
    rest.sort(key=lambda run: run[2])
    nodes, taken = pick.pool.nodes, pick.allowed
    return [run for run in rest if run[3] - run[2] > 1 or nodes[run[2]] not in taken]


def _tightest(pick: Pick, run: Run) -> int:
    _, _, start, stop = run
    if not pick.totals:
        return pick.pool.tightest(start, stop, pick.cpus)
    offers = pick.pool.offers
    order = sorted(range(start, stop), key=offers.__getitem__)
    return next((at for at in order if offers[at] >= pick.cpus and pick.has_totals([at])), -1)


def first_fit(pick: Pick) -> None:
    """Within a rank, take the first nodes."""
    pick.take_from(sorted(range(len(pick.pool.nodes)), key=pick.pool.ranks.__getitem__))


def least_loaded(pick: Pick) -> None:
    """Within a rank, take the nodes with the largest share of their CPUs free.

    As in Slurm, a node counts for no more than the last that the scan came to can offer, so a job
    may be spread more widely than it has to be.
    """
    pool, step = pick.pool, pick.demand.step
    ranks = np.asarray(pool.ranks)
    free = np.array([pick.supply.cpus(node) for node in pool.nodes])
    share = free / [pick.demand.hardware.cpus[node] for node in pool.nodes]
    share[list(pick.required_at)] = 0
    for rank in np.unique(ranks):
        for best, last in _scans(np.where(ranks == rank, share, 0), free):
            if pick.finished():
                return
            missing = pick.cpus
            pick.take_from([best])
            if pick.room > 0:
                pick.cpus = max(pick.cpus, missing - pool.offers[last] // step * step)


def _scans(share: Floats, free: Ints) -> Iterator[tuple[int, int]]:
    """Each scan's choice and its end: a best so far with as many CPUs free as the one before."""
    before = 0
    while share[(best := int(share.argmax()))] > 0:
        so_far = np.maximum.accumulate(share[: best + 1])
        alike = np.flatnonzero((np.diff(so_far, prepend=0) > 0) & (free[: best + 1] == before))
        best, last = (alike[0], alike[0]) if len(alike) else (best, share.nonzero()[0][-1])
        share[best], before = 0, free[best]
        yield int(best), int(last)


def largest_first(pick: Pick) -> None:
    """Take the nodes that offer most, and of equal ones the last."""
    pick.take_from(sorted(range(len(pick.pool.nodes)), key=pick.pool.offers.__getitem__)[::-1])


def most_gres_first(pick: Pick) -> None:
    """Take the nodes with the most of what is counted by job, such as `--gpus`."""
    nodes, offers = pick.pool.nodes, pick.pool.offers

    def spare_gres(at: int) -> tuple[int, ...]:
        return (*pick.supply.spare(nodes[at]), offers[at])

    pick.take_from(sorted(range(len(nodes)), key=spare_gres, reverse=True))
