"""Which jobs of the queue a backfill pass looks at."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from rota.api import Cycle, Job
from rota_sched.common import ArrayRecord, array_record, without
from rota_sched.planning.backfill_pass import BackfillPass

Cap = tuple[Callable[[Job], Hashable], int]
"""What jobs are grouped by, and how many of each group are looked at."""


class Depth:
    """One pass's counts. A job that a limit keeps back does not count.

    As in Slurm, an array's turn ends once `array_tasks` of its tasks have had to wait, and no
    task counts after the first for which no room is kept. Since a pass works out reservations as
    late as it can, every task counts at first, and is taken off again when a cap is reached.
    """

    def __init__(
        self, backfill: BackfillPass, jobs: int, caps: Sequence[Cap], array_tasks: int
    ) -> None:
        self._backfill, self._left, self._array_tasks = backfill, jobs, array_tasks
        self._caps = [(key, most, Counter[Hashable]()) for key, most in caps]
        self._waiting: defaultdict[ArrayRecord, list[Job]] = defaultdict(list)
        self._overcounted: set[ArrayRecord] = set()
        """Arrays of which too many tasks may have been counted."""
        self._done: set[ArrayRecord] = set()

    def jobs(self, cycle: Cycle) -> Iterator[Job]:
        spent: set[int] = set()
        for job in without(self._done, cycle, spent):
            if job.state != "PENDING":
                continue
            if self._caps and self._capped(job) and (not self._recount() or self._capped(job)):
                spent.add(job.kind)
            elif wait := cycle.gate(job):
                if wait.alike:
                    spent.add(job.kind)
            else:
                self._count(job, 1)
                yield job
                if job.state == "PENDING" and (array := array_record(job)):
                    self._note_waiting(job, array)
                if not self._left and not self._recount():
                    return

    def _capped(self, job: Job) -> bool:
        return any(seen[key(job)] >= most for key, most, seen in self._caps)

    def _count(self, job: Job, change: int) -> None:
        self._left -= change
        for key, _, seen in self._caps:
            seen[key(job)] += change

    def _note_waiting(self, task: Job, array: ArrayRecord) -> None:
        tasks = self._waiting[array]
        tasks.append(task)
        if len(tasks) > 1:
            self._overcounted.add(array)
        if len(tasks) >= self._array_tasks:
            self._done.add(array)

    def _recount(self) -> bool:
        """Take off the tasks behind one that got no room, and say whether there were any."""
        if not self._overcounted:
            return False
        before, unreserved = self._left, self._backfill.unreserved()
        while self._overcounted:
            array = self._overcounted.pop()
            tasks = iter(self._waiting[array])
            if any(task in unreserved for task in tasks):
                self._done.add(array)
                self._waiting[array] = []
                for task in tasks:
                    self._count(task, -1)
        return self._left > before
