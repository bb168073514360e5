"""One attempt of a job on this host, from prolog to epilog. It needs no agent or controller.

A job goes through `prolog`, `running`, `stopping`, `epilog` and `ended`, in that order. It leaves
`stopping` only when this process has no children, and so when nothing of the job is left.
"""

import os
import resource
import signal
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from rota_node import orphans, processes
from rota_node.enclosure import Enclosure
from rota_node.job_path import script_command
from rota_node.loop import Loop, Timer
from rota_node.messages import Adjust, JobState, Kill, Launch, NodeOrder, Outcome, Signal, StepEnded
from rota_node.quick_start import start_quickly
from rota_node.reports import about, cancellation_notice, ended, family, stamped
from rota_node.site_scripts import SiteScripts
from rota_node.spawn import Child, append_as, spawn, spawn_epilog
from rota_node.spool import Key, Spool
from rota_node.steps import Steps
from rota_node.topology import slots_from
from rota_node.usage.sample import BATCH

FIRST_POLL = 0.5
UNLIMITED_POLL = 30
"""With no limit to enforce, memory is polled only for MaxRSS."""
KILL_INTERVAL = 0.2


class Attempt:
    def __init__(
        self,
        launch: Launch,
        spool: Spool,
        loop: Loop,
        descendants: processes.Descendants,
        send: Callable[[dict[str, Any]], object],
    ) -> None:
        self._launch, self._spool, self._loop = launch, spool, loop
        self._descendants, self._send = descendants, send
        self.key = Key(launch["job"], launch["attempt"])
        self._mark = spool.mark(self.key)
        self._batch = launch["batch"]
        if self._batch and self._batch["node"] not in launch["nodes"]:
            self._batch = None
        self._enclosure = Enclosure(launch, self._mark)
        self._memory = self._enclosure.memory
        self._steps = Steps(launch, loop, self._enclosure, self._mark, send, self._step_ended)

        self._phase: Literal["prolog", "running", "stopping", "epilog", "ended"] = "prolog"
        self._scripts: SiteScripts | None = None
        self._shell: Child | None = None
        self._task_epilog: Child | None = None
        self._usage: Outcome | None = None
        self._result = ended(launch, "COMPLETED")
        self._deferred: list[NodeOrder] = []
        self._signal_tokens: set[str] = set()
        self._revision = 0
        self._suspended = self._warned = self._in_grace = False
        self._limit_timers: list[Timer] = []
        self._kill_leftovers = False
        """The script has ended by itself, so what it left behind gets no KillWait."""

    def start(self) -> None:
        orphans.tag(self._mark)
        try:
            entry = {**about(self._launch), "uid": self._launch["owner"]["uid"]}
            self._spool.append(self.key, [entry])
        except OSError as error:
            self._node_failed("Spool error", dict.fromkeys(self._launch["nodes"], str(error)))
            self._finish({})
        else:
            self._set_time_limit(self._launch["time_left"])
            self._run_site_scripts("prolog", self._start)

    # Orders

    def handle(self, order: NodeOrder) -> None:
        if order["kind"] == "shut_down":
            self._stop("CANCELLED", at_once=True)
        elif order["kind"] == "kill" and order["step"] is None:
            self._kill(order)
        elif order["kind"] == "move":
            families = self._descendants.by_child().values() if self._phase != "prolog" else ()
            self._enclosure.move(slots_from(order["slots"]), (p for f in families for p in f))
        elif self._phase == "prolog":
            self._deferred.append(order)
        elif order["kind"] == "kill" and order["step"] is not None:
            self._steps.kill(order["step"], order)
        elif order["kind"] == "adjust":
            self._adjust(order)
        elif order["kind"] == "signal":
            self._signal_once(order)
        elif order["kind"] == "notify" and self._batch:
            append_as(self._launch["owner"], self._batch["stderr"], order["text"])
        elif order["kind"] == "launch_step" and self._phase == "running":
            self._steps.start(order, suspended=self._suspended)
        elif order["kind"] == "launch_step":
            self._steps.cancel_unstarted(order["step"], order["nodes"])
        elif order["kind"] == "stream":
            self._steps.forward(order)

    def _kill(self, order: Kill) -> None:
        running = self._phase == "running" and not self._suspended
        warn = order.get("warn", False) and running and not self._warned
        # A SIGTERM straight after the --signal warning would leave no time to act on that.
        grace = order["grace"] or (self._launch["rules"]["kill_wait"] / 2 if warn else 0)
        if not grace:
            self._stop("CANCELLED", order["cause"], at_once=order["at_once"])
        elif not self._in_grace:
            self._in_grace = True
            if warn:
                self._warn()
            else:
                self._signal(signal.SIGTERM, "steps")
            self._loop.later(grace, lambda: self._stop("CANCELLED", order["cause"]))

    def host_shuts_down(self) -> None:
        """The host is shutting down, which is no fault of the job's."""
        if self._phase in ("prolog", "running"):
            self._result["problem"] = "The node was shut down while the job ran"
            self._stop("NODE_FAIL", "DUE TO NODE FAILURE")

    def _adjust(self, order: Adjust) -> None:
        if order["revision"] <= self._revision or self._phase != "running":
            return
        self._revision = order["revision"]
        if order["suspended"] != self._suspended:
            self._suspended = order["suspended"]
            self._signal(signal.SIGSTOP if self._suspended else signal.SIGCONT, "all")
            self._steps.send({"kind": "pause", "paused": self._suspended})
        self._set_time_limit(None if self._suspended else order["time_left"])

    def _signal_once(self, order: Signal) -> None:
        if order["token"] not in self._signal_tokens:
            self._signal_tokens.add(order["token"])
            self._signal(order["signal"], order["target"])

    def _signal(self, number: int, target: str | int) -> None:
        if target == "batch":
            if self._shell:
                processes.send_signal(self._shell.pid, number)
            return
        step = target if isinstance(target, int) else None
        self._steps.send({"kind": "signal", "signal": number, "srun": step is not None}, step)
        if target == "all":
            self._signal_batch_tree(number, srun=False)

    def _signal_batch_tree(self, number: int, *, srun: bool = True) -> None:
        if self._phase in ("running", "stopping") and processes.has_children():
            self._descendants.signal(number, skip=self._steps.supervisors, srun=srun)

    # Starting

    def _run_site_scripts(
        self, which: Literal["prolog", "epilog"], then: Callable[[dict[str, str]], None]
    ) -> None:
        if self._launch["rules"][which] is None:
            then({})
            return
        variables = {"SLURM_SCRIPT_CONTEXT": f"{which}_slurmd", "ROTA_RUN": self._mark}
        self._scripts = SiteScripts(self._loop, then)
        self._scripts.start(which, self._launch, variables)

    def _node_failed(self, what: str, failures: dict[str, str]) -> None:
        node, cause = next(iter(failures.items()))
        self._result["drain"].update(dict.fromkeys(failures, what))
        self._result["state"], self._result["problem"] = "NODE_FAIL", f"{what} on {node}: {cause}"

    def _start(self, prolog_failures: dict[str, str]) -> None:
        self._phase = "running"
        self._loop.later(FIRST_POLL, lambda: self._poll(FIRST_POLL))
        if prolog_failures:
            self._node_failed("Prolog error", prolog_failures)
        elif self._result["state"] == "COMPLETED":
            try:
                self._enclosure.open()
                self._start_script()
            except OSError as error:
                self._node_failed("Launch error", {self._launch["nodes"][0]: str(error)})
            except UnicodeError as error:
                self._result["state"], self._result["problem"] = "FAILED", f"Bad script: {error}"
        if self._result["state"] != "COMPLETED":
            self._stop(self._result["state"], at_once=True)
        for report in self.families():
            self._send(report)
        for order in self._deferred:
            self.handle(order)

    def _start_script(self) -> None:
        if batch := self._batch:
            launch, node = self._launch, batch["node"]
            path = self._spool.write_script(self.key, batch["script"], launch["owner"])
            program = batch.copy()
            variables = self._script_variables(node)
            command = script_command(batch["script"], path, variables.get("ROTA_HOME"))
            program["argv"] = command + batch["argv"]
            files = batch["stdin"], batch["stdout"], batch["stderr"]
            confine = self._enclosure.for_script(node)
            job = launch["owner"], program, variables, files
            quick = None if self._enclosure.confines else start_quickly(*job)
            with self._enclosure.visited():
                self._shell = quick or spawn(*job, confine)
            self._usage = self._result["batch"] = processes.new_outcome()

    def families(self) -> list[dict[str, Any]]:
        if self._phase not in ("running", "stopping"):
            return []
        node = self._batch["node"] if self._batch else self._launch["nodes"][0]
        tasks = [(self._shell.pid, 0)] if self._shell else []
        return [family(self._launch, BATCH, node, os.getpid(), tasks), *self._steps.families()]

    def _script_variables(self, node: str) -> dict[str, str]:
        of_node = self._launch["shares"][node]["variables"]
        return {**self._launch["variables"], **of_node, "ROTA_RUN": self._mark}

    # Limits

    def _set_time_limit(self, time_left: float | None) -> None:
        while self._limit_timers:
            self._limit_timers.pop().cancel()
        if time_left is None:
            return
        time_out = partial(self._stop, "TIMEOUT", "DUE TO TIME LIMIT")
        self._limit_timers.append(self._loop.later(time_left, time_out))
        if (warning := self._launch["warning"]) and not self._warned:
            delay = time_left - warning["before"]
            if delay <= 0:  # straight after its start, a program has no handler in place
                delay = min(time_left / 2, 30)
            self._limit_timers.append(self._loop.later(delay, self._warn))

    def _warn(self) -> None:
        if (warning := self._launch["warning"]) and not self._warned:
            self._warned = True
            self._signal(warning["signal"], "batch" if warning["batch"] else "steps")

    def _poll(self, interval: float) -> None:
        """Poll memory: often at first, then every MemoryPollInterval."""
        if self._phase not in ("running", "stopping"):
            return
        if not self._spool.holds(self.key):  # the cluster's home has been deleted
            self._stop("CANCELLED", at_once=True)
        if processes.has_children():
            members = self._measure()
            self._check_memory(members)
            self._enclosure.recall_strays(pid for pids in members.values() for pid in pids)
        longest = self._launch["rules"]["poll"] if self._memory.limited else UNLIMITED_POLL
        interval = min(interval * 1.25, longest)
        self._loop.later(interval, lambda: self._poll(interval))

    def _measure(self) -> dict[str, list[int]]:
        """Note the peaks, and return the job's processes by node."""
        families = self._descendants.polled()
        by_node = self._steps.measure(families)
        if self._batch and self._usage:
            pids = [pid for family in families.values() for pid in family]
            used = sum(map(processes.resident, pids))
            self._usage["peak_memory"] = max(self._usage["peak_memory"], used)
            by_node.setdefault(self._batch["node"], []).extend(pids)
        return by_node

    def _check_memory(self, members: dict[str, list[int]]) -> None:
        if problem := self._memory.exceeded(members, self._enclosure.shm_used()):
            self._result["problem"] = self._result["problem"] or problem
            self._stop("OUT_OF_MEMORY", f"DUE TO MEMORY LIMIT ({problem})", at_once=True)

    # Ending

    def _stop(self, state: JobState, cause: str = "", *, at_once: bool = False) -> None:
        """End the job: SIGTERM now and SIGKILL after KillWait, or SIGKILL at once."""
        if self._phase == "prolog":
            self._result["state"] = state
        elif self._phase == "running":
            self._result["state"] = state
            if self._shell and self._batch and self._usage:
                self._usage["state"] = "OUT_OF_MEMORY" if state == "OUT_OF_MEMORY" else "CANCELLED"
                notice = cancellation_notice(f"JOB {self.key.job}", self._batch["node"], cause)
                append_as(self._launch["owner"], self._batch["stderr"], notice)
            self._begin_stopping(state, cause)
            if not at_once:
                self._signal_batch_tree(signal.SIGCONT)
                self._signal_batch_tree(signal.SIGTERM)
        if self._phase == "stopping":
            if at_once:
                self._kill_all()
            self.check_for_end()

    def _begin_stopping(self, state: str, cause: str) -> None:
        self._phase = "stopping"
        self._set_time_limit(None)
        self._steps.send({"kind": "stop", "state": state, "cause": cause})
        self._loop.later(self._launch["rules"]["kill_wait"], self._kill_all)

    def _kill_all(self) -> None:
        if self._phase == "stopping":
            self._signal(signal.SIGKILL, "all")
            self._loop.later(KILL_INTERVAL, self._kill_all)

    def child_ended(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        if self._scripts and pid in self._scripts.running:
            self._scripts.ended(pid, status)
        elif pid in self._steps.supervisors or not self._usage:
            self._steps.supervisors.discard(pid)
        else:
            processes.add_usage(self._usage, usage)
            if self._shell and pid == self._shell.pid:
                self._check_memory({})
                shell, self._shell = self._shell, None
                processes.add_status(self._usage, status)
                self._result["problem"] = self._result["problem"] or shell.problem()
                if not self._start_task_epilog(pid):
                    self._script_ended(self._usage)
            elif self._task_epilog and pid == self._task_epilog.pid:
                problem, self._task_epilog = self._task_epilog.problem(), None
                if status:
                    self._epilog_failed(problem or f"status={os.waitstatus_to_exitcode(status)}")
                self._script_ended(self._usage)

    def _start_task_epilog(self, script: int) -> bool:
        if (batch := self._batch) and (path := batch.get("site_epilog")):
            owner, variables = self._launch["owner"], self._script_variables(batch["node"])
            confine = self._enclosure.for_script(batch["node"])
            try:
                with self._enclosure.visited():
                    self._task_epilog = spawn_epilog(owner, path, batch, variables, script, confine)
            except OSError as error:
                self._epilog_failed(str(error.strerror))
        return self._task_epilog is not None

    def _epilog_failed(self, how: str) -> None:
        assert self._batch is not None
        notice = f"slurmstepd: error: TaskEpilog failed: {how}\n"
        append_as(self._launch["owner"], self._batch["stderr"], notice)

    def _script_ended(self, usage: Outcome) -> None:
        if self._phase == "running":
            self._result["state"] = usage["state"]
            self._kill_leftovers = True
            self._begin_stopping("CANCELLED", "")

    def _step_ended(self, report: StepEnded) -> None:
        if self._memory.exceeded({}, self._enclosure.shm_used()):
            report["outcome"]["state"] = "OUT_OF_MEMORY"
        self._send(stamped(report))
        self._check_memory({})  # Only now, since it may end the job.
        self.check_for_end()

    def check_for_end(self) -> None:
        if self._phase != "stopping" or self._steps.running:
            return
        if not processes.has_children():
            self._phase = "epilog"
            self._enclosure.close()
            self._run_site_scripts("epilog", self._finish)
        elif self._kill_leftovers:
            self._kill_leftovers = False
            self._kill_all()

    def _finish(self, epilog_failures: dict[str, str]) -> None:
        self._phase = "ended"
        self._result["drain"].update({n: f"Epilog error: {c}" for n, c in epilog_failures.items()})
        self._send(stamped(self._result))
