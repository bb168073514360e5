cimport cython
from libc.stdint cimport int64_t

from rota_select.demand cimport Demand, GresNeed

cdef int64_t UNLIMITED

@cython.final
cdef class Column:
    cdef const int64_t[::1] by_node

@cython.final
cdef class Stock:
    cdef readonly object free
    cdef const int64_t[::1] cpus, memory, shared
    cdef dict gres

@cython.final
cdef class Members:
    cdef bytes _packed
    cdef Py_ssize_t node

    @cython.locals(byte=cython.uchar)
    cdef bint advance(self)

@cython.final
cdef class Supply:
    cdef readonly Demand demand
    cdef readonly Stock stock
    cdef int64_t _share

    cpdef int64_t cpus(self, Py_ssize_t node)
    @cython.locals(column=Column)
    cpdef int64_t gres(self, name, Py_ssize_t node)
    cdef int64_t stock_of(self, GresNeed want, Py_ssize_t node)
    @cython.locals(size=int64_t, block=int64_t, threads=int64_t)
    cpdef int64_t offer(self, Py_ssize_t node)
    @cython.locals(needed=int64_t, threads=int64_t)
    cdef int64_t _with_memory(self, Py_ssize_t node, int64_t cpus)
    @cython.locals(want=GresNeed)
    cdef int64_t _with_gres(self, Py_ssize_t node, int64_t cpus)
    @cython.locals(sockets=int64_t)
    cdef int64_t _least_of(self, GresNeed want, Py_ssize_t node)
    cpdef list spare(self, Py_ssize_t node)
