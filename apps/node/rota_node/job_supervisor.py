"""The process that supervises a job, and its link to the agent.

A fork costs more than all the rest of a short job. So once a job's end is acknowledged, the agent
may hand the same process another. With no agent, it exits as soon as the spool has its result.
"""

import resource
import socket
from typing import Any

from rota_node import processes, signals
from rota_node.attempt import Attempt
from rota_node.loop import Loop, Peer
from rota_node.messages import NodeOrder
from rota_node.spool import Spool


class JobSupervisor:
    def __init__(self, spool: Spool, listener: socket.socket) -> None:
        self._spool, self._listener = spool, listener
        self._loop = Loop()
        self._descendants = processes.Descendants()
        self._attempt: Attempt | None = None
        self._reports: list[dict[str, Any]] = []
        self._saved = False
        signals.block_signals()
        self._check_for_shutdown = signals.on_shutdown(self._loop, self._host_shuts_down)

    def run(self) -> None:
        processes.reap_children(self._loop, self._child_ended, self._reaped)
        self._accept()
        self._loop.run()

    def _accept(self) -> None:
        connection = self._listener.accept()[0].detach()
        self._agent = Peer(self._loop, connection, self._handle, self._agent_gone)
        self._loop.on_readable(self._listener.fileno(), None)

    def _agent_gone(self) -> None:
        """Only now is the next agent accepted, so that its orders follow all of this one's."""
        self._loop.on_readable(self._listener.fileno(), self._accept)
        self._exit_if_done()

    def _exit_if_done(self) -> None:
        if self._agent.closed and (self._saved or self._attempt is None):
            self._loop.stop()

    def _handle(self, order: NodeOrder) -> None:
        if order["kind"] == "launch":
            self._saved = False
            self._attempt = Attempt(order, self._spool, self._loop, self._descendants, self._report)
            self._attempt.start()
        elif order["kind"] == "acknowledge":
            self._attempt, self._reports = None, []
            self._loop.cancel_timers()
        elif order["kind"] == "take_inventory":
            for report in [*self._reports, *(self._attempt.families() if self._attempt else ())]:
                self._agent.send(report)
        elif self._attempt:
            self._attempt.handle(order)

    def _report(self, report: dict[str, Any]) -> None:
        if report["kind"] not in ("stream", "family"):
            self._reports.append(report)
        if report["kind"] == "ended":
            self._save()
            # What an epilog has left running would count as part of the next job.
            report = {**report, "reusable": not processes.has_children()}
        self._agent.send(report)

    def _save(self) -> None:
        """While the disk is full, this process has the only copy of the result, and stays."""
        assert self._attempt is not None
        try:
            if self._spool.holds(self._attempt.key):
                self._spool.append(self._attempt.key, self._reports)
        except OSError:
            self._loop.later(1, self._save)
        else:
            self._saved = True
            self._exit_if_done()

    def _host_shuts_down(self) -> None:
        if self._attempt:
            self._attempt.host_shuts_down()

    def _child_ended(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        self._check_for_shutdown()
        if self._attempt:
            self._attempt.child_ended(pid, status, usage)

    def _reaped(self) -> None:
        if self._attempt:
            self._attempt.check_for_end()
