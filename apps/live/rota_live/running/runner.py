"""Carries the engine's commands out on nodes, and feeds their reports back.

No order leaves before the state that it follows from is on disk. So a node hears that it may
forget a job's end only once the journal has it, and an attempt is launched again only on a node
that has not rebooted and does not hold it: each attempt runs at most once.

A job ends when all of its nodes have reported. The first decides how, and has the rest killed.
"""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rota.engine import events
from rota.engine.commands import Command
from rota.errors import Refused
from rota.formats.hostlist import compress_hostlist
from rota.model.dispatch import DispatchType, Ended, Inventory, NodeOrder, NodeReport, OfJob
from rota.model.job import Job
from rota.model.records import StepRecord
from rota_live.running import health
from rota_live.running.clients import Clients
from rota_live.running.launches import Launches
from rota_live.running.state import OUT_OF_MEMORY_SIGNAL, Run, batch_step, step_record
from rota_live.running.steps import Steps

if TYPE_CHECKING:
    from rota_live.controller import Controller

log = logging.getLogger(__name__)

MAX_REQUEUES = 5
_CAUSES = {
    "PREEMPTED": "DUE TO PREEMPTION",
    "NODE_FAIL": "DUE TO NODE FAILURE",
    "TIMEOUT": "DUE TO TIME LIMIT",
}


@dataclass(slots=True)
class News:
    """What to journal, and the orders that wait for that."""

    states: dict[int, Any] = field(default_factory=dict)
    orders: list[NodeOrder] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.states or self.orders)


class Runner:
    def __init__(self, controller: "Controller") -> None:
        self.controller = controller
        self.runs: dict[int, Run] = {}
        self.clients = Clients(self)
        self.job_steps = Steps(self)
        self._dispatcher: DispatchType | None = None
        self._connecting = asyncio.Lock()
        self._delayed: list[NodeOrder] = []
        self._launches: Launches | None = None
        self._superseded: dict[int, Run] = {}
        """Attempts that were requeued and started again in the engine's last step."""
        self._on_node: defaultdict[str, set[int]] = defaultdict(set)
        self._nodes: set[str] = set()
        self._boots: dict[str, str] = {}
        """Of the nodes that have answered."""
        self._strays: dict[str, set[tuple[int, int]]] = {}
        """Attempts that a returning node must be rid of before it takes work."""
        self._changed: set[int] = set()
        self._orders: list[NodeOrder] = []

    @property
    def launches(self) -> Launches:
        if self._launches is None or self._launches.site is not self.controller.site:
            self._launches = Launches(self.controller)
            if self._launches.nodes.keys() != self._nodes:
                # An agent takes one launch for all of a job's nodes, so old ones wait with the new.
                self._nodes, self._boots = set(self._launches.nodes), {}
        return self._launches

    # The controller's life

    def restore(self, states: Mapping[int, Any]) -> None:
        for number, state in states.items():
            run = self.runs[int(number)] = Run.restored(state)
            for node in run.waiting:
                self._on_node[node].add(run.job)

    async def start(self, dispatcher: DispatchType, home: Path) -> None:
        """Connect to the nodes, leaving any earlier dispatcher."""
        async with self._connecting:
            await self._disconnect()
            self._dispatcher = dispatcher
            # What a report leads to is no part of the command, if any, that has connected.
            await dispatcher.start(home, lambda report: Context().run(self.receive, report))
        delayed, self._delayed = self._delayed, []
        for order in delayed:
            self.send_now(order)
        self.clients.expect(self.runs.values())

    async def stop(self, kill_jobs: bool = False) -> None:
        self.clients.close()
        async with self._connecting:
            if kill_jobs and self._dispatcher:
                self._dispatcher.send({"kind": "shut_down", "nodes": list(self.launches.nodes)})
            await self._disconnect()

    async def _disconnect(self) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher:
            await dispatcher.stop()

    def take(self) -> News:
        states = {job: self.runs[job].saved() for job in self._changed if job in self.runs}
        news = News(states, self._orders)
        self._changed, self._orders = set(), []
        return news

    def release(self, news: News) -> None:
        for order in news.orders:
            self.send_now(order)
        for job in news.states:
            self.clients.nudge(job)

    def save(self, job: int) -> Any:
        return self.runs[job].saved() if job in self.runs else None

    def forget(self, job: int) -> None:
        self.runs.pop(job, None)

    def changed(self, run: Run) -> None:
        self._changed.add(run.job)
        self.controller.wake()

    def send(self, order: NodeOrder) -> None:
        """Send it once all that has happened so far is on disk."""
        if order["nodes"]:
            self._orders.append(order)
            self.controller.wake()

    def send_now(self, order: NodeOrder) -> None:
        if self._connecting.locked():
            self._delayed.append(order)
        elif self._dispatcher:
            self._dispatcher.send(order)

    # For commands

    def run_of(self, job: Job) -> Run | None:
        candidates = self.runs.get(job.id), self._superseded.get(job.id)
        return next((run for run in candidates if run and run.attempt == job.attempt), None)

    def steps(self, job: Job) -> list[StepRecord]:
        """The batch script, the running steps and the latest ones. Earlier ones are archived."""
        run = self.run_of(job)
        if not run or not run.parts or job.start is None:
            return []
        batch = [batch_step(run, job.start)] if job.spec.type == "batch" else []
        return [step_record(run, step) for step in batch + run.steps]

    def problem(self, job: Job) -> str:
        """Why the job's latest attempt could not be launched, or was stopped by its node."""
        run = self.run_of(job) or self.runs.get(job.id)
        return run.problem if run else ""

    def gpus(self, job: Job) -> dict[str, list[int]]:
        run = self.run_of(job)
        return {part.node: part.gpus for part in run.parts if part.gpus} if run else {}

    def signal(
        self, job: Job, number: int, target: Literal["steps", "batch", "all"] | int = "steps"
    ) -> None:
        if run := self.run_of(job):
            token = os.urandom(8).hex()
            self.send(
                {
                    "kind": "signal",
                    **run.address(),
                    "token": token,
                    "signal": number,
                    "target": target,
                }
            )

    def cancel_step(self, job: Job, number: int) -> None:
        if (run := self.run_of(job)) and (step := run.step(number)):
            self.job_steps.kill(run, step, at_once=True)

    def finish(self, run: Run, state: str, exit_code: int = 0, signal: int = 0) -> None:
        """End a job for a cause that the engine learns when the nodes have reported."""
        if run.verdict is None:
            if state == "OUT_OF_MEMORY":
                exit_code, signal = 0, OUT_OF_MEMORY_SIGNAL
            elif state not in ("COMPLETED", "FAILED"):
                exit_code = signal = 0
            run.verdict = [state, exit_code, signal]
            self._kill(run, 0, _CAUSES.get(state, ""))

    # The engine's commands

    def carry_out(self, commands: Iterable[Command]) -> None:
        self._superseded.clear()
        for command in commands:
            job, run = command.job, self.runs.get(command.job.id)
            current = job.attempt == command.attempt and not job.finished
            if command.action == "launch":
                if current:
                    self._launch(job, run)
            elif run is None or run.attempt != command.attempt or not run.waiting:
                continue
            elif not current:
                self._abandon(run)
            elif command.action == "kill":
                requeue = "DUE TO JOB REQUEUE" if job.requeueing else ""
                self._kill(run, command.grace, _CAUSES.get(job.outcome or "", requeue))
            else:
                run.revision += 1
                self._changed.add(run.job)
                self._adjust(job, run, list(run.waiting))

    def _launch(self, job: Job, earlier: Run | None) -> None:
        assert job.placement is not None
        run = self.runs[job.id] = Run(job=job.id, attempt=job.attempt)
        if earlier:
            run.client, self._superseded[job.id] = earlier.client, earlier
        launches = self.launches
        for index, number in enumerate(job.placement.nodes):
            node = launches.site.cluster.nodes[number].name
            run.parts.append(launches.part(job, index, self._gpus_in_use(node)))
            run.waiting[node] = self._boots.get(node, "")
            self._on_node[node].add(job.id)
        self._changed.add(job.id)
        if nodes := [node for node, boot in run.waiting.items() if boot]:
            self._orders.append(launches.order(job, run, nodes))

    def _gpus_in_use(self, node: str) -> Iterable[int]:
        for job in self._on_node[node]:
            yield from (n for part in self.runs[job].parts if part.node == node for n in part.gpus)

    def _adjust(self, job: Job, run: Run, nodes: list[str]) -> None:
        suspended, time_left = job.suspended_at is not None, self.launches.time_left(job)
        self.send(
            {
                "kind": "adjust",
                **run.address(nodes),
                "revision": run.revision,
                "suspended": suspended,
                "time_left": time_left,
            }
        )

    def _kill(self, run: Run, grace: int, cause: str) -> None:
        moment = self.controller.now + grace
        if run.kill_at is None or moment < run.kill_at:
            run.kill_at, run.cause = moment, cause
            self._send_kill(run.address(), grace, cause)
        self.changed(run)

    def _send_kill(self, address: OfJob, grace: int = 0, cause: str = "") -> None:
        self.send(
            {
                "kind": "kill",
                **address,
                "step": None,
                "grace": grace,
                "cause": cause,
                "at_once": False,
            }
        )

    def _abandon(self, run: Run) -> None:
        """The engine has given the attempt up with a node that is down, and waits for no report."""
        nodes = list(run.waiting)
        self._kill(run, 0, _CAUSES["NODE_FAIL"])
        run.problem = run.problem or f"A node of {compress_hostlist(nodes)} went down"
        self._leave(run, nodes, self.controller.now)

    def _leave(self, run: Run, nodes: list[str], when: int) -> None:
        run.end = max(run.end or 0, when)
        for node in nodes:
            del run.waiting[node]
            self._on_node[node].discard(run.job)
        self.job_steps.lose(run, nodes, when)

    # The nodes' reports

    def receive(self, report: NodeReport) -> None:
        if self._dispatcher is None:  # stopping: whatever matters is repeated to the next one
            return
        if report["kind"] == "stream":
            self.clients.deliver(report)
        elif report["kind"] == "ended":
            self._on_ended(report)
        elif report["kind"] == "step_ended":
            if run := self._active(report["job"], report["attempt"]):
                self.job_steps.ended(run, report)
        elif report["kind"] == "inventory":
            self._reconcile(report)
        elif report["kind"] == "relayed":
            self.controller.take_relayed(report)
        elif report["kind"] == "unenrolled":
            idle = [node for node in report["nodes"] if not self._on_node.get(node)]
            health.await_agent(self.controller, idle)
        elif report["kind"] == "health":
            for name in self.launches.nodes.keys() & report["nodes"]:
                health.check(self.controller, self.launches.nodes[name], report)
        else:
            for node in report["nodes"]:
                self._boots.pop(node, None)
                self._strays.pop(node, None)
            busy = [node for node in report["nodes"] if self._on_node.get(node)]
            health.set_down(self.controller, report["nodes"], busy)

    def _active(self, job: int, attempt: int) -> Run | None:
        run = self.runs.get(job)
        return run if run and run.attempt == attempt and run.waiting else None

    def _on_ended(self, report: Ended) -> None:
        job, attempt, nodes = report["job"], report["attempt"], report["nodes"]
        run = self._active(job, attempt)
        if run and (fresh := [node for node in nodes if node in run.waiting]):
            for node in report["drain"].keys() & fresh:
                health.drain(self.controller, node, report["drain"][node])
            if run.parts[0].node in fresh:
                run.batch = report["batch"]
            self._ended_on(run, fresh, report["state"], report["problem"], report["age"])
        self.send({"kind": "acknowledge", "nodes": nodes, "job": job, "attempt": attempt})
        for node in self._strays.keys() & nodes if self._strays else ():
            self._strays[node].discard((job, attempt))
            self._welcome([node])

    def _ended_on(self, run: Run, nodes: list[str], state: str, problem: str, age: float) -> None:
        if problem and not run.problem:
            run.problem = problem
            log.info("job %d: %r", run.job, problem)
        self._leave(run, nodes, self.controller.now - int(age))
        status = (run.batch["exit_code"], run.batch["signal"]) if run.batch else (0, 0)
        self.finish(run, state, *status)
        self.changed(run)
        if not run.waiting and run.verdict:
            suspect = run.attempt >= MAX_REQUEUES or run.problem.startswith("Prolog error")
            if run.verdict[0] == "NODE_FAIL" and suspect:
                self._hold(run)
            final, code, signal = run.verdict
            self.controller.handle(events.Ended(run.job, run.attempt, final, code, signal, run.end))

    def _hold(self, run: Run) -> None:
        """The job itself may be what fails its nodes, so it is not run again unasked."""
        job = self.controller.engine.jobs.get(run.job)
        if job and job.state != "COMPLETING":
            with suppress(Refused):
                self.controller.handle(events.Requeue(job.id, hold=True, outcome="NODE_FAIL"))

    def _reconcile(self, inventory: Inventory) -> None:
        """Make good whatever was lost on the way to these nodes, or on them."""
        known, boot = self.launches.nodes, inventory["boot"]
        nodes = [node for node in inventory["nodes"] if node in known]
        held = {(job, attempt) for job, attempt in inventory["jobs"]}
        self._boots.update(dict.fromkeys(nodes, boot))
        here: defaultdict[int, list[str]] = defaultdict(list)
        for node in nodes:
            for number in self._on_node.get(node, ()):
                here[number].append(node)
        strays = {pair for pair in held if pair[0] not in here or not self._active(*pair)}
        for job, attempt in sorted(strays):
            address = OfJob(nodes=nodes, job=job, attempt=attempt)
            self._send_kill(address, cause=_CAUSES["NODE_FAIL"])
        for number, its_nodes in sorted(here.items()):
            run = self.runs[number]
            if (number, run.attempt) in held:
                self._catch_up(run, its_nodes, launch=False)
            elif all(run.waiting[node] in ("", boot) for node in its_nodes):
                run.waiting.update(dict.fromkeys(its_nodes, boot))
                self.changed(run)
                self._catch_up(run, its_nodes, launch=not run.stopping)
            else:
                self._ended_on(
                    run, its_nodes, "NODE_FAIL", "The node restarted while the job ran", 0
                )
        self._strays.update({node: set(strays) for node in nodes})
        self._welcome(nodes)

    def _catch_up(self, run: Run, nodes: list[str], launch: bool) -> None:
        job = self.controller.engine.jobs.get(run.job)
        if job is None or job.attempt != run.attempt:
            return
        if launch:
            self.send(self.launches.order(job, run, nodes))
        if run.kill_at is not None:
            grace = max(run.kill_at - self.controller.now, 0)
            self._send_kill(run.address(nodes), grace, run.cause)
        elif run.revision:
            self._adjust(job, run, nodes)
        self.job_steps.catch_up(run)

    def _welcome(self, nodes: list[str]) -> None:
        clean = [node for node in nodes if not self._strays[node]]
        for node in clean:
            del self._strays[node]
        if clean:
            after_silence = bool(self.launches.settings.return_to_service)
            health.return_to_service(self.controller, clean, after_silence)
