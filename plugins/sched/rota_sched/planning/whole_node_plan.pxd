cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.calendar cimport Calendar, Candidates
from rota_sched.planning.nodes cimport Nodes
from rota_sched.planning.plan cimport NodePlan
from rota_sched.planning.will_run cimport WillRun

cdef int64_t NEVER

cdef class WholeNodePlan(NodePlan):
    cdef Calendar _calendar
    cdef Candidates _candidates
    cdef WillRun _will_run
    cdef dict _not_before, _chances
    cdef int64_t _now, _resolution, _closed_from, _harmless_until
    cdef Py_ssize_t _harmless
    cdef Nodes _room, _open, _harmless_on
    cdef object _unseen

    cpdef bint has_room(self, job, int64_t duration)
    cpdef place_now(self, job, int64_t duration)
    cdef bint _narrow_room(self, job, int64_t duration)
    @cython.locals(group=list)
    cdef Py_ssize_t _in_the_way(self, job, int64_t duration)
    @cython.locals(time=int64_t)
    cdef bint _may_take(self, job, tuple run, int64_t before)
    cdef _follow_starts(self)
    cpdef bint _is_hopeless(self, job, int64_t horizon)
    cpdef int64_t _reserve(self, job, int64_t duration, int64_t horizon, bint exact)
    @cython.locals(time=int64_t, known=int64_t)
    cdef int64_t _earliest(self, job, int64_t duration, int64_t horizon)
    cdef int64_t _within(self, job, int64_t duration, int64_t time, int64_t until)
