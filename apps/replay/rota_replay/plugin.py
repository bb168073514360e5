"""The replay's commands and formats, added to `rota` as any plugin adds its own."""

from collections.abc import Mapping

import click

from rota.api import Settings, hookimpl
from rota_replay.calibrating.command import calibrate_command
from rota_replay.command import replay_command
from rota_replay.delays import DelaySettings
from rota_replay.report.command import report_command
from rota_replay.whatif.commands import COMMANDS


@hookimpl
def rota_register_commands(cli: click.Group) -> None:
    for command in (replay_command, calibrate_command, report_command, *COMMANDS):
        cli.add_command(command)


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [DelaySettings]


@hookimpl(trylast=True)
def rota_history_formats() -> Mapping[str, object]:
    from rota_replay.readers.bundled import FORMATS

    return FORMATS
