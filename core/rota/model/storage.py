"""The accounting storage role: the records of jobs and steps, and the stores that keep them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from rota.errors import RotaError
from rota.model.accounts import Accounts


@dataclass(slots=True, kw_only=True)
class JobRecord:
    """One attempt of one job, as it last stood. `id` and `attempt` identify it."""

    id: str
    """As the history writes it. Live, it is `str(number)`."""
    attempt: int = 0
    """How many times the job had been requeued before."""
    number: int
    """Its id in the engine: sacct's JobIDRaw."""
    array_id: int | None = None
    array_task: int | None = None
    cluster: str = ""
    name: str = ""
    user: str
    account: str = ""
    partition: str = ""
    qos: str = ""
    state: str
    """As sacct names it, or REJECTED."""
    reason: str = ""
    """Slurm's code for why it last waited."""
    message: str = ""
    """Why it was rejected or could not be launched, in words."""
    submit: int
    eligible: int | None = None
    start: int | None = None
    end: int | None = None
    suspended: int = 0
    """Seconds spent suspended, up to `suspended_at`."""
    suspended_at: int | None = None
    """Since when it has been suspended, if it is now."""
    time_limit: int | None = None
    """None is unlimited."""
    priority: int = 0
    exit_code: int = 0
    signal: int = 0
    cancelled_by: str = ""
    cpus: int = 0
    """What it was given or, if it has not started, what it asked for. So is `nodes`."""
    nodes: int = 0
    node_list: str = ""
    """A hostlist, such as `n[1-4]`."""
    req_tres: Mapping[str, int] = field(default_factory=dict)
    alloc_tres: Mapping[str, int] = field(default_factory=dict)
    constraints: str = ""
    reservation: str = ""
    comment: str = ""
    uid: int | None = None
    gid: int | None = None
    wckey: str = ""
    work_dir: str = ""
    submit_line: str = ""
    std_out: str = ""
    std_err: str = ""
    std_in: str = ""
    """This and the fields below keep their defaults in a record or a store that predates them."""
    exclusive: str = ""
    """NO, NODE or USER."""
    oversubscribe: str = ""
    """NO, YES, or OK where only its partition allows it."""
    req_qos: str = ""
    """The QOS that it named, or several with commas between."""
    memory_per_cpu: int | None = None
    """MB, as asked for or by default. So is `memory_per_node`, where 0 is all of it."""
    memory_per_node: int | None = None
    licenses: str = ""
    """As in `matlab:2,ansys:1`."""
    segment_size: int | None = None

    def elapsed(self, now: int) -> int:
        """Seconds run so far, which leaves out time spent suspended."""
        if self.start is None:
            return 0
        until = next(t for t in (self.suspended_at, self.end, now) if t is not None)
        return max(until - self.start - self.suspended, 0)


@dataclass(slots=True, kw_only=True)
class StepRecord:
    """One step, as it last stood. `job`, `attempt` and `step` identify it."""

    job: str
    """The `id` of its job's record."""
    attempt: int = 0
    step: str
    """`batch`, `interactive`, or a number counted from 0."""
    name: str = ""
    state: str
    start: int
    end: int | None = None
    exit_code: int = 0
    signal: int = 0
    tasks: int = 1
    cpus: int = 1
    nodes: int = 1
    node_list: str = ""
    alloc_tres: Mapping[str, int] = field(default_factory=dict)
    user_cpu: float = 0
    """CPU seconds, over all of its tasks. So is `system_cpu`."""
    system_cpu: float = 0
    max_rss_kb: int | None = None
    """The peak memory of its largest task."""
    max_rss_node: str = ""
    submit_line: str = ""
    gpu_utilization: int | None = None
    """Its mean percent, summed over its GPUs. `gpu_memory_kb` is its peak on them all."""
    gpu_memory_kb: int | None = None


class StorageError(RotaError):
    """The storage cannot be reached or written just now. Open it again later, and repeat."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobQuery:
    """Which records are wanted: those that pass every test that is not None."""

    numbers: Collection[int] | None = None
    """Jobs with one of these numbers, and all tasks of arrays with one."""
    users: Collection[str] | None = None
    accounts: Collection[str] | None = None
    partitions: Collection[str] | None = None
    qos: Collection[str] | None = None
    names: Collection[str] | None = None
    """In lower case. A job's own may be in any."""
    states: Collection[str] | None = None
    since: int | None = None
    """Those that had not ended before this time."""
    until: int | None = None
    """Those that had been submitted by this time."""

    def matches(self, job: JobRecord) -> bool:
        """The definition, and all that a store with no indexes needs."""
        return (
            (self.numbers is None or job.number in self.numbers or job.array_id in self.numbers)
            and (self.users is None or job.user in self.users)
            and (self.accounts is None or job.account in self.accounts)
            and (self.partitions is None or job.partition in self.partitions)
            and (self.qos is None or job.qos in self.qos)
            and (self.names is None or job.name.lower() in self.names)
            and (self.states is None or job.state in self.states)
            and (self.since is None or job.end is None or job.end >= self.since)
            and (self.until is None or job.submit <= self.until)
        )


class Store(Protocol):
    """An open connection, used by one thread at a time. Several may be open on one location.

    What a call has written is durable, and seen by the others, once it returns.
    """

    def write(self, jobs: Sequence[JobRecord], steps: Sequence[StepRecord] = ()) -> None:
        """Keep records. Each replaces any earlier one of its identity, so repeating is harmless."""

    def jobs(self, query: JobQuery) -> Iterable[JobRecord]:
        """The records that match, by rising number and then attempt."""

    def steps(self, jobs: Collection[str]) -> Iterable[StepRecord]:
        """The steps of all attempts of the jobs with these ids, in any order.

        It may be called while the result of `jobs` is being read.
        """

    def last_number(self) -> int:
        """The highest job number kept, or 0. A new controller counts on from it."""

    def save_accounts(self, accounts: Accounts) -> None:
        """Replace the associations, QOS and users."""

    def load_accounts(self) -> Accounts | None:
        """What was saved, in the same order, or None if nothing was."""

    def save_usage(self, usage: Any) -> None:
        """Replace the usage plugin's saved state, which is JSON."""

    def load_usage(self) -> Any:
        """What was saved, or None."""

    def close(self) -> None: ...


class StorageType(Protocol):
    """Opens stores. Building one does no I/O, since a replay must not touch the site's."""

    def location(self, home: Path) -> str:
        """Where a live cluster with this home keeps its records."""

    def open(self, location: str) -> Store:
        """Connect, and set up an empty location. Raise InputError for one that is not usable."""
