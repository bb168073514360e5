cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.future cimport Future

cdef int64_t NEVER

cdef class Plan:
    cdef readonly object _cycle, outlook
    cdef readonly list waiting
    cdef readonly set unreserved
    cdef public int64_t _planned, ungated, stale_at
    cdef object _may_reserve
    cdef int64_t _window
    cdef dict _licenses

    cpdef bint fits(self, job)
    cpdef bint has_room(self, job, int64_t duration)
    cpdef place_now(self, job, int64_t duration)
    cpdef int64_t _reserve(self, job, int64_t duration, int64_t horizon, bint exact)
    cpdef bint _is_hopeless(self, job, int64_t horizon)
    cpdef plan_all(self, int64_t groups=*, bint exact=*)
    cpdef ask_gates(self)
    @cython.locals(group=list, horizon=int64_t)
    cpdef _plan_next(self, Py_ssize_t position, bint exact=*)
    cpdef bint _licensed(self, job, int64_t start, int64_t duration)
    cpdef _take_licences(self, job, int64_t start, int64_t end)

cdef class NodePlan(Plan):
    cdef object _lasting
    cdef Future _future
    cdef readonly bint _timed

    cpdef Future future(self)
    cpdef bint fits(self, job)
