"""How the controller talks to nodes."""

from typing import Protocol

__all__ = ["DispatchType"]


class DispatchType(Protocol):
    """Sends commands to nodes and yields their reports."""
