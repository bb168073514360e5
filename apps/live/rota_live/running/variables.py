"""Slurm's environment variables, for a job, a node of it, a step and a task."""

import pwd
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from rota.api import UNLIMITED, Job, JobSpec
from rota.notation import YEAR, compress_hostlist
from rota_live.running.file_patterns import sluid
from rota_live.running.state import Part, Run, Step
from rota_live.stored.submission import Details
from rota_node.gpus import VISIBLE
from rota_node.pmix import offer, segments
from rota_slurm.sbatch import Submission

OF_BATCH = {"ENVIRONMENT": "BATCH", "SLURM_STEP_ID": "-5", "SLURM_STEPID": "-5"}
"""Slurm's number for a script's own step."""

_OF_A_JOB = ("SLURM_JOB", "SLURM_ARRAY_", "SLURM_STEP", "SLURM_GPUS", "SLURM_MEM_PER_", "PMI_")
_ALSO_OF_A_JOB = offer.VARIABLES.union(
    f"SLURM_{name}"
    for name in (
        *("NTASKS", "NPROCS", "NTASKS_PER_NODE", "NTASKS_PER_CORE", "CPUS_PER_TASK", "GTIDS"),
        *("CPUS_PER_GPU", "RESTART_COUNT", "DISTRIBUTION", "OVERCOMMIT", "OPEN_MODE", "PROCID"),
        *("EXPORT_ENV", "THREADS_PER_CORE", "LOCALID", "NODEID", "CPUS_ON_NODE", "TASK_PID"),
        *("NTASKS_PER_GPU", "GPU_BIND", "SHARDS_ON_NODE", "TRES_PER_TASK", "DIST_PLANESIZE"),
        *("ARBITRARY_NODELIST", "TOPOLOGY_ADDR"),
    )
)


def describes_a_job(name: str) -> bool:
    """Such a variable must not pass from a job to one that it submits."""
    return name.startswith(_OF_A_JOB) or name in _ALSO_OF_A_JOB


def without_job(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not (describes_a_job(name) or value.startswith(segments.PREFIX))
    }


def of_login(uid: int, export: str | None, passed: Mapping[str, str]) -> dict[str, str]:
    """What a login would set, for a job whose `--export` has left it out. NIL asks for none."""
    names = "HOME", "USER", "LOGNAME", "SHELL"
    if passed.keys() >= set(names) or (export or "").upper() == "NIL":
        return {}
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return {}
    values = user.pw_dir, user.pw_name, user.pw_name, user.pw_shell or "/bin/sh"
    return dict(zip(names, values, strict=True))


def counts(numbers: Iterable[int]) -> str:
    """As `4(x2),2`."""
    runs = ((number, len(list(same))) for number, same in groupby(numbers))
    return ",".join(f"{number}(x{times})" if times > 1 else str(number) for number, times in runs)


def _slurm(**values: object) -> dict[str, str]:
    return {f"SLURM_{name}": str(value) for name, value in values.items() if value is not None}


def of_job(
    job: Job, run: Run, details: Details, cluster: str, cpus: Sequence[int]
) -> dict[str, str]:
    """`cpus` are those that its tasks may use on each node."""
    spec, shape, array = job.spec, job.shape, details.array
    nodes = compress_hostlist([part.node for part in run.parts])
    overcommit = "overcommit" in details.options
    tasks = details.options.get("ntasks") if overcommit else spec.tasks
    if tasks is None and spec.tasks_per_node:
        tasks = spec.tasks_per_node * len(run.parts)
    # With no count of tasks, Slurm lists how many would fit.
    fitting = (
        [p.tasks for p in run.parts] if tasks else [max(n // shape.cpus_per_task, 1) for n in cpus]
    )
    return _slurm(
        CLUSTER_NAME=cluster,
        JOB_ID=job.id,
        JOBID=job.id,
        JOB_NAME=job.name.replace("\0", ""),
        JOB_USER=job.user,
        JOB_UID=details.uid,
        JOB_GID=details.gid,
        JOB_GROUP=details.group or None,
        JOB_SLUID=sluid(job),
        JOB_DEPENDENCY=details.options.get("dependency"),
        JOB_EXCLUSIVE="NODE" if shape.exclusive else "USER" if spec.exclusive == "user" else "NO",
        JOB_OVERSUBSCRIBE="YES" if spec.oversubscribe else "NO",
        JOB_ACCOUNT=job.account,
        JOB_QOS=job.qos,
        JOB_PARTITION=job.partition,
        JOB_WORK_DIR=details.work_dir,
        JOB_RESERVATION=spec.reservation,
        JOB_NODELIST=nodes,
        NODELIST=nodes,
        JOB_NUM_NODES=len(run.parts),
        NNODES=len(run.parts),
        JOB_CPUS_PER_NODE=counts(cpus),
        TASKS_PER_NODE=counts(fitting),
        NTASKS=tasks,
        NPROCS=tasks,
        NTASKS_PER_NODE=spec.tasks_per_node,
        NTASKS_PER_CORE=spec.tasks_per_core,
        THREADS_PER_CORE=spec.threads_per_core,
        CPUS_PER_TASK=spec.cpus_per_task,
        TRES_PER_TASK=_per_task(spec),
        CPUS_PER_GPU=spec.cpus_per_gpu,
        MEM_PER_NODE=shape.memory,
        MEM_PER_CPU=shape.memory_per_cpu,
        MEM_PER_GPU=shape.memory_per_gpu if shape.gpus else None,
        GPUS=_gpus_per("job", job),
        GPUS_PER_NODE=_gpus_per("node", job) if "gpus-per-node" in details.options else None,
        GPUS_PER_SOCKET=_gpus_per("socket", job),
        GPUS_PER_TASK=_gpus_per("task", job),
        NTASKS_PER_GPU=spec.tasks_per_gpu,
        GPU_BIND=details.options.get("gpu-bind"),
        DISTRIBUTION=details.options.get("distribution")
        or {"FILL": "block", "ROUND": "cyclic", None: None}[spec.distribution],
        DIST_PLANESIZE=details.options.get("plane-size"),
        ARBITRARY_NODELIST=details.options.get("task-nodes"),
        JOB_LICENSES=",".join(f"{name}:{count}" for name, count in spec.licenses) or None,
        JOB_SEGMENT_SIZE=spec.extra.get("segment"),
        JOB_START_TIME=job.start,
        JOB_END_TIME=job.due if job.time_limit < UNLIMITED else (job.start or 0) + YEAR,
        OOM_KILL_STEP=0,
        PRIO_PROCESS=0,
        OVERCOMMIT=1 if overcommit else None,
        OPEN_MODE={True: "a", False: "t", None: None}[details.append],
        EXPORT_ENV=details.options.get("export") if spec.type == "batch" else None,
        RESTART_COUNT=job.attempt or None,
        SUBMIT_DIR=details.submit_dir,
        SUBMIT_HOST=details.submit_host,
        ARRAY_JOB_ID=job.array_id,
        ARRAY_TASK_ID=job.array_task,
        ARRAY_TASK_COUNT=array and array.count,
        ARRAY_TASK_MIN=array and array.first,
        ARRAY_TASK_MAX=array and array.last,
        ARRAY_TASK_STEP=array and array.step,
    )


def _per_task(spec: JobSpec) -> str | None:
    cpus = [f"cpu={spec.cpus_per_task}"] if spec.cpus_per_task else []
    gres = [f"gres/{gres.name}={gres.count}" for gres in spec.gres if gres.per == "task"]
    return ",".join(cpus + gres) or None


def _gpus_per(unit: str, job: Job) -> str | None:
    asked = (gres for gres in job.spec.gres if gres.kind == "gpu" and gres.per == unit)
    return ",".join(f"{gres.name}:{gres.count}".removeprefix("gpu:") for gres in asked) or None


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def of_gpus(numbers: Sequence[int]) -> dict[str, str]:
    """The node's agent puts its vendor's variables, and its own cards, in place of this."""
    return {VISIBLE: _listed(numbers)}


def _naming(node: str) -> dict[str, str]:
    return {"SLURMD_NODENAME": node, **_slurm(TOPOLOGY_ADDR=node, TOPOLOGY_ADDR_PATTERN="node")}


def of_node(part: Part, index: int, cpus: int) -> dict[str, str]:
    """What a batch script or a prolog is told about its node."""
    return {
        **_naming(part.node),
        **_slurm(NODEID=index, PROCID=0, LOCALID=0, GTIDS=0, CPUS_ON_NODE=cpus),
        **_slurm(JOB_GPUS=_listed(part.gpus) or None, GPUS_ON_NODE=len(part.gpus) or None),
    }


def of_step(step: Step, submission: Submission, umask: int) -> dict[str, str]:
    spec, options = submission.spec, submission.run
    tasks, layout = sum(p.tasks for p in step.parts), counts(p.tasks for p in step.parts)
    variables = _slurm(
        STEP_ID=step.number,
        STEPID=step.number,
        STEP_NODELIST=compress_hostlist([part.node for part in step.parts]),
        STEP_NUM_NODES=len(step.parts),
        STEP_NUM_TASKS=tasks,
        STEP_TASKS_PER_NODE=layout,
        CPUS_PER_TASK=spec.cpus_per_task,
        TRES_PER_TASK=_per_task(spec),
        DISTRIBUTION=options.task_order or ("block" if tasks > len(step.parts) else "cyclic"),
        DIST_PLANESIZE=options.plane_size,
        UMASK=f"{umask:04o}",
    )
    variables |= {"SRUN_DEBUG": "4" if options.verbose else "3", "SLURMD_DEBUG": "2"}
    if not options.preserve_env:
        variables |= _slurm(
            NNODES=len(step.parts), NTASKS=tasks, NPROCS=tasks, TASKS_PER_NODE=layout
        )
    return variables


def of_task(part: Part, index: int, ranks: Sequence[int], local: int, cpus: int) -> dict[str, str]:
    return {
        **_naming(part.node),
        **_slurm(NODEID=index, PROCID=ranks[local], LOCALID=local, CPUS_ON_NODE=cpus),
        **_slurm(GTIDS=_listed(ranks)),
    }


def of_step_gpus(numbers: Sequence[int], visible: Sequence[int]) -> dict[str, str]:
    step = _slurm(STEP_GPUS=_listed(numbers) or None, GPUS_ON_NODE=len(numbers) or None)
    return step | of_gpus(visible)
