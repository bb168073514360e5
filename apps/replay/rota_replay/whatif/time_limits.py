"""`limits=cut` and `limits=split`: what users do about a time limit that their requests exceed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from rota.api import UNLIMITED, Dependency, JobSpec, Partition, Site
from rota.errors import InputError
from rota.notation import format_time, whole_minutes
from rota_replay.history import History
from rota_replay.submission import Submission
from rota_replay.whatif.associations import enforces_limits
from rota_replay.whatif.demand import runs_at_start
from rota_replay.whatif.moves import Move, moved
from rota_replay.work import partitions_of

MAX_PIECES = 1000


class TimeLimits:
    """What one site's partitions, QOS and associations allow."""

    def __init__(self, site: Site) -> None:
        self._site, self._enforced = site, enforces_limits(site)
        self._max_walls = site.accounts.inherited(lambda entry: entry.limits.max_wall)
        self._known: dict[object, int] = {}

    def longest(self, spec: JobSpec) -> int:
        """The most that a request may ask for, in the most generous place that it names."""
        if (key := (spec.user, spec.account, spec.partition, spec.qos)) not in self._known:
            limits = (self._longest_in(p, spec) for p in partitions_of(spec, self._site.cluster))
            self._known[key] = max(limits, default=UNLIMITED)
        return self._known[key]

    def given(self, spec: JobSpec) -> int:
        """What it asks for, or gets by default."""
        if spec.time_limit is not None:
            return UNLIMITED if spec.time_limit < 0 else spec.time_limit
        partitions = partitions_of(spec, self._site.cluster)
        defaults = (p.default_time or self._longest_in(p, spec) for p in partitions)
        return min(defaults, default=UNLIMITED)

    def _longest_in(self, partition: Partition, spec: JobSpec) -> int:
        accounts, limits = self._site.accounts, []
        _, row, default = accounts.charge(spec.user, spec.account, partition.name)
        for name in accounts.qos_named(spec.qos or default):
            own = accounts.qos.get(name)
            flags = own.flags if own else frozenset()
            both = [accounts.qos.get(partition.qos or ""), own]
            both = both[::-1] if "OverPartQOS" in flags else both
            # The first that sets a MaxWall decides.
            walls = [qos.limits.max_wall for qos in both if qos]
            walls += [self._max_walls[row]] * (row >= 0)
            wall = next(filter(None, walls), UNLIMITED) if self._enforced else UNLIMITED
            limits.append(wall if "PartitionTimeLimit" in flags else min(wall, partition.max_time))
        return max(limits)


def beyond_new_limits(
    specs: Sequence[JobSpec], baseline: Site, site: Site, moves: Sequence[Move]
) -> Iterator[str]:
    """A warning for a side whose users are left asking for more time than they now can."""
    before, now = TimeLimits(baseline), TimeLimits(site)
    for spec in specs:
        longest = now.longest(moved(spec, baseline, site, moves))
        if longest < before.given(spec) <= before.longest(spec):
            yield (
                f"Some jobs ask for more than their new time limit of {format_time(longest)}. Add "
                "limits=cut or limits=split to have their users adapt."
            )
            return


class Shortener:
    """Brings jobs within a side's limits. The `baseline` tells what they ran under before."""

    def __init__(self, site: Site, baseline: Site, split: bool, restart: int) -> None:
        self._now, self._before = TimeLimits(site), TimeLimits(baseline)
        self._split, self._restart = split, restart
        self._limits: dict[tuple[int, int], tuple[int, int] | None] = {}
        self._specs: dict[tuple[int, int], JobSpec] = {}
        self.own_limits: dict[tuple[int, int], int] = {}
        """The limit that a job's user first gave, or -1. To be stopped before it is a loss."""
        self.pieces: dict[tuple[int, int], tuple[int, int]] = {}
        """Of each piece, the whole job. Both go by number and time."""

    def applied(self, history: History, unmoved: History) -> History:
        """`unmoved` has the same jobs in the partitions that they first asked for."""
        numbers = count(max((job.number for job in history.submissions), default=0) + 1)
        jobs: list[Submission] = []
        for job, first in zip(history.submissions, unmoved.submissions, strict=True):
            limits = self._exceeded(job.spec, first.spec)
            if not limits or job.refusal is not None or runs_at_start(job, history):
                jobs.append(job)
                continue
            asked, longest = limits
            # A job that never ran has only a guess for a run time.
            stopped = min(job.runtime, asked) > longest and not job.abandoned
            own = job.spec.time_limit or -1
            if not job.abandoned and (own < 0 or not self._split):
                self.own_limits[job.number, job.at] = own
            if stopped and self._split:
                jobs += self._pieces(job, asked, longest, numbers)
                continue
            spec = self._with_limit(job.spec, min(asked, longest))
            jobs.append(replace(job, spec=spec, overrun=None if stopped else job.overrun))
        return replace(history, submissions=jobs)

    def _exceeded(self, spec: JobSpec, first: JobSpec) -> tuple[int, int] | None:
        """The limit that a request had and the most that it may have, unless it can stay as is."""
        if (key := (id(spec), id(first))) not in self._limits:
            asked, longest = self._before.given(first), self._now.longest(spec)
            stays = asked <= self._now.given(spec) <= longest
            self._limits[key] = None if stays else (asked, longest)
        return self._limits[key]

    def _with_limit(self, spec: JobSpec, limit: int) -> JobSpec:
        if (key := (id(spec), limit)) not in self._specs:
            least = None if self._split else spec.time_min and min(spec.time_min, limit)
            self._specs[key] = spec.replace(
                time_limit=-1 if limit >= UNLIMITED else limit, time_min=least
            )
        return self._specs[key]

    def _pieces(
        self, job: Submission, asked: int, longest: int, numbers: Iterator[int]
    ) -> Iterator[Submission]:
        """A chain that is submitted at once. The last has the job's number, which others await."""
        step, work = longest - self._restart, min(job.runtime, asked)
        if step <= 0 or work - longest > (MAX_PIECES - 1) * step:
            cause = (
                f"at a limit of {format_time(longest)}, job {job.id} would have more than "
                f"{MAX_PIECES:,} pieces"
            )
            raise InputError("limits=split", cause, "Give a longer limit, or a shorter restart=")
        later = -(-(work - longest) // step)
        array = job.request().array
        piece = replace(job, spec=self._with_limit(job.spec, longest), overrun=None)
        piece = replace(piece, runtime=longest, outcome="COMPLETED")
        for position in range(later + 1):
            piece = replace(piece, id=f"{job.id}/{position + 1}", number=next(numbers))
            if position == later:
                done = later * step
                spec = self._with_limit(job.spec, min(whole_minutes(asked - done), longest))
                piece = replace(piece, number=job.number, spec=spec, runtime=job.runtime - done)
                piece = replace(piece, outcome=job.outcome, overrun=job.overrun)
            self.pieces[piece.number, job.at] = job.number, job.at
            yield piece
            chained = {
                "dependencies": (Dependency("aftercorr" if array else "afterok", piece.number),),
                "any_dependency": False,
                "kill_on_invalid_dependency": True,
            }
            own = (job.own or {}) | chained
            piece = replace(piece, own=own, patience=None, recorded_start=None, recorded_nodes="")
