cimport cython
from libc.stdint cimport int64_t

from rota_select.demand cimport Demand
from rota_select.pool cimport Pool
from rota_select.supply cimport Supply

@cython.final
cdef class Pick:
    cdef readonly Demand demand
    cdef readonly Supply supply
    cdef readonly Pool pool
    cdef readonly dict allowed
    cdef public int64_t cpus, needed, wanted, room
    cdef readonly object totals, required_at
    cdef bint sparing

    @cython.locals(cpus=int64_t, left=int64_t)
    cpdef take(self, Py_ssize_t at)
    cpdef take_from(self, positions)
    cpdef bint finished(self)
    cpdef bint enough(self)

@cython.locals(rank=int64_t, cpus=int64_t, start=Py_ssize_t, stop=Py_ssize_t)
cdef tuple _best(Pick pick, list runs)
