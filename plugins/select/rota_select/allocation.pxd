cimport cython
from libc.stdint cimport int64_t

from rota_select.supply cimport Supply

cpdef allocate(Supply supply, allowed)
cdef _allocate(Supply supply, list nodes, list limits)
cpdef build_placement(Supply supply, nodes, used, tasks, partitions=*)
@cython.locals(at=Py_ssize_t, left=int64_t, rounds=int64_t, more=int64_t, unfilled=list)
cpdef list distribute(total, list counts, limits, steps)
cdef list _cpus_used(Supply supply, list nodes, list limits)
cdef list _usable(Supply supply, list nodes, list used)
@cython.locals(threads=int64_t, block=int64_t)
cdef int64_t _held(Supply supply, Py_ssize_t node, int64_t used)
