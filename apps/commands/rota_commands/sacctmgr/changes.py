"""`sacctmgr add`, `modify` and `delete`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from rota.api import Association, Qos, User
from rota.runtime import DEFAULT_QOS, ROOT
from rota_commands.common.words import NothingToDo, keyword, refusal, values_of
from rota_commands.sacctmgr import coordinators
from rota_commands.sacctmgr.edit import MAX_ASSOCIATIONS, Edit, key_of
from rota_commands.sacctmgr.lines import Line
from rota_commands.sacctmgr.request import Clauses
from rota_commands.sacctmgr.show import matching
from rota_slurm.accounts import UnknownSetting, with_setting
from rota_slurm.accounts.settings import Record, find_setting

MAX_NAME = 255
MAX_CLUSTERS = 100
_IN_LOWER_CASE = ("qos", "default_qos", "preempt", "description", "organization")


def _key(setting: str) -> str:
    return setting.partition("=")[0].strip()


def _applied(record: Record, settings: Iterable[str], inherited_qos: Iterable[str] = ()) -> Record:
    for setting in settings:
        known = find_setting(type(record), _key(setting))  # type: ignore[arg-type]
        text = setting.lower() if known and known.field in _IN_LOWER_CASE else setting
        try:
            record = with_setting(record, text, inherited_qos)
        except UnknownSetting:
            raise refusal(f" Unknown option: {setting}") from None
        except ValueError as error:
            raise refusal(f" Invalid option {setting}: {error}") from None
    return record


def _take(settings: list[str], key: str, shortest: int = 3) -> tuple[str | None, list[str]]:
    """The value of one setting, and the other settings."""
    own = [setting for setting in settings if keyword(_key(setting), [key], shortest)]
    value = own[-1].partition("=")[2].strip("'\" ") if own else None
    return value, [setting for setting in settings if setting not in own]


def _split_for_user(settings: list[str]) -> tuple[list[str], list[str]]:
    """The user's own settings, and those of their associations."""
    own = [s for s in settings if find_setting(User, _key(s))]
    return own, [setting for setting in settings if setting not in own]


def _qos_settings(edit: Edit, settings: list[str]) -> list[str]:
    description, rest = _take(settings, "description")
    if description is not None:
        edit.report.append(" A QOS has no description in rota: it is ignored")
    return rest


def _allowed_qos(edit: Edit, account: str | None) -> tuple[str, ...]:
    above = (edit.before.associations[row] for row in edit.before.lineage(edit.before.row(account)))
    return next((entry.qos for entry in above if entry.qos is not None), (DEFAULT_QOS,))


def _existing(edit: Edit, name: str, what: str = "This") -> str:
    if found := edit.account(name):
        return found
    raise refusal(f" {what} account '{name}' doesn't exist.\n        Add it with: add account")


def _report_settings(edit: Edit, settings: list[str]) -> None:
    edit.report += [" Settings"] * bool(settings)
    edit.report += (f"  {_key(s):13} = {s.partition('=')[2]}" for s in settings)


def add(edit: Edit, request: Clauses) -> None:
    entity, given = request.entity, dict(request.conditions)
    names = list(dict.fromkeys(given.pop("name", ())))
    if entity == "coordinator":
        return coordinators.add(edit, request)
    if entity not in ("account", "user", "qos", "cluster"):
        raise refusal(" Add an account, a user, a coordinator, a QOS or a cluster")
    if not names or not all(0 < len(name) <= MAX_NAME for name in names):
        raise refusal(f" Need name of {entity} to add, of at most {MAX_NAME} characters.")
    if entity == "cluster":
        return _add_clusters(edit, names, given, request.settings)
    for cluster in given.pop("cluster", ()):
        if cluster.lower() != edit.cluster.name.lower():
            raise refusal(
                f" Accounts are kept for one cluster, {edit.cluster.name}, as ClusterName says"
            )
    keys = {"account": {"parent"}, "user": {"account", "partition"}, "qos": set()}[entity]
    for key in given.keys() - keys:
        raise refusal(f" Unknown option: {key}={','.join(given[key])}")
    if entity == "user":
        _add_users(edit, names, given, request.settings)
    elif entity == "account":
        _add_accounts(edit, names, given.get("parent", [ROOT])[-1], request.settings)
    else:
        new = [name for name in dict.fromkeys(map(str.lower, names)) if name not in edit.qos]
        if not new:
            raise NothingToDo("Nothing new added.")
        edit.report += [" Adding QOS(s)", *(f"  {name}" for name in new)]
        settings = _qos_settings(edit, request.settings)
        edit.qos |= {name: _applied(Qos(name=name), settings) for name in new}
    _report_settings(edit, request.settings)


def _add_clusters(
    edit: Edit, names: list[str], given: dict[str, list[str]], settings: list[str]
) -> None:
    for key in given:
        raise refusal(f" Unknown option: {key}={','.join(given[key])}")
    known = {edit.cluster.name, *edit.clusters}
    if not (new := [name for name in dict.fromkeys(map(str.lower, names)) if name not in known]):
        raise NothingToDo(f"This cluster {names[0].lower()} already exists.  Not adding.")
    if len(known) + len(new) > MAX_CLUSTERS:
        raise refusal(f" There may be {MAX_CLUSTERS} clusters")
    edit.clusters |= dict.fromkeys(
        new, _applied(Association(account=ROOT), settings, [DEFAULT_QOS])
    )
    edit.report += [" Adding Cluster(s)", *(f"  Name           = {name}" for name in new)]
    _report_settings(edit, settings)
    edit.report.append(f" Jobs and accounts here stay those of {edit.cluster.name}")


def _other_clusters(edit: Edit, request: Clauses) -> list[str]:
    """Only those that are named: a change with no condition is for this cluster."""
    named = request.conditions.get("name", ()) if request.entity == "cluster" else ()
    return [name for name in dict.fromkeys(map(str.lower, named)) if name in edit.clusters]


def _add_accounts(edit: Edit, names: list[str], parent: str, settings: list[str]) -> None:
    parent = _existing(edit, parent, "Parent")
    new = [name for name in dict.fromkeys(map(str.lower, names)) if not edit.account(name)]
    if not new:
        raise NothingToDo("Nothing new added.")
    model = _applied(Association(account="", parent=parent), settings, _allowed_qos(edit, parent))
    edit.report += [" Adding Account(s)", *(f"  {name}" for name in new), " Associations"]
    for name in new:
        edit.put(replace(model, account=name))
        edit.report.append(f"  A = {name:10} C = {edit.cluster.name}")


def _add_users(
    edit: Edit, names: list[str], given: dict[str, list[str]], settings: list[str]
) -> None:
    own, shared = _split_for_user(settings)
    default = _applied(User(name=""), own).default_account
    default = default and _existing(edit, default)
    accounts = [_existing(edit, name) for name in given.get("account") or values_of(default or "")]
    if not accounts:
        raise refusal(" Need name of account to add user to.")
    partitions = [name or None for name in given.get("partition", [""])]
    if len(edit.associations) + len(names) * len(accounts) * len(partitions) > MAX_ASSOCIATIONS:
        raise refusal(f" There may be {MAX_ASSOCIATIONS} associations")
    new = [key for key in product(accounts, names, partitions) if key not in edit.associations]
    if not new:
        raise NothingToDo("Nothing new added.")
    models = {a: _applied(Association(account=a), shared, _allowed_qos(edit, a)) for a in accounts}
    if newcomers := [name for name in names if not edit.before.has_user(name)]:
        edit.report += [" Adding User(s)", *(f"  {name}" for name in newcomers)]
    edit.report.append(" Associations =")
    for account, name, partition in new:
        edit.put(replace(models[account], user=name, partition=partition))
        line = f"  U = {name:9} A = {account:10} C = {edit.cluster.name:10}"
        edit.report.append(f"{line} P = {partition}" if partition else line)
    for name in names:
        user = edit.users.get(name) or User(name=name)
        if not user.default_account:
            # Someone who was put in root merely by submitting is, to sacctmgr, still new.
            before = edit.before.charge(name, None, "", None).account
            placed = name == ROOT or before not in (None, ROOT)
            user = replace(user, default_account=before if placed else accounts[0])
        edit.users[name] = _applied(user, own)
    _check_defaults(edit, names)


def _check_defaults(edit: Edit, names: Iterable[str]) -> None:
    members = {key[:2] for key in edit.associations}
    for user in [edit.users[name] for name in names]:
        if not user.default_account:
            continue
        account = edit.account(user.default_account)
        if (account, user.name) not in members:
            raise refusal(
                " Can't modify because these users aren't associated with new default account "
                f"'{user.default_account}'...\n  U = {user.name} C = {edit.cluster.name}"
            )
        edit.users[user.name] = replace(user, default_account=account)


def _targets(edit: Edit, request: Clauses, verb: str, nothing: str) -> list[Line]:
    if request.entity not in ("account", "user", "qos", "cluster"):
        raise refusal(f" Only an account, a user or a QOS can be the object of {verb}")
    if not request.conditions and request.entity != "cluster":
        raise refusal(f" No conditions given to {verb}, not executing.")
    lines = matching(edit.before, edit.cluster.name, request)
    shown = edit.is_shown(request.entity)
    lines = [line for line in lines if not line.association or shown(line.association)]
    if request.entity == "account":
        lines = [line for line in lines if not line.user]
    if not lines:
        raise NothingToDo(nothing)
    return lines


def _entries(edit: Edit, lines: list[Line]) -> list[Association]:
    """The associations as they are kept, without what they inherit."""
    return [edit.associations[key_of(line.association)] for line in lines if line.association]


def modify(edit: Edit, request: Clauses) -> None:
    if not request.settings:
        raise refusal(" You didn't give me anything to set")
    if others := _other_clusters(edit, request):
        edit.clusters |= {
            n: _applied(edit.clusters[n], request.settings, [DEFAULT_QOS]) for n in others
        }
        edit.report += [
            " Modified cluster defaults for associations...",
            *(f"  {n}" for n in others),
        ]
        if edit.cluster.name not in map(str.lower, request.conditions["name"]):
            return
    lines = _targets(edit, request, "modify", "Nothing modified")
    usage, settings = _take(request.settings, "rawusage", 4)
    if usage not in (None, "0"):
        raise refusal(" Raw usage can only be set to 0 (zero)")
    if request.entity == "qos":
        names = [line.qos.name for line in lines if line.qos]
        edit.report += [" Modified qos...", *(f"  {name}" for name in names)]
        settings = _qos_settings(edit, settings)
        edit.qos |= {name: _applied(edit.qos[name], settings) for name in names}
        edit.resets.update(names if usage else ())
        return
    entries = _entries(edit, lines)
    parent = None
    if request.entity == "user":
        own, settings = _split_for_user(settings)
        _modify_users(edit, [entry.user for entry in entries if entry.user], own)
    else:
        parent, settings = _take(settings, "parent")
    if usage:
        below = entries if request.entity == "user" else edit.subtree(e.account for e in entries)
        edit.resets.update(map(key_of, below))
    if not (settings or usage or parent is not None):
        return
    edit.report.append(f" Modified {request.entity} associations...")
    for entry in entries:
        allowed = _allowed_qos(edit, entry.account)
        changed = _applied(edit.associations[key_of(entry)], settings, allowed)
        if parent is not None:
            if entry.account == ROOT:
                raise refusal(" The root account cannot be moved")
            changed = replace(changed, parent=_existing(edit, parent, "Parent"))
        edit.put(changed)
        edit.report.append(edit.describe(entry))
    if request.entity != "user":
        _propagate_qos(edit, entries, settings)


def _modify_users(edit: Edit, names: list[str], settings: list[str]) -> None:
    if settings:
        users = {n: _applied(edit.users.get(n) or User(name=n), settings) for n in names}
        edit.users |= users
        edit.modified_users.update(users)
        _check_defaults(edit, users)
        edit.report += [" Modified users...", *(f"  {name}" for name in users)]


def _propagate_qos(edit: Edit, accounts: list[Association], settings: list[str]) -> None:
    """`QOS+=` and `QOS-=` on an account reach those below it that have a list of their own."""
    steps = [s for s in settings if _key(s).lower().startswith("qos") and _key(s)[-1] in "+-"]
    for entry in edit.subtree(entry.account for entry in accounts) if steps else ():
        if entry.qos is not None:
            edit.put(_applied(edit.associations[key_of(entry)], steps))


def delete(edit: Edit, request: Clauses) -> None:
    if request.entity == "coordinator":
        return coordinators.delete(edit, request)
    if request.entity == "cluster":
        return _delete_clusters(edit, request)
    lines = _targets(edit, request, "remove", "Nothing deleted")
    if request.entity == "qos":
        return _delete_qos(edit, [line.qos.name for line in lines if line.qos])
    entries = _entries(edit, lines)
    if request.entity == "account":
        entries = edit.subtree(entry.account for entry in entries)
    if any(key_of(entry) in ((ROOT, None, None), (ROOT, ROOT, None)) for entry in entries):
        raise refusal(f" You are not allowed to remove the root {request.entity}.")
    for entry in entries:
        del edit.associations[key_of(entry)]
    if request.entity == "account":
        edit.report += [" Deleting accounts...", *(f"  {e.account}" for e in entries if not e.user)]
    if users := [entry for entry in entries if entry.user]:
        edit.report += [" Deleting user associations...", *map(edit.describe, users)]
    edit.repair_users()


def _delete_clusters(edit: Edit, request: Clauses) -> None:
    if edit.cluster.name in map(str.lower, request.conditions.get("name", ())):
        raise refusal(" The cluster is rota's home: there is nothing to delete it from")
    if not (names := _other_clusters(edit, request)):
        raise NothingToDo("Nothing deleted")
    edit.clusters = {name: root for name, root in edit.clusters.items() if name not in names}
    edit.report += [" Deleting clusters...", *(f"  {name}" for name in names)]


def _delete_qos(edit: Edit, names: list[str]) -> None:
    if DEFAULT_QOS in names:
        raise refusal(f" You are not allowed to remove the QOS {DEFAULT_QOS}.")
    edit.qos = {
        name: qos if qos.preempt.isdisjoint(names) else replace(qos, preempt=qos.preempt - {*names})
        for name, qos in edit.qos.items()
        if name not in names
    }
    for entry in list(edit.associations.values()):
        if entry.default_qos in names:
            raise refusal(f" {entry.default_qos} is the default QOS of\n{edit.describe(entry)}")
        if entry.qos and not set(names).isdisjoint(entry.qos):
            edit.put(replace(entry, qos=tuple(name for name in entry.qos if name not in names)))
    edit.report += [" Deleting QOS(s)...", *(f"  {name}" for name in names)]
