"""docs/hooks.md and docs/settings.md, written from the code."""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from itertools import pairwise

from rota import api, hooks
from rota_slurm.audit import models_of
from rota_slurm.conf.binding import keys_of, spell_default
from rota_slurm.conf.catalogue import CATALOGUE
from rota_slurm.conf.findings import CORE_MODELS
from support.annotations import spelt
from support.promise import bundled_plugins, is_constructed

NOTICE = "<!-- Written from the code by `python tests/regenerate.py`. -->"
ROLES = (
    *(api.PriorityType, api.FairShareAlgorithm, api.UsageType, api.SelectType, api.SchedulerType),
    *(api.PreemptType, api.StorageType, api.Store, api.DispatchType),
)
GIVEN = (
    *(api.Wait, api.Reject, api.JobSpec, api.Job, api.JobEvent, api.Jobs, api.Holdings, api.Held),
    *(api.Site, api.Cluster, api.Nodes, api.Node, api.NodeSet, api.Shape, api.Free),
    *(api.ImaginedFree, api.Placement, api.Tree, api.Shares, api.Cycle, api.Victim),
)
WHERE = {
    "global": "",
    "partition": "partition",
    "node": "node",
    "SchedulerParameters": "SchedulerParameters",
}


def hooks_page():
    module = ast.parse(inspect.getsource(hooks))
    parts = [
        "# Hooks",
        NOTICE,
        ast.get_docstring(module),
        "Every name here is in `rota.api`. Times are seconds and sizes MB. `Floats`, `Ints` and "
        "`Bools` are\nnumpy arrays. In `a, b: int`, both have that type.\n"
        "[Writing a plugin](writing-a-plugin.md) is the guide.",
    ]
    functions = (node for node in module.body if isinstance(node, ast.FunctionDef))
    specs = [function for function in functions if function.name.startswith("rota_")]
    roles = [spec for spec in specs if spec.name.endswith(("_types", "_algorithms"))]
    parts.append("## Policy hooks")
    for spec in specs:
        if spec not in roles:
            signature = _call(f"def {spec.name}", *_signature(spec, hooks))
            parts += [f"### {spec.name}", signature, ast.get_docstring(spec)]
    parts += [
        "## Role hooks",
        "Each returns `{name: factory}`, and a factory is called with the `Site`.",
        _table(("Hook", "A factory gives", "Offers"), map(_role_hook, roles)),
        *(part for role in ROLES for part in _described(role)),
        "## What hooks take and give",
        *(part for kind in GIVEN for part in _described(kind)),
    ]
    return "\n\n".join(filter(None, parts + _the_rest())) + "\n"


def _role_hook(spec):
    [made] = re.findall(r"(\w+)\]+$", ast.unparse(spec.returns))
    return f"`{spec.name}`", f"`{made}`", ast.get_docstring(spec)


def _the_rest():
    """Whatever else `rota.api` has, so that no public name goes undescribed."""
    classes, others = [], []
    for source in ast.parse(inspect.getsource(api)).body:
        if not isinstance(source, ast.ImportFrom):
            continue
        names = {alias.name for alias in source.names}
        module = importlib.import_module(source.module)
        body = ast.parse(inspect.getsource(module)).body
        defined = [node.name for node in body if isinstance(node, ast.ClassDef)]
        classes += [getattr(module, name) for name in defined if name in names]
        for name, shown, result, text in _members(body, module):
            if name in names and text:
                others.append((_typed(shown, "(" in shown and result), text))
    return [
        "## The rest of rota.api",
        _table(("Name", "Meaning"), others),
        *(part for kind in classes if kind not in ROLES + GIVEN for part in _described(kind)),
    ]


def _signature(function, module):
    """Its arguments, each with its type and default, and the type of its result."""

    def shown(argument, default=None, stars=""):
        kind = spelt(argument.annotation, module)
        value = f" = {spelt(default)}" if default else ""
        return f"{stars}{argument.arg}{kind and ': '}{kind}{value}"

    given = function.args
    plain = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(plain) - len(given.defaults)) + given.defaults
    arguments = [*map(shown, plain, defaults)]
    if given.vararg or given.kwonlyargs:
        arguments.append(shown(given.vararg, stars="*") if given.vararg else "*")
    arguments += map(shown, given.kwonlyargs, given.kw_defaults)
    arguments += [shown(given.kwarg, stars="**")] if given.kwarg else []
    return [a for a in arguments if a not in ("self", "cls")], spelt(function.returns, module)


def _call(name, arguments, result=""):
    """Wrapped as ruff wraps it."""
    line, end = ", ".join(arguments), f"){result and ' -> '}{result}"
    if len(line) > 96:
        line = "".join(f"\n    {each}," for each in arguments) + "\n"
    elif len(f"{name}({line}{end}") > 100:
        line = f"\n    {line}\n"
    return f"```python\n{name}({line}{end}\n```"


def _typed(shown, kind):
    return f"`{shown}{' -> ' if '(' in shown else ': '}{kind}`" if kind else f"`{shown}`"


def _described(kind):
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    rows, plain = {}, {}
    for name, shown, result, text in _members(definition.body, sys.modules[kind.__module__]):
        result = re.sub(r"\bSelf\b", kind.__name__, result)
        if name in rows or (name.startswith(("_", "model_")) and name != "__call__"):
            continue
        if text:
            rows[name] = _typed(shown, result), text
        else:
            plain.setdefault((result, "(" in shown), []).append(shown)
    listed = (_typed(", ".join(names), result) for (result, _), names in plain.items())
    return [
        f"### {kind.__name__}",
        ast.get_docstring(definition),
        _construction(kind),
        rows and _table(("Member", "Meaning"), rows.values()),
        plain and "\n".join(["Also:\n"] * bool(rows) + [f"- {each}" for each in listed]),
    ]


def _construction(kind):
    """How a plugin makes one, where the order of the arguments matters."""
    if not is_constructed(kind):
        return None
    parameters = inspect.signature(kind).parameters.values()
    shown = [
        p.name if p.default is p.empty else f"{p.name}={_default(p.default)}"
        for p in parameters
        if p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    return shown and _call(kind.__name__, shown + ["*, ..."] * (len(shown) < len(parameters)))


def _default(value):
    return value.__name__ if inspect.isclass(value) else repr(value).replace("'", '"')


def _members(body, module):
    """Each one's name, how it is written, its type or that of its result, and its docstring."""
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = " ".join(map(ast.unparse, node.decorator_list))
            if node.name == "__init__":
                yield from _members([n for n in node.body if not isinstance(n, ast.Assign)], module)
            elif "setter" not in marks:
                arguments, result = _signature(node, module)
                call = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{node.name}"
                shown = node.name if "property" in marks else f"{call}({', '.join(arguments)})"
                yield node.name, shown, result, ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            if isinstance(node, ast.AnnAssign):
                target, kind = node.target, spelt(node.annotation, module)
            else:
                target, kind = node.targets[0], "Ints" * (ast.unparse(node.value) == "_Column()")
            name = ast.unparse(target).removeprefix("self.")
            is_doc = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            yield name, name, kind, following.value.value if is_doc else None


def _table(heads, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


def _as_in_slurm(rows):
    """The keys that need no words of their own, by where they stand."""
    keys = {}
    for key, where, default, _ in rows:
        keys.setdefault(where, []).append(f"{key} ({default})" if default else key)
    for where, names in keys.items():
        place = f", for a {where}" if where else ""
        yield textwrap.fill(f"As in Slurm{place}: {', '.join(names)}.", 100)


def settings_page():
    parts = [
        "# Settings",
        NOTICE,
        "Every key that rota or a bundled plugin reads, with its default. A key stands on a\n"
        "line of its own, unless *Where* puts it on `PartitionName` or `NodeName` lines or\n"
        "inside `SchedulerParameters`. A plugin's keys count only while it is active.\n"
        "[Configuration](configuration.md) covers the files and `--set`, and\n"
        "`rota plugins -v` lists the keys of outside plugins too.",
    ]
    readers = {"The core": list(CORE_MODELS)}
    readers |= {plugin.name: models_of(plugin) for plugin in bundled_plugins()}
    groups = {}
    for model in dict.fromkeys(model for models in readers.values() for model in models):
        title = ", ".join(name for name, models in readers.items() if model in models)
        for folded, key in keys_of(model).items():
            known = CATALOGUE[model.section].get(folded)
            default = spell_default(key)
            groups.setdefault(title, {})[model.section, folded] = (
                f"`{known.name if known else key.name}`",
                WHERE[model.section],
                default and f"`{default}`",
                key.description,
            )
    for title, rows in groups.items():
        described = [row for row in rows.values() if row[-1]]
        parts += [f"## {title}", _table(("Key", "Where", "Default", "Meaning"), described)]
        parts += _as_in_slurm(row for row in rows.values() if not row[-1])
    return "\n\n".join(parts) + "\n"


PAGES = {"hooks.md": hooks_page, "settings.md": settings_page}
