"""Slurm's commands: sbatch, squeue, sacct and the rest."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rota.api import hookimpl

if TYPE_CHECKING:
    from rota_live.view import Command


@hookimpl
def rota_slurm_commands() -> Mapping[str, "Command"]:
    # Not above, since every start of rota loads this module. Not later, since pip may replace
    # rota's files under a running controller.
    from rota_commands import (
        sacct,
        sacctmgr,
        salloc,
        sbatch,
        scancel,
        scontrol,
        sdiag,
        seff,
        sinfo,
        sprio,
        squeue,
        sreport,
        srun,
        sshare,
        sstat,
    )

    modules = (sacct, sacctmgr, salloc, sbatch, scancel, scontrol, sdiag, sinfo, sprio, squeue)
    more = (seff, sreport, srun, sshare, sstat)
    return {each.__name__.rpartition(".")[2]: each.run for each in (*modules, *more)}
