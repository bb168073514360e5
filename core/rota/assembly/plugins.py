"""Loading plugins from entry points and files, and checking their hooks."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from rota import hooks
from rota.errors import InputError, PluginError, blame, place_of
from rota.formats.spelling import suggest

if TYPE_CHECKING:
    import click

ARGUMENTS = {
    name: tuple(inspect.signature(spec).parameters)
    for name, spec in vars(hooks).items()
    if name.startswith("rota_")
}
_file_numbers = count()


@dataclass(eq=False)
class Plugin:
    """A plugin that has been loaded. One that could not be has an `error` and no hooks."""

    name: str
    package: str
    """The distribution that it came with, or the path of its file."""
    hooks: dict[str, pluggy.HookImpl] = field(default_factory=dict)
    error: PluginError | None = None
    summary: str = ""

    def call(self, hook: str, **arguments: Any) -> Any:
        """Call one of its hooks, if it has it."""
        if hook not in self.hooks:
            return None
        implementation = self.hooks[hook]
        wanted = (*implementation.argnames, *implementation.kwargnames)
        try:
            return implementation.function(**{n: arguments[n] for n in wanted if n in arguments})
        except InputError:
            raise
        except Exception as error:
            raise blame(self.name, hook, error) from error

    def listed(self, hook: str, **arguments: Any) -> list[Any]:
        """Call a hook that returns or yields any number of things."""
        given = self.call(hook, **arguments)
        if given is None:
            return []
        if isinstance(given, str) or not isinstance(given, Iterable):
            shown = getattr(given, "__name__", repr(given))
            raise self.fault(hook, f"it must return a list, such as [{shown}]")
        try:
            return list(given)
        except InputError:
            raise
        except Exception as error:
            raise blame(self.name, hook, error) from error

    def fault(self, hook: str, problem: str) -> PluginError:
        """An error that points at one of its hooks."""
        return PluginError(self.name, hook, problem, place_of(self.hooks[hook].function))


class Plugins:
    """The plugins on offer: those installed, or exactly the objects given, by name."""

    def __init__(self, only: Mapping[str, object] | None = None) -> None:
        self.all: list[Plugin] = []
        if only is None:
            points = sorted(entry_points(group="rota"), key=lambda point: point.name)
            # Asking a distribution for its name parses its whole README.
            names = {dist: dist.name for dist in {point.dist for point in points} if dist}
            for point in points:
                package = names[point.dist] if point.dist else point.module
                self.all.append(_load(point.name, package, point.load))
        for name, source in (only or {}).items():
            self.add(name, source)

    def add(self, name: str, source: object) -> None:
        """Offer a module or object as if it were installed."""
        self.all.append(_load(name, "this program", lambda: source))

    def register_commands(self, cli: "click.Group") -> None:
        """Add every plugin's commands. A plugin that fails at it stops no other."""
        for plugin in self.all:
            try:
                plugin.call("rota_register_commands", cli=cli)
            except PluginError as error:
                plugin.error = error


def load_file(path: Path) -> Plugin:
    """Run a policy file afresh, so that no two assemblies share its state."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            "Policies", f"cannot read {path}: {error.strerror}", "Correct the path"
        ) from None

    def run() -> ModuleType:
        module = ModuleType(f"rota_policy_file_{next(_file_numbers)}")
        module.__file__ = str(path)
        # Dataclasses and pydantic look a class's module up by name.
        sys.modules[module.__name__] = module
        exec(compile(source, path, "exec"), vars(module))
        return module

    return _load(path.stem, str(path), run)


def _load(name: str, package: str, load: Callable[[], object]) -> Plugin:
    try:
        source = load()
    except (Exception, SystemExit) as error:
        failure = blame(name, "its import", error)
        fix = "Install what it needs" if isinstance(error, ImportError) else "Correct that line"
        failure = PluginError(name, failure.hook, f"{failure.problem}. {fix}", failure.place)
        return Plugin(name, package, error=failure)
    summary = (inspect.getdoc(source) or "").partition("\n")[0]
    try:
        found = hooks_of(name, source)
        if "rota_policy" not in found:
            _refuse_unused_methods(name, source)
        return Plugin(name, package, found, summary=summary)
    except PluginError as error:
        return Plugin(name, package, error=error, summary=summary)


def _refuse_unused_methods(plugin: str, source: object) -> None:
    if not isinstance(source, ModuleType):
        return
    for value in vars(source).values():
        if isinstance(value, type) and value.__module__ == source.__name__:
            for name, method in vars(value).items():
                if name in ARGUMENTS and hasattr(method, "rota_impl"):
                    fix = f"Add a hook rota_policy that returns {value.__name__}(...)"
                    raise PluginError(plugin, name, f"nothing calls it. {fix}", place_of(method))


def hooks_of(plugin: str, source: object) -> dict[str, pluggy.HookImpl]:
    """An object's hook implementations, or a PluginError that says which is misspelt."""
    # With no specifications pluggy accepts anything, which leaves the wording of errors to us.
    manager = pluggy.PluginManager("rota")
    manager.register(source, plugin)
    found = {c.name: c.get_hookimpls()[0] for c in manager.get_hookcallers(source) or ()}
    for name in dir(source):
        if name in ARGUMENTS and name not in found and callable(getattr(source, name)):
            problem = "it is not marked. Put @hookimpl above it"
            raise PluginError(plugin, name, problem, place_of(getattr(source, name)))
    for name, implementation in found.items():
        place = place_of(implementation.function)
        if name not in ARGUMENTS:
            raise PluginError(
                plugin, name, f"there is no such hook. {suggest(name, ARGUMENTS)}", place
            )
        for argument in implementation.argnames:
            if argument not in ARGUMENTS[name]:
                offered = ", ".join(ARGUMENTS[name]) or "no arguments"
                raise PluginError(
                    plugin, name, f"it takes `{argument}`, but the hook offers {offered}", place
                )
    return found
