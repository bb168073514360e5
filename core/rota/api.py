"""Everything that a plugin needs, and the only part of the core that is public."""

from rota.cycle import Cycle
from rota.errors import InputError, PluginError, Refused, RotaError
from rota.home import find_home
from rota.hooks import hookimpl, never_reserves
from rota.model.accounts import Accounts, Association, Charge, Limits, Qos, User
from rota.model.arrays import Bools, Floats, Ints
from rota.model.cluster import Cluster, Node, Nodes, Partition, Reservation
from rota.model.columns import Jobs
from rota.model.dispatch import DispatchType, RelayedCommand
from rota.model.free import Free, ImaginedFree
from rota.model.holdings import Held, Holdings
from rota.model.job import Job, JobEvent, Victim
from rota.model.nodeset import NodeSet
from rota.model.options import JobOption
from rota.model.placement import Placement, allocated_tres
from rota.model.request import Array, Dependency, Gres, JobSpec
from rota.model.settings import (
    Configuration,
    ConfLine,
    Count,
    Duration,
    EnforceFlags,
    Flags,
    Honours,
    Settings,
    Size,
    TresWeights,
    WholeMinutes,
    Words,
    YesNo,
)
from rota.model.shape import Shape, partition_excess
from rota.model.site import RunMode, Site
from rota.model.storage import JobQuery, JobRecord, StepRecord, StorageError, StorageType, Store
from rota.model.submission import Caller, SubmissionDetails
from rota.model.tree import Shares, Tree, ratio
from rota.model.verdicts import Reject, Wait
from rota.notation.hostlist import HostBudget, Hostlist, compress_hostlist, expand_hostlist
from rota.notation.units import UNLIMITED, format_size, format_time
from rota.roles import (
    FairShareAlgorithm,
    PreemptType,
    PriorityType,
    SchedulerType,
    SelectType,
    UsageType,
)
from rota.transport import agent_command, order_for, report_from

__all__ = [  # noqa: RUF022
    # Hooks, and the roles that a plugin can implement
    "hookimpl", "PriorityType", "FairShareAlgorithm", "UsageType", "SelectType", "SchedulerType",
    "PreemptType", "StorageType", "DispatchType", "never_reserves",
    # Answers and errors
    "Wait", "Reject", "Placement", "Victim", "Shares",
    "RotaError", "InputError", "PluginError", "Refused", "StorageError",
    # The site
    "Site", "RunMode", "Cluster", "Nodes", "Node", "NodeSet", "Partition", "Reservation",
    "Accounts", "Association", "User", "Qos", "Limits", "Charge", "Tree",
    # Jobs, and what they hold
    "JobSpec", "Array", "Dependency", "Gres", "Shape", "Job", "JobEvent", "Jobs", "Cycle",
    "Free", "ImaginedFree", "Holdings", "Held", "allocated_tres", "partition_excess", "JobOption",
    "Caller", "SubmissionDetails",
    # Settings
    "Settings", "Configuration", "ConfLine", "Honours", "Count", "Duration", "WholeMinutes", "Size",
    "YesNo", "Words", "Flags", "EnforceFlags", "TresWeights",
    # Accounting and transports
    "Store", "JobQuery", "JobRecord", "StepRecord",
    "RelayedCommand", "agent_command", "order_for", "report_from", "find_home",
    # Numbers and notation
    "Bools", "Floats", "Ints", "ratio", "UNLIMITED", "format_size", "format_time",
    "Hostlist", "HostBudget", "compress_hostlist", "expand_hostlist",
]  # fmt: skip
