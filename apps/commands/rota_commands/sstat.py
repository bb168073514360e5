"""sstat: what running steps use."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from rota.api import Job, StepRecord
from rota.notation import compress_hostlist, expand_hostlist, format_time
from rota_commands.common.table import STYLE_OPTIONS, Field, Table, choose, list_fields
from rota_commands.common.usage import Usage, distinct_ids, split_ids
from rota_commands.sacct.fields import Fields
from rota_live.view import Call, ControllerView, Failure, TaskUsage, parse_id
from rota_slurm.printing import masked

USAGE = Usage(
    {
        "j|jobs=": "steps, as in 7.0,8.batch; for a job, its first from srun",
        "a|allsteps": "for a job, all that are running",
        "o|format|fields=": "columns, as in JobID,MaxRSS,TRESUsageInTot%80",
        "e|helpformat": "list the columns",
        "i|pidformat": "JobID, Nodelist and Pids",
        **STYLE_OPTIONS,
        "noconvert": "sizes in bytes",
        "h|help": "show this help",
    },
    operands="[JOB[.STEP]]",
    reports=False,
)
DEFAULT = """JobID AllocTRES MaxVMSize MaxVMSizeNode MaxVMSizeTask AveVMSize MaxRSS MaxRSSNode
    MaxRSSTask AveRSS MaxPages MaxPagesNode MaxPagesTask AvePages MinCPU MinCPUNode MinCPUTask
    AveCPU NTasks AveCPUFreq ReqCPUFreqMin ReqCPUFreqMax ReqCPUFreqGov ConsumedEnergy MaxDiskRead
    MaxDiskReadNode MaxDiskReadTask AveDiskRead MaxDiskWrite MaxDiskWriteNode MaxDiskWriteTask
    AveDiskWrite TRESUsageInAve TRESUsageInMax TRESUsageInMaxNode TRESUsageInMaxTask TRESUsageInMin
    TRESUsageInMinNode TRESUsageInMinTask TRESUsageInTot TRESUsageOutAve TRESUsageOutMax
    TRESUsageOutMaxNode TRESUsageOutMaxTask TRESUsageOutMin TRESUsageOutMinNode TRESUsageOutMinTask
    TRESUsageOutTot"""
_IN = {"cpu": "cpu_time", "fs/disk": "read", "mem": "memory", "pages": "faults", "vmem": "virtual"}
_OUT = {"fs/disk": "written"}
_STEP = re.compile(r"batch|extern|interactive|[0-9]{1,10}")


class Row(NamedTuple):
    job: Job
    step: StepRecord
    tasks: Sequence[TaskUsage]


async def run(call: Call, controller: ControllerView) -> None:
    options = USAGE.read(call, controller)
    fields = _Columns(Fields(call, controller, options)).all()
    if "helpformat" in options:
        return call.out(list_fields(fields, 19))
    ids = distinct_ids(split_ids(",".join(options.all("jobs") + options.operands)))
    if not ids:
        raise Failure("You didn't give me any jobs to stat.")
    wanted = list(map(_job_and_step, ids))
    named = ["JobID,Nodelist,Pids"] * ("pidformat" in options) + options.all("format")
    items = [item for item in ",".join(named).split(",") if item.strip()] or DEFAULT.split()
    table = Table(choose(fields, items), options)
    call.out(table.header())

    def complain(text: str) -> None:
        call.err(f"{call.name}: error: {text}\n")

    found = partial(_steps, controller, wanted, "allsteps" in options)
    nodes = {n for _, step in found(lambda _: None) for n in expand_hostlist(step.node_list)}
    if silent := await controller.usage.refresh(nodes):
        complain(f"no answer from {compress_hostlist(sorted(silent))}, so figures may be old")
    rows = (Row(job, step, controller.usage.tasks(job, step.step)) for job, step in found(complain))
    await table.write(call, list(rows))


def _job_and_step(text: str) -> tuple[str, str]:
    job, dot, step = text.partition(".")
    try:
        parse_id(job)
        if not dot or _STEP.fullmatch(step):
            return job, str(int(step)) if step.isdecimal() else step
    except ValueError:
        pass
    raise Failure(f"sstat: fatal: Bad job/step specified: {masked(text)}", bare=True)


def _steps(
    controller: ControllerView,
    wanted: Sequence[tuple[str, str]],
    every: bool,
    complain: Callable[[str], None],
) -> Iterator[tuple[Job, StepRecord]]:
    """As in Slurm, what cannot be shown is said, and does not change the exit status."""
    for text, name in wanted:
        jobs = controller.jobs.find(text)
        if not jobs:
            complain(f"couldn't get steps for JobId={text}")
            continue
        jobs = [job for job in jobs if job.start is not None and not job.finished]
        if not all(map(controller.jobs.may_change, jobs)):
            complain(f"JobId={text}: Access/permission denied")
            continue
        running = [[(j, s) for s in controller.jobs.steps(j) if s.end is None] for j in jobs]
        if not any(running):
            complain(f"No steps running for JobId={text}")
        elif name:
            named = [pair for steps in running for pair in steps if pair[1].step == name]
            if not named:
                complain(f"StepId={text}.{name} not found running.")
            yield from named
        else:
            for steps in running:
                yield from steps if every else [p for p in steps if p[1].step.isdecimal()][:1]


def _scaled(amount: int) -> str:
    """Counts of bytes and of faults."""
    return f"{amount / 2**20:.2f}M" if amount >= 2**20 else str(amount)


class _Columns:
    def __init__(self, sacct: Fields) -> None:
        self._sacct = sacct

    def _amount(self, figure: str, amount: float, *, in_tres: bool = False) -> str:
        if figure == "cpu_time":
            return format_time(int(amount))
        if figure in ("memory", "virtual"):
            return self._sacct.used(int(amount) // 1024)
        return str(int(amount)) if in_tres else _scaled(int(amount))

    def _cell(self, figure: str, kind: str, row: Row, *, in_tres: bool = False) -> str | None:
        """`kind` is Ave, Tot, Max or Min, of which the last two may end in Node or Task."""
        read = attrgetter(figure)
        if not row.tasks:
            return None
        if kind in ("Ave", "Tot"):
            amount = sum(map(read, row.tasks)) / (len(row.tasks) if kind == "Ave" else 1)
            return self._amount(figure, amount, in_tres=in_tres)
        task = (max if kind.startswith("Max") else min)(row.tasks, key=read)
        where = {"Node": task.node, "Task": str(task.rank)}
        return where.get(kind[3:]) or self._amount(figure, read(task), in_tres=in_tres)

    def _tres(self, figures: dict[str, str], kind: str, row: Row) -> str | None:
        cells = {name: self._cell(f, kind, row, in_tres=True) for name, f in figures.items()}
        # A GPU's use is not told apart by task.
        if figures is _IN and (kind in ("Ave", "Tot") or (row.step.tasks == 1 and not kind[3:])):
            cells |= self._sacct.gpu_use(row.step, row.step.tasks if kind == "Ave" else 1)
        return ",".join(f"{name}={cell}" for name, cell in sorted(cells.items()) if cell)

    def all(self) -> list[Field[Row]]:
        def pids(row: Row) -> str:
            return ",".join(str(pid) for task in row.tasks for pid in task.pids)

        fields: list[Field[Row]] = [
            Field("JobID", -12, lambda row: f"{row.job.id}.{row.step.step}"),
            Field("SLUID", 14, lambda row: f"{row.job.id}-{row.job.attempt}"),
            Field("AllocTRES", 10, lambda row: self._sacct.tres(row.step.alloc_tres)),
            Field("Nodelist", 20, lambda row: row.step.node_list),
            Field("NTasks", 8, lambda row: row.step.tasks),
            Field("Pids", 20, pids),
            # As in Slurm without the plugins that measure energy and set clock rates.
            Field("ConsumedEnergy", 14, lambda _: 0),
            Field("ConsumedEnergyRaw", 17, lambda _: 0),
            Field("AveCPUFreq", 10, lambda _: 0),
            Field("ReqCPUFreq", 10, lambda _: "Unknown"),
            *(Field(f"ReqCPUFreq{end}", 13, lambda _: "Unknown") for end in ("Min", "Max", "Gov")),
        ]
        for extreme, name, figure, widths in (
            ("Max", "VMSize", "virtual", (10, 14, 14, 10)),
            ("Max", "RSS", "memory", (10, 10, 10, 10)),
            ("Max", "Pages", "faults", (8, 12, 14, 10)),
            ("Min", "CPU", "cpu_time", (10, 10, 10, 10)),
            ("Max", "DiskRead", "read", (12, 15, 15, 12)),
            ("Max", "DiskWrite", "written", (12, 16, 16, 12)),
        ):
            kinds = extreme, f"{extreme}Node", f"{extreme}Task", "Ave"
            for kind, width in zip(kinds, widths, strict=True):
                header = f"{kind[:3]}{name}{kind[3:]}"
                fields.append(Field(header, width, partial(self._cell, figure, kind)))
        for way, figures in (("In", _IN), ("Out", _OUT)):
            for kind in ("Ave", "Max", "MaxNode", "MaxTask", "Min", "MinNode", "MinTask", "Tot"):
                header = f"TRESUsage{way}{kind}"
                fields.append(Field(header, len(header), partial(self._tres, figures, kind)))
        return sorted(fields, key=lambda field: field.header.lower())
