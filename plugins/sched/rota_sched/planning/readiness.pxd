cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.nodes cimport Nodes
from rota_sched.planning.occupancy cimport Occupancy

cdef int64_t ALREADY, NEVER

@cython.final
cdef class Readiness:
    cdef int64_t _cpus, _memory, _gpus, _version
    cdef bint _whole
    cdef list _occupancies
    cdef readonly long long[::1] at
    cdef long long[::1] _order
    cdef Py_ssize_t _later
    cdef readonly Nodes now

    @cython.locals(occupancy=Occupancy)
    cdef int64_t _ready(self, Py_ssize_t node)
    cdef catch_up(self, long long[::1] changed_at, int64_t version)
    @cython.locals(order=cython.longlong[::1])
    cdef _update(self, Py_ssize_t node)
    cdef Py_ssize_t _gained_by(self, int64_t time)
    cdef Py_ssize_t gain(self, Nodes nodes, Py_ssize_t gained, int64_t time)
    cdef int64_t soonest(self, Nodes among, Py_ssize_t count, int64_t time, int64_t before)
