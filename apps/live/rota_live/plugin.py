"""Adds the live commands to `rota`."""

from collections.abc import Iterable

import click

from rota.api import Settings, hookimpl

# Every start of rota imports this module, so the hooks import on use.


@hookimpl
def rota_register_commands(cli: click.Group) -> None:
    from rota_live.cli import cluster, forecast, storage, top

    for command in (*cluster.COMMANDS, *storage.COMMANDS, forecast.forecast, top.top):
        cli.add_command(command)


@hookimpl
def rota_config_models() -> Iterable[type[Settings]]:
    from rota_live.settings import MODELS

    return MODELS
