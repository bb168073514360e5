"""What the engine asks of whoever runs the jobs."""

from dataclasses import dataclass
from typing import Literal

from rota.errors import PluginError
from rota.model.arrays import Floats
from rota.model.job import Job, JobEvent
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement

Action = Literal["launch", "kill", "suspend", "resume", "retime"]


@dataclass(slots=True)
class Command:
    """An order for one attempt of a job.

    launch: run it, stop it at `job.due` as TIMEOUT, and report `Ended` in any case.
    kill: stop it after `grace` seconds, and report `Ended`.
    suspend, resume: pause it, and let it go on. `job.due` has moved on resuming.
    retime: its time limit, and so `job.due`, has changed.
    """

    action: Action
    job: Job
    attempt: int
    placement: Placement
    grace: int = 0


@dataclass(slots=True)
class Decision:
    """What there was to choose from when a job started."""

    job: Job
    candidates: NodeSet
    scores: Floats | None


@dataclass(slots=True)
class Step:
    """Everything that was committed since the last step."""

    commands: list[Command]
    events: list[JobEvent]
    failures: list[PluginError]
    """What plugins did wrong, live. In a replay the first failure is raised instead."""
    decisions: list[Decision]
    """Empty unless the engine was asked to log them."""
