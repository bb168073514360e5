"""The node agent: takes orders as lines of JSON on a socket, and answers with reports.

It acts for every node that an order lists, so the dispatcher lists only this agent's. All its state
is in the spool. It exits when the socket closes, and the next agent adopts the running jobs.
"""

import os
import signal
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from rota_node import cgroups, enforcement, orphans, processes
from rota_node.confinement import Confiner
from rota_node.gpus import HostGpus
from rota_node.job_path import use_own_home
from rota_node.job_supervisor import JobSupervisor
from rota_node.loop import Callback, Loop, Peer, Timer
from rota_node.messages import (
    Ask,
    Bound,
    Ended,
    Inventory,
    JobOrder,
    Launch,
    NodeOrder,
    OfJob,
    Survey,
)
from rota_node.reports import about, aged, ended, health, stamped
from rota_node.spool import Key, Spool
from rota_node.topology import Slot
from rota_node.usage.sampling import Sampling

MAX_EARLY = 100
"""Orders may overtake their job's launch, as a signal can. They are kept for this many jobs."""
SHUTDOWN_SECONDS = 10
SPARE_SECONDS = 5
"""How long a supervisor with no job waits for another."""
BOUND_SECONDS = 0.1
"""The controller is not troubled with the CPUs of a job that ends sooner."""


@dataclass(slots=True)
class HeldJob:
    """An attempt that runs here, or whose end the controller has not acknowledged."""

    supervisor: Peer | None = None
    reports: list[dict[str, Any]] = field(default_factory=list)
    """Filled in once the supervisor has gone."""
    has_ended: bool = False
    launched: OfJob | None = None
    """Set if this agent launched it."""
    reusable: bool = False


class Agent:
    def __init__(self, home: str, spool: Spool, link: int) -> None:
        self._home, self._spool, self._loop = home, spool, Loop()
        self._dispatcher = Peer(self._loop, link, self._handle, self._disconnected)
        self._held: dict[Key, HeldJob] = {}
        self._early: OrderedDict[Key, list[JobOrder]] = OrderedDict()
        self._spares: dict[Key, tuple[Peer, Timer]] = {}
        self._shutting_down = False
        self._gpus = HostGpus(is_busy=lambda: self._held)
        self._confiner = Confiner(spool, self._gpus, self._move, self._report_cpus)
        self._sampling = Sampling(self._loop, self._gpus, self._dispatcher.send)

    def run(self) -> None:
        for key in self._spool.attempts():
            self._held[key] = HeldJob()
            if not self._connect(key):
                self._read_result(key, seen_to_go=False, send=False)
        self._confiner.adopt(sorted(key for key, held in self._held.items() if not held.has_ended))
        self._loop.run()
        self._sampling.close()

    def _disconnected(self) -> None:
        if not self._shutting_down:
            self._loop.stop()

    def _report(self, report: Mapping[str, Any]) -> None:
        self._sampling.observe(report)
        if report["kind"] != "family":
            self._dispatcher.send(aged(report))

    def _handle(self, order: NodeOrder) -> None:
        if "job" in order:
            use_own_home(of_job := cast(JobOrder, order), self._home)
            self._handle_job_order(of_job)
        else:
            self._handle_node_order(cast(Ask, order))

    def _handle_job_order(self, order: JobOrder) -> None:
        key = Key(order["job"], order["attempt"])
        held = self._held.get(key)
        if order["kind"] == "acknowledge":
            if held and held.has_ended:
                self._forget(key, order)
        elif held:
            if held.supervisor and order["kind"] != "launch":
                self._forward(key, order, held.supervisor)
        elif order["kind"] == "launch":
            if all(order["shares"][node]["boot"] == self._spool.boot for node in order["nodes"]):
                self._launch(key, order)
        elif order["kind"] == "kill" and order["step"] is None:
            self._end_unstarted(key, ended(order, "CANCELLED"))
        elif order["kind"] != "stream":
            self._early.setdefault(key, []).append(order)
            if len(self._early) > MAX_EARLY:
                self._early.popitem(last=False)

    def _forward(self, key: Key, order: JobOrder, supervisor: Peer) -> None:
        if order["kind"] == "launch_step":
            self._confiner.plan_step(key, order)
            self._gpus.localise(order, self._confiner.closed_to(key))
        elif order["kind"] == "adjust":
            self._confiner.adjust(key, order)  # a job is moved before it resumes
        supervisor.send(order)

    def _move(self, key: Key, slots: list[Slot]) -> None:
        if (held := self._held.get(key)) and held.supervisor:
            held.supervisor.send({"kind": "move", "slots": slots})

    def _report_cpus(self, report: Bound) -> None:
        def send() -> None:
            if (
                held := self._held.get(Key(report["job"], report["attempt"]))
            ) and not held.has_ended:
                self._report(report)

        self._loop.later(BOUND_SECONDS, send)

    def _survey(self, nodes: list[str], survey: Survey) -> None:
        played = list(self._confiner.nodes)
        cards = self._gpus.cards() if len(played) == 1 and survey["gpus"]["gpus"] else []
        problem = self._confiner.provide_addresses(survey["rules"])
        cgroup = cgroups.prepared(survey["cgroup"])
        findings = enforcement.findings(survey, played, cgroup, cards, problem)
        self._report({"kind": "enforced", "nodes": nodes, "findings": findings})
        self._confiner.learn(survey["cpus"])
        self._confiner.tell_all()  # the controller may have missed a move

    def _handle_node_order(self, order: Ask) -> None:
        nodes = order["nodes"]
        if "survey" in order:
            self._survey(nodes, order["survey"])
            if "sampling" in order:
                self._sampling.configure(nodes, order["sampling"])
            return
        if "sample" in order:
            self._sampling.take(order["sample"])
            return
        if order["kind"] == "check_health":
            self._report(health(nodes, self._gpus.count()))
            return
        if order["kind"] == "take_inventory":
            self._confiner.nodes.update(dict.fromkeys(nodes))
            self._early.clear()  # a controller restored from a backup gives ids out again
            jobs = [list(key) for key in self._held]
            self._report(Inventory(kind="inventory", nodes=nodes, boot=self._spool.boot, jobs=jobs))
        else:
            self._shutting_down = True
            self._loop.later(SHUTDOWN_SECONDS, self._loop.stop)
            self._exit_if_idle()
        for held in self._held.values():
            if held.supervisor:
                held.supervisor.send(order)
            for report in held.reports:
                self._report(report)

    def _exit_if_idle(self) -> None:
        if self._shutting_down and all(held.has_ended for held in self._held.values()):
            self._dispatcher.finish()
            self._loop.stop()

    def _launch(self, key: Key, order: Launch) -> None:
        self._held[key] = held = HeldJob(launched=about(order))
        try:
            order["confinement"] = self._confiner.plan(key, order)
            self._gpus.localise(order, self._confiner.closed_to(key))
            self._supervisor_for(key, held).send(order)
        except OSError as error:
            if held.supervisor:
                held.supervisor.close()
            report = ended(order, "NODE_FAIL", f"Launch error on {order['nodes'][0]}: {error}")
            report["drain"] = dict.fromkeys(order["nodes"], f"Launch error: {error.strerror}")
            self._end_unstarted(key, report)
        for early in self._early.pop(key, ()):
            self._handle_job_order(early)

    def _end_unstarted(self, key: Key, report: Mapping[str, Any]) -> None:
        self._held[key] = HeldJob(reports=[stamped(report)], has_ended=True)
        self._confiner.release(key)
        self._report(report)

    def _supervisor_for(self, key: Key, held: HeldJob) -> Peer:
        if self._spares:
            last_job, (held.supervisor, timer) = self._spares.popitem()
            timer.cancel()
            self._spool.take_back(last_job, key)
            held.supervisor.on_message, held.supervisor.on_close = self._handlers(key, held)
        else:
            with self._spool.listen(key) as listener:
                self._connect(key)
                supervisor = partial(JobSupervisor, self._spool, listener)
                processes.fork("rota-job", lambda: supervisor().run(), keep=[listener.fileno()])
        assert held.supervisor is not None
        return held.supervisor

    def _handlers(self, key: Key, held: HeldJob) -> tuple[Callable[[Any], None], Callback]:
        return partial(self._relay, held), partial(self._supervisor_gone, key, held)

    def _connect(self, key: Key) -> bool:
        held = self._held[key]
        if (link := self._spool.connect(key)) is not None:
            held.supervisor = Peer(self._loop, link, *self._handlers(key, held))
        return link is not None

    def _relay(self, held: HeldJob, report: dict[str, Any]) -> None:
        if report["kind"] == "ended":
            # An adopted supervisor is not reused: it may be of an earlier release.
            held.reusable |= report.pop("reusable", False) and held.launched is not None
            held.has_ended = True
            self._confiner.release(Key(report["job"], report["attempt"]))
        self._report(report)
        self._exit_if_idle()

    def _supervisor_gone(self, key: Key, held: HeldJob) -> None:
        held.supervisor, reported = None, held.has_ended
        self._read_result(key, seen_to_go=True, send=not reported)
        if key not in self._held:
            self._loop.stop()  # the next agent's inventory has the job launched again
        self._exit_if_idle()

    def _read_result(self, key: Key, *, seen_to_go: bool, send: bool) -> None:
        """Find out from the spool what became of a job whose supervisor has gone."""
        held = self._held[key]
        entries = self._spool.read(key) or ([held.launched] if held.launched else [])
        if not entries:  # nothing has run
            self._spool.drop(key)
            self._confiner.release(key)
            del self._held[key]
            return
        reports = [entry for entry in entries if "kind" in entry]
        if any(report["kind"] == "ended" for report in reports):
            self._finish(held, reports, send)
            return
        left = partial(orphans.of_attempt, self._spool.mark(key))
        survivors = bool(left())
        lost = _lost(entries[0], supervisor_killed=seen_to_go or survivors)
        if survivors:  # an inventory may be sent before they have gone
            send = not held.has_ended
        orphans.kill(self._loop, left, lambda: self._finish(held, [*reports, stamped(lost)], send))

    def _finish(self, held: HeldJob, reports: list[dict[str, Any]], send: bool) -> None:
        """Nothing of the job is left."""
        held.reports, held.has_ended = reports, True
        self._confiner.release(Key(reports[-1]["job"], reports[-1]["attempt"]))
        for report in reports if send else ():
            self._report(report)
        self._exit_if_idle()

    def _forget(self, key: Key, order: OfJob) -> None:
        held = self._held.pop(key)
        if supervisor := held.supervisor:
            supervisor.send(order)
            supervisor.on_close = close_spare = partial(self._close_spare, key, supervisor)
            self._spares[key] = supervisor, self._loop.later(SPARE_SECONDS, close_spare)
            try:
                self._spool.set_aside(key)
            except OSError:
                held.reusable = False
            if not held.reusable:
                close_spare()
        self._spool.drop(key)

    def _close_spare(self, last_job: Key, supervisor: Peer) -> None:
        self._spares.pop(last_job)[1].cancel()
        self._spool.drop_spare(last_job)
        supervisor.close()


def _lost(entry: Any, *, supervisor_killed: bool) -> Ended:
    """The report for a job whose end was never recorded. `entry` is its first in the spool."""
    if not supervisor_killed:
        return ended(entry, "NODE_FAIL", "The node restarted while the job ran")
    report = ended(entry, "NODE_FAIL", "The process that watched over the job was killed")
    # The job may have done it, and would then do it on every attempt.
    if entry.get("uid") == os.getuid():
        report["state"] = "FAILED"
        report["problem"] += ", perhaps by a `kill -9 $PPID` in the job"
        report["batch"] = {**processes.new_outcome(), "state": "FAILED", "signal": signal.SIGKILL}
    return report
