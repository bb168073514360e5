"""`rota replay`. Importing this stays cheap, since every `rota` command does."""

import json
import sys
import time
from contextlib import closing, nullcontext
from pathlib import Path

import click

from rota_replay.gc_pause import gc_paused
from rota_replay.options import EXPORT_HELP, HistoryFile, anonymise_option, history_options
from rota_replay.result import Result
from rota_slurm.options import PATH, SiteFiles, site_options
from rota_slurm.timing import Timings


@click.command("replay", epilog=EXPORT_HELP)
@history_options
@site_options
@click.option("--until", metavar="TIME", help="Stop after all that is due at this time.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option("--jobs", type=PATH, metavar="FILE", help="Write each job: .jsonl, .csv or .parquet.")
@click.option("--shares", type=PATH, metavar="FILE", help="Write the final shares as JSON.")
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page with charts.")
@anonymise_option
@click.option("--store", metavar="PATH", help="Keep the jobs in a new accounting store.")
@click.option("--why", metavar="JOB", help="Tell what one job waited for.")
@click.option("--decisions", type=PATH, metavar="FILE", help="Log every start as JSON Lines.")
@click.option("--profile", is_flag=True, help="Show the time spent in each hook.")
@gc_paused()
def replay_command(
    history_file: HistoryFile,
    site_files: SiteFiles,
    until: str | None,
    as_json: bool,
    jobs: Path | None,
    shares: Path | None,
    report: Path | None,
    anonymise: bool,
    store: str | None,
    why: str | None,
    decisions: Path | None,
    profile: bool,
) -> None:
    """Replay a history on a virtual clock.

    HISTORY is sacct output, an SWF trace or a workload, plain or compressed, or Parquet.
    """
    from rota_replay import display, outputs, watchers
    from rota_replay.run import Replay, files_read, site_for
    from rota_replay.window import last_moment
    from rota_slurm.printing import printable

    jobs_format = outputs.jobs_format(jobs) if jobs else ""
    history = history_file.load()
    last = last_moment(history, until)
    timings = Timings() if profile else None
    replay = Replay(history, site_for(history, site_files), timings, decisions is not None)
    click.get_current_context().call_on_close(replay.choices.close)
    replay.announce(outputs.notify)
    trace = watchers.JobTrace(replay, why) if why else None
    replay.watchers += [trace] if trace else []

    with outputs.Outputs([*history_file.files, *files_read(site_files, replay.choices)]) as files:
        if store:
            storage = files.enter_context(closing(outputs.open_store(replay.choices, store)))
            files.in_use.add(Path(store))
        jobs_file, shares_file, log, page = map(files.create, (jobs, shares, decisions, report))
        if log:
            replay.watchers.append(watchers.decision_log(replay, log))
        if page:
            from rota_replay.page.recorder import Recorder
            from rota_replay.page.replay import replay_page

            replay.watchers.append(recorder := Recorder(replay))
        began = time.perf_counter()
        with watchers.progress(replay) if sys.stderr.isatty() else nullcontext():
            replay.run(last)
        taken = time.perf_counter() - began
        result = Result(replay)
        if jobs_file:
            outputs.write_jobs(result, jobs_file, jobs_format)
        if shares_file:
            json.dump(result.shares(), shares_file, indent=1)
        if page:
            page.write(replay_page(history_file.path.name, result.summary, recorder, anonymise))
        if store:
            outputs.store_jobs(replay, storage)

    why_lines = [printable(line) for line in trace.lines] if trace else None
    if as_json:
        click.echo(json.dumps(result.summary | ({"why": why_lines} if trace else {}), indent=2))
    elif why_lines is not None:
        click.echo("\n".join(why_lines) or "It is submitted after the replay has ended.")
    else:
        click.echo("\n".join(display.summary_lines(result.summary)))
    if timings is not None:
        click.echo("\n".join(display.profile_lines(timings, taken)), err=True)
