"""Brings the scheduler back from the journal, or sets it up in a new home."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rota.api import Accounts, Job
from rota.errors import InputError
from rota.runtime import UNFINISHED, Choices, Engine, assemble
from rota_live.controller.sources import Sources, accounts_from_json, live_site
from rota_live.controller.watchdog import Watchdog
from rota_live.home import Home, first_conf
from rota_live.stored.accounting import AccountingWriter, describe
from rota_live.stored.journal import Journal
from rota_slurm.audit import site_notices
from rota_slurm.options import SiteFiles
from rota_slurm.printing import printable
from rota_slurm.timing import Timings

NOTABLE_SKEW = 60


@dataclass
class Recovered:
    sources: Sources
    choices: Choices
    timings: Timings
    engine: Engine
    finished: list[Job]
    accounting: AccountingWriter
    watchdog: Watchdog
    notices: list[str]


def recover(
    home: Home, journal: Journal, files: SiteFiles, watchdog: Watchdog | None = None
) -> Recovered:
    watchdog = watchdog or Watchdog()
    notices: list[str] = []
    sources = _sources(home, journal, files, notices)
    state, accounts = journal.fact("engine"), journal.fact("accounts")
    site = live_site(sources.load(home), accounts_from_json(accounts) if accounts else Accounts())
    choices = Choices(site, watchdog.plugins(site))
    notices += site_notices(site, choices)
    accounting = AccountingWriter(choices.build("storage").implementation, home.path, journal)
    # As of the last commit, so that jobs which have run on since are charged for that time.
    clock = journal.fact("clock", int(time.time()))
    if (ahead := clock - int(time.time())) > NOTABLE_SKEW:
        notices.append(
            f"this host's clock is {ahead} seconds behind the journal's. Times will be ahead of it,"
            " and run at half speed, until it has caught up"
        )
    if state is None:
        files = dataclasses.replace(files, conf=Path(sources.conf), overrides=(*sources.overrides,))
        choices, state = _first_start(choices, accounting, files, clock, notices)
    else:
        next_id = max(state["next_id"], journal.last_job() + 1)
        if (lost_below := journal.fact("lost_below", 0)) > next_id:
            notices.append(f"ids go on from {lost_below}, past any that the lost journal gave")
            # How those jobs ended is unknown, so none can be depended on.
            next_id, state["forgotten_up_to"] = lost_below, lost_below - 1
        state["next_id"] = _past_the_stored(next_id, accounting, journal, notices)
        if files.accounts or files.qos or files.usage:
            notices.append(
                "this home keeps its own accounts and usage, so --accounts, --qos and --usage are"
                " not read again. Change them with sacctmgr"
            )
    journal.batch.facts["storage"] = accounting.location
    timings = Timings()
    engine = Engine(assemble(choices.site, choices, timings.timed), journalled=True)
    ended: list[dict[str, Any]] = []
    engine.restore(state | journal.fact("policies", {}), _noting_ended(journal, ended), clock)
    finished = list(map(engine.load_job, ended))
    return Recovered(sources, choices, timings, engine, finished, accounting, watchdog, notices)


def _noting_ended(journal: Journal, ended: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The jobs, one at a time: all at once they would take more memory than the queue does."""
    for saved in journal.jobs():
        if saved["state"] not in UNFINISHED:
            ended.append(saved)
        yield saved


def _sources(home: Home, journal: Journal, files: SiteFiles, notices: list[str]) -> Sources:
    saved = journal.fact("sources")
    sources = Sources.restored(saved, home) if saved else Sources(str(home.conf))
    if files.conf or files.overrides:
        given = Sources(str(files.conf or sources.conf), list(files.overrides))
        if (given.conf, given.overrides) != (sources.conf, sources.overrides):
            if dropped := [text for text in sources.overrides if text not in given.overrides]:
                notices.append(printable(f"no longer in force: --set {' --set '.join(dropped)}"))
            sources = given
    if sources.conf == str(home.conf) and not home.conf.exists():
        home.conf.write_text(first_conf.text_for(first_conf.detect()))
        home.conf.chmod(0o644)
        notices.append(f"wrote {home.conf} for this host")
    return sources


def _past_the_stored(
    next_id: int, accounting: AccountingWriter, journal: Journal, notices: list[str]
) -> int:
    """The storage may have been changed, or the journal restored. A reused id replaces a record."""
    try:
        last = accounting.last_number()
    except Exception as error:
        if journal.fact("storage", accounting.location) != accounting.location:
            cause = f"it is new to this cluster, which must not reuse its ids: {describe(error)}"
            raise InputError(
                "the accounting storage", cause, "Mend that, or name the old one"
            ) from None
        notices.append(f"accounting records are kept in the journal for now: {describe(error)}")
        return next_id
    if last >= next_id:
        notices.append(f"the accounting storage has jobs up to {last}, so ids go on from there")
    return max(next_id, last + 1)


def _first_start(
    choices: Choices, accounting: AccountingWriter, files: SiteFiles, now: int, notices: list[str]
) -> tuple[Choices, dict[str, Any]]:
    """Start from the files given, else from what the storage remembers of an earlier home."""
    last_number, accounts, usage = accounting.first_contact()
    seeded = dataclasses.replace(choices.site, accounts=accounts or Accounts())
    if files.accounts or files.qos or files.usage:
        inherited = {"accounts": accounts} if accounts and not (files.accounts or files.qos) else {}
        given = files.load("", **inherited)
        said = map(printable, given.config.notices)
        notices += [text for text in said if text not in notices]
        seeded = dataclasses.replace(seeded, accounts=given.accounts, usage=given.usage)
    with closing(choices.for_site(seeded)) as trial:
        blank = Engine(assemble(seeded, trial))
        blank.restore(None, [], now)
        state = blank.save(now)
    state["next_id"] = max(state["next_id"], last_number + 1)
    if usage and not files.usage:
        state["usage"] = usage
    with closing(choices):
        return choices.for_site(dataclasses.replace(seeded, usage={})), state
