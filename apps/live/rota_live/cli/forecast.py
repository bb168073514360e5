"""`rota forecast`, from a snapshot or from the live cluster."""

import getpass
import json
import time
from collections.abc import Iterator
from datetime import tzinfo
from typing import TYPE_CHECKING

import click

from rota.errors import InputError, Refused
from rota_live.calls.api_client import ask
from rota_live.cli.cluster import home_option, tell
from rota_live.home import Home
from rota_replay.options import HistoryFile, history_options
from rota_slurm.options import SiteFiles, optional_argument, site_options

if TYPE_CHECKING:
    from rota_replay.forecast.starts import Start


@optional_argument("SNAPSHOT")
@click.command()
@history_options
@site_options
@home_option
@click.option("--now", metavar="TIME", help="When the snapshot was made. [default: its last time]")
@click.option(
    "--job",
    "requests",
    multiple=True,
    metavar="OPTIONS",
    help="In place of the queue, a job with these sbatch options; repeat it to compare.",
)
@click.option("--user", help="Who would submit the --job of a snapshot. [default: you]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, in Unix time.")
def forecast(
    history_file: HistoryFile,
    site_files: SiteFiles,
    home: Home,
    now: str | None,
    requests: tuple[str, ...],
    user: str | None,
    as_json: bool,
) -> None:
    """Say when waiting jobs are likely to start.

    SNAPSHOT is sacct's output for the last fortnight, with running and pending jobs in it, or a
    folder from `rota export`. Without one, the live cluster is asked.
    """
    from rota_replay.forecast.starts import Start

    zone = None
    if history_file.path:
        at, starts, zone = _of_snapshot(history_file, site_files, now, requests, user)
    elif now or user or site_files != SiteFiles():
        cause = "--now, --user and a site's files describe a snapshot, and none is named"
        raise InputError("", cause, "Name one, or leave them out to ask the live cluster")
    else:
        at = int(time.time())
        starts = [Start(*row) for row in ask(home, "forecast", requests=requests)]
    if as_json:
        click.echo(json.dumps({"now": at, "jobs": [start._asdict() for start in starts]}))
    else:
        click.echo("\n".join(_lines(starts, at, zone)))


def _of_snapshot(
    file: HistoryFile,
    files: SiteFiles,
    now: str | None,
    requests: tuple[str, ...],
    user: str | None,
) -> tuple[int, list["Start"], tzinfo]:
    from rota_replay.forecast import snapshot
    from rota_replay.forecast.starts import as_new
    from rota_replay.run import site_for
    from rota_replay.window import moment
    from rota_slurm.sbatch import OptionError, parse_request

    history = file.load()
    for notice in history.notices_of_the_record():
        tell(notice)
    site, at = site_for(history, files), moment(history, now, "--now")
    if at is None:
        at = snapshot.last_time(history)
        tell(f"as of {history.format_time(at)}, the snapshot's last time. --now gives another")
    new = []
    for request in dict.fromkeys(requests):
        try:
            spec = parse_request(request, user=user or getpass.getuser(), now=at)
            new.append(as_new(request, snapshot.admitted(history, site, spec, at), spec, at))
        except (OptionError, Refused) as refusal:
            fix = "Give options that sbatch would accept at this site"
            raise InputError(f"--job {request!r}", str(refusal), fix) from None
    made = snapshot.forecast_of(history, site, at, new)
    return at, made.of_new() if new else made.of_pending(), history.timezone


def _lines(starts: list["Start"], now: int, zone: tzinfo | None) -> Iterator[str]:
    from rota_replay.display import duration
    from rota_slurm.columns import aligned
    from rota_slurm.moments import format_moment

    def cells(start: "Start") -> list[str]:
        if start.start is None:
            return [start.id, "", "unknown", "it is held, or waits for what may never come"]
        likely, first, last = (format_moment(time, zone=zone)[:-3] for time in start[1:])
        return [start.id, duration(max(start.start - now, 0)), likely, f"{first} to {last}"]

    if not starts:
        yield "No job is waiting."
        return
    heading = ["JOB", "IN ABOUT", "LIKELY START", "FOUR TIMES IN FIVE"]
    yield from aligned([heading, *map(cells, starts)], right=[1])
