"""docs/hooks.md and docs/settings.md, written from the code."""

import ast
import importlib
import inspect
import re
import textwrap
from itertools import pairwise

from rota import api, hooks
from rota.model import cluster, job
from rota_slurm.audit import models_of
from rota_slurm.conf.binding import keys_of, spell_default
from rota_slurm.conf.catalogue import CATALOGUE
from rota_slurm.conf.findings import CORE_MODELS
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
        "`Bools` are\nnumpy arrays. [Writing a plugin](writing-a-plugin.md) is the guide.",
    ]
    specs = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    roles = [spec for spec in specs if spec.name.endswith(("_types", "_algorithms"))]
    parts.append("## Policy hooks")
    for spec in specs:
        if spec not in roles:
            signature = f"```python\ndef {_signature(spec)}\n```"
            parts += [f"### {spec.name}", signature, ast.get_docstring(spec)]
    parts += [
        "## Role hooks",
        "Each returns `{name: factory}`, and a factory is called with the `Site`.",
        _table(("Hook", "Offers"), [(f"`{s.name}`", ast.get_docstring(s)) for s in roles]),
        *(part for role in ROLES for part in _described(role)),
        "## What hooks take and give",
        *(part for kind in GIVEN for part in _described(kind)),
    ]
    return "\n\n".join(filter(None, parts + _the_rest())) + "\n"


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
        rows = _members(body, skipped=0)
        others += [(f"`{shown}`", text) for name, shown, text in rows if name in names and text]
    return [
        "## The rest of rota.api",
        _table(("Name", "Meaning"), others),
        *(part for kind in classes if kind not in ROLES + GIVEN for part in _described(kind)),
    ]


def _signature(function):
    arguments = ast.unparse(function.args).removeprefix("self").removeprefix("cls")
    text = f"{function.name}({arguments.removeprefix(', ')}) -> {ast.unparse(function.returns)}"
    return text.replace("'", "")


def _described(kind):
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    rows, plain = [], []
    for name, shown, description in _members(definition.body):
        if not name.startswith(("_", "model_")) or name == "__call__":
            (rows if description else plain).append((f"`{shown}`", description))
    more = "Also " if rows else "It has "
    return [
        f"### {kind.__name__}",
        ast.get_docstring(definition),
        _construction(kind),
        rows and _table(("Member", "Meaning"), rows),
        plain and textwrap.fill(more + ", ".join(shown for shown, _ in plain) + ".", 100),
    ]


def _construction(kind):
    """How a plugin makes one, where the order of the arguments matters."""
    if not is_constructed(kind):
        return None
    parameters = inspect.signature(kind).parameters.values()
    shown = [
        p.name if p.default is p.empty else f"{p.name}={p.default!r}".replace("'", '"')
        for p in parameters
        if p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    more = ["*, ..."] * (len(shown) < len(parameters))
    arguments = ", ".join(shown + more)
    if len(arguments) > 96:  # as ruff wraps it
        arguments = "".join(f"\n    {each}," for each in shown + more) + "\n"
    elif len(f"{kind.__name__}({arguments})") > 100:
        arguments = f"\n    {arguments}\n"
    return shown and f"```python\n{kind.__name__}({arguments})\n```"


def _members(body, skipped=1):
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            marks = " ".join(map(ast.unparse, node.decorator_list))
            if node.name == "__init__":
                yield from _members([n for n in node.body if not isinstance(n, ast.Assign)])
            elif "setter" not in marks:
                named = [a.arg for a in (*node.args.args[skipped:], *node.args.kwonlyargs)]
                named += [f"*{node.args.vararg.arg}"] if node.args.vararg else []
                named += [f"**{node.args.kwarg.arg}"] if node.args.kwarg else []
                shown = node.name if "property" in marks else f"{node.name}({', '.join(named)})"
                yield node.name, shown, ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
            name = ast.unparse(target).removeprefix("self.")
            is_doc = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            yield name, name, following.value.value if is_doc else _values(node)


def _values(field):
    """The words that a field may hold, if it is one of a few."""
    annotation = ast.unparse(getattr(field, "annotation", ast.Constant(None)))
    if alias := getattr(job, annotation, None) or getattr(cluster, annotation, None):
        annotation = repr(alias)
    words = re.findall(r"'(\w+)'", annotation) if "Literal" in annotation else ()
    return words and "One of " + ", ".join(f"`{word}`" for word in words) + "."


def _table(heads, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


def settings_page():
    parts = [
        "# Settings",
        NOTICE,
        "Every key that rota or a bundled plugin reads. A key stands on a line of its own, unless "
        "*Where*\nputs it on `PartitionName` or `NodeName` lines or inside `SchedulerParameters`. "
        "A plugin's keys\ncount only while it is active. [Configuration](configuration.md) covers "
        "the files and `--set`, and\n`rota plugins -v` lists the keys of outside plugins too.",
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
                key.description or "As in Slurm.",
            )
    for title, rows in groups.items():
        parts += [f"## {title}", _table(("Key", "Where", "Default", "Meaning"), rows.values())]
    return "\n\n".join(parts) + "\n"


PAGES = {"hooks.md": hooks_page, "settings.md": settings_page}
