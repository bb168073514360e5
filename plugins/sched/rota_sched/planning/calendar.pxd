cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.future cimport Fit, Future
from rota_sched.planning.nodes cimport Nodes

cdef int64_t NEVER

@cython.final
cdef class Candidates:
    cdef object _cycle, _job, _loaded
    cdef bint timed
    cdef Nodes _nodes

    cdef are_of(self, job)
    cdef Nodes at(self, int64_t start)
    cdef _load(self, nodes)

@cython.final
cdef class Slot:
    cdef int64_t time
    cdef Nodes open, staying
    cdef bint lapses

@cython.final
cdef class Calendar:
    cdef Nodes _all, _ready, _both
    cdef list _slots

    cdef inline Slot _slot(self, Py_ssize_t place)
    cdef Py_ssize_t _begun_by(self, int64_t time)
    cdef Py_ssize_t _split(self, int64_t time)
    cdef close(self, Nodes nodes, int64_t start, int64_t end)
    cdef keep_open(self, Nodes nodes, int64_t start, int64_t end)
    cdef int64_t first_closed(self, Nodes nodes)
    cdef int64_t next_slot(self, int64_t time)
    cdef int64_t first_chance(
        self, Future future, Fit fit, Candidates candidates, int64_t duration, int64_t time,
        int64_t before, Nodes touching,
    )
    cdef int64_t last_lapse(self, Candidates candidates, int64_t since, int64_t time)
    cdef int64_t next_lapse(self, Candidates candidates, int64_t time)
    cdef bint _lapses(self, Py_ssize_t place, Nodes nodes)
