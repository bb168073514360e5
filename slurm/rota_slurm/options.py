"""The options with which every command names a site. Importing this module stays cheap."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rota.api import Site

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclasses.dataclass(frozen=True)
class SiteFiles:
    """Where a site's configuration, accounts and usage are. Any of them may be missing."""

    conf: Path | None = None
    overrides: tuple[str, ...] = ()
    accounts: Path | None = None
    qos: Path | None = None
    usage: Path | None = None

    def load(self, default_conf: str = "", **site_fields: Any) -> "Site":
        """Read them. `default_conf` stands in for slurm.conf, and `site_fields` go to `Site`."""
        from rota.api import Site
        from rota_slurm.conf import load_config

        config = load_config(self.conf, self.overrides, default_conf)
        fields: dict[str, Any] = {"config": config} | site_fields
        if self.accounts or self.qos or self.usage:
            from rota_slurm.accounts import read_accounts, read_usage

            cluster = config.cluster.name if config.place("ClusterName") else None
            notices = config.document.notices
            if "accounts" not in fields:
                fields["accounts"] = read_accounts(
                    self.accounts, self.qos, cluster=cluster, notices=notices
                )
            if self.usage and "usage" not in fields:
                fields["usage"] = read_usage(
                    self.usage, fields["accounts"], cluster=cluster, notices=notices
                )
        return Site(**fields)

    def absolute(self) -> "SiteFiles":
        """The same files, named so that a process in another directory finds them."""
        from rota_slurm.conf.overrides import absolute_override

        conf, accounts, qos, usage = (
            None if path is None else Path(path).absolute()
            for path in (self.conf, self.accounts, self.qos, self.usage)
        )
        return SiteFiles(conf, tuple(map(absolute_override, self.overrides)), accounts, qos, usage)


PATH = click.Path(path_type=Path, readable=False)
"""Whoever opens it says what is wrong with it, and accepts a pipe."""


def stacked(*options: _Decorator) -> _Decorator:
    """Several click options as one."""
    return lambda command: functools.reduce(lambda f, option: option(f), options[::-1], command)


def gathered(name: str, kind: type[Any], *options: _Decorator) -> _Decorator:
    """Click options that reach a command as one argument: a dataclass with a field for each."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gather(*args: Any, **given: Any) -> Any:
            given[name] = kind(*[given.pop(field.name) for field in dataclasses.fields(kind)])
            return command(*args, **given)

        return stacked(*options)(gather)

    return decorate


def optional_argument(metavar: str) -> Callable[[click.Command], click.Command]:
    """For a command that can do without the argument that shared options bring."""

    def decorate(command: click.Command) -> click.Command:
        [argument] = (each for each in command.params if isinstance(each, click.Argument))
        argument.required, argument.metavar = False, f"[{metavar}]"
        return command

    return decorate


_file_option = functools.partial(click.option, type=PATH, metavar="FILE")
site_options = gathered(
    "site_files",
    SiteFiles,
    _file_option("-f", "--conf", help="slurm.conf. The files beside it are read too."),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="KEY=VALUE",
        help="Override a setting; repeatable. KEY may also be SchedulerParameters.OPTION, "
        "Partition.NAME.KEY or Node.NAMES.KEY.",
    ),
    _file_option("--accounts", help="Output of `sacctmgr dump` or `sacctmgr -P show assoc`."),
    _file_option("--qos", help="Output of `sacctmgr -P show qos`."),
    _file_option("--usage", help="Output of `sshare -a -P`: usage at the start."),
)
