cimport cython
from libc.stdint cimport int64_t

from rota_select.supply cimport Members, Supply

@cython.final
cdef class Ranks:
    cdef readonly object array
    cdef const int64_t[::1] values

@cython.final
cdef class Pool:
    cdef readonly list nodes, offers, ranks

    @cython.locals(node=int64_t, following=int64_t, offer=int64_t)
    cpdef list runs(self, bint by_rank)
    @cython.locals(offer=int64_t)
    cpdef int64_t most(self, int64_t nodes, int64_t step)
    @cython.locals(offer=int64_t)
    cpdef Py_ssize_t tightest(self, Py_ssize_t start, Py_ssize_t stop, int64_t cpus)

cpdef Pool pool_of(Supply supply, among, Ranks ranks)

@cython.final
cdef class Survey:
    cdef object _rows
    cdef int64_t[::1] _cells
    cdef int64_t nodes, cpus

    cdef take(self, Supply supply, among)
    cdef bytes packed(self, scores)
