"""Adds the commands for a real Slurm to `rota`."""

import click

from rota.api import hookimpl


@hookimpl
def rota_register_commands(cli: click.Group) -> None:
    from rota_beside.advise.command import advise
    from rota_beside.export.command import export

    cli.add_command(export)
    cli.add_command(advise)
