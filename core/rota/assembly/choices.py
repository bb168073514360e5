"""Which plugin implements each role at a site, and which policies are on."""

from collections.abc import Callable, Mapping
from copy import copy
from inspect import isfunction
from pathlib import Path
from typing import Any, NamedTuple

from rota import roles
from rota.assembly.closing import Closing
from rota.assembly.marked import Marked, hooks_of
from rota.assembly.optional import misspelt, optional_names, options_of
from rota.assembly.plugins import Guard, Plugin, Plugins, Wrapped, load_plugin
from rota.engine.assembled import Role
from rota.errors import InputError, PluginError, RotaError, blame, place_of
from rota.model.dispatch import DispatchType
from rota.model.settings import CoreSettings
from rota.model.site import Site
from rota.model.storage import StorageType
from rota.notation.spelling import suggest

POLICY_HOOKS = (
    *("rota_job_submit", "rota_job_admit", "rota_priority_factor", "rota_node_filter"),
    *("rota_node_score", "rota_job_gate", "rota_on_events", "rota_save_state"),
    *("rota_restore_state", "rota_before_pass", "rota_after_pass", "rota_job_environment"),
    *("rota_job_estimate", "rota_figures", "rota_close", "rota_query", "rota_job_usage"),
)


class RoleSpec(NamedTuple):
    title: str
    key: str
    hook: str
    protocol: type

    @property
    def methods(self) -> list[str]:
        members = vars(self.protocol).items()
        return [n for n, m in members if isfunction(m) and (n[0] != "_" or n == "__call__")]


ROLES = {
    "priority": RoleSpec("priority", "PriorityType", "rota_priority_types", roles.PriorityType),
    "fairshare": RoleSpec(
        "fair share", "FairShareType", "rota_fairshare_algorithms", roles.FairShareAlgorithm
    ),
    "usage": RoleSpec("usage", "UsageType", "rota_usage_types", roles.UsageType),
    "select": RoleSpec("node selection", "SelectType", "rota_select_types", roles.SelectType),
    "scheduler": RoleSpec(
        "scheduler", "SchedulerType", "rota_scheduler_types", roles.SchedulerType
    ),
    "preempt": RoleSpec("preemption", "PreemptType", "rota_preempt_types", roles.PreemptType),
    "storage": RoleSpec(
        "accounting storage", "AccountingStorageType", "rota_accounting_storage_types", StorageType
    ),
    "dispatch": RoleSpec("dispatch", "DispatchType", "rota_dispatch_types", DispatchType),
}
_OUTSIDE_THE_ENGINE = ("storage", "dispatch")


class Offer(NamedTuple):
    plugin: Plugin
    factory: Callable[[Site], Any]


class Built(NamedTuple):
    role: Role[Any]
    plugin: Plugin
    implementation: Any
    """The object itself, where the role may have a wrapper."""
    hooks: Marked


class Choices:
    """What a site's configuration picks from the plugins on offer."""

    def __init__(self, site: Site, plugins: Plugins | None = None) -> None:
        self.site = site
        self.settings = site.settings(CoreSettings)
        plugins = plugins or Plugins()
        self.installed = list(plugins.all)
        self.closing = Closing(site)
        try:
            self.policies = self._switched_on(plugins.guard)
        except BaseException:
            self.close()
            raise
        self.plugins = list(dict.fromkeys([*self.installed, *self.policies]))
        self._built: dict[tuple[str, str], Built] = {}

    def for_site(self, site: Site) -> "Choices":
        """The same plugins, with no file run again, for other accounts or partitions."""
        choices = copy(self)
        choices.site, choices._built, choices.closing = site, {}, Closing(site)
        for plugin in self.policies:
            choices.closing.add(plugin, plugin.hooks)
        return choices

    def close(self) -> None:
        """End its policies, and all that was built or assembled from it. So does dropping it."""
        self.closing.close()

    def offers(self, role: str) -> dict[str, list[Offer]]:
        """Every name on offer for a role. A name with two offers cannot be chosen."""
        hook, offers = ROLES[role].hook, dict[str, list[Offer]]()
        for plugin in self.plugins:
            try:
                answers = [answer for answer in plugin.call(hook) if answer]
                for offered in answers:
                    if not isinstance(offered, Mapping) or not all(map(callable, offered.values())):
                        raise plugin.fault(hook, "it must return {name: factory}")
            except PluginError as error:
                if plugin in self.policies:
                    raise
                plugin.error = error
                continue
            for offered in answers:
                for name, factory in offered.items():
                    offers.setdefault(name, []).append(Offer(plugin, factory))
        return offers

    def chosen(self, role: str) -> str | None:
        """The name that is chosen for a role, or None if it is left empty."""
        name = self.site.config.choice(ROLES[role].key)
        if role == "fairshare" and name is None:
            return self.build("priority").options.fairshare
        return name

    def offer(self, role: str, name: str | None = None) -> Offer:
        """The one plugin that offers the chosen name, or an error that lists the choices."""
        spec, offers = ROLES[role], self.offers(role)
        name = name or self.chosen(role) or ""
        matches = [
            offer for known in offers if known.lower() == name.lower() for offer in offers[known]
        ]
        if len(matches) > 1:
            owners = " and ".join(f"{o.plugin.name} ({o.plugin.package})" for o in matches)
            raise InputError(
                f"{spec.key}={name}", f"both {owners} offer this name", "Uninstall or rename one"
            )
        if matches:
            return matches[0]
        broken = [p.error for p in self.plugins if p.error]
        suspects = [e for e in broken if name.endswith(f"/{e.plugin}")]
        if suspects:
            raise suspects[0]
        cause = f"no installed plugin offers this for the {spec.title} role"
        fix = f"The choices are {', '.join(sorted(offers))}" if offers else "Install one"
        if broken:
            names = ", ".join(error.plugin for error in broken)
            fix += f". These plugins failed to load: {names}; `rota plugins` says why"
        raise InputError(f"{spec.key}={name}", cause, fix)

    def build(self, role: str, name: str | None = None) -> Role[Any]:
        """Make the object that implements a role, once. `name` overrides the configuration's."""
        return self.built(role, name).role

    def built(self, role: str, name: str | None = None) -> Built:
        name = name or self.chosen(role) or ""
        if (role, name) not in self._built:
            offer = self.offer(role, name)
            try:
                self._built[role, name] = _build(role, name, offer, self)
            except RotaError:
                raise
            except Exception as error:
                raise blame(name, "its factory", error) from error
        return self._built[role, name]

    def _switched_on(self, guard: Guard | None) -> list[Plugin]:
        named = self.settings.policies
        unnamed = {plugin.name for plugin in self.installed} - {*named}
        off = {self._named(name[1:]).name for name in named if name.startswith("-")}
        defaults = [name for name in self.site.config.default_policies if name in unnamed]
        policies: list[Plugin] = []
        taken: dict[str, Plugin] = {}
        files: Mapping[str, Callable[[], object]] = {}
        for name in dict.fromkeys([*defaults, *named]):
            if name.startswith("-") or name in off:
                continue
            if name.endswith(".py"):
                files = files or self.site.config.policy_files()
                plugin = load_plugin(Path(name).stem, name, files[name], guard)
            else:
                plugin = self._named(name)
            if plugin.error:
                raise plugin.error
            if not plugin.hooks:
                raise PluginError(
                    plugin.name,
                    plugin.package,
                    "it implements no hook. Mark its functions with @hookimpl",
                )
            policies.append(plugin)
            self.closing.add(plugin, plugin.hooks)
            # Those that are on by default save no state, so a file may have the name of one.
            if (
                name not in defaults
                and (other := taken.setdefault(plugin.name, plugin)) is not plugin
            ):
                raise InputError(
                    "Policies",
                    f"{other.package} and {plugin.package} both give a policy named {plugin.name}",
                    "Rename one",
                )
        return policies

    def _named(self, name: str) -> Plugin:
        matches = [plugin for plugin in self.installed if plugin.name == name]
        if len(matches) > 1:
            packages = " and ".join(plugin.package for plugin in matches)
            raise InputError(
                "Policies", f"both {packages} have a plugin named {name}", "Uninstall or rename one"
            )
        if not matches and "/" in name:
            fix = "Name a .py file or an installed policy. A role has a key such as SchedulerType"
            raise InputError("Policies", f"no plugin is named {name}", fix)
        if not matches:
            policies = [p.name for p in self.installed if is_policy(p)]
            fix = f"{suggest(name, policies)} " if policies else ""
            raise InputError(
                "Policies", f"no plugin is named {name}", f"{fix}(a file is written ./{name}.py)"
            )
        return matches[0]


def _build(role: str, name: str, offer: Offer, choices: Choices) -> Built:
    spec, plugin, place = ROLES[role], offer.plugin, place_of(offer.factory)
    made = called = plugin.guarded(name, "its factory", offer.factory)(choices.site)
    choices.closing.add(plugin, hooks := methods_of(plugin, name, made))
    for method in () if role in _OUTSIDE_THE_ENGINE else spec.methods:
        if not callable(getattr(made, method, None)):
            problem = f"its factory gave a {type(made).__name__}, which has no `{method}`"
            raise PluginError(name, spec.hook, problem, place)
    for hook, (first, *_) in hooks.items() if role in _OUTSIDE_THE_ENGINE else ():
        problem = f"the {spec.title} role's object is no part of the scheduler"
        fix = "Move the hook to an object from rota_policy"
        raise PluginError(name, hook, f"{problem}. {fix}", place_of(first.function))
    if meant := misspelt(role, made):
        problem = f"nothing reads `{meant[0]}`. Did you mean `{meant[1]}`? If not, start it with _"
        raise PluginError(name, spec.hook, problem, place or plugin.place(spec.hook))
    if plugin.guard:
        called = Wrapped(made, name, (*spec.methods, *optional_names(role)), plugin.guard)
    return Built(Role(name, called, options_of(role, called)), plugin, made, hooks)


def methods_of(plugin: Plugin, name: str, source: object) -> Marked:
    """The policy hooks of an object that a plugin has made."""
    methods = hooks_of(name, source)
    for hook, implementations in methods.items():
        for each in implementations:
            if hook not in POLICY_HOOKS and each.function not in plugin.functions:
                problem = (
                    f"{hook} cannot be a method of its object. Make it a function of the module"
                )
                raise PluginError(name, hook, problem, place_of(each.function))
    return {hook: found for hook, found in methods.items() if hook in POLICY_HOOKS}


def is_policy(plugin: Plugin) -> bool:
    return any(hook in plugin.hooks for hook in ("rota_policy", "rota_job_options", *POLICY_HOOKS))
