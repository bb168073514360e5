"""One job of a history."""

from dataclasses import dataclass
from typing import Any

from rota.api import JobSpec
from rota.runtime import EndState
from rota_replay.accounted import Accounted
from rota_replay.allocation import RecordedSize


@dataclass(slots=True)
class Submission:
    """Submissions with the same options share one `spec` object, which is faster."""

    id: str
    """As the history writes it."""
    number: int
    """Its id in the engine, by which dependencies name it."""
    at: int
    spec: JobSpec
    runtime: int
    """The seconds that it needs. It is stopped earlier if it reaches its limit."""
    outcome: EndState = "COMPLETED"
    """How it ends if it gets all of its run time."""
    patience: int | None = None
    """Seconds after which it is cancelled if it is still pending."""
    refusal: str | None = None
    """Why sbatch would have rejected its options. `spec` then holds only the user."""
    recorded_start: int | None = None
    recorded_nodes: str = ""
    """The hostlist on which it really ran."""
    overrun: int | None = None
    """How many seconds past its limit it really ran, if it reached that limit."""
    abandoned: bool = False
    """It never ran, so its run time is a guess, and `patience` ends it even if it has started."""
    name: str = ""
    own: dict[str, Any] | None = None
    """Fields of the request that are this job's alone, kept apart so that `spec` is shared."""
    comment: str = ""
    record: RecordedSize | None = None
    """What accounting says of its size, from which `spec` has the likeliest request."""
    line: str | None = None
    """Its options, if it has yet to meet the site's submit rules. None for a recorded job."""
    recorded_reservation: str = ""
    """The one in which it really ran. `spec` names it only if the history has it."""
    recorded_priority: int | None = None
    """Its last priority. It is 0 for a job that was held."""
    unfinished: bool = False
    """It was still running or, if `abandoned`, still waiting when the history was exported."""
    accounted: Accounted | None = None
    """Only if the history was read `with_use`."""

    @property
    def exit_code(self) -> int:
        return int(self.outcome == "FAILED")

    def request(self) -> JobSpec:
        """The whole of what it asks for."""
        spec = self.spec
        if self.own is None and self.name in ("", spec.name) and not self.comment:
            return spec
        texts = {"name": self.name or spec.name, "comment": self.comment or spec.comment}
        return spec.replace(**texts | (self.own or {}))
