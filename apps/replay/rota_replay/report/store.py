"""An accounting store, restated as sacct's rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, tzinfo
from itertools import chain, islice
from pathlib import Path

from rota.api import JobQuery, JobRecord, StepRecord, Store
from rota.notation import format_time
from rota.runtime import Choices
from rota_replay.history import History
from rota_replay.readers.sacct.columns import Export, in_batches, positions_of
from rota_replay.readers.sacct.jobs import JobReader
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_slurm.moments import format_moment
from rota_slurm.options import SiteFiles
from rota_slurm.table import CELL_BREAK
from rota_slurm.tres import format_tres

_MAGIC = b"SQLite format 3\0"
_BATCH = 5000
_COLUMNS = (
    *("JobID", "User", "Account", "Partition", "QOS", "Submit", "Eligible", "Start", "End"),
    *("ElapsedRaw", "TimelimitRaw", "State", "ReqTRES", "AllocTRES", "NodeList"),
    *("NTasks", "TotalCPU", "MaxRSS", "TRESUsageInTot"),
)

Cells = dict[str, object]


def is_store(path: Path) -> bool:
    try:
        if not path.is_file():  # A pipe can be read only once.
            return False
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False  # Whoever reads it as a history says what is wrong.


def open_store(path: Path) -> Store:
    storage = Choices(SiteFiles().load()).build("storage", "accounting_storage/sqlite")
    store: Store = storage.implementation.open(str(path))
    return store


def stored_history(
    store: Store, name: str, since: int | None, until: int | None, zone: tzinfo
) -> History | None:
    """None if no job reaches into the period."""
    records = store.jobs(JobQuery(since=since, until=until))
    rows = _rows(store, (job for job in records if job.state != "REJECTED"))
    if (first := next(rows, None)) is None:
        return None
    cells = (
        [str(row.get(column, "")).replace(CELL_BREAK, " ") for column in _COLUMNS]
        for row in chain([first], rows)
    )
    batches = in_batches(enumerate(cells, 1))
    export = Export(positions_of(_COLUMNS), batches, "{name}: record {number}")
    history = JobReader(export, name, TimeParser(UTC), None, with_use=True).read()
    history.origin, history.timezone = history.submissions[0].at, zone
    return history


def _rows(store: Store, jobs: Iterable[JobRecord]) -> Iterator[Cells]:
    rest = iter(jobs)
    while batch := list(islice(rest, _BATCH)):
        steps = defaultdict[tuple[str, int], list[StepRecord]](list)
        for step in store.steps({job.id for job in batch}):
            steps[step.job, step.attempt].append(step)
        for job in batch:
            yield _job(job)
            yield from (_step(step, job) for step in steps[job.id, job.attempt])


def _job(job: JobRecord) -> Cells:
    """With no Elapsed, a job that has no end runs until the last time in the store."""
    times = {"Submit": job.submit, "Eligible": job.eligible, "Start": job.start, "End": job.end}
    return {
        "JobID": job.number,
        "User": job.user,
        "Account": job.account,
        "Partition": job.partition,
        "QOS": job.qos,
        **{column: format_moment(at, zone=UTC) for column, at in times.items()},
        "ElapsedRaw": "" if job.end is None else job.elapsed(job.end),
        "TimelimitRaw": format_time(job.time_limit) if job.time_limit else "UNLIMITED",
        "State": job.state,
        "ReqTRES": format_tres(job.req_tres),
        "AllocTRES": format_tres(job.alloc_tres),
        "NodeList": job.node_list,
    }


def _step(step: StepRecord, job: JobRecord) -> Cells:
    seconds, thousandths = divmod(round(1000 * (step.user_cpu + step.system_cpu)), 1000)
    memory = None if step.gpu_memory_kb is None else f"{step.gpu_memory_kb}K"
    gpus = {"gres/gpumem": memory, "gres/gpuutil": step.gpu_utilization}
    return {
        "JobID": f"{job.number}.{step.step}",
        "ElapsedRaw": max((step.end or step.start) - step.start, 0),
        "NTasks": step.tasks,
        "TotalCPU": f"{format_time(seconds)}.{thousandths:03}",
        "MaxRSS": f"{step.max_rss_kb}K" if step.max_rss_kb else "",
        "TRESUsageInTot": ",".join(f"{name}={v}" for name, v in gpus.items() if v is not None),
    }
