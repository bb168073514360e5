cimport cython
from libc.stdint cimport int64_t

from rota_sched.planning.backfill_pass cimport BackfillPass

cdef int64_t NEVER

@cython.final
cdef class Depth:
    cdef BackfillPass _backfill
    cdef int64_t _left, _array_tasks
    cdef Py_ssize_t _looked_ahead
    cdef list _caps
    cdef object _waiting, _groups, _cycle
    cdef set _overcounted, _done

    @cython.locals(most=int64_t, seen=dict)
    cdef int64_t _room(self, job)
    @cython.locals(seen=dict)
    cdef Py_ssize_t _wait_with(self, job, Py_ssize_t position, Py_ssize_t end, list tasks=*)
    @cython.locals(tasks=list, groups=list)
    cdef Py_ssize_t _note_task(self, task, array, Py_ssize_t position, Py_ssize_t end)
    cdef bint _any_may_start(self, Py_ssize_t position)
    cdef bint _recount(self, Py_ssize_t position)
    @cython.locals(seen=dict, groups=list)
    cdef _uncount(self, list tasks)
