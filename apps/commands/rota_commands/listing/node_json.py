"""Nodes, sinfo's groups of them and partitions, in Slurm's JSON schema."""

from collections.abc import Callable, Hashable
from operator import attrgetter

from rota.api import Partition
from rota_commands.common.schema import (
    INFINITE,
    UNSET,
    ZERO,
    Json,
    blank,
    bound,
    flags,
    minutes,
    moment,
    number,
)
from rota_commands.listing import partitions
from rota_commands.listing.node_fields import Group
from rota_commands.listing.nodes import NodeLine
from rota_commands.listing.partitions import allowed
from rota_commands.listing.snapshot import Snapshot
from rota_slurm.sbatch.submission import SLURM_VERSION
from rota_slurm.tres import format_tres

_PER_CPU = 2**63
"""Added to an amount of memory, it says that this is for each CPU."""
_NOT_KEPT = {
    **blank(
        """architecture burstbuffer_network_address cluster_name comment extra gpu_spec instance_id
        instance_type mcs_label owner specialized_cpus topology"""
    ),
    **blank("cpu_binding port res_cores_per_gpu", 0),
    **blank("boot_time last_busy resume_after slurmd_start_time tls_cert_last_renewal", ZERO),
    "boards": 1,
    "cert_flags": [],
    "energy": {
        **blank("average_watts base_consumed_energy consumed_energy previous_consumed_energy", 0),
        "current_watts": ZERO,
        "last_collected": 0,
    },
    "gres_drained": "N/A",
    "next_state_after_reboot": ["INVALID"],
    "suspend_time": INFINITE,
}


def _state(line: NodeLine) -> list[str]:
    responding = line.node_lines.snapshot.nodes.is_responding(line.node.name)
    return [line.base, *line.flags, *flags(NOT_RESPONDING=not responding)]


def node_json(line: NodeLine) -> Json:
    node = line.node
    return {
        "name": node.name,
        "address": node.name,
        "hostname": node.name,
        "state": _state(line),
        "reason": line.reason.text,
        "reason_changed_at": moment(line.reason.time),
        "reason_set_by_user": line.reason.user,
        "reservation": line.reservation,
        "partitions": line.node_lines.partitions_of.get(line.index, []),
        "sockets": node.sockets,
        "cores": node.cores_per_socket,
        "threads": node.threads_per_core,
        "cpus": line.total_cpus,
        "effective_cpus": node.cpus,
        "specialized_cores": node.reserved_cpus // node.threads_per_core,
        "alloc_cpus": line.used_cpus,
        "alloc_idle_cpus": node.cpus - line.used_cpus,
        "cpu_load": round(100 * line.load),
        "free_mem": number(line.free_memory),
        "real_memory": line.total_memory,
        "specialized_memory": node.reserved_memory,
        "alloc_memory": line.used_memory,
        "temporary_disk": node.tmp_disk,
        "features": list(node.features),
        "active_features": list(node.features),
        "gres": line.gres,
        "gres_used": line.gres_used,
        "weight": node.weight,
        "tres": line.configured_tres(),
        "tres_used": format_tres(line.tres_used()),
        "operating_system": node.os or "",
        "version": SLURM_VERSION,
        **_NOT_KEPT,
    }


def likeness(line: NodeLine, *, exact: bool) -> Hashable:
    """What the nodes of one entry of `sinfo --json` have in common. Its figures are ranges."""
    node = line.node
    cpus = (line.total_cpus, node.sockets, node.cores_per_socket, node.threads_per_core)
    hardware = exact and (*cpus, line.total_memory, node.tmp_disk, node.weight)
    offers = (line.features, line.gres, line.gres_used)
    return (*_state(line), line.reason, line.reservation, offers, hardware)


def group_json(group: Group, partition: Json) -> Json:
    lines, first = group.members.values(), group.first()

    def span(read: Callable[[NodeLine], int]) -> Json:
        figures = list(map(read, lines)) or [0]
        return {"minimum": min(figures), "maximum": max(figures)}

    def common(path: str, otherwise: object = "") -> object:
        return (first and attrgetter(path)(first)) or otherwise

    free = [size for line in lines if (size := line.free_memory) is not None]
    counted = ("allocated", "idle", "other", "total")
    return {
        "partition": partition,
        "node": {"state": _state(first) if first else ["UNKNOWN"]},
        "nodes": {
            **dict(zip(counted, group.node_counts(), strict=True)),
            "nodes": group.names(),
            **blank("hostnames addresses", ()),
        },
        "cpus": {
            **dict(zip(counted, group.cpu_counts(), strict=True)),
            **span(attrgetter("total_cpus")),
            "load": span(lambda line: round(100 * line.load)),
            "per_node": {"max": bound(group.partition.max_cpus_per_node)},
        },
        "sockets": span(attrgetter("node.sockets")),
        "cores": span(attrgetter("node.cores_per_socket")),
        "threads": span(attrgetter("node.threads_per_core")),
        "disk": span(attrgetter("node.tmp_disk")),
        "weight": span(attrgetter("node.weight")),
        "memory": {
            **span(attrgetter("total_memory")),
            "free": {
                "minimum": number(min(free, default=None)),
                "maximum": number(max(free, default=None)),
            },
            "allocated": [0, *(line.used_memory for line in lines)][-1],
        },
        "features": {"total": common("features"), "active": common("features")},
        "gres": {"total": common("gres"), "used": common("gres_used")},
        "reason": {"description": common("reason.text"), "time": common("reason.time", 0)},
        "reason_set_by_user": common("reason.user"),
        "reservation": common("reservation"),
        "resource_spec": {"cpus": "", "memory": common("node.reserved_memory", 0)},
        "port": 0,
        **blank("cluster comment extra"),
    }


def _memory(per_cpu: int | None, per_node: int | None) -> Json:
    return {
        "memory_per_cpu": _PER_CPU + per_cpu if per_cpu else per_node or 0,
        "partition_memory_per_cpu": number(per_cpu or None),
        "partition_memory_per_node": number(None if per_cpu else per_node or 0),
    }


def partition_json(snapshot: Snapshot, part: Partition) -> Json:
    tres = partitions.total_tres(snapshot, part)

    def written(key: str, unset: str = "") -> str:
        return partitions.written(snapshot, part, key, unset)

    def switched_on(key: str) -> bool:
        return written(key) in ("YES", "TRUE", "1")

    shared, grace, over = part.over_subscribe, written("GraceTime"), written("OverTimeLimit")
    jobs = part.share if shared in ("YES", "FORCE") else 0
    modes = written("PreemptMode", "CLUSTER_GLOBAL").replace("OFF", "DISABLED")
    return {
        "name": part.name,
        "partition": {
            "state": [part.state],
            "exclusive": partitions.exclusive(snapshot, part),
            "oversubscribe": partitions.sharing(part),
        },
        "flags": flags(
            DEFAULT=part is snapshot.cluster.default_partition,
            HIDDEN=part.hidden,
            NO_ROOT=switched_on("DisableRootJobs"),
            ROOT_ONLY=switched_on("RootOnly"),
            REQ_RESV=switched_on("ReqResv"),
            LLN=switched_on("LLN"),
        ),
        "nodes": {
            "configured": partitions.node_list(snapshot, part),
            "total": len(part.nodes),
            "allowed_allocation": "",
        },
        "cpus": {"total": tres.get("cpu", 0), "task_binding": []},
        "tres": {
            "configured": format_tres(tres),
            "billing_weights": partitions.billing_weights(snapshot, part),
        },
        "accounts": {
            "allowed": allowed(part.allow_accounts, ""),
            "deny": allowed(part.deny_accounts),
        },
        "groups": {"allowed": allowed(part.allow_groups, "")},
        "qos": {
            "allowed": allowed(part.allow_qos, ""),
            "deny": allowed(part.deny_qos),
            "assigned": part.qos or "",
        },
        "defaults": {
            **_memory(*partitions.own_memory(snapshot, part, "Def")),
            "time": UNSET if part.default_time is None else minutes(part.default_time),
            "job": partitions.job_defaults(part),
        },
        "maximums": {
            **_memory(*partitions.own_memory(snapshot, part, "Max")),
            "cpus_per_node": bound(part.max_cpus_per_node),
            "cpus_per_socket": INFINITE,
            "nodes": bound(part.max_nodes),
            "shares": jobs,
            "oversubscribe": {"jobs": jobs, "flags": flags(force=shared == "FORCE")},
            "time": minutes(part.max_time),
            "over_time_limit": number(int(over))
            if over.isdecimal()
            else INFINITE
            if over
            else UNSET,
        },
        "minimums": {"nodes": part.min_nodes},
        "priority": {"job_factor": part.priority_job_factor, "tier": part.priority_tier},
        "preempt_mode": modes.split(","),
        "grace_time": int(grace) if grace.isdecimal() else 0,
        "select_type": written("SelectTypeParameters", "NONE").split(","),
        "suspend_time": UNSET,
        "timeouts": blank("resume suspend", UNSET),
        **blank("alternate cluster node_sets topology"),
    }
