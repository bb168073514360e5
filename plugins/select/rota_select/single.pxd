cimport cython
from libc.stdint cimport int64_t

from rota_select.pool cimport Ranks
from rota_select.supply cimport Members, Supply

@cython.final
cdef class SingleFit:
    cdef Ranks _ranks
    cdef dict _given

    cpdef place(self, Supply supply, among)

cdef Py_ssize_t _first(Supply supply, Members members, Ranks ranks, int64_t need)
cdef Py_ssize_t _best(Supply supply, Members members, Ranks ranks, int64_t need)
