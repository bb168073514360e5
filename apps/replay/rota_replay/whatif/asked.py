"""A side's jobs as they are submitted, and as they are then set against the baseline's."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from rota.api import JobSpec, Site
from rota_replay.history import History
from rota_replay.run import Replay
from rota_replay.submission import Submission
from rota_replay.table import SLOWDOWN_BOUND, JobTable
from rota_replay.whatif.demand import with_exact_limits, with_load
from rota_replay.whatif.moves import with_moves
from rota_replay.whatif.scenario import Demand
from rota_replay.whatif.time_limits import Shortener

_Key = tuple[int, int]
"""A submission's number and time."""


class WholeJobs:
    """The columns from which waits and counts are taken, with one row for each job of the history.

    A split job has the row of its first piece. Its wait is all the time that its pieces spent
    waiting for their turn, and its slowdown is from its submission to its last piece's end.
    """

    def __init__(self, table: JobTable, pieces: dict[_Key, _Key], restart: int) -> None:
        self.table = table
        self.measured, self.timed_out = table.measured.copy(), table.timed_out.copy()
        self.suspended = table.end - table.start - table.run
        self.wait, self.slowdown = table.waits(np.arange(len(table.jobs)))
        self.restart_cpu_hours = 0.0
        if pieces:
            self._join(pieces, restart)

    def _join(self, pieces: dict[_Key, _Key], restart: int) -> None:
        table, chains = self.table, defaultdict(list)
        for row in np.flatnonzero(~table.requeued).tolist():
            submission = table.submissions[row]
            if whole := pieces.get((submission.number, submission.at)):
                chains[whole, table.jobs[row].array_task].append(row)
        # A job is rejected once, if any piece of it is.
        refusals = {pieces.get((s.number, s.at), id(s)): (s, why) for s, why in table.refusals}
        table.refusals = list(refusals.values())
        for (whole, _), rows in chains.items():
            first, ran = rows[0], [row for row in rows if table.started[row]]
            self.measured[rows if whole in refusals else rows[1:]] = False
            # A piece joins the queue only when the one before it ends.
            table.queued[rows[1:]] = np.minimum(table.end[rows[:-1]], table.start[rows[1:]])
            if not ran:
                continue
            table.lost[ran] = len(ran) < len(rows) or table.lost[ran].any()
            # Restarting is no use of the cluster, and slows the job down as waiting does.
            idle = np.minimum(table.run[ran[1:]], restart) * ~table.lost[ran[1:]]
            table.run[ran[1:]] -= idle
            if table.measured[first]:
                self.restart_cpu_hours += float(idle @ table.cpus[ran[1:]]) / 3600
            self.wait[first] += (table.start[ran[1:]] - table.end[ran[:-1]]).sum()
            run = max(table.run[ran].sum(), SLOWDOWN_BOUND)
            self.slowdown[first] = max((table.end[ran[-1]] - table.submit[first]) / run, 1)
            self.suspended[first] = self.suspended[ran].sum()
            self.timed_out[first] = table.timed_out[ran].any()


class Submitted:
    """`history` is what a side's users submit. After its replay, `whole_jobs` undoes that."""

    def __init__(self, history: History, demand: Demand, site: Site, baseline: Site) -> None:
        """The `baseline`'s defaults say what a job had, where its request does not."""
        unmoved = with_load(history, demand.load)
        history = with_moves(unmoved, baseline, site, demand.moves)
        default = baseline.cluster.default_partition
        self._partitions = {
            (job.number, job.at): job.spec.partition or (default and default.name)
            for job, moved in zip(unmoved.submissions, history.submissions, strict=True)
            if moved.spec.partition != job.spec.partition
        }
        self._restart = demand.restart
        self._limits: dict[_Key, int] = {}
        self._pieces: dict[_Key, _Key] = {}
        if demand.limits == "exact":
            history = with_exact_limits(history, site.cluster)
        elif demand.limits != "requested":
            shortener = Shortener(site, baseline, demand.limits == "split", demand.restart)
            history = shortener.applied(history, unmoved)
            self._limits, self._pieces = shortener.own_limits, shortener.pieces
        self.history = history
        self._specs: dict[object, JobSpec] = {}

    def whole_jobs(self, replay: Replay) -> WholeJobs:
        """Each side's groups hold the same jobs, and one that a cut stops has lost its work."""
        if self._partitions or self._limits:
            jobs = list(map(self._as_first_asked, replay.history.submissions))
            replay.history = replace(replay.history, submissions=jobs)
        return WholeJobs(JobTable(replay), self._pieces, self._restart)

    def _as_first_asked(self, job: Submission) -> Submission:
        key = job.number, job.at
        fields: dict[str, Any] = {}
        if partition := self._partitions.get(self._pieces.get(key, key)):
            fields["partition"] = partition
        if limit := self._limits.get(key):
            fields["time_limit"] = limit
        if not fields:
            return job
        if (shared := (id(job.spec), partition, limit)) not in self._specs:
            self._specs[shared] = job.spec.replace(**fields)
        return replace(job, spec=self._specs[shared])
