"""Which jobs of the queue a backfill pass looks at."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import filterfalse

from rota.api import Cycle, Job
from rota_sched.common import NEVER, ArrayRecord, array_record
from rota_sched.planning.backfill_pass import BackfillPass

Cap = tuple[Callable[[Job], Hashable], int]
"""What jobs are grouped by, and how many of each group are looked at."""
_LOOK_AHEAD = 1000


class Depth:
    """One pass's counts. A job that a limit keeps back does not count.

    As in Slurm, an array's turn ends once `array_tasks` of its tasks have had to wait, and no
    task counts after the first for which no room is kept. Since a pass works out reservations as
    late as it can, every task counts at first, and is taken off again when a cap is reached.
    What the gates say of a task that has to wait holds for its like directly behind it.
    """

    def __init__(
        self, cycle: Cycle, backfill: BackfillPass, jobs: int, caps: Sequence[Cap], array_tasks: int
    ) -> None:
        self._backfill, self._left, self._array_tasks = backfill, jobs, array_tasks
        self._caps = [(key, most, dict[Hashable, int]()) for key, most in caps]
        self._waiting: defaultdict[ArrayRecord, list[Job]] = defaultdict(list)
        self._groups: defaultdict[ArrayRecord, list[list[Hashable]]] = defaultdict(list)
        """What each was counted under, since a task that starts elsewhere changes partition."""
        self._overcounted: set[ArrayRecord] = set()
        """Arrays of which too many tasks may have been counted."""
        self._done: set[ArrayRecord] = set()
        self._cycle, self._looked_ahead = cycle, 0
        backfill.plan.ungated = NEVER

    def jobs(self) -> Iterator[Job]:
        cycle, blocked = self._cycle, self._backfill.blocked
        queue, position, caps, done = cycle.queue, 0, self._caps, self._done
        size, gates, gated_until = len(queue), cycle.has_gates, 0
        spent: set[int] = set()
        while position < size:
            job = queue[position]
            position += 1
            array = None if job.array_id is None and job.task_of is None else array_record(job)
            more_alike = position < size and queue[position].kind == job.kind
            if job.kind in spent or (array and array in done):
                if more_alike:
                    position = cycle.stretch_end(position - 1)
            elif job.state != "PENDING":
                continue
            elif caps and not self._room(job):
                if self._recount(position - 1):
                    position -= 1  # It may have room now, or its array's turn may be over.
                else:
                    spent.add(job.kind)
            elif (gates or array) and position > gated_until and (wait := cycle.gate(job)):
                if wait.alike:
                    spent.add(job.kind)
            else:
                self._left -= 1
                for key, _, seen in caps:
                    group = key(job)
                    seen[group] = seen.get(group, 0) + 1
                yield job
                gated_until = 0
                if array and job.state == "PENDING":
                    gated_until = cycle.stretch_end(position - 1) if more_alike else position
                    position = self._note_task(job, array, position, gated_until)
                elif more_alike and job.state == "PENDING" and job.kind in blocked:
                    position = self._wait_with(job, position, cycle.stretch_end(position - 1))
                if not self._left and not self._recount(position):
                    return

    def _room(self, job: Job) -> int:
        """How many more jobs like this one the caps allow."""
        room = NEVER
        for key, most, seen in self._caps:
            if (left := most - seen.get(key(job), 0)) < room:
                room = left
        return room

    def _wait_with(self, job: Job, position: int, end: int, tasks: list[Job] | None = None) -> int:
        """A job must wait, so put the like jobs up to `end` in its group. Gives where to go on.

        An array's are also added to its `tasks`, and the gates are not asked about them.
        """
        cycle = self._cycle
        end = max(position, min(end, position + min(self._left, self._room(job))))
        more = [other for other in cycle.queue[position:end] if other.state == "PENDING"]
        if tasks is not None:
            tasks += more
        elif cycle.has_gates:
            more = list(filterfalse(cycle.gate, more))
        self._left -= len(more)
        for key, _, seen in self._caps:
            seen[key(job)] += len(more)
        self._backfill.plan.waiting[-1] += more
        return end

    def _note_task(self, task: Job, array: ArrayRecord, position: int, end: int) -> int:
        tasks = self._waiting[array]
        tasks.append(task)
        if position < end and task.kind in self._backfill.blocked:
            end = min(end, position + self._array_tasks - len(tasks))
            position = self._wait_with(task, position, end, tasks)
        groups = self._groups[array]
        groups += [[key(task) for key, _, _ in self._caps]] * (len(tasks) - len(groups))
        if len(tasks) > 1:
            self._overcounted.add(array)
        if len(tasks) >= self._array_tasks:
            self._done.add(array)
        return position

    def _any_may_start(self, position: int) -> bool:
        """Whether a job from this position on may have room now. If none has, no count matters."""
        cycle, backfill = self._cycle, self._backfill
        queue, position = cycle.queue, max(position, self._looked_ahead)
        for _ in range(_LOOK_AHEAD):
            self._looked_ahead = position
            if position >= len(queue):
                return False
            if array_record(job := queue[position]) not in self._done and backfill.may_start(job):
                return True
            position = cycle.stretch_end(position)
        return True

    def _recount(self, position: int) -> bool:
        """Take off the tasks behind one that got no room, and say whether there were any."""
        if not self._overcounted or (self._backfill.lazy and not self._any_may_start(position)):
            return False
        before, plan = self._left, self._backfill.plan
        plan.plan_all()
        while self._overcounted:
            array = self._overcounted.pop()
            for kept, task in enumerate(self._waiting[array], 1):
                if task in plan.unreserved:
                    self._done.add(array)
                    self._uncount(self._groups[array][kept:])
                    break
        return self._left > before

    def _uncount(self, tasks: list[list[Hashable]]) -> None:
        self._left += len(tasks)
        for cap, (_, _, seen) in enumerate(self._caps):
            for groups in tasks:
                seen[groups[cap]] -= 1
