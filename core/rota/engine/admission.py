"""From a request to jobs: defaults, and what can never run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from rota.engine.assembled import Hook
from rota.engine.placing import Placing
from rota.engine.queued import JobClass, QueuedJob, ShapeCache, fields_of
from rota.engine.state import State
from rota.errors import Refused
from rota.model.cluster import UNLIMITED, Partition
from rota.model.columns import Names
from rota.model.job import Occasion
from rota.model.matching import constraints, refusal
from rota.model.nodeset import NodeSet
from rota.model.request import JobSpec
from rota.model.shape import Shape, shape_key, shape_of
from rota.model.verdicts import Reject, Wait

MAX_PARTITIONS = 64
SHAPES_AT_ONCE = 100
"""How many shapes a controller's new plugins are asked about before commands get a turn."""
_INVALID_PARTITION = "Invalid partition name specified"


class Admission:
    def __init__(self, state: State, placing: Placing) -> None:
        self._state, self._placing = state, placing
        self._resolved: dict[int, tuple[JobSpec, list[JobClass]]] = {}
        # A replay keeps its requests anyway, and a controller must not grow.
        self._remembered = 65536 if state.assembly.site.mode.keep_history else 4096
        self._shapes: WeakValueDictionary[Any, ShapeCache] = WeakValueDictionary()
        self._classes: WeakValueDictionary[Any, JobClass] = WeakValueDictionary()
        self._shape_codes, self._class_codes = count(), count()
        self.unchecked: dict[ShapeCache, QueuedJob | None] = {}
        """Shapes, each with a sample job, that queue as if they could run until plugins have been
        asked. No pass may be made while there are any."""
        self.postponing = False
        """Whether new shapes past the first few go there."""

    def renumber(self) -> None:
        """Give each class and job its row in the assembly's account tree."""
        state, accounts = self._state, self._state.assembly.site.accounts
        self._resolved.clear()
        classes = dict(self._classes)
        for (_, user, *_), job_class in classes.items():
            job_class.again = None
            job_class.association = accounts.row(
                job_class.account, user, job_class.cache.shape.partition.name
            )
        for job in (*state.allocations.running, *state.allocations.suspended.values()):
            job.association = accounts.row(job.account, job.user, job.partition)
        for row in state.queue.rows:
            row.association = row.job_class.association
        state.queue.renumber(accounts, classes.values())
        state.holdings._regroup(accounts)

    def revalidate_shapes(self) -> None:
        """New filters and selectors are asked about a shape before they meet it in a pass."""
        queued = {row.job_class.cache: row for row in self._state.queue.rows}
        self._shapes = WeakValueDictionary(
            {k: cache for k, cache in self._shapes.items() if cache in queued}
        )
        # What the last assembly had yet to be asked would otherwise pile up, user after new user.
        for cache in [c for c, sample in self.unchecked.items() if sample and c not in queued]:
            del self.unchecked[cache]
        for cache, job in queued.items():
            if cache.validated:
                self.unchecked[self._shape_cache(cache.shape)] = job.copy()

    def check_shapes(self, most: int | None = None) -> list[QueuedJob]:
        """Ask about some of the `unchecked`, and give the jobs that have to be admitted anew."""
        unfit = set()
        for _ in range(min(most or len(self.unchecked), len(self.unchecked))):
            cache, sample = self.unchecked.popitem()
            self._filter(cache)
            if sample:
                self._validate_shape(sample, cache)
            if cache.verdict:
                unfit.add(cache)
        rows = self._state.queue.rows if unfit else ()
        ids = {row.id for row in rows if row.job_class.cache in unfit}
        return [self._state.jobs[number] for number in sorted(ids)]

    def classes(self, spec: JobSpec, accepted: bool = False) -> list[JobClass]:
        """A request's class in each partition and QOS. Once `accepted`, it needs no policy on."""
        if known := self._resolved.get(id(spec)):
            return known[1]
        if not accepted:
            self._check_idle_fields(spec)
        partitions, accounts = self._partitions(spec), self._state.assembly.site.accounts
        each = accounts.qos_named(spec.qos) if spec.qos else (None,)
        if len(partitions) * len(each) > MAX_PARTITIONS:
            detail = f"at most {MAX_PARTITIONS} pairs of a partition and a QOS may be named"
            raise Refused("Invalid qos specification", detail)
        classes = [self._job_class(spec, where, qos) for where in partitions for qos in each]
        if len(self._resolved) >= self._remembered:
            self._resolved.clear()
        # Holding the request keeps its id from being reused.
        self._resolved[id(spec)] = (spec, classes)
        return classes

    def forget_failures(self) -> None:
        """Have the filters and the selector asked again about the shapes on which one failed."""
        for shape, cache in list(self._shapes.items()):
            if isinstance(cache.verdict, Wait) and cache.verdict.reason == "PluginFailure":
                del self._shapes[shape]
                self._resolved.clear()

    def _check_idle_fields(self, spec: JobSpec) -> None:
        for field, policies in self._state.assembly.idle_fields.items():
            if getattr(spec, field):
                option, needed = f"--{field.replace('_', '-')}", "a policy that carries it out"
                if policies:
                    needed = f"the {' or '.join(policies)} policy"
                detail = f"{option} needs {needed}: add it to Policies=, or drop the option"
                raise Refused("Requested operation is presently disabled", detail)

    def new_job(
        self, job_id: int, spec: JobSpec, classes: list[JobClass], sequence: int
    ) -> QueuedJob:
        job_class = classes[0]
        job = QueuedJob(
            job_id, spec, spec.user, job_class.account, job_class.qos, job_class.association,
            job_class.cache.shape, job_class.time_limit, job_class.code, self._state.now, sequence,
        )  # fmt: skip
        job.job_class, job.ordinal, job.estimate = job_class, sequence << 30, job.time_limit
        if len(classes) > 1:
            self.set_request(job, spec, classes)
        return job

    def set_request(self, job: QueuedJob, spec: JobSpec, classes: list[JobClass]) -> None:
        """Give a pending job a request, and a row for each further partition."""
        if self.unchecked.get(job.job_class.cache) is job:
            self.unchecked[job.job_class.cache] = job.copy()  # A sample must keep its shape.
        job.spec, job.others = spec, ()
        self._state.caches.forget_gate(job)
        job.ordinal -= job.ordinal % MAX_PARTITIONS
        rows = [job, *(replace(job, ordinal=job.ordinal + n) for n in range(1, len(classes)))]
        for row, job_class in zip(rows, classes, strict=True):
            set_class(row, job_class)
        job.others = tuple(rows[1:])

    def validate(self, job: QueuedJob, occasion: Occasion = "submit") -> None:
        """Mark the rows that can never run. If all are rejected, refuse, unless on review."""
        rejection, open_somewhere = None, False
        for row in (job, *job.others) if job.others else (job,):
            verdict = self._verdict(row, occasion)
            if isinstance(verdict, Reject):
                rejection = rejection or verdict
                detail = str(Refused(verdict.message, verdict.detail))
                verdict = Wait("BadConstraints", detail, never=True)
            else:
                open_somewhere = True
            row.never_runnable = verdict
        if rejection:
            # As in Slurm, the last partition tried decides, and one that is down checks no nodes.
            last = min(reversed((job, *job.others)), key=lambda r: r.shape.partition.priority_tier)
            unfit = rejection is job.job_class.cache.verdict
            open_somewhere |= unfit and last.shape.partition.state == "DOWN"
            if not (open_somewhere or occasion == "review"):
                raise Refused(rejection.message, rejection.detail)

    def unconfigured_class(self, spec: JobSpec, partition: str) -> JobClass:
        """A class for an accepted job whose partition, nodes or GRES are no longer configured."""
        bare = JobSpec(user=spec.user, type=spec.type, account=spec.account, qos=spec.qos)
        nowhere = Partition(name=partition, nodes=NodeSet())
        home = self._state.cluster.partitions.get(partition, nowhere)
        return self._job_class(bare.replace(time_limit=spec.time_limit), home, spec.qos)

    def mark_unconfigured(self, job: QueuedJob, refusal: Refused) -> None:
        """Keep such a job waiting, since a later configuration may suit it again."""
        self.set_request(job, job.spec, [self.unconfigured_class(job.spec, job.partition)])
        job.never_runnable = Wait("PartitionConfig", str(refusal), never=True)

    def _verdict(self, job: QueuedJob, occasion: Occasion) -> Reject | Wait | None:
        cache, state = job.job_class.cache, self._state
        if self.postponing and cache in self.unchecked:
            self.unchecked[cache] = self.unchecked[cache] or job
        elif not cache.validated:
            self._validate_shape(job, cache)
        wait = None
        told: list[str] = []
        for plugin, hook, call in state.assembly.hooks["rota_job_admit"]:
            try:
                answer = call(job, state.holdings, state.now, occasion, told.append)
            except Exception as error:
                answer = state.fail(plugin, hook, error)
            if told and occasion != "review":  # It is judged in each of its partitions.
                state.told += [text for text in map(str, told) if text not in state.told]
            if answer is None:
                continue
            if isinstance(answer, Reject):
                return cache.verdict if isinstance(cache.verdict, Reject) else answer
            if not isinstance(answer, Wait):
                answer = state.fail(plugin, hook, "it must return a Reject, a Wait or None")
            elif answer.until is not None and not answer.until > state.now:
                answer = state.fail(plugin, hook, f"until={answer.until} is not after now")
            wait = wait or replace(answer, plugin=plugin, never=answer.until is None)
        return cache.verdict if wait is None or isinstance(cache.verdict, Reject) else wait

    def _validate_shape(self, job: QueuedJob, cache: ShapeCache) -> None:
        role, state = self._state.assembly.select, self._state
        if cache.validated:
            return
        self._filter(cache)
        cache.validated = True
        if callable(monotone := role.options.monotone):
            try:
                cache.monotone = bool(monotone(cache.shape))
            except Exception as error:
                cache.verdict = state.fail(role.name, "monotone", error)
        if cache.verdict is None and (admit := role.options.admit):
            hook = Hook(role.name, "admit", admit)
            for sized in job.in_each_size() if job.shape.sizes else (job,):
                cache.verdict = state.ask(hook, sized, cache.candidates, self._placing.empty)
                if cache.verdict is None:
                    break
        if cache.verdict is None:
            alone = self._placing.place_alone(job, cache.candidates)
            if not isinstance(alone, Wait):
                cache.alone = alone
            elif alone.reason in ("PluginFailure", "Licenses") or alone.never:
                cache.verdict = alone
            else:
                left = f"{len(cache.candidates)} nodes of partition {job.partition} suit it"
                detail = f"{left}, and even when empty they cannot hold it"
                cache.verdict = Wait("PartitionConfig", f"{detail}: {alone.detail}".rstrip(": "))
        if isinstance(wait := cache.verdict, Wait):
            cache.verdict = replace(wait, never=True, plugin=wait.plugin or role.name)

    def _partitions(self, spec: JobSpec) -> list[Partition]:
        partitions = self._state.cluster.partitions
        if spec.partition is None:
            if default := self._state.cluster.default_partition:
                return [default]
            fix = f"name one of {', '.join(partitions)}"
            detail = fix if partitions else "there are no partitions"
            raise Refused("No partition specified or system default partition", detail)
        names = spec.partitions or (spec.partition,)
        if len(names) > MAX_PARTITIONS:
            raise Refused(_INVALID_PARTITION, f"at most {MAX_PARTITIONS} may be named")
        for name in names:
            if name not in partitions:
                detail = f"there is no {name!r}, only {', '.join(partitions)}"
                raise Refused(_INVALID_PARTITION, detail)
        return [partitions[name] for name in names]

    def _job_class(self, spec: JobSpec, partition: Partition, qos: str | None) -> JobClass:
        state = self._state
        shape_id = (partition.name, shape_key(spec))
        if (cache := self._shapes.get(shape_id)) is None:
            shape = shape_of(spec, partition, state.assembly.site.config)
            cache = self._shapes[shape_id] = self._shape_cache(shape)
            if self.postponing and cache.code >= SHAPES_AT_ONCE:
                self.unchecked[cache] = None
            else:
                self._filter(cache)
        accounts = state.assembly.site.accounts
        account, association, qos = accounts.charge(spec.user, spec.account, partition.name, qos)
        limit = spec.time_limit or partition.default_time or partition.max_time
        limit = UNLIMITED if limit < 0 else limit
        least = min(spec.time_min or limit, limit)
        key = (cache.code, spec.user, account, qos, spec.reservation, limit, least)
        if (job_class := self._classes.get(key)) is None:
            code, names = next(self._class_codes), Names(spec.user, account, partition.name, qos)
            rank = (bool(spec.reservation) << 16 | partition.priority_tier) << 32
            job_class = JobClass(code, cache, account, qos, association, limit, least, rank)
            job_class.row = state.queue.template(job_class, names)
            self._classes[key] = job_class
        return job_class

    def _shape_cache(self, shape: Shape) -> ShapeCache:
        return ShapeCache(shape, next(self._shape_codes), shape.partition.nodes)

    def _filter(self, cache: ShapeCache) -> None:
        """Find the nodes that suit a shape, unless that has been done."""
        if cache.allowed is not None:
            return
        state, cluster, shape = self._state, self._state.cluster, cache.shape
        nodes, size, allowed = self._reach(shape), len(cluster.nodes), []
        for constraint in constraints(shape, cluster):
            nodes &= constraint.nodes
        verdict: Reject | Wait | None = None
        if len(nodes) < shape.min_nodes or shape.required or shape.feature_counts:
            verdict = refusal(shape, cluster, self._reach(shape))
        for plugin, hook, call in state.assembly.hooks["rota_node_filter"]:
            try:
                mask = call(shape, cluster.nodes)
            except Exception as error:
                verdict = verdict or state.fail(plugin, hook, error)
                continue
            if mask is None:
                continue
            mask = np.asarray(mask)
            if mask.dtype != np.bool_ or mask.shape != (size,):
                problem = f"it must give {size} booleans, not {mask.size} of {mask.dtype}"
                verdict = verdict or state.fail(plugin, hook, problem)
                continue
            nodes &= NodeSet.where(mask)
            allowed.append((f"allowed by {plugin}", nodes))
        cache.allowed, cache.candidates, cache.verdict = tuple(allowed), nodes, verdict

    def _reach(self, shape: Shape) -> NodeSet:
        spans = self._state.assembly.select.options.spans_partitions
        return shape.partition.nodes | shape.required if spans else shape.partition.nodes

    def funnel(self, cache: ShapeCache) -> Iterator[tuple[str, NodeSet]]:
        """Each constraint in turn, with the nodes that are left after it."""
        yield f"in partition {cache.shape.partition.name}", (nodes := self._reach(cache.shape))
        for constraint in constraints(cache.shape, self._state.cluster):
            yield constraint.of_nodes, (nodes := nodes & constraint.nodes)
        yield from cache.allowed or ()


def tasks_like(job: QueuedJob, numbers: Mapping[int, int]) -> list[QueuedJob]:
    """Copies of a waiting job and of its further rows, given their task numbers by id."""
    columns = []
    for row in (job, *job.others):
        alike, first = fields_of(row), row.ordinal - (row.array_task or 0) * MAX_PARTITIONS
        columns.append([QueuedJob(*alike) for _ in numbers])
        for task, (task_id, number) in zip(columns[-1], numbers.items(), strict=True):
            task.id, task.array_task = task_id, number
            task.ordinal = first + number * MAX_PARTITIONS
    for task, *others in zip(*columns, strict=True) if job.others else ():
        task.others = tuple(others)
    return columns[0]


def set_class(job: QueuedJob, job_class: JobClass) -> None:
    job.job_class, job.kind, job.shape = job_class, job_class.code, job_class.cache.shape
    job.account, job.qos, job.association = job_class.account, job_class.qos, job_class.association
    job.time_limit = job.estimate = job_class.time_limit
