"""Job records, usage, fair share and the account tree."""

from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, NamedTuple

from rota.api import (
    UNLIMITED,
    Accounts,
    Association,
    JobQuery,
    JobRecord,
    Partition,
    UsageType,
    allocated_tres,
)
from rota.errors import Refused, RotaError
from rota_live.calls.coordinators import require_within
from rota_live.calls.rights import ADMINISTRATOR, OPERATOR, Denied
from rota_live.controller import audit_log
from rota_live.stored.accounting import JobWithSteps
from rota_live.stored.capacity import Change
from rota_live.stored.history import Booking, Outage
from rota_live.view.search import final_records, latest_records, search
from rota_live.view.subject import Subject
from rota_slurm.shares import FairShare

_HELD = (
    *("state", "submit", "eligible", "start", "end", "suspended", "suspended_at", "time_limit"),
    *("cpus", "nodes", "req_tres", "alloc_tres", "cluster", "partition", "reservation", "reason"),
)
_HELD_BY = "user", "account", "wckey", "gid", "qos"


class InUse(NamedTuple):
    """An unfinished job. Where its usage is private, it has no user, account or association."""

    user: str
    account: str
    association: int
    qos: str
    state: str
    eligible: bool
    tres: Mapping[str, int]
    """What it holds."""
    seconds_left: int


class AccountingView(Subject):
    async def search(
        self,
        query: JobQuery,
        *,
        steps: bool,
        on_error: Callable[[RotaError], None] | None = None,
        folded: bool = False,
    ) -> AsyncGenerator[list[JobWithSteps], None]:
        """Pages of matching records, by number and attempt. `query.states` is only a hint.

        If the storage cannot be read, `on_error` is told and the rest is still given; without it,
        that raises. A `submit_line` may hold secrets: show it only to its owner or an operator.
        If `folded`, an array's waiting tasks come as a few `WaitingTasks`.
        """
        privacy = self._privacy
        if "jobs" in privacy.hidden and not privacy.coordinated:
            own = query.users is None or privacy.user in query.users
            if not own:
                return
            query = replace(query, users={privacy.user})
        found = search(self._controller, self._caller.uid, query, steps, on_error, folded)
        async with aclosing(found) as pages:
            async for page in pages:
                shows = self._privacy.shows_job
                yield [entry for entry in page if shows(entry.job)]

    async def usage_records(self, query: JobQuery) -> AsyncGenerator[list[JobRecord], None]:
        """The same without steps, for sums of usage, which hidden jobs count towards too.

        Such a record has no id: only what was held and when, and for whom if usage is public. It is
        left out if the query asks for more than its record would say.
        """
        found = search(self._controller, self._caller.uid, query, False, None)
        async with aclosing(found) as pages:
            async for page in pages:
                yield list(filter(None, (self._as_usage(entry.job, query) for entry in page)))

    def _as_usage(self, job: JobRecord, query: JobQuery) -> JobRecord | None:
        privacy = self._privacy
        named = privacy.shows_usage(job)
        if named and privacy.shows_job(job):
            return job
        unsaid = query.numbers, query.names, *(query.users, query.accounts, query.qos) * (not named)
        if any(test is not None for test in unsaid):
            return None
        kept: dict[str, Any] = {"id": "", "number": 0, "user": ""}
        return JobRecord(**kept | {name: getattr(job, name) for name in _HELD + _HELD_BY * named})

    async def records(self, text: str) -> list[JobRecord]:
        """The last attempt of each job that `7` or `7_2` means, however old. Raises ValueError."""
        return list(filter(self._privacy.shows_job, await latest_records(self._controller, text)))

    async def final_records(self, text: str) -> list[JobRecord]:
        """Wait for the jobs that `7` or `7_2` means to finish, and give their last attempts."""
        shows = self._privacy.shows_job
        if not all(map(shows, self._controller.find(text))):
            return await self.records(text)
        return list(filter(shows, await final_records(self._controller, text)))

    def in_use(self) -> Iterator[InUse]:
        """What each unfinished job counts against limits, whether or not the job is hidden."""
        controller, shows = self._controller, self._privacy.shows_usage
        cluster, now = controller.site.cluster, controller.now
        for job in controller.engine.jobs.values():
            held = allocated_tres(job.shape, job.placement, cluster) if job.placement else {}
            held |= {"billing": int(job.billing)} if held else {}
            left = max(job.time_limit - job.elapsed(now), 0) * (job.time_limit < UNLIMITED)
            whose = (job.user, job.account or "", job.association) if shows(job) else ("", "", -1)
            yield InUse(*whose, job.qos, job.state, job.eligible is not None, held, left)

    @property
    def backlog(self) -> int:
        """How many finished jobs the storage does not have yet."""
        return self._controller.accounting.backlog

    def capacity(self, start: int, end: int) -> Iterator[tuple[int, int, Change]]:
        """The parts of a period, each with the cluster's `total` TRES and those `down`."""
        return self._controller.capacity.spans(start, end)

    @property
    def capacity_known_since(self) -> int:
        return self._controller.capacity.known_since

    @property
    def outages(self) -> Sequence[Outage]:
        """Each time that a node was out of service, oldest first."""
        self._privacy.require("events")
        return self._controller.history.outages

    @property
    def bookings(self) -> Sequence[Booking]:
        """Each reservation as it has been or will be, once for each occurrence or size."""
        self._privacy.require("reservations")
        return [each for each in self._controller.history.bookings if each.start < each.end]

    @property
    def other_clusters(self) -> Mapping[str, Association]:
        """Those that sacctmgr has been told of, each with the limits of its root."""
        return self._controller.other_clusters.roots

    def set_other_clusters(self, clusters: Mapping[str, Association]) -> None:
        self._require(ADMINISTRATOR)
        self._controller.require_writable()
        for change in audit_log.changes("cluster ", self.other_clusters, clusters):
            self._log(change)
        self._controller.other_clusters.replace(clusters)
        self._controller.wake()

    @property
    def _usage(self) -> UsageType:
        return self._controller.engine.assembly.usage.implementation

    def billing(self, tres: Mapping[str, int], partition: Partition) -> float:
        return self._usage.bill(tres, partition)

    def tres_seconds(self, association: int | str) -> Mapping[str, float]:
        """The decayed usage of a row of `site.accounts.associations`, or of a named QOS."""
        entries = self._controller.site.accounts.associations
        if isinstance(association, int) and not self._privacy.shows_usage(entries[association]):
            raise Denied
        return self._usage.tres_seconds(association, self._controller.now)

    def shares(self) -> list[dict[str, Any]]:
        """What `rota shares --json` shows of each association, in the order of `site.accounts`.

        Each has its `row` there, since PrivateData may leave some out, and its
        `cluster_share`: its fraction of the whole cluster, or None with `fairshare=parent`.
        """
        controller, shows = self._controller, self._privacy.shows_usage
        fair_share = FairShare(controller.choices)
        rows, whole = fair_share.rows_at(self._usage, controller.now), fair_share.of_cluster()
        pairs = enumerate(zip(controller.site.accounts.associations, rows, strict=True))
        return [
            figures | {"row": row, "cluster_share": whole[row]}
            for row, (entry, figures) in pairs
            if shows(entry)
        ]

    def lists(self, entity: str) -> Callable[[Association], bool]:
        """Which rows of `site.accounts` a list by `account`, `user` or `association` shows."""
        privacy = self._privacy
        if entity == "account" and "accounts" in privacy.hidden:
            if not privacy.coordinated:
                privacy.require("accounts")
            return lambda entry: privacy.coordinates(entry.account)
        if entity == "user" and "users" in privacy.hidden:
            return lambda entry: entry.user == privacy.user
        return privacy.shows_association if entity == "association" else lambda entry: True

    @property
    def tree_to_change(self) -> Accounts:
        """The whole tree, from which to make one for `set_accounts`. It is not for showing."""
        return self._controller.site.accounts

    def require_rights(self, accounts: Accounts, *, resetting: bool) -> None:
        """Refuse a change of the tree that is not the caller's to make."""
        before, caller = self._controller.site.accounts, self._caller
        if caller.confined:
            raise Refused(Denied().message, caller.confined)
        if accounts.qos != before.qos or _admin_levels(accounts) != _admin_levels(before):
            self._require(ADMINISTRATOR)
        if self._coordinated and not (resetting or self._has(OPERATOR)):
            return require_within(self._coordinated, before, accounts, caller.user)
        # Anyone may choose their own default account.
        others = {*accounts.users, *before.users} - {caller.user}
        same_users = all(accounts.users.get(name) == before.users.get(name) for name in others)
        same_users &= _coordinators(accounts) == _coordinators(before)
        if resetting or not same_users or accounts.associations != before.associations:
            self._require(OPERATOR)

    def set_accounts(self, accounts: Accounts, resets: Collection[int | str] = ()) -> None:
        """Replace the account tree, and reset the usage of some of its rows and QOS."""
        self.require_rights(accounts, resetting=bool(resets))
        before = self._controller.site.accounts
        self._controller.set_accounts(accounts, resets)
        for change in audit_log.account_changes(before, accounts):
            self._log(change)
        for owner in resets:
            is_qos = isinstance(owner, str)
            name = f"QOS {owner}" if is_qos else audit_log.association_name(accounts, int(owner))
            self._log(f"reset the usage of {name}")


def _coordinators(accounts: Accounts) -> dict[str, tuple[str, ...]]:
    return {user.name: user.coordinates for user in accounts.users.values() if user.coordinates}


def _admin_levels(accounts: Accounts) -> dict[str, str]:
    users = accounts.users.values()
    return {user.name: user.admin_level for user in users if user.admin_level != "None"}
