"""What PrivateData keeps from a caller. The view applies it, so that no command has to."""

from dataclasses import replace
from typing import Any

from rota.api import Accounts, Association, Job, JobRecord, Reservation, Site
from rota.runtime import ROOT
from rota_live.calls import coordinators, rights
from rota_live.calls.call import Caller
from rota_live.settings import PrivacySettings


class Privacy:
    """One caller's, under one site. Nothing is kept from an operator."""

    def __init__(self, caller: Caller, site: Site, private: frozenset[str]) -> None:
        self.site, self.user, self._accounts = site, caller.user, site.accounts
        privileged = not private or rights.level(caller, site.accounts) >= rights.OPERATOR
        self.hidden = frozenset() if privileged else frozenset(map(str.lower, private))
        """The values of PrivateData that hold for this caller."""
        self.coordinated = coordinators.coordinated(caller, site.accounts)
        self._covered: dict[str | None, bool] = {}

    def require(self, kind: str) -> None:
        if kind in self.hidden:
            raise rights.Denied(f"PrivateData={kind} keeps this for operators")

    def coordinates(self, account: str | None) -> bool:
        if account not in self._covered:
            self._covered[account] = coordinators.covers(self.coordinated, self._accounts, account)
        return self._covered[account]

    def concerns(self, held: Job | JobRecord | Association) -> bool:
        """Whether it is the caller's own, or in an account that they coordinate."""
        return held.user == self.user or self.coordinates(held.account)

    def shows_job(self, job: Job | JobRecord) -> bool:
        return "jobs" not in self.hidden or self.concerns(job)

    @property
    def hides_usage(self) -> bool:
        """A figure of usage names its user, so `users` hides it too."""
        return "usage" in self.hidden or "users" in self.hidden

    def shows_usage(self, held: Job | JobRecord | Association) -> bool:
        return not self.hides_usage or self.concerns(held)

    def shows_association(self, entry: Association) -> bool:
        return "users" not in self.hidden or self.concerns(entry)

    def shows_reservation(self, reservation: Reservation) -> bool:
        """Whether a job of the caller's could use it."""
        if "reservations" not in self.hidden:
            return True
        if reservation.users and self.user not in reservation.users:
            return False
        return not reservation.accounts or not self._own_accounts().isdisjoint(reservation.accounts)

    def may_ask(self, query: str) -> bool:
        """A plugin may answer with anything that the controller knows."""
        return not self.hidden or query in self.site.settings(PrivacySettings).public_queries

    def shown_site(self) -> Site:
        if self.hidden.isdisjoint(("accounts", "users")):
            return self.site
        return replace(self.site, accounts=_MaskedAccounts(self), usage={})

    def _own_accounts(self) -> set[str]:
        """Those that the caller is in, and all above them."""
        accounts = self._accounts
        own = (entry.account for entry in accounts.associations if entry.user == self.user)
        return {ROOT, *(name for account in own for name in accounts.account_lineage(account))}

    def _masked(self) -> Accounts:
        """The tree with the same rows, of which those that are hidden say nothing."""
        whole, inherited_from, entries = self._accounts, self._own_accounts(), []
        for name in self.coordinated:
            inherited_from.update(whole.account_lineage(whole.charge(self.user, name).account))
        for row, entry in enumerate(whole.associations):
            if "accounts" in self.hidden and not self.coordinates(entry.account):
                entry = replace(entry, description="", organization="")
            if self.shows_association(entry) or (
                not entry.user and entry.account in inherited_from
            ):
                entries.append(entry)
            elif entry.user:
                # Every tree has root's own association, so that keeps its name.
                always = (entry.account, entry.user, entry.partition) == (ROOT, ROOT, None)
                user = ROOT if always else f"(private {row + 1})"
                entries.append(Association(account=entry.account, user=user))
            else:
                about = {"description": entry.description, "organization": entry.organization}
                entries.append(Association(account=entry.account, parent=entry.parent, **about))  # type: ignore[arg-type]
        shown = {entry.user for entry in whole.associations if self.shows_association(entry)}
        users = [user for user in whole.users.values() if user.name in shown]
        return Accounts(entries, list(whole.qos.values()), users)


class _MaskedAccounts(Accounts):
    """Made on first use, since most commands want only the rest of the site."""

    def __init__(self, privacy: Privacy) -> None:
        self._make = privacy._masked

    def __getattr__(self, name: str) -> Any:
        if make := vars(self).pop("_make", None):
            vars(self).update(vars(make()))
        return object.__getattribute__(self, name)
