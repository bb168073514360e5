"""`rota advise`. Importing this stays cheap, since every `rota` command does."""

import json
import logging
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click

from rota.errors import InputError, RotaError
from rota_slurm.options import PATH, SiteFiles, site_options

_PATIENCE = 120
"""Seconds for any one answer of Slurm's."""


@click.command()
@site_options
@click.option(
    "--apply", is_flag=True, help="Set SiteFactor, so that Slurm's order is the policy's."
)
@click.option("--undo", is_flag=True, help="Take back all that --apply set.")
@click.option("--every", type=click.IntRange(1), metavar="SECONDS", help="Go round until stopped.")
@click.option(
    "--rate", type=click.IntRange(1), default=50, show_default=True, help="Jobs updated a second."
)
@click.option(
    "--state",
    type=PATH,
    metavar="DIR",
    help="For the ledger and the log. [default: ~/.local/state/rota-advice/CLUSTER]",
)
@click.option("--json", "as_json", is_flag=True, help="Print every pending job as JSON.")
def advise(
    site_files: SiteFiles,
    apply: bool,
    undo: bool,
    every: int | None,
    rate: int,
    state: Path | None,
    as_json: bool,
) -> None:
    """Show how a rota policy would order a real Slurm's queue, and give Slurm that order.

    Run it on a login node. The cluster's own slurm.conf, accounts, QOS and usage are read unless
    others are given. Only --apply and --undo change anything, and they take an operator.
    """
    from rota_beside.advise import applying, rounds
    from rota_beside.advise.ledger import Ledger, usual_folder
    from rota_beside.advise.queue import read_queue
    from rota_beside.slurm import Slurm
    from rota_replay.outputs import notify
    from rota_slurm.printing import counted

    if undo and (apply or every):
        raise InputError("--undo", "it does not go with --apply or --every", "Give it alone")
    slurm, writes = Slurm(_PATIENCE), apply or undo
    if writes and not slurm.is_operator():
        raise InputError("", "Slurm lets only an operator set SiteFactor", "Run this as one")
    if not undo:
        applying.require_effect(slurm)
    folder, told = state or usual_folder(slurm.config["ClusterName"]), set[str]()

    def one_round(slurm: Slurm, ledger: Ledger) -> None:
        advice = rounds.advise(slurm, site_files, ledger, applies=apply)
        for notice in advice.notices:
            if notice not in told:
                notify(notice)
        told.clear()
        told.update(advice.notices)
        click.echo(json.dumps({"jobs": advice.jobs()}) if as_json else advice.summary())
        in_full = advice.changes and not as_json and not (every and apply)
        if in_full:
            click.echo("\n".join(["", *advice.table(), ""]))
        if apply:
            # What does not fit in one period is left to the next, which has fresher figures.
            applying.apply(slurm, ledger, advice.changes[: every and every * rate], rate)
        if in_full and apply:
            click.echo(f"They are set, and {folder / 'changes.log'} lists them.")
        elif in_full:
            click.echo("Nothing was changed. --apply sets these, and --undo takes them back.")

    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(folder, writes=writes)))
        if writes:
            _log_to(folder / "changes.log", stack)
        if undo:
            queue = read_queue(slurm)
            if others := sum(bool(ledger.foreign(job)) for job in queue):
                whose = f"which the ledger in {folder} does not have"
                notify(f"the SiteFactor of {counted(others, 'job')} stays, {whose}")
            count = applying.undo(slurm, ledger, queue, rate)
            return click.echo(f"The SiteFactor of {counted(count, 'job')} is 0 again.")
        if not every:
            return one_round(slurm, ledger)
        while True:
            due = time.monotonic() + every
            try:
                slurm = Slurm(_PATIENCE)  # which reads the configuration again
                applying.require_effect(slurm)
                one_round(slurm, ledger)
            except RotaError as error:
                applying.log.error("round left out: %s", error)
                notify(f"{error}. Slurm goes on as it is, until the next round")
            time.sleep(max(due - time.monotonic(), 0))


def _log_to(path: Path, stack: ExitStack) -> None:
    from logging.handlers import RotatingFileHandler

    from rota_beside.advise.applying import log

    handler = RotatingFileHandler(path, maxBytes=50 * 2**20, backupCount=3, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(stack.enter_context(closing(handler)))
    stack.callback(log.removeHandler, handler)
