"""PMIx, by which the ranks of an Open MPI program find each other under srun.

    task ── offer's port ── server (libpmix) ── step supervisor ── srun ── other nodes

`offer` is the supervisor's side. It only opens a port, since most steps use no MPI. When a task
calls there, it starts `server` as the job's owner, which loads the system's `library`.
"""
