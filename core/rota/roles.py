"""The objects that implement the scheduler's roles. Exactly one of each is active.

A role's factory is called with the `Site`, once for each assembly. Attributes and methods that
are described as optional may be left out, and a misspelt one is an error. Methods that are marked
as policy hooks are called like a policy's, so a role can follow events and save its state.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Protocol

from rota.cycle import Cycle
from rota.model.arrays import Floats, Ints
from rota.model.cluster import Partition
from rota.model.columns import Jobs
from rota.model.free import Free
from rota.model.job import Job, Victim
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.tree import Shares, Tree
from rota.model.verdicts import Wait


class PriorityType(Protocol):
    """Orders the queue.

    Optional: `fairshare`, the name of the fair-share algorithm to use unless `FairShareType`
    names one (with neither, or with `needs_fairshare = False`, `factors` is given None);
    `weights`, each column's weight by name, for `sprio -w`; and `constant = True` if a job's
    priority never changes, which spares the periodic calculation.
    A constant type may add `points(job)`, the sum of its factors for one job, which is quicker.
    `truncates = True` lets factors that differ only by a fraction tie, as in Slurm. `fifo = True`
    says that they only count submissions, so beside a site's factor they just break ties.
    """

    def factors(
        self, jobs: Jobs, fairshare: Floats | None, now: int
    ) -> Mapping[str, Floats | Ints]:
        """Named, weighted arrays with a value for each row of `jobs`: sprio's columns.

        `fairshare` is each row's factor. A job's priority is the sum of these and of the site's
        factors, less its nice, truncated, and at least 1; the queue goes by the sum itself. Name a
        TRES's column `tres/NAME`.
        """


class FairShareAlgorithm(Protocol):
    """A pure function from shares and usage to factors."""

    def __call__(self, tree: Tree) -> Shares: ...


class UsageType(Protocol):
    """Bills allocations, and accrues and decays usage. It is called with times that never fall."""

    def bill(self, tres: Mapping[str, int], partition: Partition) -> float:
        """The rate at which these resources are charged, for each second."""

    def start(self, job: Job, now: int) -> None:
        """The job starts or resumes running, at the rate `job.billing`."""

    def stop(self, job: Job, now: int) -> None:
        """The job ends or is suspended. Live, `job.end` may be long before `now`."""

    def calculated(self, now: int) -> Floats:
        """Each association's own usage, as the last periodic calculation up to `now` left it."""

    def current(self, now: int) -> Floats:
        """The same, with what has been charged since: sshare's RawUsage."""

    def tres_seconds(self, owner: int | str, now: int) -> Mapping[str, float]:
        """Decayed usage by TRES, and under `wall`, of an association's subtree or a named QOS."""

    def reset(self, owner: int | str, now: int) -> None:
        """Forget the usage of a named QOS, or an association's own: sacctmgr's `RawUsage=0`."""

    def save(self, now: int) -> Any:
        """Its state as JSON, keyed by names, so that it outlives changes to the account tree."""

    def restore(self, state: Any) -> None:
        """Take over saved state. Running jobs are announced with `start` afterwards."""


class SelectType(Protocol):
    """Chooses nodes.

    Optional: `monotone = True` if a shape that does not fit can fit only after something is
    freed, whoever asks, which lets the engine skip attempts, or `monotone(shape)` if that holds
    only for some; `spans_partitions = True` if a job's node list may reach outside its partition;
    `scores(free)`, its own score for each node, for `--decisions`; and
    `admit(job, candidates, empty)`, which is asked once for each shape and returns a `Reject`, a
    `Wait` for ever, or None. Without `admit`, a job that does not fit the empty cluster waits for
    ever.
    """

    def select(
        self, job: Job, candidates: NodeSet, free: Free, scores: Floats | None
    ) -> Placement | Wait:
        """Place `job.shape` on some of the candidates, and change nothing.

        The candidates already meet the shape's features and minimums. `free` may be an imagined
        future. `scores` is the sum of the `node_score` policies by node, higher being better,
        or None if there is none.
        """


class SchedulerType(Protocol):
    """Decides which jobs start when. Preemption and gang turns happen around it, unasked.

    Optional: `plan(cycle)`, which is called when someone asks for expected starts, and proposes
    nothing but `cycle.reserve`.
    """

    def schedule(self, cycle: Cycle) -> None:
        """Look at the queue and make proposals.

        It is called when something has changed, and at the times it asks for with `wake_at`.
        """


class PreemptType(Protocol):
    """Says who may displace whom.

    Optional: `inert = True` if nobody can at this site, which spares the asking; and
    `may_preempt(jobs)`, a boolean for each row, false where that job can never have a victim.
    """

    def victims(self, job: Job, running: Sequence[Job], now: int) -> Sequence[Victim]:
        """Those of `running` that `job` may displace, the first to go first."""


class RoleOptions(NamedTuple):
    """Every optional attribute, with its role and its default. Its protocol says what it means."""

    fairshare: Annotated[str | None, "priority"] = None
    needs_fairshare: Annotated[bool, "priority"] = True
    weights: Annotated[Mapping[str, float], "priority"] = {}
    constant: Annotated[bool, "priority"] = False
    points: Annotated[Callable[[Job], Any] | None, "priority"] = None
    truncates: Annotated[bool, "priority"] = False
    fifo: Annotated[bool, "priority"] = False
    monotone: Annotated[bool | Callable[..., bool], "select"] = False
    spans_partitions: Annotated[bool, "select"] = False
    scores: Annotated[Callable[..., Any] | None, "select"] = None
    admit: Annotated[Callable[..., Any] | None, "select"] = None
    plan: Annotated[Callable[..., None] | None, "scheduler"] = None
    inert: Annotated[bool, "preempt"] = False
    may_preempt: Annotated[Callable[[Jobs], Any] | None, "preempt"] = None
    one_host: Annotated[bool, "dispatch"] = False
