"""What the controller knows of a job on its nodes. It is part of the journal's format."""

from dataclasses import dataclass, field
from typing import Any, Self

from rota_node.messages import OfJob, Outcome

OUT_OF_MEMORY_SIGNAL = 125
"""Slurm shows the exit code 0:125 for a job that ran out of memory."""
_SEVERITY = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY")


@dataclass(slots=True, kw_only=True)
class Part:
    """What a job or a step has on one node."""

    node: str
    cpus: int
    tasks: int
    memory: int = 0
    gpus: list[int] = field(default_factory=list)
    shards: int = 0
    """If set, it has only so many shards of its GPU."""
    place: int | None = None
    """Where the engine counts those shards: see `gpus.tied`."""
    cpu_mask: str = "0"
    """In hexadecimal: see `cpu_labels`."""


@dataclass(slots=True, kw_only=True)
class Step:
    number: int
    name: str
    start: int
    parts: list[Part]
    """Memory and GPUs appear only if the step asked for its own."""
    client: str
    """The token of its srun."""
    overlap: bool = False
    no_gpus: bool = False
    submit_line: str = ""
    waiting: list[str] = field(default_factory=list)
    """The nodes that have not reported its end."""
    killed: bool = False
    outcome: Outcome | None = None
    peak_node: str = ""
    end: int | None = None
    gpu_use: dict[str, list[Any]] = field(default_factory=dict)
    """By node: percent times seconds, the seconds sampled, and the peak bytes or None."""

    def add(self, node: str, outcome: Outcome) -> None:
        """Count in one node's end."""
        self.waiting.remove(node)
        total = self.outcome
        if total is None or outcome["peak_memory"] > total["peak_memory"]:
            self.peak_node = node
        self.outcome = Outcome(**outcome) if total is None else _combined(total, outcome)

    def lose(self, nodes: list[str], when: int) -> None:
        """Stop waiting for nodes that will report no end."""
        if not set(nodes).isdisjoint(self.waiting):
            self.waiting = [node for node in self.waiting if node not in nodes]
            self.killed = True
            if self.outcome:
                self.outcome["state"] = "CANCELLED"
            if not self.waiting:
                self.end = max(when, self.start)


def _combined(one: Outcome, other: Outcome) -> Outcome:
    return Outcome(
        state=max(one["state"], other["state"], key=_SEVERITY.index),
        exit_code=max(one["exit_code"], other["exit_code"]),
        signal=max(one["signal"], other["signal"]),
        user_cpu=one["user_cpu"] + other["user_cpu"],
        system_cpu=one["system_cpu"] + other["system_cpu"],
        peak_memory=max(one["peak_memory"], other["peak_memory"]),
    )


@dataclass(slots=True, kw_only=True)
class Run:
    """One attempt of a job. An interactive job has one, with no parts, while it is pending."""

    job: int
    attempt: int
    client: str = ""
    """The token of the srun or salloc with which the job ends."""
    parts: list[Part] = field(default_factory=list)
    waiting: dict[str, str] = field(default_factory=dict)
    """The nodes that have not reported its end, each with the boot to which it was sent, if any."""
    silent: dict[str, int] = field(default_factory=dict)
    """Those of them that do not answer, each with when that was found."""
    written_off: dict[str, int] = field(default_factory=dict)
    """Those that an administrator has set down, each with when it is no longer waited for."""
    unconfirmed: list[str] = field(default_factory=list)
    """Silent nodes that it has ended without, and that may still be running it."""
    variables: dict[str, str] = field(default_factory=dict)
    """From `rota_job_environment`."""
    revision: int = 0
    longest_limit: int = 0
    """Of the time limits that it has had, since a node may have missed a change."""
    kill_at: int | None = None
    cause: str = ""
    warn: bool = False
    """It is being preempted, and gets its `--signal` first."""
    disturbed: bool = False
    """Preemption has signalled it, so an exit status of 0 does not show that it has finished."""
    steps: list[Step] = field(default_factory=list)
    """Those that are running, and the latest that have ended."""
    next_step: int = 0
    derived_exit: list[int] = field(default_factory=lambda: [0, 0])
    """The highest exit code and signal of the steps that have left `steps`."""
    verdict: list[Any] | None = None
    """The state, exit code and signal, from whatever ended the job first."""
    batch: Outcome | None = None
    problem: str = ""
    end: int | None = None
    gpu_use: dict[str, list[Any]] = field(default_factory=dict)
    """The batch script's, as a step has its own."""
    gpu_use_in_all: dict[str, list[Any]] = field(default_factory=dict)
    """With its steps', and without the peak."""

    @property
    def stopping(self) -> bool:
        return self.kill_at is not None

    def address(self, nodes: list[str] | None = None) -> OfJob:
        nodes = list(self.waiting) if nodes is None else nodes
        return OfJob(nodes=nodes, job=self.job, attempt=self.attempt)

    def step(self, number: int) -> Step | None:
        return next((step for step in self.steps if step.number == number), None)

    def saved(self) -> dict[str, Any]:
        steps = [{**_fields(s), "parts": list(map(_fields, s.parts))} for s in self.steps]
        return {**_fields(self), "parts": list(map(_fields, self.parts)), "steps": steps}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        def parts(owner: dict[str, Any]) -> dict[str, Any]:
            return {**owner, "parts": [Part(**part) for part in owner["parts"]]}

        return cls(**{**parts(state), "steps": [Step(**parts(s)) for s in state["steps"]]})


def _fields(record: Any) -> dict[str, Any]:
    values = ((name, getattr(record, name)) for name in record.__slots__)
    return {name: v.copy() if isinstance(v, list | dict) else v for name, v in values}
