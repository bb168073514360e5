"""What the controller knows of a job on its nodes. It is journalled: new fields need defaults."""

from dataclasses import dataclass, field
from typing import Any, Self

from rota.formats.hostlist import compress_hostlist
from rota.model.dispatch import OfJob, Outcome
from rota.model.records import StepRecord

BATCH_STEP = -1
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

    def saved(self) -> dict[str, Any]:
        return _fields(self)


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
    submit_line: str = ""
    waiting: list[str] = field(default_factory=list)
    """The nodes that have not reported its end."""
    killed: bool = False
    outcome: Outcome | None = None
    peak_node: str = ""
    end: int | None = None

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
    revision: int = 0
    kill_at: int | None = None
    cause: str = ""
    steps: list[Step] = field(default_factory=list)
    """Those that are running, and the latest that have ended."""
    next_step: int = 0
    verdict: list[Any] | None = None
    """The state, exit code and signal, from whatever ended the job first."""
    batch: Outcome | None = None
    problem: str = ""
    end: int | None = None

    @property
    def stopping(self) -> bool:
        return self.kill_at is not None

    def address(self, nodes: list[str] | None = None) -> OfJob:
        nodes = list(self.waiting) if nodes is None else nodes
        return OfJob(nodes=nodes, job=self.job, attempt=self.attempt)

    def step(self, number: int) -> Step | None:
        return next((step for step in self.steps if step.number == number), None)

    def saved(self) -> dict[str, Any]:
        steps = [{**_fields(s), "parts": [p.saved() for p in s.parts]} for s in self.steps]
        return {**_fields(self), "parts": [part.saved() for part in self.parts], "steps": steps}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        def parts(owner: dict[str, Any]) -> dict[str, Any]:
            return {**owner, "parts": [Part(**part) for part in owner["parts"]]}

        return cls(**{**parts(state), "steps": [Step(**parts(s)) for s in state["steps"]]})


def _fields(record: Any) -> dict[str, Any]:
    values = ((name, getattr(record, name)) for name in record.__slots__)
    return {name: v.copy() if isinstance(v, list | dict) else v for name, v in values}


def batch_step(run: Run, start: int) -> Step:
    """The batch script, in the form of a step."""
    head = run.parts[0]
    part = Part(node=head.node, cpus=head.cpus, tasks=1, memory=head.memory, gpus=head.gpus)
    end = None if head.node in run.waiting else run.end
    return Step(
        number=BATCH_STEP,
        name="batch",
        start=start,
        parts=[part],
        client="",
        outcome=run.batch,
        peak_node=head.node,
        end=end if end is None else max(end, start),
    )


def step_record(run: Run, step: Step) -> StepRecord:
    of_job = {part.node: part for part in run.parts}
    memory = sum(
        p.memory or of_job[p.node].memory * p.cpus // max(of_job[p.node].cpus, p.cpus, 1)
        for p in step.parts
    )
    cpus = sum(part.cpus for part in step.parts)
    gpus = sum(len(part.gpus or of_job[part.node].gpus) for part in step.parts)
    tres = {"cpu": cpus, "mem": memory, "node": len(step.parts), "gres/gpu": gpus}
    record = StepRecord(
        job=str(run.job),
        attempt=run.attempt,
        step="batch" if step.number == BATCH_STEP else str(step.number),
        name=step.name,
        state="RUNNING" if step.end is None else "CANCELLED",
        start=step.start,
        end=step.end,
        tasks=sum(part.tasks for part in step.parts),
        cpus=cpus,
        nodes=len(step.parts),
        node_list=compress_hostlist([part.node for part in step.parts]),
        alloc_tres={name: count for name, count in tres.items() if count},
        submit_line=step.submit_line,
    )
    if step.end is not None and (outcome := step.outcome):
        record.exit_code, record.signal = outcome["exit_code"], outcome["signal"]
        record.state = outcome["state"]
        if record.state == "OUT_OF_MEMORY":
            record.exit_code, record.signal = 0, OUT_OF_MEMORY_SIGNAL
        elif record.state == "FAILED" and record.signal:  # as Slurm records it
            record.state = "CANCELLED"
        record.user_cpu, record.system_cpu = outcome["user_cpu"], outcome["system_cpu"]
        record.max_rss_kb, record.max_rss_node = outcome["peak_memory"] // 1024, step.peak_node
    return record
