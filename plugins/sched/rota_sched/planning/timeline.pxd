cimport cython
from libc.stdint cimport int64_t

cdef int64_t NEVER

@cython.final
cdef class Timeline:
    cdef readonly list times, free

    cdef inline int64_t _time(self, Py_ssize_t step)
    cdef inline int64_t _free(self, Py_ssize_t step)
    cdef Py_ssize_t _begun_by(self, int64_t time)
    cpdef int64_t room(self, int64_t amount)
    cpdef int64_t earliest(self, int64_t amount, int64_t duration, int64_t after)
    cpdef int64_t least(self, int64_t start, int64_t end)
    cpdef take(self, int64_t start, int64_t end, int64_t amount)
    cdef Py_ssize_t _split(self, int64_t time)
