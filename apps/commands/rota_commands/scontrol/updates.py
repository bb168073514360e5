"""`scontrol update JobId=...` and `JobName=...`. Values are read as sbatch reads them."""

import os
import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from rota.api import UNLIMITED, Array, Job, JobSpec
from rota.errors import Refused
from rota.notation import parse_time, parse_yes_no, whole_minutes
from rota_commands.common.words import refusal
from rota_commands.listing.job_fields import MAX_PRIORITY
from rota_commands.scontrol.jobs import change_all, for_each, named
from rota_commands.scontrol.request import Invocation, Pair, Pairs
from rota_live.view import Dialogue, Failure, require_small_copies, user_name
from rota_slurm.moments import parse_moment
from rota_slurm.printing import masked, without_surrogates
from rota_slurm.sbatch import values as v
from rota_slurm.sbatch.dependencies import parse_dependencies
from rota_slurm.sbatch.gres import parse_gres

_Changes = dict[str, Any]


def _field(name: str, read: Callable[[str], object], **cleared: None) -> Callable[[str], _Changes]:
    return lambda value: {**cleared, name: read(value)}


def _fields(read: Callable[[str], tuple[Any, ...]], *names: str) -> Callable[[str], _Changes]:
    return lambda value: dict(zip(names, read(value), strict=True))


def _memory(name: str) -> Callable[[str], _Changes]:
    return _field(name, v.megabytes, memory=None, memory_per_cpu=None, memory_per_gpu=None)


def _first_count(value: str) -> int:
    return v.count(value.partition("-")[0])


def _within(value: str, least: int, most: int) -> int:
    if not (re.fullmatch(r"[+-]?[0-9]{1,10}", value) and least <= int(value) <= most):
        raise ValueError(f"it must be a whole number from {least} to {most}")
    return int(value)


_OF_SPEC = {
    "account": _field("account", v.name),
    "comment": _field("comment", without_surrogates),
    "contiguous": _field("contiguous", parse_yes_no),
    "cpuspertask": _field("cpus_per_task", v.count, cpus_per_gpu=None),
    "dependency": _fields(parse_dependencies, "dependencies", "any_dependency"),
    "excnodelist": _field("exclude", v.hosts),
    "features": _field("features", v.name),
    "licenses": _field("licenses", v.licenses),
    "mincpusnode": _field("min_cpus", v.count),
    "minmemorycpu": _memory("memory_per_cpu"),
    "minmemorynode": _memory("memory"),
    "mailtype": _field("mail_types", v.mail_types),
    "mailuser": _field("mail_user", v.mail_user),
    "mintmpdisknode": _field("min_tmp_disk", v.megabytes),
    "nice": _field("nice", v.nice),
    "numcpus": _field("cpus", _first_count),
    "oversubscribe": _field("oversubscribe", parse_yes_no),
    "partition": _field("partition", v.name),
    "qos": _field("qos", v.name),
    "requeue": _field("requeue", parse_yes_no),
    "reservationname": _field("reservation", v.name),
    "sitefactor": _field("site_factor", lambda text: _within(text, -v.MAX_NICE, v.MAX_NICE)),
    "switches": _fields(v.switches, "switches", "switch_wait"),
    "taskspernode": _field("tasks_per_node", v.count),
    "threadspercore": _field("threads_per_core", v.count),
    "timemin": _field("time_min", v.time_min),
    "wckey": _field("wckey", v.name),
    **dict.fromkeys(("name", "jobname"), _field("name", without_surrogates)),
    **dict.fromkeys(("gres", "trespernode"), _field("gres", parse_gres)),
    **dict.fromkeys(("nodelist", "reqnodelist"), _field("node_list", v.hosts)),
    **dict.fromkeys(
        ("numnodes", "reqnodes"), _fields(v.node_count, "nodes", "max_nodes", "node_counts")
    ),
    **dict.fromkeys(("numtasks", "reqprocs"), _field("tasks", v.count)),
}
_MOMENTS = {"starttime": "begin", "eligibletime": "begin", "deadline": "deadline"}
_PATHS = {"stdin": "stdin", "stdout": "stdout", "stderr": "stderr", "workdir": "work_dir"}
_COPIED = frozenset(("comment", "extra", "dependencies", "exclude", "node_list"))
_EXTRA = "extra."
_KEYS = [*_OF_SPEC, *_MOMENTS, *_PATHS]
_KEYS += ["arraytaskthrottle", "endtime", "priority", "timelimit"]


class _Update:
    """The changes that are asked for, all parsed before any job is touched."""

    def __init__(self, request: Invocation, pairs: Pairs) -> None:
        if not pairs:
            raise refusal("No changes specified")
        self._request = request
        self.changes: _Changes = {}
        self.paths: dict[str, str] = {}
        self.hold = False
        self._copies = 0
        self._told: set[tuple[str, ...]] = set()
        self._too_large: Refused | None = None
        self.throttle: int | None = None
        self.more_time: int | None = None
        self.end: int | None = None
        self._made: dict[tuple[int, int | None, bool], tuple[JobSpec, JobSpec]] = {}
        self.extra: dict[str, str] = {}
        for pair in [p for p in pairs if p.key.lower().startswith(_EXTRA) and not p.sign]:
            pairs.remove(pair)
            self.extra[pair.key.lower().removeprefix(_EXTRA)] = without_surrogates(pair.value)
        for key, pair in pairs.named(_KEYS, signed=["timelimit"]).items():
            try:
                self._read(key, pair)
            except ValueError as error:
                raise Failure(f"Invalid {pair.key} value: {error}") from None
            except Refused as error:
                raise Failure(str(error)) from None

    def _read(self, key: str, pair: Pair) -> None:
        call, value, now = self._request.call, pair.value, self._request.controller.now
        if key == "partition" and not value:
            raise Refused("Invalid partition name specified")
        if key in _OF_SPEC:
            self.changes |= _OF_SPEC[key](value)
        elif key in _MOMENTS:
            self.changes[_MOMENTS[key]] = parse_moment(value, now, zone=call.timezone)
        elif key in _PATHS:
            self.paths[_PATHS[key]] = os.path.join(call.cwd, value) if key == "workdir" else value
        elif key == "arraytaskthrottle":
            self.throttle = v.whole(value)
        elif key == "endtime":
            self.end = parse_moment(value, now, zone=call.timezone)
        elif key == "priority":
            if priority := _within(value, 0, MAX_PRIORITY):
                self.changes["priority"] = priority
            self.hold = not priority
        elif pair.sign or (value.startswith(("+", "-")) and value != "-1"):
            seconds = whole_minutes(parse_time(value.lstrip("+-")))
            self.more_time = -seconds if (pair.sign or value[0]) == "-" else seconds
        else:
            self.changes["time_limit"] = v.time_limit(value)

    def _time_limit(self, job: Job) -> int | None:
        if self.end is not None:
            if job.start is None:
                raise Refused("Job is not running", "set TimeLimit, not EndTime")
            now = self._request.controller.now
            limit = job.elapsed(now) + self.end - now
        elif self.more_time is not None:
            if job.time_limit >= UNLIMITED:
                raise Refused("Requested time limit is invalid", "it has no limit to add to")
            limit = job.time_limit + self.more_time
        else:
            return self.changes.get("time_limit")
        if limit <= 0:
            raise Refused("Requested time limit is invalid", "no time would be left")
        return -1 if limit >= UNLIMITED else limit

    def _spec(self, job: Job, time_limit: int | None) -> JobSpec:
        # The tasks of an array share one request, and go on sharing it.
        old = job.spec
        key = id(old), time_limit, job.state == "PENDING"
        if key not in self._made:
            if self._too_large:
                raise self._too_large.with_traceback(None)
            changes: _Changes = self.changes | ({"time_limit": time_limit} if time_limit else {})
            if "priority" in changes and job.state == "PENDING":
                changes.setdefault("nice", 0)
            if "gres" in changes:
                changes["gres"] += tuple(gres for gres in old.gres if gres.per != "node")
            if self.extra:
                extra = {**old.extra, **self.extra}
                changes["extra"] = {n: extra[n] for n in extra if self.extra.get(n) != ""}
            if self.throttle is not None:
                if old.array is None:
                    raise Refused("Invalid job array specification", "the job is not an array")
                changes["array"] = Array(old.array.tasks, self.throttle or None)
            try:
                new = old.replace(**changes)
            except ValidationError as error:
                raise Refused("Invalid job specification", error.errors()[0]["msg"]) from None
            if not _COPIED.isdisjoint(changes):
                self._copies += self._request.controller.queue.array_size(job.array_id or 0) or 1
                try:
                    require_small_copies(new, self._copies)
                except Refused as refused:
                    self._too_large = refused
                    raise
            self._made[key] = old, old if new == old else new
        return self._made[key][1]

    def apply(self, job: Job) -> None:
        jobs, dialogue = self._request.controller.jobs, Dialogue()
        if job.held and "priority" in self.changes:
            raise Refused("Job is in held state, pending scheduler release")
        try:
            jobs.modify(job, self._spec(job, self._time_limit(job)), dialogue, **self.paths)
        finally:
            if (
                lines := tuple(dialogue.lines())
            ) not in self._told:  # An array's tasks repeat them.
                self._told.add(lines)
                for line in lines:
                    self._request.call.err(f"scontrol: error: {line}\n")
        if self.hold:
            jobs.hold(job)

    def applies(self, job: Job) -> bool:
        """Whether a task that has started is meant too, when a whole array is named."""
        at_any_time = {"time_limit", "name", "comment", "requeue", "priority", "site_factor"}
        return job.state == "PENDING" or (self.changes.keys() <= at_any_time and not self.extra)


def update(request: Invocation, ids: str, pairs: Pairs) -> int:
    asked = _Update(request, pairs)
    if asked.throttle is not None and "_" in ids:
        raise Failure("ArrayTaskThrottle belongs to a whole array: leave the task out of JobId")
    return for_each(request, [ids], asked.apply, asked.applies)


def update_named(request: Invocation, name: str, pairs: Pairs) -> int:
    """Change every job of a name, or those of one `UserID`."""
    jobs, whose = named(request, name), ""
    if (given := pairs.take("userid")) is not None:
        if (user := user_name(given)) is None:
            raise refusal(f"Invalid UserID: {given}\nRequest aborted")
        jobs, whose = [job for job in jobs if job.user == user], f"user ID {given} and "
    asked = _Update(request, pairs)
    if not jobs:
        raise Failure(masked(f"No jobs with {whose}name '{name}'"))
    return change_all(request, name, jobs, asked.apply, asked.applies)
