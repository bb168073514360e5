"""A pending change to the account tree. Nothing takes effect unless all of it is valid."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace

from rota.api import Accounts, Association, Limits, Qos
from rota.runtime import DEFAULT_QOS
from rota_commands.common.words import refusal
from rota_live.view import Caller, ControllerView

MAX_ASSOCIATIONS = 1_000_000

Key = tuple[str, str | None, str | None]


def key_of(entry: Association) -> Key:
    return entry.account, entry.user, entry.partition


class Edit:
    def __init__(self, controller: ControllerView) -> None:
        self._controller = controller
        self.cluster, self.before = controller.site.cluster, controller.accounting.tree_to_change
        self.associations = {key_of(entry): entry for entry in self.before.associations}
        self.qos, self.users = dict(self.before.qos), dict(self.before.users)
        self.clusters = dict(controller.accounting.other_clusters)
        """The others, each with its root."""
        self.resets: set[Key | str] = set()
        """The associations and QOS whose usage goes back to 0."""
        self.modified_users: set[str] = set()
        self.report: list[str] = []
        self._spellings = {key[0].lower(): key[0] for key in self.associations}

    def account(self, name: str) -> str | None:
        """An existing account's own spelling."""
        return self._spellings.get(name.lower())

    def is_shown(self, entity: str) -> Callable[[Association], bool]:
        """What PrivateData keeps out of a listing is not matched, or the report would list it."""
        return self._controller.accounting.lists("association" if entity == "user" else entity)

    def put(self, entry: Association) -> None:
        self.associations[key_of(entry)] = entry

    def subtree(self, accounts: Iterable[str]) -> list[Association]:
        """The associations of some accounts and of all below them, as they were."""
        inside, found = set(accounts), []
        for entry in self.before.associations:
            if entry.account in inside or entry.parent in inside:
                inside.add(entry.account)
                found.append(entry)
        return found

    def describe(self, entry: Association) -> str:
        parts = {"C": self.cluster.name, "A": entry.account, "U": entry.user, "P": entry.partition}
        return "  " + " ".join(f"{k} = {v:10}" for k, v in parts.items() if v).rstrip()

    def accounts(self) -> Accounts:
        parts = [*self.associations.values()], [*self.qos.values()], [*self.users.values()]
        try:
            return Accounts(*parts)
        except ValueError as error:
            raise refusal(f" That would make a cycle: {error}") from None

    def check(self, caller: Caller) -> None:
        after = self.accounts()
        # Even if the change would alter nothing.
        if self.modified_users != {caller.user} and not self._controller.is_coordinator:
            self._controller.require_operator()
        self._controller.accounting.require_rights(after, resetting=bool(self.resets))
        if self.clusters != self._controller.accounting.other_clusters:
            self._controller.require_admin()
        self._check_names()
        self._check_coordinators()
        self._check_default_qos(after)
        self._check_jobs(after)

    def _check_names(self) -> None:
        """Only what has changed is checked: a site's exports may name what it no longer has."""
        old = {id(record) for record in (*self.before.associations, *self.before.qos.values())}
        records: list[Association | Qos] = [*self.associations.values(), *self.qos.values()]
        records += self.clusters.values()
        old.update(map(id, self._controller.accounting.other_clusters.values()))
        for record in (record for record in records if id(record) not in old):
            if isinstance(record, Qos):
                named = [*record.preempt]
            else:
                named = [*(record.qos or ()), *filter(None, [record.default_qos])]
            if unknown := [name for name in named if name not in self.qos]:
                valid = ",".join(self.qos)
                raise refusal(f" You gave a bad qos '{unknown[0]}'. Valid QOS's are {valid}")
            limits = (getattr(record.limits, field.name) for field in fields(Limits))
            for name in (name for tres in limits if isinstance(tres, dict) for name in tres):
                if name not in self.cluster.tres:
                    raise refusal(f" No TRES known by type {name}. Add it to AccountingStorageTRES")

    def _check_coordinators(self) -> None:
        existing = {key[0].lower() for key in self.associations}
        for name in (
            name for name in self.users if self.users[name] != self.before.users.get(name)
        ):
            if unknown := set(self.users[name].coordinates) - existing:
                raise refusal(f" You specified a non-existent account '{min(unknown)}'.")

    def _check_default_qos(self, after: Accounts) -> None:
        def lacking(accounts: Accounts) -> dict[Key, str]:
            defaults = accounts.inherited(lambda entry: entry.default_qos)
            allowed = accounts.inherited(lambda entry: entry.qos)
            return {
                key_of(entry): f"  DefQOS = {default:10}{self.describe(entry)}"
                for entry, default, qos in zip(
                    accounts.associations, defaults, allowed, strict=True
                )
                if default and default not in ((DEFAULT_QOS,) if qos is None else qos)
            }

        known = lacking(self.before)
        if new := [line for key, line in lacking(after).items() if key not in known]:
            problem = " These associations don't have access to their default qos. Give it first:"
            raise refusal("\n".join([problem, *new[:20]]))

    def _check_jobs(self, after: Accounts) -> None:
        entries = self.before.associations
        gone = {row for row, entry in enumerate(entries) if key_of(entry) not in self.associations}
        gone_qos = self.before.qos.keys() - after.qos.keys()
        for partition in self.cluster.partitions.values():
            if partition.qos in gone_qos:
                raise refusal(f" Partition {partition.name} uses the QOS {partition.qos}")
        jobs = self._controller.queue.jobs if gone or gone_qos else ()
        if active := [job for job in jobs if job.association in gone or job.qos in gone_qos]:
            problem = " Error with request: Job(s) active, cancel job(s) before remove"
            lines = (f"  JobID = {j.label:10} A = {j.account} U = {j.user}" for j in active[:20])
            raise refusal("\n".join([problem, *lines]))

    def repair_users(self) -> None:
        """Forget users who are in no account, and any mention of an account that is gone."""
        members: dict[str, list[str]] = {}
        for account, name, _ in self.associations:
            if name:
                members.setdefault(name, []).append(account)
        existing = {key[0].lower() for key in self.associations}
        for name, user in list(self.users.items()):
            # Or they would coordinate whichever account next takes the name.
            if not existing.issuperset(user.coordinates):
                kept = tuple(each for each in user.coordinates if each in existing)
                user = self.users[name] = replace(user, coordinates=kept)
            if name not in members:
                del self.users[name]
            elif user.default_account and user.default_account not in members[name]:
                self.users[name] = replace(user, default_account=members[name][0])
                self.report.append(f" The default account of {name} is now {members[name][0]}")
