"""`Jobs where Account=physics set QOS=low`: the same jobs, sent to another QOS or partition."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rota.api import JobSpec, Site
from rota.errors import InputError
from rota.notation import parse_time, quoted, split_list, suggest
from rota_replay.history import History
from rota_replay.submission import Submission
from rota_replay.whatif.demand import runs_at_start, time_limit_of
from rota_replay.whatif.words import pair, split
from rota_replay.work import cpus_asked, partitions_of
from rota_slurm.conf.records import no_such

_NAMES = ("User", "Account", "Partition", "QOS")
_AMOUNTS = ("TimeLimit", "CPUs", "Nodes", "GPUs")
_KEYS = {key.lower(): key for key in (*_NAMES, *_AMOUNTS)}
_SIGNS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONDITION = re.compile(r"(?:Num)?(\w+)([<>!]?=|[<>])(.+)", re.I)
_FORM = "Write, say, 'Jobs where Partition=main TimeLimit<=60 set Partition=short'"


@dataclass(frozen=True)
class Condition:
    key: str
    sign: str
    names: tuple[str, ...] = ()
    amount: int = 0

    @classmethod
    def parse(cls, word: str, place: str) -> "Condition":
        if not (found := _CONDITION.fullmatch(word)):
            raise InputError(place, f"{quoted(word)} is not a condition", _FORM)
        given, sign, value = found.groups()
        if not (key := _KEYS.get(given.lower())):
            cause = f"jobs cannot be chosen by {quoted(given)}"
            raise InputError(place, cause, suggest(given, _KEYS.values()))
        if key in _NAMES:
            if sign not in ("=", "!="):
                raise InputError(place, f"{key} is a name", f"Write {key}=A,B or {key}!=A,B")
            return cls(key, sign, names=split_list(value.lower()))
        try:
            return cls(key, sign, amount=parse_time(value) if key == "TimeLimit" else int(value))
        except ValueError:
            fix = "Write a whole number, or for TimeLimit a time such as 60, 4:00:00 or 2-0"
            raise InputError(place, f"{key} cannot be {quoted(value)}", fix) from None

    def holds(self, spec: JobSpec, site: Site) -> bool:
        if self.key in _AMOUNTS:
            return bool(_SIGNS[self.sign](_amount(self.key, spec, site), self.amount))
        among = any(name.lower() in self.names for name in names_of(self.key, spec, site))
        return among == (self.sign == "=")


def names_of(key: str, spec: JobSpec, site: Site) -> Sequence[str]:
    """With the site's defaults. A job is also of the accounts above its own."""
    accounts, partitions = site.accounts, [p.name for p in partitions_of(spec, site.cluster)]
    charge = accounts.charge(spec.user, spec.account, partitions[0] if partitions else None)
    return {
        "User": [spec.user],
        "Account": accounts.account_lineage(charge.account),
        "Partition": spec.partitions or partitions,
        "QOS": accounts.qos_named(spec.qos or charge.qos),
    }[key]


def kind_of(spec: JobSpec) -> tuple[object, ...]:
    """All that decides whether a request meets a condition, and how long it may run."""
    return spec.user, spec.account, spec.partition, spec.qos, spec.time_limit, *_size(spec).values()


def _amount(key: str, spec: JobSpec, site: Site) -> int:
    return time_limit_of(spec, site.cluster) if key == "TimeLimit" else _size(spec)[key]


def _size(spec: JobSpec) -> dict[str, int]:
    nodes = spec.nodes or 1
    units = {"node": nodes, "task": spec.tasks or nodes * (spec.tasks_per_node or 1)}
    gpus = sum(gres.count * units.get(gres.per, 1) for gres in spec.gres if gres.kind == "gpu")
    return {"CPUs": cpus_asked(spec), "Nodes": nodes, "GPUs": gpus}


@dataclass(frozen=True)
class Move:
    conditions: tuple[Condition, ...]
    partition: str | None
    qos: str | None
    place: str = field(repr=False)

    @classmethod
    def parse(cls, line: str) -> "Move":
        place = quoted(line)
        words = [word for word in split(line, place)[1:] if word.lower() != "where"]
        lower = [word.lower() for word in words]
        if "set" not in lower[:-1]:
            raise InputError(place, "it sets nothing", _FORM)
        at = lower.index("set")
        given = {key.lower(): value for key, value in (pair(w, line) for w in words[at + 1 :])}
        for key in given.keys() - {"partition", "qos"}:
            fix = "Put other changes before Jobs"
            if "time" in key:
                fix = "For a new time limit write, say, Partition.long.MaxTime=1-0 limits=cut"
            raise InputError(place, f"only Partition and QOS can be set, not {quoted(key)}", fix)
        if not all(map(split_list, given.values())):
            raise InputError(place, "it moves jobs to nowhere", _FORM)
        conditions = tuple(Condition.parse(word, place) for word in words[:at])
        return cls(conditions, given.get("partition"), given.get("qos"), place)

    def takes(self, spec: JobSpec, site: Site) -> bool:
        return all(condition.holds(spec, site) for condition in self.conditions)

    def check(self, specs: Sequence[JobSpec], baseline: Site, site: Site) -> None:
        """`specs` are the history's requests."""
        for name in split_list(self.partition or ""):
            if name not in site.cluster.partitions:
                raise InputError(self.place, *no_such("partition", name, site.cluster.partitions))
        for name in split_list(self.qos or ""):
            if name.lower() not in (known := qos_names(specs, site)):
                fix = f"Make it with, say, QOS.{name}.Priority=0. {suggest(name, known)}"
                raise InputError(self.place, f"there is no QOS {quoted(name)}", fix)
        for condition in (c for c in self.conditions if c.names):
            known = {
                name.lower() for spec in specs for name in names_of(condition.key, spec, baseline)
            }
            for name in (name for name in condition.names if name not in known):
                cause = f"no job of the history has {condition.key}={name}"
                raise InputError(self.place, cause, suggest(name, sorted(known)[:200]))
        if not any(self.takes(spec, baseline) for spec in specs):
            raise InputError(self.place, "no job of the history meets it", "Ease the conditions")


def qos_names(specs: Iterable[JobSpec], site: Site) -> set[str]:
    """In lower case. With no file of QOS, those that jobs and the site name are taken to exist."""
    accounts = site.accounts
    names = {*accounts.qos}
    if not accounts.qos_supplied:
        for text in {spec.qos for spec in specs}:
            names.update(split_list(text or ""))
        names.update(name for entry in accounts.associations for name in entry.qos or ())
    return {name.lower() for name in names}


def with_moves(history: History, baseline: Site, site: Site, moves: Sequence[Move]) -> History:
    """Conditions are about a job as the baseline has it. Of two moves, the later decides.

    A job that was running at the start stays where it is.
    """
    known: dict[int, JobSpec] = {}

    def sent(job: Submission) -> Submission:
        if job.refusal is not None or runs_at_start(job, history):
            return job
        if id(job.spec) not in known:
            known[id(job.spec)] = moved(job.spec, baseline, site, moves)
        return job if known[id(job.spec)] is job.spec else replace(job, spec=known[id(job.spec)])

    return replace(history, submissions=list(map(sent, history.submissions))) if moves else history


def moved(spec: JobSpec, baseline: Site, site: Site, moves: Sequence[Move]) -> JobSpec:
    fields: dict[str, Any] = {}
    for move in (move for move in moves if move.takes(spec, baseline)):
        fields |= {key: name for key in ("partition", "qos") if (name := getattr(move, key))}
    if not fields:
        return spec
    spec, index_of = spec.replace(**fields), site.cluster.nodes.index_of
    partitions = partitions_of(spec, site.cluster)
    named = [index_of[name] for name in spec.node_list if name in index_of]
    if all(any(node in partition.nodes for partition in partitions) for node in named):
        return spec
    # Nobody would go on naming the nodes of the partition that they have left.
    return spec.replace(node_list=(), nodes=spec.nodes or len(spec.node_list))
