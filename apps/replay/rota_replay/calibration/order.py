"""The queue's order from recorded priorities, worked out without any recorded start."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import median_low

from rota.api import JobSpec
from rota_replay.calibration.model import Order
from rota_replay.submission import Submission

_STEADY = 6 * 3600
"""For how long fair share is taken to give a user's like jobs the same points."""
_MOST_NICE = 2**31 - 1
_OTHER_WEIGHTS = ("Assoc", "Fairshare", "JobSize", "Partition", "QOS")


def order_settings(order: Order) -> list[str]:
    """Age is the one factor that is still calculated."""
    return [
        "PriorityType=priority/multifactor",
        f"PriorityWeightAge={order.age_weight * order.ages}",
        "PriorityWeightTRES=CPU=0",
        *(f"PriorityWeight{factor}=0" for factor in _OTHER_WEIGHTS),
    ]


def likeness(job: Submission) -> Hashable:
    """Equal for jobs to which every factor but age gives the same points."""
    spec = job.spec
    size = job.record.req if job.record else None
    return spec.user, spec.account, spec.qos, spec.partition, spec.time_limit, size


def points_on_submission(jobs: Sequence[Submission], age_weight: int) -> list[int]:
    """Each job's recorded priority, less what it has gained by waiting.

    A recorded priority includes the job's age at its start, so the last task of an array has the
    highest. A job therefore gets the lowest priority of the like jobs just before it, if age can
    account for the difference. One that was held has none recorded, and gets theirs or the median.
    """
    usual = median_low([job.recorded_priority for job in jobs if job.recorded_priority] or [1])
    lowest: dict[Hashable, tuple[int, int]] = {}
    points = []
    for job in jobs:
        key, own = likeness(job), job.recorded_priority
        base, since = lowest.get(key, (0, 0))
        recent = base and job.at - since <= _STEADY
        if own and not (recent and base < own <= base + age_weight):
            lowest[key] = own, job.at
            points.append(own)
        else:
            points.append(base if recent else usual)
    return points


def in_recorded_order(jobs: Sequence[Submission], order: Order) -> list[Submission]:
    """The points are given as a negative nice. A job's real nice is among them already."""
    points = points_on_submission(jobs, order.age_weight)
    floor = min(points, default=0) - 2
    specs: dict[tuple[int, int], JobSpec] = {}
    ordered = []
    for job, own in zip(jobs, points, strict=True):
        if (key := (id(job.spec), own)) not in specs:
            nice = -min(own - floor, _MOST_NICE)
            specs[key] = job.spec.replace(nice=nice, priority=None, site_factor=0)
        ordered.append(replace(job, spec=specs[key]))
    return ordered
