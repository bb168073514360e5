from libc.stdint cimport int64_t

from rota_sched.planning.plan cimport Plan
from rota_sched.planning.timeline cimport Timeline

cdef class PoolPlan(Plan):
    cdef Timeline _timeline

    cdef Timeline _cpus(self)
    cpdef bint fits(self, job)
    cpdef bint has_room(self, job, int64_t duration)
    cpdef place_now(self, job, int64_t duration)
    cpdef int64_t _reserve(self, job, int64_t duration, int64_t horizon, bint exact)
