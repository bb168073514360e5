"""The same history with more or less work in it, other run times or exact time limits."""

import random
from dataclasses import replace
from math import floor
from operator import attrgetter

from rota.api import UNLIMITED, Cluster, JobSpec
from rota_replay.history import History
from rota_replay.submission import Submission
from rota_replay.window import dependencies
from rota_replay.work import cpus_asked, partitions_of

JITTER = 0.05
"""How far a repeat moves a run time, as a fraction of it."""


def with_jitter(history: History, cluster: Cluster, seed: int) -> History:
    """Each job runs a little longer or shorter, and as long as before on average.

    Timers move a start by seconds, which among jobs of hours hardly ever changes an order. One
    lucky fit would then recur in every repeat, and pass for an effect of the policy.
    """
    draw = random.Random(seed).uniform

    def moved(job: Submission) -> Submission:
        # Every job takes a draw, so that it gets the same one on each side.
        fraction = draw(-1, 1)
        if history.since is not None and job.at < history.since:
            return job
        room = min(job.runtime * JITTER, max(time_limit_of(job.spec, cluster) - job.runtime, 0))
        change = round(fraction * room)
        return replace(job, runtime=job.runtime + change) if change else job

    return replace(history, submissions=list(map(moved, history.submissions)))


def with_load(history: History, factor: float) -> History:
    """Submit some jobs twice, or leave some out. Unlike a faster clock, this keeps days and weeks.

    They are picked at even steps through the jobs in order of size, so that the work changes by
    about the same factor as their number. A job on which another depends is never left out.
    """
    if factor == 1 or not history.submissions:
        return history
    begin = history.submissions[0].at if history.since is None else history.since
    awaited = {link.job for job in history.submissions for link in dependencies(job)}
    jobs = [job for job in history.submissions if job.at < begin]
    number = max(job.number for job in history.submissions)
    kept: set[int] = set()
    copies = []
    for rank, job in enumerate(sorted(history.submissions[len(jobs) :], key=_work)):
        times = floor((rank + 1) * factor + 0.5) - floor(rank * factor + 0.5)
        if times or job.number in awaited:
            kept.add(id(job))
        for copy in range(1, times):
            number += 1
            copies.append(replace(job, id=f"{job.id}#{copy}", number=number, recorded_start=None))
    jobs += [job for job in history.submissions if id(job) in kept]
    return replace(history, submissions=sorted(jobs + copies, key=attrgetter("at")))


def _work(job: Submission) -> int:
    spec = job.spec
    array = (job.own or {}).get("array", spec.array)
    return cpus_asked(spec) * job.runtime * (len(array.tasks) if array else 1)


def with_exact_limits(history: History, cluster: Cluster) -> History:
    """Each job asks for its run time, rounded up to a minute. No limit is raised."""
    shared: dict[tuple[int, int], JobSpec] = {}

    def exact_limit(job: Submission) -> Submission:
        spec, needed = job.spec, max(-(-job.runtime // 60), 1) * 60
        if job.abandoned or job.refusal is not None:
            return job
        if (id(spec), needed) not in shared:
            exact = spec
            if needed < time_limit_of(spec, cluster):
                exact = spec.replace(time_limit=needed, time_min=None)
            shared[id(spec), needed] = exact
        exact = shared[id(spec), needed]
        return job if exact is spec else replace(job, spec=exact, overrun=None)

    return replace(history, submissions=list(map(exact_limit, history.submissions)))


def time_limit_of(spec: JobSpec, cluster: Cluster) -> int:
    if spec.time_limit is not None:
        return UNLIMITED if spec.time_limit < 0 else spec.time_limit
    partitions = partitions_of(spec, cluster)
    return min((p.default_time or p.max_time for p in partitions), default=UNLIMITED)


def runs_at_start(job: Submission, history: History) -> bool:
    since, start = history.since, job.recorded_start
    return since is not None and start is not None and start < since
