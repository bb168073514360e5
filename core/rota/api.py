"""Everything that a plugin needs, and the only part of the core that is public."""

from rota.engine.cycle import Cycle
from rota.errors import InputError, Refused, RotaError
from rota.formats.hostlist import compress_hostlist, expand_hostlist
from rota.hooks import hookimpl
from rota.model.accounts import Accounts, Association, Limits, Qos, User
from rota.model.arrays import Bools, Floats, Ints
from rota.model.cluster import UNLIMITED, Cluster, Node, Nodes, Partition
from rota.model.columns import Jobs
from rota.model.dispatch import *  # noqa: F403
from rota.model.free import Free, ImaginedFree
from rota.model.holdings import Held, Holdings
from rota.model.job import Job, JobEvent
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.request import Array, Dependency, Gres, JobSpec
from rota.model.reservation import Reservation
from rota.model.settings import *  # noqa: F403
from rota.model.shape import *  # noqa: F403
from rota.model.site import Site
from rota.model.storage import *  # noqa: F403
from rota.model.tree import *  # noqa: F403
from rota.model.tres import allocated_tres
from rota.model.verdicts import Reject, Wait
from rota.model.victim import Victim
from rota.roles import (
    FairShareAlgorithm,
    PreemptType,
    PriorityType,
    SchedulerType,
    SelectType,
    UsageType,
)
