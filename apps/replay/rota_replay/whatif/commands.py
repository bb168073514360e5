"""`rota compare`, `rota sweep` and `rota tune`. Importing this stays cheap."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from rota_replay.options import EXPORT_HELP, anonymise_option, history_options
from rota_slurm.options import PATH, site_options, stacked

_CHANGES_HELP = """\
\b
A change is any KEY=VALUE that --set takes, or one of:
  conf=FILE          another slurm.conf; also accounts=, qos= and usage=
  nodes=+4           more nodes in the default partition; -25% is fewer
  nodes.NAME=+4      the same in the partition NAME
  price=25000        what each of those nodes costs
  load=1.2           a fifth more jobs, copied from the history's own
  limits=exact       each job asks for just the time that it needs
  limits=cut         a job that asks for more than a time limit asks for that
  limits=split       or runs as a chain of jobs; restart=10 costs each 10 minutes
  QOS.long.MaxWall=2-0, Account.physics.GrpTRES=cpu=500, User.ann.MaxJobs=10
                     any key of sacctmgr's

\b
Or it is a line, which takes the keys after it:
  ReservationName=maint StartTime=2025-06-01T08:00 Duration=8:00:00 Nodes=ALL
  NodeName=h[1-4] CPUs=64 Gres=gpu:4 Partitions=gpu Topology=default:s2 Price=250000
  Jobs where Partition=main TimeLimit<=60 set Partition=short QOS=high
"""
_GOALS_HELP = """\
\b
A figure is mean_wait, median_wait, p95_wait, p99_wait, max_wait,
mean_bounded_slowdown, mean_suspended, jobs, cancelled, shut_out, cut_short,
timeouts, requeues, lost_cpu_hours, shared_cpu_hours, unasked, share_gap,
utilization, gpu_utilization, memory_utilization, out_of_service,
mean_gpu_wait, held_cpu_hours, held_gpu_hours or held_gb_hours.
Put account.NAME., user.NAME., partition.NAME. or size.NAME.
before it for one group; the NAME * is each. A figure of the baseline's
plugins will do too. A bound is an amount, or a multiple of the baseline:
  --minimize p95_wait --require 'utilization >= 1x' \\
      --require 'account.*.mean_wait <= 2x' --require 'max_wait <= 3d'
"""


def _common(repeats: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return stacked(
        history_options,
        click.option(
            "--until",
            metavar="TIME",
            help="Leave out the jobs submitted after this time. The others run to their end.",
        ),
        site_options,
        click.option(
            "--repeats",
            type=click.IntRange(1, 1000),
            metavar="N",
            default=repeats,
            show_default=True,
            help="Runs of each configuration, with shifted timers and run times.",
        ),
        click.option(
            "--workers",
            type=click.IntRange(1, 4096),
            metavar="N",
            help="Local processes; by default, one for each core.",
        ),
        click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
        click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    )


_csv = click.option("--csv", type=PATH, metavar="FILE", help="Write the figures as CSV.")
_resume = click.option(
    "--resume",
    type=PATH,
    metavar="FILE",
    help="Keep finished runs in FILE, and reuse those in it. Without it they are kept in "
    "~/.cache/rota until the command has finished.",
)


def _print(result: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(lines))


@click.command("compare", epilog=f"{_CHANGES_HELP}\n{EXPORT_HELP}")
@click.option(
    "--with",
    "texts",
    multiple=True,
    required=True,
    metavar="CHANGES",
    help="Another side: changes with spaces between them, or another slurm.conf. name=TEXT "
    "names it. Repeatable.",
)
@_common(repeats=5)
@_csv
@_resume
@click.option("--report", type=PATH, metavar="FILE.html", help="Write a page with charts.")
@anonymise_option
def compare_command(
    texts: tuple[str, ...],
    repeats: int,
    as_json: bool,
    csv: Path | None,
    resume: Path | None,
    report: Path | None,
    anonymise: bool,
    **common: Any,
) -> None:
    """Show who gains and who loses by a change.

    It replays HISTORY under the site as it is, and under each --with.
    """
    from rota_replay.whatif.comparison import compare
    from rota_replay.whatif.page import comparison_page
    from rota_replay.whatif.runner import StudyRunner
    from rota_replay.whatif.scenario import sides
    from rota_replay.whatif.text import comparison_lines, write_comparison_csv

    with StudyRunner(**common) as runner:
        scenarios = sides(runner.baseline, texts)
        runner.load(scenarios)
        runner.resume(resume, ("compare", runner.site_files, texts))
        table, page = runner.create(csv), runner.create(report)
        runner.start(len(scenarios) * repeats)
        runs = runner.run(scenarios, repeats, charted=bool(page))
        result = compare(scenarios, runs, runner.study.basis) | runner.basis()
        if table:
            write_comparison_csv(result, table)
        if page:
            page.write(comparison_page(runner, scenarios, runs, result, anonymise))
    _print(result, comparison_lines(result), as_json)


@click.command("sweep", epilog=f"{_CHANGES_HELP}\n{EXPORT_HELP}")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=A,B,...",
    help="A change and its values; put | between values that hold commas. Repeatable.",
)
@_common(repeats=3)
@_csv
@_resume
def sweep_command(
    vary: tuple[str, ...],
    repeats: int,
    as_json: bool,
    csv: Path | None,
    resume: Path | None,
    **common: Any,
) -> None:
    """Replay a history under a grid of settings."""
    from rota_replay.whatif.runner import StudyRunner
    from rota_replay.whatif.space import axes, grid, words_of
    from rota_replay.whatif.sweep import sweep, sweep_lines, write_sweep_csv

    with StudyRunner(**common) as runner:
        points = grid(axes(vary))
        scenarios = [runner.baseline, *map(runner.baseline.changed, map(words_of, points))]
        runner.load(scenarios)
        runner.resume(resume, ("sweep", runner.site_files, vary))
        table = runner.create(csv)
        runner.start(len(scenarios) * repeats)
        runs = runner.run(scenarios, repeats)
        result = sweep(scenarios, points, runs, runner.study.basis) | runner.basis()
        if table:
            write_sweep_csv(result, table)
    _print(result, sweep_lines(result), as_json)


@click.command("tune", epilog=f"{_GOALS_HELP}\n{_CHANGES_HELP}\n{EXPORT_HELP}")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=LOW..HIGH",
    help="A change and its range, or its choices as A,B,C. Repeatable.",
)
@click.option("--minimize", metavar="FIGURE", help="The objective; by default, p95_wait.")
@click.option("--maximize", metavar="FIGURE", help="The objective, if more of it is better.")
@click.option(
    "--require", multiple=True, metavar="'FIGURE <= BOUND'", help="What must hold. Repeatable."
)
@click.option(
    "--trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    default=40,
    show_default=True,
    help="Candidates to try.",
)
@click.option(
    "--split",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="FRACTION",
    default=0.6,
    show_default=True,
    help="The fraction of the jobs to search on. The rest test the result.",
)
@_common(repeats=3)
@_resume
def tune_command(
    vary: tuple[str, ...],
    minimize: str | None,
    maximize: str | None,
    require: tuple[str, ...],
    trials: int,
    split: float,
    repeats: int,
    as_json: bool,
    resume: Path | None,
    **common: Any,
) -> None:
    """Search a history for the best settings.

    It searches the first part of HISTORY, and tests its best candidate on the rest.
    """
    from rota_replay.whatif import tune
    from rota_replay.whatif.goals import Objective, Target, with_guards
    from rota_replay.whatif.paste import lines_to_adopt
    from rota_replay.whatif.runner import StudyRunner
    from rota_replay.whatif.space import axes, edges, words_of
    from rota_slurm.conf import config_of
    from rota_slurm.printing import printable

    if minimize and maximize:
        raise click.UsageError("Give --minimize or --maximize, and bound the other with --require.")
    space = axes(vary)
    tune.import_optuna()
    with StudyRunner(**common) as runner:
        baseline = runner.baseline
        runner.load([baseline, *map(baseline.changed, map(words_of, edges(space)))])
        own = baseline in runner.study.with_own_figures
        target = Target.parse(maximize or minimize or "p95_wait", "the objective", own)
        objective = Objective(target, 1 if maximize else -1)
        requirements = with_guards(require, own)
        cut = tune.split_at(runner.study.history, split)
        resume_file = runner.resume(resume, ("tune", runner.site_files, vary, objective, require))
        runs = 1 + (trials + 1) * repeats + 2 * (repeats + tune.MORE_TO_CONFIRM)
        runner.start(runs)
        # A resumed search retraces its steps only with the same batches, whatever its workers.
        batch = resume_file.get("batch") or max(4, -(-runner.workers.size // repeats))
        resume_file.put("batch", batch)
        search = tune.Search(space, objective, requirements, trials, batch, repeats)
        runner.judge_baseline()
        result = tune.tune(baseline, search, cut, runner.run, runner.study.basis) | runner.basis()
        result["lines"] = []
        if result["outcome"] == "confirmed":
            best = baseline.changed(result["best"]["settings"])
            # The baseline's own --set are among the changes, since the result was found with them.
            result["lines"] = lines_to_adopt(best, config_of(runner.study.site_to_adopt(best)))
    _print(result, map(printable, tune.tune_lines(result)), as_json)


COMMANDS = (compare_command, sweep_command, tune_command)
