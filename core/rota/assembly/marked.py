"""Finding the hooks of a module or object, and refusing those that would never be called."""

import ast
import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from rota import hooks
from rota.errors import PluginError, place_of
from rota.notation.spelling import suggest

ARGUMENTS = {
    name: tuple(inspect.signature(spec).parameters)
    for name, spec in vars(hooks).items()
    if name.startswith("rota_")
}
_MAY_YIELD = "rota_config_models", "rota_config_warnings", "rota_request_fields", "rota_job_options"
_ROLE_METHODS = ("factors", "__call__", "bill", "select", "schedule", "victims", "open", "send")

Marked = dict[str, list[pluggy.HookImpl]]
"""By hook, its implementations in the order in which they are written."""


class _Finder(pluggy.PluginManager):
    """With no specifications pluggy accepts anything, which leaves the wording of errors to us."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        # Most names are Python's own, and pluggy's look at each is slow.
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


def hooks_of(plugin: str, source: object) -> Marked:
    """An object's hook implementations, or a PluginError that says which is wrong."""
    finder = _Finder("rota")
    finder.register(source, plugin)
    found = {
        caller.name: sorted(
            {each.function: each for each in caller.get_hookimpls()}.values(), key=_line
        )
        for caller in finder.get_hookcallers(source) or ()
    }
    for name in ARGUMENTS.keys() & dir(source):
        function = getattr(source, name)
        if callable(function) and not hasattr(function, "rota_impl"):
            problem = "it is not marked. Put @hookimpl above it"
            raise PluginError(plugin, name, problem, place_of(function))
    for name, implementations in found.items():
        for implementation in implementations:
            if problem := _problem(name, implementation):
                raise PluginError(plugin, name, problem, place_of(implementation.function))
    for name in ("rota_save_state", "rota_restore_state"):
        for second in found.get(name, [])[1:]:
            problem = "a module or object has one state. Join the two, or use two objects"
            raise PluginError(plugin, name, problem, place_of(second.function))
    return found


def _line(implementation: pluggy.HookImpl) -> int:
    code = getattr(inspect.unwrap(implementation.function), "__code__", None)
    return code.co_firstlineno if code else 0


def _problem(hook: str, implementation: pluggy.HookImpl) -> str:
    function = implementation.function
    if hook not in ARGUMENTS:
        return f"there is no such hook. {suggest(hook, ARGUMENTS)}"
    for argument in implementation.argnames:
        if argument not in ARGUMENTS[hook]:
            offered = ", ".join(ARGUMENTS[hook]) or "no arguments"
            return f"it takes `{argument}`, but the hook offers {offered}"
    if implementation.wrapper or implementation.hookwrapper:
        return "a hook cannot wrap others. Use a plain @hookimpl, and order them with Policies="
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return "nothing awaits a hook, so it would never run. Take `async` away"
    if inspect.isgeneratorfunction(function) and hook not in _MAY_YIELD:
        return "it yields, so it would never run. Use `return`"
    return ""


def refuse_redefinitions(plugin: str, module: ModuleType) -> None:
    """Python keeps only the last of two functions of one name, so only the text shows both."""
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py" or not path.is_file():
        return
    text = path.read_bytes()
    names = re.findall(rb"def\s+(\w+)", text)
    if len(set(names)) == len(names):
        return
    tree = ast.parse(text)
    classes = (node.body for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    for body in (tree.body, *classes):
        lines: dict[str, int] = {}
        for node in body:
            if not isinstance(node, ast.FunctionDef):
                continue
            if node.name in lines:
                problem = (
                    f"it replaces the one at line {lines[node.name]}. To have both, give it another"
                    f' name and mark it @hookimpl(specname="{node.name}")'
                )
                raise PluginError(plugin, node.name, problem, f"{path}:{node.lineno}")
            if any("hookimpl" in ast.unparse(mark) for mark in node.decorator_list):
                lines[node.name] = node.lineno


def refuse_unused_methods(plugin: str, module: ModuleType, found: Marked) -> None:
    """A class's hooks are called only on an object from `rota_policy` or a role's factory."""
    if "rota_policy" in found:
        return
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    offers_roles = any(hook.endswith(("_types", "_algorithms")) for hook in found)
    roles = [
        each for each in classes if offers_roles and not {*dir(each)}.isdisjoint(_ROLE_METHODS)
    ]
    for each in classes:
        if each.__module__ != module.__name__ or any(each in p.__mro__ for p in roles):
            continue
        for name, method in vars(each).items():
            if inspect.isroutine(method) and hasattr(method, "rota_impl"):
                fix = f"Add a hook rota_policy that returns {each.__name__}(...)"
                raise PluginError(plugin, name, f"nothing calls it. {fix}", place_of(method))
