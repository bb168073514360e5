"""Arrays, and jobs that wait on other jobs."""

from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice
from typing import Literal

from rota.engine.entry import Entry
from rota.engine.state import State
from rota.errors import Refused
from rota.model.request import Dependency, JobSpec
from rota.model.verdicts import Wait

REMEMBERED_FAILURES = 20_000
_REMEMBERED_STARTS = 10_000
LONG_LIST = 16
"""A longer list of dependencies is not gone through again at each of its jobs' starts and ends."""

Progress = Literal["met", "unfulfilled", "failed"]
_Target = tuple[int, int | None]


@dataclass(slots=True)
class Tasks:
    """The unfinished tasks of an array."""

    by_number: dict[int, Entry] = field(default_factory=dict)
    running: int = 0
    throttle: int | None = None
    called: dict[int, Entry] = field(default_factory=dict)
    """By id, the tasks that run or queue within the throttle. Passes never see the others."""
    next_up: list[int] = field(default_factory=list)
    """A heap of the numbers of those others."""


class Dependencies:
    """Of finished jobs only the failures are kept, so any other past id has completed."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.arrays: dict[int, Tasks] = {}
        self.failed: dict[_Target, None] = {}
        self.forgotten_up_to = 0
        self.starts: dict[int, int] = {}
        """When the jobs that ended lately had started, for `after` with a delay."""
        self._waiting: dict[_Target, dict[int, None]] = {}
        self._waiting_for_failure: dict[_Target, dict[int, None]] = {}

    def check(self, spec: JobSpec, highest_id: int) -> None:
        for dependency in spec.dependencies:
            target = dependency.job
            if (
                dependency.kind == "singleton"
                or target in self._state.jobs
                or target in self.arrays
            ):
                continue
            if target is None or not 0 < target <= highest_id:
                raise Refused("Job dependency problem", f"there is no job {target}")
            if target <= self.forgotten_up_to and dependency.kind not in ("after", "afterany"):
                raise Refused("Job dependency problem", f"job {target} ended too long ago")

    def add(self, job: Entry) -> None:
        assert job.array_id is not None and job.array_task is not None
        tasks = self.arrays.setdefault(job.array_id, Tasks())
        tasks.by_number[job.array_task] = job
        tasks.throttle = job.spec.array.throttle if job.spec.array else None
        if job.placement is not None:
            tasks.running += 1
            tasks.called[job.id] = job

    def take_turn(self, job: Entry) -> Wait | None:
        """Let a task that is otherwise free to start into the queue, or say why not."""
        assert job.array_id is not None and job.array_task is not None
        tasks = self.arrays[job.array_id]
        if job.id in tasks.called or not tasks.throttle or len(tasks.called) < tasks.throttle:
            tasks.called[job.id] = job
            return None
        heappush(tasks.next_up, job.array_task)
        return _throttle(tasks)

    def give_up_turn(self, job: Entry) -> list[int]:
        """Give the ids of the tasks that may queue in place of one that is over or kept back."""
        assert job.array_id is not None
        self.arrays[job.array_id].called.pop(job.id, None)
        return self.call_next(job.array_id)

    def call_next(self, array_id: int) -> list[int]:
        tasks, ids = self.arrays[array_id], []
        while tasks.next_up and (not tasks.throttle or len(tasks.called) < tasks.throttle):
            task = tasks.by_number.get(heappop(tasks.next_up))
            if task and task.id not in tasks.called:
                tasks.called[task.id] = task
                ids.append(task.id)
        return ids

    def queued_task(self, array_id: int) -> Entry | None:
        """A task within the throttle that has yet to start."""
        called = reversed(self.arrays[array_id].called.values())
        return next((task for task in called if task.state == "PENDING"), None)

    def throttled(self, job: Entry) -> Wait | None:
        assert job.array_id is not None
        tasks = self.arrays[job.array_id]
        return _throttle(tasks) if tasks.throttle and tasks.running >= tasks.throttle else None

    def wait(self, job: Entry) -> Wait | None:
        """Why a job's dependencies keep it back. It is noted to be looked at again in time."""
        awaited: list[tuple[Dependency, _Target]] = []
        progress = [(d, self._progress(job, d, awaited)) for d in job.spec.dependencies]
        self._watch(job, awaited)
        states = [state for _, state in progress]
        if "met" in states if job.spec.any_dependency else set(states) == {"met"}:
            return None
        detail = ("?" if job.spec.any_dependency else ",").join(
            f"{_spelled(dependency)}({state})" for dependency, state in progress if state != "met"
        )
        if set(states) == {"failed"} if job.spec.any_dependency else "failed" in states:
            return Wait("DependencyNeverSatisfied", detail, never=True)
        return Wait("Dependency", detail)

    def _watch(self, job: Entry, awaited: list[tuple[Dependency, _Target]]) -> None:
        # Of many that are all needed, one will do. The middle one's end about halves the rest.
        sparing = len(awaited) > LONG_LIST and not job.spec.any_dependency
        for position, (dependency, target) in enumerate(awaited):
            if not sparing or position == len(awaited) // 2 or dependency.kind == "afternotok":
                self._waiting.setdefault(target, {})[job.id] = None
            elif dependency.kind in ("afterok", "aftercorr"):
                self._waiting_for_failure.setdefault(target, {})[job.id] = None

    def _progress(
        self, job: Entry, dependency: Dependency, awaited: list[tuple[Dependency, _Target]]
    ) -> Progress:
        def unfulfilled(target: _Target) -> Progress:
            awaited.append((dependency, target))
            return "unfulfilled"

        if dependency.job is None:
            rival = self._rival(job)
            return unfulfilled((rival.id, None)) if rival else "met"
        task = job.array_task if dependency.kind == "aftercorr" else dependency.task
        tasks = self.arrays.get(dependency.job)
        if tasks is None:
            single = self._state.jobs.get(dependency.job)
            unfinished = [single] if single else []
            if single or (dependency.job, -1) not in self.failed:
                task = None
        elif task is None:
            unfinished = list(
                islice(tasks.by_number.values(), None if dependency.kind == "after" else 1)
            )
        else:
            unfinished = [tasks.by_number[task]] if task in tasks.by_number else []
        target = (dependency.job, task)

        if dependency.kind == "after":
            starts = [other.start for other in unfinished if other.start is not None]
            if len(starts) < len(unfinished):
                return unfulfilled(target)
            moment = max([*starts, self.starts.get(dependency.job, 0)]) + dependency.delay
            if dependency.delay and moment > self._state.now:
                self._state.set_timer(moment, job.id)
                return "unfulfilled"
            return "met"
        if unfinished:
            return unfulfilled(target)
        if dependency.kind == "afterany":
            return "met"
        return "met" if (target in self.failed) == (dependency.kind == "afternotok") else "failed"

    def _rival(self, job: Entry) -> Entry | None:
        """A job of the same user and name that a singleton has to wait for."""
        for other in reversed(self._state.jobs.values()):
            if (
                other.spec.name == job.spec.name
                and other.user == job.user
                and (other.ordinal < job.ordinal or other.placement)
            ):
                return other
        return None

    def started(self, job: Entry) -> list[int]:
        """Note a start, and give the ids of the jobs to look at again."""
        if job.array_id is not None:
            self.arrays[job.array_id].running += 1
        return self._waiters(job) if self._waiting else []

    def stopped(self, job: Entry) -> None:
        if job.array_id is not None:
            self.arrays[job.array_id].running -= 1

    def ended(self, job: Entry) -> list[int]:
        """Note an end, and give the ids of the jobs to look at again."""
        called = []
        if job.array_id in self.arrays:
            assert job.array_id is not None and job.array_task is not None
            tasks = self.arrays[job.array_id].by_number
            tasks.pop(job.array_task, None)
            called = self.give_up_turn(job)
            if not tasks:
                del self.arrays[job.array_id]
        if len(self.starts) >= _REMEMBERED_STARTS:
            self.starts = dict(islice(self.starts.items(), _REMEMBERED_STARTS // 2, None))
        self.starts[job.array_id or job.id] = self._state.now if job.start is None else job.start
        if job.state != "COMPLETED":
            self.note_failure(job.id, job.array_id, job.array_task)
        if self._waiting_for_failure:
            called += self._let_down(job)
        return called + self._waiters(job) if self._waiting else called

    def note_failure(
        self, job_id: int, array_id: int | None = None, task: int | None = None
    ) -> None:
        self.failed[job_id, None] = None
        if array_id is not None:
            # Task -1 marks an array, some of whose tasks may have completed.
            self.failed |= dict.fromkeys([(array_id, None), (array_id, -1), (array_id, task)])
        if len(self.failed) > REMEMBERED_FAILURES and not self._state.assembly.site.replay:
            awaited = {d.job for job in self._state.jobs.values() for d in job.spec.dependencies}
            for target in list(islice(self.failed, REMEMBERED_FAILURES // 2)):
                del self.failed[target]
                if target[0] in awaited or target[0] in self.arrays:
                    self.failed[target] = None
                else:
                    self.forgotten_up_to = max(self.forgotten_up_to, target[0])

    def forget_failure(self, job: Entry) -> None:
        """A finished job runs again. Its array stays failed if another task has failed."""
        array = job.array_id
        if job.id != array:
            self.failed.pop((job.id, None), None)
        if array is not None and self.failed.pop((array, job.array_task), True) is None:
            failures = (task for target, task in self.failed if target == array)
            if all(task in (None, -1) for task in failures):
                self.failed.pop((array, None), None)
                self.failed.pop((array, -1), None)

    def _let_down(self, job: Entry) -> list[int]:
        over = {job.id, job.array_id or job.id}.difference(self.arrays)
        targets: list[_Target] = [(number, None) for number in sorted(over)]
        if job.array_id is not None:
            targets.append((job.array_id, job.array_task))
        watched = [(target, self._waiting_for_failure.pop(target, ())) for target in targets]
        return [waiter for target, ids in watched if target in self.failed for waiter in ids]

    def _waiters(self, job: Entry) -> list[int]:
        targets: list[_Target] = [(job.id, None)]
        if job.array_id is not None:
            targets.append((job.array_id, job.array_task))
            tasks = self.arrays.get(job.array_id)
            if tasks is None or tasks.running == len(tasks.by_number):
                targets.append((job.array_id, None))
        return [waiter for target in targets for waiter in self._waiting.pop(target, ())]


def _throttle(tasks: Tasks) -> Wait:
    return Wait("JobArrayTaskLimit", f"only {tasks.throttle} of its array may run at once")


def _spelled(dependency: Dependency) -> str:
    if dependency.job is None:
        return dependency.kind
    task = "" if dependency.task is None else f"_{dependency.task}"
    delay = f"+{dependency.delay // 60}" if dependency.delay else ""
    return f"{dependency.kind}:{dependency.job}{task}{delay}"
