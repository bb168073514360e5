"""Which limits apply to a job, by Slurm's precedence.

The partition's QOS goes first, then the job's (the other way round under OverPartQOS), then the
job's association and those above it. The first to set a limit decides it, even if a later one is
stricter. The exception is that every association's Grp limits apply, unless a QOS sets that one.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rota.api import Accounts, Limits, Qos, Site
from rota_policy.limits.groups import Group
from rota_policy.limits.reasons import reason_code

Measure = Literal[
    "submitted",
    "jobs",
    "time",
    "spent",
    "held",
    "committed",
    "job_minutes",
    "job_size",
    "node_size",
    "least_size",
]


class LimitKind(NamedTuple):
    title: str
    measure: Measure
    replaces: str = ""
    """The limit of associations that this one of a QOS stands in for."""


KINDS: Mapping[str, LimitKind] = {
    "grp_submit": LimitKind("GrpSubmitJobs", "submitted"),
    "max_submit_per_account": LimitKind("MaxSubmitJobsPerAccount", "submitted", "max_submit"),
    "max_submit_per_user": LimitKind("MaxSubmitJobsPerUser", "submitted", "max_submit"),
    "max_submit": LimitKind("MaxSubmitJobs", "submitted"),
    "grp_jobs": LimitKind("GrpJobs", "jobs"),
    "grp_wall": LimitKind("GrpWall", "spent"),
    "max_jobs_per_account": LimitKind("MaxJobsPerAccount", "jobs", "max_jobs"),
    "max_jobs_per_user": LimitKind("MaxJobsPerUser", "jobs", "max_jobs"),
    "max_jobs": LimitKind("MaxJobs", "jobs"),
    "max_wall": LimitKind("MaxWall", "time"),
    "grp_tres_mins": LimitKind("GrpTRESMins", "spent"),
    "grp_tres": LimitKind("GrpTRES", "held"),
    "grp_tres_run_mins": LimitKind("GrpTRESRunMins", "committed"),
    "max_tres_mins": LimitKind("MaxTRESMins", "job_minutes"),
    "max_tres": LimitKind("MaxTRES", "job_size"),
    "max_tres_per_node": LimitKind("MaxTRESPerNode", "node_size"),
    "min_tres": LimitKind("MinTRES", "least_size"),
    "max_tres_per_account": LimitKind("MaxTRESPerAccount", "held"),
    "max_tres_per_user": LimitKind("MaxTRESPerUser", "held"),
}
"""By their fields in `Limits`, in the order in which Slurm names the one that a job breaks."""
_MET_BY_REQUEST = ("submitted", "time", "least_size")


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    """One limit on one resource."""

    field: str
    measure: Measure
    tres: str
    """Empty for a limit on jobs or on time."""
    limit: int
    group: Group
    owner: str
    reason: str
    decays: bool = True
    """Whether the past usage that it counts ever falls."""
    adds_up: bool = dataclasses.field(init=False)
    """Whether it limits the sum of what running jobs hold. A node that they share counts once."""
    gres: str = dataclasses.field(init=False)
    """The GRES that it limits, if any."""

    def __post_init__(self) -> None:
        adds_up = self.measure == "jobs" or (self.measure == "held" and self.tres != "node")
        kind, _, name = self.tres.partition("/")
        object.__setattr__(self, "adds_up", adds_up)
        object.__setattr__(self, "gres", name if kind == "gres" else "")


@dataclass(frozen=True, slots=True)
class JobLimits:
    """All that applies to one user, account, QOS and partition."""

    on_submission: tuple[Rule, ...]
    on_request: tuple[Rule, ...]
    """Those that a job can break all by itself."""
    on_start: tuple[Rule, ...]
    deny: bool
    """Such a job is refused, and does not wait."""
    bills: bool


def limits_set(limits: Limits) -> Iterator[tuple[str, str, int]]:
    """The field, the resource and the amount of each limit that is set."""
    for field in KINDS:
        value = getattr(limits, field)
        if isinstance(value, int):
            yield field, "", value
        elif value:
            yield from ((field, tres, amount) for tres, amount in value.items())


def limited(accounts: Accounts) -> set[tuple[str, str]]:
    """The field and the resource of every limit that anyone has."""
    # Most associations share one empty Limits.
    distinct = {id(entry.limits): entry.limits for entry in accounts.associations}
    everything = (*distinct.values(), *(qos.limits for qos in accounts.qos.values()))
    return {(field, tres) for limits in everything for field, tres, _ in limits_set(limits)}


class RuleBook:
    def __init__(self, site: Site) -> None:
        self._accounts, self._cluster = site.accounts, site.cluster
        self._known: dict[tuple[str, str | None, int, str, str], JobLimits] = {}
        self._shared: dict[tuple[object, ...], Rule] = {}
        self._children: dict[str | None, list[str]] = {}
        for entry in self._accounts.associations:
            if entry.user is None:
                self._children.setdefault(entry.parent, []).append(entry.account)

    def measures(self) -> set[Measure]:
        """What the site limits at all."""
        return {KINDS[field].measure for field, _ in limited(self._accounts)}

    def rules(
        self, user: str, account: str | None, row: int, qos: str, partition: str
    ) -> JobLimits:
        key = (user, account, row, qos, partition)
        rules = self._known.get(key)
        if rules is None:
            rules = self._known[key] = self._compile(*key)
        return rules

    def _compile(self, user: str, account: str | None, row: int, qos: str, where: str) -> JobLimits:
        in_force = self._qos_in_order(qos, where)
        decided: set[tuple[str, str]] = set()
        found = [rule for q in in_force for rule in self._of_qos(q, user, account, decided)]
        found += self._of_associations(row, decided)
        found = [rule for rule in found if not rule.tres or rule.tres in self._cluster.tres]
        # Those whom a limit covers share its rule, and with that the words of its refusals.
        found = [
            self._shared.setdefault((r.field, r.tres, r.owner, r.group.payer), r) for r in found
        ]
        # Slurm looks at counts of jobs and at time before it selects nodes, and at TRES after.
        found.sort(key=lambda rule: bool(rule.tres))
        return JobLimits(
            on_submission=tuple(rule for rule in found if rule.measure == "submitted"),
            on_request=tuple(rule for rule in found if rule.measure != "submitted"),
            on_start=tuple(rule for rule in found if rule.measure not in _MET_BY_REQUEST),
            deny=any("DenyOnLimit" in q.flags for q in in_force),
            bills=any(rule.tres == "billing" for rule in found),
        )

    def _qos_in_order(self, name: str, partition: str) -> list[Qos]:
        known, configured = self._accounts.qos, self._cluster.partitions.get(partition)
        own, shared = known.get(name), self.qos_named(configured.qos if configured else None)
        order = (own, shared) if own and "OverPartQOS" in own.flags else (shared, own)
        return list({qos.name: qos for qos in order if qos}.values())

    def qos_named(self, name: str | None) -> Qos | None:
        known = self._accounts.qos
        return known.get(name) or known.get(name.lower()) if name else None

    def _of_qos(
        self, qos: Qos, user: str, account: str | None, decided: set[tuple[str, str]]
    ) -> Iterator[Rule]:
        partitions = self._cluster.partitions.values()
        everyone = Group.of_qos(
            qos.name, (p.name for p in partitions if self.qos_named(p.qos) is qos)
        )
        for field, tres, amount in limits_set(qos.limits):
            if (field, tres) in decided:
                continue
            decided |= {(field, tres), (KINDS[field].replaces, tres)}
            group, owner = everyone, f"QOS {qos.name}"
            if field.endswith("_per_user"):
                group, owner = everyone.of_user(user), f"{owner}, for user {user},"
            elif field.endswith("_per_account"):
                if account is None:
                    continue
                group = everyone.of_account(account, self._children.get(account, ()))
                owner = f"{owner}, for account {account},"
            reason, decays = reason_code(field, tres, True), "NoDecay" not in qos.flags
            yield Rule(field, KINDS[field].measure, tres, amount, group, owner, reason, decays)

    def _of_associations(self, row: int, decided: set[tuple[str, str]]) -> Iterator[Rule]:
        for level in self._accounts.lineage(row):
            entry = self._accounts.associations[level]
            owner = f"account {entry.account}"
            if entry.user:
                owner = f"user {entry.user} in {owner}"
            for field, tres, amount in limits_set(entry.limits):
                if (field, tres) in decided:
                    continue
                shared = field.startswith("grp_")
                if not shared:
                    decided.add((field, tres))
                group = Group.of_association(level if shared else row)
                reason = reason_code(field, tres, False)
                yield Rule(field, KINDS[field].measure, tres, amount, group, owner, reason)
