"""Sets of nodes."""

from collections.abc import Iterable, Iterator

import numpy as np

from rota.model.arrays import Bools

_WORD = 64


class NodeSet:
    """An immutable set of node indices, which iterates in the order of the nodes' names.

    `int(nodes)` has bit i set for node i, and `NodeSet(bits)` turns that back.
    """

    __slots__ = ("_bits",)

    def __init__(self, bits: int = 0) -> None:
        self._bits = bits

    @classmethod
    def of(cls, nodes: Iterable[int]) -> "NodeSet":
        bits = 0
        if isinstance(nodes, (tuple, list)) and len(nodes) <= _WORD:
            for node in nodes:
                bits |= 1 << node
            return cls(bits)
        indices = np.fromiter(nodes, np.int64)
        mask = np.zeros(indices.max(initial=0) + 1, np.bool_)
        mask[indices] = True
        return cls.where(mask)

    @classmethod
    def where(cls, mask: Bools) -> "NodeSet":
        return cls(int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little"))

    def mask(self, size: int) -> Bools:
        """A boolean array over a cluster of `size` nodes."""
        packed = np.frombuffer(self._bits.to_bytes((size + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)

    def __iter__(self) -> Iterator[int]:
        bits, base = self._bits, 0
        while bits:
            # A word at a time, so that taking the first few of a huge set stays cheap.
            skipped = (bits & -bits).bit_length() - 1
            base += skipped
            bits >>= skipped
            word = bits & 0xFFFF_FFFF_FFFF_FFFF
            while word:
                lowest = word & -word
                yield base + lowest.bit_length() - 1
                word ^= lowest
            bits >>= _WORD
            base += _WORD

    def __and__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self._bits & other._bits)

    def __or__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self._bits | other._bits)

    def __sub__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self._bits & ~other._bits)

    def __le__(self, other: "NodeSet") -> bool:
        return self._bits & other._bits == self._bits

    def __contains__(self, node: int) -> bool:
        return bool(self._bits >> node & 1)

    def __len__(self) -> int:
        return self._bits.bit_count()

    def __bool__(self) -> bool:
        return bool(self._bits)

    def __int__(self) -> int:
        return self._bits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeSet) and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(self._bits)

    def __repr__(self) -> str:
        return f"NodeSet.of({list(self)})"
