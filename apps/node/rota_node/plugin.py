"""The keys of slurm.conf that say how jobs run on a node."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from rota.api import Count, Flags, Honours, Settings, YesNo, hookimpl


def _absolute(path: str) -> str:
    if path and not path.startswith("/"):
        raise ValueError("it must be a full path, starting with /")
    return path


def _all_absolute(paths: str) -> str:
    return ",".join(_absolute(path.strip()) for path in paths.split(",") if path)


def _mpi_kind(text: str) -> str:
    """For a kind that rota lacks, no PMI would have each task run alone as rank 0."""
    kind = text.lower().removeprefix("mpi/")
    if kind.startswith("pmix"):
        return "pmix"
    return "auto" if kind.startswith(_OTHER_MPI) else kind


def _task_interval(text: str) -> int:
    """From `30`, or `task=30,energy=60`."""
    pairs = [item.strip().lower().rpartition("=") for item in text.split(",")]
    kinds = ("", "task", "energy", "network", "filesystem")
    if not all(kind in kinds and re.fullmatch("[0-9]{1,7}", n) for kind, _, n in pairs):
        raise ValueError("it must be a number of seconds, as in 30 or task=30")
    return next((int(seconds) for kind, _, seconds in pairs if kind in kinds[:2]), 30)


def _intervals(text: str) -> str:
    _task_interval(text)
    return text


_MPI = ("none", "pmi2", "pmix", *(f"pmix_v{version}" for version in range(2, 7)))
_OTHER_MPI = ("cray_shasta", "openmpi", "lam", "mpich", "mvapich")
FullPath = Annotated[str, AfterValidator(_absolute)]
FullPaths = Annotated[str, AfterValidator(_all_absolute)]
MpiKind = Annotated[
    Literal["auto", "none", "pmi2", "pmix"],
    BeforeValidator(_mpi_kind),
    Honours("auto", *_MPI, *(f"mpi/{kind}" for kind in _MPI)),
]
_TASK_PLUGINS = [
    f"{task}{name}" for task in ("", "task/") for name in ("affinity", "cgroup", "none")
]
_GATHERERS = Honours(
    *(f"{kind}{name}" for kind in ("", "jobacct_gather/") for name in ("linux", "cgroup", "none"))
)
_BINDINGS = Honours("none", "threads", "cores", "sockets", "autobind", "verbose")
_LEVELS = Honours("none", "thread", "core", "socket", "ldom")


_NOT_HONOURED = {
    """SrunProlog SrunEpilog ResvProlog ResvEpilog HealthCheckProgram
    UnkillableStepProgram RebootProgram ResumeFailProgram""": "the program is not run",
    "TaskPlugin": "jobs are confined as by task/cgroup,task/affinity",
    "TaskPluginParam": "it has no part in how jobs are confined",
    "MaxSwapPercent MemorySwappiness": "AllowedSwapSpace alone limits jobs' swap",
    "MpiDefault": "it means auto: tasks are offered PMI-1 and PMIx",
    "MpiParams": "no ports are reserved for MPI",
    "PlugStackConfig": "SPANK plugins are not loaded",
    "JobContainerType NamespaceType": "jobs share the node's /tmp",
    "UsePAM": "jobs do not pass through PAM",
    "PrologFlags": "prologs run side by side at allocation, with no extern step and no X11",
    "PropagatePrioProcess": "jobs run at the node agent's nice value",
    "LaunchParameters": "its options do not apply to steps",
    "CpuFreqDef GpuFreqDef": "clock rates are left alone",
    "JobAcctGatherParams": "samples count resident memory in full, and EnforceMemory ends jobs",
    "SwitchType": "the interconnect is not set up for jobs",
    "X11Parameters": "X11 is not forwarded",
    """AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInterconnectType
    AcctGatherProfileType""": "those figures are not gathered",
}


class NodeSettings(Settings):
    in_replay = False
    not_honoured = _NOT_HONOURED

    kill_wait: Count = 30
    """Seconds between SIGTERM and SIGKILL when a job is stopped."""
    prolog: FullPaths = ""
    """Programs, or patterns, to run on each node before a job. A failure drains the node."""
    epilog: FullPaths = ""
    """Programs, or patterns, to run on each node after a job. A failure drains the node."""
    prolog_epilog_timeout: Count = 600
    """Seconds after which a prolog or epilog is killed, and has failed."""
    prolog_timeout: Count | None = None
    """The same for a prolog alone."""
    epilog_timeout: Count | None = None
    """The same for an epilog alone."""
    task_prolog: str = ""
    """A program to run, as the job's owner, before its script and each task."""
    task_epilog: str = ""
    """The same, after them."""
    task_plugin: Annotated[Flags, Honours(*_TASK_PLUGINS)] = frozenset()
    """Unset, it is `task/cgroup,task/affinity`. `task/none` confines nothing."""
    task_plugin_param: Annotated[Flags, _BINDINGS] = frozenset()
    """The default of srun's `--cpu-bind`."""
    private_shm: YesNo | None = None
    """Whether each job on a real node gets its own /dev/shm. Unset, it does unless `task/none`."""
    node_addresses: YesNo | None = None
    """Whether the names of the nodes that this host plays resolve in jobs. Unset: under root."""
    enforce_memory: YesNo = True
    """Whether a job that uses more memory than it was given is stopped."""
    memory_poll_interval: Annotated[int, Field(ge=1, le=3600)] = 5
    """The most seconds between two looks at a job's memory."""
    job_acct_gather_type: Annotated[str, _GATHERERS] = "jobacct_gather/linux"
    """With `jobacct_gather/none`, jobs are sampled only when a command asks."""
    job_acct_gather_frequency: Annotated[str, AfterValidator(_intervals)] = "30"
    """Seconds between samples of what jobs use, also as `task=30`. With 0, only when asked."""
    cgroup_root: FullPath = ""
    """A delegated cgroup (v2) for jobs. Unset, it is the agent's own if systemd delegated that."""
    job_file_append: YesNo = False
    """Whether output files are appended to, unless a job says otherwise."""
    kill_on_bad_exit: YesNo = False
    """Whether a step ends when one of its tasks fails, unless srun says otherwise."""
    max_step_count: Count = 40000
    """How many steps a job may start."""
    mpi_default: MpiKind = "auto"
    """srun's `--mpi`. `auto` offers both PMI-1 and PMIx."""
    pmix_library: FullPath = ""
    """The nodes' libpmix. Unset, it is the system's `libpmix.so.2`."""
    return_to_service: Annotated[int, Field(ge=0, le=2)] = 0
    """With 1 or 2, a node that went DOWN for its silence takes work again once it answers."""
    slurmd_parameters: Annotated[Flags, Honours("config_overrides")] = frozenset()
    """With `config_overrides`, a node may have less hardware than slurm.conf says."""

    @property
    def sample_interval(self) -> int:
        off = self.job_acct_gather_type.lower().endswith("none")
        return 0 if off else _task_interval(self.job_acct_gather_frequency)


class NodeBinding(Settings):
    section = "node"
    in_replay = False

    cpu_bind: Annotated[str, _LEVELS] = ""
    """The default of srun's `--cpu-bind`: `none`, `thread`, `core`, `socket` or `ldom`."""


class PartitionBinding(Settings):
    section = "partition"
    in_replay = False

    cpu_bind: Annotated[str, _LEVELS] = ""
    """The same for a partition, where its nodes have none or differ."""


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [NodeSettings, NodeBinding, PartitionBinding]
