"""Lines in the controller's log that say who changed what."""

import asyncio
import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from rota.api import Accounts, Job
from rota_live.calls.call import Caller
from rota_live.calls.identity import user_name
from rota_slurm.printing import printable
from rota_slurm.ranges import format_ranges

MAX_VALUE = 200
"""Characters of a value, or a user could push other lines out of the log with few commands."""

log = logging.getLogger(__name__)


class AuditLog:
    def __init__(self) -> None:
        self._jobs: dict[tuple[str, str, str, str], dict[int | None, list[int]]] = {}
        """By who, deed, owner and details: task numbers by array, and under None other jobs."""

    def note(self, caller: Caller, deed: str) -> None:
        self._flush()
        _write(_who(caller), deed)

    def note_job(self, caller: Caller, deed: str, job: Job, details: str = "") -> None:
        """What is done alike to many jobs in one turn of the loop makes one line."""
        if not self._jobs:
            asyncio.get_running_loop().call_soon(self._flush)
        alike = self._jobs.setdefault((_who(caller), deed, job.user, details), {})
        number = job.id if job.array_id is None else job.array_task or 0
        alike.setdefault(job.array_id, []).append(number)

    def _flush(self) -> None:
        for (who, deed, owner, details), groups in self._jobs.items():
            ids = ",".join(_ids(array, sorted(set(numbers))) for array, numbers in groups.items())
            _write(who, f"{deed} job {ids} of {owner}{details and f': {details}'}")
        self._jobs.clear()


def note_beside(path: Path, deed: str) -> None:
    """For what this process has changed in a home, without its controller."""
    uid, moment = os.getuid(), datetime.now().isoformat(" ", "milliseconds").replace(".", ",")
    who = f"{user_name(str(uid)) or uid} (uid {uid} on {os.uname().nodename})"
    with open(path, "a", opener=partial(os.open, mode=0o600)) as file:
        file.write(f"{moment} INFO audit: {printable(f'{who} {deed}')}\n")


def _who(caller: Caller) -> str:
    return f"{caller.user} (uid {caller.uid} on {caller.host})"


def _write(who: str, deed: str) -> None:
    log.info("audit: %s", printable(f"{who} {deed}"))


def _ids(array: int | None, numbers: list[int]) -> str:
    if array is None:
        return format_ranges(numbers)
    return f"{array}_{numbers[0]}" if len(numbers) == 1 else f"{array}_[{format_ranges(numbers)}]"


def shown(value: object) -> str:
    """In quotes if it is text, so that it cannot pass for the rest of a line."""
    return printable(repr(sorted(value) if isinstance(value, frozenset) else value), MAX_VALUE)


def differences(old: Any, new: Any) -> str:
    """Between two dataclasses of one kind, as `shares 1 -> 5, max_jobs None -> 2`."""
    found = []
    for field in dataclasses.fields(new):
        was, now = getattr(old, field.name), getattr(new, field.name)
        if was == now:
            continue
        nested = dataclasses.is_dataclass(was) and dataclasses.is_dataclass(now)
        found += [differences(was, now) if nested else f"{field.name} {shown(was)} -> {shown(now)}"]
    return ", ".join(found)


def account_changes(before: Accounts, after: Accounts) -> Iterator[str]:
    yield from changes("", *(_associations(tree) for tree in (before, after)))
    yield from changes("QOS ", before.qos, after.qos)
    yield from changes("user ", before.users, after.users)


def association_name(accounts: Accounts, row: int) -> str:
    entry = accounts.associations[row]
    parts = {"user": entry.user, "account": entry.account, "partition": entry.partition}
    return " in ".join(f"{kind} {name}" for kind, name in parts.items() if name)


def _associations(accounts: Accounts) -> dict[str, Any]:
    return {association_name(accounts, row): a for row, a in enumerate(accounts.associations)}


def changes(kind: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Between two sets of dataclasses, by name."""
    yield from (f"deleted {kind}{name}" for name in old if name not in new)
    for name, now in new.items():
        if name not in old:
            yield f"added {kind}{name}: {_settings(now)}".removesuffix(": ")
        elif old[name] != now:
            yield f"changed {kind}{name}: {differences(old[name], now)}"


def _settings(record: Any) -> str:
    """Those of a dataclass that say more than its name and its defaults do."""
    found = []
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if dataclasses.is_dataclass(value):
            found.append(_settings(value))
        elif field.name not in ("name", "user", "account") and value not in (field.default, {}):
            found.append(f"{field.name} {shown(value)}")
    return ", ".join(filter(None, found))
