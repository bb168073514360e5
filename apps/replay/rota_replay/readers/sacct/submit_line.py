"""What a recorded command line says about a request.

Slurm joins the arguments with spaces and quotes none, and the line lacks the script's #SBATCH
options. Most lines differ only in names and paths, so those are set aside before parsing.
"""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Literal

from rota.runtime import MAX_EXTRA, OPTION_NAME
from rota_replay.added_options import APART, COMMAND
from rota_slurm.getopt import Spelling
from rota_slurm.sbatch import Program, program_of
from rota_slurm.sbatch.options import options_of

UNMODELLED = "\0"
"""Comes before the name of an option that steers Slurm's scheduler, and not rota's."""
IN_DOUBT = "\1"
"""A made-up option that marks a line whose later options may be Slurm's or the script's."""
_ADDED = "\2"
"""Comes before `NAME=VALUE` of a long option that sbatch lacks, which may be a plugin's."""

_CAUSES_OF_DELAY = ("dependency", "array", "begin", "hold")
_IN_COLUMNS_OR_IRRELEVANT = (
    *("account", "qos", "reservation", "comment", "chdir", "output", "error", "input"),
    *("export", "export-file", "clusters", "wckey", "signal", "parsable", "job-name"),
    *("mail-type", "mail-user"),
)
_UNMODELLED = (
    *("cores-per-socket", "sockets-per-node", "ntasks-per-socket", "extra-node-info", "gres-flags"),
    *("core-spec", "thread-spec", "prefer", "spread-job", "mcs-label", "priority", "reboot"),
    *("bb", "bbf"),
)
_NOT_KEPT = ("deadline", "nodefile")
"""These refer to the time and the files of the submission."""
# What is often unique to a job, and says nothing about its request. \0 ends a line.
_NAME_OR_PATH = re.compile(
    r" -(?:[JoeD] ?+|-(?:job-name|output|error|chdir|export)[= ])[^-\s\0][^\s\0]*+"
)
# Nothing shows where a wrapped command ends, but these options are far likelier sbatch's than its.
_SBATCH_OWN = r" (--(?:dependency|array|nice|time-min)=[^\s\0]++)"
_WRAPPED_COMMAND = re.compile(rf" --wrap(?![^\0]*{_SBATCH_OWN})[^\0]*+")
_AHEAD_OF_THE_SCRIPT = re.compile(
    r"""\s*+ \S*+                                          # the program
        (?: \s++ -(?:[A-Za-z]++|-[\w-]++) \s++ [^-\s]\S*+  # an option, and what may be its value
          | \s++ -\S*+                                     # or any other option
        )*+""",
    re.X,
)
_NO_COMMAND = re.compile(r"[\d.]+[A-Za-z]?|[^/]*[=:,].*")
_COMMENT = re.compile(r" --comm(?:e|en|ent)?[= ]")
# An option, its value, and further words, after which come more options.
_SPACED = re.compile(
    r" (--[\w-]++[= ]|-[A-Za-z] ?+)([^-\s]\S*+)((?: ++(?:[^-\s]\S*+|-(?= )))++)(?= +-)"
)
_LOG = re.compile(r".*(?:\.(?:out|err|log|txt)|%[jJAa]\S*)")
_ONE_WORD = ("account", "qos", "reservation", "clusters", "signal", "mail-type", "mpi", "comment")
"""No space is in their values, except a comment's, which `take_comment` deals with."""

_Use = Literal["parse", "delay", "count", "skip", "keep"]
_Meaning = tuple[_Use, str, str]
"""What to do with an option, its long name, and whether it takes a value, as in `Spelling`."""
_UNKNOWN: _Meaning = ("skip", "unknown", "optional")
"""Of a site's SPANK plugin, or of a later Slurm. The columns have any resources it asks for."""
_NO_EFFECT: _Meaning = ("skip", "", "optional")
Split = tuple[str, Mapping[str, str]]
"""The program with the options that many jobs share, and the options that delay a job."""


def split_lines(lines: list[str], job_names: list[str]) -> list[Split]:
    """`split_line` of each. Without what is unique to them, most lines have been seen before."""
    pairs = zip(map(str.strip, lines), job_names, strict=True)
    text = "\0".join([join_spaced_values(line, job) for line, job in pairs])
    text = _NAME_OR_PATH.sub("", _WRAPPED_COMMAND.sub(" --wrap", text))
    ahead = _AHEAD_OF_THE_SCRIPT.match
    return [
        split_line(line)
        if " --wrap" in line or not (found := ahead(line)) or found.end() == len(line)
        else split_line(found[0] + " script")
        for line in text.split("\0")
    ]


def join_spaced_values(line: str, job: str) -> str:
    """The line without the spaces inside values, which would pass for the start of the script."""
    if " " in job:
        line = line.replace(job, "name", 1)
    if not _SPACED.search(line) or not (program := program_of(line.split()[0])):
        return line
    if program == "sbatch" and " --wrap" in line:  # it has no script to mistake a word for
        return line
    return _SPACED.sub(lambda found: _joined_value(found, program, job), line)


def _joined_value(found: re.Match[str], program: Program, job: str) -> str:
    option, value, more = found[1], found[2], found[3].split()
    use, name, takes = meaning = _meaning(program, option.strip("-= "))
    if meaning is _UNKNOWN:
        is_text = not COMMAND.fullmatch(value)
    elif name == "job-name":
        is_text = not job
    else:
        is_text = takes == "required" and (use in ("skip", "count") or name == "constraint")
    is_log = name in ("output", "error", "input")
    if (
        not is_text
        or name in _ONE_WORD
        or (is_log and _LOG.fullmatch(value) and not _LOG.fullmatch(more[-1]))
        or any(COMMAND.fullmatch(word) or word.rpartition("/")[2] == job for word in more)
    ):
        return found[0]
    rest = found.string[found.end() : found.end() + 1024].split()
    known = [w for w in rest if w[0] == "-" and _is_known(program, w)]
    # A program's own options are often letters that srun has too.
    slurms = known[:1] == rest[:1] and (program == "sbatch" or rest[0].startswith("--"))
    script = any(COMMAND.fullmatch(word) or word.rpartition("/")[2] == job for word in rest)
    if (is_log and _LOG.fullmatch(more[-1]) and (len(more) == 1 or not _LOG.fullmatch(value))) or (
        slurms and script
    ):
        return f" {option}{value}{''.join(more)}"
    return f" --{IN_DOUBT}{found[0]}" if known else found[0]


def _is_known(program: Program, word: str) -> bool:
    return (word[2:].partition("=")[0] if word[1:2] == "-" else word[1:2]) in _spellings(program)


def take_comment(line: str, recorded: str, job: str) -> tuple[str, str]:
    """The line without its `--comment`, and the comment. `recorded` is the Comment column."""
    found = _COMMENT.search(line)
    if found is None:
        return line, recorded
    before, rest = line[: found.start()], line[found.end() :]
    # Among a script's arguments the option is not Slurm's.
    if " --wrap" in before:
        if not (found[0] == " --comment=" and program_of(line.split()[0]) == "sbatch"):
            return line, recorded
    else:
        ahead = _COMMENT.split(join_spaced_values(line, job), 1)[0]
        if "hold" not in split_line(f"{ahead} --hold script")[1]:
            return line, recorded
    if recorded and f"{rest} ".startswith(f"{recorded} "):
        return before + rest[len(recorded) :], recorded
    # Its words end at the next option or at the script. If neither shows, it has just one.
    words = rest.split(" ")
    ends = (n for n, word in enumerate(words) if n and (word[:1] == "-" or COMMAND.fullmatch(word)))
    end = next(ends, 1)
    return " ".join([before, *words[end:]]), recorded or " ".join(words[:end])


@lru_cache(maxsize=2**14)
def split_line(line: str) -> Split:
    line, wrapped, command = line.partition(" --wrap")
    first, *words = line.split() or [""]
    program = program_of(first)
    if program is None:
        return "", {}
    options: list[str] = [program]
    delays: dict[str, str] = {}
    no_script = bool(wrapped) and program == "sbatch"
    words += re.findall(_SBATCH_OWN, command) if no_script else ()
    for (use, name, _), value in _options(program, words, no_script):
        if use == "parse":
            options.append(f"--{name}={value}" if value else f"--{name}")
        elif use == "count":
            options.append(UNMODELLED + name)
        elif use == "keep":
            options.append(f"{_ADDED}{name}={value}")
        elif use == "delay":
            delays[name] = value
    if "%" not in delays.get("array", "%"):
        del delays["array"]
    return " ".join(options), delays


def take_added(options: str) -> tuple[str, dict[str, str]]:
    """What `split_line` keeps, less the options that sbatch lacks, and those as for `extra`."""
    if _ADDED not in options:
        return options, {}
    words = options.split()
    pairs = [word[1:].partition("=") for word in words if word[0] == _ADDED][:MAX_EXTRA]
    extra = {name: value for name, _, value in pairs if len(value) <= 1024}
    return " ".join(word for word in words if word[0] != _ADDED), extra


def _options(program: Program, words: list[str], wrapped: bool) -> list[tuple[_Meaning, str]]:
    """The options ahead of the script, each with its value."""
    found: list[tuple[_Meaning, str]] = []
    sure, meaning = None, None
    left = words[::-1]
    while left:
        word = left.pop()
        if word[0] != "-":
            if meaning is _UNKNOWN and found[-1][1] == APART and not COMMAND.fullmatch(word):
                found[-1] = found[-1][0], APART + word
            if wrapped:
                continue  # there is no script, so this is the rest of a value with spaces
            if meaning is not _UNKNOWN or COMMAND.fullmatch(word):
                return found
            sure, meaning = sure if _NO_COMMAND.fullmatch(word) else len(found), None
            continue
        if word.startswith("--"):
            typed, attached, value = word[2:].partition("=")
        else:
            typed, attached, value = word[1:2], word[2:], word[2:]
        meaning = _meaning(program, typed) if typed else _NO_EFFECT
        if meaning[2] == "none" and attached and not word.startswith("--"):
            left.append(f"-{value}")  # as in -vN2
            value = ""
        elif meaning[2] == "required" and not attached and left:
            value = left.pop()
        if meaning is _UNKNOWN and OPTION_NAME.fullmatch(typed):
            found.append((("keep", typed, "optional"), value if attached else APART))
        else:
            found.append((meaning, value))
        meaning = None if attached else meaning
    # No script came, so what was last taken for the value of an unknown option was the script.
    return found if program == "salloc" else found[:sure]


@lru_cache(maxsize=2**10)
def _meaning(program: Program, typed: str) -> _Meaning:
    spellings = _spellings(program)
    if typed in spellings:
        found = {spellings[typed]}
    else:
        found = {meaning for name, meaning in spellings.items() if name.startswith(typed)}
    return found.pop() if len(found) == 1 else _UNKNOWN


@cache
def _spellings(program: Program) -> dict[str, _Meaning]:
    spellings: dict[str, _Meaning] = {IN_DOUBT: ("count", IN_DOUBT, "none")}
    for name, option in options_of(program).items():
        use: _Use = "parse"
        if name in _CAUSES_OF_DELAY:
            use = "delay"
        elif name in _NOT_KEPT or (name in _UNMODELLED and option.support != "yes"):
            use = "count"
        elif name in _IN_COLUMNS_OR_IRRELEVANT or option.support not in ("yes", "own"):
            use = "skip"
        spelling = Spelling.of(option.spelling)
        spellings |= dict.fromkeys(spelling.names, (use, name, spelling.value))
    return spellings
