"""`QOS.long.MaxWall=2-0` and the like: what `sacctmgr modify` would do to a site's accounts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields

from rota.api import Accounts, Association, EnforceFlags, Limits, Qos, Settings, Site
from rota.errors import InputError
from rota.notation import nearest, quoted
from rota_replay.whatif.scenario import Edit
from rota_slurm.accounts import NotKept, UnknownSetting, with_setting
from rota_slurm.accounts.settings import SETTINGS, Record, find_setting
from rota_slurm.conf.records import no_such

KINDS = ("qos", "account", "user")
_EVERY = "*"
_ROOT = "root"


class _Enforcement(Settings):
    accounting_storage_enforce: EnforceFlags = frozenset()


def enforces_limits(site: Site) -> bool:
    return "LIMITS" in site.settings(_Enforcement).accounting_storage_enforce


def edited(accounts: Accounts, edits: Sequence[Edit], named: Collection[str]) -> Accounts:
    """`named` are the QOS, in lower case, that jobs or partitions name. Any of them is made."""
    entries, qos = list(accounts.associations), {q.name.lower(): q for q in accounts.qos.values()}
    for edit in edits:
        if edit.kind == "qos":
            for name in _qos_meant(edit, {*qos, *named}):
                qos[name] = _set(qos.get(name) or Qos(name=name), edit, ())
            continue
        allowed = Accounts(entries).inherited(lambda entry: entry.qos)
        for row in _rows_meant(edit, entries):
            entries[row] = _set(entries[row], edit, allowed[row] or ("normal",))
    changed = Accounts(entries, list(qos.values()), list(accounts.users.values()))
    # What the files left open stays so: no job is refused for an account or a QOS that they lack.
    changed.associations_supplied = accounts.associations_supplied
    changed.qos_supplied = accounts.qos_supplied
    return changed


def _qos_meant(edit: Edit, known: Collection[str]) -> list[str]:
    if edit.name == _EVERY:
        return sorted(known)
    if edit.name.lower() not in known:
        meant = nearest(edit.name, known)
        fix = f"Did you mean {quoted(meant)}?" if meant else "Correct the name"
        fix += f" To make a new one, also send it jobs: 'Jobs where ... set QOS={edit.name}'"
        raise InputError(edit.place, f"there is no QOS {quoted(edit.name)}", fix)
    return [edit.name.lower()]


def _rows_meant(edit: Edit, entries: Sequence[Association]) -> list[int]:
    """An account's own row, or all of a user's."""
    names = {
        row: entry.user or entry.account
        for row, entry in enumerate(entries)
        if bool(entry.user) == (edit.kind == "user")
    }
    if edit.name == _EVERY:
        return [row for row, name in names.items() if name != _ROOT]
    if rows := [row for row, name in names.items() if name.lower() == edit.name.lower()]:
        return rows
    cause, fix = no_such(edit.kind, edit.name, names.values())
    raise InputError(edit.place, cause, fix if "?" in fix else "Name one that has an association")


def _set(record: Record, edit: Edit, inherited_qos: Sequence[str]) -> Record:
    try:
        return with_setting(record, f"{edit.key}={edit.value}", inherited_qos)
    except UnknownSetting:
        whose = "a QOS" if edit.kind == "qos" else "an association"
        meant = nearest(edit.key, SETTINGS[type(record)], 0.8)
        fix = f"Did you mean {meant}?" if meant else "Give a key of sacctmgr's, such as GrpTRES"
        if find_setting(Qos, edit.key):
            fix = f"Write QOS.NAME.{edit.key}="
        raise InputError(edit.place, f"{whose} has no {quoted(edit.key)}", fix) from None
    except NotKept as error:
        raise InputError(edit.place, str(error), "Leave it out") from None
    except ValueError as error:
        raise InputError(edit.place, str(error)) from None


def needed_settings(before: Accounts, site: Site) -> Iterator[str]:
    """The overrides without which the limits that differ from `before` would hold nobody back."""
    after = site.accounts
    entries = zip(before.associations, after.associations, strict=True)
    pairs = [(old.limits, new.limits) for old, new in entries]
    pairs += [(before.qos.get(n, Qos(name=n)).limits, q.limits) for n, q in after.qos.items()]
    changed = [
        value
        for old, new in pairs
        if old != new
        for limit in fields(Limits)
        if (value := getattr(new, limit.name)) not in (getattr(old, limit.name), None, {})
    ]
    if changed and not enforces_limits(site):
        yield "AccountingStorageEnforce+=limits"
    resources = {name for value in changed if not isinstance(value, int) for name in value}
    if untracked := sorted(resources.difference(site.cluster.tres)):
        yield f"AccountingStorageTRES+={','.join(untracked)}"
