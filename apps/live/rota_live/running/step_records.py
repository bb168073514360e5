"""A job's steps, and its batch script, as accounting has them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rota.api import Job, StepRecord
from rota.notation import compress_hostlist
from rota.runtime import add_tracked
from rota_live.running.launches import Launches
from rota_live.running.state import OUT_OF_MEMORY_SIGNAL, Part, Run, Step
from rota_node.usage.sample import BATCH


def step_records(job: Job, run: Run, launches: Launches) -> Iterator[StepRecord]:
    if run.parts and job.start is not None:
        if job.spec.type == "batch":
            batch = _batch_step(run, job.start)
            record = _record(run, batch, _tres(job, run, batch, launches))
            if record.gpu_utilization is not None:
                record.gpu_utilization += _between_samples(run, batch)
            yield record
        for step in run.steps:
            yield _record(run, step, _tres(job, run, step, launches))


def derived_exit(steps: Iterable[StepRecord]) -> tuple[int, int]:
    """The highest exit code and signal of srun's steps: a job's DerivedExitCode."""
    return max(((s.exit_code, s.signal) for s in steps if s.step.isdigit()), default=(0, 0))


def _batch_step(run: Run, start: int) -> Step:
    """The batch script, in the form of a step."""
    head = run.parts[0]
    part = Part(node=head.node, cpus=head.cpus, tasks=1, memory=head.memory, gpus=head.gpus)
    end = None if head.node in run.waiting else run.end
    return Step(
        number=BATCH,
        name="batch",
        start=start,
        parts=[part],
        client="",
        outcome=run.batch,
        peak_node=head.node,
        gpu_use=run.gpu_use,
        end=end if end is None else max(end, start),
    )


def _between_samples(run: Run, batch: Step) -> int:
    """The GPU utilisation of steps that no sample met, which the script's record takes on.

    It is what the job's samples say of its whole run, less what the records already have.
    """
    if all(step.gpu_use or step.no_gpus or step.end is None for step in run.steps):
        return 0

    def area(use: Mapping[str, list[Any]], step: Step) -> float:
        lasted = None if step.end is None else step.end - step.start
        sampled = (each[:2] for each in use.values() if each[1])
        return sum(part if lasted is None else part * lasted / of for part, of in sampled)

    rest = area(run.gpu_use_in_all, batch) - sum(area(s.gpu_use, s) for s in (batch, *run.steps))
    sampled = run.gpu_use[batch.parts[0].node][1]
    return max(round(rest / max(sampled if batch.end is None else batch.end - batch.start, 1)), 0)


def step_memory(job: Job, part: Part, of_job: Part) -> int:
    """What a step asked for on a node, or else the job's, by the unit that the job asked in."""
    if part.memory:
        return part.memory
    if job.shape.memory_per_gpu and of_job.gpus:
        return of_job.memory * len(part.gpus or of_job.gpus) // len(of_job.gpus)
    if job.shape.memory_per_cpu:
        return of_job.memory * part.cpus // max(of_job.cpus, part.cpus, 1)
    return of_job.memory


def _tres(job: Job, run: Run, step: Step, launches: Launches) -> dict[str, int]:
    of_job = {part.node: part for part in run.parts}
    memory = sum(step_memory(job, part, of_job[part.node]) for part in step.parts)
    tres = {"cpu": sum(part.cpus for part in step.parts), "mem": memory, "node": len(step.parts)}
    gpus = (
        (launches.gpu_name(part.node, number), 1)
        for part in step.parts
        for number in part.gpus or of_job[part.node].gpus
        if not (step.no_gpus or of_job[part.node].shards)
    )
    add_tracked(tres, gpus, (), launches.site.cluster)
    return {name: count for name, count in tres.items() if count}


def _record(run: Run, step: Step, tres: dict[str, int]) -> StepRecord:
    record = StepRecord(
        job=str(run.job),
        attempt=run.attempt,
        step="batch" if step.number == BATCH else str(step.number),
        name=step.name,
        state="RUNNING" if step.end is None else "CANCELLED",
        start=step.start,
        end=step.end,
        tasks=sum(part.tasks for part in step.parts),
        cpus=sum(part.cpus for part in step.parts),
        nodes=len(step.parts),
        node_list=compress_hostlist([part.node for part in step.parts]),
        alloc_tres=tres,
        submit_line=step.submit_line,
    )
    if means := [area / seconds for area, seconds, _ in step.gpu_use.values() if seconds]:
        record.gpu_utilization = round(sum(means))
    if peaks := [peak for _, _, peak in step.gpu_use.values() if peak is not None]:
        record.gpu_memory_kb = sum(peaks) // 1024
    if step.end is not None and (outcome := step.outcome):
        record.exit_code, record.signal = outcome["exit_code"], outcome["signal"]
        record.state = outcome["state"]
        if record.state == "OUT_OF_MEMORY":
            record.exit_code, record.signal = 0, OUT_OF_MEMORY_SIGNAL
        elif record.state == "FAILED" and record.signal:  # as Slurm records it
            record.state = "CANCELLED"
        record.user_cpu, record.system_cpu = outcome["user_cpu"], outcome["system_cpu"]
        record.max_rss_kb, record.max_rss_node = outcome["peak_memory"] // 1024, step.peak_node
    return record
