"""Every hook that a plugin can implement. An implementation takes only the arguments it needs.

Role hooks return `{name: factory}`, and slurm.conf chooses one name for each role. Policy hooks
are called on every policy that is switched on, in the order of `Policies=`, and then on the
objects that implement the scheduler's roles. Any policy hook may also take `site`.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import pluggy

from rota.cycle import Cycle
from rota.model.arrays import Bools, Floats
from rota.model.cluster import Nodes, Reservation
from rota.model.columns import Jobs
from rota.model.dispatch import DispatchType
from rota.model.free import Free
from rota.model.holdings import Holdings
from rota.model.job import Job, JobEvent
from rota.model.nodeset import NodeSet
from rota.model.options import JobOption
from rota.model.placement import Placement
from rota.model.request import JobSpec
from rota.model.settings import Settings
from rota.model.shape import Shape
from rota.model.site import Site
from rota.model.storage import StorageType
from rota.model.submission import Caller, SubmissionDetails
from rota.model.verdicts import Reject, Wait
from rota.roles import (
    FairShareAlgorithm,
    PreemptType,
    PriorityType,
    SchedulerType,
    SelectType,
    UsageType,
)

_Gate = TypeVar("_Gate")
hookimpl = pluggy.HookimplMarker("rota")
"""Marks a function or method as the implementation of the hook of its name.

`@hookimpl(specname="rota_job_gate")` names the hook instead, so that one module can implement it
several times. `tryfirst=True` and `trylast=True` move it among a policy hook's implementations.
"""


def never_reserves(gate: _Gate) -> _Gate:
    """Marks a `rota_job_gate` that never answers with `reserve`, which spares it some questions."""
    vars(gate)["never_reserves"] = True
    return gate


def rota_priority_types() -> Mapping[str, Callable[[Site], PriorityType]]:
    """Choices for `PriorityType`, such as `priority/basic`."""


def rota_fairshare_algorithms() -> Mapping[str, Callable[[Site], FairShareAlgorithm]]:
    """Choices for `FairShareType`, such as `fairshare/classic`."""


def rota_usage_types() -> Mapping[str, Callable[[Site], UsageType]]:
    """Choices for `UsageType`, such as `usage/decay`."""


def rota_select_types() -> Mapping[str, Callable[[Site], SelectType]]:
    """Choices for `SelectType`, such as `select/cons_tres`."""


def rota_scheduler_types() -> Mapping[str, Callable[[Site], SchedulerType]]:
    """Choices for `SchedulerType`, such as `sched/backfill`."""


def rota_preempt_types() -> Mapping[str, Callable[[Site], PreemptType]]:
    """Choices for `PreemptType`, such as `preempt/qos`."""


def rota_accounting_storage_types() -> Mapping[str, Callable[[Site], StorageType]]:
    """Choices for `AccountingStorageType`, such as `accounting_storage/sqlite`."""


def rota_dispatch_types() -> Mapping[str, Callable[[Site], DispatchType]]:
    """Choices for `DispatchType`, such as `dispatch/local`. A replay uses none."""


def rota_policy(site: Site) -> object | None:
    """An object whose marked methods are further policy hooks, or None if there is no work here.

    It is for a policy with settings or state, and is called once for each assembly: at a start, on
    a change of the configuration or the accounts, and when a user first joins an account. Only what
    `rota_save_state` gives passes from one object to the next.
    """


def rota_job_submit(
    request: JobSpec,
    now: int,
    tell: Callable[[str], None],
    submission: SubmissionDetails | None,
    previous: Job | None,
    caller: Caller,
    jobs: Mapping[int, Job],
    reservations: Mapping[str, Reservation],
    site: Site,
) -> JobSpec | tuple[JobSpec, SubmissionDetails] | Reject | None:
    """Change a request, with `request.replace(...)`, or refuse it. Called on submit and modify.

    Each policy sees the request as the one before left it. A user who joins an account by naming
    it does so afterwards, so `site.accounts` may not have them yet. `jobs` are the unfinished.

    `tell(text)` shows the user a message, whatever the answer. A replay sums them up at its end.
    `submission` is None for a recorded job. To change a new batch job's script, folder, files or
    environment, return the request and a `dataclasses.replace` of it.

    A rule that takes `previous` judges updates itself: that is the job as it is, or None for a new
    one, and `request` is what it would become. Any other never meets its own output. It is asked
    about the request that it first saw, without the update and with it, and the difference counts.
    """


def rota_job_admit(
    job: Job,
    usage: Holdings,
    now: int,
    occasion: Literal["submit", "modify", "review"],
    tell: Callable[[str], None],
    site: Site,
) -> Reject | Wait | None:
    """Accept, delay or refuse a job in one of its partitions, once its defaults are filled in.

    A `Wait` keeps it out of that partition's queue until its `until`, or until the job or the
    configuration changes. A `Reject` refuses the submission; on `review`, of a job that was
    accepted earlier, it makes the job wait instead. `tell(text)` shows the user a message, except
    on `review`.
    """


def rota_priority_factor(jobs: Jobs, now: int, site: Site) -> Floats:
    """Points to add to each row's priority: a column in sprio, under the policy's name.

    Any finite numbers order the queue, fractional or negative too. Called for new jobs and on
    each periodic calculation.
    """


def rota_job_estimate(job: Job, now: int, site: Site) -> float | None:
    """For how many seconds in all a job will run, which plans then use in place of its limit.

    Asked when the job joins the queue, and whenever it has run for as long as `job.estimate`. The
    first policy that does not give None decides, up to the time limit. For a running job, an
    answer that has already passed means the limit, and any other holds for at least a minute.
    """


def rota_node_filter(shape: Shape, nodes: Nodes, site: Site) -> Bools | None:
    """Which nodes a shape may ever use; None is all. The answer is kept for that shape."""


def rota_node_score(
    job: Job, nodes: Nodes, state: Free, candidates: NodeSet, now: int, site: Site
) -> Floats | None:
    """How much to prefer each node; `-inf` rules one out, and None is no preference.

    Called when a job is tried on the real state or an imagined one; `now` is the present in both.
    The job may not fit, and the number of calls is not fixed. Scores are added up.
    """


def rota_job_gate(
    job: Job, placement: Placement, usage: Holdings, now: int, site: Site
) -> Wait | None:
    """Keep back a job that would otherwise start, or make others wait for it.

    If the job does not fit now, `placement` is what it would get on the empty cluster. A gate
    that has answered with `reserve=True` is also asked about imagined `usage`, of running jobs
    alone, to find what would delay the job. It should count by `usage`, and change nothing.
    """


def rota_job_environment(job: Job, site: Site) -> Mapping[str, str] | None:
    """Variables for a job that has just started: for its script, salloc's command and its steps.

    Asked once for each attempt, and never in a replay. They override the user's variables and
    those of earlier policies. Names that begin with `SLURM_` are not a policy's to set.
    """


def rota_job_usage(
    job: Job, used: Mapping[str, float], now: int, tell: Callable[[str], None], site: Site
) -> Reject | None:
    """See a running job's periodic sample, never in a replay. A `Reject` cancels the job.

    `used` has `cpu` (CPUs kept busy), `mem` (MB) and, where known, `gres/gpuutil` (percent)
    and `gres/gpumem` (MB), summed over its GPUs. `tell(text)` adds a line to its error output.
    """


def rota_before_pass(cycle: Cycle, site: Site) -> None:
    """Make proposals ahead of whichever scheduler the site has chosen, as preemption does.

    Nodes that are left in `cycle.withheld` stay withheld until the scheduler has returned.
    """


def rota_after_pass(cycle: Cycle, site: Site) -> None:
    """Make proposals once the scheduler has made its own, as gang scheduling does."""


def rota_on_events(events: Sequence[JobEvent], site: Site) -> None:
    """Learn what has been committed. Leave the outside world alone if `site.replay` is set.

    Submissions and ends come before the scheduler's pass that they cause, and its starts after.
    Live, they are in the journal by then. If the controller is killed before it has saved the
    state that followed from some events, it tells them again to the state from before.
    """


def rota_save_state(site: Site) -> Any:
    """What the policy must remember across a restart or a reconfiguration, as JSON."""


def rota_restore_state(state: Any, jobs: Sequence[Job], site: Site) -> None:
    """Take back what `rota_save_state` gave, or None, and meet the jobs that are still live."""


def rota_close(site: Site) -> None:
    """Let go of threads, files and connections. Called once, when an object will be asked no more.

    Its successor is made first, and a trial assembly's objects may never be used. A module, or an
    object that assemblies share, is closed with the last of them. A killed process closes nothing.
    """


def rota_figures(jobs: Sequence[Job], since: int, now: int, site: Site) -> Mapping[str, Any]:
    """Finite numbers by name, as `{"energy_kwh": 12.5}`, for a replay's summary, compare and tune.

    It is asked at the end, `now`. Leave out the warm-up, which lasts until `since`: `jobs` are
    those accepted from then on, and a copy of each of their attempts that was requeued. A name is
    lower case, with digits and `_`, and no other figure's. None says that this run has no value.
    """


def rota_query(
    name: str, args: dict[str, Any], caller: Caller, usage: Holdings, now: int, site: Site
) -> Any:
    """Answer a question from `Client.ask` with JSON, or with None to leave it to other policies.

    Any user may ask anything: check `args` and `caller`, and raise `Refused`. Change nothing.
    """


def rota_config_models() -> Iterable[type[Settings]]:
    """The keys of slurm.conf that this plugin honours."""


def rota_job_options(site: Site) -> Iterable[JobOption]:
    """Options that this policy adds to sbatch, srun and salloc, as `JobOption("watts", int)`.

    A request's values are checked before any policy sees it. Read them from `spec.extra`,
    `shape.extra` or the column `jobs.extra(name)`; one that was not given is missing there.
    """


def rota_request_fields() -> Iterable[str]:
    """Which of a request's `affinity`, `anti_affinity` and `data_sets` this policy carries out.

    A request that sets one is refused unless a policy that is switched on names it here.
    """


def rota_config_warnings(site: Site) -> Iterable[str]:
    """Settings that do not do what people think, for `rota check`. Asked of active plugins."""


def rota_history_formats() -> Mapping[str, Any]:
    """Formats of histories, by the name that `--format` takes. Being installed is enough.

    Each is a `HistoryFormat` from `rota_replay.readers`. A `trylast` hook's are tried last.
    """


def rota_register_commands(cli: Any) -> None:
    """Add commands to `rota`. `cli` is its `click.Group`."""


def rota_slurm_commands() -> Mapping[str, Callable[..., Awaitable[int | None]]]:
    """Commands to put beside sbatch and squeue, by name. Asked when the controller starts.

    Each is `async def run(call, controller)`, which runs inside the controller and returns its
    exit status. The arguments are a `Call` and a `ControllerView`, from `rota_live.view`.
    """
