"""The keys of slurm.conf that the limits go by."""

from typing import Annotated

from rota.api import Flags, Honours, Settings, WholeMinutes

# 1 and 2 are how Slurm 1.3 said `associations` and `limits`.
_SAFE = ("SAFE", "ALL")
_LIMITS = ("LIMITS", "LIMIT", "2", *_SAFE)
_QOS = ("QOS", "ALL")
_ASSOCIATIONS = ("ASSOCIATIONS", "1", *_LIMITS, *_QOS)


class Enforcement(Settings):
    accounting_storage_enforce: Annotated[Flags, Honours(*_ASSOCIATIONS)] = frozenset()
    """What jobs are held to: `associations`, `qos`, `limits`, `safe`, or `all`."""

    def _has(self, *flags: str) -> bool:
        return not self.accounting_storage_enforce.isdisjoint(flags)

    @property
    def associations(self) -> bool:
        return self._has(*_ASSOCIATIONS, "WCKEYS")

    @property
    def qos(self) -> bool:
        return self._has(*_QOS)

    @property
    def limits(self) -> bool:
        return self._has(*_LIMITS)

    @property
    def safe(self) -> bool:
        return self._has(*_SAFE)


class PartitionQos(Settings):
    section = "partition"

    qos: str | None = None
    """A QOS whose limits apply to all jobs in the partition."""


class Decay(Settings):
    """The usage plugin's keys, read here to know when usage will have fallen."""

    priority_calc_period: WholeMinutes = 300
    priority_decay_half_life: WholeMinutes = 7 * 86400
    priority_usage_reset_period: str = "NONE"
