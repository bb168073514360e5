"""Brings the scheduler back from the journal, or sets it up in a new home."""

import dataclasses
import time
from dataclasses import dataclass

from rota.assembly import Assembly, assemble
from rota.audit import site_notices
from rota.engine import Engine
from rota.formats.accounts import read_accounts, read_usage
from rota.model.accounts import Accounts
from rota.model.job import Job
from rota.options import SiteFiles
from rota_live import host
from rota_live.archive import Archive
from rota_live.home import Home
from rota_live.journal import Journal
from rota_live.sites import Sources, accounts_from_json, live_site


@dataclass
class Recovered:
    sources: Sources
    assembly: Assembly
    engine: Engine
    finished: list[Job]
    archive: Archive
    clock: int
    notices: list[str]


def recover(home: Home, journal: Journal, files: SiteFiles) -> Recovered:
    notices: list[str] = []
    sources = _sources(home, journal, files, notices)
    state = journal.fact("engine")
    if state is None:
        recovered = _first_start(home, journal, files, sources)
    else:
        if files.accounts or files.qos or files.usage:
            notices.append(
                "this home keeps its own accounts and usage, so --accounts, --qos and --usage are"
                " not read again. Change them with sacctmgr"
            )
        assembly = assemble(live_site(sources.load(), accounts_from_json(journal.fact("accounts"))))
        engine, clock = Engine(assembly), journal.fact("clock")
        # As of the last commit, so that jobs which have run on since are charged for that time.
        finished = engine.restore(state, [saved for _, saved in journal.rows("jobs")], clock)
        archive = Archive(assembly.storage(), home.path, journal)
        recovered = Recovered(sources, assembly, engine, finished, archive, clock, [])
    recovered.notices = notices + site_notices(recovered.assembly.site)
    return recovered


def _sources(home: Home, journal: Journal, files: SiteFiles, notices: list[str]) -> Sources:
    saved = journal.fact("sources")
    sources = Sources(**saved) if saved else Sources(str(home.conf))
    if files.conf or files.overrides:
        given = Sources(str(files.conf or sources.conf), list(files.overrides))
        if (given.conf, given.overrides) != (sources.conf, sources.overrides):
            sources = given
    if sources.conf == str(home.conf) and not home.conf.exists():
        home.conf.write_text(host.first_conf(host.detect()))
        home.conf.chmod(0o644)
        notices.append(f"wrote {home.conf} for this host")
    return sources


def _first_start(home: Home, journal: Journal, files: SiteFiles, sources: Sources) -> Recovered:
    """Start from the files given, else from what the storage remembers of an earlier home."""
    assembly = assemble(live_site(sources.load(), Accounts()))
    archive = Archive(assembly.storage(), home.path, journal)
    last_number, accounts, usage = archive.first_contact()
    if files.accounts or files.qos:
        accounts = read_accounts(files.accounts, files.qos)
    if accounts or files.usage:
        initial = read_usage(files.usage) if files.usage else {}
        accounts = accounts or Accounts()
        assembly = assemble(dataclasses.replace(assembly.site, accounts=accounts, usage=initial))
    engine, now = Engine(assembly), int(time.time())
    if last_number or usage:
        state = engine.save(now)
        state["next_id"] = max(state["next_id"], last_number + 1)
        if usage and not files.usage:
            state["usage"] = usage
        engine = Engine(assembly)
        engine.restore(state, [], now)
    return Recovered(sources, assembly, engine, [], archive, now, [])
