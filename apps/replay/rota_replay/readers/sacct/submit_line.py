"""What a recorded command line says about a request.

Slurm joins the arguments with spaces and quotes none, and the line lacks the script's #SBATCH
options. Most lines differ only in names and paths, so those are set aside before parsing.
"""

from functools import cache, lru_cache
from typing import NamedTuple

from rota.formats.sbatch import Program
from rota.formats.sbatch.options import options_of

_PROGRAMS: dict[str, Program] = {"sbatch": "sbatch", "srun": "srun", "salloc": "salloc"}
_APART = ("dependency", "array", "begin", "hold", "wrap", "job-name")
_IN_COLUMNS_OR_IDLE = frozenset(
    (
        *("account", "qos", "reservation", "deadline", "comment", "chdir", "output", "error"),
        *("input", "export", "export-file", "nodefile", "clusters", "wckey", "signal", "parsable"),
    )
)


class Line(NamedTuple):
    options: tuple[str, ...]
    """The program, and the options that look-alike jobs have in common."""
    apart: dict[str, str]
    """The values of the others that matter, by long name."""


def split_line(line: str, job_name: str) -> Line | None:
    if " " in job_name:
        line = line.replace(job_name, "name", 1)
    words = iter(line.split())
    program = _PROGRAMS.get(next(words, "").rpartition("/")[2])
    if program is None:
        return None
    options: list[str] = [program]
    apart: dict[str, str] = {}
    for word in words:
        if word[0] != "-":
            # With --wrap there is no script, so this is the rest of a value with spaces.
            if program == "sbatch" and ("wrap" in apart or " --wrap" in line):
                continue
            break
        name, value, kept = _option(program, word)
        if "wrap" in apart and not (name == "dependency" and word[1] == "-"):
            continue
        if value is None:
            value = next(words, "")
            word = f"--{name}={value}"
        if kept:
            options.append(word)
        elif name in _APART:
            apart[name] = value
    return Line(tuple(options), apart)


@lru_cache(maxsize=2**12)
def _option(program: Program, word: str) -> tuple[str, str | None, bool]:
    """Its long name, its value or None if that is the next word, and whether to parse it."""
    if word.startswith("--"):
        typed, attached, value = word[2:].partition("=")
    else:
        typed, attached, value = word[1:2], word[2:], word[2:]
    name, needs_value, kept = _meaning(program, typed)
    return name, None if needs_value and not attached else value, kept


@lru_cache(maxsize=2**10)
def _meaning(program: Program, typed: str) -> tuple[str, bool, bool]:
    known = _spellings(program)
    if typed in known:
        return known[typed]
    longer = {meaning for name, meaning in known.items() if typed[1:] and name.startswith(typed)}
    # What no version here knows belongs to a site's SPANK plugin, and asks for no resource.
    return longer.pop() if len(longer) == 1 else ("", False, False)


@cache
def _spellings(program: Program) -> dict[str, tuple[str, bool, bool]]:
    return {
        spelling: (
            option.name,
            option.spelling.endswith("="),
            option.support in ("yes", "own")
            and option.name not in _APART
            and option.name not in _IN_COLUMNS_OR_IDLE,
        )
        for option in options_of(program).values()
        for spelling in option.spelling.rstrip("[=]").split("|")
    }
