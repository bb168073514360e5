# cython: overflowcheck=False
"""The `Nodes` of nodes.py in machine words, so that a search allocates nothing.

A node is found by its byte, so the order of the bytes in a word does not matter.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memcpy

cdef object from_bytes = int.from_bytes, to_bytes = int.to_bytes


cdef extern from *:
    int count_ones "__builtin_popcountll"(uint64_t)
    int lowest_one "__builtin_ctzll"(uint64_t)


@cython.final
cdef class Nodes:
    def __cinit__(self, Py_ssize_t size, bits=0):
        self._length = (size + 63) // 64
        self._words = <uint64_t*> PyMem_Calloc(self._length, 8)
        if not self._words:
            raise MemoryError
        if bits:
            self.load(bits)

    def __dealloc__(self):
        PyMem_Free(self._words)

    def __int__(self):
        return from_bytes((<char*> self._words)[:8 * self._length], "little")

    cpdef load(self, bits):
        cdef bytes packed = to_bytes(bits, 8 * self._length, "little")
        memcpy(self._words, <char*> packed, 8 * self._length)

    cpdef Nodes copy(self):
        cdef Nodes copy = Nodes.__new__(Nodes, 64 * self._length)
        copy.become(self)
        return copy

    cpdef void become(self, Nodes other) noexcept:
        self.become_both(other, other)

    cpdef void become_both(self, Nodes one, Nodes other) noexcept:
        for at in range(self._length):
            self._words[at] = one._words[at] & other._words[at]

    cpdef void keep(self, Nodes other) noexcept:
        self.become_both(self, other)

    cpdef void drop(self, Nodes other) noexcept:
        for at in range(self._length):
            self._words[at] &= ~other._words[at]

    cpdef void add(self, Py_ssize_t node) noexcept:
        (<unsigned char*> self._words)[node >> 3] |= 1 << (node & 7)

    cpdef void discard(self, Py_ssize_t node) noexcept:
        (<unsigned char*> self._words)[node >> 3] &= ~(1 << (node & 7))

    cpdef bint has(self, Py_ssize_t node) noexcept:
        return (<unsigned char*> self._words)[node >> 3] >> (node & 7) & 1

    cpdef Py_ssize_t after(self, Py_ssize_t node) noexcept:
        cdef unsigned char byte
        node += 1
        while node >> 6 < self._length:
            byte = (<unsigned char*> self._words)[node >> 3] >> (node & 7)
            if byte:
                return node + lowest_one(byte)
            node = (node | (7 if self._words[node >> 6] else 63)) + 1
        return -1

    cpdef Py_ssize_t common(self, Nodes other) noexcept:
        cdef Py_ssize_t total = 0
        for at in range(self._length):
            if self._words[at] & other._words[at]:
                total += count_ones(self._words[at] & other._words[at])
        return total

    cpdef bint within(self, Nodes other) noexcept:
        return not self.meets_only(self, other)

    cpdef bint meets_only(self, Nodes one, Nodes other) noexcept:
        for at in range(self._length):
            if self._words[at] & one._words[at] & ~other._words[at]:
                return True
        return False
