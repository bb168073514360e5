"""What running jobs hold, added up by user, account, partition, QOS and node."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from rota.model.accounts import Accounts
from rota.model.cluster import Cluster, Partition, count_gres
from rota.model.job import Job
from rota.model.placement import allocated_tres


@dataclass(slots=True)
class Held:
    """The totals of some jobs. A suspended job still counts as running."""

    submitted: int = 0
    """Jobs that are pending or running."""
    jobs: int = 0
    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    tres: dict[str, int] = field(default_factory=dict)
    """As in AllocTRES, so a node that two jobs share counts twice."""
    on_node: dict[int, int] = field(default_factory=dict)
    """How many of the running jobs are on each node that has any."""
    running: dict[int, Job] = field(default_factory=dict)
    """The running jobs by id."""


Grouping = tuple[bool, ...]


class Holdings:
    """Counters for gates. Each way of grouping is kept up to date from its first use."""

    def __init__(
        self,
        cluster: Cluster,
        accounts: Accounts,
        jobs: Callable[[], Iterable[Job]],
        spent: Callable[[int | str], Mapping[str, float]] = lambda owner: {},
        bill: Callable[[Mapping[str, int], Partition], float] = lambda tres, partition: 0,
    ) -> None:
        self._spent, self._bill = spent, bill
        self._cluster, self._accounts, self._jobs = cluster, accounts, jobs
        self._groupings: list[Grouping] = []
        self._totals: dict[tuple[Hashable, ...], Held] = {}
        self._counted_in: dict[Hashable, list[Held]] = {}
        """By what jobs are grouped by, their totals in all groupings."""

    def of(
        self,
        *,
        user: str | None = None,
        account: str | None = None,
        association: int | None = None,
        partition: str | None = None,
        qos: str | None = None,
    ) -> Held:
        """The jobs that match all that is given. An account or association covers those below.

        The totals follow later changes, so a policy's object may keep them beside this `Holdings`.
        """
        key = (user, account, association, partition, qos)
        if (held := self._totals.get(key)) is not None:
            return held
        if (grouping := tuple([part is not None for part in key])) not in self._groupings:
            self._groupings.append(grouping)
            self._counted_in.clear()
            for job in self._jobs():
                groups = self._groups(job, grouping)
                self._count(job, 1, groups)
                if job.placement:
                    self._hold(job, 1, groups)
        return self._totals.setdefault(key, Held())

    def of_user(self, name: str) -> Held:
        return self.of(user=name)

    def of_account(self, name: str) -> Held:
        return self.of(account=name)

    def of_partition(self, name: str) -> Held:
        return self.of(partition=name)

    def of_qos(self, name: str) -> Held:
        return self.of(qos=name)

    def tres_seconds(self, owner: int | str) -> Mapping[str, float]:
        """Decayed past usage by TRES, and under `wall`, of an association's row or a named QOS."""
        return self._spent(owner)

    def billing(self, tres: Mapping[str, int], partition: Partition) -> float:
        """The rate at which these resources would be charged."""
        return self._bill(tres, partition)

    def _regroup(self, accounts: Accounts) -> None:
        """For the engine: the tree has other rows now."""
        self._accounts = accounts
        self._groupings.clear()
        self._totals.clear()
        self._counted_in.clear()

    def _of_only(self, jobs: Iterable[Job]) -> "Holdings":
        """For the engine: as if these running jobs were all that there is."""
        return Holdings(self._cluster, self._accounts, list(jobs).copy, self._spent, self._bill)

    @contextmanager
    def _beside(self, job: Job) -> Iterator["Holdings"]:
        """For the engine: as if one more job ran, for a moment."""
        jobs, self._jobs = self._jobs, lambda: [*jobs(), job]
        self._count(job, 1)
        self._hold(job, 1)
        try:
            yield self
        finally:
            self._jobs = jobs
            self._hold(job, -1)
            self._count(job, -1)

    def _groups(self, job: Job, grouping: Grouping) -> list[Held]:
        by_user, by_account, by_association, by_partition, by_qos = grouping
        totals, groups = self._totals, []
        user, qos = job.user if by_user else None, job.qos if by_qos else None
        spanned = dict.fromkeys(job.placement.partitions) if job.placement else None
        for account in self._accounts.account_lineage(job.account) if by_account else (None,):
            for row in self._accounts.lineage(job.association) if by_association else (None,):
                for partition in (spanned or (job.partition,)) if by_partition else (None,):
                    key = (user, account, row, partition, qos)
                    groups.append(totals.get(key) or totals.setdefault(key, Held()))
        return groups

    def _all_groups(self, job: Job) -> list[Held]:
        spanned = job.placement and job.placement.partitions
        where = frozenset(spanned) if spanned else job.shape.partition.name
        key = job.user, job.account, job.association, job.qos, where
        if (groups := self._counted_in.get(key)) is None:
            groups = [held for each in self._groupings for held in self._groups(job, each)]
            self._counted_in[key] = groups
        return groups

    def _count(self, job: Job, sign: int, groups: list[Held] | None = None) -> None:
        """For the engine: a job has come or gone."""
        for held in self._all_groups(job) if groups is None else groups:
            held.submitted += sign

    def _hold(self, job: Job, sign: int, groups: list[Held] | None = None) -> None:
        """For the engine: a job has taken or returned its placement."""
        placement = job.placement
        assert placement is not None
        tres = allocated_tres(job.shape, placement, self._cluster)
        tres["billing"] = int(job.billing)
        changes = [(name, sign * amount) for name, amount in tres.items() if amount]
        cpus, memory = sign * placement.total_cpus, sign * tres.get("mem", 0)
        gpus = sum(count_gres(gres, "gpu") for gres in placement.gres) if placement.gres else 0
        for held in self._all_groups(job) if groups is None else groups:
            held.jobs += sign
            held.cpus += cpus
            held.memory += memory
            held.gpus += sign * gpus
            totals, on_node = held.tres, held.on_node
            for name, change in changes:
                if total := totals.get(name, 0) + change:
                    totals[name] = total
                else:
                    del totals[name]
            for node in placement.nodes:
                if total := on_node.get(node, 0) + sign:
                    on_node[node] = total
                else:
                    del on_node[node]
            if sign > 0:
                held.running[job.id] = job
            else:
                del held.running[job.id]
