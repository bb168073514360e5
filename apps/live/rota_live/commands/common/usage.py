"""What the listing commands' command lines have in common."""

import asyncio
import json
import pwd
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from rota.formats.getopt import Grammar, Parsed
from rota.formats.hostlist import expand_hostlist
from rota.formats.sbatch import HelpRequested
from rota.formats.sbatch.parse import VERSION_LINE
from rota.formats.sbatch.submission import SLURM_VERSION
from rota.model.cluster import Partition
from rota.model.job import Job
from rota_live.calls.call import Call, Failure
from rota_live.commands.common.columns import write
from rota_live.controller import Controller

MAX_USERS = 1000

_COMMON = {
    "M|clusters|cluster=": "this cluster's name, or all",
    "json": "print JSON",
    "help": "show this help",
    "usage": "",
    "V|version": "show the version",
    # With one cluster and no debugging output, these change nothing.
    **dict.fromkeys(("v|verbose", "local", "federation", "sibling"), ""),
    "yaml": "",
}


class Usage:
    """A command's options: spellings, each with its line of help."""

    def __init__(
        self, options: Mapping[str, str], variables: Mapping[str, str] = {}, operands: str = ""
    ) -> None:
        self._options = {**options, **_COMMON}
        if "h|help" in options:
            del self._options["help"]
        self._variables = {"SLURM_CLUSTERS": "clusters", **variables}
        self._operands = operands
        self._grammar = Grammar(self._options)

    def read(self, call: Call, controller: Controller) -> Parsed:
        """The options, after those that variables stand for."""
        typed = self._grammar.parse(call.args)
        if "help" in typed or "usage" in typed:
            raise HelpRequested(self.help(call.name))
        if "version" in typed:
            raise HelpRequested(VERSION_LINE)
        inherited: list[tuple[str, str | None]] = [
            (name, call.env[variable])
            for variable, name in self._variables.items()
            if variable in call.env and name not in typed
        ]
        if "format" in typed or "Format" in typed:
            if "format" in typed and "Format" in typed:
                raise Failure("-O (--Format) is incompatible with -o (--format)")
            inherited = [pair for pair in inherited if pair[0].lower() != "format"]
        # YAML is a superset of JSON.
        given = [("json" if name == "yaml" else name, value) for name, value in typed.given]
        options = Parsed(inherited + given, typed.operands)
        own = controller.site.cluster.name
        for name in options.items("clusters"):
            if name.lower() not in ("all", own):
                raise Failure(f"No cluster '{name}' known by database. This is {own}")
        return options

    def help(self, program: str) -> str:
        lines = [f"Usage: {program} [OPTION...] {self._operands}".rstrip()]
        for spelling, text in self._options.items():
            names = spelling.rstrip("[=]").split("|")
            short = f"-{names.pop(0)}," if len(names[0]) == 1 else ""
            if text:
                lines.append(f"  {short:3} --{names[0] + '=X' * ('=' in spelling):16} {text}")
        return "\n".join(lines) + "\n"


def no_operands(operands: list[str]) -> None:
    if operands:
        raise Failure(f"Unrecognized option: {operands[0]}")


async def repeat(call: Call, options: Parsed, show: Callable[[], Awaitable[None]]) -> None:
    """Once, or until the client goes away under `--iterate`."""
    pause = options.get("iterate")
    if pause is not None and not (pause.isascii() and pause.isdigit() and 0 < len(pause) < 9):
        raise Failure(f"--iterate={pause}: give a number of seconds")
    await show()
    while pause is not None:
        call.out("\n")
        await call.flush()
        await asyncio.sleep(max(int(pause), 1))
        await show()


def user_names(call: Call, items: list[str]) -> set[str]:
    """Users given by name or by number. One whom this host does not know is named, and kept."""
    if len(items) > MAX_USERS:
        raise Failure(f"at most {MAX_USERS} users can be named")
    names = set()
    for item in dict.fromkeys(items):
        try:
            names.add((pwd.getpwuid(int(item)) if item.isdigit() else pwd.getpwnam(item)).pw_name)
        except (ValueError, KeyError, OverflowError):
            if item != call.caller.user:
                call.err(f"{call.name}: error: Invalid user: {item}\n")
            names.add(item)
    return names


def hosts(text: str) -> list[str]:
    try:
        return expand_hostlist(text)
    except ValueError as error:
        raise Failure(f"Invalid hostlist: {error}") from None


def is_hidden(partition: Partition, call: Call, controller: Controller) -> bool:
    """Whether it takes `--all` for this caller to see a partition."""
    groups = partition.allow_groups
    closed = groups is not None and groups.isdisjoint((call.caller.group, *call.caller.groups))
    return (partition.hidden or closed) and not controller.is_operator(call.caller)


def visible_jobs(jobs: Iterable[Job], call: Call, controller: Controller) -> Iterable[Job]:
    """Without other people's jobs in hidden partitions."""
    partitions = controller.site.cluster.partitions.values()
    hidden = {part.name for part in partitions if is_hidden(part, call, controller)}
    if not hidden:
        return jobs
    return [job for job in jobs if job.partition not in hidden or job.user == call.caller.user]


async def write_json(call: Call, **members: Any) -> None:
    """In the envelope of Slurm's v0.0.38 schema. Each item of a list has a line to itself."""
    major, minor, micro = map(int, SLURM_VERSION.split("."))
    version = {"major": major, "minor": minor, "micro": micro}
    meta = {
        "plugin": {"type": "openapi/v0.0.38", "name": "rota"},
        "Slurm": {"version": version, "release": SLURM_VERSION},
    }

    def pieces() -> Iterable[str]:
        yield f'{{"meta": {json.dumps(meta)},\n"errors": []'
        for name, value in members.items():
            if isinstance(value, dict | str | int):
                yield f',\n"{name}": {json.dumps(value)}'
                continue
            yield f',\n"{name}": ['
            for position, item in enumerate(value):
                yield f"{',' * bool(position)}\n{json.dumps(item)}"
            yield "\n]"
        yield "}\n"

    await write(call, pieces())


def split_ids(text: str) -> list[str]:
    """The job ids in a list such as `7,8_[1,3]`."""
    return re.findall(r"(?:[^,\s\[]|\[[^\[\]]*\]?)+", text)
