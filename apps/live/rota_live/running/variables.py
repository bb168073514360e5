"""Slurm's environment variables, for a job, a node of it, a step and a task."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from rota.formats.hostlist import compress_hostlist
from rota.model.job import Job
from rota_live.running.state import Part, Run, Step
from rota_live.stored.submission import Details

_OF_A_JOB = ("SLURM_JOB", "SLURM_ARRAY_", "SLURM_STEP", "SLURM_GPUS", "SLURM_MEM_PER_", "PMI_")
_ALSO_OF_A_JOB = frozenset(
    f"SLURM_{name}"
    for name in (
        *("NTASKS", "NPROCS", "NTASKS_PER_NODE", "NTASKS_PER_CORE", "CPUS_PER_TASK", "GTIDS"),
        *("CPUS_PER_GPU", "RESTART_COUNT", "DISTRIBUTION", "OVERCOMMIT", "OPEN_MODE", "PROCID"),
        *("EXPORT_ENV", "THREADS_PER_CORE", "LOCALID", "NODEID", "CPUS_ON_NODE", "TASK_PID"),
    )
)


def describes_a_job(name: str) -> bool:
    """Such a variable must not pass from a job to one that it submits."""
    return name.startswith(_OF_A_JOB) or name in _ALSO_OF_A_JOB


def without_job(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not describes_a_job(name)}


def counts(numbers: Iterable[int]) -> str:
    """As `4(x2),2`."""
    runs = ((number, len(list(same))) for number, same in groupby(numbers))
    return ",".join(f"{number}(x{times})" if times > 1 else str(number) for number, times in runs)


def _slurm(**values: object) -> dict[str, str]:
    return {f"SLURM_{name}": str(value) for name, value in values.items() if value is not None}


def of_job(job: Job, run: Run, details: Details, cluster: str) -> dict[str, str]:
    spec, shape, array = job.spec, job.shape, details.array
    nodes = compress_hostlist([part.node for part in run.parts])
    overcommit = "overcommit" in details.options
    tasks = details.options.get("ntasks") if overcommit else spec.tasks
    if tasks is None and spec.tasks_per_node:
        tasks = spec.tasks_per_node * len(run.parts)
    gpus = {
        gres.per: f"{gres.name}:{gres.count}".removeprefix("gpu:")
        for gres in spec.gres
        if gres.name.partition(":")[0] == "gpu"
    }
    # With no count of tasks, Slurm lists how many would fit.
    fitting = (p.tasks if tasks else max(p.cpus // shape.cpus_per_task, 1) for p in run.parts)
    return _slurm(
        CLUSTER_NAME=cluster,
        JOB_ID=job.id,
        JOBID=job.id,
        JOB_NAME=job.name.replace("\0", ""),
        JOB_USER=job.user,
        JOB_UID=details.uid,
        JOB_GID=details.gid,
        JOB_ACCOUNT=job.account,
        JOB_QOS=job.qos,
        JOB_PARTITION=job.partition,
        JOB_WORK_DIR=details.work_dir,
        JOB_RESERVATION=spec.reservation,
        JOB_NODELIST=nodes,
        NODELIST=nodes,
        JOB_NUM_NODES=len(run.parts),
        NNODES=len(run.parts),
        JOB_CPUS_PER_NODE=counts(part.cpus for part in run.parts),
        TASKS_PER_NODE=counts(fitting),
        NTASKS=tasks,
        NPROCS=tasks,
        NTASKS_PER_NODE=spec.tasks_per_node,
        NTASKS_PER_CORE=spec.tasks_per_core,
        THREADS_PER_CORE=spec.threads_per_core,
        CPUS_PER_TASK=spec.cpus_per_task,
        CPUS_PER_GPU=spec.cpus_per_gpu,
        MEM_PER_NODE=shape.memory,
        MEM_PER_CPU=shape.memory_per_cpu,
        MEM_PER_GPU=shape.memory_per_gpu if shape.gpus else None,
        GPUS=gpus.get("job"),
        GPUS_PER_TASK=gpus.get("task"),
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


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))


def of_gpus(numbers: Sequence[int]) -> dict[str, str]:
    """With no numbers they hide every GPU, since nothing else keeps a job from others' GPUs."""
    names = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"
    return dict.fromkeys(names if numbers else names[:1], _listed(numbers))


def of_node(part: Part, index: int, node_has_gpus: bool) -> dict[str, str]:
    """What a batch script or a prolog is told about its node."""
    return {
        "SLURMD_NODENAME": part.node,
        **_slurm(NODEID=index, PROCID=0, LOCALID=0, GTIDS=0, CPUS_ON_NODE=part.cpus),
        **_slurm(JOB_GPUS=_listed(part.gpus) or None, GPUS_ON_NODE=len(part.gpus) or None),
        **(of_gpus(part.gpus) if node_has_gpus else {}),
    }


def of_step(step: Step, cpus_per_task: int | None, preserve: bool) -> dict[str, str]:
    tasks, layout = sum(p.tasks for p in step.parts), counts(p.tasks for p in step.parts)
    variables = _slurm(
        STEP_ID=step.number,
        STEPID=step.number,
        STEP_NODELIST=compress_hostlist([part.node for part in step.parts]),
        STEP_NUM_NODES=len(step.parts),
        STEP_NUM_TASKS=tasks,
        STEP_TASKS_PER_NODE=layout,
        CPUS_PER_TASK=cpus_per_task,
    )
    if not preserve:
        variables |= _slurm(
            NNODES=len(step.parts), NTASKS=tasks, NPROCS=tasks, TASKS_PER_NODE=layout
        )
    return variables


def of_task(part: Part, index: int, ranks: Sequence[int], local: int) -> dict[str, str]:
    return {
        "SLURMD_NODENAME": part.node,
        **_slurm(NODEID=index, PROCID=ranks[local], LOCALID=local, CPUS_ON_NODE=part.cpus),
        **_slurm(GTIDS=_listed(ranks)),
    }


def of_step_gpus(numbers: Sequence[int], visible: Sequence[int]) -> dict[str, str]:
    step = _slurm(STEP_GPUS=_listed(numbers) or None, GPUS_ON_NODE=len(numbers) or None)
    return step | of_gpus(visible)
