"""Loading plugins, and checking their hooks."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from rota.assembly.marked import Marked, hooks_of, refuse_redefinitions, refuse_unused_methods
from rota.errors import InputError, PluginError, blame, place_of

Guard = Callable[[str, str, Callable[..., Any]], Callable[..., Any]]
"""Given a plugin's name, a hook's and a function, what to call in the function's place."""


class Wrapped:
    """A role's object, with some of its methods wrapped."""

    def __init__(self, implementation: Any, name: str, methods: Iterable[str], wrap: Guard) -> None:
        self._implementation = implementation
        for method in methods:
            if callable(function := getattr(implementation, method, None)):
                vars(self)[method] = wrap(name, method, function)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._implementation, name)

    def __call__(self, *arguments: Any) -> Any:
        return vars(self)["__call__"](*arguments)


@dataclass(eq=False)
class Plugin:
    """A plugin that has been loaded. One that could not be has an `error` and no hooks."""

    name: str
    package: str
    """The distribution that it came with, or the path of its file."""
    load: Callable[[], object]
    """Kept, since a policy file's module lasts only as long."""
    hooks: Marked = field(default_factory=dict)
    error: PluginError | None = None
    summary: str = ""
    guard: Guard | None = None

    @property
    def functions(self) -> list[Callable[..., object]]:
        """All of its hooks' implementations."""
        return [each.function for marked in self.hooks.values() for each in marked]

    def guarded(self, name: str, hook: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of this plugin, or of the role that it offers under `name`."""
        return self.guard(name, hook, function) if self.guard else function

    def call(self, hook: str, **arguments: Any) -> list[Any]:
        """Call each implementation of a hook, and give the answers that are not None."""
        answers = []
        for implementation in self.hooks.get(hook, ()):
            wanted = (*implementation.argnames, *implementation.kwargnames)
            given = {name: arguments[name] for name in wanted if name in arguments}
            answers.append(self._run(hook, partial(implementation.function, **given)))
        return [answer for answer in answers if answer is not None]

    def listed(self, hook: str, **arguments: Any) -> list[Any]:
        """Call a hook that returns or yields any number of things."""
        things = []
        for given in self.call(hook, **arguments):
            if isinstance(given, str) or not isinstance(given, Iterable):
                shown = getattr(given, "__name__", repr(given))
                raise self.fault(hook, f"it must return a list, such as [{shown}]")
            things += self._run(hook, partial(list, given))
        return things

    def _run(self, hook: str, function: Callable[[], Any]) -> Any:
        try:
            return self.guarded(self.name, hook, function)()
        except InputError:
            raise
        except Exception as error:
            raise blame(self.name, hook, error) from error

    def fault(self, hook: str, problem: str) -> PluginError:
        """An error that points at one of its hooks."""
        return PluginError(self.name, hook, problem, self.place(hook))

    def place(self, hook: str) -> str:
        return " or ".join(place_of(each.function) for each in self.hooks[hook])


class Plugins:
    """The plugins on offer: those installed, or exactly the objects given, by name."""

    def __init__(
        self, only: Mapping[str, object] | None = None, guard: Guard | None = None
    ) -> None:
        """`guard` goes around all code but rota's own, from its import on."""
        self.all: list[Plugin] = []
        self.guard = guard
        if only is None:
            points = sorted(entry_points(group="rota"), key=lambda point: point.name)
            # Asking a distribution for its name parses its whole README.
            names = {dist: dist.name for dist in {point.dist for point in points} if dist}
            for point in points:
                package = names[point.dist] if point.dist else point.module
                self.all.append(load_plugin(point.name, package, point.load, guard))
        for name, source in (only or {}).items():
            self.add(name, source)

    def add(self, name: str, source: object) -> None:
        """Offer a module or object as if it were installed."""
        self.all.append(load_plugin(name, "this program", lambda: source, self.guard))


def load_plugin(name: str, package: str, load: Callable[[], object], guard: Guard | None) -> Plugin:
    plugin = Plugin(name, package, load, guard=None if package == "rota" else guard)
    try:
        source = plugin.guarded(name, "its import", load)()
    except (Exception, SystemExit) as error:
        failure = blame(name, "its import", error)
        fix = "Install what it needs" if isinstance(error, ImportError) else "Correct that line"
        plugin.error = PluginError(name, failure.hook, f"{failure.problem}. {fix}", failure.place)
        return plugin
    plugin.summary = (inspect.getdoc(source) or "").partition("\n")[0]
    try:
        plugin.hooks = (_bundled_hooks if package == "rota" else _checked_hooks)(name, source)
    except PluginError as error:
        plugin.error = error
    return plugin


def _checked_hooks(name: str, source: object) -> Marked:
    found = hooks_of(name, source)
    if isinstance(source, ModuleType):
        refuse_unused_methods(name, source, found)
        refuse_redefinitions(name, source)
    return found


# rota's own modules are linted and tested, and do not change while a program runs.
_bundled_hooks = cache(hooks_of)
