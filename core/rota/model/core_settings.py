"""The keys of slurm.conf that the core itself honours, apart from the cluster's own."""

from rota.model.settings import Settings


class CoreSettings(Settings):
    priority_type: str = "priority/basic"
    """The plugin that orders the queue."""
    fair_share_type: str | None = None
    """The fair-share algorithm. Unset, the priority type chooses."""
    usage_type: str = "usage/decay"
    """The plugin that bills jobs and decays usage."""
    select_type: str = "select/cons_tres"
    """The plugin that chooses nodes."""
    scheduler_type: str = "sched/backfill"
    """The plugin that decides which jobs start when."""
    preempt_type: str = "preempt/none"
    """The plugin that says who may displace whom."""
    accounting_storage_type: str = "accounting_storage/sqlite"
    """The plugin that keeps job records."""
    dispatch_type: str = "dispatch/local"
    """The plugin that reaches the nodes."""
    policies: tuple[str, ...] = ()
    """Policies to switch on, in order, by name or as `./file.py`; `-NAME` switches one off."""
    priority_calc_period: int = 300
    """How often priorities and usage are recalculated."""
    first_job_id: int = 1
    """The id of the first job."""
    max_array_size: int = 1001
    """One more than the highest task number of an array."""
    job_requeue: bool = True
    """Whether batch jobs may be requeued unless they say otherwise."""
    dependency_parameters: tuple[str, ...] = ()
    """`kill_invalid_depend` cancels a job whose dependency can never be met."""
    shortcuts: bool = True
    """`NO` makes every pass and attempt that is known to change nothing. For testing rota."""
