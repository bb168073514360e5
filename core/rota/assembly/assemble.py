"""Building the roles that a site chose, and binding its policies' hooks in order."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pluggy

from rota.assembly.choices import POLICY_HOOKS, ROLES, Choices
from rota.assembly.plugins import ARGUMENTS, Plugin, Plugins, hooks_of
from rota.assembly.timing import Timed, Timings
from rota.engine.assembled import Assembly, Hook, Role
from rota.errors import RotaError, place_of
from rota.formats.spelling import suggest
from rota.model.request import PLUGIN_FIELDS
from rota.model.shares import HOOK
from rota.model.site import Site


def assemble(
    site: Site, plugins: Plugins | Choices | None = None, timings: Timings | None = None
) -> Assembly:
    """Everything that an engine needs. With `timings`, each call of a plugin is timed into it."""
    choices = plugins if isinstance(plugins, Choices) else Choices(site, plugins)

    places: dict[tuple[str, str], str] = {}

    def role(name: str) -> Role[Any]:
        built = choices.build(name)
        for method in ROLES[name].methods:
            # A fair-share algorithm may be a plain function, and has only this one method.
            place = place_of(built.player) or place_of(getattr(built.player, method))
            places[built.name, HOOK if name == "fairshare" else method] = place
        if timings is None:
            return built
        return Role(built.name, Timed(built.player, built.name, ROLES[name].methods, timings))

    hooks: dict[str, list[Hook]] = {hook: [] for hook in POLICY_HOOKS}
    for plugin in choices.policies:
        own = _methods(plugin, site)
        for name, implementation in (*plugin.hooks.items(), *own.items()):
            if name in hooks:
                call = _bind(implementation, ARGUMENTS[name], site)
                if timings is not None:
                    call = timings.timed(plugin.name, name, call)
                hooks[name].append(Hook(plugin.name, name, call))
                places[plugin.name, name] = place_of(implementation.function)

    return Assembly(
        site=site,
        settings=choices.settings,
        priority=role("priority"),
        fairshare=role("fairshare") if choices.chosen("fairshare") else None,
        select=role("select"),
        scheduler=role("scheduler"),
        usage=role("usage"),
        preempt=role("preempt") if choices.chosen("preempt") else None,
        hooks=hooks,
        places=places,
        idle_fields=_idle_fields(choices),
    )


def _methods(plugin: Plugin, site: Site) -> dict[str, pluggy.HookImpl]:
    """The hooks of the object that `rota_policy` gives."""
    policy = plugin.call("rota_policy", site=site)
    if policy is None:
        return {}
    if isinstance(policy, type):
        problem = f"it must return an object, such as {policy.__name__}(...), and not the class"
        raise plugin.fault("rota_policy", problem)
    methods = hooks_of(plugin.name, policy)
    for name in methods:
        if name not in POLICY_HOOKS and name not in plugin.hooks:
            problem = f"{name} cannot be a method of its object. Make it a function of the module"
            raise plugin.fault("rota_policy", problem)
    return methods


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
