"""What a scheduler sees, and what it may propose."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from rota.model.arrays import Bools
from rota.model.cluster import Reservation
from rota.model.columns import Jobs
from rota.model.free import Free
from rota.model.job import Job, Victim
from rota.model.nodeset import NodeSet
from rota.model.placement import Placement
from rota.model.shape import Shape
from rota.model.verdicts import Wait


class Cycle(Protocol):
    """One call of the scheduler. Each proposal is checked and takes effect at once.

    A job that starts stays in `queue` until the call returns, and proposing to start it again
    does nothing.
    """

    now: int
    free: Free
    """The real free resources, which follow each proposal."""
    arrived: Sequence[Job]
    """The jobs that joined the queue since the last call."""
    freed: bool
    """Whether a job has ended, or anything else may have made room, since the last call."""
    running: Sequence[Job]
    """The jobs that are running or being stopped, the first `due` first."""
    ending: Sequence[Job]
    """The same jobs, the first `expected_end` first."""
    reservations: Mapping[str, Reservation]
    """The advance reservations that have not ended, by name."""
    withheld: NodeSet
    """Nodes that are no job's candidates. Set it to keep some. Each call starts with none but
    those that `rota_before_pass` has left here, which stay."""
    has_gates: bool
    """Whether any policy has a gate."""
    has_estimates: bool
    """Whether any policy estimates run times. A longer estimate for a running job raises
    `version`, but causes no call."""
    can_preempt: bool
    """Whether `victims` can ever name any."""
    shortcuts: bool
    """False asks for every pass to be made in full, even one that can change nothing."""

    @property
    def queue(self) -> Sequence[Job]:
        """The jobs that are free to start: by partition tier, then priority, then submission."""

    def stretch_end(self, position: int) -> int:
        """Where the jobs of one `kind` and array end, of which one is at this place in `queue`."""

    @property
    def shapes(self) -> Sequence[Shape]:
        """The distinct shapes in `queue`."""

    @property
    def jobs(self) -> Jobs:
        """All pending jobs as columns, for `where`."""

    def where(self, mask: Bools, most: int | None = None) -> Sequence[Job]:
        """The part of `queue` that a boolean array over `jobs` marks, or the first `most` of it."""

    @property
    def suspended(self) -> Sequence[Job]:
        """The jobs that a scheduler suspended, the first suspended first."""

    def watch_allocations(self) -> dict[Job, bool]:
        """The jobs that hold resources, to which each is added anew as that or its end changes.

        Delete those that you have read. One that ends while its value is False, which says that
        you never knew it, is deleted for you.
        """

    @property
    def version(self) -> int:
        """A number that rises with each change to the queue, its order, running jobs or nodes."""

    def one_arrival_since(self, version: int) -> bool:
        """Whether one job has joined the queue since that `version`, and nothing else changed."""

    @property
    def order_version(self) -> int:
        """A number that changes with the queue's order, but not as jobs start or join its back."""

    @property
    def nothing_fits(self) -> bool:
        """True if it is known that no queued job could start now, whatever the order."""

    def priority(self, job: Job) -> int:
        """A job's latest priority."""

    def candidates(self, job: Job, at: int | None = None, time_limit: int | None = None) -> NodeSet:
        """The nodes that suit a job, are in service, and are not reserved for others by then."""

    def place(
        self, job: Job, free: Free | None = None, among: NodeSet | None = None
    ) -> Placement | Wait:
        """Ask the selector where a job would go. Nothing changes.

        `free` defaults to the real state, and `among` to the job's candidates now.
        """

    def placement_alone(self, job: Job) -> Placement:
        """What a queued job would get on the empty cluster."""

    def gate(self, job: Job, placement: Placement | None = None) -> Wait | None:
        """Ask whether a limit or policy keeps a job back. Such a job should hold up no other."""

    def start(
        self, job: Job, placement: Placement | None = None, time_limit: int | None = None
    ) -> Wait | None:
        """Start a queued job, or say why not. It waits for resources if the reason is Resources.

        Without a placement the selector is asked for one. `time_limit` may lower the job's own
        as far as its `--time-min`.
        """

    def defer(self, job: Job, wait: Wait) -> Wait:
        """Note why a queued job is left waiting. Those behind it then wait for `Priority`."""

    def defer_stretch(self, first: int, end: int, wait: Wait) -> None:
        """Give a reason to the jobs of `queue[first:end]`, which are the rest of a stretch."""

    def reserve(self, job: Job, at: int) -> None:
        """Note when a queued job is expected to start. The scheduler keeps the room."""

    @property
    def may_preempt(self) -> Bools:
        """A new array over `jobs`, which marks all those for which `victims` could name any."""

    def victims(self, job: Job, among: Sequence[Job] | None = None) -> Sequence[Victim]:
        """The running jobs, or those of `among`, that a job may displace, the first to go first."""

    def cancel(self, job: Job, grace: int = 0) -> None:
        """Stop a running job as PREEMPTED. Its resources are free only once it has ended."""

    def requeue(self, job: Job, grace: int = 0) -> None:
        """The same, but queue it again if it allows that."""

    def suspend(self, job: Job, lend_cpus: bool = True) -> None:
        """Pause a running job. It keeps its memory and GRES, and its CPUs unless it lends them."""

    def resume(self, job: Job) -> bool:
        """Let a suspended job go on, if the CPUs that it lent are free."""

    def wake_at(self, time: int) -> None:
        """Ask to be called by then. Each call starts with no such request."""
