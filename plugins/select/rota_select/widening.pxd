cimport cython

from rota_select.demand cimport Demand
from rota_select.picking cimport Pick
from rota_select.pool cimport Pool, Ranks, Survey, pool_of
from rota_select.selector cimport Selector
from rota_select.single cimport SingleFit
from rota_select.supply cimport Supply

cdef class WideningSelector(Selector):
    cdef Ranks _ranks
    cdef SingleFit _single
    cdef Survey _survey
    cdef bint _shortcuts, _one_node
    cdef object _last_rank, _empty, _busy
    cdef dict _answers
    cdef Py_ssize_t _remembered

    @cython.locals(demand=Demand)
    cpdef select(self, job, candidates, free, scores)
    cpdef place(self, job, Supply supply, among, required, scores)
    cdef _search(self, Supply supply, among, required, scores)
    cdef Pick _attempt(self, Supply supply, Pool pool, required)

@cython.locals(last=double, ruled_out=double)
cdef bint _prefer_some(const double[:] scores)
cdef bint _may_hold(Pool pool, Demand demand)
