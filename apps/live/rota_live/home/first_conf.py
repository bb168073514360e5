"""Finds this host's hardware, and writes a first slurm.conf for it."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from rota_node import cards, topology

_TEMPLATE = """\
# Written by `rota up` for this host. After a change, run `scontrol reconfigure`.

{node}
PartitionName=main Nodes=ALL Default=YES MaxTime=UNLIMITED State=UP{billing}

# A job that could never run is refused, and does not wait for ever.
EnforcePartLimits=ALL

# This host plays every node, so pretend ones take one line:
#NodeName=gpu[1-4] CPUs=16 RealMemory=64000 Gres=gpu:a100:4

# Jobs are given CPUs, memory and GPUs, and are stopped if they outgrow their memory.
SelectType=select/cons_tres
SelectTypeParameters={resources}
DefMemPerCPU={memory_per_cpu}

# Those who have used least of late go first, and waiting counts for a little.
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
PriorityWeightAge=1000
PriorityDecayHalfLife=7-0
PriorityCalcPeriod=1
AccountingStorageTRES=gres/gpu

# Limits set with sacctmgr hold. A new user gets one share at their first job, and cannot
# gain more by naming other accounts.
AccountingStorageEnforce=limits,qos
EnrollUsers=YES

# Jobs start as soon as they fit. One that waits keeps only what it needs from those behind it.
SchedulerType=sched/backfill
SchedulerParameters=batch_sched_delay=0,bf_interval=1
BackfillReserves=resources

# For --mail-type:
#MailProg=/usr/bin/mail
"""


@dataclass(frozen=True)
class HostHardware:
    name: str
    cpus: int
    memory: int
    gpus: Counter[str] = field(default_factory=Counter)
    """Counts by type, which is empty where it is not known."""
    layout: str = ""
    """Its sockets, cores and threads as slurm.conf has them, if its cores have several threads."""


def detect(root: Path = Path("/")) -> HostHardware:
    """What this process may use: in a container, that is less than the machine has."""
    cpus = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for group in _own_cgroups(root):
        quota, _, period = _read(group / "cpu.max").partition(" ")
        if quota.isdigit():
            cpus = min(cpus, -(-int(quota) // int(period)))
        for name in ("memory.max", "memory/memory.limit_in_bytes"):
            if (limit := _read(group / name)).isdigit():
                memory = min(memory, int(limit))
    return HostHardware(host_name(), cpus, memory // 2**20, _gpus(root), _layout(cpus, root))


def _layout(cpus: int, root: Path) -> str:
    threads = topology.threads(root=root)
    cores = topology.whole_cores(threads)
    per_socket = Counter(core.socket for core in cores)
    alike = len({len(core.cpus) for core in cores}) == len({*per_socket.values()}) == 1
    if not (alike and len(cores) < len(threads) == cpus):
        return ""
    each = f"CoresPerSocket={len(cores) // len(per_socket)} ThreadsPerCore={cpus // len(cores)}"
    return f" Sockets={len(per_socket)} {each}"


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _own_cgroups(root: Path) -> list[Path]:
    own = re.search(r"(?m)^0::/(.*)", _read(root / "proc/self/cgroup"))
    group = Path(own[1] if own else "")
    return [root / "sys/fs/cgroup" / each for each in (group, *group.parents)]


def _gpus(root: Path) -> Counter[str]:
    """Those of one vendor: an AMD GPU beside NVIDIA's is most often the processor's own."""
    found = cards.find(root)
    return Counter(card.type for card in found if card.allowed and card.vendor == found[0].vendor)


def is_generated(conf: Path) -> bool:
    """Whether rota wrote this slurm.conf, and so named the GPUs in it."""
    return _read(conf).startswith(_TEMPLATE.partition(" for ")[0])


def host_name() -> str:
    name = re.sub(r"[^\w-]", "", os.uname().nodename.partition(".")[0], flags=re.ASCII)
    return name or "localhost"


def text_for(hardware: HostHardware) -> str:
    gres = billing = ""
    if hardware.gpus:
        kinds = (f"gpu:{kind}:{n}" if kind else f"gpu:{n}" for kind, n in hardware.gpus.items())
        gres = " Gres=" + ",".join(kinds)
        # A GPU counts for as much as its share of the CPUs.
        weight = max(1, hardware.cpus // hardware.gpus.total())
        billing = f' TRESBillingWeights="CPU=1,GRES/gpu={weight}"'
    cpus = f"CPUs={hardware.cpus}{hardware.layout}"
    return _TEMPLATE.format(
        node=f"NodeName={hardware.name} {cpus} RealMemory={hardware.memory}{gres}",
        resources="CR_Core_Memory" if hardware.layout else "CR_CPU_Memory",
        billing=billing,
        memory_per_cpu=max(1, hardware.memory // hardware.cpus),
    )
