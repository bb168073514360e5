"""`sacctmgr dump` and `load`. The client reads and writes the file, with the caller's rights."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from tempfile import NamedTemporaryFile

from rota.errors import InputError
from rota.formats.accounts import format_dump, parse_dump
from rota.formats.accounts.dump import DUMP_LINE
from rota.formats.text import read_lines
from rota.model.accounts import Accounts
from rota_live.calls.call import Call, FileProblem, encode, printable
from rota_live.commands.common.words import keyword, refusal
from rota_live.commands.sacctmgr.edit import Edit, key_of
from rota_live.controller import Controller

_NAME = re.compile(r"['\"\u2018\u201c]?([^:'\"\u2019\u201d#]*)")


def _options(words: list[str], bare: str, own: str) -> dict[str, str]:
    given = {}
    for word in words:
        key, equals, value = word.partition("=")
        name = keyword(key, ("file", "cluster")) if equals else bare
        if word.lower() == "clean" and bare == "file":
            name = "clean"
        if name is None or name in given:
            raise refusal(f" Unknown option: {word}")
        given[name] = value if equals else word
    if given.get("cluster", own).lower() != own.lower():
        raise refusal(f" Cluster {given['cluster']} doesn't exist. This is {own}.")
    return given


async def dump(call: Call, controller: Controller, words: list[str]) -> None:
    name = controller.site.cluster.name
    path = _options(words, "cluster", name).get("file") or f"{name}.cfg"
    text = await asyncio.to_thread(format_dump, controller.site.accounts, name)
    try:
        await call.write_file(path, encode(text))
    except FileProblem as problem:
        raise refusal(f" Can't open file {path}: {problem}") from None
    call.err(f"sacctmgr: wrote {printable(path)}\n")


async def load(call: Call, controller: Controller, words: list[str]) -> Callable[[Edit], None]:
    """Read a dump, and return the change that it asks for."""
    given = _options(words, "file", controller.site.cluster.name)
    if not (path := given.get("file")):
        raise refusal(" No filename given, specify one with file=''")
    try:
        data = await call.read_file(path)
    except FileProblem as problem:
        raise refusal(f' Unable to read "{path}": {problem}') from None
    notices: list[str] = []
    known = Accounts() if "clean" in given else controller.site.accounts
    loaded, borrowed = await asyncio.to_thread(_parse, data, printable(path), known, notices)
    call.err("".join(f"sacctmgr: {printable(notice)}\n" for notice in notices))
    return partial(_merge, loaded, borrowed, "clean" in given)


def _parse(
    data: bytes, path: str, known: Accounts, notices: list[str]
) -> tuple[Accounts, set[str]]:
    """The file's tree, and the accounts in it that are only borrowed from the cluster's own."""
    with NamedTemporaryFile() as copy:
        copy.write(data)
        copy.flush()
        try:
            lines = list(read_lines(copy.name))
        except InputError as error:
            raise InputError(error.place.replace(copy.name, path), error.cause, error.fix) from None
    heads = [head for line in lines if (head := DUMP_LINE.match(line))]
    if not heads and not any(line.strip() for line in lines if "#" not in line):
        raise InputError(path, "there are no associations in it", "Check that it is the right file")
    kinds = {head[1].lower() for head in heads}
    names = (_NAME.match(h.string, h.end()) for h in heads if h[1].lower() == "account")
    defined = {name[1].strip().lower() for name in names if name}
    # A file may add to accounts that it does not repeat.
    others = [e for e in known.associations[1:] if not e.user and e.account.lower() not in defined]
    plain = [entry.account for entry in others if re.fullmatch(r"[\w.@+-]+", entry.account)]
    lines += ["Parent - root", *(f"Account - '{name}'" for name in plain)]
    borrowed = {*plain, *["root"] * ("cluster" not in kinds)}
    return parse_dump(lines, path, notices=notices), borrowed


def _merge(loaded: Accounts, borrowed: set[str], clean: bool, edit: Edit) -> None:
    before = dict(edit.associations), dict(edit.users)
    if clean:
        edit.associations.clear()
        edit.users.clear()
    for entry in loaded.associations:
        implied = entry.account in borrowed if not entry.user else entry.user not in loaded.users
        if implied and key_of(entry) in edit.associations:
            continue
        account = edit.account(entry.account) or entry.account
        parent = entry.parent and (edit.account(entry.parent) or entry.parent)
        entry = replace(entry, account=account, parent=parent)
        if edit.associations.get(key_of(entry)) != entry:
            edit.put(entry)
    for name, user in loaded.users.items():
        old = edit.users.get(name, user)
        default = user.default_account and (
            edit.account(user.default_account) or user.default_account
        )
        level = old.admin_level if user.admin_level == "None" else user.admin_level
        edit.users[name] = replace(
            user, default_account=default or old.default_account, admin_level=level
        )
    edit.report.append(f"For cluster {edit.cluster.name}")
    edit.mend_users()
    old_entries, new_entries = before[0], edit.associations
    for title, entries in {
        "Adding": [e for key, e in new_entries.items() if key not in old_entries],
        "Changing": [e for key, e in new_entries.items() if old_entries.get(key, e) != e],
        "Deleting": [e for key, e in old_entries.items() if key not in new_entries],
    }.items():
        edit.report += [f" {title} associations...", *map(edit.describe, entries)] * bool(entries)
    if changed := [name for name, user in edit.users.items() if before[1].get(name, user) != user]:
        edit.report += [" Changing users...", *(f"  {name}" for name in changed)]
    if len(edit.report) == 1:
        edit.report.append(" Nothing new added.")
