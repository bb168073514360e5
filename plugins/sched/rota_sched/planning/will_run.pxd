cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.future cimport Fit, Future
from rota_sched.planning.nodes cimport Nodes

cdef int64_t FIRST_WINDOW, NEVER

cpdef int64_t window_close(int64_t first_end, int64_t time, int64_t linear)

@cython.final
cdef class WillRun:
    cdef object _cycle, _job
    cdef Future _future
    cdef Fit fit
    cdef int64_t _linear, _now
    cdef Nodes chosen, _among
    cdef bint alike

    cdef turn_to(self, job, Future future)
    cdef int64_t test(self, Nodes nodes, int64_t time, int64_t before, int64_t until)
    cdef int64_t _window(self, Nodes nodes, int64_t first, int64_t time, int64_t until)
    cdef bint _select(self, Nodes nodes, int64_t time)
