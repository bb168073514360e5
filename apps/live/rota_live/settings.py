"""The keys of slurm.conf that the controller honours."""

from typing import Annotated

from rota.model.settings import Count, Flags, Honours, Settings


class ControllerSettings(Settings):
    min_job_age: Count = 300
    """Seconds for which squeue and scontrol still know a finished job."""
    max_job_count: Count = 100_000
    """How many unfinished jobs there may be, counting each task of an array."""
    message_timeout: Count = 10
    """Seconds that a client has to send its request."""
    accounting_storage_enforce: Annotated[Flags, Honours()] = frozenset()
    """With any flag that implies `associations`, a user without one cannot submit."""

    @property
    def associations_enforced(self) -> bool:
        implying = {"ASSOCIATIONS", "LIMITS", "QOS", "SAFE", "WCKEYS", "ALL", "1", "2"}
        return bool(self.accounting_storage_enforce & implying)


class SubmissionSettings(Settings):
    section = "SchedulerParameters"

    max_script_size: Count = 4 * 2**20
    """The largest batch script, in bytes."""
