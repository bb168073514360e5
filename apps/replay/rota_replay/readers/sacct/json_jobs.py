"""`sacct --json`, restated as sacct's rows."""

from collections.abc import Iterator
from typing import Any

from rota.errors import InputError
from rota.notation import format_time
from rota_replay.readers.sacct.cells import NO_VALUE
from rota_replay.readers.sacct.columns import Export, Row, in_batches, positions_of
from rota_slurm.json_stream import JsonStream
from rota_slurm.table import CELL_BREAK, Cells

_PER_CPU = 2**63
_COLUMNS = (
    *("JobID", "JobIDRaw", "Cluster", "User", "Account", "Partition", "QOS", "Submit", "Eligible"),
    *("Start", "End", "ElapsedRaw", "TimelimitRaw", "State", "ReqCPUS", "ReqMem", "ReqTRES"),
    *("AllocTRES", "NodeList", "Reservation", "Constraints", "JobName", "SubmitLine", "Reason"),
    *("Comment", "Exclusive", "AllocNodes"),
)
_OF_USE = ("TotalCPU", "TRESUsageInTot")
_STATE_FLAGS = ("REQUEUED", "RESIZING", "REVOKED", "SPECIAL_EXIT", "LAUNCH_FAILED")
"""sacct's tables print these in place of the state that they are added to."""


def json_export(chunks: Iterator[str], name: str, with_use: bool = False) -> Export:
    def rows() -> Iterator[Row]:
        for number, (_, job) in enumerate(JsonStream(chunks, name).items("jobs"), 1):
            if isinstance(job, dict) and "job_state" in job:
                fix = "Export the history with `sacct --json`"
                raise InputError(name, "this is squeue's or scontrol's JSON", fix)
            try:
                row = _json_row(job)
                yield from (
                    (number, cells) for cells in (_with_use(row, job) if with_use else [row])
                )
            except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
                yield number, "the job is not as `sacct --json` writes one"

    columns = positions_of((*_COLUMNS, *_OF_USE * with_use))
    return Export(columns, in_batches(rows()), "{name}: job {number} of the list")


def _number(value: Any) -> int | None:
    """A plain number up to Slurm 22.05; from 23.02, some are objects."""
    if isinstance(value, dict):
        value = value["number"] if value.get("set") and not value.get("infinite") else None
    return None if value is None else int(value)


def _json_id(job: dict[str, Any]) -> str:
    array, het = job.get("array") or {}, job.get("het") or {}
    if _number(array.get("job_id")):
        task = _number(array.get("task_id"))
        if array.get("task"):
            return f"{array['job_id']}_[{_task_list(array['task'])}]"
        if task is not None and task < NO_VALUE:
            return f"{array['job_id']}_{task}"
    if _number(het.get("job_id")):
        return f"{het['job_id']}+{_number(het.get('job_offset')) or 0}"
    return str(job["job_id"])


def _task_list(text: str) -> str:
    """Some versions give the pending tasks of an array as a bit mask."""
    if not text.startswith("0x"):
        return text.strip("[]")
    bits = reversed(f"{int(text, 16):b}")
    return ",".join(str(task) for task, bit in enumerate(bits) if bit == "1")


def _json_memory(required: dict[str, Any], requested: list[dict[str, Any]]) -> str:
    """As ReqMem. `--mem=0` and `--mem-per-gpu` both leave 0 for each node."""
    per_cpu = _number(required.get("memory_per_cpu"))
    per_node = _number(required.get("memory_per_node"))
    if per_cpu or per_node is not None:
        return f"{per_cpu}Mc" if per_cpu else f"{per_node}Mn"
    either = _number(required.get("memory"))
    if either is None:
        return ""
    if not 0 <= either < _PER_CPU:
        return f"{either % _PER_CPU}Mc"
    # Up to Slurm 22.05 the mark may be missing, and only the total tells.
    totals = {entry["type"]: int(entry["count"] or 0) for entry in requested}
    total = totals.get("mem", 0)
    if not (either and total) or total == either * totals.get("node", 1):
        return f"{either}Mn"
    return f"{either}Mc" if total == either * totals.get("cpu", 1) else ""


def _json_state(state: str | list[str]) -> str:
    if isinstance(state, str):
        return state
    return next((flag for flag in state if flag in _STATE_FLAGS), state[0])


def _json_tres(entries: list[dict[str, Any]] | None) -> str:
    return ",".join(
        f"{entry['type']}{'/' + entry['name'] if entry.get('name') else ''}={entry['count']}"
        for entry in entries or ()
        if entry["count"] is not None and 0 <= int(entry["count"]) < 2**62
    )


def _with_use(row: Cells, job: dict[str, Any]) -> list[Cells]:
    """A job's row with the columns _OF_USE, and a row for each step. Sizes are in bytes."""

    def cpu(time: dict[str, Any]) -> str:
        total = time.get("total") or {}
        seconds, micro = divmod(
            total.get("seconds", 0) * 10**6 + total.get("microseconds", 0), 10**6
        )
        return f"{format_time(seconds)}.{micro:06}"

    rows = [[*row, cpu(job["time"]), ""]]
    for step in job.get("steps") or ():
        cells = {"JobID": f"{row[0]}.step", "ElapsedRaw": str(_number(step["time"].get("elapsed")))}
        used = _json_tres(((step.get("tres") or {}).get("requested") or {}).get("total"))
        used = used.replace(CELL_BREAK, " ")
        rows.append([*(cells.get(name, "") for name in _COLUMNS), cpu(step["time"]), used])
    return rows


def _json_row(job: dict[str, Any]) -> Cells:
    time, required, tres = job["time"], job.get("required") or {}, job.get("tres") or {}
    limit, state = time.get("limit"), job["state"]["current"]
    minutes, exclusive = _number(limit), job.get("exclusive")
    endless = limit.get("infinite") if isinstance(limit, dict) else minutes == NO_VALUE + 1
    values = (
        *(_json_id(job), job["job_id"], job.get("cluster")),
        job.get("user") or (job.get("association") or {}).get("user") or "unknown",
        *(job.get("account"), job.get("partition"), job.get("qos")),
        *(_number(time.get(key)) for key in ("submission", "eligible", "start", "end")),
        _number(time.get("elapsed")) or "0",
        "UNLIMITED" if endless else None if minutes == NO_VALUE else minutes,
        _json_state(state),
        *(required.get("CPUs"), _json_memory(required, tres.get("requested") or [])),
        *(_json_tres(tres.get("requested")), _json_tres(tres.get("allocated"))),
        *(job.get("nodes"), (job.get("reservation") or {}).get("name")),
        *(job.get("constraints"), job.get("name"), job.get("submit_line")),
        *(job["state"].get("reason"), (job.get("comment") or {}).get("job")),
        exclusive[0] if isinstance(exclusive, list) and exclusive else exclusive,
        job.get("allocation_nodes"),
    )
    return [str(value).replace(CELL_BREAK, " ") if value else "" for value in values]
