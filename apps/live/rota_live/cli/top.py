"""`rota top`."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from rota.errors import Refused, RotaError
from rota_live.calls.api_client import ask
from rota_live.cli.cluster import home_option
from rota_live.home import Home, release


@click.command()
@home_option
@click.option("--once", is_flag=True, help="Print once, as when not on a terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, once.")
@click.option(
    "--every",
    type=click.IntRange(1, 3600),
    default=2,
    show_default=True,
    metavar="SECONDS",
    help="Between updates.",
)
def top(home: Home, once: bool, as_json: bool, every: int) -> None:
    """Show who holds which GPU and how busy it is, the queue, and use against share."""
    try:
        overview = ask(home, "top")
    except Refused as refusal:
        raise RotaError(release.restart_notice(home) or str(refusal)) from None
    if as_json:
        click.echo(json.dumps(overview, indent=2))
    elif once or not _has_screen():
        click.echo("\n".join(_lines(overview)))
    else:
        from rota_live.top.screen import Top

        screen = Top(overview, partial(ask, home, "top", retry=False), every)
        screen.run(mouse=False)  # so that text can be selected as usual
        sys.exit(screen.return_code)


def _has_screen() -> bool:
    """Textual draws on standard error."""
    return all(map(os.isatty, range(3))) and os.environ.get("TERM", "dumb") != "dumb"


def _lines(overview: dict[str, Any]) -> Iterator[str]:
    from rota_live.top import sections
    from rota_live.top.table import plain

    width = shutil.get_terminal_size((sys.maxsize, 0)).columns
    yield sections.headline(overview)
    yield from map(plain, sections.notes(overview))
    for table in sections.tables(overview).values():
        if table.lines:
            widths = table.widths(width)
            yield ""
            yield from (table.text(line, widths) for line in (table.heading, *table.lines))
