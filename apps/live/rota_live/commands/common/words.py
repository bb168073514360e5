"""The keyword language of sacctmgr and sreport: any letter case, and words cut short."""

import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from rota.errors import RotaError
from rota.formats.getopt import Parsed
from rota_live.calls.call import Call, Failure, printable
from rota_live.commands.common.table import Field, Table
from rota_live.commands.common.usage import write_json

R = TypeVar("R")


class NothingToDo(RotaError):
    """Slurm says so on standard output, and exits with 1."""


def keyword(word: str, known: Iterable[str], shortest: int = 1) -> str | None:
    """The first of `known` that a word spells, or else that it begins."""
    word, known = word.lower(), list(known)
    if word in known:
        return word
    return next((name for name in known if len(word) >= shortest and name.startswith(word)), None)


def values_of(text: str) -> list[str]:
    return [value for item in text.split(",") if (value := item.strip().strip("'\""))]


def refusal(message: str) -> Failure:
    return Failure("\n".join(map(printable, message.split("\n"))), bare=True)


async def print_table(
    call: Call, options: Parsed, name: str, fields: list[Field[R]], rows: Iterable[R]
) -> None:
    """As text, or under `--json` as a list of objects with a member for each column."""
    if "json" in options:
        members: Mapping[str, Any] = {
            name: ({field.names[0]: field.read(row) for field in fields} for row in rows)
        }
        return await write_json(call, **members)
    table = Table(fields, options)
    call.out(table.header())
    await table.write(call, rows)


async def obey(
    call: Call, options: Parsed, carry_out: Callable[[list[str]], Awaitable[None]]
) -> int:
    """The command on the command line or, if there is none, each line of standard input."""
    if options.operands:
        try:
            await carry_out(options.operands)
        except NothingToDo as nothing:
            call.out(f" {nothing}\n")
            return 1
        return 0
    status = 0
    while True:
        call.out(f"{call.name}: " * (0 in call.terminals))
        line = await call.read_line()
        if not line or line.strip().lower() in ("exit", "quit"):
            return status
        try:
            if words := _split(line):
                await carry_out(words)
        except RotaError as error:
            call.err(f"{error}\n")
            status = 1


def _split(line: str) -> list[str]:
    if len(line) > 65536:
        raise refusal("a command may have 65536 characters")
    try:
        return shlex.split(line, comments=True)
    except ValueError as error:
        raise refusal(f"{error}: {line.strip()}") from None
