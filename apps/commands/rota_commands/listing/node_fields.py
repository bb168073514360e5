"""sinfo's fields. Each of its lines is a group of nodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter

from rota.api import UNLIMITED, Partition
from rota.notation import compress_hostlist
from rota_commands.common.columns import FieldSet, FormatField
from rota_commands.common.ids import user_id
from rota_commands.listing.job_fields import NULL, duration
from rota_commands.listing.nodes import COMPACT, NodeLine, natural_order
from rota_commands.listing.partitions import allowed, limit, preempt_mode, sharing, written
from rota_commands.listing.snapshot import Snapshot
from rota_slurm.sbatch.submission import SLURM_VERSION

_STATE_ORDER = "future down idle allocated mixed completing maint reserved drained draining n/a"
"""`-t` in a sort list gives these from the last to the first, as Slurm does."""


@dataclass(slots=True)
class Group:
    snapshot: Snapshot
    partition: Partition
    position: int
    """Its partition's place in slurm.conf."""
    members: dict[int, NodeLine]

    def first(self) -> NodeLine | None:
        return next(iter(self.members.values()), None)

    def names(self) -> list[str]:
        return sorted((line.node.name for line in self.members.values()), key=natural_order)

    def node_counts(self) -> tuple[int, int, int, int]:
        lines = self.members.values()
        busy = sum(line.busy for line in lines)
        idle = sum(line.in_service and not line.busy for line in lines)
        return busy, idle, len(lines) - busy - idle, len(lines)

    def cpu_counts(self) -> tuple[int, int, int, int]:
        lines = self.members.values()
        used = sum(line.used_cpus for line in lines)
        idle = sum(line.node.cpus - line.used_cpus for line in lines if line.in_service)
        total = sum(line.node.cpus for line in lines)
        return used, idle, total - used - idle, total


F = FormatField[Group]


def _shared(names: str, header: str, read: Callable[[NodeLine], object], unset: str = NULL) -> F:
    """What all nodes of a line have in common."""
    return F(names, header, lambda group: str(((line := group.first()) and read(line)) or unset))


def _least(names: str, header: str, path: str) -> F:
    """The lowest figure of a line's nodes, with a + if some have more."""
    read = attrgetter(path)

    def figures(group: Group) -> set[int]:
        return set(map(read, group.members.values())) or {0}

    def shown(group: Group) -> str:
        found = figures(group)
        return f"{min(found)}{'+' * (len(found) > 1)}"

    return F(names, header, shown, key=lambda group: min(figures(group)))


def _state(names: str, spell: Callable[[str], str]) -> F:
    def state(group: Group) -> str:
        return line.state if (line := group.first()) else "n/a"

    order = _STATE_ORDER.split()
    return F(names, "STATE", lambda g: spell(state(g)), key=lambda g: order.index(state(g)))


def _counts(names: str, header: str, read: Callable[[Group], tuple[int, ...]]) -> F:
    return F(names, header, lambda group: "/".join(map(str, read(group))), key=read)


def _time(names: str, header: str, read: Callable[[Group], int | None]) -> F:
    def shown(group: Group) -> str:
        seconds = read(group)
        return "n/a" if seconds is None else duration(seconds).replace("UNLIMITED", "infinite")

    return F(names, header, shown, key=lambda group: read(group) or 0)


def _job_size(group: Group) -> str:
    low, high = max(group.partition.min_nodes, 1), group.partition.max_nodes
    return str(low) if low == high else f"{low}-{'infinite' if high >= UNLIMITED else high}"


def _free_memory(group: Group) -> str:
    sizes = {line.free_memory for line in group.members.values()}
    ends = [
        *map(str, sorted(size for size in sizes if size is not None)),
        *["N/A"] * (None in sizes),
    ]
    return f"{ends[0]}-{ends[-1]}" if ends[1:] else "".join(ends) or "N/A"


def _load(group: Group) -> str:
    loads = sorted({f"{line.load:.2f}" for line in group.members.values()}, key=float) or ["0.00"]
    return loads[0] if len(loads) == 1 else f"{loads[0]}-{loads[-1]}"


def _user_and_id(line: NodeLine) -> str:
    uid = user_id(line.reason.user)
    return line.reason.user if uid is None else f"{line.reason.user}({uid})"


def _starred(group: Group) -> str:
    return group.partition.name + "*" * (
        group.partition is group.snapshot.cluster.default_partition
    )


def _by_name(group: Group) -> list[str | int]:
    return natural_order("".join(group.names()[:1]))


_OF_PARTITION = [
    F("a Available", "AVAIL", lambda g: g.partition.state.lower().replace("inactive", "inact")),
    F("B MaxCPUsPerNode", "MAX_CPUS_PER_NODE", lambda g: limit(g.partition.max_cpus_per_node)),
    F("g Groups", "GROUPS", lambda group: allowed(group.partition.allow_groups, "all")),
    F("h OverSubscribe", "OVERSUBSCRIBE", lambda group: sharing(group.partition)),
    F("I PriorityJobFactor", "PRIO_JOB_FACTOR", attrgetter("partition.priority_job_factor")),
    _time("l Time", "TIMELIMIT", attrgetter("partition.max_time")),
    _time("L DefaultTime", "DEFAULTTIME", attrgetter("partition.default_time")),
    F("M PreemptMode", "PREEMPT_MODE", lambda group: preempt_mode(group.snapshot, group.partition)),
    F("p PriorityTier Priority", "PRIO_TIER", attrgetter("partition.priority_tier")),
    F("P Partition", "PARTITION", _starred),
    F("r Root", "ROOT", lambda g: written(g.snapshot, g.partition, "RootOnly", "no").lower()),
    F("R PartitionName", "PARTITION", attrgetter("partition.name")),
    F("s Size", "JOB_SIZE", _job_size),
]
_OF_NODE = [
    _shared("b features_act", "ACTIVE_FEATURES", attrgetter("features")),
    _shared("E Reason", "REASON", attrgetter("reason.text"), "none"),
    _shared("f Features", "AVAIL_FEATURES", attrgetter("features")),
    _shared("G Gres", "GRES", attrgetter("gres")),
    _shared(
        "H TimeStamp",
        "TIMESTAMP",
        lambda line: line.node_lines.snapshot.clock.stamp(line.reason.time, ""),
        "Unknown",
    ),
    _shared("i Reservation", "RESERVATION", attrgetter("reservation"), ""),
    _shared("n NodeHost", "HOSTNAMES", attrgetter("node.name"), ""),
    _shared("o NodeAddr", "NODE_ADDR", attrgetter("node.name"), ""),
    _state("t StateCompact", lambda state: COMPACT.get(state, state)),
    _state("T StateLong", str),
    _shared("u User", "USER", attrgetter("reason.user"), "Unknown"),
    _shared("U UserLong", "USER", _user_and_id, "Unknown"),
    _shared("AllocMem", "ALLOCMEM", attrgetter("used_memory"), "0"),
    _shared("GresUsed", "GRES_USED", attrgetter("gres_used")),
    _shared("StateComplete", "STATECOMPLETE", lambda line: line.full_state.lower(), "n/a"),
]
_SOCKETS = _least("X Sockets", "SOCKETS", "node.sockets")
_CORES = _least("Y Cores", "CORES", "node.cores_per_socket")
_THREADS = _least("Z Threads", "THREADS", "node.threads_per_core")
_OF_HARDWARE = [
    _least("c CPUs", "CPUS", "total_cpus"),
    _least("d Disk", "TMP_DISK", "node.tmp_disk"),
    _least("m Memory", "MEMORY", "total_memory"),
    F("O CPUsLoad", "CPU_LOAD", _load),
    _least("w Weight", "WEIGHT", "node.weight"),
    *(_SOCKETS, _CORES, _THREADS),
    F(
        "z SocketCoreThread",
        "S:C:T",
        lambda group: ":".join(str(field.read(group)) for field in (_SOCKETS, _CORES, _THREADS)),
    ),
]
_OF_GROUP = [
    _counts("A NodeAI", "NODES(A/I)", lambda group: group.node_counts()[:2]),
    _counts("C CPUsState", "CPUS(A/I/O/T)", Group.cpu_counts),
    F("D Nodes", "NODES", lambda group: len(group.members)),
    _counts("F NodeAIOT", "NODES(A/I/O/T)", Group.node_counts),
    F("N NodeList", "NODELIST", lambda group: compress_hostlist(group.names()), key=_by_name),
    F("#P", "", attrgetter("position")),
    F("e FreeMem", "FREE_MEM", _free_memory),
    F("S AllocNodes", "ALLOCNODES", lambda _: "all"),
    F("v Version", "VERSION", lambda _: SLURM_VERSION),
    F("V Cluster", "CLUSTER", attrgetter("snapshot.cluster.name")),
    F("Comment", "COMMENT", lambda _: NULL),
    F("Extra", "EXTRA", lambda _: NULL),
    F("Port", "PORT", lambda _: 0),
]

NODE_FIELDS = FieldSet(
    "node",
    [*_OF_PARTITION, *_OF_NODE, *_OF_HARDWARE, *_OF_GROUP],
    "abcdefghilmnoprstuvwzABCDEFGHILMNOPRSTUVXYZ",
    lenient=True,
)


def separators(shown: Iterable[F], *, exact: bool) -> tuple[list[F], list[F]]:
    """Of the fields shown, those of partitions and those of nodes that a line cannot mix."""
    fields = list(dict.fromkeys(shown))
    of_node = _OF_NODE + _OF_HARDWARE * exact
    return [f for f in fields if f in _OF_PARTITION], [f for f in fields if f in of_node]
