cimport cython

from rota_select.demand cimport Demand
from rota_select.picking cimport Pick
from rota_select.pool cimport Pool
from rota_select.supply cimport Supply

@cython.locals(last=double, ruled_out=double)
cdef bint _prefer_some(const double[:] scores)
cdef bint _may_hold(Pool pool, Demand demand)
