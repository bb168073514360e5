"""A job's command line may hold a password anywhere, so only its scheduling options are kept."""

import re
from functools import lru_cache

from rota_beside.export.pseudonyms import RealNames
from rota_beside.export.secrets import may_be_secret
from rota_replay.readers.sacct.submit_line import (
    IN_DOUBT,
    UNMODELLED,
    split_lines,
    take_added,
    take_comment,
)
from rota_slurm.sbatch import OptionError, parse_request


def reduced(line: str, comment: str, job: str) -> tuple[str, str]:
    """The line with only what a replay reads of it, and the job's comment."""
    line, comment = take_comment(line.strip(), comment, job)
    [(options, delays)] = split_lines([line], [job])
    if not options:
        return "", comment
    options, added = take_added(options)
    program, *words = options.split()
    kept = [word for word in words if word[0] != UNMODELLED and _shapes_request(program, word)]
    unmodelled = [word[1:] for word in words if word[0] == UNMODELLED]
    kept += [f"--{name}=1" for name in unmodelled if name != IN_DOUBT]
    kept += [f"--{name}={value}".removesuffix("=") for name, value in delays.items()]
    kept += [
        f"--{name}={value}"
        for name, value in added.items()
        if value.isprintable() and not may_be_secret(name, value)
    ]
    return " ".join([program, *kept, "script"]), comment


@lru_cache(maxsize=2**14)
def _shapes_request(program: str, option: str) -> bool:
    try:
        asked, plain = (parse_request([program, *o, "script"], user="-") for o in ([option], []))
    except OptionError:  # it needs another option beside it
        return not re.search(r"[/@]", option)
    return asked != plain


def renamed(line: str, names: RealNames) -> str:
    """Of a line that has been `reduced`."""
    [(options, _)] = split_lines([line], [""])
    added = take_added(options)[1]

    def option(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name == "partition":
            value = names.of_list("partition", value)
        elif name in added and not re.fullmatch(r"[\d.]*", value):
            value = names.of("value", value)
        return f" --{name}={value}"

    return re.sub(r" --([\w-]+)=(\S*)", option, line)
