"""The `Nodes` of nodes.py in machine words, so that a search allocates nothing."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free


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
        cdef bytearray packed = bytearray(8 * self._length)
        cdef unsigned char* out = packed
        cdef uint64_t word
        for at in range(self._length):
            word = self._words[at]
            for byte in range(8):
                out[8 * at + byte] = <unsigned char> (word >> 8 * byte)
        return int.from_bytes(packed, "little")

    cpdef load(self, bits):
        cdef bytes packed = bits.to_bytes(8 * self._length, "little")
        cdef const unsigned char* given = packed
        cdef uint64_t word
        for at in range(self._length):
            word = 0
            for byte in range(8):
                word |= <uint64_t> given[8 * at + byte] << 8 * byte
            self._words[at] = word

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
        self._words[node >> 6] |= <uint64_t> 1 << (node & 63)

    cpdef void discard(self, Py_ssize_t node) noexcept:
        self._words[node >> 6] &= ~(<uint64_t> 1 << (node & 63))

    cpdef bint has(self, Py_ssize_t node) noexcept:
        return self._words[node >> 6] >> (node & 63) & 1

    cpdef Py_ssize_t after(self, Py_ssize_t node) noexcept:
        cdef uint64_t word
        node += 1
        while node >> 6 < self._length:
            word = self._words[node >> 6] >> (node & 63)
            if word:
                return node + lowest_one(word)
            node = (node | 63) + 1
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
