"""How the controller talks to nodes: orders go out, and reports come back.

Both are plain JSON objects, told apart by `kind`. An order is for the `nodes` that it lists, and
is delivered once to each agent that serves any of them; a report lists the nodes that it speaks
for. Whatever concerns a job is keyed on its id and attempt, so the controller may repeat an order
until it acknowledges the job's end. Times are spans, never moments, so clocks need not agree. Bytes
that are not UTF-8 travel as surrogate escapes.

Only what `DispatchType` mentions is public. The rest is between a controller and its agents.
Agents import this module, so it uses nothing beyond the standard library.
"""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypeAlias, TypedDict

if TYPE_CHECKING:
    from rota.api import RelayedCommand


class ToNodes(TypedDict):
    nodes: list[str]


class OfJob(ToNodes):
    job: int
    attempt: int


class Owner(TypedDict):
    user: str
    uid: int
    gid: int


class NodeCpus(TypedDict):
    """As slurm.conf declares them."""

    count: int
    per_core: int
    reserved: list[int]
    """Those kept for the system, numbered by socket, core and thread."""


class CpuShare(TypedDict):
    node: NodeCpus
    mask: str
    """Those that the controller shows it to have, until it hears `Bound`."""
    held: int
    usable: int
    threads: int | None
    """How many threads of each core the job uses, if it has said."""


class Share(TypedDict):
    """A job's part of one node."""

    boot: str
    """From the node's inventory. If that has changed, the job may have run, and is not launched."""
    memory: int
    """MB that it may use, or 0 for no limit."""
    variables: dict[str, str]
    cpus: NotRequired[CpuShare]
    gpus: NotRequired[list[int]]


class Gpu(TypedDict):
    """One that slurm.conf declares. `type` and `file`, such as `nvidia0`, may be empty."""

    number: int
    type: str
    file: str
    path: NotRequired[str]
    cores: NotRequired[list[int]]
    """The whole of gres.conf's `File`, and its `Cores`."""


class NodeGpus(TypedDict):
    """From these the agent turns the numbers in a job's variables into its host's cards."""

    gpus: list[Gpu]
    files: list[str]
    """Every GPU file that gres.conf lists for the node, also those tied to no number."""
    flags: list[str]
    """Those of gres.conf, such as `amd_gpu_env`."""


class Program(TypedDict):
    """What to run, with its working directory, environment and limits."""

    argv: list[str]
    directory: str
    environment: dict[str, str]
    umask: int
    append: bool
    limits: NotRequired[dict[str, int]]
    """Soft resource limits, by names such as `NOFILE`."""
    prolog: NotRequired[str]
    epilog: NotRequired[str]
    """The user's own programs, to run before and after each task."""
    site_prolog: NotRequired[str]
    site_epilog: NotRequired[str]
    """TaskProlog and TaskEpilog, which run around those."""


class Batch(Program):
    """A batch script. `argv` is its arguments, and the streams are file names."""

    node: str
    script: str
    stdin: str
    stdout: str
    stderr: str


class ConfineRules(TypedDict):
    """What the site wants for jobs on real nodes."""

    bind: bool
    cpuset: bool
    devices: bool
    shm: bool
    addresses: bool | None
    """Whether the names of the agent's nodes must resolve to its host. None: under root."""


class Confinement(TypedDict, total=False):
    """What the agent has decided to hold a job with."""

    cgroup: str | None
    memory: bool
    cpuset: bool
    """The delegated cgroup, and which of its controllers to use."""
    slots: list[Any]
    denied: list[int]
    """Device numbers, for the cgroup's filter."""
    hidden: list[str]
    kept: list[str]
    """Others' device files and its own, for a mount namespace."""
    shm: bool


class LaunchSettings(TypedDict):
    """What slurm.conf says about running jobs. Agents read no configuration of their own."""

    kill_wait: int
    prolog: str | None
    epilog: str | None
    script_timeout: int
    timeouts: NotRequired[dict[str, int]]
    """For `prolog` or `epilog`, in place of `script_timeout`."""
    poll: int
    cgroup: str | None
    swap_percent: NotRequired[float | None]
    """Of a job's memory. None leaves swap unlimited."""
    confine: NotRequired[ConfineRules]


class TimeWarning(TypedDict):
    signal: int
    before: int
    batch: bool


class Launch(OfJob):
    """Start a job on these nodes. Each agent answers with `Ended`, sooner or later."""

    kind: Literal["launch"]
    owner: Owner
    variables: dict[str, str]
    """The job's `SLURM_*` variables: all that a prolog or epilog is given."""
    shares: dict[str, Share]
    batch: Batch | None
    """None for an allocation, which lasts until it is killed."""
    time_left: float | None
    warning: TimeWarning | None
    gpus: NotRequired[dict[str, NodeGpus]]
    rules: LaunchSettings
    confinement: NotRequired[Confinement]
    """Added by the agent."""


class Task(TypedDict):
    """One process of a step. A stream is a file name, or None to be carried to or from srun."""

    rank: int
    variables: dict[str, str]
    stdin: str | None
    stdout: str | None
    stderr: str | None
    command: NotRequired[list[str]]
    """Its own program and arguments, which go before the step's `argv`."""
    gpus: NotRequired[list[int]]
    near: NotRequired[list[list[int]]]
    """The GPUs that it sees, and the CPUs near each, which the agent adds."""


class StepCpus(TypedDict):
    counts: dict[str, int]
    """By node, where it has only so many of its job's."""
    overlap: bool
    per_task: int
    threads: int | None
    bind: str
    """A kind of `--cpu-bind`. If empty, one that fits the count of tasks, or else `otherwise`."""
    otherwise: str
    verbose: bool


class Pmix(TypedDict):
    name: str
    """The step's namespace. Only a process that knows it is served."""
    nodes: list[str]
    ranks: list[list[int]]
    """On each of the nodes."""
    library: str
    """A path, or nothing for the system's."""
    required: bool
    """Whether the tasks fail on a node that lacks the library."""


class LaunchStep(OfJob):
    """Start a step of a job that has been launched. Each node answers with `StepEnded`."""

    kind: Literal["launch_step"]
    step: int
    program: Program
    tasks: dict[str, list[Task]]
    """By node. An agent needs only its own."""
    size: int
    """How many tasks there are on all nodes."""
    terminal: list[int] | None
    """The rows and columns of a pseudo-terminal for rank 0."""
    pmi: str | None
    """MPI's process mapping, if the tasks are to be offered PMI."""
    pmix: NotRequired[Pmix | None]
    gpus: NotRequired[dict[str, NodeGpus]]
    cpus: NotRequired[StepCpus]
    time_left: float | None


class Adjust(OfJob):
    """Suspend, resume or retime a job. One with a lower revision than the last is ignored."""

    kind: Literal["adjust"]
    revision: int
    suspended: bool
    time_left: float | None


class Signal(OfJob):
    """Signal the steps, the batch shell alone, everything, or the step with this number."""

    kind: Literal["signal"]
    token: str
    """Tells a repeated order from a second signal."""
    signal: int
    target: Literal["steps", "batch", "all"] | int


class Notify(OfJob):
    """Add a line to the batch script's error file."""

    kind: Literal["notify"]
    text: str


class Kill(OfJob):
    """End a job or one step: SIGTERM after `grace` seconds, and SIGKILL after KillWait more."""

    kind: Literal["kill"]
    step: int | None
    grace: int
    cause: str
    """Ends the notice in the job's output, as in `DUE TO PREEMPTION`."""
    at_once: bool
    """SIGKILL alone."""
    warn: NotRequired[bool]
    """The job's `warning` comes first, unless it has had it."""


class Acknowledge(OfJob):
    """The end of a job is in the controller's journal, so the node may forget it."""

    kind: Literal["acknowledge"]


class Stream(OfJob):
    """A frame between srun and one node of its step. Lost ones are sent again."""

    kind: Literal["stream"]
    step: int
    frame: dict[str, Any]


class Move(OfJob):
    """From the agent to a job's supervisor: these are now the job's CPUs."""

    kind: Literal["move"]
    slots: list[Any]


class Survey(TypedDict):
    """What is asked of an agent's node, or of the first of several."""

    rules: ConfineRules
    cgroup: str | None
    cpus: NodeCpus
    gpus: NodeGpus
    memory_needs: str
    """What the configuration lacks for memory to be enforced, if anything."""
    one_host: bool


class SamplingRules(TypedDict):
    interval: int
    """Seconds, or 0 to sample jobs only when asked."""
    gpus: dict[str, NodeGpus]


class Ask(ToNodes):
    """Ask for an `Inventory`, or for `Health`; or end every job at once and exit."""

    kind: Literal["take_inventory", "check_health", "shut_down"]
    survey: NotRequired[Survey]
    """Asks for `Enforced` in place of `Health`. It is no kind of its own, as an agent of an
    earlier release takes a kind that it does not know for `shut_down`."""
    sampling: NotRequired[SamplingRules]
    """Comes with a survey."""
    sample: NotRequired[int]
    """Asks for `Sampled` in place of `Health`. It counts the controller's requests."""


JobOrder = Launch | LaunchStep | Adjust | Signal | Notify | Kill | Acknowledge | Stream | Move
NodeOrder = JobOrder | Ask
StepState = Literal["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"]
JobState = StepState | Literal["NODE_FAIL"]


class Outcome(TypedDict):
    """How a batch script, or one node's part of a step, ended."""

    state: StepState
    exit_code: int
    signal: int
    user_cpu: float
    system_cpu: float
    peak_memory: int
    """In bytes."""


class StepEnded(OfJob):
    kind: Literal["step_ended"]
    step: int
    outcome: Outcome
    age: float
    """Seconds since it happened."""


class Ended(OfJob):
    """Nothing of the job is left on these nodes. Repeated on each inventory until acknowledged.

    The state is NODE_FAIL if the job was lost, as in a reboot.
    """

    kind: Literal["ended"]
    state: JobState
    batch: Outcome | None
    problem: str
    """In words: why it could not be launched, or why the node stopped it."""
    drain: dict[str, str]
    """Nodes that should take no more work, each with its reason, such as `Prolog error`."""
    age: float


class Inventory(ToNodes):
    """The jobs that an agent holds, running or unacknowledged. Sent first on every connection."""

    kind: Literal["inventory"]
    boot: str
    """Changes whenever the node may have forgotten a launch: on a reboot, or with a new spool."""
    jobs: list[list[int]]
    """Pairs of id and attempt."""


class Health(ToNodes):
    """A node's real hardware, which is held against slurm.conf, and its load."""

    kind: Literal["health"]
    cpus: int
    memory: int
    gpus: int
    load: float


class Bound(OfJob):
    """The job's CPUs on a real node, where they are not those of its launch."""

    kind: Literal["bound"]
    mask: str
    """In hexadecimal, numbered by socket, core and thread."""


class Enforced(ToNodes):
    kind: Literal["enforced"]
    findings: list[dict[str, str]]
    """See `enforcement`."""


class Family(OfJob):
    """From a job's supervisor, for the agent alone: where a step's processes are to be found."""

    kind: Literal["family"]
    step: int
    supervisor: int
    tasks: list[tuple[int, int]]
    """Each one's pid and rank."""


class Sampled(ToNodes):
    kind: Literal["sampled"]
    sample: Any
    """A `usage.sample.Sample`."""


class Unreachable(ToNodes):
    """From the dispatcher itself. Silent nodes go DOWN; unenrolled ones await their first agent."""

    kind: Literal["silent", "unenrolled"]


class Undeliverable(ToNodes):
    """From the dispatcher itself: this order can never reach these nodes, so a launch fails."""

    kind: Literal["undeliverable"]
    order: NodeOrder
    problem: str


AgentReport = Ended | StepEnded | Stream | Inventory | Health | Bound | Enforced | Sampled
NodeReport: TypeAlias = "AgentReport | Unreachable | Undeliverable | RelayedCommand"
