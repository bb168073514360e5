cimport cython
from libc.stdint cimport int64_t

@cython.final
cdef class Hardware:
    cdef readonly list cpus, memory, sockets, threads, block, gres_names, models
    cdef readonly bint coarse

@cython.final
cdef class GresNeed:
    cdef readonly str name, per
    cdef readonly tuple names
    cdef readonly int64_t count
    cdef readonly bint gpu
    cdef public list after

@cython.final
cdef class Demand:
    cdef readonly object shape, rules
    cdef readonly Hardware hardware
    cdef readonly bint whole, first_fit, rounds_down, by_node, takes_what_is_free
    cdef readonly int64_t cpus, per_task, min_cpus, min_free_cpus, max_cpus, node_limit, step
    cdef readonly int64_t min_nodes, max_nodes, wanted_nodes, threads, threads_billed
    cdef readonly int64_t memory, memory_per_cpu, memory_per_gpu, least_offered, most_offered
    cdef readonly tuple gres_needs, totals, preferred_gpus
    cdef readonly dict layouts
    cdef public object single, only
