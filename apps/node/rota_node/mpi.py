"""Offers PMI-1 and PMIx to a step's tasks on one node, and says if one leaves the rest waiting."""

from collections.abc import Callable
from typing import Any

from rota_node.loop import Loop
from rota_node.messages import LaunchStep, Owner
from rota_node.pmi import PmiServer
from rota_node.pmix.offer import PmixOffer, why_unavailable
from rota_node.pmix.segments import Segments
from rota_node.streams import Streams

_REACHABLE = "OMPI_MCA_reachable"
"""By its default, Open MPI 5 finds no route to another node that has its own host's address."""


class Mpi:
    def __init__(
        self,
        loop: Loop,
        order: LaunchStep,
        node: str,
        owner: Owner,
        streams: Streams,
        confine: Callable[[], None],
        mark: str,
    ) -> None:
        self._post, self._environment = streams.post, order["program"]["environment"]
        # A lone task that has not asked for PMI may be a shell, which outlives what it runs.
        self._others_wait = order["size"] > 1 or bool(order["pmi"])
        self._pmi = PmiServer(loop, order, node, self._post, self._note) if order["pmi"] else None
        self._pmix: PmixOffer | None = None
        self._segments: Segments | None = None
        self._has_begun: dict[int, bool] = {}
        """The ranks that have started MPI, each with whether it has yet to finish."""
        self.problem = ""
        """Why the tasks cannot have what srun has asked for by name."""
        if plan := order.get("pmix"):
            try:
                if not (problem := why_unavailable(plan["library"])):
                    self._pmix = PmixOffer(
                        loop, plan, node, owner, streams, confine, mark, self._note
                    )
                    if len(order["nodes"]) > 1:
                        self._segments = Segments(owner["uid"])
            except OSError as error:
                problem = f"PMIx could not be offered: {error}"
            self.problem = problem if plan["required"] else ""

    @property
    def servers(self) -> list[int]:
        """The pids of those that run beside the tasks."""
        return list(self._pmix.servers) if self._pmix else []

    def open(self, rank: int, variables: dict[str, str]) -> int | None:
        """Add to a task's variables. Returns a descriptor for it to inherit."""
        if self._pmix:
            variables.update(self._pmix.variables(rank))
        if self._segments:
            variables.update(self._segments.variables)
            if _REACHABLE not in self._environment:
                variables[_REACHABLE] = "weighted"
        return self._pmi.open(rank, variables) if self._pmi else None

    def receive(self, frame: dict[str, Any]) -> None:
        if self._pmi and "fence" in frame:
            self._pmi.release(frame)
        elif self._pmix and "pmix" in frame:
            self._pmix.deliver(frame)

    def task_ended(self, rank: int, frame: dict[str, Any]) -> None:
        """Post its `exit` frame. The others may be waiting for it, and would do so for ever."""
        if self._pmix:
            self._pmix.catch_up()
        self._post(frame if rank in self._has_begun else {**frame, "without_mpi": True})
        if self._others_wait and self._has_begun.get(rank):
            self._post({"abort": None, "rank": rank})

    def server_ended(self, pid: int, status: int) -> None:
        if self._pmix:
            self._pmix.server_ended(pid, status)

    def close(self) -> None:
        if self._pmix:
            self._pmix.close()

    def clean_up(self) -> None:
        """Nothing of the step runs any more."""
        if self._segments:
            self._segments.remove()

    def _note(self, event: str, rank: int, code: int) -> None:
        """A rank's `init`, `finalize`, or `abort` with an exit code."""
        if not self._has_begun:
            self._post({"mpi": True})
        if event == "abort" and self._others_wait and self._has_begun.get(rank):
            self._post({"abort": code & 0xFF, "rank": rank})
        self._has_begun[rank] = event == "init"
