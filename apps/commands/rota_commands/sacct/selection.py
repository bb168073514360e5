"""Which jobs and steps sacct's options ask for."""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import TypeVar

from rota.api import UNLIMITED, JobQuery, JobRecord, StepRecord
from rota.notation import parse_count, parse_time
from rota_commands.common.ids import group_id, user_names
from rota_commands.common.usage import chosen, distinct_ids, hosts, split_ids
from rota_commands.sacct.fields import Row, association_id, reason_of
from rota_live.view import Call, ControllerView, Failure, parse_id
from rota_slurm.getopt import OptionError, Parsed
from rota_slurm.moments import format_moment, parse_moment
from rota_slurm.printing import masked
from rota_slurm.states import STATE_OF_CODE

FILTERS = {
    "j|jobs=": "these jobs or steps, as in 7,8_2,9.batch",
    "S|starttime=": "jobs from this time on; by default, midnight",
    "E|endtime=": "jobs up to this time",
    "s|state=": "jobs in these states during the period",
    "a|allusers": "everyone's jobs",
    "u|user|uid=": "these users' jobs; -1 is everyone",
    "g|group|gid=": "these groups' jobs",
    "A|accounts=": "jobs of these accounts",
    "x|associations=": "jobs of the associations with these ids",
    "r|partition=": "jobs in these partitions",
    "q|qos=": "jobs with these QOS",
    "name=": "jobs with these names",
    "N|nodelist=": "jobs that ran on any of these nodes",
    "i|nnodes=": "jobs with this many nodes, or MIN-MAX",
    "I|ncpus=": "jobs with this many CPUs, or MIN-MAX",
    "k|timelimit-min=": "jobs with this time limit",
    "K|timelimit-max=": "or with one from -k up to this",
    "C|constraints=": "jobs that asked for all of these features",
    "R|reason=": "jobs that last waited for one of these reasons",
    "W|wckeys=": "jobs with these wckeys",
}
_STEP = re.compile(r"batch|extern|interactive|[0-9]{1,10}")

Timed = TypeVar("Timed", JobRecord, StepRecord)


def _fatal(message: str) -> OptionError:
    return OptionError(masked(message), kind="fatal")


class Selection:
    def __init__(self, call: Call, controller: ControllerView, options: Parsed) -> None:
        self._ids: dict[int, list[tuple[Container[int | None] | None, str]]] = {}
        self._tasks: dict[tuple[int | None, int | None], set[str]] = {}
        """Single tasks apart from `_ids`, since a client may name thousands of one array."""
        for item in distinct_ids(split_ids(",".join(options.all("jobs")))):
            self._add_id(item)
        self._states = set(map(_state, options.items("state")))
        self._truncating, self._jobs_only = "truncate" in options, "allocations" in options
        self.since, self.until = self._period(call, controller.now, options)

        def either_case(option: str) -> set[str] | None:
            names = chosen(options, option)
            return names and names | set(map(str.lower, names))

        users = _users(options, controller)
        if users is None and not ("user" in options or self._ids or call.caller.uid == 0):
            users = {call.caller.user}
        self.query = JobQuery(
            numbers=self._ids.keys() or None,
            users=None if "allusers" in options else users,
            accounts=either_case("accounts"),
            qos=either_case("qos"),
            names=chosen(options, "name", lower=True),
            states=None if self._states & {"PENDING", "RUNNING"} else self._states or None,
            since=self.since,
            until=self.until,
        )
        try:
            self._tests = list(_tests(options, controller))
        except ValueError as error:
            raise Failure(masked(str(error))) from None

    def _add_id(self, item: str) -> None:
        job, dot, step = item.partition(".")
        try:
            number, tasks = parse_id(job)
        except ValueError:
            raise _fatal(f"Bad job/step specified: {item}") from None
        if dot and not _STEP.fullmatch(step):
            raise _fatal(f"Bad step specified: {item}")
        whole = self._ids.setdefault(number, [])
        if (task := job.partition("_")[2]).isdigit():
            self._tasks.setdefault((number, int(task)), set()).add(step)
        else:
            whole.append((tasks, step))

    def _period(self, call: Call, now: int, options: Parsed) -> tuple[int, int]:
        def moment(text: str) -> int:
            try:
                return parse_moment(text, now, past=True, zone=call.timezone)
            except ValueError as error:
                message = f"Invalid time specification (pos=0): {masked(text)}\n{error}"
                raise Failure(message, bare=True) from None

        start, end = options.get("starttime"), options.get("endtime")
        since = moment(start or ("uts0" if self._ids else "now" if self._states else "today"))
        until = moment(end) if end else since if start and self._states else now
        if since > until:
            first, last = (format_moment(t, zone=call.timezone) for t in (since, until))
            raise Failure(f"Start time ({first}) requested is after end time ({last}).")
        return since, until

    @property
    def names_tasks(self) -> bool:
        return bool(self._tasks) or any(t is not None for ids in self._ids.values() for t, _ in ids)

    def has_all_of(self, array: int) -> bool:
        return not self._ids or any(tasks is None for tasks, _ in self._ids.get(array, ()))

    def _asked(self, job: JobRecord) -> set[str]:
        """The steps of a job that were named; an empty name stands for the job and all of them."""
        if not self._ids:
            return {""}
        own = {step for tasks, step in self._ids.get(job.number, ()) if tasks is None}
        own.update(self._tasks.get((job.array_id, job.array_task), ()))
        in_array = self._ids.get(job.array_id or 0, ())
        return own | {step for tasks, step in in_array if tasks is None or job.array_task in tasks}

    def wants(self, job: JobRecord) -> bool:
        return (
            bool(self._asked(job))
            and all(test(job) for test in self._tests)
            and (not self._states or any(self._was(job, state) for state in self._states))
        )

    def _was(self, job: JobRecord, state: str) -> bool:
        if state == "PENDING":
            first, last = job.submit, job.end if job.start is None else job.start
            return first <= self.until and (last is None or last > max(first, self.since))
        if state == "RUNNING":
            if job.start is None or job.start > self.until:
                return False
            return job.end is None or job.end > self.since or self.since <= job.start < self.until
        return job.state == state and (job.end is None or job.end <= self.until)

    def lines(self, row: Row) -> Iterator[Row]:
        """The job's own line and its steps', as far as they were asked for."""
        asked = self._asked(row.job)
        if "" in asked or self._jobs_only:
            yield row
        for step in sorted(row.steps, key=lambda s: (s.step.isdigit(), len(s.step), s.step)):
            if "" in asked or step.step in asked:
                yield Row(row.job, (step,), row.label, step)

    def clipped(self, record: Timed) -> Timed:
        """Under `--truncate`, with its start and end inside the period."""
        if not self._truncating or record.start is None:
            return record
        start = min(max(record.start, self.since), self.until)
        end = self.until if record.end is None else min(record.end, self.until)
        return replace(record, start=start, end=max(start, end))


def _state(text: str) -> str:
    state = STATE_OF_CODE.get(text.upper(), text.upper())
    if state not in STATE_OF_CODE.values():
        raise _fatal(f"unrecognized job state value '{text}'")
    return state


def _users(options: Parsed, controller: ControllerView) -> set[str] | None:
    def unknown(name: str) -> None:
        # Someone who has left keeps their history.
        if not controller.site.accounts.has_user(name):
            raise Failure(f"Invalid user id: {masked(name)}")

    named = chosen(options, "user")
    return None if named is None or "-1" in named else user_names(named or {""}, unknown)


def _range(text: str) -> range:
    low, dash, high = text.partition("-")
    return range(parse_count(low), parse_count(high if dash else low) + 1)


def _tests(options: Parsed, controller: ControllerView) -> Iterator[Callable[[JobRecord], bool]]:
    """What the storage is not asked to test."""
    if (partitions := chosen(options, "partition")) is not None:
        yield lambda job: not partitions.isdisjoint(job.partition.split(","))
    if "group" in options:
        groups = set(map(group_id, options.items("group")))
        yield lambda job: job.gid in groups
    if "associations" in options:
        ids = set(map(parse_count, options.items("associations")))
        yield lambda job: association_id(job, controller.site.accounts) in ids
    if "nodelist" in options:
        nodes = set(hosts(",".join(options.all("nodelist"))))
        yield lambda job: bool(job.node_list) and not nodes.isdisjoint(hosts(job.node_list))
    if (text := options.get("nnodes")) is not None:
        node_counts = _range(text)
        yield lambda job: job.nodes in node_counts
    if (text := options.get("ncpus")) is not None:
        cpu_counts = _range(text)
        yield lambda job: job.cpus in cpu_counts
    if (text := options.get("timelimit-min")) is not None:
        shortest, longest = parse_time(text), parse_time(options.get("timelimit-max") or text)
        yield lambda job: shortest <= (job.time_limit or UNLIMITED) <= longest
    elif "timelimit-max" in options:
        raise ValueError("-K is the end of a range: give its start with -k")
    if features := set(options.items("constraints")):
        yield lambda job: features.issubset(re.split(r"[&|,()\[\]*]", job.constraints))
    if (reasons := chosen(options, "reason", lower=True)) is not None:
        yield lambda job: reason_of(job).lower() in reasons
    if (wckeys := chosen(options, "wckeys")) is not None:
        yield lambda job: job.wckey in wckeys
