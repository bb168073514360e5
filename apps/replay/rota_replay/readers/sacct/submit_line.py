"""What a recorded command line says about a request.

Slurm joins the arguments with spaces and quotes none, and the line lacks the script's #SBATCH
options. Most lines differ only in names and paths, so those are set aside before parsing.
"""

from functools import cache
from typing import Literal

from rota.formats.sbatch import Program
from rota.formats.sbatch.options import options_of

COMPLETE = "--"
"""Ends the options if no script can have added any."""
UNMODELLED = "\0"
"""Comes before the name of an option that steers Slurm's scheduler, and not rota's."""

_PROGRAMS: dict[str, Program] = {"sbatch": "sbatch", "srun": "srun", "salloc": "salloc"}
_CAUSES_OF_DELAY = ("dependency", "array", "begin", "hold")
_IN_COLUMNS_OR_IDLE = (
    *("account", "qos", "reservation", "deadline", "comment", "chdir", "output", "error", "input"),
    *("export", "export-file", "nodefile", "clusters", "wckey", "signal", "parsable", "job-name"),
)
_UNMODELLED = (
    *("cores-per-socket", "sockets-per-node", "ntasks-per-socket", "extra-node-info", "gres-flags"),
    *("core-spec", "thread-spec", "prefer", "spread-job", "mcs-label", "priority", "reboot"),
    *("bb", "bbf"),
)
_REMEMBERED_WORDS = 2**13

_Use = Literal["parse", "delay", "count", "skip"]
_Meaning = tuple[_Use, str, bool]
"""What to do with an option, its long name, and whether its value is the next word."""


class LineSplitter:
    def __init__(self) -> None:
        self._known: dict[str, dict[str, _Meaning]] = {program: {} for program in _PROGRAMS}

    def split(self, line: str, job_name: str) -> tuple[list[str], dict[str, str]]:
        """The program with the options that look-alike jobs share, and those that delay a job."""
        if " " in job_name:
            line = line.replace(job_name, "name", 1)
        line, wrapped, command = line.partition(" --wrap")
        words = iter(line.split())
        first = next(words, "")
        program = _PROGRAMS.get(first) or _PROGRAMS.get(first.rpartition("/")[2])
        if program is None:
            return [], {}
        known = self._known[program]
        options: list[str] = [program]
        delays: dict[str, str] = {}
        for word in words:
            meaning = known.get(word)
            if meaning is None:
                if word[0] != "-":
                    # With --wrap there is no script, so this is the rest of a value with spaces.
                    if wrapped and program == "sbatch":
                        continue
                    break
                if len(known) > _REMEMBERED_WORDS:
                    known.clear()
                typed, attached, _ = word.partition("=") if word[1:2] == "-" else ("", "", "")
                meaning = known.get(typed + attached) or _meaning(program, word)
                known[word if meaning[0] == "parse" else typed + attached or word] = meaning
            use, name, value_follows = meaning
            if use == "parse":
                options.append(word)
                if value_follows:
                    options.append(next(words, ""))
            elif use == "delay":
                attached = word.partition("=")[2] if word[1] == "-" else word[2:]
                delays[name] = next(words, "") if value_follows else attached
            else:
                if use == "count":
                    options.append(UNMODELLED + name)
                if value_follows:
                    next(words, "")
        if wrapped and " --dependency=" in command:
            delays["dependency"] = command.rpartition(" --dependency=")[2].partition(" ")[0]
        if wrapped or program != "sbatch":
            options.append(COMPLETE)
        return options, delays


def _meaning(program: Program, word: str) -> _Meaning:
    if word.startswith("--"):
        typed, attached, _ = word[2:].partition("=")
    else:
        typed, attached = word[1:2], word[2:]
    spellings = _spellings(program)
    if typed in spellings:
        found = {spellings[typed]}
    else:
        found = {meaning for name, meaning in spellings.items() if name.startswith(typed)}
    # What is not known here belongs to a site's SPANK plugin, and asks for no resource.
    use, name, has_value = found.pop() if len(found) == 1 else ("skip", "", False)
    return use, name, has_value and not attached


@cache
def _spellings(program: Program) -> dict[str, _Meaning]:
    spellings: dict[str, _Meaning] = {}
    for name, option in options_of(program).items():
        use: _Use = "parse"
        if name in _CAUSES_OF_DELAY:
            use = "delay"
        elif name in _UNMODELLED and option.support != "yes":
            use = "count"
        elif name in _IN_COLUMNS_OR_IDLE or option.support not in ("yes", "own"):
            use = "skip"
        for spelling in option.spelling.rstrip("[=]").split("|"):
            spellings[spelling] = use, name, option.spelling.endswith("=")
    return spellings
