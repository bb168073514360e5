"""The variables that stand for options, such as SBATCH_PARTITION."""

from collections.abc import Iterator, Mapping

from rota_slurm.getopt import Spelling
from rota_slurm.sbatch.options import Added, options_of
from rota_slurm.sbatch.submission import Program

# Each is `option`, for the variable PREFIX_OPTION, or `SUFFIX=option`. Later ones win.
_COMMON = """account constraint cpus-per-gpu exclusive gpus gpus-per-node gpus-per-task gres hint
    mem-per-cpu mem-per-gpu MEM_PER_NODE=mem overcommit partition qos reservation signal
    threads-per-core TIMELIMIT=time use-min-nodes wckey REQ_SWITCH=switches DEBUG=verbose
    BURST_BUFFER=bb tres-bind tres-per-task"""
_ALLOCATION = """clusters container container-id container-type acctg-freq core-spec delay-boot
    gpu-bind gpu-freq gres-flags mem-bind network no-kill power profile spread-job thread-spec
    wait-all-nodes SEGMENT_SIZE=segment"""
_SBATCH = """ARRAY_INX=array batch distribution error export get-user-env ignore-pbs input job-name
    no-requeue open-mode output requeue wait"""
_SALLOC = "immediate KILL_CMD=kill-command"
_SRUN = """dependency distribution exact EXPORT_ENV=export immediate JOBID=jobid JOB_ID=jobid
    job-name NNODES=nodes JOB_NUM_NODES=nodes KILL_BAD_EXIT=kill-on-bad-exit LABELIO=label
    MPI_TYPE=mpi NPROCS=ntasks ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node open-mode
    overlap REMOTE_CWD=chdir WORKING_DIR=chdir STDERRMODE=error STDINMODE=input STDOUTMODE=output
    UNBUFFEREDIO=unbuffered wait prolog epilog task-prolog task-epilog bcast gpu-bind
    cpus-per-task cpu-bind"""


def _variables(prefix: str, *lists: str) -> dict[str, str]:
    entries = (entry.rpartition("=") for entry in " ".join(lists).split())
    return {
        f"{prefix}_{suffix or option.upper().replace('-', '_')}": option
        for suffix, _, option in entries
    }


_EVERYWHERE = _variables("SLURM", "clusters hint")
VARIABLES: dict[Program, dict[str, str]] = {
    "sbatch": _EVERYWHERE | _variables("SBATCH", _COMMON, _ALLOCATION, _SBATCH),
    "salloc": _EVERYWHERE | _variables("SALLOC", _COMMON, _ALLOCATION, _SALLOC),
    "srun": _EVERYWHERE
    | _variables("SLURM", _COMMON, _SRUN)
    | _variables("SRUN", "EXPORT_ENV=export container container-id error input output")
    | _variables("SRUN", "SEGMENT_SIZE=segment"),
}


_WITHOUT_OPTION = {
    "SLURM_HOSTFILE": "host_file",
    "SLURM_DIST_PLANESIZE": "inherited_plane_size",
    "SLURM_ARBITRARY_NODELIST": "inherited_task_nodes",
}


def values_in(env: Mapping[str, str]) -> dict[str, str]:
    """What `resolve` reads from variables that stand for no option."""
    return {field: env[name] for name, field in _WITHOUT_OPTION.items() if env.get(name)}


def options_in(
    env: Mapping[str, str], program: Program, added: Added = ()
) -> Iterator[tuple[str, str | None]]:
    options = options_of(program, added)
    for variable, name in VARIABLES[program].items():
        value = env.get(variable)
        if value is None or name not in options:
            continue
        if name == "cpu-bind" and "SLURM_CPU_BIND_LIST" in env and ":" in value:
            continue  # Slurm's masks for the step that this one is called from
        takes = Spelling.of(options[name].spelling).value
        if takes == "none":
            if value.lower() in ("", "yes") or (value.isdigit() and value.strip("0")):
                yield name, None
        elif name == "exclusive" and value in ("0", "1"):
            yield name, "exclusive" if value == "1" else "oversubscribe"
        elif value or takes == "optional":
            yield name, value
