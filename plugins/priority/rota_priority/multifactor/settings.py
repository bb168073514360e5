"""The keys of slurm.conf that weigh a job's priority."""

from typing import Annotated

from pydantic import Field

from rota.api import Count, Flags, Honours, Settings, TresWeights, WholeMinutes, YesNo

Weight = Annotated[Count, Field(lt=2**32)]
_FLAGS = Honours(
    *("ACCRUE_ALWAYS", "SMALL_RELATIVE_TO_TIME", "FAIR_TREE", "NO_FAIR_TREE", "DEPTH_OBLIVIOUS"),
    *("NO_NORMAL_ALL", "NO_NORMAL_ASSOC", "NO_NORMAL_PART", "NO_NORMAL_QOS", "NO_NORMAL_TRES"),
)


class MultifactorSettings(Settings):
    priority_weight_age: Weight = 0
    """Points for having waited `PriorityMaxAge`."""
    priority_weight_assoc: Weight = 0
    """Points for the association with the highest priority."""
    priority_weight_fairshare: Weight = 0
    """Points for a fair-share factor of 1."""
    priority_weight_job_size: Weight = 0
    """Points for asking for the whole cluster or, with `PriorityFavorSmall`, for none of it."""
    priority_weight_partition: Weight = 0
    """Points for the partition with the highest `PriorityJobFactor`."""
    priority_weight_qos: Weight = 0
    """Points for the QOS with the highest priority."""
    priority_weight_tres: TresWeights = Field(default_factory=dict)
    """Points for asking for all that the partition has of a resource: `CPU=1000,GRES/gpu=3000`."""
    priority_max_age: WholeMinutes = 7 * 86400
    """The wait after which a job gains no more for its age."""
    priority_favor_small: YesNo = False
    """Whether small jobs, rather than large ones, get the points for size."""
    priority_flags: Annotated[Flags, _FLAGS] = frozenset()
    """Chooses the fair-share algorithm, and changes how factors are worked out."""

    def normalizes(self, what: str) -> bool:
        """Whether `ASSOC`, `PART`, `QOS` or `TRES` is divided by the most that there is."""
        return self.priority_flags.isdisjoint(("NO_NORMAL_ALL", f"NO_NORMAL_{what}"))

    @property
    def fairshare(self) -> str:
        if "DEPTH_OBLIVIOUS" in self.priority_flags:
            return "fairshare/depth_oblivious"
        if "NO_FAIR_TREE" in self.priority_flags:
            return "fairshare/classic"
        return "fairshare/fair_tree"
