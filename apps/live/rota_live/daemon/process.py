"""The controller's process, from taking the home's lock to letting it go."""

import asyncio
import gc
import json
import logging
import os
import resource
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from logging.handlers import RotatingFileHandler

from rota.engine.events import Cancel
from rota.errors import InputError, RotaError
from rota_live import metrics
from rota_live.controller import Controller
from rota_live.controller.recording import Recorder
from rota_live.controller.recovery import recover
from rota_live.daemon import wrappers
from rota_live.daemon.control import Start
from rota_live.daemon.server import Server
from rota_live.stored.journal import Journal

log = logging.getLogger("rota_live.daemon")
Ready = Callable[[list[str]], None]


def serve(start: Start, ready: Ready, *, log_to_stderr: bool = False) -> None:
    """Run until told to stop. `ready` is given the notices once commands are answered."""
    os.umask(0o077)
    start.home.prepare()
    if (start.home.path / "relayed").exists():
        raise InputError(
            str(start.home.path),
            "this is the home of a host that has joined a cluster",
            "Run `rota up` on the controller, or name another --home",
        )
    lock = start.home.lock()
    try:
        file = RotatingFileHandler(
            start.home.log, maxBytes=2**22, backupCount=1, errors="backslashreplace"
        )
        handlers: list[logging.Handler] = (
            [file, logging.StreamHandler()] if log_to_stderr else [file]
        )
        logging.basicConfig(
            level=logging.INFO, handlers=handlers, format="%(asctime)s %(levelname)s %(message)s"
        )
        logging.raiseExceptions = False
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
        os.chdir(start.home.path)
        with closing(Journal(start.home.journal)) as journal, ExitStack() as extras:
            asyncio.run(_run(start, journal, ready, extras))
    finally:
        os.close(lock)


async def _run(start: Start, journal: Journal, ready: Ready, extras: ExitStack) -> None:
    home = start.home
    recovered = recover(home, journal, start.files)
    notices = recovered.notices + wrappers.install(home)
    recorder = Recorder(start.record) if start.record else None
    controller = Controller(home, journal, recovered, recorder)
    del recovered
    server = Server(controller)
    await controller.runner.start(controller.choices.build("dispatch").player, home.path)
    archiving = asyncio.create_task(controller.archive.run())
    _take_signals(controller, start.lifeline)
    try:
        extras.enter_context(metrics.serving(controller))
        await server.start()
        # Modules never become garbage, so spare every collection the walk through them.
        gc.collect()
        gc.freeze()
        log.info("started with %d unfinished jobs", len(controller.engine.jobs))
        ready(notices)
        failure = controller.committer.failure
        await asyncio.wait([controller.stopping, failure], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        if failure.done():
            # The socket stays, as after a kill, so that clients wait for the next controller.
            log.critical("stopping on a fault; the journal is intact", exc_info=failure.exception())
            raise RotaError(f"the controller stopped on a fault; see {home.log}")
        server.stop_listening()
    except BaseException:
        await controller.runner.stop(kill_jobs=start.lifeline is not None)
        raise
    await _stop(controller, kill_jobs=controller.stopping.result() or start.lifeline is not None)
    archiving.cancel()
    await controller.archive.close()
    log.info("stopped")


async def _stop(controller: Controller, *, kill_jobs: bool) -> None:
    if kill_jobs:
        for job in list(controller.engine.jobs.values()):
            with suppress(RotaError):
                controller.handle(Cancel(job.id, by=str(os.geteuid())))
    controller.committer.stop()
    await controller.runner.stop(kill_jobs=kill_jobs)


def _take_signals(controller: Controller, lifeline: int | None) -> None:
    def reconfigure() -> None:
        try:
            controller.reconfigure()
        except RotaError as error:
            log.error("the old configuration stays in force: %s", error)

    def orphaned(handle: int) -> None:
        loop.remove_reader(handle)
        controller.shut_down(kill_jobs=True)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGHUP, reconfigure)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, controller.shut_down)
    if lifeline is not None:
        os.set_inheritable(lifeline, False)
        loop.add_reader(lifeline, orphaned, lifeline)


def tell_systemd() -> None:
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)


def main() -> None:
    """In the background: say on standard output how the start went, then leave the terminal."""
    start = Start.from_json(sys.argv[1])
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def ready(notices: list[str]) -> None:
        with open(start.home.log, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        with suppress(BrokenPipeError), report:
            json.dump({"notices": notices}, report)

    try:
        serve(start, ready)
    except (RotaError, OSError) as error:
        if not report.closed:
            with report:
                json.dump({"error": str(error)}, report)
        sys.exit(1)
    finally:
        if start.lifeline is not None:
            shutil.rmtree(start.home.path, ignore_errors=True)


if __name__ == "__main__":
    main()
