"""The keys of slurm.conf that the core itself honours, apart from the cluster's own."""

from typing import Annotated

from pydantic import Field, StringConstraints

from rota.model.settings import Count, Honours, Settings, WholeMinutes, Words, YesNo

_Choice = Annotated[str, StringConstraints(to_lower=True)]
"""A role's name matches in any letter case, so everything that compares one sees it in lower."""


class CoreSettings(Settings):
    priority_type: _Choice = "priority/basic"
    """The plugin that orders the queue."""
    fair_share_type: _Choice | None = None
    """The fair-share algorithm. Unset, the priority type chooses."""
    usage_type: _Choice = "usage/decay"
    """The plugin that bills jobs and decays usage."""
    select_type: _Choice = "select/cons_tres"
    """The plugin that chooses nodes."""
    scheduler_type: _Choice = "sched/backfill"
    """The plugin that decides which jobs start when."""
    preempt_type: _Choice = "preempt/none"
    """The plugin that says who may displace whom."""
    accounting_storage_type: _Choice = "accounting_storage/sqlite"
    """The plugin that keeps job records."""
    dispatch_type: _Choice = "dispatch/local"
    """The plugin that reaches the nodes."""
    policies: Words = ()
    """Policies to switch on, in order, by name or as `./file.py`; `-NAME` switches one off."""
    priority_calc_period: Annotated[WholeMinutes, Field(gt=0)] = 300
    """How often priorities and usage are recalculated."""
    first_job_id: Annotated[Count, Field(ge=1, lt=2**32)] = 1
    """The id of the first job."""
    max_array_size: Annotated[Count, Field(le=4_000_001)] = 1001
    """One more than the highest task number of an array."""
    job_requeue: YesNo = True
    """Whether batch jobs may be requeued unless they say otherwise."""
    dependency_parameters: Annotated[Words, Honours("kill_invalid_depend")] = ()
    """`kill_invalid_depend` cancels a job whose dependency can never be met."""
    shortcuts: YesNo = True
    """`NO` makes every pass and attempt that is known to change nothing. For testing rota."""
