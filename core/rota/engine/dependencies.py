"""Jobs that wait on other jobs. One is put up for review when what it awaits has happened."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from rota.engine.arrays import ArrayTasks
from rota.engine.queued import QueuedJob
from rota.engine.singletons import JobsByName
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
_Outcome = Literal["start", "end", "success", "failure"]

# By kind, the outcome that settles a list at once: if all of it is needed, and if any will do.
_FAILS: dict[str, _Outcome] = {
    "afterok": "failure",
    "aftercorr": "failure",
    "afternotok": "success",
}
_MEETS: dict[str, _Outcome] = {
    "afterok": "success",
    "aftercorr": "success",
    "afternotok": "failure",
}


class Dependencies:
    """Of finished jobs only the failures are kept, so any other past id has completed."""

    def __init__(self, state: State) -> None:
        self._state, self._arrays = state, state.arrays
        self.failed: dict[_Target, None] = {}
        self.forgotten_up_to = 0
        self.starts: dict[int, int] = {}
        """When the jobs that ended lately had started, for `after` with a delay."""
        self._failed_tasks: Counter[int] = Counter()
        """By array, how many of its tasks are in `failed`."""
        self._kept_failures = 0
        """How many were left when some were last forgotten."""
        self._waiting: dict[_Target, dict[_Outcome, dict[int, None]]] = {}
        self._by_name: JobsByName | None = None
        """Kept from the first singleton on."""
        self._upstream: tuple[object, set[int]] = None, set()
        """The last list checked for a circle, and the jobs that it depends on."""

    def check(self, spec: JobSpec) -> None:
        jobs, highest_id = self._state.jobs, self._state.next_id - 1
        for dependency in spec.dependencies:
            target = dependency.job
            if dependency.kind == "singleton" or target in jobs or target in self._arrays:
                continue
            if target is None or not 0 < target <= highest_id:
                raise Refused("Job dependency problem", f"there is no job {target}")
            if target <= self.forgotten_up_to and dependency.kind not in ("after", "afterany"):
                raise Refused("Job dependency problem", f"job {target} ended too long ago")

    def refuse_circle(self, job: QueuedJob, dependencies: tuple[Dependency, ...]) -> None:
        # One update gives many jobs the same list, so what lies behind it is gone through once.
        if (key := (self._state.now, dependencies)) != self._upstream[0]:
            ahead, seen = [d.job for d in dependencies], set()
            while ahead:
                if (target := ahead.pop()) is not None and target not in seen:
                    seen.add(target)
                    ahead += (d.job for d in _conditions(self._unfinished(target)))
            self._upstream = key, seen
        if not self._upstream[1].isdisjoint((job.id, job.array_id)):
            raise Refused("Circular job dependency")

    def _unfinished(self, number: int) -> Iterable[QueuedJob]:
        if number in self._arrays:
            return self._arrays[number].by_number.values()
        return [self._state.jobs[number]] if number in self._state.jobs else []

    def conditions(self) -> Iterator[Dependency]:
        """Those of all unfinished jobs."""
        return _conditions(self._state.jobs.values())

    def add(self, job: QueuedJob) -> None:
        if self._by_name:
            self._by_name.add(job)
        if job.array_id is not None:
            if job.array_id not in self._arrays:
                self._arrays[job.array_id] = ArrayTasks()
            self._arrays[job.array_id].add(job)

    def change(self, job: QueuedJob, spec: JobSpec) -> None:
        """Give a job another request. A new name frees the singleton that waited for it."""
        if self._by_name and spec.name != job.spec.name:
            self._by_name.remove(job)
            job.spec = spec
            self._by_name.add(job)
            self._wake(_own(job), "end")
        job.spec = spec

    def wait(self, job: QueuedJob) -> Wait | None:
        """Why a job's dependencies keep it back. It will be reviewed when that may change."""
        awaited: list[tuple[Dependency, _Target]] = []
        moments: list[int] = []
        progress = [(d, self._progress(job, d, awaited, moments)) for d in job.spec.dependencies]
        self._watch(job, awaited)
        if len(moments) > LONG_LIST:
            moments = [min(moments) if job.spec.any_dependency else max(moments)]
        for moment in moments:
            self._state.set_timer(moment, job.id)
        states = [state for _, state in progress]
        if "met" in states if job.spec.any_dependency else set(states) == {"met"}:
            return None
        detail = ("?" if job.spec.any_dependency else ",").join(
            f"{_spelled(dependency)}({state})" for dependency, state in progress if state != "met"
        )
        if set(states) == {"failed"} if job.spec.any_dependency else "failed" in states:
            return Wait("DependencyNeverSatisfied", detail, never=True)
        return Wait("Dependency", detail)

    def _watch(self, job: QueuedJob, awaited: list[tuple[Dependency, _Target]]) -> None:
        # Of a long list, watch for what would settle it, and for the middle one's end, which
        # about halves the rest.
        for position, (dependency, target) in enumerate(awaited):
            outcome: _Outcome | None = "start" if dependency.kind == "after" else "end"
            if len(awaited) > LONG_LIST and position != len(awaited) // 2:
                either = job.spec.any_dependency
                outcome = (
                    _MEETS.get(dependency.kind, outcome) if either else _FAILS.get(dependency.kind)
                )
            if outcome:
                self._waiting.setdefault(target, {}).setdefault(outcome, {})[job.id] = None

    def _progress(
        self,
        job: QueuedJob,
        dependency: Dependency,
        awaited: list[tuple[Dependency, _Target]],
        moments: list[int],
    ) -> Progress:
        def unfulfilled(target: _Target) -> Progress:
            awaited.append((dependency, target))
            return "unfulfilled"

        if dependency.job is None:
            self._by_name = self._by_name or JobsByName(self._state.jobs.values())
            blocker = self._by_name.blocker(job)
            return unfulfilled(_own(blocker)) if blocker else "met"
        task = job.array_task if dependency.kind == "aftercorr" else dependency.task
        tasks = self._arrays.get(dependency.job)
        if tasks and task is None:
            over, start = False, tasks.last_start if tasks.all_started() else None
        else:
            if tasks and task is not None:
                other = tasks.by_number.get(task)
            else:
                other = self._state.jobs.get(dependency.job)
                if other or (dependency.job, -1) not in self.failed:
                    task = None
            over, start = other is None, other.start if other else 0
        target = (dependency.job, task)

        if dependency.kind == "after":
            if start is None:
                return unfulfilled(target)
            moment = max(start, self.starts.get(dependency.job, 0)) + dependency.delay
            if dependency.delay and moment > self._state.now:
                moments.append(moment)
                return "unfulfilled"
            return "met"
        if not over:
            return unfulfilled(target)
        if dependency.kind == "afterany":
            return "met"
        return "met" if (target in self.failed) == (dependency.kind == "afternotok") else "failed"

    def started(self, job: QueuedJob) -> None:
        if self._by_name:
            self._by_name.started(job)
        if job.array_id is not None:
            self._arrays[job.array_id].started(job)
        if self._waiting:
            self._wake_dependents(job, over=False)

    def stopped(self, job: QueuedJob) -> None:
        if self._by_name:
            self._by_name.stopped(job)
        if job.array_id is not None:
            self._arrays[job.array_id].running -= 1

    def requeued(self, job: QueuedJob) -> None:
        """An earlier singleton now goes first."""
        self._wake(_own(job), "end")

    def ended(self, job: QueuedJob) -> None:
        if self._by_name:
            self._by_name.remove(job)
        if job.array_id is not None and (tasks := self._arrays.get(job.array_id)):
            tasks.by_number.pop(job.array_task or 0, None)
            self._state.to_review += tasks.release_slot(job)
            if not tasks.by_number:
                del self._arrays[job.array_id]
        if len(self.starts) >= _REMEMBERED_STARTS:
            self.starts = dict(islice(self.starts.items(), _REMEMBERED_STARTS // 2, None))
        self.starts[job.array_id or job.id] = self._state.now if job.start is None else job.start
        if job.state != "COMPLETED":
            self.note_failure(job.id, job.array_id, job.array_task)
        if self._waiting:
            self._wake_dependents(job, over=True)

    def note_failure(
        self, job_id: int, array_id: int | None = None, task: int | None = None
    ) -> None:
        self.failed[job_id, None] = None
        if array_id is not None:
            # Task -1 marks an array, some of whose tasks may have completed.
            self.remember([(array_id, None), (array_id, -1), (array_id, task)])
        # Those that are awaited stay, so the next sweep waits until they have doubled.
        most = max(REMEMBERED_FAILURES, 2 * self._kept_failures)
        if len(self.failed) > most and not self._state.assembly.site.mode.keep_history:
            awaited = {dependency.job for dependency in self.conditions()}
            for target in list(islice(self.failed, len(self.failed) - REMEMBERED_FAILURES // 2)):
                if target[0] not in awaited and target[0] not in self._arrays:
                    self._forget(target)
                    self.forgotten_up_to = max(self.forgotten_up_to, target[0])
            self._kept_failures = len(self.failed)

    def remember(self, failures: Iterable[_Target]) -> None:
        for target in failures:
            if target not in self.failed:
                self.failed[target] = None
                if target[1] not in (None, -1):
                    self._failed_tasks[target[0]] += 1

    def _forget(self, target: _Target) -> None:
        if self.failed.pop(target, True) is None and target[1] not in (None, -1):
            self._failed_tasks[target[0]] -= 1
            if not self._failed_tasks[target[0]]:
                del self._failed_tasks[target[0]]

    def forget_failure(self, job: QueuedJob) -> None:
        """A finished job runs again. Its array stays failed if another task has failed."""
        array = job.array_id
        if job.id != array:
            self._forget((job.id, None))
        if array is not None and (array, job.array_task) in self.failed:
            self._forget((array, job.array_task))
            if array not in self._failed_tasks:
                self._forget((array, None))
                self._forget((array, -1))

    def _wake_dependents(self, job: QueuedJob, *, over: bool) -> None:
        targets: list[tuple[_Target, bool]] = []
        if job.id != job.array_id:
            targets.append(((job.id, None), over))
        if job.array_id is not None:
            targets.append((_own(job), over))
            tasks = self._arrays.get(job.array_id)
            if tasks is None or tasks.all_started():
                targets.append(((job.array_id, None), tasks is None))
        for target, ended in targets:
            self._wake(target, "start")
            if ended:
                self._wake(target, "end")
                self._wake(target, "failure" if target in self.failed else "success")
                self._waiting.pop(target, None)

    def _wake(self, target: _Target, outcome: _Outcome) -> None:
        if target in self._waiting:
            self._state.to_review += self._waiting[target].pop(outcome, ())


def _own(job: QueuedJob) -> _Target:
    """The job alone, also if its id is that of its array."""
    return job.array_id or job.id, job.array_task


def _conditions(jobs: Iterable[QueuedJob]) -> Iterator[Dependency]:
    """A list that the tasks of an array share is given once."""
    lists = {id(job.spec): job.spec.dependencies for job in jobs if job.spec.dependencies}
    for shared in lists.values():
        yield from shared


def _spelled(dependency: Dependency) -> str:
    if dependency.job is None:
        return dependency.kind
    task = "" if dependency.task is None else f"_{dependency.task}"
    delay = f"+{dependency.delay // 60}" if dependency.delay else ""
    return f"{dependency.kind}:{dependency.job}{task}{delay}"
