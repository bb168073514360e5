"""One history, and the checked setup of each scenario under which it is to run."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from rota.api import JobSpec, Qos, Site
from rota.errors import InputError
from rota.notation import nearest, quoted, split_list
from rota.runtime import Choices, Plugin, Plugins, assemble
from rota_replay.calibrated import calibration_notices, check_calibration, refuse_reordering
from rota_replay.calibration.model import Calibration
from rota_replay.history import History
from rota_replay.run import (
    account_notices,
    files_read,
    inferred_notices,
    policy_files,
    site_for,
)
from rota_replay.whatif import associations, files_used
from rota_replay.whatif.comparison import Basis
from rota_replay.whatif.hardware import ineffective_changes, node_settings, price
from rota_replay.whatif.maintenance import maintenance_events
from rota_replay.whatif.moves import kind_of, qos_names
from rota_replay.whatif.scenario import OWN_KEYS, Scenario
from rota_replay.whatif.time_limits import beyond_new_limits
from rota_replay.whatif.trial import Setup, packed, unpacked
from rota_slurm.accounts.settings import find_setting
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
        self._baseline: Site | None = None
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

    @cached_property
    def _specs(self) -> list[JobSpec]:
        """One of each kind of request that a change can tell from the others."""
        specs = {id(job.spec): job.spec for job in self.history.submissions}.values()
        return list({kind_of(spec): spec for spec in specs}.values())

    def _site(self, scenario: Scenario, history: History) -> tuple[Site, list[str]]:
        """With the settings that its limits need, and that it did not give."""
        files, changes = scenario.files, scenario.nodes
        if self._is_pool(scenario):
            processors = history.processors or 0
            for change in changes:
                processors += change.count(processors)
                if processors < 1:
                    raise InputError(change.word, f"the pool has {history.processors:,} processors")
            history, changes = replace(history, processors=processors), ()
        site = site_for(history, files)
        for change in changes:
            settings = node_settings(config_of(site), change, scenario.topology)
            files = replace(files, overrides=(*files.overrides, *settings))
            site = site_for(history, files)
        if not (edits := [edit for edit in scenario.edits if edit.kind in associations.KINDS]):
            return site, []
        targets = (name for move in scenario.demand.moves for name in split_list(move.qos or ""))
        of_partitions = filter(None, (p.qos for p in site.cluster.partitions.values()))
        named = qos_names(self._specs, site) | {name.lower() for name in (*targets, *of_partitions)}
        accounts = associations.edited(site.accounts, edits, named)
        needed = associations.needed_settings(site.accounts, replace(site, accounts=accounts))
        given = {override.partition("=")[0].lower() for override, _ in scenario.settings}
        if implied := [word for word in needed if word.partition("+")[0].lower() not in given]:
            site = site_for(history, replace(files, overrides=(*files.overrides, *implied)))
        return replace(site, accounts=accounts), implied

    def _is_pool(self, scenario: Scenario) -> bool:
        """A trace on its own runs on one pool, in which a processor stands for a node."""
        history = self.history
        return bool(history.processors) and not (scenario.files.conf or history.inferred_conf)

    def site(self, scenario: Scenario) -> Site:
        return unpacked(self.setup(scenario).site)

    def site_to_adopt(self, scenario: Scenario) -> Site:
        """Without the calibration, whose settings stand in for reality and are not to be set."""
        plain = replace(self.history, calibration=Calibration())
        plain.inferred_conf = self.history.inferred_conf
        return self._site(scenario, plain)[0]

    def setup(self, scenario: Scenario) -> Setup:
        """Read and check a scenario's files, so that a mistake shows before anything has run.

        The first that is set up is the baseline.
        """
        if scenario in self._setups:
            return self._setups[scenario]
        with ExitStack() as stack:
            try:
                site, implied = self._site(scenario, self.history)
                with files_used.watching():
                    choices = Choices(site, self._plugins)
                    stack.callback(choices.close)
                    # Plugins read their files, such as topology.conf, at assembly.
                    check_calibration(self.history, choices, assembly := assemble(site, choices))
                    if assembly.hooks["rota_figures"]:
                        self.with_own_figures.add(scenario)
            except InputError as error:
                # A change is applied as a --set, which is not what its author wrote.
                place = _places(scenario).get(error.place, error.place)
                raise InputError(place, error.cause, error.fix) from None
            audit = Audit(site, choices)
            self._check_keys(scenario, audit)
            self.announce(site_notices(site, choices))
            if self._baseline is None:
                self.announce(inferred_notices(self.history, site))
                self.announce(list(calibration_notices(self.history, site)))
                self._baseline = site
            self._set_against(self._baseline, scenario, site, implied)
            self.announce(list(account_notices(self.history, choices)))
            self._setups[scenario] = self._packed(scenario, choices, audit)
        return self._setups[scenario]

    def _set_against(
        self, baseline: Site, scenario: Scenario, site: Site, implied: Sequence[str]
    ) -> None:
        refuse_reordering(baseline, site, scenario.name)
        for move in scenario.demand.moves:
            move.check(self._specs, baseline, site)
        remarks = self.basis.remarks[scenario] = [*ineffective_changes(baseline.cluster, site)]
        if scenario.demand.moves and self.history.calibration.order:
            remarks.append("Under this calibration, jobs that are moved keep their old priorities.")
        if implied:
            remarks.append(
                f"Its limits hold only with {' and '.join(implied)}, so it has that too, for every "
                "limit in the site's files."
            )
        if scenario.changes and scenario.demand.limits not in ("cut", "split"):
            advice = beyond_new_limits(self._specs, baseline, site, scenario.demand.moves)
            self.basis.advice[scenario] = list(advice)
        pool = self._is_pool(scenario)
        self.basis.prices[scenario] = price(scenario, baseline.cluster, site.cluster, pool)

    def _packed(self, scenario: Scenario, choices: Choices, audit: Audit) -> Setup:
        site, files, demand = choices.site, scenario.files, scenario.demand
        policies = {str(path): path.read_bytes() for path in policy_files(choices)}
        reservations = [edit for edit in scenario.edits if edit.kind == "reservation"]
        events = tuple(maintenance_events(reservations, self.history, site))
        baseline = None
        if demand.moves or demand.limits in ("cut", "split"):
            baseline = next(iter(self._setups.values()))
        inputs = files_read(files, choices)
        roles = [path is None for path in (files.conf, files.accounts, files.qos, files.usage)]
        changes = config_of(site).overrides, scenario.nodes, scenario.edits, demand
        digest = _digest(
            [*inputs, *_outside_sources(audit.active)],
            (roles, changes, baseline and baseline.digest),
        )
        before = baseline.site if baseline else None
        return Setup(packed(site), policies, demand, before, events, inputs, digest)

    def _check_keys(self, scenario: Scenario, audit: Audit) -> None:
        """A misspelt key would otherwise pass for a setting that makes no difference."""
        places = _places(scenario)
        for finding in audit.findings:
            for word in (places[place] for place in finding.places if place in places):
                if finding.effect == "unknown":
                    meant = nearest(finding.key, OWN_KEYS, 0.8)
                    note = f"did you mean {meant}?" if meant else finding.note
                    fix = note[:1].upper() + note[1:] or "--help lists the changes"
                    if not meant and find_setting(Qos, finding.key):
                        fix = f"Write QOS.NAME.{finding.key}= or Account.NAME.{finding.key}="
                    raise InputError(word, f"{finding.label} is unknown", fix)
                if finding.effect != "in_effect":
                    why = f" ({finding.note})" if finding.note else ""
                    self.announce([f"changing {finding.label} has no effect on this replay{why}"])


def _places(scenario: Scenario) -> dict[str, str]:
    """Its settings, by the place that the configuration gives each."""
    return {f"--set {quoted(override)}": quoted(word) for override, word in scenario.settings}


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
