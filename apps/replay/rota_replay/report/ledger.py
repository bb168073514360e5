"""A history's jobs as columns, cut to the period of the report."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from math import inf, nan

import numpy as np

from rota.api import Bools, Floats, Ints
from rota.errors import InputError
from rota.runtime import Choices
from rota_replay.accounted import Accounted
from rota_replay.allocation import Totals
from rota_replay.capacity import RESOURCES, capacity
from rota_replay.levels import Level
from rota_replay.report.sources import Source
from rota_replay.submission import Submission
from rota_replay.table import NO_ACCOUNT, Grouping
from rota_replay.work import cpus_asked, partitions_of
from rota_slurm.conf import config_of
from rota_slurm.printing import counted

_QUIET = 86400
"""If the period outlasts an export by more seconds, the export is taken to end early."""
_UNKNOWN = Accounted(nan, nan, {}, "", nan, nan, nan, nan)


def _grouping(names: Iterable[str]) -> Grouping:
    codes: dict[str, int] = {}
    column = np.fromiter((codes.setdefault(name, len(codes)) for name in names), np.int64)
    return Grouping(list(codes), column)


class Ledger:
    """A row for each job, or attempt, that waited or ran in the period. Unknown is NaN."""

    def __init__(self, source: Source) -> None:
        self.source, self.history, self.site = source, source.history, source.site
        self.notices: list[str] = []
        self.capacity = capacity(self.site.cluster)
        # An SWF trace may lack a few jobs' waits. An export without Start lacks all.
        jobs = self.history.submissions
        times = np.array(list(map(_times, jobs)), np.float64).reshape(-1, 5)
        submit, _, _, end, _ = times.T
        known_until = max(_latest(times), source.now or 0)
        self.last = known_until if source.until is None else source.until
        if source.now or self.last > known_until + _QUIET:
            self.last = min(self.last, known_until)
        if source.until is not None and self.last < source.until:
            time = self.history.format_time(self.last)
            self.notices.append(f"The period ends at {time}, after which nothing is recorded.")
        self.first = source.since if source.since is not None else int(submit.min(initial=inf))
        self.last = max(self.last, self.first + 1)
        until = inf if source.until is None else source.until
        inside = (submit < until) & (end >= self.first)
        if not inside.any():
            raise InputError(
                source.name, "it has no job in this period", "Check --since and --until"
            )
        self.jobs = jobs = [job for job, keep in zip(jobs, inside.tolist(), strict=True) if keep]
        submit, eligible, start, end, run = times[inside].T
        self.start: Ints = np.minimum(start, self.last).astype(np.int64)
        """For a job that never ran, when it stopped waiting."""
        self.end: Ints = np.minimum(end, max(self.last, known_until)).astype(np.int64)
        self.eligible: Ints = np.clip(eligible, submit, start).clip(max=self.last).astype(np.int64)
        self.run: Floats = run
        self.ran: Bools = np.array([not job.abandoned for job in jobs]) & (start <= until - 1)
        finished = np.array([not job.unfinished for job in jobs])
        self.finished: Bools = self.ran & finished
        self.ended_within: Bools = self.finished & (end < until)
        self.running: Floats = self.ran * run / np.maximum(self.end - start, 1)
        """The part of its life in which it was not suspended."""
        self.hours: Floats = self.hours_from(self.first)
        whole = self.history.complete_from if source.since is None else None
        self.complete_from = whole if whole and whole < self.last else self.first
        """Before this, the export lacks the jobs that had ended."""

        specs, charge = [job.spec for job in jobs], cache(self.site.accounts.charge)
        charges = [charge(spec.user, spec.account, None, spec.qos) for spec in specs]
        self.users = _grouping(spec.user for spec in specs)
        self.accounts = _grouping(each.account or NO_ACCOUNT for each in charges)
        factors = {name: qos.usage_factor for name, qos in self.site.accounts.qos.items()}
        self.usage_factor = np.array([factors.get(each.qos, 1) for each in charges])
        self.limit = np.array([spec.time_limit or -1 for spec in specs], np.float64)
        self.timed_out: Bools = np.array([job.outcome == "TIMEOUT" for job in jobs])

        amounts = np.array(list(map(_sizes, jobs)), np.float64).T
        self.held: dict[str, Floats] = dict(zip(RESOURCES, amounts, strict=True))
        """Or, for a job that never ran, asked for. Memory is in MB."""
        if (self.held["mem"] <= self.held["cpu"]).all():
            self.held["mem"][:] = 0  # Nodes without a RealMemory count as having 1 MB.
        cpu, memory, gpus, self.gpu_memory = np.array(
            [(job.accounted or _UNKNOWN)[4:] for job in jobs], np.float64
        ).T
        self.used: dict[str, Floats] = {"cpu": cpu / np.maximum(run, 1), "gpu": gpus, "mem": memory}
        """CPUs and GPUs on average, and memory at its peak."""
        self.billing = self._billing()

    def hours_from(self, first: int) -> Floats:
        """How long each ran in the rest of the period. A suspension is spread over its life."""
        overlap = np.minimum(self.end, self.last) - np.maximum(self.start, first)
        hours: Floats = overlap.clip(0) * self.running / 3600
        return hours

    def level(self, resource: str, weights: Floats | float = 1) -> Level:
        amounts = self.held[resource] * self.running * weights
        return Level(self.start[amounts > 0], self.end[amounts > 0], amounts[amounts > 0])

    def _billing(self) -> Floats | None:
        """By the site's weights, or else as recorded. None if neither is known."""
        config, cluster = config_of(self.site), self.site.cluster
        tres = [(job.accounted or _UNKNOWN).tres for job in self.jobs]
        recorded = np.array([each.get("billing", nan) for each in tres], np.float64)
        weighted = any(config.written("TRESBillingWeights", name) for name in cluster.partitions)
        if not np.isnan(recorded).all() and not weighted:
            if free := int((np.isnan(recorded) & self.ran).sum()):  # Slurm leaves out a 0.
                self.notices.append(f"Not billed, since AllocTRES has no billing: {_jobs(free)}.")
            return np.nan_to_num(recorded)
        if not (weighted or config.path):
            return None
        with closing(Choices(self.site)) as choices:
            rates = np.array(list(self._rates(choices)))
        unpriced = np.isnan(rates)
        if lost := int((unpriced & np.isnan(recorded) & self.ran).sum()):
            self.notices.append(f"Not billed, since slurm.conf lacks the partition: {_jobs(lost)}.")
        # Slurm records the whole part.
        differs = (np.floor(rates + 1e-6) != recorded) & ~np.isnan(recorded) & ~unpriced & self.ran
        if self.source.todays_site:
            unpriced |= differs
        elif differs.any():
            self.notices.append(
                "The bills follow TRESBillingWeights as given, and AllocTRES records another "
                f"billing for {_jobs(int(differs.sum()))}."
            )
        billing: Floats = np.nan_to_num(np.where(unpriced, recorded, rates))
        return billing

    def _rates(self, choices: Choices) -> Iterator[float]:
        bill, cluster = choices.build("usage").implementation.bill, self.site.cluster
        known: dict[tuple[int, int, int, str], float] = {}
        for job in self.jobs:
            recorded, ran_in = (job.accounted or _UNKNOWN)[2:4]
            if (key := (id(job.spec), id(job.record), id(recorded), ran_in)) not in known:
                partitions = partitions_of(job.spec, cluster)
                partitions.sort(key=lambda partition: partition.name != ran_in)
                tres = {**_tres(job), **recorded}
                known[key] = bill(tres, partitions[0]) if partitions else nan
            yield known[key]


def _jobs(number: int) -> str:
    return counted(number, "job")


def _times(job: Submission) -> tuple[float, float, float, float, float]:
    """Submit, eligible, start, end and run time. A job that still waits has no start or end."""
    known = job.accounted or _UNKNOWN
    eligible = known.eligible if known.eligible >= job.at else job.at
    if job.abandoned:
        end = inf if job.unfinished else job.at + (job.patience or 0)
        return job.at, eligible, end, end, 0
    start = job.at if job.recorded_start is None else job.recorded_start
    end = start + job.runtime
    if job.recorded_start is not None and known.end > end:
        end = known.end
    return job.at, eligible, start, end, job.runtime


def _latest(times: Floats) -> int:
    return int(times[:, [0, 3]].max(initial=0, where=np.isfinite(times[:, [0, 3]])))


def _totals(job: Submission) -> Totals:
    if job.record is None:
        return Totals(job.spec.nodes or 1, cpus_asked(job.spec), 0, ())
    alloc, req = job.record.alloc, job.record.req
    if alloc is None:
        return req
    # An export without AllocTRES has only the request for memory and GPUs.
    return Totals(alloc.nodes, alloc.cpus, alloc.memory or req.memory, alloc.gres or req.gres)


def _sizes(job: Submission) -> tuple[int, int, int]:
    totals = _totals(job)
    gpus = totals.count("gpu") if totals.gres else 0
    for each in () if gpus else job.spec.gres:  # as from ReqGRES, which older exports have
        if each.name.partition(":")[0] == "gpu":
            gpus += each.count * (totals.nodes if each.per == "node" else 1)
    return totals.cpus, gpus, totals.memory


def _tres(job: Submission) -> dict[str, int]:
    totals, (cpus, gpus, memory) = _totals(job), _sizes(job)
    gres = {f"gres/{name}": count for name, count in totals.gres}
    return gres | {"cpu": cpus, "mem": memory, "node": totals.nodes, "gres/gpu": gpus}
