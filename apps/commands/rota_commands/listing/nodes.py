"""Nodes as they stand, in Slurm's states."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from rota.notation import format_size
from rota.runtime import count_gres
from rota_commands.listing.gres import with_devices
from rota_commands.listing.snapshot import Snapshot
from rota_live.view import Reason
from rota_slurm.sbatch.submission import SLURM_VERSION
from rota_slurm.tres import format_tres

COMPACT = {
    "allocated": "alloc",
    "mixed": "mix",
    "drained": "drain",
    "draining": "drng",
    "completing": "comp",
    "reserved": "resv",
    "future": "futr",
}


def natural_order(name: str) -> list[str | int]:
    pieces = re.split("([0-9]{1,18})", name)
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


_NO_REASON = Reason("")


def tracked_tres(
    snapshot: Snapshot, cpus: int, memory: int, gres: Mapping[str, int]
) -> dict[str, int]:
    tres, tracked = {"cpu": cpus, "mem": memory}, snapshot.cluster.tres
    tres |= {name: count_gres(gres, name[5:]) for name in tracked if name[:5] == "gres/"}
    return {name: amount for name, amount in tres.items() if amount}


class NodeLines:
    """What the lines of all nodes share."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.partitions = snapshot.controller.partitions
        self.snapshot, free = snapshot, snapshot.nodes.free
        self.free_cpus, self.free_memory = free.cpus, free.memory
        self.jobs, self.load, self.usage = free.jobs, free.load, snapshot.controller.usage
        self.free_gres = free.gres
        self.completing = snapshot.nodes.completing
        active = [each for each in snapshot.nodes.reserved_now if not each.cpus]
        self.reserved = {name: each.name for each in active for name in each.nodes}
        self.maintained = {name for r in active if "MAINT" in r.flags for name in r.nodes}
        self._lines: dict[int, NodeLine] = {}

    def __getitem__(self, index: int) -> "NodeLine":
        if index not in self._lines:
            self._lines[index] = NodeLine(self, index)
        return self._lines[index]

    @cached_property
    def partitions_of(self) -> Mapping[int, list[str]]:
        names: dict[int, list[str]] = {}
        for partition in self.partitions.values():
            for index in partition.nodes:
                names.setdefault(index, []).append(partition.name)
        return names


class NodeLine:
    def __init__(self, node_lines: NodeLines, index: int) -> None:
        self.node_lines, self.index = node_lines, index
        self.node = node = node_lines.snapshot.cluster.nodes[index]
        service, reason = node_lines.snapshot.nodes.out_of_service.get(index, ("UP", ""))
        self.reason = Reason.read(reason) if reason else _NO_REASON
        self.total_cpus = node.cpus + node.reserved_cpus
        self.total_memory = node.memory + node.reserved_memory
        self.used_cpus = min(node.cpus - node_lines.free_cpus[index], node.cpus)
        self.used_memory = node.memory - node_lines.free_memory[index]
        self.in_service = service == "UP"
        self.busy = busy = bool(node_lines.jobs[index])
        if service not in ("UP", "DRAIN"):
            self.base = service.removesuffix("+DRAIN")
        elif not self.used_cpus:
            self.base = "IDLE"
        else:
            self.base = "ALLOCATED" if self.used_cpus == node.cpus else "MIXED"
        flags = {
            "COMPLETING": index in node_lines.completing,
            "DRAIN": service.endswith("DRAIN"),
            "MAINTENANCE": node.name in node_lines.maintained,
            "RESERVED": node.name in node_lines.reserved,
        }
        self.flags = [flag for flag, is_set in flags.items() if is_set]
        if flags["DRAIN"]:
            self.state = "draining" if busy else "drained"
        elif flags["COMPLETING"] and self.in_service:
            self.state = "completing"
        elif flags["RESERVED"] and self.base == "IDLE":
            self.state = "maint" if flags["MAINTENANCE"] else "reserved"
        else:
            self.state = self.base.lower()

    @property
    def full_state(self) -> str:
        return "+".join((self.base, *self.flags))

    @property
    def reservation(self) -> str:
        return self.node_lines.reserved.get(self.node.name, "")

    @property
    def features(self) -> str:
        return ",".join(self.node.features)

    @property
    def gres(self) -> str:
        declared = {**self.node.gres, **self.node.unconsumed_gres}
        return ",".join(f"{name}:{count}" for name, count in declared.items())

    @property
    def gres_in_use(self) -> dict[str, int]:
        free = self.node_lines.free_gres
        return {name: count - free[name][self.index] for name, count in self.node.gres.items()}

    @property
    def gres_used(self) -> str:
        nodes, name = self.node_lines.snapshot.nodes, self.node.name
        numbers, held = nodes.gpu_numbers(name), nodes.gpus_held_on(name)
        return with_devices(self.gres_in_use, self.node, numbers, held)

    def _tres(self, cpus: int, memory: int, gres: Mapping[str, int]) -> dict[str, int]:
        return tracked_tres(self.node_lines.snapshot, cpus, memory, gres)

    def tres(self) -> dict[str, int]:
        return self._tres(self.node.cpus, self.total_memory, self.node.gres)

    def configured_tres(self) -> str:
        """Its billing is the highest among its partitions."""
        tres, snapshot = self.tres(), self.node_lines.snapshot
        partitions = self.node_lines.partitions_of.get(self.index, ())
        bills = (snapshot.bill(tres, snapshot.cluster.partitions[name]) for name in partitions)
        return format_tres(snapshot.in_order(tres | {"billing": max(bills, default=0)}))

    def tres_used(self) -> dict[str, int]:
        return self._tres(self.used_cpus, self.used_memory, self.gres_in_use)

    @property
    def load(self) -> float:
        sampled = self.node_lines.usage.of_node(self.node.name)
        return sampled.load if sampled else self.node_lines.load[self.index]

    @property
    def free_memory(self) -> int | None:
        """The MB that its host has free, whatever jobs were given."""
        sampled = self.node_lines.usage.of_node(self.node.name)
        return sampled.free_memory // 2**20 if sampled else None

    def describe(self) -> Iterator[str]:
        node = self.node
        yield f"NodeName={node.name} CoresPerSocket={node.cores_per_socket}"
        yield (
            f"CPUAlloc={self.used_cpus} CPUEfctv={node.cpus} CPUTot={self.total_cpus} "
            f"CPULoad={self.load:.2f}"
        )
        yield f"AvailableFeatures={self.features or '(null)'}"
        yield f"ActiveFeatures={self.features or '(null)'}"
        yield f"Gres={self.gres or '(null)'}"
        if node.gres:
            yield f"GresUsed={self.gres_used}"
        yield f"NodeAddr={node.name} NodeHostName={node.name} Version={SLURM_VERSION}"
        yield (
            f"RealMemory={self.total_memory} AllocMem={self.used_memory} "
            f"FreeMem={'N/A' if self.free_memory is None else self.free_memory} "
            f"Sockets={node.sockets} Boards=1"
        )
        yield (
            f"State={self.full_state} ThreadsPerCore={node.threads_per_core} "
            f"TmpDisk={node.tmp_disk} Weight={node.weight} Owner=N/A MCS_label=N/A"
        )
        yield f"Partitions={','.join(self.node_lines.partitions_of.get(self.index, ()))}"
        yield "BootTime=None SlurmdStartTime=None"
        yield "LastBusyTime=Unknown ResumeAfterTime=None SuspendTime=INFINITE"
        yield f"CfgTRES={self.configured_tres()}"
        yield f"AllocTRES={format_tres(self.tres_used())}"
        yield "CurrentWatts=0 AveWatts=0"
        own = {
            "OS": node.os,
            "Speed": node.speed and f"{node.speed:g}",
            "VirtualMemory": node.virtual_memory and format_size(node.virtual_memory),
            "Labels": ",".join(sorted(node.labels)),
        }
        yield from (f"{key}={value}" for key, value in own.items() if value)
        if (reason := self.reason).text:
            signature = f" [{reason.user}@{self.node_lines.snapshot.clock.stamp(reason.time)}]"
            yield f"Reason={reason.text}{signature if reason.user else ''}"
