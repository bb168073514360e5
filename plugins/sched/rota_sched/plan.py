"""What the two kinds of plan have in common."""

from typing import Protocol

from rota.api import Cycle, ImaginedFree, Job, Placement, Wait

NEVER = 2**62
RESERVED = Wait("Priority", "the resources that it needs are kept for jobs of higher priority")
RESERVED_FROM_ALL = Wait(RESERVED.reason, RESERVED.detail, alike=True)


class Plan(Protocol):
    """The future as one pass sees it: running jobs end when due, and reservations hold."""

    def place_now(self, job: Job, duration: int) -> Placement | Wait:
        """Where a job could start now and run that long, without touching a reservation."""

    def longest(self, job: Job, placement: Placement, least: int) -> int:
        """The longest limit, up to its own, with which it could start there now."""

    def started(self, job: Job, placement: Placement) -> None:
        """Take account of a job that has just started."""

    def may_hinder(self, ahead: Job, job: Job, duration: int) -> bool:
        """False if no reservation for `ahead` could bear on starting `job` now, or the reverse."""

    def reserve(self, job: Job, duration: int, horizon: int, exact: bool) -> int | None:
        """Find a job's earliest later start, and keep its room unless that is past the horizon.

        A start past the horizon may be no more than a lower bound, unless it has to be `exact`.
        """


def holds_up(wait: Wait) -> bool:
    """Whether a job is waiting for what running jobs hold, and not for a limit or a repair."""
    return wait.reason in ("Resources", "Licenses")


def shortest_limit(job: Job) -> int:
    least = job.spec.time_min
    return least if least and least < job.time_limit else job.time_limit


def is_pool(cycle: Cycle, job: Job) -> bool:
    """Whether CPUs are all that there is to count, as when a trace has no slurm.conf."""
    cluster = cycle.free.cluster
    return (
        len(cluster.nodes) == 1
        and not (cluster.licenses or cluster.nodes[0].gres or cycle.alone(job).memory)
        and all(partition.share == 1 for partition in cluster.partitions.values())
        and not cycle.reservations
    )


def reserved_until(cycle: Cycle) -> list[int]:
    """The ends of advance reservations, at which more nodes become candidates."""
    return sorted(reservation.end for reservation in cycle.reservations.values())


def give_back(future: ImaginedFree, job: Job) -> None:
    assert job.placement is not None
    future.release(job.placement, job.shape.licenses)
