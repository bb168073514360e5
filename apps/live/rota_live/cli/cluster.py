"""`rota up`, `status`, `down`, `env`, `prepare-home`, `sandbox` and `why`."""

import json
import os
import shlex
import signal
import subprocess
import sys

import click

from rota.errors import InputError, Refused, RotaError
from rota_live import thin
from rota_live.calls.api_client import Unreachable, ask
from rota_live.daemon import control
from rota_live.home import Home, release
from rota_slurm import enforced
from rota_slurm.options import SiteFiles, site_options

home_option = click.option(
    "--home",
    metavar="DIR",
    callback=lambda context, parameter, path: Home.at(path),
    help="The cluster's folder. [default: $ROTA_HOME, ~/.local/state/rota, or /var/lib/rota]",
)


def tell(*notices: str) -> None:
    for notice in notices:
        click.echo(f"rota: {notice}", err=True)


def env_hint(home: Home) -> str:
    named = "" if home == Home.at() else f" --home {shlex.quote(str(home.path))}"
    return f'For sbatch and the rest, run: eval "$(rota env{named})"'


def prepare(home: Home, *, relayed: bool = False) -> None:
    from rota_live.daemon import wrappers

    home.prepare(relayed=relayed)
    tell(*wrappers.install(home))


@click.command()
@home_option
@site_options
@click.option("--foreground", is_flag=True, help="Stay, and log here too: for systemd.")
def up(home: Home, site_files: SiteFiles, foreground: bool) -> None:
    """Start a cluster on this host, or start it again as it was."""
    files = site_files.absolute()
    if not foreground:
        _, notices = control.up(home, files)
        tell(*notices, f"up. {env_hint(home)}")
        return
    from rota_live.daemon import process

    def ready(notices: list[str]) -> None:
        tell(*notices)
        process.tell_systemd()

    process.serve(home, files, ready)


@click.command()
@home_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(home: Home, as_json: bool) -> None:
    """Say whether the controller runs, and what it holds. Exits with 3 if it does not run."""
    restart = release.restart_notice(home)
    try:
        report = ask(home, "status", retry=False)
        report["problems"] += filter(None, [restart])
    except Refused as refusal:
        raise RotaError(restart or str(refusal)) from None
    except Unreachable as problem:
        if isinstance(problem.__cause__, PermissionError):
            raise
        report = {"running": False, "home": str(home.path), "pid": None}
    if as_json:
        click.echo(json.dumps(report, indent=2))
    elif not report["running"]:
        click.echo(f"No controller answers in {home.path}. Start one with `rota up`.")
    else:
        jobs = ", ".join(f"{count} {state.lower()}" for state, count in report["jobs"].items())
        click.echo(f"Running, as process {report['pid']}\nHome   {home.path}")
        click.echo(f"Conf   {report['conf']}\nNodes  {report['nodes']}\nJobs   {jobs or 'none'}")
        for line in enforced.lines(report.get("enforced", ())):
            click.echo(line)
        for problem_text in report["problems"]:
            click.echo(f"Problem: {problem_text}")
    sys.exit(0 if report["running"] else 3)


@click.command()
@home_option
@click.option("--cancel-jobs", is_flag=True, help="Cancel every job first.")
def down(home: Home, cancel_jobs: bool) -> None:
    """Stop the controller. Running jobs carry on, and the queue waits for the next `rota up`."""
    if release.restart_notice(home) and home.path.stat().st_uid == os.geteuid():
        from rota_live.daemon import wrappers

        wrappers.install(home)  # those of 0.1.0 would fail running jobs until the next start
    if cancel_jobs:
        ask(home, "shut_down", retry=False, kill_jobs=True)
    if not control.down(home) and not cancel_jobs:
        tell(f"no controller was running in {home.path}")


@click.command()
@home_option
def env(home: Home) -> None:
    """Print what puts sbatch and the rest on PATH, for `eval "$(rota env)"`."""
    if not os.path.isdir(home.bin):
        raise InputError(str(home.path), "there is no cluster here", "Start one with `rota up`")
    click.echo(f'export PATH={shlex.quote(str(home.bin))}:"$PATH"')
    click.echo(f"export ROTA_HOME={shlex.quote(str(home.path))}")


@click.command("prepare-home")
@home_option
@click.option("--relayed", is_flag=True, help="For a host whose controller is elsewhere.")
def prepare_home(home: Home, relayed: bool) -> None:
    """Make a home with sbatch and the rest, and start nothing: for dispatch plugins."""
    prepare(home, relayed=relayed)


@click.command(context_settings={"allow_interspersed_args": False})
@site_options
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def sandbox(site_files: SiteFiles, command: tuple[str, ...]) -> None:
    """Run COMMAND with a throwaway cluster, and exit with its status."""
    with control.sandbox(site_files) as (home, notices):
        tell(*(notice for notice in notices if str(home.path) not in notice))
        try:
            child = subprocess.Popen(command, env=home.environment(os.environ))
        except OSError as error:
            tell(f"cannot run {command[0]}: {error.strerror}")
            sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
        # The terminal sends the command its own SIGINT, and the command decides what that means.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda sent, frame: child.send_signal(sent))
        code = child.wait()
    sys.exit(code if code >= 0 else 128 - code)


@click.command()
@home_option
@click.argument("job")
def why(home: Home, job: str) -> None:
    """Explain why a job waits, or how it ended, and what to do about it."""
    tell(*filter(None, [release.restart_notice(home)]))
    sys.exit(thin.run("why", [os.fsencode(job)], str(home.socket)))


COMMANDS = (up, status, down, env, prepare_home, sandbox, why)
