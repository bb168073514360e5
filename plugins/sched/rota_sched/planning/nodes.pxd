cimport cython
from libc.stdint cimport uint64_t

@cython.final
cdef class Nodes:
    cdef int _length
    cdef uint64_t* _words

    cpdef load(self, bits)
    cpdef Nodes copy(self)
    cpdef void become(self, Nodes other) noexcept
    cpdef void become_both(self, Nodes one, Nodes other) noexcept
    cpdef void keep(self, Nodes other) noexcept
    cpdef void drop(self, Nodes other) noexcept
    cpdef void add(self, Py_ssize_t node) noexcept
    cpdef void discard(self, Py_ssize_t node) noexcept
    cpdef bint has(self, Py_ssize_t node) noexcept
    cpdef Py_ssize_t after(self, Py_ssize_t node) noexcept
    cpdef Py_ssize_t common(self, Nodes other) noexcept
    cpdef bint within(self, Nodes other) noexcept
    cpdef bint meets_only(self, Nodes one, Nodes other) noexcept
