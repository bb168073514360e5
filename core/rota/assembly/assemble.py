"""Building the roles that a site chose, and binding its policies' hooks in order."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pluggy

from rota.assembly.choices import POLICY_HOOKS, ROLES, Choices, methods_of
from rota.assembly.marked import ARGUMENTS, Marked
from rota.assembly.options import job_options
from rota.assembly.plugins import Guard, Plugin, Plugins, Wrapped
from rota.engine.assembled import Assembly, Hook, Role
from rota.errors import RotaError, place_of
from rota.model.request import PLUGIN_FIELDS
from rota.model.shares import HOOK
from rota.model.site import Site
from rota.notation.spelling import suggest


def assemble(
    site: Site, plugins: Plugins | Choices | None = None, timed: Guard | None = None
) -> Assembly:
    """Everything that an engine needs. `timed` goes around each of its calls of a plugin."""
    choices = plugins if isinstance(plugins, Choices) else Choices(site, plugins)

    places: dict[tuple[str, str], str] = {}
    plain, taken = dict[Hook, str](), dict[Hook, pluggy.HookImpl]()
    owners = [owner for plugin in choices.policies for owner in _owners(plugin, choices)]

    def role(name: str) -> Role[Any]:
        built, plugin, implementation, marked = choices.built(name)
        owners.append(_Owner(plugin, built.name, marked))
        for method in ROLES[name].methods:
            # A fair-share algorithm may be a plain function, and has only this one method.
            place = place_of(implementation) or place_of(getattr(implementation, method))
            places[built.name, HOOK if name == "fairshare" else method] = place
        if timed is None:
            return built
        wrapped = Wrapped(built.implementation, built.name, ROLES[name].methods, timed)
        return Role(built.name, wrapped, built.options)

    return Assembly(
        site=site,
        settings=choices.settings,
        priority=role("priority"),
        fairshare=role("fairshare") if choices.chosen("fairshare") else None,
        select=role("select"),
        scheduler=role("scheduler"),
        usage=role("usage"),
        preempt=role("preempt") if choices.chosen("preempt") else None,
        hooks=_bound(owners, site, timed, places, plain, taken),  # after the roles, with theirs
        plain_rules=plain,
        places=places,
        arguments={hook: {*each.argnames, *each.kwargnames} for hook, each in taken.items()},
        never_reserve={h for h, each in taken.items() if hasattr(each.function, "never_reserves")},
        idle_fields=_idle_fields(choices),
        options=job_options(choices),
    )


class _Owner(NamedTuple):
    """A module or object with hooks."""

    plugin: Plugin
    name: str
    hooks: Marked


def _owners(plugin: Plugin, choices: Choices) -> Iterator[_Owner]:
    yield _Owner(plugin, plugin.name, plugin.hooks)
    for policy in plugin.call("rota_policy", site=choices.site):
        if isinstance(policy, type):
            problem = f"it must return an object, such as {policy.__name__}(...), and not the class"
            raise plugin.fault("rota_policy", problem)
        choices.closing.add(plugin, hooks := methods_of(plugin, plugin.name, policy))
        yield _Owner(plugin, plugin.name, hooks)


def _bound(
    owners: list[_Owner],
    site: Site,
    timed: Guard | None,
    places: dict[tuple[str, str], str],
    plain: dict[Hook, str],
    taken: dict[Hook, pluggy.HookImpl],
) -> dict[str, list[Hook]]:
    hooks: dict[str, list[Hook]] = {hook: [] for hook in POLICY_HOOKS}
    for hook, bound in hooks.items():
        # One object may be both a policy and a role's object.
        found: dict[object, tuple[_Owner, pluggy.HookImpl]] = {}
        for owner in owners:
            for each in owner.hooks.get(hook, ()):
                found.setdefault(each.function, (owner, each))
        for owner, each in sorted(found.values(), key=lambda f: f[1].trylast - f[1].tryfirst):
            name = owner.name
            if hook == "rota_priority_factor":  # Each has a column.
                name = _numbered(name, sum(h.plugin.partition("#")[0] == name for h in bound))
            elif hook.endswith("_state") and "rota_save_state" in owner.hooks:
                savers = [o for o in owners if o.name == name and "rota_save_state" in o.hooks]
                name = _numbered(name, savers.index(owner))
            call = owner.plugin.guarded(name, hook, _bind(each, ARGUMENTS[hook], site))
            if timed is not None:
                call = timed(name, hook, call)
            bound.append(Hook(name, hook, call))
            taken[bound[-1]] = each
            if hook == "rota_job_submit" and "previous" not in (*each.argnames, *each.kwargnames):
                plain[bound[-1]] = _numbered(name, sum(h.plugin == name for h in plain))
            known, place = places.get((name, hook)), place_of(each.function)
            places[name, hook] = f"{known} or {place}" if known else place
    return hooks


def _numbered(name: str, earlier: int) -> str:
    return f"{name}#{earlier + 1}" if earlier else name


def _idle_fields(choices: Choices) -> dict[str, list[str]]:
    idle: dict[str, list[str]] = {field: [] for field in PLUGIN_FIELDS}
    for plugin in choices.installed:
        # One that is broken but not switched on stops nothing.
        with suppress(RotaError, TypeError):
            for field in idle.keys() & plugin.listed("rota_request_fields"):
                idle[field].append(plugin.name)
    for plugin in choices.policies:
        for field in plugin.listed("rota_request_fields"):
            if field not in PLUGIN_FIELDS:
                problem = f"{field!r} is not left to plugins. {suggest(str(field), PLUGIN_FIELDS)}"
                raise plugin.fault("rota_request_fields", problem)
            idle.pop(field, None)
    return idle


def _bind(
    implementation: pluggy.HookImpl, offered: tuple[str, ...], site: Site
) -> Callable[..., Any]:
    """A function of all of a hook's arguments but `site`, that passes on those asked for."""
    function = implementation.function
    parameters = (*implementation.argnames, *implementation.kwargnames)
    wanted = tuple(name for name in parameters if name in offered)
    count = len(wanted)
    if "site" not in wanted and wanted == parameters[:count] == offered[:count]:
        # Passing by position is much quicker, and some hooks run for every placement.
        return function if count == len(offered) - 1 else lambda *given: function(*given[:count])
    positions = [(name, offered.index(name)) for name in wanted]

    def call(*given: Any) -> Any:
        given += (site,)
        return function(**{name: given[position] for name, position in positions})

    return call
