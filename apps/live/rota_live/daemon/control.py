"""Starts and stops a controller, from outside it. Run as a module, it is that controller."""

import dataclasses
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rota.errors import InputError
from rota_live.daemon import background
from rota_live.home import Home, serves_everyone
from rota_live.home.pid_lock import STOP_SECONDS
from rota_slurm.options import SiteFiles


def up(
    home: Home, files: SiteFiles, lifeline: int | None = None
) -> tuple["subprocess.Popen[bytes]", list[str]]:
    """Start a controller in the background. Returns it, with notices, once it answers.

    `lifeline` is a pipe at whose end a throwaway cluster ends its jobs, stops and deletes its home.
    """
    for path in map(str, (files.conf, files.accounts, files.qos, files.usage)):
        if path.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/")):
            cause = "the controller is another process, and cannot read this one's input"
            raise InputError(path, cause, "Save it as a file, and name that")
    start = json.dumps([home.path, dataclasses.asdict(files), lifeline], default=str)
    passed = () if lifeline is None else (lifeline,)
    return background.spawn(__name__, start, what="the controller", log=home.log, pass_fds=passed)


def down(home: Home) -> bool:
    """Stop the controller, and wait until it has gone. False if there was none."""
    lock = home.pid_lock
    try:
        pid = lock.pid()
    except PermissionError:
        raise InputError(str(home.path), "it is another user's cluster", "Ask them") from None
    if pid and not lock.is_held_by(pid) and lock.pid() == pid:
        cause = "its controller runs on another host, or in another container"
        raise InputError(str(home.path), cause, "Stop it there")
    return lock.stop()


@contextmanager
def sandbox(files: SiteFiles, conf_text: str | None = None) -> Iterator[tuple[Home, list[str]]]:
    """A cluster that goes, with its jobs and its home, even if this process is killed."""
    home = Home(Path(tempfile.mkdtemp(prefix="rota-")).resolve())
    if serves_everyone():
        home.path.chmod(0o755)
    if conf_text is not None:
        home.conf.write_text(conf_text)
        home.conf.chmod(0o644)
    # A throwaway cluster must not write to the site's own database, or start jobs on its nodes.
    files = files.absolute()
    files = dataclasses.replace(files, overrides=(*_ISOLATION, *files.overrides))
    theirs, ours = os.pipe()
    process = None
    try:
        process, notices = up(home, files, lifeline=theirs)
        yield home, notices
    finally:
        os.close(theirs)
        with suppress(BrokenPipeError):
            os.write(ours, b"\n")
        os.close(ours)
        if process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
        shutil.rmtree(home.path, ignore_errors=True)


_ISOLATION = (
    "DispatchType=dispatch/local",
    "AccountingStorageType=accounting_storage/sqlite",
    "AccountingStorageFile=",
    "MetricsListen=",
    "NodeAddresses=YES",
)


def _main(folder: str, given: dict[str, Any], lifeline: int | None) -> None:
    gc.disable()  # until it serves: imports make much and drop little
    from rota_live.daemon.process import serve  # whoever only starts a controller needs none of it

    overrides = tuple(given.pop("overrides"))
    paths = {name: path and Path(path) for name, path in given.items()}
    files = SiteFiles(overrides=overrides, **paths)
    try:
        with background.reporting() as (ready, report):
            serve(Home(Path(folder)), files, ready, lifeline=lifeline, report=report)
    finally:
        if lifeline is not None:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
