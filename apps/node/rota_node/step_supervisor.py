"""Runs the tasks of one step on one node, and exits once all that they started has ended."""

import os
import resource
import signal
import time
from functools import partial
from typing import Any

from rota_node import orphans, processes, signals
from rota_node.binding import StepBinding, bind, mask
from rota_node.enclosure import Enclosure
from rota_node.loop import Loop, Peer, Timer
from rota_node.messages import Launch, LaunchStep, StepState, Task
from rota_node.mpi import Mpi
from rota_node.reports import about, cancellation_notice
from rota_node.spawn import Child, spawn, spawn_epilog
from rota_node.streams import Streams

OUTPUT_TIMEOUT = 2
"""Seconds that a stopped step waits for srun, which may be gone, to take its output."""
EPILOG_TIMEOUT = 5
"""Seconds after which the user's epilog of a task is killed. TaskEpilog has no limit."""


class StepSupervisor:
    def __init__(
        self,
        launch: Launch,
        order: LaunchStep,
        node: str,
        link: int,
        enclosure: Enclosure,
        binding: StepBinding,
        mark: str,
    ) -> None:
        self._order, self._node, self._owner = order, node, launch["owner"]
        self._kill_wait, self._mark = launch["rules"]["kill_wait"], mark
        self._enclosure, self._binding = enclosure, binding
        self._cpu_variables = binding.variables()
        self._loop = Loop()
        self._job_supervisor = Peer(self._loop, link, self._handle, self._job_supervisor_gone)
        self._streams = Streams(self._loop, self._to_srun, self._check_for_end)
        confine = partial(enclosure.join, node, ())
        self._mpi = Mpi(self._loop, order, node, self._owner, self._streams, confine, mark)
        self._descendants = processes.Descendants()
        self._tasks: dict[int, tuple[Task, Child]] = {}
        self._epilogs: dict[int, tuple[Child, Timer | None, Task, int]] = {}
        """Each with its time limit if it is the user's, and its task with that one's pid."""
        self._outcome = processes.new_outcome()
        self._stopped = self._killing = False
        self._time_left = order["time_left"]
        self._limit_timer: Timer | None = None

    def run(self) -> None:
        signals.block_signals()
        orphans.tag(self._mark)
        processes.reap_children(self._loop, self._child_ended, self._check_for_end)
        bind(0, self._binding.cpus)  # for epilogs, and so that it moves with the job
        for local, task in enumerate(self._order["tasks"][self._node]):
            if problem := self._binding.problem or self._mpi.problem:
                self._task_ended(task["rank"], 1 << 8, problem)
                continue
            try:
                child = self._start(task, local)
                self._tasks[child.pid] = task, child
            except OSError as error:
                self._task_ended(task["rank"], 1 << 8, f"Could not start it: {error.strerror}")
        started = [(pid, task["rank"]) for pid, (task, _) in self._tasks.items()]
        self._job_supervisor.send({"kind": "tasks", "tasks": started})
        self._streams.ask_for_input()
        self._pause(False)  # starts the clock
        self._check_for_end()
        self._loop.run()
        self._mpi.clean_up()
        self._job_supervisor.send({"kind": "outcome", "outcome": self._outcome})
        self._job_supervisor.finish()

    def _start(self, task: Task, local: int) -> Child:
        program, size = self._order["program"], self._order["terminal"]
        program = {**program, "argv": task.get("command", []) + program["argv"]}
        variables = {**task["variables"], **self._cpu_variables, "ROTA_RUN": self._mark}
        confine = partial(self._enclosure.join, self._node, cpus := self._binding.of_task(local))
        terminal = size is not None and task["rank"] == 0
        if size and terminal:
            streams = self._streams.open_terminal(size, self._owner["uid"])
        else:
            streams = self._streams.open_pipes(task, self._owner["uid"])
        pmi = self._mpi.open(task["rank"], variables)
        try:
            child = spawn(self._owner, program, variables, streams, confine, pmi, terminal)
        finally:
            for fd in {*streams, pmi}:
                if isinstance(fd, int):
                    os.close(fd)
        if self._binding.verbose:
            which = f"{self._node}, task {task['rank']:2} {local:2} [{child.pid}]"
            kind, done = ("MASK", " set") if self._binding.tasks else ("NONE", "")
            notice = f"cpu-bind={kind} - {which}: mask {mask(cpus).lower()}{done}\n"
            self._streams.post({"notice": notice})
        return child

    def _to_srun(self, frame: dict[str, Any]) -> None:
        address = {**about(self._order), "nodes": [self._node], "step": self._order["step"]}
        self._job_supervisor.send({"kind": "stream", **address, "frame": frame})

    def _handle(self, message: dict[str, Any]) -> None:
        if message["kind"] == "stream":
            self._streams.receive(message["frame"])
            self._mpi.receive(message["frame"])
        elif message["kind"] == "signal":
            self._signal(message["signal"], srun=message.get("srun", True))
        elif message["kind"] == "pause":
            self._pause(message["paused"])
        else:
            if message.get("at_once"):
                self._signal(signal.SIGKILL)
            self._stop(message["state"], message["cause"])

    def _signal(self, number: int, *, srun: bool = True) -> None:
        self._descendants.signal(number, skip=self._mpi.servers, srun=srun)

    def _pause(self, paused: bool) -> None:
        """Stop or start the clock of the step's own time limit."""
        if self._limit_timer:
            self._time_left = self._limit_timer.when - time.monotonic()
            self._limit_timer.cancel()
            self._limit_timer = None
        if self._time_left is not None and not paused:
            time_out = partial(self._stop, "TIMEOUT", "DUE TO TIME LIMIT")
            self._limit_timer = self._loop.later(self._time_left, time_out)

    def _stop(self, state: StepState, cause: str) -> None:
        if self._stopped:
            return
        self._stopped = True
        if self._tasks:
            self._outcome["state"] = state
            if state == "OUT_OF_MEMORY" or self._order["tasks"][self._node][0]["rank"] == 0:
                step = f"STEP {self._order['job']}.{self._order['step']}"
                self._streams.post({"notice": cancellation_notice(step, self._node, cause)})
            self._signal(signal.SIGCONT)
            self._signal(signal.SIGTERM)
            self._loop.later(self._kill_wait, self._kill_all)
        self._check_for_end()

    def _job_supervisor_gone(self) -> None:
        self._stop("CANCELLED", "")
        self._kill_all()

    def _kill_all(self) -> None:
        self._killing = True
        if processes.has_children():
            self._signal(signal.SIGKILL)
            self._loop.later(0.2, self._kill_all)

    def _child_ended(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        processes.add_usage(self._outcome, usage)
        if pid in self._tasks:
            task, child = self._tasks.pop(pid)
            self._start_epilog(task, pid, users="epilog" in self._order["program"])
            self._task_ended(task["rank"], status, child.problem())
        elif pid in self._epilogs:
            child, timer, task, task_pid = self._epilogs.pop(pid)
            problem = child.problem()
            if status:
                how = problem or f"status={os.waitstatus_to_exitcode(status)}"
                self._epilog_failed(how, users=bool(timer))
            if timer:
                timer.cancel()
                self._start_epilog(task, task_pid, users=False)
        elif pid in self._mpi.servers:
            self._mpi.server_ended(pid, status)

    def _start_epilog(self, task: Task, pid: int, *, users: bool) -> None:
        """The user's, or else the site's."""
        program = self._order["program"]
        path = program.get("epilog") if users else program.get("site_epilog")
        if not path or self._killing:
            return None
        variables = task["variables"] | {"ROTA_RUN": self._mark}
        confine = partial(self._enclosure.join, self._node, ())
        try:
            child = spawn_epilog(self._owner, path, program, variables, pid, confine)
        except OSError as error:
            return self._epilog_failed(str(error.strerror), users=users)
        kill = partial(processes.send_signal, child.pid, signal.SIGKILL)
        timer = self._loop.later(EPILOG_TIMEOUT, kill) if users else None
        self._epilogs[child.pid] = child, timer, task, pid
        return None

    def _epilog_failed(self, how: str, *, users: bool) -> None:
        what = "--task-epilog" if users else "TaskEpilog"
        self._streams.post({"notice": f"srun: error: {self._node}: {what} failed: {how}\n"})

    def _task_ended(self, rank: int, status: int, problem: str) -> None:
        processes.add_status(self._outcome, status)
        code = os.waitstatus_to_exitcode(status)
        self._mpi.task_ended(rank, {"exit": code, "rank": rank, "problem": problem})

    def _check_for_end(self) -> None:
        if self._tasks or self._epilogs:
            return
        self._mpi.close()
        if processes.has_children():
            if not self._killing:
                self._kill_all()
            return
        self._streams.drain()
        if self._streams.delivered:
            self._loop.stop()
        elif self._stopped:
            self._loop.later(OUTPUT_TIMEOUT, self._loop.stop)
