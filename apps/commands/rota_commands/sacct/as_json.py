"""A job's record and its steps, in Slurm's JSON schema."""

from collections.abc import Sequence

from rota.api import JobRecord, StepRecord
from rota.notation import expand_hostlist
from rota_commands.common.schema import (
    INFINITE,
    UNSET,
    ZERO,
    Json,
    blank,
    exit_status,
    minutes,
    moment,
    number,
    tres_list,
)
from rota_commands.sacct.fields import Fields, Row, association_id, own_std_err, reason_of, sluid

_NOT_KEPT = {
    **blank("block container extra failed_node script used_gres"),
    "het": {"job_id": 0, "job_offset": UNSET},
    "mcs": {"label": ""},
}
_NOT_KEPT_OF_STEPS = {
    "CPU": {"requested_frequency": blank("min max", UNSET), "governor": "Unknown"},
    "kill_request_user": "",
    "statistics": {"CPU": {"actual_frequency": 0}, "energy": {"consumed": ZERO}},
    "task": {"distribution": "Unknown"},
}
_NO_FILES = blank("stdin stdout stderr stdin_expanded stdout_expanded stderr_expanded")


def job_as_json(row: Row, fields: Fields) -> Json:
    job = row.job
    return {
        "job_id": job.number,
        "sluid": sluid(job),
        "original_sluid": sluid(job, original=True),
        "name": job.name,
        "user": job.user,
        "group": fields.group_name(job.gid),
        "account": job.account,
        "cluster": job.cluster,
        "partition": job.partition,
        "qos": job.qos,
        "qosreq": job.req_qos,
        "exclusive": job.exclusive,
        "oversubscribe": job.oversubscribe,
        "segment_size": job.segment_size or 0,
        "flags": ["START_RECEIVED"],
        "association": {
            "account": job.account,
            "cluster": job.cluster,
            "partition": "",
            "user": job.user,
            "id": association_id(job, fields.site.accounts),
        },
        "array": {
            "job_id": job.array_id or 0,
            "task_id": number(None if row.tasks else job.array_task),
            "task": _mask(row.tasks),
            "limits": {"max": {"running": {"tasks": row.throttle or 0}}},
        },
        "state": {"current": [job.state], "reason": reason_of(job)},
        "hold": job.state == "PENDING" and job.reason.startswith("JobHeld"),
        "exit_code": exit_status(job.exit_code, job.signal),
        "derived_exit_code": exit_status(*row.derived_exit),
        "kill_request_user": fields.user_name(job.cancelled_by),
        "restart_cnt": job.attempt,
        "priority": number(job.priority),
        "time": {
            **_times_used(row, fields),
            "submission": job.submit,
            "eligible": job.eligible or 0,
            "start": job.start or 0,
            "end": job.end or 0,
            "planned": number(fields.waited(job)),
            "suspended": job.suspended,
            "limit": minutes(job.time_limit),
        },
        "allocation_nodes": 0 if job.start is None else job.nodes,
        "nodes": job.node_list or "None assigned",
        "required": {"CPUs": job.req_tres.get("cpu", job.cpus), **_memory(job)},
        "tres": {
            "allocated": tres_list(job.alloc_tres, fields.tres_ids),
            "requested": tres_list(job.req_tres, fields.tres_ids),
        },
        "licenses": fields.licenses(job),
        "constraints": job.constraints,
        "reservation": {"id": 0, "name": job.reservation, "requested": job.reservation},
        "comment": {"administrator": "", "job": job.comment, "system": job.message},
        "wckey": {"wckey": job.wckey, "flags": []},
        "working_directory": job.work_dir,
        "submit_line": fields.submit_line(row) or "",
        **blank("stdin stdin_expanded", job.std_in),
        **blank("stdout stdout_expanded", job.std_out),
        **blank("stderr stderr_expanded", own_std_err(job)),
        **_NOT_KEPT,
        "steps": [_step(Row(job, (step,), row.label, step), step, fields) for step in row.steps],
    }


def _mask(tasks: Sequence[int]) -> str:
    """With a bit for each task, as in 0x3C for 2-5."""
    bits = bytearray(max(tasks, default=0) // 8 + 1)
    for task in tasks:
        bits[task // 8] |= 1 << task % 8
    return f"0x{int.from_bytes(bits, 'little'):X}" if tasks else ""


def _memory(job: JobRecord) -> Json:
    """An older record has only the total, which for one node is also the amount for each."""
    per_cpu, per_node = job.memory_per_cpu, job.memory_per_node
    if per_cpu is None and per_node is None and job.req_tres.get("node", job.nodes) == 1:
        per_node = job.req_tres.get("mem")
    return {"memory_per_cpu": number(per_cpu), "memory_per_node": number(per_node)}


def _step(row: Row, step: StepRecord, fields: Fields) -> Json:
    nodes = expand_hostlist(step.node_list) if step.node_list else []
    return {
        "step": {"id": f"{row.job.number}.{step.step}", "name": step.name, **_NO_FILES},
        "state": [step.state],
        "exit_code": exit_status(step.exit_code, step.signal),
        "time": {
            **_times_used(row, fields),
            "start": moment(step.start),
            "end": moment(step.end),
            "suspended": 0,
            "limit": INFINITE,
        },
        "nodes": {"list": nodes, "count": step.nodes, "range": step.node_list},
        "tasks": {"count": step.tasks},
        "submit_line": fields.submit_line(row) or "",
        "tres": {
            "allocated": tres_list(step.alloc_tres, fields.tres_ids),
            "requested": _usage(step, fields),
            "consumed": blank("max min average total", ()),
        },
        **_NOT_KEPT_OF_STEPS,
    }


def _usage(step: StepRecord, fields: Fields) -> Json:
    """Milliseconds and bytes. Of several tasks, only the totals and the peak are measured."""
    if step.end is None:
        return blank("max min average total", ())
    cpu = round((step.user_cpu + step.system_cpu) * 1000)
    peak = {} if step.max_rss_kb is None else {"mem": step.max_rss_kb * 1024}
    total = {"cpu": cpu}
    if step.gpu_memory_kb is not None:
        total["gres/gpumem"] = step.gpu_memory_kb * 1024
    if step.gpu_utilization is not None:
        total["gres/gpuutil"] = step.gpu_utilization
    lone = total | peak if step.tasks == 1 else {}
    mean = {name: amount // max(step.tasks, 1) for name, amount in total.items()}
    where = {"task": 0, "node": step.max_rss_node}
    return {
        "max": [entry | where for entry in tres_list(lone or peak, fields.tres_ids)],
        "min": [entry | where for entry in tres_list(lone, fields.tres_ids)],
        "average": tres_list(lone or mean, fields.tres_ids),
        "total": tres_list(lone or total, fields.tres_ids),
    }


def _times_used(row: Row, fields: Fields) -> Json:
    def parts(seconds: float) -> dict[str, int]:
        whole, rest = divmod(round(seconds * 10**6), 10**6)
        return {"seconds": whole, "microseconds": rest}

    return {
        "elapsed": fields.elapsed(row),
        "user": parts(row.user_cpu),
        "system": parts(row.system_cpu),
        "total": parts(row.user_cpu + row.system_cpu),
    }
