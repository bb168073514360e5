"""`rota report`. Importing this stays cheap, since every `rota` command does."""

import json
from pathlib import Path

import click

from rota_replay.gc_pause import gc_paused
from rota_replay.options import HistoryFile, anonymise_option, history_options
from rota_slurm.options import PATH, SiteFiles, optional_argument, site_options

_EXAMPLES = """\
\b
  rota report history.txt -f slurm.conf --accounts accounts.cfg --report june.html
  rota report --since 2030-06-01 --until 2030-07-01
"""


@optional_argument("HISTORY")
@click.command("report", epilog=_EXAMPLES)
@history_options
@site_options
@click.option("--until", metavar="TIME", help="End the period here. A date means its midnight.")
@click.option("--json", "as_json", is_flag=True, help="Print all figures as JSON.")
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page with charts.")
@anonymise_option
@gc_paused()
def report_command(
    history_file: HistoryFile,
    site_files: SiteFiles,
    until: str | None,
    as_json: bool,
    report: Path | None,
    anonymise: bool,
) -> None:
    """Show who used what, what was held idle, and what was short.

    It adds up what was recorded, and simulates nothing. HISTORY is sacct output, an SWF trace, or
    a rota cluster's home or accounting store. Without it, the cluster in use is asked.
    """
    from rota_replay.outputs import Outputs, notify
    from rota_replay.report.figures import figures
    from rota_replay.report.ledger import Ledger
    from rota_replay.report.page import report_page
    from rota_replay.report.sections import report_lines
    from rota_replay.report.sources import load

    source = load(history_file, site_files, until)
    with Outputs(source.files) as files:
        page = files.create(report)
        ledger = Ledger(source)
        result = figures(ledger)
        for notice in result["notices"]:
            notify(notice)
        if page:
            page.write(report_page(ledger, result, anonymise))
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(report_lines(ledger, result)))
