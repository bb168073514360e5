"""The process that `rota hosts join` leaves on a host."""

import asyncio
import json
import logging
import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from rota.api import InputError, RotaError
from rota_dispatch.agent_process import AgentProcess
from rota_dispatch.nats import files
from rota_dispatch.nats.authority import Authority
from rota_dispatch.nats.credentials import Credentials
from rota_dispatch.nats.host import Answer, Host
from rota_dispatch.nats.link import Broken, Unwelcome
from rota_dispatch.nats.relay import Relay

WELCOME_SECONDS = 20


def credentials_path(home: Path) -> Path:
    return home / "credentials.json"


def lock(home: Path) -> files.Lock:
    return files.Lock(home / "agent.lock")


def start(home: Path) -> str:
    """Start it in the background, and return a word on how that went."""
    with open(os.open(_log(home), os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600), "ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, home],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            start_new_session=True,
        )
    assert process.stdout
    with process.stdout:
        outcome = json.loads(process.stdout.read() or "{}")
    if "started" in outcome:
        return str(outcome["started"])
    process.wait()
    raise RotaError(outcome.get("error") or f"the agent did not start. See {_log(home)}")


def _log(home: Path) -> Path:
    return home / "agent.log"


def _rotate(log: str, older: str) -> None:
    """In place, since prologs and the node agent have it as their standard error."""
    shutil.copyfile(log, older)
    os.truncate(log, 0)


def serve(home: Path, started: Callable[[str], None], *, foreground: bool = False) -> None:
    """Run until SIGTERM. Jobs carry on afterwards."""
    os.umask(0o077)
    if (held := lock(home).take()) is None:
        cause = f"an agent is already running here (pid {lock(home).pid()})"
        raise InputError(str(home), cause, "Stop it with `rota hosts stop`")
    files.Lock.give(held, os.getpid())
    file = RotatingFileHandler(_log(home), maxBytes=2**22, backupCount=1)
    file.rotator = _rotate
    handlers: list[logging.Handler] = [file, logging.StreamHandler()] if foreground else [file]
    logging.basicConfig(
        level=logging.INFO, handlers=handlers, format="%(asctime)s %(levelname)s %(message)s"
    )
    logging.raiseExceptions = False
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.chdir(home)
    asyncio.run(_run(home, Credentials.load(credentials_path(home)), started))


async def _run(home: Path, credentials: Credentials, started: Callable[[str], None]) -> None:
    # In the controller's own home, commands have its socket.
    relay = None if Authority(home).exists() else Relay(home / "controller.sock")
    host = Host(credentials, home, lambda order: agent.send(order), relay)
    agent: AgentProcess = AgentProcess(home, [credentials.name], host.report)
    answers: asyncio.Queue[Answer] = asyncio.Queue()
    host.on_answer = answers.put_nowait
    running, this = asyncio.create_task(host.run()), asyncio.current_task()
    assert this
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, this.cancel)
    try:
        with suppress(asyncio.CancelledError):
            started(await _first_contact(answers, credentials))
            host.on_answer = lambda answer: None
            await running
    finally:
        running.cancel()
        await agent.stop()


async def _first_contact(answers: asyncio.Queue[Answer], credentials: Credentials) -> str:
    broker = f"the broker at {credentials.broker}"
    try:
        async with asyncio.timeout(WELCOME_SECONDS):
            answer = await answers.get()
    except TimeoutError:
        answer = Broken("no answer comes")
    if isinstance(answer, Unwelcome):
        fix = f"Run `rota hosts enroll {credentials.name}` on the controller, and use that file"
        raise InputError(broker, str(answer), fix)
    if isinstance(answer, InputError):
        raise answer
    if isinstance(answer, str):
        return answer
    return f"{credentials.name} has not joined yet, and keeps trying ({broker}: {answer})"


def main() -> None:
    home, outcome = Path(sys.argv[1]), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def say(**word: str) -> None:
        with suppress(BrokenPipeError, ValueError), outcome:
            json.dump(word, outcome)

    try:
        serve(home, lambda word: say(started=word))
    except (RotaError, OSError) as error:
        say(error=str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
