"""Small things that several schedulers need."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from rota.api import Cycle, Free, ImaginedFree, Job, NodeSet, Partition, Placement, Wait

NEVER = 2**62
"""A time later than any other, even than the end of a job with no time limit."""
ALREADY = -NEVER
"""The time from which the present state of a node holds."""
ArrayRecord = tuple[int | None, int | None, Partition]
"""An array in one partition, whose pending tasks are one record in Slurm's queue."""
_record = attrgetter("array_id", "task_of", "shape.partition")


def array_record(job: Job) -> ArrayRecord | None:
    return None if job.array_id is None and job.task_of is None else _record(job)


def members(nodes: int) -> Iterable[int]:
    """Those of a set of nodes that is a plain integer. The same small sets keep coming back."""
    return _members(nodes) if nodes.bit_count() <= 32 else NodeSet(nodes)


@lru_cache(4096)
def _members(nodes: int) -> tuple[int, ...]:
    return tuple(NodeSet(nodes))


def waits_for_resources(wait: Wait) -> bool:
    """Whether a job is waiting for what running jobs hold, and not for a limit or a repair."""
    return wait.reason in ("Resources", "Licenses")


def is_pool(cycle: Cycle, sample: Job) -> bool:
    """Whether CPUs are all that there is to count, as when a trace has no slurm.conf.

    Any queued job will do as the sample: its placement shows whether memory is tracked.
    """
    cluster = cycle.free.cluster
    return (
        len(cluster.nodes) == 1
        and not (cluster.licenses or cluster.nodes[0].gres or cycle.placement_alone(sample).memory)
        and all(partition.share == 1 for partition in cluster.partitions.values())
        and not cycle.reservations
    )


def reservation_ends(cycle: Cycle) -> list[int]:
    """The ends of advance reservations, at which more nodes become candidates."""
    return sorted(reservation.end for reservation in cycle.reservations.values())


def has_room(free: Free, job: Job, placement: Placement) -> bool:
    licensed = all(free.licenses[name] >= count for name, count in job.shape.licenses)
    return licensed and not free.shortage(placement, job.shape.share)


def give_back(future: ImaginedFree, job: Job) -> None:
    """Imagine that a running job has ended."""
    assert job.placement is not None
    future.release(job.placement, job.shape.licenses)
