"""Associations and QOS, as sacctmgr keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

ROOT = "root"
DEFAULT_QOS = "normal"

Tres = Mapping[str, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Limits under sacctmgr's names, with times in seconds. None and empty are "not set".

    On an association, `max_jobs` and `max_submit` are its MaxJobs and MaxSubmit. A QOS has the
    `per_user` and `per_account` ones instead.
    """

    grp_jobs: int | None = None
    grp_submit: int | None = None
    grp_wall: int | None = None
    grp_tres: Tres = field(default_factory=dict)
    grp_tres_mins: Tres = field(default_factory=dict)
    grp_tres_run_mins: Tres = field(default_factory=dict)
    max_jobs: int | None = None
    max_submit: int | None = None
    max_wall: int | None = None
    max_tres: Tres = field(default_factory=dict)
    max_tres_per_node: Tres = field(default_factory=dict)
    max_tres_mins: Tres = field(default_factory=dict)
    min_tres: Tres = field(default_factory=dict)
    max_jobs_per_user: int | None = None
    max_submit_per_user: int | None = None
    max_tres_per_user: Tres = field(default_factory=dict)
    max_jobs_per_account: int | None = None
    max_submit_per_account: int | None = None
    max_tres_per_account: Tres = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Association:
    """An account, or a user in an account. What is unset is inherited from above."""

    account: str
    user: str | None = None
    partition: str | None = None
    parent: str | None = None
    """An account's parent account. None for root and for users."""
    shares: int | None = 1
    """None is `fairshare=parent`."""
    priority: int | None = None
    qos: tuple[str, ...] | None = None
    default_qos: str | None = None
    limits: Limits = field(default_factory=Limits)
    description: str = ""
    organization: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class User:
    name: str
    default_account: str | None = None
    admin_level: str = "None"


@dataclass(frozen=True, slots=True, kw_only=True)
class Qos:
    name: str
    priority: int = 0
    usage_factor: float = 1
    flags: frozenset[str] = frozenset()
    """As sacctmgr spells them, such as `DenyOnLimit`."""
    preempt: frozenset[str] = frozenset()
    preempt_mode: str | None = None
    preempt_exempt_time: int | None = None
    grace_time: int = 0
    limits: Limits = field(default_factory=Limits)


class Charge(NamedTuple):
    """Whom a job is charged to. `association` is a row of `Accounts.associations`, or -1."""

    account: str | None
    association: int
    qos: str


class Accounts:
    """A site's whole account tree. It never changes: build another one."""

    def __init__(
        self,
        associations: Sequence[Association] = (),
        qos: Sequence[Qos] = (),
        users: Sequence[User] = (),
    ) -> None:
        given = {(a.account, a.user, a.partition): a for a in associations}
        always = (Association(account=ROOT), Association(account=ROOT, user=ROOT))
        everyone = {(a.account, a.user, a.partition): a for a in always} | given
        children: dict[str | None, list[Association]] = {}
        for entry in everyone.values():
            children.setdefault(entry.account if entry.user else entry.parent, []).append(entry)
        ordered: list[Association] = []
        parents: list[int] = []
        stack = [(everyone[ROOT, None, None], -1)]
        while stack:
            entry, parent = stack.pop()
            if entry.user is None:
                stack += [(c, len(ordered)) for c in reversed(children.get(entry.account, []))]
            ordered.append(entry)
            parents.append(parent)
        self.associations: tuple[Association, ...] = tuple(ordered)
        """Depth first from root, so a parent comes before its children."""
        self.parents: tuple[int, ...] = tuple(parents)
        """Each association's parent, as a row; -1 for root."""
        self.qos: Mapping[str, Qos] = {q.name: q for q in (Qos(name=DEFAULT_QOS), *qos)}
        self.users: Mapping[str, User] = {user.name: user for user in users}
        self._rows = {(a.account, a.user, a.partition): row for row, a in enumerate(ordered)}
        self._first_account = {a.user: a.account for a in reversed(ordered) if a.user}

    def row(
        self, account: str | None, user: str | None = None, partition: str | None = None
    ) -> int:
        """The row of an association, or -1. One for the partition goes before the general one."""
        if account is None:
            return -1
        return self._rows.get((account, user, partition), self._rows.get((account, user, None), -1))

    def lineage(self, row: int) -> list[int]:
        """A row and those above it, up to root. Empty for -1."""
        rows = []
        while row >= 0:
            rows.append(row)
            row = self.parents[row]
        return rows

    def accounts_above(self, account: str | None) -> tuple[str, ...]:
        """An account and the accounts above it."""
        above = tuple(self.associations[row].account for row in self.lineage(self.row(account)))
        return above or ((account,) if account else ())

    def charge(self, user: str, account: str | None, partition: str, qos: str | None) -> Charge:
        """Fill in a job's default account and QOS. Nothing is enforced here."""
        if account is None:
            known = self.users.get(user)
            account = (known and known.default_account) or self._first_account.get(user)
        row = self.row(account, user, partition)
        if qos is None:
            above = [self.associations[r] for r in self.lineage(row)]
            allowed = next((a.qos for a in above if a.qos is not None), ())
            only = allowed[0] if len(allowed) == 1 else DEFAULT_QOS
            qos = next((a.default_qos for a in above if a.default_qos), only)
        return Charge(account, row, qos)
