"""What a sample holds. Rows travel as JSON's lists. Sizes are bytes, and None is "not known"."""

from typing import Annotated, Any, NamedTuple

BATCH = -1
"""The batch script's step. A job has it on each host, if only to say that it is sampled."""


class _UpTo:
    """Bounds for the controller's pydantic, which an agent does not import."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        return {**handler(source), "ge": 0, "le": self._most}


Whole = Annotated[int, _UpTo(2**62)]
Amount = Annotated[float, _UpTo(10**15)]
Percent = Annotated[int, _UpTo(100)]


class TaskSample(NamedTuple):
    """A task, with all that it has started."""

    rank: Whole
    local: Whole
    pid: Whole
    pids: list[Whole]
    """Those that live, with its own."""
    busy: Amount
    """CPUs, since the sample before."""
    cpu_time: Amount
    memory: Whole
    virtual: Whole
    faults: Whole
    """Major page faults."""
    read: Whole
    written: Whole


class StepSample(NamedTuple):
    job: Whole
    attempt: Whole
    step: int
    node: str
    tasks: list[TaskSample]


class GpuProcess(NamedTuple):
    pid: Whole
    utilization: Percent | None
    memory: Whole | None
    user: str = ""
    command: str = ""
    """Both are set for one that is in no job, unless it is out of this host's sight."""


class CardSample(NamedTuple):
    places: list[tuple[str, int]]
    """Its node and number in slurm.conf. Pretended nodes share cards."""
    utilization: Percent | None
    memory: Whole | None
    total_memory: Whole | None
    processes: list[GpuProcess] | None


class Sample(NamedTuple):
    answers: Whole
    """The controller's latest request before it was begun."""
    periodic: bool
    load: Amount
    free_memory: Whole
    steps: list[StepSample]
    cards: list[CardSample]
    gpu_problem: str
