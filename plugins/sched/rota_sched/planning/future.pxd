cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.nodes cimport Nodes
from rota_sched.planning.occupancy cimport Occupancy, Part
from rota_sched.planning.readiness cimport Readiness

cdef int64_t ALREADY, NEVER

@cython.final
cdef class Holding:
    cdef readonly object job, placement
    cdef readonly list parts
    cdef readonly int64_t end
    cdef Py_ssize_t _only

    @cython.locals(part=Part)
    cdef bint is_on(self, Nodes nodes)
    @cython.locals(part=Part, cpus=int64_t)
    cdef int64_t cpus_on(self, Nodes nodes)

@cython.final
cdef class Fit:
    cdef readonly object need
    cdef readonly Readiness ready
    cdef tuple required
    cdef readonly int64_t nodes, cpus, overdraft

@cython.final
cdef class Future:
    cdef object _cycle, _outlook, _needs, _empty, _imagined
    cdef dict _changed, _holdings, _ready, _fits
    cdef readonly list occupancies, ending
    cdef int64_t _version, _forgot_at
    cdef long long[::1] _changed_at
    cdef Nodes _scratch

    cpdef Holding follow_start(self)
    @cython.locals(holding=Holding)
    cdef _follow(self, job)
    @cython.locals(part=Part)
    cdef _add(self, Holding holding)
    @cython.locals(part=Part)
    cdef _remove(self, Holding holding, bint for_good)
    cdef inline Occupancy _on(self, Py_ssize_t node)
    @cython.locals(fit=Fit)
    cpdef Fit fit(self, job)
    @cython.locals(now=int64_t)
    cpdef bint fits_now(self, job, candidates)
    @cython.locals(node=Py_ssize_t)
    cpdef int64_t soonest(self, Fit fit, Nodes nodes, int64_t time, int64_t before)
    cdef int64_t _have_cpus(self, Fit fit, Nodes nodes, int64_t time, int64_t before)
    cdef inline Holding _ending(self, Py_ssize_t place)
    cpdef int64_t end_at(self, Py_ssize_t place)
    cpdef Py_ssize_t ended_by(self, int64_t time)
    cdef int64_t first_end(self, Nodes nodes, int64_t after, int64_t until)
    cdef int64_t last_end(self, Nodes nodes, int64_t since, int64_t until)
    cdef int64_t settled_from(self, Nodes nodes, int64_t time)
    cpdef state_at(self, int64_t time, Nodes nodes)
