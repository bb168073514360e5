cimport cython

from rota_select.demand cimport Demand
from rota_select.supply cimport Stock, Supply

cdef class Selector:
    cdef readonly object cluster
    cdef dict _rules, _hardware, _demands, _stocks

    cpdef place(self, job, Supply supply, among, required, scores)
    cpdef Demand demand_of(self, shape)
    @cython.locals(stock=Stock)
    cdef Stock _stock(self, free)
    cpdef select(self, job, candidates, free, scores)
    cdef _select(self, job, candidates, free, scores)
    cdef _choose(self, job, Supply supply, among, scores)
