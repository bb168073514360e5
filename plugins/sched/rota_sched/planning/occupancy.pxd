cimport cython
from libc.stdint cimport int64_t

cdef int64_t ALREADY, NEVER

@cython.final
cdef class Part:
    cdef object _whole, _own
    cdef Py_ssize_t _at
    cdef readonly int64_t node, cpus, memory, gpus, end
    cdef bint shown

    cpdef placement(self)

@cython.final
cdef class Occupancy:
    cdef readonly int64_t size, cpus, memory, gpus
    cdef readonly list parts
    cdef int64_t idle_from, _shown_from, _shown_until

    @cython.locals(before=Part)
    cdef add(self, Part part)
    cdef remove(self, Part part)
    cdef _count(self, Part part, int64_t sign)
    @cython.locals(part=Part)
    cdef int64_t ready(self, int64_t cpus, int64_t memory, int64_t gpus)
    @cython.locals(part=Part)
    cdef int64_t cpus_at(self, int64_t time)
    @cython.locals(part=Part)
    cdef int64_t last_end(self, int64_t until)
    @cython.locals(part=Part)
    cdef show(self, int64_t time, state)
