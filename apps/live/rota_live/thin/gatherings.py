"""Carries PMIx's data between the nodes of a step, which hear from no one but srun."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Gatherings:
    def __init__(self, send: "Callable[..., object]") -> None:
        self._send = send
        self._parts: dict[str, list[Any]] = {}
        self._untaken: dict[str, tuple[set[str], dict[str, Any]]] = {}
        """Each complete one, with the nodes that have yet to say that they have it."""

    def add(self, frame: "dict[str, Any]") -> None:
        key = frame["gather"]
        self._parts.setdefault(key, []).append(frame["part"])
        if len(self._parts[key]) == frame["of"]:
            whole = {"pmix": key, "parts": self._parts.pop(key)}
            self._untaken[key] = set(frame["to"]), whole
            self._send(nodes=frame["to"], frame=whole)

    def taken(self, key: str, node: str) -> None:
        if key in self._untaken:
            self._untaken[key][0].discard(node)
            if not self._untaken[key][0]:
                del self._untaken[key]

    def repeat(self, node: str | None = None) -> None:
        """For all after a break, or for a node whose tasks have only now started."""
        for nodes, whole in self._untaken.values():
            if node is None or node in nodes:
                self._send(nodes=[node] if node else list(nodes), frame=whole)
