"""Setting up a replay from a history and a site's files, and running it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from rota.assembly import Choices, Plugins, Timings, assemble
from rota.engine import Engine
from rota.errors import InputError
from rota.formats.conf import Config, load_config
from rota.model.core_settings import CoreSettings
from rota.model.site import Site
from rota.options import SiteFiles
from rota_replay.clock import Clock, Watcher
from rota_replay.collector import no_collection
from rota_replay.display import counted
from rota_replay.history import History
from rota_replay.readers import read_history
from rota_replay.result import Result
from rota_replay.window import moment, windowed

File = str | PathLike[str]


def replay(
    history: File | History,
    *,
    conf: File | None = None,
    settings: Mapping[str, object] | Iterable[str] = (),
    accounts: File | None = None,
    qos: File | None = None,
    usage: File | None = None,
    since: int | str | None = None,
    warm_up: int | str | None = None,
    until: int | str | None = None,
) -> Result:
    """Replay a history, as `rota replay` does with the options of the same names.

    `settings` are what `--set` takes: a dict, or `KEY=VALUE` texts. A `warm_up` given as a
    number is in seconds. For options such as `--columns`, pass what `read_history` returns.
    """
    if isinstance(settings, Mapping):
        settings = [f"{key}={value}" for key, value in settings.items()]
    paths = [None if file is None else Path(file) for file in (conf, accounts, qos, usage)]
    files = SiteFiles(paths[0], tuple(settings), *paths[1:])
    if not isinstance(history, History):
        history = read_history(Path(history))
    history = windowed(history, since, warm_up)
    return Replay(history, site_for(history, files)).run(moment(history, until, "--until"))


def site_for(history: History, files: SiteFiles) -> Site:
    """The site as its files have it, with what only the history can tell filled in."""
    clock = {"origin": history.origin, "epoch": history.epoch, "timezone": history.timezone}
    if files.conf or history.inferred_conf:
        site = files.load(history.inferred_conf or "", **clock)
    elif history.processors:
        site = files.load(_pool(history.processors, files), **clock)
    else:
        cause = "the history does not say what cluster it ran on"
        raise InputError("", cause, "Give one with -f slurm.conf")
    if files.accounts:
        return site
    used = dict.fromkeys((s.spec.user, s.spec.account) for s in history.submissions)
    return replace(site, accounts=site.accounts.including(used))


def _pool(processors: int, files: SiteFiles) -> str:
    """A slurm.conf for one pool of processors, in the form that suits the plugins chosen."""
    partition = "PartitionName=pool Nodes=ALL Default=YES\n"
    one_node = f"SelectTypeParameters=CR_CPU\nNodeName=pool CPUs={processors}\n{partition}"
    chosen = load_config(None, files.overrides, one_node).read(CoreSettings)
    if chosen.select_type in ("select/linear", "select/ordered"):
        # These give out whole nodes, so each processor has to be one.
        return f"NodeName=p[1-{processors}] CPUs=1\n{partition}"
    # Reserving the one node whole would close the machine to every backfilled job.
    return one_node + ("BackfillReserves=resources\n" * (chosen.scheduler_type == "sched/backfill"))


def files_read(files: SiteFiles, choices: Choices) -> tuple[Path, ...]:
    """All that a site was made from, with what its slurm.conf includes and its policy files."""
    config = choices.site.config
    assert isinstance(config, Config)
    policies = (Path(name) for name in choices.settings.policies if name.endswith(".py"))
    return (*config.files, *filter(None, (files.accounts, files.qos, files.usage)), *policies)


def inferred_notice(site: Site) -> str:
    nodes, partitions = site.cluster.nodes, site.cluster.partitions
    return (
        f"With no slurm.conf, the cluster is inferred from the history: "
        f"{counted(len(nodes), 'node')}, {counted(int(nodes.cpus.sum()), 'CPU')} and "
        f"{counted(len(partitions), 'partition')}, under the default policy. Give the real one "
        "with -f."
    )


class Replay:
    """One run of one history at one site."""

    def __init__(
        self,
        history: History,
        site: Site,
        plugins: Plugins | None = None,
        timings: Timings | None = None,
        log_decisions: bool = False,
    ) -> None:
        self.history, self.choices = history, Choices(site, plugins)
        self.engine = Engine(assemble(site, self.choices, timings), log_decisions)
        self.clock = Clock(history, self.engine)
        self.watchers: list[Watcher] = []

    def run(self, until: int | None = None) -> Result:
        with no_collection():
            self.clock.run(until, self.watchers)
        return Result(self.history, self.choices, self.engine, self.clock, until)
