"""Setting up a replay from a history and a site's files, and running it."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from rota.api import Cluster, Cycle, Job, NodeSet, Site
from rota.errors import InputError
from rota.notation import quoted
from rota.runtime import Choices, Engine, Plugins, assemble
from rota_replay.added_options import with_options
from rota_replay.calibrated import (
    blaming_lines,
    calibrated,
    calibrated_site,
    calibration_notices,
    check_calibration,
)
from rota_replay.clock import VirtualClock, Watcher
from rota_replay.fitting import fitted
from rota_replay.gc_pause import gc_paused
from rota_replay.history import History
from rota_replay.own_figures import warm_up_notices
from rota_replay.submission import Submission
from rota_slurm.audit import site_notices
from rota_slurm.conf import config_of, load_config
from rota_slurm.conf.policy_files import neighbours
from rota_slurm.options import SiteFiles
from rota_slurm.printing import counted
from rota_slurm.timing import Timings


def site_for(history: History, files: SiteFiles) -> Site:
    """The site as its files have it, with what only the history can tell filled in."""
    if history.calibration.lines:
        return calibrated_site(history, files, partial(_site_for, history))
    return _site_for(history, files)


def _site_for(history: History, files: SiteFiles) -> Site:
    clock = {"origin": history.origin, "epoch": history.epoch, "timezone": history.timezone}
    if files.conf and history.mixed_clusters:
        names = ", ".join(map(quoted, history.mixed_clusters[:10]))
        fix = "Choose one with --cluster NAME, or merge some with --cluster NAME,NAME"
        raise InputError("", f"the history covers several clusters: {names}", fix)
    if files.conf:
        site = files.load("", **clock)
    elif history.inferred_conf:
        site = files.load(history.inferred_conf, **clock)
    elif history.processors:
        site = files.load(_pool(history.processors, files), **clock)
    else:
        cause = "the history does not say what cluster it ran on"
        raise InputError("", cause, "Give one with -f slurm.conf")
    if files.conf and not site.cluster.nodes:
        cause = "it declares no node, so no job could run"
        raise InputError(str(files.conf), cause, "Add NodeName lines, or the file that has them")
    if files.accounts:
        return site
    return replace(site, accounts=site.accounts.including(_members(history)))


def _members(history: History) -> Iterator[tuple[str, str | None]]:
    return ((job.spec.user, job.spec.account) for job in history.submissions)


def _pool(processors: int, files: SiteFiles) -> str:
    """A slurm.conf for one pool of processors, in the form that suits the plugins chosen."""
    partition = "PartitionName=pool Nodes=ALL Default=YES\n"
    one_node = f"SelectTypeParameters=CR_CPU\nNodeName=pool CPUs={processors}\n{partition}"
    config = load_config(None, files.overrides, one_node)
    if config.choice("SelectType") in ("select/linear", "select/ordered"):
        # These give out whole nodes, so each processor has to be one.
        return f"NodeName=p[1-{processors}] CPUs=1\n{partition}"
    # Reserving the one node whole would close the machine to every backfilled job.
    backfills = config.choice("SchedulerType") == "sched/backfill"
    return one_node + ("BackfillReserves=resources\n" if backfills else "")


def policy_files(choices: Choices) -> list[Path]:
    """With the files beside them that they import."""
    named = [Path(name) for name in choices.settings.policies if name.endswith(".py")]
    return [*named, *(path for policy in named for path in neighbours(policy).values())]


def files_read(files: SiteFiles, choices: Choices) -> tuple[Path, ...]:
    """All that a site was made from, with what its slurm.conf includes and its policy files."""
    exports = filter(None, (files.accounts, files.qos, files.usage))
    return (*choices.site.config.files, *exports, *policy_files(choices))


def account_notices(history: History, choices: Choices) -> Iterator[str]:
    """What stands in for the associations and usage that a real site's history came without."""
    if not history.from_accounting:
        return
    site, priority = choices.site, choices.build("priority")
    fair_share = choices.chosen("fairshare") and priority.options.needs_fairshare
    if site.accounts.associations_supplied:
        known = {(entry.user, entry.account) for entry in site.accounts.associations}
        needed = site.accounts.including(_members(history)).associations
        if lacking := [a for a in needed if a.user and (a.user, a.account) not in known]:
            yield (
                f"--accounts lacks {counted(len(lacking), 'association')} of the history, such as "
                f"{lacking[0].user} in {lacking[0].account}. Those jobs get no fair share, or are "
                "rejected. Add what was removed before the dump was made."
            )
    elif fair_share:
        yield "With no --accounts, every account has one share, and so has every user in it."
    if fair_share and not site.usage and history.measured_from == history.since:
        yield "Fair share starts as if nobody had run anything. Give --usage, or a --warm-up."


def inferred_notices(history: History, site: Site) -> list[str]:
    if not history.from_accounting or config_of(site).path:
        return []
    nodes, partitions = site.cluster.nodes, site.cluster.partitions
    return [
        f"With no slurm.conf, the cluster is inferred from the history: "
        f"{counted(len(nodes), 'node')}, {counted(int(nodes.cpus.sum()), 'CPU')} and "
        f"{counted(len(partitions), 'partition')}, under the default policy. Give the real one "
        "with -f."
    ]


def listing_notices(history: History, cluster: Cluster) -> list[str]:
    lists = {each.nodes for each in history.outages} | {b.nodes or () for b in history.bookings}
    lacking = sorted({node for nodes in lists for node in nodes} - cluster.nodes.index_of.keys())
    if not lacking:
        return []
    return [
        f"Outages or reservations name {counted(len(lacking), 'node')} that the cluster lacks, "
        f"such as {lacking[0]}. Only its own nodes are taken out."
    ]


def usable_nodes(cluster: Cluster) -> list[int]:
    """A node that is in no partition, or has yet to be installed, is not an idle one."""
    members = NodeSet()
    for partition in cluster.partitions.values():
        members |= partition.nodes
    return [node for node in members if cluster.nodes[node].state != "FUTURE"]


def usable_cpus(cluster: Cluster) -> int:
    return int(cluster.nodes.cpus[usable_nodes(cluster)].sum())


class Replay:
    """One run of one history at one site."""

    def __init__(
        self,
        history: History,
        site: Site,
        timings: Timings | None = None,
        log_decisions: bool = False,
        plugins: Plugins | None = None,
    ) -> None:
        self.site, self.choices = site, Choices(site, plugins)
        with self.closed_on_failure(), blaming_lines(history):
            timed = None if timings is None else timings.timed
            self.engine = Engine(assemble(site, self.choices, timed), log_decisions)
            check_calibration(history, self.choices, self.engine.assembly)
            history = fitted(with_options(history, self.engine.assembly), config_of(site))
            self.history = calibrated(history, site)
            self.clock = VirtualClock(self.history, self.engine)
        self.watchers: list[Watcher] = []
        self.until: int | None = None
        self.notices: list[str] = []
        self._notify: Callable[[str], None] = lambda notice: None

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        """After a success, whoever reads the results closes `choices`."""
        try:
            yield
        except BaseException:
            self.choices.close()
            raise

    def announce(self, notify: Callable[[str], None]) -> None:
        """Report what is not replayed as it was written, now and as the run finds more."""
        self._notify = notify
        self._add_notices(
            *self.history.notices,
            *site_notices(self.site, self.choices),
            *inferred_notices(self.history, self.site),
            *listing_notices(self.history, self.site.cluster),
            *account_notices(self.history, self.choices),
            *calibration_notices(self.history, self.site),
        )

    def _add_notices(self, *notices: str) -> None:
        for notice in notices:
            self.notices.append(notice)
            self._notify(notice)

    def run(self, until: int | None = None) -> None:
        with gc_paused():
            next(self.passes(until, by_hand=False), None)

    def passes(self, until: int | None, by_hand: bool) -> Generator[Cycle, None, None]:
        """The run, which pauses at each scheduling pass if they are made `by_hand`."""
        self.until = until
        earlier = {*self.site.config.notices}
        with self.closed_on_failure():  # and when a stepped run is abandoned
            yield from self.clock.run(until, self.watchers, by_hand)
        noted = (notice for notice in self.site.config.notices if notice not in earlier)
        self._add_notices(*noted, *self.clock.messages.notices())
        if missed := self.clock.missed:
            self._add_notices(
                f"{counted(missed, 'job')} missed a reservation, and then queued with the rest."
            )
        if clipping := self.engine.take_clipping_notice():
            self._add_notices(clipping)
        if any(map(self.history.warms_up, self.history.submissions[:1])):
            self._add_notices(*warm_up_notices(self.engine.assembly))

    def outcomes(self) -> Iterator[tuple[Submission, Job | str]]:
        """Each submission so far, with each of its jobs or why it was refused."""
        pairs = zip(self.history.submissions, self.clock.submitted, strict=False)
        for submission, outcome in pairs:
            if isinstance(outcome, (Job, str)):
                yield submission, outcome
            else:
                yield from ((submission, job) for job in outcome)
