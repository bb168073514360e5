"""`rota replay`. Importing this stays cheap, since every `rota` command does."""

import json
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TextIO

import click

from rota.errors import InputError
from rota.options import SiteFiles, site_options
from rota_replay.collector import no_collection
from rota_replay.options import EXPORT_HELP, HistoryFile, history_options

_PATH = click.Path(path_type=Path, readable=False)


@click.command("replay", epilog=EXPORT_HELP)
@history_options
@site_options
@click.option("--until", metavar="TIME", help="Stop after all that is due at this time.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option(
    "--jobs", type=_PATH, metavar="FILE", help="Write each job to FILE.jsonl or FILE.csv."
)
@click.option("--shares", type=_PATH, metavar="FILE", help="Write the final shares as JSON.")
@click.option("--report", type=_PATH, metavar="FILE.html", help="Write a page with charts.")
@click.option("--store", metavar="PATH", help="Keep the jobs in a new accounting store.")
@click.option("--why", metavar="JOB", help="Tell what one job waited for.")
@click.option("--decisions", type=_PATH, metavar="FILE", help="Log every start as JSON Lines.")
@click.option("--profile", is_flag=True, help="Show the time spent in each hook.")
@no_collection(for_good=True)
def replay_command(
    history_file: HistoryFile,
    site_files: SiteFiles,
    until: str | None,
    as_json: bool,
    jobs: Path | None,
    shares: Path | None,
    report: Path | None,
    store: str | None,
    why: str | None,
    decisions: Path | None,
    profile: bool,
) -> None:
    """Replay HISTORY, an SWF trace, sacct output or a workload, on a virtual clock."""
    from rota.assembly import Timings
    from rota.audit import site_notices
    from rota.formats.text import printable
    from rota_replay import display, outputs, watchers
    from rota_replay.run import Replay, files_read, inferred_notice, site_for
    from rota_replay.window import moment

    history = history_file.load()
    last = moment(history, until, "--until")
    site = site_for(history, site_files)
    timings = Timings() if profile else None
    replay = Replay(history, site, timings=timings, log_decisions=decisions is not None)
    notices = [*history.notices, *site_notices(site, replay.choices)]
    if history.from_accounting and not site_files.conf:
        notices.append(inferred_notice(site))
    for notice in notices:
        click.echo(f"rota: {printable(notice)}", err=True)
    story = watchers.Story(replay, why, history.format_time) if why else None
    replay.watchers += [story] if story else []

    with ExitStack() as files:
        inputs = [history_file.path, *files_read(site_files, replay.choices)]
        written = [Path(store)] if store else []

        def create(path: Path) -> TextIO:
            for others, role in ((inputs, "inputs"), (written, "other outputs")):
                if path.is_file() and any(p.exists() and path.samefile(p) for p in others):
                    raise InputError(str(path), f"it is one of the {role}", "Write to another file")
            written.append(path)
            return files.enter_context(path.open("w", encoding="utf-8", newline=""))

        # All are opened first, so that a wrong path does not waste a long replay.
        jobs_format = outputs.jobs_format(jobs) if jobs else ""
        storage = store and files.enter_context(closing(outputs.open_store(replay.choices, store)))
        jobs_file, shares_file, log = (path and create(path) for path in (jobs, shares, decisions))
        replay.watchers += [watchers.decision_log(replay, log)] if log else []
        page = report and create(report)
        if page:
            from rota_replay.report.page import replay_page
            from rota_replay.report.recorder import Recorder

            replay.watchers.append(recorder := Recorder(replay))
        began = time.perf_counter()
        with ExitStack() as bar:
            if sys.stderr.isatty():
                bar.enter_context(watchers.progress_bar(replay))
            result = replay.run(last)
        taken = time.perf_counter() - began
        if jobs_file:
            outputs.write_jobs(result.jobs(), jobs_file, jobs_format)
        if shares_file:
            json.dump(result.shares(), shares_file, indent=1)
        if page:
            page.write(replay_page(history_file.path.name, result, recorder, notices))
        if storage:
            outputs.store_jobs(result, storage)

    told = [printable(line) for line in story.lines] if story else None
    if as_json:
        click.echo(json.dumps(result.summary | ({"why": told} if story else {}), indent=2))
    elif told is not None:
        click.echo("\n".join(told))
    else:
        # A trace on a plain pool makes no claim to match the scheduler that it came from.
        comparable = history.from_accounting or site_files.conf
        shown = result.summary | ({} if comparable else {"trust": None})
        click.echo("\n".join(display.summary_lines(shown)))
    if timings is not None:
        click.echo("\n".join(display.profile_lines(timings, taken)), err=True)
