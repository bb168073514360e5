"""`rota export`. Importing this stays cheap, since every `rota` command does."""

from pathlib import Path

import click

from rota_slurm.options import PATH


@click.command()
@click.argument("folder", type=PATH)
@click.option(
    "--since", metavar="TIME", help="A date, or a time such as now-90days. [default: now-30days]"
)
@click.option(
    "--anonymise",
    "--anonymize",
    is_flag=True,
    help="Replace users, accounts, job names, paths and comments, so that it can be shared.",
)
def export(folder: Path, since: str | None, anonymise: bool) -> None:
    """Gather a Slurm cluster's history and settings in FOLDER.

    Run it on a login node, as a user who may see all jobs. It changes nothing. After an
    interruption, the same command goes on from where it was. Every command that takes a history
    then takes FOLDER, with no other option.
    """
    from rota_beside.export.folder import write_export
    from rota_beside.slurm import Slurm
    from rota_slurm.printing import counted, printable

    def tell(text: str) -> None:
        click.echo(f"rota: {printable(text)}", err=True)

    made, jobs = write_export(Slurm(), folder, since, anonymise, tell)
    for gap in made.missing:
        tell(f"not in the export: {gap}")
    click.echo(f"{counted(jobs, 'job')} exported. Next: rota replay {folder}")
