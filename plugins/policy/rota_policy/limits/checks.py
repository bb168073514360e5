"""Whether a job keeps within one limit: by itself, and beside the jobs that run."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

from rota.api import (
    UNLIMITED,
    Holdings,
    Job,
    Placement,
    Site,
    Wait,
    allocated_tres,
    format_size,
    format_time,
)
from rota_policy.limits.rules import KINDS, JobLimits, Rule
from rota_policy.limits.settings import Decay, enforced
from rota_policy.tally import Tally

Tres = Mapping[str, int]
_Again = Callable[[], Wait | None]

_HOUR = 3600
_MINUTES = ("spent", "committed", "job_minutes")


def describe_limit(rule: Rule) -> str:
    """The limit in sacctmgr's terms."""
    if rule.tres:
        value = f"{rule.tres}={_size(rule, rule.limit)}"
    else:
        value = format_time(rule.limit) if rule.field.endswith("wall") else str(rule.limit)
    return f"{rule.owner} has {KINDS[rule.field].title} {value}"


def _size(rule: Rule, amount: int) -> str:
    sized = rule.tres == "mem" and rule.measure not in _MINUTES
    return format_size(amount) if sized else f"{amount:,}"


def _minutes(rule: Rule, seconds: float) -> str:
    return (
        f"{math.ceil(seconds / 60):,} {rule.tres}-minutes"
        if rule.tres
        else format_time(int(seconds))
    )


def _at_limit(rule: Rule, held: int, amount: int, least: int) -> Wait:
    # With less than this placement gives, a job of the same kind might yet be within it.
    alike = least > 0 and held + least > rule.limit
    figures = f"{held} running"
    if rule.tres:
        figures = f"{_size(rule, held)} in use and {_size(rule, amount)} more needed"
    return Wait(rule.reason, f"{describe_limit(rule)}, with {figures}", alike=alike)


def requested_tres(job: Job) -> dict[str, int]:
    """What a job is sure to be given, wherever it runs."""
    shape = job.shape
    tres = dict(shape.tres)
    if not (shape.memory or shape.memory_per_cpu or shape.memory_per_gpu):
        tres.pop("mem", None)
    return tres


class Checks:
    def __init__(self, site: Site) -> None:
        self._site, self._safe = site, "SAFE" in enforced(site)
        decay = site.settings(Decay)
        self._period = decay.priority_calc_period
        self._half_life = decay.priority_decay_half_life % UNLIMITED
        self._resets = decay.priority_usage_reset_period.upper() not in ("NONE", "NOW")
        self._said = lru_cache(4096)(_at_limit)
        """After each end, a long queue is told the same few things over and over."""
        self._tallied_at: int | None = None
        self._tallies: dict[tuple[object, ...], Tally[float]] = {}

    def forget_tallies(self) -> None:
        self._tallied_at = None

    def check_request(self, rule: Rule, job: Job, tres: Tres, deny: bool = False) -> str | None:
        """How a job with these resources breaks a limit even if no other job exists."""
        measure, amount = rule.measure, tres.get(rule.tres, 0)
        if measure in ("held", "job_size"):
            return f"the job needs {_size(rule, amount)}" if amount > rule.limit else None
        if measure == "jobs":
            return None if rule.limit else "no job may run"
        if measure == "least_size":
            return f"the job has {_size(rule, amount)}" if amount < rule.limit else None
        if measure == "node_size":
            each = amount // tres["node"]
            return f"the job needs {_size(rule, each)} on each" if each > rule.limit else None
        if measure == "spent" and not (self._safe or (deny and not rule.tres)):
            return None
        if self._needed(rule, job, tres) <= rule.limit * (60 if rule.tres else 1):
            return None
        if job.time_limit >= UNLIMITED:
            return "the job has no time limit"
        if rule.tres:
            return f"the job needs {_minutes(rule, self._needed(rule, job, tres))}"
        return f"the job asks for {format_time(job.time_limit)}"

    def _needed(self, rule: Rule, job: Job, tres: Tres) -> float:
        """The seconds, or resource-seconds, that the job may use."""
        if not rule.tres:
            return job.time_limit
        qos = self._site.accounts.qos.get(job.qos)
        factor = qos.usage_factor if qos and self._safe and "UsageFactorSafe" in qos.flags else 1
        return tres.get(rule.tres, 0) * job.time_limit * factor

    def check_start(
        self, rules: JobLimits, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
        """Why a job may not start now with this placement."""
        for rule in rules.on_start:
            if rule.adds_up:
                # Every pass asks about most of the queue, so the usual amounts cost no call.
                if not (name := rule.tres):
                    amount = 1
                elif name == "cpu":
                    amount = placement.total_cpus
                elif rule.gres and not placement.gres:
                    continue
                else:
                    amount = self._amount(rule, job, placement, usage)
                if amount and rule.group.held(usage, name) + amount > rule.limit:
                    return self._over(rule, rules, job, placement, usage)
                continue
            if rule.measure == "held":
                refusal = self._nodes_held(rule, job, placement, usage)
            else:
                tres = self._given(rule, job, placement, usage)
                refusal = self._check_use(rule, job, tres, usage, now)
            if refusal:
                return refusal
        return None

    def _over(
        self, broken: Rule, rules: JobLimits, job: Job, placement: Placement, usage: Holdings
    ) -> Wait:
        """The wait for a limit that adds up, with `again` if all the limits before it do too."""
        met, requested = rules.on_start[: rules.on_start.index(broken) + 1], requested_tres(job)
        counted = [
            (rule, amount, requested.get(rule.tres, 0) if rule.tres else 1)
            for rule in met
            if rule.adds_up and (amount := self._amount(rule, job, placement, usage))
        ]
        wait = _at_limit(broken, broken.group.held(usage, broken.tres), *counted[-1][1:])
        if all(rule.adds_up for rule in met):
            wait.again = self._again(counted, usage)
        return wait

    def _again(self, counted: list[tuple[Rule, int, int]], usage: Holdings) -> _Again:
        """What gives the first of these limits that a job with these amounts would still break."""
        said = self._said
        limits = [(r.group.totals(usage), r.tres, r.limit - n, r, n, m) for r, n, m in counted]

        def again() -> Wait | None:
            for totals, tres, room, rule, amount, least in limits:
                held = 0  # As `Group.held`: a call would be a third of a long queue's cost.
                for sign, each in totals:
                    held += sign * (each.tres.get(tres, 0) if tres else each.jobs)
                if held > room:
                    return said(rule, held, amount, least)
            return None

        return again

    def _amount(self, rule: Rule, job: Job, placement: Placement, usage: Holdings) -> int:
        """What a job would add to what a limit counts."""
        if not rule.tres:
            return 1
        if not rule.gres:
            return self._given(rule, job, placement, usage).get(rule.tres, 0)
        total = 0
        for on_node in placement.gres:
            for name, count in on_node.items():
                if name == rule.gres or name.partition(":")[0] == rule.gres:
                    total += count
        return total

    def _given(self, rule: Rule, job: Job, placement: Placement, usage: Holdings) -> Tres:
        tres = allocated_tres(job.shape, placement, self._site.cluster)
        if rule.tres == "billing":
            tres["billing"] = int(usage.billing(tres, job.shape.partition))
        return tres

    def _check_use(
        self, rule: Rule, job: Job, tres: Tres, usage: Holdings, now: int
    ) -> Wait | None:
        if problem := self.check_request(rule, job, tres):
            return Wait(rule.reason, f"{describe_limit(rule)}, and as placed {problem}")
        if rule.measure == "committed":
            return self._committed(rule, job, tres, usage, now)
        return self._spent(rule, job, tres, usage, now) if rule.measure == "spent" else None

    def _nodes_held(
        self, rule: Rule, job: Job, placement: Placement, usage: Holdings
    ) -> Wait | None:
        """A node counts once, however many of the group's jobs are on it."""
        nodes = rule.group.nodes(usage)
        amount = sum(node not in nodes for node in placement.nodes)
        if not amount or len(nodes) + amount <= rule.limit:
            return None
        return _at_limit(
            rule, len(nodes), amount, job.shape.min_nodes if job.shape.exclusive else 0
        )

    def _committed(
        self, rule: Rule, job: Job, tres: Tres, usage: Holdings, now: int
    ) -> Wait | None:
        needed = self._needed(rule, job, tres)
        if not needed:
            return None
        remaining = self._remaining(rule, usage, now)
        if remaining + needed <= rule.limit * 60:
            return None
        figures = (
            f"{_minutes(rule, remaining)} left to running jobs and {_minutes(rule, needed)} needed"
        )
        # What is left to a job with no time limit never shrinks to speak of.
        until = self._calculation_after(now) if remaining < UNLIMITED / 2 else None
        return Wait(rule.reason, f"{describe_limit(rule)}, with {figures}", until)

    def _remaining(self, rule: Rule, usage: Holdings, now: int) -> float:
        """What running jobs may yet use. Like past usage, it moves only at each calculation."""
        if now != self._tallied_at:
            self._tallied_at, self._tallies = now, {}
        total = 0.0
        for sign, term in rule.group.terms:
            if (key := (rule.tres, *term.items())) not in self._tallies:
                self._tallies[key] = Tally(
                    float, lambda so_far, job: so_far + self._left_to(job, rule.tres, now)
                )
            total += sign * self._tallies[key].of(usage.of(**term).running)
        return total

    def _left_to(self, job: Job, tres: str, now: int) -> float:
        assert job.placement is not None and job.start is not None
        if tres == "cpu":
            amount = job.placement.total_cpus
        elif tres == "billing":
            amount = int(job.billing)
        elif tres:
            amount = allocated_tres(job.shape, job.placement, self._site.cluster).get(tres, 0)
        else:
            amount = 1
        qos = self._site.accounts.qos.get(job.qos)
        factor = qos.usage_factor if qos and tres else 1
        calculated = self._calculation_after(now) - self._period
        left = job.time_limit - max(job.elapsed(max(calculated, job.start)), 0)
        return amount * factor * max(left, 0)

    def _spent(self, rule: Rule, job: Job, tres: Tres, usage: Holdings, now: int) -> Wait | None:
        spent = usage.tres_seconds(rule.group.payer).get(rule.tres or "wall", 0)
        allowed: float = rule.limit * (60 if rule.tres else 1)
        needed, remaining = self._needed(rule, job, tres), 0.0
        if not (allowed or needed):
            return None
        if self._safe and needed:
            remaining = self._remaining(rule, usage, now)
            # Slurm counts whole minutes, so usage that has decayed below one is none.
            allowed = min(allowed, allowed - needed - remaining + 60)
        if spent < allowed:
            return None
        figures = f"{_minutes(rule, spent // 60 * 60)} used"
        if self._safe and needed:
            figures += f", {_minutes(rule, remaining)} left to running jobs"
            figures += f" and {_minutes(rule, needed)} needed"
        until = self._falls_by(rule, spent, allowed, remaining, now)
        never = until is None and not remaining
        return Wait(rule.reason, f"{describe_limit(rule)}, with {figures}", until, never=never)

    def _falls_by(
        self, rule: Rule, spent: float, allowed: float, remaining: float, now: int
    ) -> int | None:
        """The first calculation at which usage could be below what is allowed."""
        if not (rule.decays and rule.limit and (self._half_life or self._resets)):
            return None
        if remaining:
            return self._calculation_after(now) if remaining < UNLIMITED / 2 else None
        # Resets follow the calendar, in which hours begin on a quarter in every time zone.
        quarter = _HOUR // 4
        waits = [quarter - (now + self._site.epoch) % quarter] if self._resets else []
        if self._half_life:
            # Early rather than late: decay is applied in steps, and only approximately.
            waits.append(int(0.99 * self._half_life * math.log2(spent / allowed)) - self._period)
        return self._calculation_after(now + max(min(waits) - 1, 0))

    def _calculation_after(self, time: int) -> int:
        return time + self._period - (time - self._site.origin) % self._period
