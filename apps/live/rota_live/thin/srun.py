"""srun's own side of a step: its output, input, signals and terminal, and MPI's barriers.

Each node numbers its frames and keeps them until they are acknowledged (`rota_node.streams` lists
them). What goes the other way can be repeated safely, and is after any break in between.
"""

import _signal  # type: ignore[import-not-found]
import os
import time
from binascii import a2b_base64, b2a_base64

from .gatherings import Gatherings
from .output import Output
from .session import AttachedClient
from .wire import Connection, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PIECE = 2**16
_FORWARDED = _signal.SIGUSR1, _signal.SIGUSR2, _signal.SIGALRM
_FATAL = _signal.SIGTERM, _signal.SIGHUP, _signal.SIGQUIT


class StepClient:
    def __init__(self, session: AttachedClient, output: Output) -> None:
        self._session, self._output, self._setup = session, output, session.setup
        nodes = self._setup["ranks"]
        self._received = dict.fromkeys(nodes, 0)
        self._ahead: dict[tuple[str, int], dict[str, Any]] = {}
        self._running = {rank for ranks in nodes.values() for rank in ranks}
        self._exits: dict[tuple[str, int], list[int]] = {}
        """Ranks by node and exit code, not yet shown."""
        self._wanted: dict[str, int | None] = dict.fromkeys(nodes, -1)
        """The piece of input that each node waits for."""
        self._input: dict[str, Any] = {"input": -1, "data": "none yet"}
        self._arrivals: list[dict[str, str]] = []
        self._fence: dict[str, Any] = {"fence": -1, "pairs": {}}
        self._gatherings = Gatherings(session.send)
        self._uses_mpi = False
        self._without_mpi: int | None = None
        """A task that has ended without starting MPI."""
        self._aborting: bool | None = None
        self._interrupted = 0.0
        self._deadline: float | None = None
        self._abort_code: int | None = None

    def run(self) -> int:
        session = self._session
        for number in self._setup["ignored_signals"]:
            _signal.signal(number, _signal.SIG_IGN)
        for node, ranks in self._setup["ranks"].items() if self._setup["verbose"] else ():
            count = f"{len(ranks)} tasks: {_listed(ranks)}"
            session.say(f"launching StepId={self._setup['step']} on host {node}, {count}")
        session.catch(_signal.SIGINT, _signal.SIGWINCH, _signal.SIGCONT, *_FORWARDED, *_FATAL)
        session.send(size=_window_size())
        while session.status is None:
            seconds = None if self._deadline is None else self._deadline - time.monotonic()
            events = session.wait(0.05 if self._exits else seconds, self._may_read())
            if not events:
                self._show_exits()
            for event, value in events:
                if event == "stdin":
                    self._read_input()
                elif event == "signal":
                    self._on_signal(value)
                elif event == "rejoined":
                    session.send(size=_window_size())
                elif "again" in value:
                    self._repeat()
                else:
                    self._receive(value)
            if self._deadline is not None and time.monotonic() >= self._deadline:
                self._deadline = None
                session.say(f"First task exited {self._setup['wait']}s ago")
                self._abort()
        self._output.finish()
        self._show_exits()
        return session.status if self._abort_code is None else self._abort_code

    def _repeat(self) -> None:
        send = self._session.send
        for node, seq in self._received.items():
            send(nodes=[node], frame={"ack": seq, "again": True})
        for frame in self._input, self._fence:
            send(frame=frame)
        self._gatherings.repeat()
        if self._aborting is not None:
            send(abort=self._aborting)

    def _receive(self, frame: "dict[str, Any]") -> None:
        node = frame["node"]
        if frame["seq"] > self._received[node]:
            self._ahead[node, frame["seq"]] = frame
        while (node, self._received[node] + 1) in self._ahead:
            self._received[node] += 1
            if self._received[node] == 1:
                self._gatherings.repeat(node)
            self._act(node, self._ahead.pop((node, self._received[node])))
        self._session.send(nodes=[node], frame={"ack": self._received[node]})

    def _act(self, node: str, frame: "dict[str, Any]") -> None:
        if "output" in frame:
            self._output.add(frame["rank"], frame["output"], a2b_base64(frame["data"]))
        elif "want" in frame:
            self._wanted[node] = frame["want"]
        elif "exit" in frame:
            self._task_ended(node, frame["rank"], frame["exit"])
            if frame["problem"]:
                self._session.say(f"error: {node}: task {frame['rank']}: {frame['problem']}")
            if "without_mpi" in frame and self._without_mpi is None:
                self._without_mpi = frame["rank"]
                self._check_all_use_mpi()
        elif "notice" in frame:
            write(2, os.fsencode(frame["notice"].replace("\n", self._session.newline)))
        else:
            self._act_for_mpi(node, frame)

    def _act_for_mpi(self, node: str, frame: "dict[str, Any]") -> None:
        if "mpi" in frame:
            self._uses_mpi = True
            self._check_all_use_mpi()
        elif "gather" in frame:
            self._gatherings.add(frame)
        elif "taken" in frame:
            self._gatherings.taken(frame["taken"], node)
        elif "fence" in frame:
            self._arrivals.append(frame["pairs"])
            if len(self._arrivals) == len(self._received):
                pairs = {key: value for some in self._arrivals for key, value in some.items()}
                self._arrivals, self._fence = [], {"fence": frame["fence"], "pairs": pairs}
                self._session.send(frame=self._fence)
        elif "abort" in frame and self._aborting is None:
            self._abort_code = frame["abort"]
            how = "ended without MPI_Finalize" if frame["abort"] is None else "called MPI_Abort"
            self._give_up(f"task {frame['rank']} {how}")
        elif "failed" in frame:
            self._give_up(frame["failed"])

    def _check_all_use_mpi(self) -> None:
        if self._uses_mpi and self._without_mpi is not None and self._running:
            self._give_up(
                f"task {self._without_mpi} ended without MPI_Init, and others wait for it"
            )

    def _give_up(self, cause: str) -> None:
        if self._aborting is None:
            self._session.say(f"error: {cause}")
            self._abort()

    def _task_ended(self, node: str, rank: int, code: int) -> None:
        self._running.discard(rank)
        if self._running.isdisjoint(self._setup["ranks"][node]):
            self._wanted[node] = None
        if code or self._setup["verbose"]:
            self._exits.setdefault((node, code), []).append(rank)
        if not self._running:
            self._deadline = None
        elif code and self._setup["kill_on_bad_exit"] and self._aborting is None:
            self._show_exits()
            self._session.say(f"Terminating StepId={self._setup['step']}")
            self._abort()
        elif self._setup["wait"] and self._deadline is None and self._aborting is None:
            self._deadline = time.monotonic() + self._setup["wait"]

    def _show_exits(self) -> None:
        say = self._session.say
        for (node, code), ranks in self._exits.items():
            if self._setup["verbose"]:
                which = f"{len(ranks)} task{'s' * (len(ranks) > 1)} of StepId={self._setup['step']}"
                status = code << 8 if code > 0 else -code
                say(f"Received task exit notification for {which} (status={status:#06x}).")
            if code:
                how = f"Exited with exit code {code}" if code > 0 else _signal.strsignal(-code)
                say(f"error: {node}: {_tasks(ranks)}: {how}")
            else:
                say(f"{node}: {_tasks(ranks)}: Completed")
        self._exits.clear()

    def _abort(self, at_once: bool = False) -> None:
        self._aborting = at_once
        self._session.send(abort=at_once)

    def _on_signal(self, number: int) -> None:
        session = self._session
        if number in _FORWARDED:
            session.send(signal=number)
        elif number in _FATAL:
            session.say("forcing job termination")
            self._abort()
        elif number == _signal.SIGWINCH and self._setup["pty"]:
            session.send(frame={"size": _window_size()})
        elif number == _signal.SIGINT:
            if time.monotonic() - self._interrupted <= 1:
                session.say("forcing job termination")
                self._abort(at_once=True)
            elif self._running:
                session.say("interrupt (one more within 1 sec to abort)")
                session.say(f"StepId={self._setup['step']} {_tasks(list(self._running))}: running")
            self._interrupted = time.monotonic()

    def _may_read(self) -> bool:
        """Whether every node that takes input has taken the last piece, and some wait for more."""
        waiting = set(self._wanted.values()) - {None}
        return bool(self._input["data"]) and waiting == {self._input["input"] + 1} and _foreground()

    def _read_input(self) -> None:
        try:
            data = os.read(0, PIECE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        text = b2a_base64(data, newline=False).decode()
        self._input = {"input": self._input["input"] + 1, "data": text}
        self._session.send(frame=self._input)


def _tasks(ranks: list[int]) -> str:
    """As `task 3`, or `tasks 0-2,5`."""
    return f"task{'s' * (len(ranks) > 1)} {_listed(ranks).strip('[]')}"


def _listed(ranks: list[int]) -> str:
    """As `3`, or `[0-2,5]`."""
    runs: list[list[int]] = []
    for rank in sorted(ranks):
        if runs and runs[-1][1] == rank - 1:
            runs[-1][1] = rank
        else:
            runs.append([rank, rank])
    listed = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"[{listed}]" if len(ranks) > 1 else listed


def _foreground() -> bool:
    """Reading a terminal from the background would stop srun."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True


def _window_size() -> list[int] | None:
    try:
        columns, rows = os.get_terminal_size(0)
    except OSError:
        return None
    return [rows, columns]


def main(connection: Connection) -> int:
    session = AttachedClient("srun", connection)
    try:
        with open("/proc/self/comm", "w") as name:  # by which a node spares it its step's signals
            name.write("srun")
    except OSError:
        pass
    setup = session.setup
    tasks = sum(map(len, setup["ranks"].values()))
    output = Output(tasks, setup["label"], setup["unbuffered"] or setup["pty"])
    try:
        output.open(setup["files"], setup["append"])
    except OSError as error:
        session.say(f"error: Could not open the output file {error.filename}: {error.strerror}")
        return 1
    if not (setup["pty"] and os.isatty(0) and _foreground()):
        return StepClient(session, output).run()
    import termios
    import tty

    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    session.newline = "\r\n"
    try:
        return StepClient(session, output).run()
    finally:
        try:  # noqa: SIM105
            termios.tcsetattr(0, termios.TCSADRAIN, modes)
        except termios.error:  # it has been hung up
            pass
