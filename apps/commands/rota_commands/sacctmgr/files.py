"""`sacctmgr dump` and `load`. The client reads and writes the file, with the caller's rights."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rota.api import Accounts, Qos
from rota.errors import InputError
from rota_commands.common.words import keyword, refusal
from rota_commands.sacctmgr.edit import Edit, key_of
from rota_live.view import Call, ControllerView, FileProblem, encode
from rota_slurm.accounts import format_dump, parse_dump
from rota_slurm.accounts.dump import DUMP_LINE
from rota_slurm.printing import masked
from rota_slurm.text import lines_of

_NAME = re.compile(r"['\"\u2018\u201c]?([^:'\"\u2019\u201d#]*)")


class _Loaded(NamedTuple):
    tree: Accounts
    borrowed: set[str]
    """The accounts in the tree that the file does not define, and the cluster has."""
    qos: list[Qos]
    """Those that the file defines. The tree has `normal` in any case."""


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


async def dump(call: Call, controller: ControllerView, words: list[str]) -> None:
    if {"accounts", "users"} & controller.hidden:
        raise refusal(" Your user does not have sufficient privileges to dump clusters.")
    name = controller.site.cluster.name
    path = _options(words, "cluster", name).get("file") or f"{name}.cfg"
    text = await asyncio.to_thread(format_dump, controller.site.accounts, name)
    try:
        await call.write_file(path, encode(text))
    except FileProblem as problem:
        raise refusal(f" Can't open file {path}: {problem}") from None
    call.err(f"sacctmgr: wrote {masked(path)}\n")


async def load(call: Call, controller: ControllerView, words: list[str]) -> Callable[[Edit], None]:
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
    loaded = await asyncio.to_thread(_parse, data, masked(path), known, notices)
    call.err("".join(f"sacctmgr: {masked(notice)}\n" for notice in notices))
    return partial(_merge, loaded, "clean" in given)


def _parse(data: bytes, path: str, known: Accounts, notices: list[str]) -> _Loaded:
    lines = list(lines_of(data, path, notices.append))
    heads = [head for line in lines if (head := DUMP_LINE.match(line))]
    if not heads and not any(line.strip() for line in lines if "#" not in line):
        raise InputError(path, "there are no associations in it", "Check that it is the right file")
    defined: defaultdict[str, set[str]] = defaultdict(set)
    for head in heads:
        if name := _NAME.match(head.string, head.end()):
            defined[head[1].lower()].add(name[1].strip().lower())
    # A file may add to accounts that it does not repeat.
    others = [
        e
        for e in known.associations[1:]
        if not e.user and e.account.lower() not in defined["account"]
    ]
    plain = [entry.account for entry in others if _NAME.fullmatch(entry.account)]
    lines += ["Parent - root", *(f"Account - '{name}'" for name in plain)]
    borrowed = {*plain, *["root"] * (not defined["cluster"] and "root" not in defined["account"])}
    tree = parse_dump(lines, path, notices=notices)
    return _Loaded(
        tree, borrowed, [q for q in tree.qos.values() if q.name.lower() in defined["qos"]]
    )


def _merge(file: _Loaded, clean: bool, edit: Edit) -> None:
    loaded, borrowed, qos = file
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
            user,
            default_account=default or old.default_account,
            admin_level=level,
            coordinates=(*dict.fromkeys((*old.coordinates, *user.coordinates)),),
        )
    edit.report.append(f"For cluster {edit.cluster.name}")
    if differing := {each.name: each for each in qos if edit.qos.get(each.name) != each}:
        edit.qos |= differing
        edit.report += [" Setting QOS(s)...", *(f"  {name}" for name in differing)]
    edit.repair_users()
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
