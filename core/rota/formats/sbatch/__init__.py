"""The one grammar of sbatch, srun and salloc, for replay and for the live commands.

Nothing here does I/O. What Slurm's command would turn down raises `OptionError`.
"""

from rota.formats.getopt import OptionError
from rota.formats.sbatch.parse import ignored_options, parse_request, parse_submission
from rota.formats.sbatch.submission import (
    STDIN,
    FileNeeded,
    HelpRequested,
    Program,
    RunOptions,
    Submission,
    WarningSignal,
    program_of,
)

__all__ = [
    "STDIN",
    "FileNeeded",
    "HelpRequested",
    "OptionError",
    "Program",
    "RunOptions",
    "Submission",
    "WarningSignal",
    "ignored_options",
    "parse_request",
    "parse_submission",
    "program_of",
]
