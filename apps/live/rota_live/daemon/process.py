"""The controller's process, from taking the home's lock to letting it go."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from contextlib import closing, suppress
from typing import IO, Any

from rota.api import report_from
from rota.errors import RotaError
from rota_live import metrics
from rota_live.controller import Controller
from rota_live.controller.loss import require_whole
from rota_live.controller.recovery import recover
from rota_live.controller.watchdog import Watchdog
from rota_live.daemon import reexec, wrappers
from rota_live.daemon.background import Ready, start_log
from rota_live.daemon.commands import collect
from rota_live.daemon.server import Server
from rota_live.home import Home, release
from rota_live.stored.journal import Journal
from rota_slurm.options import SiteFiles

log = logging.getLogger("rota_live.daemon")


def serve(
    home: Home,
    files: SiteFiles,
    ready: Ready,
    *,
    lifeline: int | None = None,
    report: IO[str] | None = None,
) -> None:
    """Run until told to stop. In the background, `report` is the pipe to its starter."""
    os.umask(0o077)
    home.prepare()
    lock = home.lock()
    try:
        start_log(home.log, foreground=report is None)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
        watchdog = reexec.watchdog(lifeline, report)
        os.chdir(home.path)
        require_whole(home)
        with closing(Journal(home.journal, home.witness)) as journal, watchdog:
            asyncio.run(_run(home, files, lifeline, journal, watchdog, ready))
    finally:
        os.close(lock)


async def _run(
    home: Home,
    files: SiteFiles,
    lifeline: int | None,
    journal: Journal,
    watchdog: Watchdog,
    ready: Ready,
) -> None:
    throwaway = lifeline is not None
    # It imports its checks at the first call, by when pip may have replaced rota's files.
    with suppress(ValueError):
        report_from("", {})
    release.record(home)
    gc.disable()  # Until it serves, it makes much and drops little.
    recovered = recover(home, journal, files, watchdog)
    commands, problems = collect(recovered.choices.installed)
    notices = recovered.notices + problems + wrappers.install(home, commands)
    controller = Controller(home, journal, recovered)
    del recovered  # or the first engine would outlive every reconfigure
    server, failure = Server(controller, commands), controller.committer.failure
    try:
        with metrics.serving(controller):
            notices += await controller.start()
            storing = asyncio.create_task(controller.accounting.run())
            _take_signals(controller, lifeline)
            await server.start()
            # Modules never become garbage, so spare every collection the walk through them.
            gc.freeze()
            gc.enable()
            log.info("started with %d unfinished jobs", len(controller.engine.jobs))
            await _either(asyncio.create_task(controller.committer.caught_up()), failure)
            _require_sound(controller)
            watchdog.serving = True
            ready(notices + [str(error) for error in watchdog.disabled])
            await _either(controller.stopping, failure)
        # After a fault the socket stays, as after a kill, so that clients wait for the next start.
        _require_sound(controller)
        await server.stop()
    except BaseException:
        await controller.runner.stop(kill_jobs=throwaway)
        raise
    else:
        await controller.stop(kill_jobs=controller.stopping.result() or throwaway)
        _require_sound(controller)
        storing.cancel()
        await controller.accounting.close()
    finally:
        controller.choices.close()
    log.info("stopped")


async def _either(*futures: "asyncio.Future[Any]") -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


def _require_sound(controller: Controller) -> None:
    failure = controller.committer.failure
    if failure.done() and not failure.cancelled():
        log.critical("stopping on a fault; the journal is intact", exc_info=failure.exception())
        raise RotaError(f"the controller stopped on a fault; see {controller.home.log}")


def _take_signals(controller: Controller, lifeline: int | None) -> None:
    def reconfigure() -> None:
        try:
            log.info("SIGHUP asks for a reconfigure")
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
