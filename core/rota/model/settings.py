"""How a plugin declares keys of slurm.conf."""

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict

__all__ = ["Settings"]


class Settings(BaseModel):
    """Keys of slurm.conf, as a model.

    The field `priority_max_age` is the key `PriorityMaxAge`, in any letter case. `section` says
    where the keys are written: on lines of their own, on PartitionName or NodeName lines, or as
    options inside `SchedulerParameters`, where the field `bf_window` is `bf_window=`.
    """

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)

    section: ClassVar[Literal["global", "partition", "node", "SchedulerParameters"]] = "global"
