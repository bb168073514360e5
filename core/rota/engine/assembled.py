"""The plugins of one assembly, as the engine calls them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from rota import roles
from rota.errors import Refused
from rota.model.options import JobOption, Offered
from rota.model.request import JobSpec
from rota.model.settings import CoreSettings
from rota.model.site import Site

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Role(Generic[T]):
    name: str
    implementation: T
    options: roles.RoleOptions


class Hook(NamedTuple):
    """One policy's implementation of one hook. `call` takes every argument but `site`."""

    plugin: str
    name: str
    call: Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Assembly:
    site: Site
    settings: CoreSettings
    priority: Role[roles.PriorityType]
    fairshare: Role[roles.FairShareAlgorithm] | None
    usage: Role[roles.UsageType]
    select: Role[roles.SelectType]
    scheduler: Role[roles.SchedulerType]
    preempt: Role[roles.PreemptType] | None
    hooks: Mapping[str, Sequence[Hook]]
    plain_rules: Mapping[Hook, str]
    """The submit rules that do not take `previous`, each with a name that outlasts a restart."""
    places: Mapping[tuple[str, str], str]
    """The file and line of each plugin's hooks and methods, for a message about a wrong result."""
    arguments: Mapping[Hook, set[str]]
    never_reserve: set[Hook]
    idle_fields: Mapping[str, Sequence[str]]
    """The fields of a request that nothing carries out, with the installed plugins that could."""
    options: Mapping[str, Offered]

    def option(self, name: str) -> JobOption:
        if (offered := self.options.get(name)) is None:
            raise Refused(f"unrecognized option '--{name}'")
        if not offered.on:
            detail = f"--{name} needs the {offered.plugin} policy: add it to Policies=, or drop it"
            raise Refused("Requested operation is presently disabled", detail)
        return offered.option

    def with_options_read(self, spec: JobSpec, previous: JobSpec | None = None) -> JobSpec:
        """A request with its `extra` checked and converted, but for what `previous` had."""
        if not spec.extra:
            return spec
        had = previous.extra if previous else {}
        read = {n: v if had.get(n) == v else self.option(n).read(v) for n, v in spec.extra.items()}
        as_given = all(type(read[n]) is type(v) and read[n] == v for n, v in spec.extra.items())
        return spec if as_given else spec.replace(extra=read)
