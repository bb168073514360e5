"""Asking the selector and the gates about a job, and checking what they answer."""

from dataclasses import replace
from itertools import chain, repeat
from math import ceil
from operator import ge, lt

import numpy as np

from rota.engine.commands import Decision
from rota.engine.queued import QueuedJob, ShapeCache
from rota.engine.reserved import usable
from rota.engine.state import State
from rota.model.arrays import Floats
from rota.model.cluster import count_gres
from rota.model.free import Free
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.verdicts import Wait

_REMEMBERED = 8
NO_NODES = NodeSet()
"""The one empty value of `withheld`, since testing for it costs far less than `bool`."""


class Placing:
    def __init__(self, state: State) -> None:
        self._state, self._availability = state, state.availability
        self._nodes, self._counted = state.cluster.nodes, state.availability.counted
        self.empty = Free(state.cluster)
        self.withheld, self._last_usable = NO_NODES, (tuple[object, ...](), self.empty)
        self.bind()

    def bind(self) -> None:
        state, assembly = self._state, self._state.assembly
        self._name, self._select = assembly.select.name, assembly.select.implementation.select
        self._monotone = state.shortcuts and bool(assembly.select.options.monotone)
        self._scorers = assembly.hooks["rota_node_score"]
        self._gates = assembly.hooks["rota_job_gate"]

    def candidates(self, job: QueuedJob, at: int, time_limit: int) -> NodeSet:
        availability, nodes = self._availability, job.job_class.cache.candidates
        if self.withheld is not NO_NODES:
            nodes -= self.withheld
        if availability.reservations or job.spec.reservation:
            return nodes & availability.open_to(job, at, at + time_limit)
        return nodes & availability.up if availability.out_of_service else nodes

    def place_now(self, job: QueuedJob) -> Placement | Wait:
        """Place a job on the real state, with no attempt if its shape is known not to fit."""
        state, free, cache = self._state, self._state.free, job.job_class.cache
        if (known := state.caches.known_no_fit(cache)) and not job.spec.reservation:
            return known
        nodes = self.candidates(job, state.now, job.time_limit)
        if cache.too_few_cpus and job.shape.cpus > free.total_cpus and nodes is cache.candidates:
            return cache.too_few_cpus
        answer = self.place(job, nodes, free)
        if type(answer) is Wait:
            if nodes is not cache.candidates and answer.category != "LICENSE":
                answer = self._unavailable(job) or answer
            # A start that takes its licences would change the reason.
            lasts = answer.alike and not (job.shape.licenses and answer.reason == "Resources")
            if lasts and self.withheld is NO_NODES and not self._availability.reservations:
                state.caches.keep_no_fit(cache, answer)
                if answer.reason == "Resources" and job.shape.share == 1:
                    cache.too_few_cpus = answer
        return answer

    def place(self, job: QueuedJob, nodes: NodeSet, free: Free) -> Placement | Wait:
        imagined = free is not self._state.free
        if self._counted:
            free = self._usable(job, free, job.time_limit).imagine()
        if not self._scorers:
            return self._place(job, nodes, free, None)
        if not (self._monotone and job.job_class.cache.monotone):
            return self._place(job, nodes, free, self.scores(job, nodes, free))
        # Scores only reorder nodes or rule some out, so a job that fits nowhere needs none.
        # But a scheduler seldom imagines a state in which the job does not fit.
        if imagined:
            scores = self.scores(job, nodes, free)
            answer = self._place(job, nodes, free, scores)
            if type(answer) is Wait and scores is not None:
                unscored = self._place(job, nodes, free, None)
                return unscored if type(unscored) is Wait else answer
            return answer
        answer = self._place(job, nodes, free, None)
        if type(answer) is Wait or (scores := self.scores(job, nodes, free)) is None:
            return answer
        return self._place(job, nodes, free, scores)

    def _usable(self, job: QueuedJob, free: Free, time_limit: int) -> Free:
        """A start asks twice: for the selector, and to check its answer."""
        key = job.job_class, time_limit, self._state.now, self._state.caches.version
        if free is not self._state.free:
            return usable(self._state, job, free, time_limit)
        if self._last_usable[0] != key:
            self._last_usable = key, usable(self._state, job, free, time_limit)
        return self._last_usable[1]

    def place_alone(self, job: QueuedJob, nodes: NodeSet) -> Placement | Wait:
        return self._place(job, nodes, self.empty, None)

    def _place(
        self, job: QueuedJob, nodes: NodeSet, free: Free, scores: Floats | Wait | None
    ) -> Placement | Wait:
        for name, count in job.shape.licenses:
            if (left := free.licenses[name]) < count:
                detail = f"it needs {count} of {name}, and {left} are free"
                return Wait("Licenses", detail, alike=self._monotone)
        if scores is not None:
            if isinstance(scores, Wait):
                return scores
            nodes -= NodeSet.where(scores == -np.inf)
        offered = free
        if free._split and (job.shape.gres or job.shape.exclusive):
            offered = free._for_one_job(job.shape.exclusive)
        try:
            for sized in job.in_each_size() if job.shape.sizes else (job,):
                answer = self._select(sized, nodes, offered, scores)
                if isinstance(answer, Placement):
                    if job.spec.reservation:
                        answer = replace(answer, reservation=job.spec.reservation)
                    last = free is self._state.free and job.job_class.cache.checked
                    same = last and last.nodes is answer.nodes and last == answer
                    answer = last if last and same else answer._copy()
                    return free._tied(answer, anew=True) if free._split else answer
        except Exception as error:
            return self._state.fail(self._name, "select", error)
        if not isinstance(answer, Wait):
            problem = f"it must return a Placement or a Wait, not {type(answer).__name__}"
            return self._state.fail(self._name, "select", problem)
        wait = answer._copy()
        wait.plugin = self._name
        wait.alike = self._monotone and scores is None and job.job_class.cache.monotone
        return wait

    def scores(self, job: QueuedJob, candidates: NodeSet, free: Free) -> Floats | Wait | None:
        nodes, state, total = self._nodes, self._state, None
        for plugin, hook, call in self._scorers:
            try:
                scores = call(job, nodes, free, candidates, state.now)
                if scores is None:
                    continue
                scores = np.array(scores, np.float64)  # a copy, since it may be kept and refilled
            except Exception as error:
                return state.fail(plugin, hook, error)
            if scores.shape != (len(nodes),):
                return state.fail(
                    plugin, hook, f"it gave {scores.size} scores for {len(nodes)} nodes"
                )
            if not scores.max() < np.inf:
                return state.fail(plugin, hook, "a score is NaN or +inf; only -inf has a meaning")
            total = scores if total is None else total + scores
        return total

    def decision(self, job: QueuedJob, time_limit: int) -> Decision:
        """What there is to choose from for a job that is about to start."""
        state = self._state
        candidates = self.candidates(job, state.now, time_limit)
        scores = self.scores(job, candidates, state.free)
        if scores is None and (own := state.assembly.select.options.scores):
            scores = np.array(own(state.free), np.float64)
        known = None if isinstance(scores, Wait) else scores
        return Decision(state.jobs[job.id], candidates, known)

    def _unavailable(self, job: QueuedJob) -> Wait | None:
        """The wait of a job that could not start even if every running job ended."""
        availability, cache, now = self._availability, job.job_class.cache, self._state.now
        up = nodes = cache.candidates & availability.up
        if availability.reservations:
            nodes &= availability.open_to(job, now, now + job.time_limit)
        key = up, nodes, job.spec.reservation, bool(availability.reservations)
        for asked, answer in cache.unavailable if self._monotone and not self._counted else ():
            if asked == key:
                return answer
        wait, idle = None, self._usable(job, self.empty, job.time_limit)
        if type(self.place_alone(job, up)) is Wait:
            down = self._nodes.hostlist(cache.candidates - up)
            detail = f"it needs nodes that are down or drained: {down}"
            wait = Wait("ReqNodeNotAvail", detail, alike=self._monotone)
        elif availability.reservations and type(self._place(job, nodes, idle, None)) is Wait:
            names = self._nodes.hostlist(up - nodes or nodes)
            wait = Wait("ReqNodeNotAvail", f"its time limit runs into a reservation of {names}")
            if job.spec.reservation:
                wait = Wait("Reservation", f"{job.spec.reservation} has too few suitable nodes")
        cache.unavailable = ((key, wait), *cache.unavailable)[:_REMEMBERED]
        return wait

    def gated_anyway(self, job: QueuedJob, offered: Placement | None) -> Wait | None:
        """What a gate says of a whole class, on a look-alike's placement that is still free."""
        cache, caches, before = job.job_class.cache, self._state.caches, job.job_class.gate
        if offered or not (before and cache.checked and self._monotone and cache.monotone):
            return None
        if cache.checked_free != (as_of := (caches.version, self.withheld)):
            if caches.known_no_fit(cache) or self._availability.reservations:
                return None
            if self.placement_problem(job, cache.checked, job.time_limit):
                return None
            cache.checked_free = as_of
        return self.gate(job, cache.checked, True)

    def gate(self, job: QueuedJob, placement: Placement, only_alike: bool = False) -> Wait | None:
        state, job_class = self._state, job.job_class
        try:
            if job_class.again and (wait := job_class.again()) and wait.alike:
                wait.plugin = self._gates[0].plugin
                return state.caches.keep_gate(job, wait, True)
        except Exception as error:
            state.fail(self._gates[0].plugin, "again", error)
        job_class.gate = job_class.again = None
        for plugin, hook, call in self._gates:
            try:
                wait = call(job, placement, state.holdings, state.now)
            except Exception as error:
                wait = state.fail(plugin, hook, error)
            if wait is None:
                continue
            if not isinstance(wait, Wait):
                wait = state.fail(plugin, hook, f"it must return a Wait or None, not {wait!r}")
            elif wait.until is not None and not wait.until > state.now:
                wait = state.fail(plugin, hook, f"until={wait.until} is not after now, {state.now}")
            if only_alike and not wait.alike:
                break
            if wait.alike and state.shortcuts and call is self._gates[0].call:
                job_class.again = wait.again
            wait = wait._copy()
            wait.plugin = plugin
            if wait.until is not None:
                state.set_timer(ceil(wait.until))
            return state.caches.keep_gate(job, wait, wait.alike and state.shortcuts)
        return None

    def placement_problem(
        self, job: QueuedJob, placement: Placement, time_limit: int
    ) -> str | None:
        """Why the engine cannot commit a placement."""
        state, cache = self._state, job.job_class.cache
        if cache.checked is not placement:
            if problem := self._shape_problem(cache, placement):
                return problem
            cache.checked, cache.checked_free = placement, None
        nodes = self.candidates(job, state.now, time_limit)
        if nodes is not cache.candidates and not placement.node_set <= nodes:
            names = self._nodes.hostlist(placement.node_set - nodes)
            return f"{names}, which are out of service, reserved or withheld"
        free = self._usable(job, state.free, time_limit) if self._counted else state.free
        for name, count in job.shape.licenses:
            if count > (left := free.licenses[name]):
                return f"{count} of the licence {name}, of which {left} are free"
        return free.shortage(placement, job.shape.share)

    def _shape_problem(self, cache: ShapeCache, placement: Placement) -> str | None:
        shape, nodes = cache.shape, placement.nodes
        size, cpus, held_cpus = len(nodes), placement.cpus, placement.held_cpus
        optional = filter(None, (held_cpus, placement.memory, placement.gres, placement.partitions))
        if {len(cpus), len(placement.tasks), *map(len, optional)} != {size}:
            return f"{size} nodes, with columns of other lengths beside them"
        if any(map(ge, nodes, nodes[1:])):
            return "nodes that are repeated or out of order"
        if not placement.node_set <= cache.candidates:
            return "nodes that are not among its candidates"
        if not shape.required <= placement.node_set:
            return (
                f"a placement without {self._nodes.hostlist(shape.required - placement.node_set)}"
            )
        if size < shape.min_nodes:
            return f"{size} nodes, though it asks for {shape.min_nodes}"
        if placement.total_cpus < shape.cpus:
            return f"{placement.total_cpus} CPUs, though it asks for {shape.cpus}"
        amounts = cpus + placement.memory + tuple(chain(*map(dict.values, placement.gres)))  # type: ignore[arg-type]
        if not all(map(isinstance, amounts, repeat(int))) or min(amounts) < 0 or min(cpus) < 1:
            return "amounts that are not whole positive Python numbers"
        if any(map(lt, held_cpus, cpus)):
            return "more CPUs than it closes to other jobs"
        if placement.gres and 0 < sum(count_gres(g, "gpu") for g in placement.gres) < shape.gpus:
            return f"fewer than the {shape.gpus} GPUs that it asks for"
        if placement.shared and shape.share == 1:
            return "shared CPUs, which OverSubscribe does not allow it"
        return None
