"""Every option of sbatch, srun and salloc: supported, ignored with a notice, or refused."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal

from rota.runtime import Assembly
from rota_slurm.getopt import Grammar, Spelling
from rota_slurm.printing import without_surrogates
from rota_slurm.sbatch import values as v
from rota_slurm.sbatch.cpu_bind import cpu_bind
from rota_slurm.sbatch.dependencies import parse_dependencies
from rota_slurm.sbatch.gres import gpu_bind, gpus, parse_gres, tres_bind, tres_per_task
from rota_slurm.sbatch.submission import Program

ALL = ("sbatch", "srun", "salloc")
SBATCH, SRUN, SALLOC = ("sbatch",), ("srun",), ("salloc",)


@dataclass(frozen=True, slots=True)
class Option:
    spelling: str
    """As `Grammar` takes it."""
    field: str
    """A field of JobSpec or of RunOptions, or a value that `resolve` turns into such fields."""
    read: Callable[[str], object]
    help: str
    programs: tuple[str, ...] = ALL
    support: Literal["yes", "own", "added", "idle", "ignored", "refused"] = "yes"
    """`added` is a plugin's, and `idle` that of a plugin which is off."""

    @property
    def name(self) -> str:
        return Spelling.of(self.spelling).name


def _on(_: str) -> bool:
    return True


def _off(_: str) -> bool:
    return False


def _own(spelling: str, field: str, read: Callable[[str], object], help: str) -> Option:
    return Option(spelling, field, read, help, ALL, "own")


def _ignored(why: str, spellings: str, programs: tuple[str, ...] = ALL) -> list[Option]:
    return [Option(spelling, "", str, why, programs, "ignored") for spelling in spellings.split()]


def _refused(why: str, spellings: str, programs: tuple[str, ...] = ALL) -> list[Option]:
    return [Option(spelling, "", str, why, programs, "refused") for spelling in spellings.split()]


def _immediate(value: str) -> int:
    return v.whole(value or "1")


def _kill_signal(value: str) -> int:
    return v.signal_number(value or "TERM")


def _pty(value: str) -> bool:
    if value:
        raise ValueError("a file descriptor is not supported: give --pty alone")
    return True


_exclusive = v.choice(
    {"": True, "exclusive": True, "allocation": "allocation", "user": "user"}
    | {"oversubscribe": False}
)
_yes_or_no = v.choice({"yes": True, "no": False})
_zero_or_one = v.choice({"": True, "1": True, "0": False})
_NO_BINDING = "jobs get whole cores near their GPUs; srun has --cpu-bind"
_NO_CONTAINERS = "start the container from the job's own command"
_NO_EFFECT = "it has no counterpart in rota"

# fmt: off
OPTIONS = [
    Option("A|account=", "account", v.name, "charge this account"),
    Option("a|array=", "array", str, "a job array, as 0-15:4%2", SBATCH),
    Option("b|begin=", "begin", str, "start no sooner than this"),
    Option("D|chdir=", "chdir", str, "the working directory"),
    Option("M|clusters|cluster=", "clusters", v.name, "this cluster's name, or all"),
    Option("comment=", "comment", without_surrogates, "a note kept with the job"),
    Option("C|constraint=", "features", v.name, "features that the nodes must have"),
    Option("contiguous", "contiguous", _on, "consecutive nodes only"),
    Option("cpus-per-gpu=", "cpus_per_gpu", v.count, "CPUs for each GPU"),
    Option("c|cpus-per-task=", "cpus_per_task", v.count, "CPUs for each task"),
    Option("deadline=", "deadline", str, "give up unless the job can end by then"),
    Option("d|dependency=", "dependency", parse_dependencies, "wait for other jobs, as afterok:7"),
    Option("m|distribution=", "task_order", v.distribution, "block, cyclic, plane=N or arbitrary"),
    Option("e|error=", "error", str, "the file for standard error", SBATCH + SRUN),
    Option("exact", "exact", _on, "give the step only the CPUs that it asks for", SRUN),
    Option("x|exclude=", "exclude", str, "nodes to avoid"),
    Option("cpu-bind|cpu_bind=", "cpu_bind", cpu_bind, "each task's CPUs, as cores or none", SRUN),
    Option("exclusive[=]", "exclusive", _exclusive, "share no node, or only with this user"),
    Option("export=", "export", str, "variables to pass on: ALL, NONE, A,B=1", SBATCH + SRUN),
    Option("export-file=", "export_file", str, "a file of NUL-separated variables", SBATCH),
    Option("external-launcher", "external_launcher", _on, "a step that sets nothing aside", SRUN),
    Option("gpu-bind=", "gpu_bind", gpu_bind, "each task's GPUs, as single:2 or map_gpu:0,1"),
    Option("G|gpus=", "gpus", gpus("job"), "[TYPE:]COUNT GPUs in all"),
    Option("gpus-per-node=", "gpus_per_node", gpus("node"), "GPUs on each node"),
    Option("gpus-per-socket=", "gpus_per_socket", gpus("socket"), "GPUs on each socket"),
    Option("gpus-per-task=", "gpus_per_task", gpus("task"), "GPUs for each task"),
    Option("gres=", "gres", parse_gres, "NAME[:TYPE][:COUNT] on each node"),
    Option("h|help", "help", _on, "show this help"),
    Option("hint=", "hint", v.hint, "nomultithread uses one thread of each core"),
    Option("H|hold", "hold", _on, "wait until released"),
    Option("ignore-pbs", "ignore_pbs", _on, "pass over #PBS and #BSUB lines", SBATCH),
    Option("ignore-signals=", "ignored_signals", v.ignored_signals, "signals to pass over", SRUN),
    Option("I|immediate[=]", "immediate", _immediate, "give up after some seconds", SRUN + SALLOC),
    Option("i|input=", "input", str, "the file for standard input", SBATCH + SRUN),
    Option("interactive", "overlap", _on, "a step that leaves the CPUs to other steps", SRUN),
    Option("J|job-name=", "name", without_surrogates, "the job's name"),
    Option("jobid=", "job_id", v.count, "run a step in this job", SRUN),
    Option("K|kill-command[=]", "kill_command", _kill_signal, "signal on revocation", SALLOC),
    Option("K|kill-on-bad-exit[=]", "kill_on_bad_exit", _zero_or_one,
           "end the step when a task fails", SRUN),
    Option("kill-on-invalid-dep=", "kill_on_invalid_dependency", _yes_or_no,
           "yes cancels a job whose dependency can never be met", SBATCH),
    Option("l|label", "label", _on, "put the task's number before each line", SRUN),
    Option("L|licenses=", "licenses", v.licenses, "NAME[:COUNT] licences"),
    Option("mail-type=", "mail_types", v.mail_types, "mail on BEGIN, END, FAIL, ALL and the like"),
    Option("mail-user=", "mail_user", v.mail_user, "who gets that mail"),
    Option("mem=", "memory", v.megabytes, "memory on each node; 0 is all of it"),
    Option("mem-per-cpu=", "memory_per_cpu", v.megabytes, "memory for each CPU"),
    Option("mem-per-gpu=", "memory_per_gpu", v.megabytes, "memory for each GPU"),
    Option("mincpus=", "min_cpus", v.count, "the fewest CPUs on each node"),
    Option("mpi=", "mpi", v.name, "the kind of MPI support", SRUN),
    Option("multi-prog", "multi_prog", _on, "the command is a file of each task's program", SRUN),
    Option("nice[=]", "nice", v.nice, "lower the priority by this much"),
    Option("no-requeue", "requeue", _off, "never run the job again", SBATCH),
    Option("no-shell", "no_shell", _on, "allocate and return at once", SALLOC),
    Option("F|nodefile=", "node_file", str, "a file that names the nodes to use"),
    Option("w|nodelist=", "node_list", str, "nodes to use, or with a lower count to choose from"),
    Option("N|nodes=", "node_count", v.node_count, "a count of nodes, a range or a list"),
    Option("n|ntasks=", "tasks", v.count, "the number of tasks"),
    Option("ntasks-per-core=", "tasks_per_core", v.count, "the most tasks on a core"),
    Option("ntasks-per-gpu|ntasks-per-tres=", "tasks_per_gpu", v.count, "tasks for each GPU"),
    Option("ntasks-per-node|tasks-per-node=", "tasks_per_node", v.count, "tasks on each node"),
    Option("open-mode=", "open_mode", v.open_mode, "append or truncate", SBATCH + SRUN),
    Option("o|output=", "output", str, "the file for standard output", SBATCH + SRUN),
    Option("O|overcommit", "overcommit", _on, "let tasks share one CPU on each node"),
    Option("overlap", "overlap", _on, "share CPUs with other steps", SRUN),
    Option("s|oversubscribe", "oversubscribe", _on, "share CPUs, where the partition allows"),
    Option("parsable", "parsable", _on, "print only the job's id", SBATCH),
    Option("p|partition=", "partition", v.name, "a partition, or a list of them"),
    Option("E|preserve-env", "preserve_env", _on, "keep SLURM_NNODES and SLURM_NTASKS", SRUN),
    Option("propagate[=]", "propagate", v.limits, "resource limits to pass on", SBATCH + SRUN),
    Option("pty[=]", "pty", _pty, "run task 0 on a terminal", SRUN),
    Option("q|qos=", "qos", v.name, "the quality of service"),
    Option("Q|quiet", "quiet", _on, "print errors only"),
    Option("r|relative=", "relative", v.whole, "begin at this node of the job, from 0", SRUN),
    Option("requeue", "requeue", _on, "run again after a node fails, or preemption", SBATCH),
    Option("reservation=", "reservation", v.name, "run in this reservation"),
    Option("signal=", "signal", v.warning_signal, "[B:]SIGNAL[@SECONDS] before the time limit"),
    Option("switches=", "switch_limit", v.switches, "COUNT[@TIME]: the most leaf switches"),
    Option("task-epilog=", "task_epilog", str, "a program to run after each task", SRUN),
    Option("task-prolog=", "task_prolog", str, "a program to run before each task", SRUN),
    Option("test-only", "test_only", _on, "check the job and submit nothing", SBATCH + SRUN),
    Option("threads-per-core=", "threads_per_core", v.count, "threads to use of each core"),
    Option("t|time=", "time_limit", v.time_limit, "the time limit: MIN, H:MM:SS or D-H"),
    Option("time-min=", "time_min", v.time_min, "the shortest limit that backfill may set"),
    Option("tmp=", "min_tmp_disk", v.megabytes, "the least temporary disk on each node"),
    Option("tres-bind=", "gpu_bind", tres_bind, "gres/gpu: and then as --gpu-bind"),
    Option("tres-per-task=", "tres_per_task", tres_per_task, "for each task, as cpu=4,gres/gpu=1"),
    Option("u|unbuffered", "unbuffered", _on, "pass output on at once", SRUN),
    Option("usage", "help", _on, "the same as --help"),
    Option("use-min-nodes", "use_min_nodes", _on, "take the bottom of a range of nodes"),
    Option("v|verbose", "verbose", _on, "say what is happening"),
    Option("V|version", "version", _on, "show the version"),
    Option("W|wait", "wait", _on, "return when the job ends, with its status", SBATCH),
    Option("W|wait=", "wait_after_first_exit", v.whole,
           "end the step this many seconds after its first task", SRUN),
    Option("wckey=", "wckey", v.name, "a workload key kept with the job"),
    Option("whole", "whole", _on, "give the step all of the job's CPUs on its nodes", SRUN),
    Option("wrap=", "wrap", str, "run this shell command in place of a script", SBATCH),

    # No abbreviation that Slurm accepts is the start of one of these.
    _own("affinity=", "affinity", v.name, "prefer the nodes of this group's jobs"),
    _own("anti-affinity=", "anti_affinity", v.name, "share no node with this group's jobs"),
    _own("data-sets=", "data_sets", v.names, "prefer nodes that hold these data sets"),
    _own("node-labels=", "labels", v.names, "labels that each node must have"),
    _own("node-os=", "min_os", v.name, "the lowest operating system level"),
    _own("node-speed=", "min_speed", v.speed, "the lowest processor speed"),
    _own("node-vmem=", "min_virtual_memory", v.megabytes, "the least virtual memory"),
    _own("total-cpus=", "cpus", v.count, "the fewest CPUs in all"),
    Option("json", "json", _on, "print the job's id as JSON", SBATCH, "own"),

    *_ignored(_NO_BINDING, "cores-per-socket= B|extra-node-info= gres-flags= mem-bind="),
    *_ignored(_NO_BINDING, "ntasks-per-socket= sockets-per-node= S|core-spec= thread-spec="),
    *_ignored(_NO_BINDING, "accel-bind=", SRUN),
    *_ignored("rota leaves clock rates alone", "cpu-freq= gpu-freq= power="),
    *_ignored("the site's selector chooses the nodes", "prefer= spread-job"),
    *_ignored("the site's selector chooses the nodes", "consolidate-segments spread-segments"),
    *_ignored("the memory limit is the whole job's, and stays", "mem-update= oom-kill-step[=]"),
    *_ignored("use --comment, or --constraint to choose nodes", "extra="),
    *_ignored("a job ends when one of its nodes fails", "k|no-kill[=]"),
    *_ignored("use --export, or a login shell", "get-user-env[=]", SBATCH + SALLOC),
    *_ignored(_NO_EFFECT, "acctg-freq= delay-boot= mcs-label= network="),
    *_ignored(_NO_EFFECT, "profile= stepmgr"),
    *_ignored(_NO_EFFECT, "wait-all-nodes=", SBATCH + SALLOC),
    *_ignored(_NO_EFFECT, "bell no-bell", SALLOC),
    *_ignored(_NO_EFFECT, "bcast-exclude= compress[=] X|disable-status msg-timeout=", SRUN),
    *_ignored(_NO_EFFECT, "quit-on-interrupt send-libs[=] slurmd-debug= T|threads=", SRUN),
    *_ignored(_NO_EFFECT, "treewidth=", SRUN),

    *_refused("rota has no burst buffers", "bb= bbf="),
    *_refused("rota has no federations", "cluster-constraint="),
    *_refused("rota has no heterogeneous jobs", "het-group|pack-group=", SRUN),
    *_refused("rota has no hierarchical resources; use --licenses", "resources="),
    *_refused("rota reserves no ports", "resv-ports[=]"),
    *_refused(_NO_CONTAINERS, "container= container-id= container-type="),
    *_refused("rota sets no SELinux context", "context="),
    *_refused("a job runs as whoever submits it", "uid= gid="),
    *_refused("use --nice", "priority="),
    *_refused("rota does not reboot nodes", "reboot"),
    *_refused("the script runs on the job's first node; use --constraint", "batch=", SBATCH),
    *_refused("rota does not forward X11", "x11[=]", SRUN + SALLOC),
    *_refused("run it beside srun, or use --task-prolog or --task-epilog", "prolog= epilog=", SRUN),
    *_refused("run srun in the background, with &", "async parsable", SRUN),
    *_refused("end the task's script with `wait`", "wait-for-children", SRUN),
    *_refused("keep the program on a shared file system", "bcast[=]", SRUN),
    *_refused(_NO_EFFECT, "debugger-test Z|no-allocate", SRUN),
]
# fmt: on


Added = tuple[Option, ...]
"""The options that a site's plugins add. Their values stay text, which the engine reads."""


def added_options(assembly: Assembly) -> Added:
    """Also those of plugins that are off, so that the engine can say which to switch on."""
    return tuple(
        Option(
            name + ("[=]" if option.type is bool else "="),
            "extra",
            _flag if option.type is bool else without_surrogates,
            option.help,
            support="added" if on else "idle",
        )
        for name, (option, _, on) in assembly.options.items()
    )


def _flag(value: str) -> str:
    return without_surrogates(value) or "yes"


@cache
def _long_names() -> list[str]:
    names = {name for option in OPTIONS for name in Spelling.of(option.spelling).names}
    return sorted(names, key=lambda name: (len(name), name))


def option_meant_by(name: str) -> str | None:
    """The option of any of the programs that a name is, or would be taken to abbreviate."""
    return next((known for known in _long_names() if known.startswith(name)), None)


@lru_cache(maxsize=16)
def options_of(program: Program, added: Added = ()) -> dict[str, Option]:
    return {option.name: option for option in (*OPTIONS, *added) if program in option.programs}


@lru_cache(maxsize=16)
def grammar_of(program: Program, added: Added = ()) -> Grammar:
    spellings = (option.spelling for option in options_of(program, added).values())
    whole = {"json", *(option.name for option in added)}
    return Grammar(spellings, permute=False, status=255, only_whole=whole)


def help_text(program: Program, added: Added = ()) -> str:
    operands = "[SCRIPT [ARGUMENT...]]" if program == "sbatch" else "COMMAND [ARGUMENT...]"
    lines = [f"Usage: {program} [OPTION...] {operands}"]
    options = options_of(program, added).values()
    headings = {"yes": "Options:", "own": "rota's own options:"}
    if any(option.support == "added" for option in added):
        headings["added"] = "This site's options:"
    for support, heading in headings.items():
        lines += ["", heading]
        for option in options:
            if option.support == support:
                name, (first, *_), takes = Spelling.of(option.spelling)
                short = f"-{first}," if len(first) == 1 else ""
                value = {"none": "", "required": "=X", "optional": "[=X]"}[takes]
                lines.append(f"  {short:3} --{name + value:22} {option.help}")
    for support, heading in ("ignored", "Ignored, with a notice:"), ("refused", "Refused:"):
        names = sorted(f"--{option.name}" for option in options if option.support == support)
        lines += [
            "",
            heading,
            *(f"  {' '.join(names[i : i + 4])}" for i in range(0, len(names), 4)),
        ]
    return "\n".join(lines) + "\n"
