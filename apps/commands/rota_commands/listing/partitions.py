"""Partitions, reservations and licences, in Slurm's words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile

from rota.api import UNLIMITED, Partition, Reservation
from rota.notation import compress_hostlist, format_time
from rota_commands.common.schema import UNSET, blank, moment
from rota_commands.listing.nodes import natural_order, tracked_tres
from rota_commands.listing.snapshot import Snapshot
from rota_slurm.ranges import format_ranges
from rota_slurm.tres import format_tres, reserved_tres


def limit(amount: int | None) -> str:
    return "UNLIMITED" if amount is None or amount >= UNLIMITED else str(amount)


def allowed(names: Iterable[str] | None, everyone: str = "ALL") -> str:
    return everyone if names is None else ",".join(sorted(names))


def sharing(partition: Partition) -> str:
    mode = partition.over_subscribe
    return f"{mode}:{partition.share}" if mode in ("YES", "FORCE") else "NO"


def written(snapshot: Snapshot, partition: Partition, key: str, unset: str) -> str:
    """A key that some plugin honours, as the partition's line has it."""
    value = snapshot.controller.site.config.written(key, partition.name)
    return unset if value is None else value.upper()


def preempt_mode(snapshot: Snapshot, partition: Partition) -> str:
    mode = snapshot.controller.site.config.written("PreemptMode")
    return written(snapshot, partition, "PreemptMode", "OFF" if mode is None else mode.upper())


def node_list(snapshot: Snapshot, partition: Partition) -> str:
    names = snapshot.cluster.nodes.names
    return compress_hostlist(sorted((names[index] for index in partition.nodes), key=natural_order))


def total_tres(snapshot: Snapshot, partition: Partition) -> dict[str, int]:
    total = Counter({"node": len(partition.nodes)})
    for index in partition.nodes:
        node = snapshot.cluster.nodes[index]
        memory = node.memory + node.reserved_memory
        total.update(tracked_tres(snapshot, node.cpus, memory, node.gres))
    return snapshot.in_order({**total, "billing": snapshot.bill(total, partition)})


def exclusive(snapshot: Snapshot, partition: Partition) -> str:
    if partition.over_subscribe == "EXCLUSIVE":
        return "NODE"
    by_user = written(snapshot, partition, "ExclusiveUser", "NO") == "YES"
    return "USER" if by_user else written(snapshot, partition, "Exclusive", "NO")


def billing_weights(snapshot: Snapshot, partition: Partition) -> str:
    return snapshot.controller.site.config.written("TRESBillingWeights", partition.name) or ""


def job_defaults(partition: Partition) -> str:
    defaults = {
        "DefCpuPerGPU": partition.def_cpu_per_gpu,
        "DefMemPerGPU": partition.def_mem_per_gpu,
    }
    return ",".join(f"{key}={value}" for key, value in defaults.items() if value)


def own_memory(snapshot: Snapshot, part: Partition, kind: str) -> tuple[int | None, int | None]:
    """Its `Def` or `Max` for each CPU and each node, unless that is only the cluster's."""
    if not any(written(snapshot, part, f"{kind}MemPer{each}", "") for each in ("CPU", "Node")):
        return None, None
    if kind == "Def":
        return part.def_mem_per_cpu, part.def_mem_per_node
    return part.max_mem_per_cpu, part.max_mem_per_node


def _memory(snapshot: Snapshot, part: Partition, kind: str) -> str:
    per_cpu, per_node = own_memory(snapshot, part, kind)
    return f"{kind}MemPerCPU={per_cpu}" if per_cpu else f"{kind}MemPerNode={limit(per_node)}"


def describe_partition(snapshot: Snapshot, part: Partition) -> Iterator[str]:
    tres = total_tres(snapshot, part)

    def pairs(**unset: str) -> str:
        return " ".join(
            f"{key}={written(snapshot, part, key, text)}" for key, text in unset.items()
        )

    def access(what: str, allow: frozenset[str] | None, deny: frozenset[str]) -> str:
        return f"Deny{what}={allowed(deny)}" if deny else f"Allow{what}={allowed(allow)}"

    default = "YES" if part is snapshot.cluster.default_partition else "NO"
    default_time = "NONE" if part.default_time is None else format_time(part.default_time)
    yield f"PartitionName={part.name}"
    yield (
        f"AllowGroups={allowed(part.allow_groups)} "
        f"{access('Accounts', part.allow_accounts, part.deny_accounts)} "
        f"{access('Qos', part.allow_qos, part.deny_qos)}"
    )
    yield f"AllocNodes=ALL Default={default} QoS={part.qos or 'N/A'}"
    yield (
        f"DefaultTime={default_time} {pairs(DisableRootJobs='NO')} "
        f"Exclusive={exclusive(snapshot, part)} "
        f"{pairs(GraceTime='0')} Hidden={'YES' if part.hidden else 'NO'}"
    )
    yield (
        f"MaxNodes={limit(part.max_nodes)} MaxTime={format_time(part.max_time)} "
        f"MinNodes={part.min_nodes} {pairs(LLN='NO')} "
        f"MaxCPUsPerNode={limit(part.max_cpus_per_node)} MaxCPUsPerSocket=UNLIMITED"
    )
    yield f"Nodes={node_list(snapshot, part) or '(null)'}"
    yield (
        f"PriorityJobFactor={part.priority_job_factor} PriorityTier={part.priority_tier} "
        f"{pairs(RootOnly='NO', ReqResv='NO')} OverSubscribe={sharing(part)}"
    )
    yield f"{pairs(OverTimeLimit='NONE')} PreemptMode={preempt_mode(snapshot, part)}"
    yield (
        f"State={part.state} TotalCPUs={tres.get('cpu', 0)} TotalNodes={len(part.nodes)} "
        f"{pairs(SelectTypeParameters='NONE')}"
    )
    yield f"JobDefaults={job_defaults(part) or '(null)'}"
    yield (f"{_memory(snapshot, part, 'Def')} {_memory(snapshot, part, 'Max')}")
    yield f"TRES={format_tres(tres) or '(null)'}"
    if weights := billing_weights(snapshot, part):
        yield f"TRESBillingWeights={weights}"


def reservation_state(snapshot: Snapshot, reservation: Reservation) -> str:
    return "ACTIVE" if reservation.start <= snapshot.now < reservation.end else "INACTIVE"


def _cores(snapshot: Snapshot, reservation: Reservation, name: str) -> int:
    node = snapshot.cluster.nodes[snapshot.cluster.nodes.index_of[name]]
    return reservation.cpus.get(name, node.cpus) // node.cpus_per_core


def _core_count(snapshot: Snapshot, reservation: Reservation) -> int:
    return sum(_cores(snapshot, reservation, name) for name in reservation.nodes)


def _core_ids(snapshot: Snapshot, reservation: Reservation) -> dict[str, str]:
    """Labels, since cores are kept by count: each reservation's follow those of older ones."""
    older = takewhile(lambda r: r is not reservation, snapshot.nodes.reservations.values())
    beside = [r for r in older if r.start < reservation.end and reservation.start < r.end]
    ids = {}
    for name in reservation.nodes if reservation.cpus else ():
        first = sum(_cores(snapshot, other, name) for other in beside if name in other.cpus)
        ids[name] = format_ranges(range(first, first + _cores(snapshot, reservation, name)))
    return ids


def _licenses(reservation: Reservation) -> str:
    return ",".join(f"{name}:{count}" for name, count in reservation.licenses.items())


def describe_reservation(snapshot: Snapshot, reservation: Reservation) -> Iterator[str]:
    stamp = snapshot.clock.stamp
    yield (
        f"ReservationName={reservation.name} StartTime={stamp(reservation.start)} "
        f"EndTime={stamp(reservation.end)} "
        f"Duration={format_time(reservation.end - reservation.start)}"
    )
    yield (
        f"Nodes={compress_hostlist(reservation.nodes) or '(null)'} "
        f"NodeCnt={len(reservation.nodes)} CoreCnt={_core_count(snapshot, reservation)} "
        f"Features=(null) PartitionName={reservation.partition or '(null)'} "
        f"Flags={','.join(reservation.flags)}"
    )
    for name, ids in _core_ids(snapshot, reservation).items():
        yield f"  NodeName={name} CoreIDs={ids}"
    yield f"TRES={format_tres(reserved_tres(reservation, snapshot.cluster))}"
    yield "AllowedPartitions=(null) QOS=(null)"
    yield (
        f"Users={','.join(reservation.users) or '(null)'} Groups=(null) "
        f"Accounts={','.join(reservation.accounts) or '(null)'} "
        f"Licenses={_licenses(reservation) or '(null)'} "
        f"State={reservation_state(snapshot, reservation)} BurstBuffer=(null)"
    )
    yield "MaxStartDelay=(null)"


def reservation_json(snapshot: Snapshot, reservation: Reservation) -> dict[str, object]:
    return {
        "name": reservation.name,
        "start_time": moment(reservation.start),
        "end_time": moment(reservation.end),
        "node_list": compress_hostlist(reservation.nodes),
        "node_count": len(reservation.nodes),
        "flags": list(reservation.flags),
        "users": ",".join(reservation.users),
        "accounts": ",".join(reservation.accounts),
        "core_count": _core_count(snapshot, reservation),
        "tres": format_tres(reserved_tres(reservation, snapshot.cluster)),
        "core_specializations": [
            {"node": name, "core": ids} for name, ids in _core_ids(snapshot, reservation).items()
        ],
        "licenses": _licenses(reservation),
        "max_start_delay": 0,
        "purge_completed": {"time": UNSET},
        "partition": reservation.partition,
        **blank("burst_buffer features groups"),
    }
