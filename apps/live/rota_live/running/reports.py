"""Acts on what nodes report, and sends again the orders that they have missed.

A job ends when all of its nodes have reported. The first decides how, and has the rest killed.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from rota.api import Job, RelayedCommand
from rota.errors import Refused
from rota.notation import compress_hostlist
from rota.runtime import events
from rota_live.running import health, usage_policies
from rota_live.running.handle import ControllerHandle
from rota_live.running.leftovers import Leftovers
from rota_live.running.lost_jobs import LostJobs
from rota_live.running.runner import Runner
from rota_live.running.runs import CAUSES, kill_order
from rota_live.running.silence import UnresponsiveNodes
from rota_live.running.state import Run
from rota_node.messages import Acknowledge, Ask, Ended, Inventory, NodeReport, OfJob, Undeliverable
from rota_node.reports import ended

MAX_REQUEUES = 5

log = logging.getLogger(__name__)


class Reports:
    def __init__(self, controller: ControllerHandle, runner: Runner) -> None:
        self._controller, self._runner = controller, runner
        self._runs, self._link = runner.runs, runner.link
        self.take_relayed: Callable[[RelayedCommand], None] = lambda call: call["socket"].close()
        """The server's, once there is one."""
        self._strays: dict[str, set[tuple[int, int]]] = {}
        """Attempts that a returning node must be rid of before it takes work."""
        self._deferred: dict[int, set[tuple[str, ...]]] = {}
        """By job, the nodes of each agent that must end an earlier attempt before its launch."""
        self.leftovers = Leftovers(controller, self._on_ended)
        self._lost = LostJobs(controller, runner.runs)
        self.silence = UnresponsiveNodes(controller, runner, self._ended_on)

    def receive(self, report: NodeReport) -> None:
        controller, runner, on_node = self._controller, self._runner, self._runs.on_node
        if report["kind"] == "stream":
            runner.clients.deliver(report)
        elif report["kind"] == "ended":
            self._on_ended(report)
        elif report["kind"] == "step_ended":
            if run := self._runs.active(report["job"], report["attempt"]):
                runner.job_steps.ended(run, report)
        elif report["kind"] == "inventory":
            self._reconcile(report)
        elif report["kind"] == "relayed":
            self.take_relayed(report)
        elif report["kind"] == "unenrolled":
            health.await_agent(controller, [node for node in report["nodes"] if not on_node[node]])
        elif report["kind"] == "health":
            trust_conf = "CONFIG_OVERRIDES" in runner.launches.settings.slurmd_parameters
            for name in runner.launches.nodes.keys() & report["nodes"]:
                health.check(controller, runner.launches.nodes[name], report, trust_conf=trust_conf)
        elif report["kind"] == "sampled":
            usage_policies.consult(controller, runner, runner.samples.receive(report))
        elif report["kind"] == "bound":
            if run := self._runs.active(report["job"], report["attempt"]):
                for part in run.parts:
                    if part.node in report["nodes"] and part.cpu_mask != report["mask"]:
                        part.cpu_mask = report["mask"]
                        self._runs.changed(run)
        elif report["kind"] == "enforced":
            runner.enforced.update(dict.fromkeys(report["nodes"], report["findings"]))
        elif report["kind"] == "undeliverable":
            self._on_undeliverable(report)
        else:
            for node in report["nodes"]:
                runner.boots.pop(node, None)
                self._strays.pop(node, None)
            health.set_down(controller, report["nodes"])
            self.silence.began(report["nodes"])

    def may_still_run(self, job: Job) -> list[str]:
        """The nodes that have yet to confirm that a finished job has gone from them."""
        run, registered = self._runner.run_of(job), self._runner.boots
        return [
            node
            for node in (run.unconfirmed if run else ())
            if node not in registered or (job.id, job.attempt) in self._strays.get(node, ())
        ]

    def lose_unconfigured(self) -> list[str]:
        """Treat nodes that have left slurm.conf, and so will never report, as failed ones."""
        gone = self._runs.on_node.keys() - self._runner.launches.nodes.keys()
        notices = []
        for run, nodes in self._runs.on_nodes(sorted(gone)):
            problem = f"{compress_hostlist(nodes)} left the configuration while the job ran"
            self._ended_on(run, nodes, "NODE_FAIL", problem)
            notices.append(f"job {run.job}: {problem}")
        return notices

    def _on_ended(self, report: Ended) -> None:
        job, attempt, nodes = report["job"], report["attempt"], report["nodes"]
        run = self._runs.active(job, attempt)
        # A node answers a kill also for a job that it has never had.
        mistaken = self.leftovers.nodes_of(job)
        if run and (fresh := [n for n in nodes if n in run.waiting and n not in mistaken]):
            for node in report["drain"].keys() & fresh:
                health.drain_after_job(self._controller, node, report["drain"][node])
            if run.parts[0].node in fresh:
                run.batch = report["batch"]
            self._ended_on(run, fresh, report["state"], report["problem"], report["age"])
        self._link.send(Acknowledge(kind="acknowledge", nodes=nodes, job=job, attempt=attempt))
        cleared = [node for node in nodes if (job, attempt) in self._strays.get(node, ())]
        for node in cleared:
            self._strays[node].remove((job, attempt))
        self._return_to_service(cleared)
        self._lost.ended(report)
        # Not by the report's nodes: the attempt's may have left the configuration since.
        for of_agent in self._deferred.pop(job, ()):
            self._link.send(Ask(kind="take_inventory", nodes=list(of_agent)))

    def _on_undeliverable(self, report: Undeliverable) -> None:
        order, nodes, problem = report["order"], report["nodes"], report["problem"]
        if order["kind"] == "launch":
            self._on_ended({**ended(order, "FAILED", problem), "nodes": nodes})
        else:
            log.error("%s: an order was not sent: %s", compress_hostlist(nodes), problem)

    def _ended_on(
        self, run: Run, nodes: list[str], state: str, problem: str, age: float = 0
    ) -> None:
        if problem and not run.problem:
            run.problem = problem
            log.info("job %d: %r", run.job, problem)
        self._runs.leave(run, nodes, self._controller.now - int(age))
        status = (run.batch["exit_code"], run.batch["signal"]) if run.batch else (0, 0)
        self._runs.finish(run, state, *status)
        if not run.waiting and run.verdict:
            final, code, signal = run.verdict
            if final == "COMPLETED" and run.disturbed:
                final = "PREEMPTED"
            suspect = run.attempt >= MAX_REQUEUES or run.problem.startswith("Prolog error")
            if final == "NODE_FAIL" and suspect:
                self._hold(run)
            self._controller.handle(
                events.Ended(run.job, run.attempt, final, code, signal, run.end)
            )

    def _hold(self, run: Run) -> None:
        """The job itself may be what fails its nodes, so it is not run again unasked."""
        job = self._controller.engine.jobs.get(run.job)
        if job and job.state != "COMPLETING":
            with suppress(Refused):
                self._controller.handle(events.Requeue(job.id, hold=True, outcome="NODE_FAIL"))

    def _reconcile(self, inventory: Inventory) -> None:
        known, boot = self._runner.launches.nodes, inventory["boot"]
        nodes = [node for node in inventory["nodes"] if node in known]
        self._runner.boots.update(dict.fromkeys(nodes, boot))
        if nodes:
            self._link.send_now(self._runner.launches.survey(nodes))
        held = {(job, attempt) for job, attempt in inventory["jobs"]}
        self.silence.ended(nodes)
        expected = self._runs.on_nodes(nodes)
        strays = held - {(run.job, run.attempt) for run, _ in expected}
        strays -= self._lost.among(strays, nodes)
        for job, attempt in sorted(strays):
            log.warning(
                "%s: ending job %d, which should not be there", compress_hostlist(nodes), job
            )
            address = OfJob(nodes=nodes, job=job, attempt=attempt)
            # With time to save its work, it could overwrite that of the attempt after it.
            superseded = job in self._runs and self._runs[job].attempt > attempt
            self._link.send(kill_order(address, cause=CAUSES["NODE_FAIL"], at_once=superseded))
        lingering = {job for job, _ in strays}
        for run, its_nodes in expected:
            if (run.job, run.attempt) in held:
                self._resend(run, its_nodes, launch=False)
            elif run.job in lingering:
                self._deferred.setdefault(run.job, set()).add(tuple(nodes))
            elif all(run.waiting[node] in ("", boot) for node in its_nodes):
                run.waiting.update(dict.fromkeys(its_nodes, boot))
                self._runs.changed(run)
                self._resend(run, its_nodes, launch=not run.stopping)
            else:
                self.leftovers.add(run, its_nodes)
        self._strays.update({node: set(strays) for node in nodes})
        self.leftovers.review()
        self._return_to_service(nodes)
        self._lost.set_nodes(nodes)

    def _resend(self, run: Run, nodes: list[str], launch: bool) -> None:
        """Send again the orders, and have clients send again the frames, that may be lost."""
        runner, job = self._runner, self._controller.engine.jobs.get(run.job)
        if job is None or job.attempt != run.attempt:
            return
        if launch:
            self._link.send(runner.launches.order(job, run, nodes))
        if run.kill_at is not None:
            grace = max(run.kill_at - self._controller.now, 0)
            self._link.send(kill_order(run.address(nodes), grace, run.cause, warn=run.warn))
        elif run.revision:
            runner.adjust(job, run, nodes)
        for step in run.steps:
            if step.killed and step.waiting:
                runner.job_steps.kill(run, step)
            elif step.killed and (its := [part.node for part in step.parts if part.node in nodes]):
                self._link.send(kill_order(run.address(its), step=step.number))  # lost while silent
        runner.clients.notify(run.job, after_break=True)

    def _return_to_service(self, nodes: list[str]) -> None:
        clean = [node for node in nodes if not self._strays[node]]
        for node in clean:
            del self._strays[node]
        if clean:
            after_silence = bool(self._runner.launches.settings.return_to_service)
            health.return_to_service(self._controller, clean, after_silence)
