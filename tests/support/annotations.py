"""Type annotations as a plugin's author would write them, with none of rota's private aliases."""

import ast
import inspect
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

_PUBLIC_ALIASES = ("Bools", "Floats", "Ints", "Any", "NDArray", "Self")


def spelt(node, module=None):
    """`module` is where its names are looked up."""
    match node:
        case None:
            return ""
        case ast.Constant(str(text)) if module:
            return spelt(ast.parse(text, mode="eval").body, module)
        case ast.BinOp(left, ast.BitOr(), right):
            return f"{spelt(left, module)} | {spelt(right, module)}"
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
            return spelt(inner, module)
        case ast.Subscript(ast.Name("ClassVar" | "Final"), inner):
            return spelt(inner, module)
        case ast.Subscript(ast.Name(name), inner) if name != "Literal":
            return f"{name}[{spelt(inner, module)}]"
        case ast.Tuple(items) if module:
            return ", ".join(spelt(item, module) for item in items)
        case ast.List(items):
            return f"[{', '.join(spelt(item, module) for item in items)}]"
        case ast.Name(name) if name not in _PUBLIC_ALIASES:
            if get_origin(alias := getattr(module, name, None)):
                return _of_alias(alias)
            if isinstance(alias, TypeVar):
                return _of_alias(alias.__bound__ or Any)
    return ast.unparse(node).replace("'", '"')


def _of_alias(kind):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _of_alias(arguments[0])
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]".replace("'", '"')
    if origin in (Union, UnionType):
        return " | ".join(map(_of_alias, arguments)).replace('"] | Literal[', '", ')
    if origin:
        return f"{origin.__name__}[{', '.join(map(_of_alias, arguments))}]"
    if isinstance(kind, list):
        return f"[{', '.join(map(_of_alias, kind))}]"
    if kind in (NoneType, ...):
        return "None" if kind is NoneType else "..."
    return kind.__name__ if inspect.isclass(kind) else str(kind)
