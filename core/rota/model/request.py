"""The job specification: what a submission asks of the scheduler."""

import dataclasses
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator
from pydantic.dataclasses import dataclass

from rota.errors import Refused
from rota.model.options import NO_EXTRA, Extra

MAX_COUNT = 2**31 - 1

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
Megabytes = Annotated[int, Field(ge=0, le=2**40)]
Seconds = Annotated[int, Field(ge=1, lt=2**40)]
Moment = Annotated[int, Field(ge=0, lt=2**40)]
Name = Annotated[str, Field(min_length=1, max_length=1024)]

PLUGIN_FIELDS = ("affinity", "anti_affinity", "data_sets")
"""The fields of a JobSpec that mean nothing unless a plugin says that it carries them out."""

INVALID_GRES = "Invalid generic resource (gres) specification"
_IMPLIED = (("job", "node", "nodes"), ("job", "task", "tasks"), ("node", "task", "tasks_per_node"))
_PREFERRED: tuple[Any, ...] = ("node", "task", "job", "socket")

_STRICT = ConfigDict(extra="forbid")


@dataclass(frozen=True, slots=True, config=_STRICT)
class Gres:
    """A generic resource, named as `gpu` (any type) or `gpu:a100`."""

    name: Name
    count: Annotated[int, Field(ge=1, le=2**50)] = 1
    per: Literal["node", "job", "task", "socket"] = "node"

    @property
    def kind(self) -> str:
        """Its name without the type: `gpu`."""
        return self.name.partition(":")[0]


@dataclass(frozen=True, slots=True, config=_STRICT)
class Dependency:
    """A condition on another job, or on one task of an array. `singleton` names no job."""

    kind: Literal["after", "afterany", "afterok", "afternotok", "aftercorr", "singleton"]
    job: int | None = None
    task: int | None = None
    delay: Annotated[int, Field(ge=0, lt=2**40)] = 0
    """Seconds to wait once an `after` job has started."""


@dataclass(frozen=True, slots=True, config=_STRICT)
class Array:
    """The task numbers of a job array, and how many of them may run at once."""

    tasks: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]
    throttle: Count | None = None


@dataclass(frozen=True, slots=True, kw_only=True, config=_STRICT)
class JobSpec:
    """A validated request. Times are seconds, sizes MB, and None is "not asked for"."""

    user: Name
    type: Literal["batch", "interactive"]
    name: Annotated[str, Field(max_length=1024)] = ""
    comment: Annotated[str, Field(max_length=65536)] = ""
    groups: tuple[str, ...] = ()
    """The user's Unix groups, for `AllowGroups`. Empty where they are not known."""
    account: Name | None = None
    qos: Name | None = None
    """One name, or several with commas between: the job runs in the first that lets it."""
    partition: Name | None = None
    """One name, or several with commas between: the job runs where it can start first."""
    reservation: Name | None = None
    wckey: Name | None = None
    mail_user: Name | None = None
    mail_types: tuple[Name, ...] = ()
    """The events to be told of, as `--mail-type` names them, with `ALL` spelt out."""

    time_limit: Seconds | Literal[-1] | None = None
    """-1 is unlimited. Unset, it is the partition's DefaultTime, else its MaxTime."""
    time_min: Seconds | None = None
    begin: Moment | None = None
    deadline: Moment | None = None
    hold: bool | Literal["admin"] = False
    """With `admin`, as a submit rule may set it, only an operator can release the job."""
    nice: Annotated[int, Field(ge=-MAX_COUNT, le=MAX_COUNT)] = 0
    site_factor: Annotated[int, Field(ge=-MAX_COUNT, le=MAX_COUNT)] = 0
    """Points that an operator or a submit rule adds to its priority."""
    priority: Annotated[int, Field(ge=1, lt=2**32)] | None = None
    """A fixed priority, in place of the calculated one."""
    requeue: bool | None = None
    array: Array | None = None
    dependencies: tuple[Dependency, ...] = ()
    any_dependency: bool = False
    """One dependency is enough, as with `?` between them."""
    kill_on_invalid_dependency: bool | None = None

    cpus: Count | None = None
    nodes: Count | None = None
    max_nodes: Count | None = None
    """The top of a range such as `-N 2-4`. Unset, `nodes` is exact."""
    node_counts: tuple[Count, ...] = ()
    """The only counts within that range that will do, as in `-N 2,4,8`."""
    tasks: Count | None = None
    cpus_per_task: Count | None = None
    cpus_per_gpu: Count | None = None
    tasks_per_node: Count | None = None
    tasks_per_gpu: Count | None = None
    tasks_per_core: Count | None = None
    threads_per_core: Count | None = None
    node_list: tuple[Name, ...] = ()
    """It gets all of these, unless they are more than `nodes`: then it gets only of these."""
    exclude: tuple[Name, ...] = ()
    contiguous: bool = False
    distribution: Literal["FILL", "ROUND"] | None = None
    exclusive: bool | Literal["user"] = False
    """True for whole nodes, or `user` to share them only with the same user's jobs."""
    oversubscribe: bool = False

    min_cpus: Count | None = None
    min_speed: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    min_os: Name | None = None
    min_tmp_disk: Megabytes | None = None
    min_virtual_memory: Megabytes | None = None
    memory: Megabytes | None = None
    """Real memory on each node; 0 takes all of it."""
    memory_per_cpu: Megabytes | None = None
    memory_per_gpu: Megabytes | None = None
    gres: tuple[Gres, ...] = ()
    features: Name | None = None
    """An expression, as sbatch's `--constraint` takes it."""
    labels: tuple[Name, ...] = ()
    licenses: tuple[tuple[Name, Count], ...] = ()

    switches: Count | None = None
    switch_wait: Annotated[int, Field(ge=0, lt=2**40)] | None = None
    affinity: Name | None = None
    """A group of jobs whose nodes this one prefers."""
    anti_affinity: Name | None = None
    """A group of jobs with which this one never shares a node."""
    data_sets: tuple[Name, ...] = ()
    extra: Extra = NO_EXTRA
    """The values of the options from `rota_job_options` that it gave, by name. Read-only."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.memory, self.memory_per_cpu, self.memory_per_gpu).count(None) < 2:
            raise ValueError("memory, memory_per_cpu and memory_per_gpu are mutually exclusive")
        if self.max_nodes is not None and self.max_nodes < (self.nodes or 1):
            raise ValueError(f"max_nodes ({self.max_nodes}) is below nodes ({self.nodes})")
        if self.cpus_per_task and self.cpus_per_gpu:
            raise ValueError("cpus_per_task and cpus_per_gpu are mutually exclusive")
        if self.time_min and self.time_limit and 0 < self.time_limit < self.time_min:
            raise ValueError(f"time_min ({self.time_min}) is above time_limit ({self.time_limit})")
        return self

    @property
    def partitions(self) -> tuple[str, ...]:
        """The names in `partition`. Empty for the default one."""
        return _listed(self.partition or "")

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return dataclasses.replace(self, **changes)


@lru_cache(maxsize=256)
def _listed(names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names.split(","))))


def reconciled(spec: JobSpec) -> JobSpec:
    """`--gpus=8 --gpus-per-node=4` describe the same devices: keep one, and what they imply."""
    counts: dict[str, dict[str, int]] = {}
    for gres in spec.gres:
        by_unit = counts.setdefault(gres.name, {})
        by_unit[gres.per] = by_unit.get(gres.per, 0) + gres.count
    for name, by_unit in counts.items():
        kind, _, type_ = name.partition(":")
        if type_ and kind in counts:
            units = {*by_unit, *counts[kind]}
            if len(units) > 1 or "job" in units:
                detail = f"{name} and {kind} are mixed: give each count a type, or none"
                raise Refused(INVALID_GRES, detail)

    changes: dict[str, Any] = {}
    kept = []
    for name, by_unit in counts.items():
        for whole, part, field in _IMPLIED:
            if whole in by_unit and part in by_unit:
                implied, left = divmod(by_unit[whole], by_unit[part])
                asked = changes.get(field) or getattr(spec, field)
                most = (field == "nodes" and changes.get("max_nodes", spec.max_nodes)) or asked
                if left or not (asked or 1) <= implied <= (most or implied):
                    both = f"{by_unit[whole]} {name} a {whole} and {by_unit[part]} a {part}"
                    wanted = f"{asked or 'a whole number of'} {field.replace('_', ' ')}"
                    raise Refused(INVALID_GRES, f"{both} do not make {wanted}")
                changes[field] = implied
                if field == "nodes":
                    changes["max_nodes"] = None
        unit = next(unit for unit in _PREFERRED if unit in by_unit)
        kept.append((name, by_unit[unit], unit))
    try:
        return spec.replace(gres=tuple(Gres(*gres) for gres in kept), **changes)
    except ValueError:
        raise Refused(INVALID_GRES, "its counts are too large") from None
