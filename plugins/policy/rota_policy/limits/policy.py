"""The hooks: what is refused, what waits for ever, and what waits its turn."""

from collections.abc import Callable
from typing import Any

from rota.api import Holdings, Job, JobSpec, Placement, Reject, Site, Wait, hookimpl, never_reserves
from rota_policy.limits.checks import Checks, describe_limit, requested_tres
from rota_policy.limits.rules import JobLimits, RuleBook
from rota_policy.limits.settings import enforced

BAD_ACCOUNT = "Invalid account or account/partition combination specified"
BAD_QOS = "Invalid qos specification"
OVER_LIMIT = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"

_STANDARD_QOS = ("normal",)
_CHOICES_SHOWN = 12


class Enforcer:
    def __init__(self, site: Site) -> None:
        self._site, self._accounts, self._cluster = site, site.accounts, site.cluster
        enforce = enforced(site)
        # A replay that was given no files makes up the associations and QOS that it meets.
        strict = not site.mode.invent_accounts
        knows_associations = site.accounts.associations_supplied or strict
        self._needs_qos = "QOS" in enforce and (site.accounts.qos_supplied or strict)
        self._needs_association = "ASSOCIATIONS" in enforce and knows_associations
        self._allowed_qos = (
            site.accounts.inherited(lambda entry: entry.qos)
            if "QOS" in enforce and knows_associations
            else None
        )
        self._book, self._checks = RuleBook(site), Checks(site)
        self._measures = self._book.measures() if "LIMITS" in enforce else set()

    def hooks_with_work(self) -> list[Callable[..., Any]]:
        """A hook that is left out costs nothing."""
        measures = self._measures
        hooks: list[Callable[..., Any]] = []
        if not measures.isdisjoint(("time", "spent", "held", "job_size")):
            hooks.append(self.rota_job_submit)
        reserved = any("RequiresReservation" in qos.flags for qos in self._accounts.qos.values())
        if measures or reserved or self._needs_association or self._needs_qos:
            hooks.append(self.rota_job_admit)
        if measures - {"submitted", "time"}:
            hooks.append(self.rota_job_gate)
        if not measures.isdisjoint(("committed", "spent")):
            hooks.append(self.rota_before_pass)
        return hooks

    @hookimpl
    def rota_before_pass(self) -> None:
        """A running job's time limit may have changed since the last pass, within the second."""
        self._checks.forget_tallies()

    @hookimpl
    def rota_job_submit(self, request: JobSpec) -> JobSpec | None:
        """Where a request leaves room, fit it to the limits: no time limit, or a range of nodes."""
        ranged = request.max_nodes is not None and request.max_nodes > (request.nodes or 1)
        if request.time_limit is not None and not ranged:
            return None
        partition = self._cluster.default_partition
        if request.partition:
            partition = self._cluster.partitions.get(request.partition.partition(",")[0])
        if partition is None:
            return None
        user, where = request.user, partition.name
        account, row, qos = self._accounts.charge(user, request.account, where, request.qos)
        rules = self._book.rules(user, account, row, qos, where).on_request
        changes = {}
        if request.time_limit is None and partition.default_time is None:
            longest = min((rule.limit for rule in rules if rule.field.endswith("wall")), default=0)
            if (request.time_min or 1) <= longest < partition.max_time:
                changes["time_limit"] = longest
        if ranged:
            sizes = (
                r.limit for r in rules if r.tres == "node" and r.measure in ("held", "job_size")
            )
            most = min(sizes, default=0)
            if (request.nodes or 1) <= most < (request.max_nodes or 0):
                changes["max_nodes"] = most
        return request.replace(**changes) if changes else None

    @hookimpl
    def rota_job_admit(self, job: Job, usage: Holdings, occasion: str) -> Reject | Wait | None:
        accepted = occasion == "review"
        if self._needs_association and job.association < 0:
            detail = self._no_association(job)
            return Wait("InvalidAccount", detail) if accepted else Reject(BAD_ACCOUNT, detail)
        # As in Slurm, one bad name refuses a whole list.
        named = job.spec.qos if occasion == "submit" else None
        for name in self._accounts.qos_named(named) if named and "," in named else ():
            if problem := self._not_usable(job, name):
                return Reject(BAD_QOS, problem)
        if problem := self._qos_problem(job):
            return Wait("InvalidQOS", problem) if accepted else Reject(BAD_QOS, problem)
        if not self._measures:
            return None
        rules = self._rules(job)
        if not accepted:
            new = len(set(job.spec.array.tasks)) if job.spec.array and occasion == "submit" else 1
            for rule in rules.on_submission:
                if (present := rule.group.submitted(usage)) + new > rule.limit:
                    figures = f"with {present} pending or running and {new} more submitted"
                    return Reject(OVER_LIMIT, f"{rule.reason}: {describe_limit(rule)}, {figures}")
        return self._validate_request(job, rules, usage, rules.deny and not accepted)

    def _validate_request(
        self, job: Job, rules: JobLimits, usage: Holdings, deny: bool
    ) -> Reject | Wait | None:
        if not rules.on_request:
            return None
        tres = requested_tres(job)
        if rules.bills:
            tres["billing"] = int(usage.billing(tres, job.shape.partition))
        wait = None
        for rule in rules.on_request:
            if problem := self._checks.check_request(rule, job, tres, deny):
                detail = f"{describe_limit(rule)}, and {problem}"
                if deny and rule.measure != "jobs":
                    return Reject(OVER_LIMIT, f"{rule.reason}: {detail}")
                wait = wait or Wait(rule.reason, detail, never=True)
        return wait

    @hookimpl
    @never_reserves
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
        partition = job.shape.partition.name
        rules = self._book.rules(job.user, job.account, job.association, job.qos, partition)
        return self._checks.check_start(rules, job, placement, usage, now)

    def _rules(self, job: Job) -> JobLimits:
        return self._book.rules(job.user, job.account, job.association, job.qos, job.partition)

    def _no_association(self, job: Job) -> str:
        own = [entry for entry in self._accounts.associations if entry.user == job.user]
        if not own:
            return f"user {job.user} is in no account"
        choices = [
            e.account + (f" (in partition {e.partition})" if e.partition else "") for e in own
        ]
        return f"user {job.user} may use {_some(choices)}, not {job.account} in {job.partition}"

    def _not_usable(self, job: Job, name: str) -> str | None:
        if self._needs_qos and name not in self._accounts.qos:
            return f"there is no QOS {name}, only {_some(list(self._accounts.qos))}"
        if self._allowed_qos and job.association >= 0:
            allowed = self._allowed_qos[job.association]
            # A replay's files may have left the lists out. Live, no list means what sacctmgr shows.
            if allowed is None and not self._site.mode.invent_accounts:
                allowed = _STANDARD_QOS
            if allowed is not None and name not in allowed:
                owner = f"user {job.user} in account {job.account}"
                return f"{owner} may use {_some(list(allowed)) or 'no QOS'}, not {name}"
        return None

    def _qos_problem(self, job: Job) -> str | None:
        if problem := self._not_usable(job, job.qos):
            return problem
        qos = self._accounts.qos.get(job.qos)
        if qos and "RequiresReservation" in qos.flags and not job.spec.reservation:
            return f"QOS {qos.name} may be used only in a reservation"
        return None


def _some(names: list[str]) -> str:
    return ", ".join(names[:_CHOICES_SHOWN] + ["..."] * (len(names) > _CHOICES_SHOWN))
