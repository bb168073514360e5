"""What the engine keeps on shapes, classes of job and jobs, beyond what plugins see.

An `_epoch` field and the answer after it are read and written only by `Caches`.
"""

from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from operator import attrgetter

from rota.model.job import Job
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.request import JobSpec
from rota.model.shape import Shape
from rota.model.verdicts import Reject, Wait


@dataclass(slots=True, eq=False, weakref_slot=True)
class ShapeCache:
    """What is known about placing one shape."""

    shape: Shape
    code: int
    candidates: NodeSet
    allowed: tuple[tuple[str, NodeSet], ...] | None = None
    """The nodes that are left after each policy's filter. None until those have been asked."""
    monotone: bool = True
    """False if the selector's promise of that name does not cover this shape."""
    validated: bool = False
    verdict: Reject | Wait | None = None
    """Why it can never run."""
    alone: Placement | None = None
    """What it would get on the empty cluster."""
    too_few_cpus: Wait | None = None
    """What the selector says whenever the whole cluster has fewer free CPUs than it needs."""
    checked: Placement | None = None
    """The last placement found to meet the shape: selectors often give the same one again."""
    checked_free: tuple[int, NodeSet] | None = None
    """The version, and the nodes withheld, at which that placement was last found to be free."""
    billed: Placement | None = None
    billing: float = 0
    """Likewise the last placement that was billed, and the rate of any with its amounts."""
    no_fit_epoch: int = -1
    no_fit: Wait | None = None
    unavailable: tuple[tuple[object, Wait | None], ...] = ()
    """By the nodes that are in service and not reserved: why even idle they could not hold it."""


@dataclass(slots=True, eq=False, weakref_slot=True)
class JobClass:
    """Jobs that differ in nothing that decides where or whether they can start."""

    code: int
    cache: ShapeCache
    account: str | None
    qos: str
    association: int
    time_limit: int
    time_min: int
    """The shortest limit that its jobs accept."""
    rank: int
    """What goes before priority in the queue: a reservation, then the partition's tier."""
    row: "array[int]" = field(init=False)
    """A row of the queue, filled in with what its jobs have in common."""
    gate_epoch: int = -1
    gate: Wait | None = None
    again: Callable[[], Wait | None] | None = None


@dataclass(slots=True, eq=False, repr=False)
class QueuedJob(Job):
    """A job as the engine holds it."""

    job_class: JobClass = None  # type: ignore[assignment]
    """Set just after construction, since keyword arguments would double its cost."""
    ordinal: int = 0
    """Breaks ties in the queue: by submission, array task, and the order of its partitions."""
    others: "tuple[QueuedJob, ...]" = ()
    """While it is pending, its rows in the further partitions that it names."""
    drafts: tuple[tuple[str, JobSpec], ...] = ()
    """By submit rule, the request that it was given, unless that is `spec`."""
    row: int = -1
    ready: bool = False
    """Nothing but resources, limits and other jobs keeps it from starting."""
    never_runnable: Wait | None = None
    """Why it can never run in this partition as things are configured."""
    last_wait: Wait | None = None
    expected_start: int | None = None
    deferrals_before: int = 0
    """How many jobs had been left waiting when it became ready."""
    gate_epoch: int = -1
    gate: Wait | None = None
    grace_until: int = 0
    frozen: bool = False
    """An administrator suspended it."""

    def copy(self) -> "QueuedJob":
        return QueuedJob(*fields_of(self))

    def in_each_size(self) -> "Iterator[QueuedJob]":
        """As the selector sees it, which need know nothing of lists of node counts."""
        for shape in self.shape.sizes:
            sized = self.copy()
            sized.shape = shape
            yield sized


fields_of = attrgetter(*(each.name for each in fields(QueuedJob)))
"""A job's arguments, from which copies are made ten times faster than by `replace`."""
