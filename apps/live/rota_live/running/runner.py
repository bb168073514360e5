"""Carries the engine's commands out on nodes, and tells Slurm's commands what runs there."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from rota.api import Job, PluginError, Refused, Site, StepRecord
from rota.runtime import Command, events
from rota_live.running.clients import Clients
from rota_live.running.confining import grouped
from rota_live.running.cpu_labels import label_cpus
from rota_live.running.handle import ControllerHandle
from rota_live.running.launches import Launches
from rota_live.running.link import NodeLink
from rota_live.running.runs import CAUSES, RunTable
from rota_live.running.samples import Samples
from rota_live.running.state import Part, Run
from rota_live.running.step_records import step_records
from rota_live.running.steps import StepManager
from rota_live.settings import RunningSettings
from rota_live.stored.journal import JournalBatch
from rota_node.messages import Adjust, Ask, Notify, Signal
from rota_slurm.policy_variables import environment_of

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, controller: ControllerHandle, site: Site, saved: Iterable[Any]) -> None:
        self._controller = controller
        self.link = NodeLink(controller.wake)
        self.runs = RunTable(controller, self.link, saved)
        self.job_steps = StepManager(controller, self.link, self.runs)
        self.clients = Clients(controller, self.runs, self.job_steps)
        self.launches = Launches(controller, site, self.link)
        self.samples = Samples(controller, self.link, self.runs)
        self.boots: dict[str, str] = {}
        """The boot id of each node that has registered. Others get no launch until they do."""
        self.enforced: dict[str, list[dict[str, str]]] = {}
        """What each node has said that it enforces."""
        self._superseded: dict[int, Run] = {}
        """Attempts that were requeued and started again in the engine's last step."""
        self._in_batch: set[int] = set()

    def set_site(self, site: Site) -> None:
        old, self.launches = self.launches, Launches(self._controller, site, self.link)
        if self.launches.nodes.keys() != old.nodes.keys():
            # An agent takes one launch for all of a job's nodes, so all must register again.
            self.boots.clear()
            self.enforced.clear()

    def enforcement(self) -> list[dict[str, Any]]:
        unknown = [{"what": "node", "how": "its agent has not said", "needs": ""}]
        return grouped({node: self.enforced.get(node, unknown) for node in self.launches.nodes})

    async def stop(self, kill_jobs: bool) -> None:
        self.clients.close()
        last = Ask(kind="shut_down", nodes=list(self.launches.nodes))
        await self.link.close(last if kill_jobs else None)

    def fill(self, batch: JournalBatch) -> None:
        """Add what has changed to a batch that is about to be written."""
        changes = self.runs.take_changes()
        batch.runs.update(changes)
        self._in_batch.update(changes)
        self.link.seal()

    def release(self) -> None:
        """That batch is on disk, so send its orders and wake its clients."""
        self.link.release()
        while self._in_batch:
            self.clients.notify(self._in_batch.pop())

    # For Slurm's commands

    def run_of(self, job: Job) -> Run | None:
        candidates = self.runs.get(job.id), self._superseded.get(job.id)
        return next((run for run in candidates if run and run.attempt == job.attempt), None)

    def steps(self, job: Job) -> list[StepRecord]:
        """The batch script, the running steps and the latest ones. Accounting has earlier ones."""
        run = self.run_of(job)
        return list(step_records(job, run, self.launches)) if run else []

    def problem(self, job: Job) -> str:
        """Why the job's latest attempt could not be launched, or was stopped by its node."""
        run = self.run_of(job) or self.runs.get(job.id)
        return run.problem if run else ""

    def signal(
        self, job: Job, number: int, target: Literal["steps", "batch", "all"] | int = "steps"
    ) -> None:
        if run := self.run_of(job):
            token = os.urandom(8).hex()
            self.link.send(
                Signal(kind="signal", **run.address(), token=token, signal=number, target=target)
            )

    def notify(self, job: Job, text: str) -> None:
        if (run := self.run_of(job)) and job.spec.type == "batch":
            self.link.send(Notify(kind="notify", **run.address(), text=f"rota: {text}\n"))
        elif run:
            self.clients.tell(job.id, run.client, text)

    # The engine's commands

    def carry_out(self, commands: Iterable[Command]) -> None:
        self._superseded.clear()
        for command in commands:
            job = command.job
            current = job.attempt == command.attempt and not job.finished
            if command.action == "launch":
                if current:
                    self._launch(job)
            elif not (run := self.runs.active(job.id, command.attempt)):
                continue
            elif command.action == "kill":
                self._kill(job, run, command.grace)
            else:
                run.revision += 1
                run.longest_limit = max(run.longest_limit, job.time_limit)
                self.runs.changed(run)
                self.adjust(job, run, list(run.waiting))

    def _kill(self, job: Job, run: Run, grace: int) -> None:
        preempted = job.outcome == "PREEMPTED"
        wanted = self.launches.site.settings(RunningSettings).send_user_signal
        run.warn = preempted and wanted and self._controller.details(job).signal is not None
        run.disturbed |= run.warn or (preempted and any(step.waiting for step in run.steps))
        requeue = "DUE TO JOB REQUEUE" if job.requeueing else ""
        self.runs.kill(run, grace, CAUSES.get(job.outcome or "", requeue))

    def _launch(self, job: Job) -> None:
        assert job.placement is not None
        launches = self.launches
        run = Run(job=job.id, attempt=job.attempt, longest_limit=job.time_limit)
        if earlier := self.runs.get(job.id):
            run.client, self._superseded[job.id] = earlier.client, earlier
        for index, number in enumerate(job.placement.nodes):
            node = launches.site.cluster.nodes[number].name
            run.parts.append(launches.part(job, index, self.parts_on))
            run.waiting[node] = self.boots.get(node, "")
        neighbours = {other for node in run.waiting for other in self.runs.on_node[node]}
        label_cpus(run, (self.runs[other] for other in neighbours), launches.site.cluster.nodes)
        self.runs.add(run)
        try:
            run.variables = environment_of(self._controller.engine.assembly, job)
        except PluginError as error:
            return self._call_off(job, run, error)
        if nodes := [node for node, boot in run.waiting.items() if boot]:
            self.link.send(launches.order(job, run, nodes))

    def _call_off(self, job: Job, run: Run, error: PluginError) -> None:
        """A script could do harm without its variables. One that can be requeued is held."""
        log.error("job %d is not launched: %s", job.id, error)
        run.problem = str(error)
        self.runs.finish(run, "FAILED", 1)
        with suppress(Refused):
            self._controller.handle(events.Requeue(job.id, hold=True, outcome="FAILED"))

    def parts_on(self, node: str) -> list[Part]:
        """What each job has of a node."""
        runs = (self.runs[job] for job in self.runs.on_node[node])
        return [part for run in runs for part in run.parts if part.node == node]

    def adjust(self, job: Job, run: Run, nodes: list[str]) -> None:
        """Tell nodes whether the job is suspended, and how long it has."""
        order = Adjust(
            kind="adjust",
            **run.address(nodes),
            revision=run.revision,
            suspended=job.suspended_at is not None,
            time_left=self.launches.time_left(job),
        )
        self.link.send(order)
