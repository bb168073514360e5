"""What the controller knows of jobs beyond the engine: their details, and the recently finished."""

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache

from rota.api import Job
from rota_live.stored.journal import Journal, as_json, to_json
from rota_live.stored.submission import ArraySpan, Details, Payload, TimeSignal
from rota_live.stored.task_rows import loads

MAX_FINISHED = 10_000
"""Beyond this many, finished jobs are left to sacct before MinJobAge has passed."""


def submission_of(job: Job) -> int:
    return job.id if job.array_id is None else job.array_id


@lru_cache(maxsize=1024)
def _details_from(text: str) -> Details:
    saved = loads(text)
    if "signal" in saved:
        saved["signal"] = TimeSignal(*saved["signal"])
    if "array" in saved:
        saved["array"] = ArraySpan(*saved["array"])
    for name in ("arguments", "mail_types"):
        saved[name] = tuple(saved.get(name, ()))
    return Details(**saved)


class JobIndex:
    """Changes go into the journal's batch."""

    def __init__(self, journal: Journal, live: Iterable[Job], finished: Iterable[Job]) -> None:
        self.finished = {job.id: job for job in sorted(finished, key=lambda job: job.end or 0)}
        """In the order in which they ended."""
        self._journal = journal
        self._details = journal.details()
        """As text, which takes a third of the memory. Few are asked for while their jobs wait."""
        self._members: dict[int, dict[int | None, int]] = {}
        """By array, the ids of its jobs by task number."""
        tasks = [job for job in (*live, *self.finished.values()) if job.array_id is not None]
        for job in sorted(tasks, key=lambda job: job.array_task or 0):
            self._members.setdefault(submission_of(job), {})[job.array_task] = job.id
        self._stored_payload = lru_cache(maxsize=4)(lambda key: Payload(*journal.payload(key)))

    def members(self, number: int) -> Iterable[int]:
        """The ids of an array's tasks in their order, or else the number itself."""
        return self._members[number].values() if number in self._members else (number,)

    def tasks(self, number: int) -> Mapping[int | None, int]:
        """The ids of an array's tasks, by their numbers."""
        return self._members.get(number, {})

    def is_whole(self, job: Job) -> bool:
        """No task of the job's array has been forgotten yet."""
        array = self.details(job).array
        return array is None or len(self._members[submission_of(job)]) == array.count

    def add(self, jobs: list[Job], details: Details, payload: Payload) -> None:
        if jobs[0].array_id is not None:
            self._members[jobs[0].array_id] = {job.array_task: job.id for job in jobs}
        self._keep(submission_of(jobs[0]), details, payload)

    def _keep(self, key: int, details: Details, payload: Payload) -> None:
        saved = as_json(details)
        self._details[key] = to_json(saved)
        self._journal.batch.submissions[key] = saved, payload

    def details(self, job: Job) -> Details:
        return _details_from(self._details[submission_of(job)])

    def change(self, job: Job, details: Details) -> None:
        self._keep(submission_of(job), details, self.payload(job))

    def payload(self, job: Job) -> Payload:
        key = submission_of(job)
        unwritten = self._journal.batch.submissions.get(key)
        payload: Payload = unwritten[1] if unwritten else self._stored_payload(key)
        return payload

    def oldest_end(self) -> int | None:
        return next((job.end or 0 for job in self.finished.values()), None)

    def purge(self, ended_before: int, awaited: Container[int]) -> Iterator[int]:
        """Forget finished jobs that are old enough or too many, and yield their ids."""
        excess = len(self.finished) - MAX_FINISHED
        for position, job in enumerate(list(self.finished.values())):
            if position >= excess and (job.end or 0) >= ended_before:
                return
            if job.id in awaited:
                continue
            del self.finished[job.id]
            self._journal.batch.jobs[job.id] = self._journal.batch.runs[job.id] = None
            key = submission_of(job)
            left = self._members.get(key, {})
            left.pop(job.array_task, None)
            if not left:
                self._members.pop(key, None)
                del self._details[key]
                self._journal.batch.submissions[key] = None
            yield job.id
