"""seff: how much of what a job was given it has used."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from rota.api import JobQuery, JobRecord, StepRecord
from rota.notation import expand_hostlist, format_time
from rota_commands.common.usage import Usage
from rota_live.view import Call, ControllerView, Failure, JobWithSteps, group_name, parse_id
from rota_slurm.printing import masked

USAGE = Usage({"h|help": "show this help"}, operands="JOB", reports=False)


async def run(call: Call, controller: ControllerView) -> None:
    options = USAGE.read(call, controller)
    if len(options.operands) != 1:
        raise Failure("name one job, as in `seff 7` or `seff 7_2`")
    job, steps = await _find(controller, options.operands[0])
    lines = list(_identity(job))
    if job.start is None:
        lines.append(f"Efficiency not available for jobs in the {job.state} state.")
    elif job.end is None and _is_private(controller, job):
        lines.append("Efficiency not available: PrivateData hides what another's job now uses.")
    else:
        if job.end is None:
            steps = await _with_samples(controller, job, steps)
        lines += _efficiency(job, steps, controller.now)
        if job.end is None:
            lines.append("WARNING: The job has not ended, so these figures are those so far.")
    call.out("".join(f"{masked(line)}\n" for line in lines))


def _is_private(controller: ControllerView, record: JobRecord) -> bool:
    job = controller.jobs.get(record.number)
    return job is not None and controller.usage.hides(job)


async def _find(controller: ControllerView, text: str) -> JobWithSteps:
    """Its latest attempt."""
    found = None
    with suppress(ValueError):
        number, tasks = parse_id(text)
        if tasks is not None and tasks.most != 1:
            raise Failure("name one task of the array, as in `seff 7_2`")
        pages = controller.accounting.search(JobQuery(numbers={number}), steps=True)
        async with aclosing(pages):
            async for page in pages:
                for entry in page:
                    job = entry.job
                    if job.number == number if tasks is None else job.array_task in tasks:
                        found = entry
    if found is None:
        raise Failure("Job not found.", 2, bare=True)
    return found


async def _with_samples(
    controller: ControllerView, record: JobRecord, steps: Sequence[StepRecord]
) -> list[StepRecord]:
    """Accounting has a step's CPU time and memory only once it has ended."""
    await controller.usage.refresh(expand_hostlist(record.node_list))
    job, filled = controller.jobs.get(record.number), {step.step: step for step in steps}
    for step in controller.jobs.steps(job) if job else ():
        filled[step.step] = step
        if job and step.end is None and (tasks := controller.usage.tasks(job, step.step)):
            cpu_time, memory = sum(t.cpu_time for t in tasks), max(t.memory for t in tasks)
            filled[step.step] = replace(step, user_cpu=cpu_time, max_rss_kb=memory // 1024)
    return list(filled.values())


def _identity(job: JobRecord) -> Iterator[str]:
    yield f"Job ID: {job.number}"
    if job.array_id is not None:
        yield f"Array Job ID: {job.array_id}_{job.array_task}"
    yield f"Cluster: {job.cluster}"
    yield f"User/Group: {job.user}/{group_name(job.gid)}"
    yield f"State: {job.state}" + f" (exit code {job.exit_code})" * (job.end is not None)
    if job.cpus <= 1:
        yield "Cores: 1"
    else:
        yield f"Nodes: {job.nodes}"
        yield f"Cores per node: {job.cpus / max(job.nodes, 1):g}"


def _efficiency(job: JobRecord, steps: Sequence[StepRecord], now: int) -> Iterator[str]:
    elapsed, used = job.elapsed(now), sum(step.user_cpu + step.system_cpu for step in steps)
    held = elapsed * job.cpus
    yield f"CPU Utilized: {format_time(round(used))}"
    yield f"CPU Efficiency: {_percent(used, held)} of {format_time(held)} core-walltime"
    yield f"Job Wall-clock time: {format_time(elapsed)}"
    # A step's record has its largest task.
    memory, tasks = max((((s.max_rss_kb or 0) * s.tasks, s.tasks) for s in steps), default=(0, 1))
    yield f"Memory Utilized: {_size(memory)}" + " (estimated maximum)" * (tasks > 1)
    given = job.alloc_tres.get("mem", 0) * 1024
    unit, count = ("core", job.cpus) if job.memory_per_cpu else ("node", job.nodes)
    each = f"{_size(given / max(count, 1))}/{unit}"
    yield f"Memory Efficiency: {_percent(memory, given)} of {_size(given)} ({each})"

    if rated := [step for step in steps if step.gpu_utilization is not None]:
        busy = sum((s.gpu_utilization or 0) / 100 * ((s.end or now) - s.start) for s in rated)
        yield f"GPU Utilized: {format_time(round(busy))}"
        # The record has no count for shards, or where AccountingStorageTRES leaves GPUs out.
        if gpus := job.alloc_tres.get("gres/gpu"):
            held = max(elapsed, *((s.end or now) - s.start for s in rated)) * gpus
            yield f"GPU Efficiency: {_percent(busy, held)} of {format_time(held)} GPU-walltime"
    if peaks := [step.gpu_memory_kb for step in steps if step.gpu_memory_kb is not None]:
        yield f"GPU Memory Utilized: {_size(max(peaks))}"


def _percent(part: float, whole: float) -> str:
    return f"{100 * part / whole if whole else 0:.2f}%"


def _size(kilobytes: float) -> str:
    amount, units = kilobytes / 1024, ["MB", "GB", "TB", "PB"]
    while amount >= 1024 and units[1:]:
        amount, units = amount / 1024, units[1:]
    return f"{amount:.2f} {units[0]}"
