"""Building the roles that a site chose, and binding its policies' hooks in order."""

from collections.abc import Callable
from typing import Any

import pluggy

from rota.assembly.choices import POLICY_HOOKS, ROLES, Choices
from rota.assembly.plugins import ARGUMENTS, Plugins, hooks_of
from rota.assembly.timing import Timed, Timings
from rota.engine.parts import Assembly, Hook, Role
from rota.model.site import Site


def assemble(
    site: Site, plugins: Plugins | Choices | None = None, timings: Timings | None = None
) -> Assembly:
    """Everything that an engine needs. With `timings`, each call of a plugin is timed into it."""
    choices = plugins if isinstance(plugins, Choices) else Choices(site, plugins)

    def role(name: str) -> Role[Any]:
        built = choices.build(name)
        if timings is None:
            return built
        return Role(built.name, Timed(built.player, built.name, ROLES[name].methods, timings))

    hooks: dict[str, list[Hook]] = {hook: [] for hook in POLICY_HOOKS}
    for plugin in choices.policies:
        policy = plugin.call("rota_policy", site=site)
        own = {} if policy is None else hooks_of(plugin.name, policy)
        for name, implementation in (*plugin.hooks.items(), *own.items()):
            if name in hooks:
                call = _bind(implementation, ARGUMENTS[name], site)
                if timings is not None:
                    call = timings.timed(plugin.name, name, call)
                hooks[name].append(Hook(plugin.name, name, call))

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
    )


def _bind(
    implementation: pluggy.HookImpl, offered: tuple[str, ...], site: Site
) -> Callable[..., Any]:
    """A function of all of a hook's arguments but `site`, that passes on those asked for."""
    function = implementation.function
    wanted = [n for n in (*implementation.argnames, *implementation.kwargnames) if n in offered]
    if tuple(wanted) == offered[:-1]:
        return function
    # These calls are made for every job, so the adapter is written out and not a loop. The names
    # in it are the hook specification's own.
    given = ", ".join(f"{name}={name}" for name in wanted)
    adapter = f"lambda {', '.join(offered[:-1])}: function({given})"
    call: Callable[..., Any] = eval(
        adapter, {"__name__": __name__, "function": function, "site": site}
    )
    return call
