"""What jobs and nodes were last seen to use. Sizes are bytes, and None is "not known"."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuUsage:
    """A job's use of one of its GPUs. On a shared one, that of its own processes."""

    node: str
    number: int
    """As in `HeldGpus.numbers`."""
    utilization: int | None
    """In percent."""
    memory: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobUsage:
    """A running job's latest sample, over all of its nodes and steps."""

    at: int
    cpus: float
    """How many CPUs it kept busy since the sample before."""
    memory: int
    gpus: tuple[GpuUsage, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class OutsideProcess:
    """One that has a GPU open and belongs to no job. Its texts are its owner's: mask them."""

    pid: int
    user: str
    command: str
    memory: int | None
    """Of the GPU's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuLoad:
    """One GPU as a whole, whoever uses it."""

    number: int
    utilization: int | None
    """In percent."""
    memory: int | None
    total_memory: int | None
    outsiders: tuple[OutsideProcess, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeUsage:
    """A node's latest sample. Pretended nodes each have the load and memory of their host."""

    at: int
    load: float
    free_memory: int
    gpus: tuple[GpuLoad, ...]
    """Those that the vendor's library answers for."""
    gpu_problem: str
    """Why it does not, in words."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskUsage:
    """A task, with all that it has started. Its figures are the highest that were seen."""

    node: str
    rank: int
    local: int
    """Its place among its step's tasks on the node."""
    pid: int
    pids: tuple[int, ...]
    """Its living processes."""
    cpu_time: float
    memory: int
    virtual: int
    faults: int
    read: int
    written: int
