"""A job's steps on this host: starts a step supervisor for each step and node, and follows it."""

import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rota_node import orphans, processes
from rota_node.enclosure import Enclosure
from rota_node.loop import Loop, Peer
from rota_node.messages import Kill, Launch, LaunchStep, Outcome, StepEnded, Stream
from rota_node.reports import family, stamped, step_ended
from rota_node.step_supervisor import StepSupervisor


@dataclass(slots=True)
class NodeStep:
    """A step on one node."""

    step: int
    node: str
    pid: int
    peer: Peer
    peak_memory: int = 0
    outcome: Outcome | None = None
    family: dict[str, Any] | None = None


class Steps:
    """A step starts at most once on a node. If it has run, its report goes to `on_end`."""

    def __init__(
        self,
        launch: Launch,
        loop: Loop,
        enclosure: Enclosure,
        mark: str,
        send: Callable[[dict[str, Any]], object],
        on_end: Callable[[StepEnded], object],
    ) -> None:
        self._launch, self._loop, self._enclosure, self._mark = launch, loop, enclosure, mark
        self._send, self._on_end = send, on_end
        self.running: dict[tuple[int, str], NodeStep] = {}
        self.supervisors: set[int] = set()
        """Their process ids, until they are reaped."""
        self._seen: set[tuple[int, str]] = set()

    def _first_seen(self, step: int, nodes: list[str]) -> list[str]:
        fresh = [node for node in nodes if (step, node) not in self._seen]
        self._seen.update((step, node) for node in fresh)
        return fresh

    def start(self, order: LaunchStep, *, suspended: bool) -> None:
        for node in self._first_seen(order["step"], order["nodes"]):
            try:
                part = self.running[order["step"], node] = self._fork(order, node)
            except OSError:
                self._enclosure.release_step(order["step"])
                self._send(stamped(step_ended(order, order["step"], node, "FAILED")))
                continue
            self.supervisors.add(part.pid)
            if suspended:
                part.peer.send({"kind": "signal", "signal": signal.SIGSTOP})
                part.peer.send({"kind": "pause", "paused": True})

    def _fork(self, order: LaunchStep, node: str) -> NodeStep:
        key, enclosure = (order["step"], node), self._enclosure
        binding = enclosure.bind_step(order, node)

        def supervise() -> None:
            enclosure.seal()
            StepSupervisor(self._launch, order, node, link, enclosure, binding, self._mark).run()

        ours, theirs = socket.socketpair()
        with ours, theirs, enclosure.visited():
            link = theirs.fileno()
            pid = processes.fork("rota-step", supervise, keep=[link, *enclosure.descriptors])
            handlers = partial(self._on_message, key), partial(self._supervisor_gone, key)
            return NodeStep(*key, pid, Peer(self._loop, ours.detach(), *handlers))

    def cancel_unstarted(self, step: int, nodes: list[str]) -> None:
        """Report the step as cancelled where it has not started, and never start it there."""
        for node in self._first_seen(step, nodes):
            self._send(stamped(step_ended(self._launch, step, node, "CANCELLED")))

    def kill(self, step: int, order: Kill) -> None:
        self.send({**order, "kind": "stop", "state": "CANCELLED"}, step)
        self.cancel_unstarted(step, order["nodes"])

    def forward(self, order: Stream) -> None:
        for node in order["nodes"]:
            if part := self.running.get((order["step"], node)):
                part.peer.send(order)

    def send(self, message: dict[str, Any], step: int | None = None) -> None:
        """To the supervisors of one step, or of all."""
        for part in self.running.values():
            if step in (None, part.step):
                part.peer.send(message)

    def measure(self, families: dict[int, list[int]]) -> dict[str, list[int]]:
        """Take the steps' processes out of `families`, note the peaks, and return them by node."""
        by_node: dict[str, list[int]] = {}
        for part in self.running.values():
            pids = families.pop(part.pid, [])[1:]
            tasks = [pid for pid, _ in part.family["tasks"]] if part.family else []
            part.peak_memory = max(part.peak_memory, processes.largest_task(pids, tasks))
            by_node.setdefault(part.node, []).extend(pids)
        return by_node

    def families(self) -> list[dict[str, Any]]:
        return [part.family for part in self.running.values() if part.family]

    def _on_message(self, key: tuple[int, str], message: dict[str, Any]) -> None:
        if message["kind"] == "stream":
            self._send(message)
        elif message["kind"] == "tasks":
            part = self.running[key]
            part.family = family(self._launch, *key, part.pid, message["tasks"])
            self._send(part.family)
        else:
            self.running[key].outcome = message["outcome"]

    def _supervisor_gone(self, key: tuple[int, str]) -> None:
        if (part := self.running[key]).outcome:
            self._ended(part)
        else:  # it was killed, and the step's CPUs are not free while its tasks run
            tasks = partial(orphans.of_step, self._mark, part.pid)
            orphans.kill(self._loop, tasks, partial(self._ended, part))

    def _ended(self, part: NodeStep) -> None:
        del self.running[part.step, part.node]
        self._enclosure.release_step(part.step)
        report = step_ended(self._launch, part.step, part.node, "FAILED")
        outcome = report["outcome"] = part.outcome or report["outcome"]
        outcome["peak_memory"] = max(outcome["peak_memory"], part.peak_memory)
        self._on_end(report)
