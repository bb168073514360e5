"""What a recorded command line says about a request.

Slurm joins the arguments with spaces and quotes none, and the line lacks the script's #SBATCH
options. Most lines differ only in names and paths, so those are set aside before parsing.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Literal

from rota.formats.getopt import Spelling
from rota.formats.sbatch import Program, program_of
from rota.formats.sbatch.options import options_of

COMPLETE = "--"
"""Ends the options if no script can have added any."""
UNMODELLED = "\0"
"""Comes before the name of an option that steers Slurm's scheduler, and not rota's."""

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
# What is often unique to a job, and says nothing about its request. \0 ends a line.
_NAME_OR_PATH = re.compile(
    r" -(?:[JoeD] ?+|-(?:job-name|output|error|chdir|comment|export)[= ])[^-\s\0][^\s\0]*+"
)
_WRAPPED_COMMAND = re.compile(r" --wrap(?![^\0]* --(?:dependency=|exclusive))[^\0]*+")
_AHEAD_OF_THE_SCRIPT = re.compile(
    r"""\s*+ \S*+                                    # the program
        (?: \s++ -(?:\w|-[\w-]++) \s++ [^-\s]\S*+    # an option, and what may be its value
          | \s++ -\S*+                               # or any other option
        )*+""",
    re.X,
)

_Use = Literal["parse", "delay", "count", "skip"]
_Meaning = tuple[_Use, str, bool]
"""What to do with an option, its long name, and whether it takes a value."""
Split = tuple[str, Mapping[str, str]]
"""The program with the options that look-alike jobs share, and the options that delay a job."""


def split_lines(lines: list[str], job_names: list[str]) -> list[Split]:
    """`split_line` of each. Without what is unique to them, most lines have been seen before."""
    pairs = zip(map(str.strip, lines), job_names, strict=True)
    text = "\0".join([line.replace(job, "name", 1) if " " in job else line for line, job in pairs])
    text = _NAME_OR_PATH.sub("", _WRAPPED_COMMAND.sub(" --wrap", text))
    ahead = _AHEAD_OF_THE_SCRIPT.match
    return [
        split_line(line if " --wrap" in line or not (found := ahead(line)) else found[0])
        for line in text.split("\0")
    ]


@lru_cache(maxsize=2**14)
def split_line(line: str) -> Split:
    line, wrapped, command = line.partition(" --wrap")
    words = iter(line.split())
    program = program_of(next(words, ""))
    if program is None:
        return "", {}
    options: list[str] = [program]
    delays: dict[str, str] = {}
    for word in words:
        if word[0] != "-":
            # With --wrap there is no script, so this is the rest of a value with spaces.
            if wrapped and program == "sbatch":
                continue
            break
        if word.startswith("--"):
            typed, attached, value = word[2:].partition("=")
        else:
            typed, attached, value = word[1:2], word[2:], word[2:]
        use, name, has_value = _meaning(program, typed)
        following = [next(words, "")] if has_value and not attached else []
        if use == "parse":
            options += [word, *following]
        elif use == "count":
            options.append(UNMODELLED + name)
        elif use == "delay":
            delays[name] = following[0] if following else value
    if wrapped and " --dependency=" in command:
        delays["dependency"] = command.rpartition(" --dependency=")[2].partition(" ")[0]
    if "%" not in delays.get("array", "%"):
        del delays["array"]
    # After --wrap, an --exclusive may be sbatch's or the command's. The columns then decide.
    if (wrapped or program != "sbatch") and " --exclusive" not in command:
        options.append(COMPLETE)
    return " ".join(options), delays


@lru_cache(maxsize=2**10)
def _meaning(program: Program, typed: str) -> _Meaning:
    spellings = _spellings(program)
    if typed in spellings:
        found = {spellings[typed]}
    else:
        found = {meaning for name, meaning in spellings.items() if name.startswith(typed)}
    # What is not known here belongs to a site's SPANK plugin, and asks for no resource.
    return found.pop() if len(found) == 1 else ("skip", "", False)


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
        spelling = Spelling.of(option.spelling)
        spellings |= dict.fromkeys(spelling.names, (use, name, spelling.value == "required"))
    return spellings
