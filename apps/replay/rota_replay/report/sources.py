"""Where a report's jobs come from: an export, a cluster that runs, or an accounting store."""

import os
import pwd
import re
import subprocess
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time

from rota.api import Site
from rota.errors import InputError
from rota.home import find_home
from rota_replay.calibrated import calibrated, with_calibration
from rota_replay.export import EXPORTED
from rota_replay.history import History
from rota_replay.options import HistoryFile
from rota_replay.readers.sacct.timestamps import find_zone
from rota_replay.readers.sacctmgr import with_listings
from rota_replay.report.store import is_store, open_store, stored_history
from rota_replay.run import site_for
from rota_replay.window import moment
from rota_slurm.options import SiteFiles

_STORE = "accounting.db"
_OF_A_HOME = ("bin/sacct", _STORE)
_OF_RESERVATIONS = "format=Cluster,Name,NodeName,TRES,Start,End,Flags"
_OF_RIGHTS = "format=AdminLevel,Coordinators"
_PRIVATE = re.compile(rb"^PrivateData +=.*(jobs|usage|users)", re.M)
_FREE_TEXT = ("JobName", "SubmitLine", "Constraints")
_COLUMNS = ",".join(("Cluster", *(name for name in EXPORTED if name not in _FREE_TEXT)))


@dataclass(frozen=True)
class Source:
    name: str
    history: History
    site: Site
    files: tuple[Path, ...]
    """What it was read from."""
    since: int | None
    until: int | None
    now: int | None = None
    """When a running cluster was asked."""
    todays_site: bool = False
    """It is the cluster as it is now, and not one that the user named for these jobs."""
    partial: bool = False
    """The cluster keeps other users' jobs from the caller."""


def load(file: HistoryFile, files: SiteFiles, until: str | None) -> Source:
    if file.warm_up:
        raise InputError("--warm-up", "a report replays nothing", "Begin it later with --since")
    if not file.path or any(map(os.path.exists, (file.path / n for n in _OF_A_HOME))):
        home = find_home(file.path)
        return _of_home(home, replace(file, path=home), files, until)
    if is_store(file.path):
        return _of_store(file.path, file, files, until)
    # Jobs that reach into the period count for that part, so the ledger does the cutting.
    history = replace(file, since=None).load(with_use=True)
    if not (history.from_accounting or any(_started(history))):
        fix = "Give sacct's output or an SWF trace, or run these jobs with `rota replay --store`"
        raise InputError(str(file.path), "it records no job's start, so nothing was used", fix)
    period = moment(history, file.since, "--since"), moment(history, until, "--until")
    return _source(file.path, file, history, files, *period)


def _started(history: History) -> Iterator[bool]:
    return (job.recorded_start is not None for job in history.submissions)


def _source(
    path: Path,
    file: HistoryFile,
    history: History,
    files: SiteFiles,
    since: int | None,
    until: int | None,
) -> Source:
    if since is not None and until is not None and until <= since:
        raise InputError("--until", "it is not after --since", "Give a later time")
    history = calibrated(history, site := site_for(history, files))
    read = (path, *file.files, files.accounts, files.qos, files.usage, *site.config.files)
    return Source(path.name, history, site, tuple(filter(None, read)), since, until)


def _period(file: HistoryFile, until: str | None) -> tuple[int | None, int | None]:
    dated = History([], from_accounting=True, timezone=find_zone(file.timezone))
    return moment(dated, file.since, "--since"), moment(dated, until, "--until")


def _no_jobs(path: Path) -> InputError:
    return InputError(str(path), "it has no job in this period", "Check --since and --until")


def _of_store(path: Path, file: HistoryFile, files: SiteFiles, until: str | None) -> Source:
    period = _period(file, until)
    with closing(open_store(path)) as store:
        history = stored_history(store, str(path), *period, find_zone(file.timezone))
        accounts = None if files.accounts else store.load_accounts()
    if history is None:
        raise _no_jobs(path)
    history = with_listings(history, file.events, file.reservations, file.time_format)
    source = _source(path, file, with_calibration(history, file.calibration), files, *period)
    if accounts and accounts.associations_supplied:
        return replace(source, site=replace(source.site, accounts=accounts))
    return source


def _of_home(home: Path, file: HistoryFile, files: SiteFiles, until: str | None) -> Source:
    """The cluster's own commands are asked, so that a caller gets what those would show them."""
    period = _period(file, until)
    try:
        config = _ask(home, "scontrol", "show", "config")
    except InputError:
        if not os.access(home / _STORE, os.R_OK):
            raise
        source = _of_store(home / _STORE, file, files, until)
        source.history.notices.append(f"No controller answers in {home}, so its store was read.")
        return source
    if live := not files.conf:
        found = re.search(rb"^SLURM_CONF +=\s(.*)", config, re.M)
        conf = Path(os.fsdecode(found[1])) if found else home / "slurm.conf"
        files = replace(files, conf=conf if os.access(conf, os.R_OK) else None)
    span = [f"-Suts{period[0] or 0}", *([f"-Euts{period[1]}"] if period[1] else [])]
    only = _own_part(home, config)
    listing = _ask(
        home, "sacct", *(only or ["-a"]), "-D", "-P", "--noconvert", "-o", _COLUMNS, *span
    )
    if listing.count(b"\n") < 2:
        raise _no_jobs(home)
    partial, refusals = bool(only), list[str]()
    with TemporaryDirectory(prefix="rota-") as folder:

        def listed(entity: str, *args: str) -> Path | None:
            try:
                text = _ask(home, "sacctmgr", "-P", "show", entity, *args)
            except InputError as error:  # as under PrivateData
                refusals.append(f"The report does without `sacctmgr show {entity}`: {error.cause}.")
                return None
            (path := Path(folder, entity)).write_bytes(text)
            return path

        if not (files.accounts or partial):
            files = replace(files, accounts=listed("assoc"), qos=files.qos or listed("qos"))
        start = f"start=uts{period[0] or 0}"
        file = replace(
            file,
            path=Path(folder, "sacct"),
            since=None,
            events=file.events or listed("event", start),
            reservations=file.reservations or listed("reservation", start, _OF_RESERVATIONS),
        )
        file.path.write_bytes(listing)
        source = _source(home, file, file.load(with_use=True), files, *period)
    # Advice on how to make these listings is of no use to someone who made none.
    source.history.notices[:] = [text for text in source.history.notices if folder not in text]
    source.history.notices += refusals
    kept = (*source.files, home / _STORE)
    return replace(
        source,
        files=kept,
        now=int(time()),
        partial=partial,
        todays_site=live and not files.overrides,
    )


def _own_part(home: Path, config: bytes) -> list[str]:
    """sacct's options for the jobs whose usage PrivateData leaves to the caller, unless all."""
    if os.geteuid() in (0, home.stat().st_uid) or not _PRIVATE.search(config):
        return []
    user = pwd.getpwuid(os.geteuid()).pw_name
    rights = _ask(home, "sacctmgr", "-nP", "show", "user", user, "withcoord", _OF_RIGHTS)
    level, _, coordinated = os.fsdecode(rights).strip().partition("|")
    if level.startswith(("Operator", "Admin")):
        return []
    if re.search(rb"^PrivateData +=.*jobs", config, re.M):
        return ["-a"]
    return ["-a", f"--accounts={coordinated}"] if coordinated else [f"--user={user}"]


def _ask(home: Path, command: str, *args: str) -> bytes:
    ours = {
        k: v for k, v in os.environ.items() if not k.startswith(("SLURM_", "SACCT", "ROTA_RUN"))
    }
    try:
        done = subprocess.run(
            [home / "bin" / command, *args],
            env=ours | {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        cause = f"no cluster can be asked here ({error.strerror})"
        raise InputError(str(home), cause, "Name a HISTORY, or start one with `rota up`") from None
    if done.returncode:
        raise InputError(str(home), done.stderr.decode(errors="replace").strip())
    return done.stdout
