"""One history, and the checked setup of each scenario under which it is to run."""

import hashlib
import pickle
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from rota.api import Cluster, Site
from rota.errors import InputError
from rota.notation import nearest, quoted
from rota.runtime import Choices, Plugin, Plugins, assemble
from rota_replay.history import History
from rota_replay.run import (
    account_notices,
    files_read,
    inferred_notices,
    policy_files,
    site_for,
)
from rota_replay.whatif import files_used
from rota_replay.whatif.comparison import Basis
from rota_replay.whatif.hardware import ineffective_changes, node_settings
from rota_replay.whatif.scenario import OWN_KEYS, Scenario
from rota_replay.whatif.trial import Setup
from rota_slurm.audit import Audit, site_notices
from rota_slurm.conf import config_of
from rota_slurm.printing import counted


class Study:
    def __init__(
        self, history: History, notify: Callable[[str], None], beside: Sequence[Path] = ()
    ) -> None:
        """`beside` are the files that were read with the history, such as its node events."""
        self.history, self._notify, self._beside = history, notify, beside
        files_used.forget()
        self._plugins = Plugins()
        self.notices: dict[str, None] = {}
        """What the user has been told, in order."""
        self.with_own_figures: set[Scenario] = set()
        self._setups: dict[Scenario, Setup] = {}
        self.basis = Basis()
        self._baseline: Cluster | None = None
        self.announce(history.notices)
        for cause, jobs in history.dropped.items():
            self.announce([f"dropped from the input, {counted(jobs, 'job')}: {cause}"])
        for cause, jobs in history.adjusted.items():
            self.announce([f"clipped or assumed, {counted(jobs, 'job')}: {cause}"] if jobs else [])

    def announce(self, notices: Sequence[str]) -> None:
        for notice in notices:
            if notice not in self.notices:
                self.notices[notice] = None
                self._notify(notice)

    @cached_property
    def digest(self) -> str:
        """A hash of the whole history, of the files beside it and of rota's version."""
        history = self.history
        values = (getattr(history, f.name) for f in fields(history) if f.name != "submissions")
        # The order of a set differs from one process to the next.
        ordered = [sorted(value) if isinstance(value, Set) else value for value in values]
        beside = [files_used.digest_of(str(path)) for path in self._beside]
        head = version("rota"), ordered, history.inferred_conf, beside
        digest = hashlib.sha256(repr(head).encode())
        specs: dict[int, int] = {}
        for job in history.submissions:
            if id(job.spec) not in specs:
                specs[id(job.spec)] = len(specs)
                digest.update(repr(job.spec).encode())
            own = [getattr(job, name) for name in job.__slots__ if name != "spec"]
            digest.update(repr((specs[id(job.spec)], own)).encode())
        return digest.hexdigest()[:20]

    def site(self, scenario: Scenario) -> Site:
        history, files, changes = self.history, scenario.files, scenario.nodes
        if history.processors and not (files.conf or history.inferred_conf):
            # A trace on its own runs on one pool, in which a processor stands for a node.
            processors = history.processors
            for change in changes:
                processors += change.count(processors)
                if processors < 1:
                    raise InputError(change.word, f"the pool has {history.processors:,} processors")
            history, changes = replace(history, processors=processors), ()
        site = site_for(history, files)
        for change in changes:
            settings = node_settings(config_of(site), change)
            files = replace(files, overrides=(*files.overrides, *settings))
            site = site_for(history, files)
        return site

    def setup(self, scenario: Scenario) -> Setup:
        """Read and check a scenario's files, so that a mistake shows before anything has run."""
        if scenario in self._setups:
            return self._setups[scenario]
        with ExitStack() as stack:
            try:
                site = self.site(scenario)
                with files_used.watching():
                    choices = Choices(site, self._plugins)
                    stack.callback(choices.close)
                    # Plugins read their files, such as topology.conf, at assembly.
                    if assemble(site, choices).hooks["rota_figures"]:
                        self.with_own_figures.add(scenario)
            except InputError as error:
                # A change is applied as a --set, which is not what its author wrote.
                place = _places(scenario).get(error.place, error.place)
                raise InputError(place, error.cause, error.fix) from None
            audit = Audit(site, choices)
            self._check_keys(scenario, audit)
            self.announce(site_notices(site, choices))
            if not scenario.changes:
                self.announce(inferred_notices(self.history, site))
                self._baseline = site.cluster
            self.basis.remarks[scenario] = list(
                ineffective_changes(self._baseline or site.cluster, site.cluster)
            )
            self.announce(list(account_notices(self.history, choices)))
            policies = {str(path): path.read_bytes() for path in policy_files(choices)}
            demand = scenario.load, scenario.exact_limits
            files = scenario.files
            inputs = files_read(files, choices)
            sources = _outside_sources(audit.active)
            roles = [path is None for path in (files.conf, files.accounts, files.qos, files.usage)]
            changes = roles, config_of(site).overrides, scenario.nodes, demand
            digest = _digest([*inputs, *sources], changes)
            packed = zlib.compress(pickle.dumps(site), 1)
            self._setups[scenario] = Setup(packed, policies, *demand, inputs, digest)
        return self._setups[scenario]

    def _check_keys(self, scenario: Scenario, audit: Audit) -> None:
        """A misspelt key would otherwise pass for a setting that makes no difference."""
        places = _places(scenario)
        for finding in audit.findings:
            for word in (places[place] for place in finding.places if place in places):
                if finding.effect == "unknown":
                    meant = nearest(finding.key, OWN_KEYS, 0.8)
                    note = f"did you mean {meant}?" if meant else finding.note
                    fix = note[:1].upper() + note[1:] or "--help lists the changes"
                    raise InputError(word, f"{finding.label} is unknown", fix)
                if finding.effect != "in_effect":
                    why = f" ({finding.note})" if finding.note else ""
                    self.announce([f"changing {finding.label} has no effect on this replay{why}"])


def _places(scenario: Scenario) -> dict[str, str]:
    """Its settings, by the place that the configuration gives each."""
    return {f"--set {quoted(word)}": quoted(word) for word in scenario.settings}


def _outside_sources(plugins: Iterable[Plugin]) -> list[Path]:
    """The code of other packages' plugins, which their author edits without changing a version."""
    modules = {
        sys.modules.get(function.__module__.partition(".")[0])
        for plugin in plugins
        if plugin.package != "rota"
        for function in plugin.functions
    }
    sources: set[Path] = set()
    for module in modules:
        if folders := getattr(module, "__path__", None):
            sources.update(path for folder in folders for path in Path(folder).rglob("*.py"))
        elif file := getattr(module, "__file__", None):
            sources.add(Path(file))
    return sorted(filter(Path.is_file, sources))


def _digest(files: Sequence[Path], changes: object) -> str:
    contents = [hashlib.sha256(path.read_bytes()).digest() for path in files]
    return hashlib.sha256(repr((contents, changes)).encode()).hexdigest()[:20]
