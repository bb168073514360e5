"""What a report needs and only the running engine knows: reasons for waiting, and fair share."""

from collections import Counter, OrderedDict

import numpy as np

from rota.api import Floats, ratio
from rota.runtime import Step
from rota_replay.run import Replay
from rota_slurm.shares import FairShare

SAMPLES = 300
_POLLS = 12
"""How many waiting jobs may be asked for their reason, for each step and each new job."""


class Recorder:
    """A watcher. In a deep queue jobs are asked in turn, so a change of reason shows late."""

    def __init__(self, replay: Replay) -> None:
        self.replay, self._engine = replay, replay.engine
        history = replay.history
        times = [job.at for job in history.submissions[:1] + history.submissions[-1:]] or [0]
        self._begin = times[0] if history.measured_from is None else history.measured_from

        self.waiting = Counter[str]()
        """Seconds that jobs spent waiting, by Slurm's reason."""
        self._reasons: OrderedDict[int, tuple[str, int]] = OrderedDict()
        """Each waiting job's reason and since when it has had it, the next to be asked first."""
        self._polls = 0

        associations = replay.site.accounts.associations
        self.accounts = list(dict.fromkeys(entry.account for entry in associations))
        position = {name: index for index, name in enumerate(self.accounts)}
        self._account_of = np.array([position[entry.account] for entry in associations])
        self._fair_share = FairShare(replay.choices)
        self.shares: list[tuple[int, Floats, Floats]] = []
        """Times, with each account's fraction of the decayed usage and its users' mean factor."""
        self._period = max((times[-1] - self._begin) // SAMPLES, 1)
        self._due = self._begin

    def __call__(self, now: int, step: Step) -> None:
        jobs, wait_of, reasons = self._engine.jobs, self._engine.wait_of, self._reasons
        changed = [event.job.id for event in step.events]
        for number in changed:
            if number in reasons:
                self._count(*reasons.pop(number), now)
        asked = min(self._polls + _POLLS, len(reasons))
        self._polls += _POLLS - asked
        for _ in range(asked):
            number, entry = reasons.popitem(last=False)
            if (reason := wait_of(jobs[number]).reason) != entry[0]:
                self._count(*entry, now)
                entry = reason, now
            reasons[number] = entry
        for number in changed:
            if (job := jobs.get(number)) and job.state == "PENDING":
                # A new job's reason is the likeliest to change, so it is asked again first.
                reasons[number] = wait_of(job).reason, now
                reasons.move_to_end(number, last=False)
                self._polls += _POLLS
        if now >= self._due:
            self._sample_shares(now)

    def _count(self, reason: str, since: int, now: int) -> None:
        self.waiting[reason] += max(now - max(since, self._begin), 0)

    def finish(self, now: int) -> None:
        """Count the waiting of the jobs that never started, up to `now`."""
        while self._reasons:
            self._count(*self._reasons.popitem()[1], now)

    def _sample_shares(self, now: int) -> None:
        decayed = self._engine.assembly.usage.implementation
        own, tree = decayed.calculated(now), self._fair_share.tree_at(decayed, now)
        factor, is_user = self._fair_share.of(tree).factor, tree.is_user
        usage, factors, users = (
            np.bincount(self._account_of, weights).astype(np.float64)
            for weights in (own, factor * is_user, is_user)
        )
        self.shares.append((now, ratio(usage, float(usage.sum())), ratio(factors, users)))
        if len(self.shares) > 2 * SAMPLES:
            # The queue is taking longer to drain than it took to fill.
            self.shares, self._period = self.shares[::2], 2 * self._period
        self._due = now + self._period
