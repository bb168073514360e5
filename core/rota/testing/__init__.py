"""Help with testing plugins: builders, a simulation to step by hand, and contract suites."""

from typing import TYPE_CHECKING

from rota.testing.builders import accounts, cluster, job
from rota.testing.contracts.dispatch import DispatchContract
from rota.testing.contracts.fairshare import FairShareContract
from rota.testing.contracts.policy import PolicyContract
from rota.testing.contracts.preempt import PreemptContract
from rota.testing.contracts.priority import PriorityContract
from rota.testing.contracts.scheduler import SchedulerContract
from rota.testing.contracts.select import SelectContract
from rota.testing.contracts.usage import UsageContract
from rota.testing.simulation import Simulation

if TYPE_CHECKING:
    from rota.testing.contracts.storage import StorageContract
else:

    def __getattr__(name):
        # This suite alone needs pytest, which rota does not depend on.
        if name != "StorageContract":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from rota.testing.contracts.storage import StorageContract

        return StorageContract


__all__ = [
    "DispatchContract",
    "FairShareContract",
    "PolicyContract",
    "PreemptContract",
    "PriorityContract",
    "SchedulerContract",
    "SelectContract",
    "Simulation",
    "StorageContract",
    "UsageContract",
    "accounts",
    "cluster",
    "job",
]
