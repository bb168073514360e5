cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.plan cimport Plan

@cython.final
cdef class BackfillPass:
    cdef object _cycle, _duration
    cdef readonly Plan plan
    cdef int64_t _max_starts
    cdef bint _timed, lazy
    cdef set blocked, _fitting, _unfit
    cdef dict _too_long, _no_room

    cdef bint may_start(self, job)
    @cython.locals(duration=int64_t)
    cdef _try(self, job)
    cdef _no_fit(self, job)
    cdef Py_ssize_t _also_ahead(self, job, bint flexible)
