"""The nodes' states, what is free on them, and advance reservations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rota.api import Free, Job, Reservation
from rota.notation import compress_hostlist
from rota.runtime import NodeState, events
from rota_live.calls.call import Caller
from rota_live.calls.rights import ADMINISTRATOR, OPERATOR
from rota_live.controller import Controller
from rota_live.controller.audit_log import changes, shown
from rota_live.running.cpu_labels import cpus_of
from rota_live.running.reasons import Reason
from rota_live.view.subject import Subject


class HeldGpus(NamedTuple):
    """What one job has of a node's GPUs."""

    numbers: Sequence[int]
    shards: int
    """If set, it has only so many shards of its GPU."""


class NodesView(Subject):
    def __init__(self, controller: Controller, caller: Caller) -> None:
        super().__init__(controller, caller)
        self._engine = controller.engine

    @property
    def free(self) -> Free:
        self._privacy.require("nodes")
        return self._engine.free

    @property
    def out_of_service(self) -> Mapping[int, tuple[NodeState, str]]:
        """The state and reason of each node that is not UP, by index. See `Reason.read`."""
        self._privacy.require("nodes")
        return self._engine.out_of_service

    @property
    def reservations(self) -> Mapping[str, Reservation]:
        shows = self._privacy.shows_reservation
        return {name: each for name, each in self._engine.reservations.items() if shows(each)}

    @property
    def reserved_now(self) -> list[Reservation]:
        """Every reservation in force. One that is hidden says only what it keeps."""
        now, shows = self._controller.now, self._privacy.shows_reservation
        active = [
            each for each in self._engine.reservations.values() if each.start <= now < each.end
        ]
        if "nodes" in self._privacy.hidden:
            active = [replace(each, nodes=(), cpus={}, gres={}) for each in active]
        return [r if shows(r) else replace(r, name="", users=(), accounts=()) for r in active]

    @property
    def free_licenses(self) -> Mapping[str, int]:
        return self._engine.free.licenses

    @property
    def completing(self) -> set[int]:
        """The nodes on which a job is ending, by index."""
        self._privacy.require("nodes")
        ending = (job.placement for job in self._engine.running if job.state == "COMPLETING")
        return {node for placement in ending if placement for node in placement.nodes}

    def is_responding(self, node: str) -> bool:
        self._privacy.require("nodes")
        return node not in self._controller.reports.silence.nodes

    def gpu_numbers(self, node: str) -> list[int]:
        return [gpu["number"] for gpu in self._controller.runner.launches.gpus_on(node)]

    def gpu_types(self, node: str) -> dict[int, str]:
        """By number. A GPU of no type has an empty one."""
        return {g["number"]: g["type"] for g in self._controller.runner.launches.gpus_on(node)}

    def gpus_held_on(self, node: str) -> list[HeldGpus]:
        self._privacy.require("nodes")
        return [HeldGpus(part.gpus, part.shards) for part in self._controller.runner.parts_on(node)]

    def gpus_held_by(self, job: Job) -> dict[str, HeldGpus]:
        """By node."""
        run = self._controller.runner.run_of(job)
        return {part.node: HeldGpus(part.gpus, part.shards) for part in run.parts} if run else {}

    def cpus_held_by(self, job: Job) -> dict[str, list[int]]:
        """By node, numbered by socket, core and thread. On a pretended node they are labels."""
        run = self._controller.runner.run_of(job)
        return {part.node: cpus_of(part) for part in run.parts} if run else {}

    def set_state(self, nodes: Iterable[str], state: NodeState, reason: str) -> None:
        """Their jobs stay: see `end_jobs_on`."""
        self._require(ADMINISTRATOR)
        names = tuple(nodes)
        self._controller.handle(events.SetNodes(names, state, reason, keep_jobs=True))
        why = reason and f": {shown(Reason.read(reason).text)}"
        self._log(f"set {compress_hostlist(names)} {state}{why}")

    def end_jobs_on(self, nodes: Sequence[str]) -> None:
        """For nodes that have been set DOWN: their jobs are requeued, or end as NODE_FAIL."""
        self._require(ADMINISTRATOR)
        self._controller.reports.silence.write_off(nodes)

    def reserve(self, reservation: Reservation) -> None:
        """It replaces any of the same name."""
        self._require(OPERATOR)
        old = self._controller.engine.reservations.get(name := reservation.name)
        self._controller.handle(events.Reserve(reservation))
        for change in changes("reservation ", {name: old} if old else {}, {name: reservation}):
            self._log(change)

    def unreserve(self, name: str) -> None:
        self._require(OPERATOR)
        self._controller.handle(events.Unreserve(name))
        self._log(f"deleted reservation {name}")
