"""`rota calibrate`. Importing this stays cheap, since every `rota` command does."""

import json
import sys
from contextlib import closing, nullcontext
from pathlib import Path

import click

from rota.errors import InputError
from rota_replay.gc_pause import gc_paused
from rota_replay.options import HistoryFile, history_options
from rota_slurm.options import PATH, SiteFiles, site_options


@click.command("calibrate")
@history_options
@site_options
@click.option("--out", type=PATH, metavar="FILE", required=True, help="The file to write.")
@click.option(
    "--keep-priorities",
    is_flag=True,
    help="Never order the queue by the recorded priorities, so that priorities can be compared.",
)
@click.option("--json", "as_json", is_flag=True, help="Print what was found as JSON.")
@gc_paused()
def calibrate_command(
    history_file: HistoryFile,
    site_files: SiteFiles,
    out: Path,
    keep_priorities: bool,
    as_json: bool,
) -> None:
    """Work out from a history what the site's files do not say.

    It looks for outages, missing nodes, limits, usage, delays and the queue's order, and keeps what
    brings a replay closer to the recorded waits. Read and correct the file, and give it to other
    commands as --calibration.
    """
    from rota_replay import outputs
    from rota_replay.calibrating import wording
    from rota_replay.calibrating.search import MOST_REPLAYS, Search
    from rota_replay.run import Replay, files_read, site_for
    from rota_slurm.printing import printable

    history = history_file.load()
    if "calibration" in history.given:
        fix = "Leave it out. To see what your corrections gain, give it to rota replay"
        raise InputError("--calibration", "rota calibrate begins from the site's own files", fix)
    plain = Replay(history, site_for(history, site_files))
    inputs = *history_file.files, *files_read(site_files, plain.choices)
    bar = outputs.progress_bar(MOST_REPLAYS, True) if sys.stderr.isatty() else nullcontext(None)
    with closing(plain.choices), outputs.Outputs(inputs) as files, bar as progress:
        plain.announce(outputs.notify)
        file = files.create(out)
        assert file is not None
        findings = Search(history, site_files, progress).run(plain, keep_priorities)
        file.writelines(f"{line}\n" for line in wording.file_lines(findings, history))
    if as_json:
        click.echo(json.dumps(wording.as_json(findings, history), indent=2))
    else:
        click.echo("\n".join(map(printable, wording.report_lines(findings, history, out))))
