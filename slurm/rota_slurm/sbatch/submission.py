"""What a command line says: a request for the scheduler, and how to run it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from rota.api import JobSpec
from rota_slurm.getopt import OptionError
from rota_slurm.sbatch.multi_prog import Programs

Program = Literal["sbatch", "srun", "salloc"]
_PROGRAMS: dict[str, Program] = {program: program for program in get_args(Program)}

STDIN = ""
"""The path under which sbatch asks for a script on its standard input."""

SLURM_VERSION = "26.05.3"
"""The release of Slurm whose commands rota follows. Clients read it from `--version`."""


def program_of(word: str) -> Program | None:
    """What the first word of a recorded command line runs, which may be a path."""
    return _PROGRAMS.get(word.rpartition("/")[2])


class SubmissionError(OptionError):
    """What Slurm leaves to its controller to refuse, so that the command words it differently."""

    def report(self, program: str) -> str:
        failed = (
            "Batch job submission failed" if program == "sbatch" else "Unable to allocate resources"
        )
        return OptionError(f"{failed}: {self.message}", self.detail).report(program)


class FileNeeded(Exception):
    """Parse again with this file among `files`. Read it with the caller's rights."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


class HelpRequested(Exception):
    """For --help, --usage and --version: print the text and exit with 0."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.text = text


@dataclass(frozen=True, slots=True)
class WarningSignal:
    """`--signal`: sent this many seconds before the time limit."""

    number: int
    seconds: int = 60
    batch_only: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    """How to run a job or a step. Paths and patterns are as typed, and None is "not asked for"."""

    script: bytes = b""
    """sbatch's script, also the one made for `--wrap`."""
    command: tuple[str, ...] = ()
    """The script's path or the program, then its arguments. Empty for `--wrap` and stdin."""
    wrap: str | None = None
    output: str | None = None
    error: str | None = None
    input: str | None = None
    open_mode: Literal["append", "truncate"] | None = None
    chdir: str | None = None
    export: str | None = None
    """As typed, which is the value of SLURM_EXPORT_ENV. `environment` applies it."""
    export_file: tuple[tuple[str, str], ...] | None = None
    signal: WarningSignal | None = None
    overcommit: bool = False
    tasks: int | None = None
    """The task count, which the request of an overcommitted job leaves out."""
    task_order: str | None = None
    """`--distribution`, less a plane's size."""
    plane_size: int | None = None
    task_nodes: tuple[str, ...] = ()
    """Each task's node, with `--distribution=arbitrary`."""
    propagate: tuple[str, ...] | None = None
    """The names of the resource limits to pass on."""
    gpu_bind: str | None = None
    by_gpus_per_node: bool = False
    """The GPUs on each node were asked for with `--gpus-per-node`, and not `--gres`."""
    no_gpus: bool = False
    """As with `--gres=none` or `--gpus=0`: a step gets none of its job's."""
    clusters: str | None = None
    test_only: bool = False
    quiet: bool = False
    verbose: bool = False

    # sbatch
    wait: bool = False
    parsable: bool = False
    json: bool = False

    # srun and salloc
    immediate: int | None = None
    """Seconds after which to give up waiting for resources."""

    # srun
    job_id: int | None = None
    """The allocation in which to run a step, from `--jobid` or SLURM_JOB_ID."""
    label: bool = False
    pty: bool = False
    unbuffered: bool = False
    exact: bool = False
    overlap: bool = False
    kill_on_bad_exit: bool | None = None
    wait_after_first_exit: int | None = None
    preserve_env: bool = False
    cpu_bind: str = ""
    mpi: str | None = None
    relative: int | None = None
    task_prolog: str | None = None
    task_epilog: str | None = None
    ignored_signals: tuple[int, ...] = ()
    programs: Programs | None = None
    """With `--multi-prog`, what the file that is the command says."""

    # salloc
    no_shell: bool = False
    kill_command: int | None = None
    """The signal for the command when the allocation is revoked."""

    def environment(self, caller: Mapping[str, str]) -> dict[str, str]:
        """The variables that `--export` passes on. SLURM_* ones always go."""
        items = split_export("ALL" if self.export is None else self.export)
        everything = self.export_file is None and any(item.upper() == "ALL" for item in items)
        passed = {k: v for k, v in caller.items() if everything or k.startswith("SLURM_")}
        passed.update(self.export_file or ())
        for item in items:
            name, equals, value = item.partition("=")
            if equals and name:
                passed[name] = value
            elif name in caller and name.upper() not in ("ALL", "NONE", "NIL"):
                passed[name] = caller[name]
        return passed


def as_typed(given: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    """Each option's last value."""
    return {name: value or "" for name, value in given}


def mail_types(typed: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, typed.get("mail-type", "").upper().split(","))))


def split_export(text: str) -> list[str]:
    """Split at the commas outside quotes. Quotes around a whole item or value are dropped."""
    items: list[list[str]] = [[]]
    quote = ""
    for char in text:
        if char == quote:
            quote = ""
        elif not quote and char in "'\"" and items[-1][-1:] in ([], ["="]):
            quote = char
        elif not quote and char == ",":
            items.append([])
        else:
            items[-1].append(char)
    return ["".join(item) for item in items if item]


@dataclass(frozen=True, slots=True)
class Submission:
    spec: JobSpec
    run: RunOptions
    notices: tuple[str, ...]
    """Lines for standard error, to follow `PROGRAM: `: warnings, and the options ignored."""
    typed: frozenset[str]
    """The long names of the options on the command line or in the script."""
    given: Mapping[str, str]
    """Each option's last value as typed, wherever it came from."""
