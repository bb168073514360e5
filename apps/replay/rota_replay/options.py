"""The argument and options with which a command names a history. Importing this stays cheap."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rota_replay.export import EVENTS_COMMAND, EXPORT_COMMAND, RESERVATIONS_COMMAND
from rota_slurm.options import PATH, gathered

if TYPE_CHECKING:
    from rota_replay.history import History

EXPORT_HELP = f"""\
\b
HISTORY may be the folder that `rota export FOLDER` writes on a login node,
which needs no other option. Where rota cannot run, export by hand:
  {EXPORT_COMMAND}
  sacctmgr dump CLUSTER file=accounts.cfg
  sacctmgr -P show qos > qos.txt
  {EVENTS_COMMAND}
  {RESERVATIONS_COMMAND}
Before Slurm 21.08, leave out SubmitLine.
"""

anonymise_option = click.option(
    "--anonymise", is_flag=True, help="Replace the names in the page of --report by numbers."
)


@dataclass(frozen=True)
class HistoryFile:
    """Where a history is, how to read it, and which part of it counts."""

    path: Path
    columns: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    cluster: str | None = None
    since: str | None = None
    warm_up: str | None = None
    events: Path | None = None
    reservations: Path | None = None
    calibration: Path | None = None
    format: str | None = None

    def load(self, with_use: bool = False) -> "History":
        from rota_replay.calibrated import with_calibration
        from rota_replay.readers import read_history
        from rota_replay.readers.sacctmgr import with_listings
        from rota_replay.window import windowed

        history = read_history(
            self.path,
            format=self.format,
            columns=self.columns,
            timezone=self.timezone,
            time_format=self.time_format,
            cluster=self.cluster,
            with_use=with_use,
        )
        listings = self.events, self.reservations
        history = with_listings(history, *listings, self.time_format, self.cluster)
        return windowed(with_calibration(history, self.calibration), self.since, self.warm_up)

    @property
    def files(self) -> list[Path]:
        """The history, and those that come with it."""
        from rota_replay.export_folder import FILES, MANIFEST

        beside = [value for value in vars(self).values() if isinstance(value, Path)][1:]
        if self.path.is_dir():
            return [self.path / FILES["history"], self.path / MANIFEST, *beside]
        return [self.path, *beside]


@dataclass(frozen=True)
class AlreadyRead(HistoryFile):
    """For the Python interface, whose history need not be a file."""

    history: "History" = field(kw_only=True)

    def load(self, with_use: bool = False) -> "History":
        return self.history


def _take_defaults(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    """An export's folder stands for the options that are not given."""
    if path and path.is_dir():
        from rota_replay.export_folder import exported_options

        context.default_map = exported_options(path)
    return path


history_options = gathered(
    "history_file",
    HistoryFile,
    click.argument("path", metavar="HISTORY", type=PATH, is_eager=True, callback=_take_defaults),
    click.option(
        "--format",
        metavar="NAME",
        help="The history's format, or a plugin's .py file. By default the content tells it.",
    ),
    click.option(
        "--columns",
        metavar="LIST",
        help="The columns of sacct output with no header. For Parquet, which of its columns are "
        "sacct's, as Submit=queued_at,...",
    ),
    click.option(
        "--events", type=PATH, metavar="FILE", help="When nodes were away: sacctmgr -P show event."
    ),
    click.option(
        "--reservations", type=PATH, metavar="FILE", help="From sacctmgr -P show reservation."
    ),
    click.option("--calibration", type=PATH, metavar="FILE", help="What `rota calibrate` wrote."),
    click.option(
        "--timezone", metavar="ZONE", help="The zone of sacct's times, if not this machine's."
    ),
    click.option("--time-format", metavar="PATTERN", help="A strptime pattern for sacct's times."),
    click.option("--cluster", metavar="NAME,...", help="Keep only these clusters' jobs."),
    click.option(
        "--since",
        metavar="TIME",
        help="Begin here, with the jobs that were running and waiting. TIME is a date, or seconds "
        "on the history's clock.",
    ),
    click.option(
        "--warm-up",
        metavar="LENGTH",
        help="Leave the jobs of this first period, such as 2d or 12h, out of the figures.",
    ),
)
