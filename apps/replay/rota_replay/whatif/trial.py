"""One run of one scenario, packed so that a process on another host can do it."""

import pickle
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rota.api import Site
from rota.runtime import CoreSettings, Event
from rota_replay.history import History
from rota_replay.page.recorder import Recorder
from rota_replay.page.run_data import RunData, run_data
from rota_replay.result import Result
from rota_replay.run import Replay
from rota_replay.trust import trust
from rota_replay.whatif import files_used
from rota_replay.whatif.asked import Submitted
from rota_replay.whatif.demand import with_jitter
from rota_replay.whatif.measure import Measures, measure
from rota_replay.whatif.scenario import Demand
from rota_slurm.conf import config_of

_SHIFT = 71
"""Seconds between repeats' timers. Its multiples spread over periods of 30 s, 1 and 5 minutes."""
_LONGEST_SHIFT = 3600


@dataclass(frozen=True)
class Part:
    """Which submissions count: those from `begin` and before `end`. Earlier ones still run."""

    begin: int | None = None
    end: int | None = None

    def of(self, history: History) -> History:
        if (end := self.end) is not None:
            history = replace(history, submissions=[s for s in history.submissions if s.at < end])
        return history if self.begin is None else replace(history, measured_from=self.begin)


WHOLE = Part()


@dataclass(frozen=True)
class Setup:
    """A scenario with every file read, so that running it needs none of them."""

    site: bytes
    """Pickled and deflated. Each run unpacks its own, and so inherits nothing from the last."""
    policies: dict[str, bytes]
    """The text of each policy file and of the neighbours that it imports, by its path."""
    demand: Demand
    baseline: bytes | None
    """The baseline's site, if the demand depends on its defaults."""
    events: tuple[tuple[int, Event], ...]
    """Beside the history's own."""
    inputs: tuple[Path, ...]
    """The files that it was made from."""
    digest: str
    """Equal for setups that were made from the same inputs."""


@dataclass(frozen=True)
class Trial:
    setup: Setup
    repeat: int
    part: Part = WHOLE
    charted: bool = False
    listed: bool = False

    @property
    def key(self) -> str:
        return f"{self.setup.digest}/{self.repeat}/{self.part.begin}/{self.part.end}"


@dataclass(frozen=True)
class Outcome:
    measures: Measures
    trust: dict[str, Any] | None = None
    """As in a replay's summary. Only the first repeat has the run times that were recorded."""
    charts: RunData | None = None
    notices: Sequence[str] = ()
    files: dict[str, str] = field(default_factory=dict)
    """The digests of what it read beyond its setup's inputs."""
    jobs: Any = None
    """Their flat table, if the trial was `listed`."""


def packed(site: Site) -> bytes:
    return zlib.compress(pickle.dumps(site), 1)


def unpacked(data: bytes) -> Site:
    site: Site = pickle.loads(zlib.decompress(data))
    return site


def run_trial(history: History, trial: Trial) -> Outcome:
    setup = trial.setup
    site = unpacked(setup.site)
    # The clock starts at the origin, so that can only move back.
    site = replace(site, origin=site.origin - trial.repeat * _SHIFT % _LONGEST_SHIFT)
    history = trial.part.of(history)
    if trial.repeat:
        history = with_jitter(history, site.cluster, trial.repeat)
    baseline = unpacked(setup.baseline) if setup.baseline else site
    submitted = Submitted(history, setup.demand, site, baseline)
    history = replace(submitted.history, events=[*history.events, *setup.events])
    with TemporaryDirectory(prefix="rota-") as folder, ExitStack() as stack:
        site = _with_policies(site, setup.policies, Path(folder))
        with files_used.watching():
            replay = Replay(history, site)
            stack.callback(replay.choices.close)
            recorder = Recorder(replay) if trial.charted else None
            replay.watchers += [recorder] if recorder else []
            replay.run()
            jobs = submitted.whole_jobs(replay)
            measures, table = measure(jobs), jobs.table  # Plugins' figures may read files too.
        files_used.forget(folder)
        listed = Result(replay).jobs_table() if trial.listed else None
        charts = run_data(table, recorder, (jobs.measured, jobs.wait)) if recorder else None
    known = {*setup.policies, *map(str, setup.inputs)}
    return Outcome(
        measures,
        None if trial.repeat else trust(table),
        charts,
        replay.notices,
        {name: digest for name, digest in files_used.used.copy().items() if name not in known},
        listed,
    )


def _with_policies(site: Site, policies: dict[str, bytes], folder: Path) -> Site:
    """Point the site at copies of the policy files that this host lacks, or has other text for.

    A folder's files are copied together, since they import each other.
    """
    named = site.settings(CoreSettings).policies
    stale = [Path(name) for name, source in policies.items() if not _holds(Path(name), source)]
    if not stale:
        return site
    homes = {Path(name).parent for name in named if name in policies}
    copies = {}
    for number, home in enumerate(sorted(homes)):
        if any(path.is_relative_to(home) for path in stale):
            for path in (path for path in map(Path, policies) if path.is_relative_to(home)):
                copy = folder / str(number) / path.relative_to(home)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(policies[str(path)])
                if path.parent == home:
                    copies[str(path)] = str(copy)
    named = tuple(copies.get(name, name) for name in named)
    config_of(site).document.override(f'Policies="{",".join(named)}"')
    # Pickling drops the settings that were cached before the override.
    fresh: Site = pickle.loads(pickle.dumps(site))
    return fresh


def _holds(path: Path, source: bytes) -> bool:
    try:
        return path.read_bytes() == source
    except OSError:
        return False
