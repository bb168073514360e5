"""A set of nodes that is changed in place. Compiled, nodes.pyx takes this one's place."""


class Nodes:
    """Sets that are combined must be of one `size`, which is the number of nodes in all."""

    def __init__(self, size: int, bits: int = 0) -> None:
        self._bits = bits

    def __int__(self) -> int:
        return self._bits

    def load(self, bits: int) -> None:
        """Become the set that a `NodeSet` with these bits is."""
        self._bits = bits

    def copy(self) -> "Nodes":
        return Nodes(0, self._bits)

    def become(self, other: "Nodes") -> None:
        self._bits = other._bits

    def become_both(self, one: "Nodes", other: "Nodes") -> None:
        self._bits = one._bits & other._bits

    def keep(self, other: "Nodes") -> None:
        self._bits &= other._bits

    def drop(self, other: "Nodes") -> None:
        self._bits &= ~other._bits

    def add(self, node: int) -> None:
        self._bits |= 1 << node

    def discard(self, node: int) -> None:
        self._bits &= ~(1 << node)

    def has(self, node: int) -> bool:
        return self._bits >> node & 1 == 1

    def after(self, node: int) -> int:
        """The next member, or -1. The first comes after -1."""
        later = self._bits >> node + 1
        return node + (later & -later).bit_length() if later else -1

    def common(self, other: "Nodes") -> int:
        """How many nodes are in both."""
        return (self._bits & other._bits).bit_count()

    def within(self, other: "Nodes") -> bool:
        return not self._bits & ~other._bits

    def meets_only(self, one: "Nodes", other: "Nodes") -> bool:
        """Whether it has a node that is in one set and not in the other."""
        return bool(self._bits & one._bits & ~other._bits)
