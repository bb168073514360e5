"""A job in Slurm's JSON schema, for squeue and scontrol."""

from collections.abc import Iterable
from functools import lru_cache

from rota.api import Job, Node
from rota.notation import compress_hostlist
from rota_commands.common.schema import (
    INFINITE,
    UNSET,
    ZERO,
    Json,
    blank,
    bound,
    exit_status,
    flags,
    minutes,
    moment,
    number,
)
from rota_commands.listing.job_record import gres_by_node
from rota_commands.listing.jobs import JobLine, per_gpu
from rota_slurm.tres import format_tres

_MAIL_TYPES = {
    **{f"TIME_LIMIT_{part}": f"TIME={part}%" for part in (50, 80, 90)},
    "TIME_LIMIT": "TIME=100%",
    "INVALID_DEPEND": "INVALID_DEPENDENCY",
}
_NOT_KEPT = {
    **blank(
        """admin_comment batch_features burst_buffer burst_buffer_state cluster_features container
        container_id container_type cron failed_node federation_origin federation_siblings_active
        federation_siblings_viable het_job_id_set mcs_label network prefer scheduled_nodes
        selinux_context tres_freq"""
    ),
    **blank("core_spec memory_update_delay memory_update_margin sockets_per_board", 0),
    **blank(
        """delay_boot het_job_id het_job_offset last_sched_evaluation max_cpus preempt_time
        preemptable_time resize_time tasks_per_board""",
        ZERO,
    ),
    **blank(
        """cores_per_socket cpu_frequency_governor cpu_frequency_maximum cpu_frequency_minimum
        sockets_per_node""",
        UNSET,
    ),
    "profile": ["NOT_SET"],
    "reboot": False,
    "tasks_per_socket": INFINITE,
    "thread_spec": 32766,
}


def job_json(line: JobLine) -> Json:
    return {**_identity(line), **_progress(line), **_request(line), **_files(line), **_NOT_KEPT}


def job_state(job: Job) -> list[str]:
    """Slurm has COMPLETING as a flag on the state that comes next."""
    if job.state != "COMPLETING":
        return [job.state]
    return ["PENDING" if job.requeueing else job.outcome or "COMPLETED", job.state]


def _identity(line: JobLine) -> Json:
    job, spec, details = line.job, line.job.spec, line.details
    return {
        "job_id": line.number,
        "name": spec.name,
        "step_id": {
            "sluid": f"{line.number}-{job.attempt}",
            "job_id": number(line.number),
            "step_het_component": UNSET,
            "step_id": "entire",
        },
        "array_job_id": number(job.array_id or 0),
        "array_task_id": number(None if line.tasks else job.array_task),
        "array_task_string": line.task_list(whole=True) if line.tasks else "",
        "array_max_tasks": number(line.throttle or 0),
        "user_id": details.uid,
        "user_name": job.user,
        "mail_type": [_MAIL_TYPES.get(kind, kind) for kind in job.spec.mail_types],
        "mail_user": job.spec.mail_user or job.user,
        "group_id": details.gid,
        "group_name": details.group,
        "account": job.account or "",
        "association_id": job.association + 1,
        "qos": job.qos,
        "segment_size": spec.extra.get("segment", 0),
        "wckey": spec.wckey or "",
        "cluster": line.snapshot.cluster.name,
        "partition": line.partition,
        "resv_name": spec.reservation or "",
        "allocating_node": details.submit_host,
        "batch_flag": spec.type == "batch",
        "comment": spec.comment,
        "extra": "",
        "plugin_options": spec.extra,
    }


def _progress(line: JobLine) -> Json:
    job, snapshot = line.job, line.snapshot
    pending, placed = job.state == "PENDING", job.placement is not None
    reason = line.reason()
    code = reason.partition(":")[0].partition(",")[0]
    dependency, listed = line.dependency(), job.spec.partitions
    priorities = snapshot.priorities if pending and line.priority and listed[1:] else None
    return {
        "job_state": job_state(job),
        "state_reason": code,
        "state_description": "" if reason == code else reason,
        "system_comment": snapshot.jobs.system_comment(job),
        "flags": _flags(line, dependency),
        "hold": bool(job.held),
        "dependency": dependency,
        "priority": number(line.priority),
        "priority_by_partition": [
            {"partition": name, "priority": priorities[job.id, name]}
            for name in listed
            if priorities and (job.id, name) in priorities
        ],
        "restart_cnt": job.attempt,
        "submit_time": moment(job.submit),
        "eligible_time": moment(line.eligible()),
        "accrue_time": moment(job.eligible),
        "start_time": moment(line.start()),
        "end_time": moment(line.end()),
        "suspend_time": moment(job.suspended_at),
        "pre_sus_time": number(line.elapsed() if job.suspended_at else 0),
        "exit_code": exit_status(*line.exit()),
        "derived_exit_code": exit_status(*snapshot.jobs.derived_exit(job)),
        "batch_host": line.first_node() or "",
        "nodes": line.node_list(),
        "job_resources": _resources(line),
        "gres_detail": [] if job.finished else gres_by_node(line),
        "licenses_allocated": line.licenses() if placed else "",
        "billable_tres": number(float(job.billing) if placed else None),
        "tres_alloc_str": format_tres(line.tres()) if placed else "",
    }


def _flags(line: JobLine, dependency: str) -> list[str]:
    job, spec = line.job, line.job.spec
    return flags(
        KILL_INVALID_DEPENDENCY=spec.kill_on_invalid_dependency,
        NO_KILL_INVALID_DEPENDENCY=spec.kill_on_invalid_dependency is False,
        EXACT_TASK_COUNT_REQUESTED=spec.tasks,
        EXACT_CPU_COUNT_REQUESTED=spec.cpus_per_task,
        ACCRUE_COUNT_CLEARED=job.placement,
        JOB_WAS_RUNNING=job.placement and not job.finished,
        EXACT_MEMORY_REQUESTED=spec.memory is not None or spec.memory_per_cpu is not None,
        USING_DEFAULT_ACCOUNT=not spec.account,
        USING_DEFAULT_PARTITION=not spec.partition,
        USING_DEFAULT_QOS=not spec.qos,
        USING_DEFAULT_WCKEY=not spec.wckey,
        DEPENDENT=dependency,
        PARTITION_ASSIGNED=not spec.partition,
    )


def _resources(line: JobLine) -> Json | None:
    job, placement = line.job, line.job.placement
    if not placement:
        return None
    names = line.node_names()
    memory = placement.memory or (0,) * len(names)
    used = line.snapshot.jobs.held_by_steps(job)
    nodes, held = line.snapshot.cluster.nodes, line.snapshot.nodes.cpus_held_by(job)
    return {
        "select_type": line.snapshot.select_type,
        "nodes": {
            "count": len(names),
            "select_type": [
                "RESERVED"
                if job.shape.exclusive
                else "AVAILABLE"
                if placement.shared
                else "ONE_ROW"
            ],
            "list": line.node_list(),
            "whole": job.shape.exclusive,
            "allocation": [
                {
                    "index": index,
                    "name": name,
                    "cpus": {"count": cpus, "used": used.get(name, (0, 0))[0]},
                    "memory": {"used": used.get(name, (0, 0))[1], "allocated": megabytes},
                    "sockets": _sockets(
                        nodes[placement.nodes[index]], held.get(name) or range(cpus)
                    ),
                }
                for index, (name, cpus, megabytes) in enumerate(
                    zip(names, placement.cpus, memory, strict=True)
                )
            ],
        },
        "cpus": placement.total_cpus,
        "threads_per_core": number(job.spec.threads_per_core),
    }


def _sockets(node: Node, cpus: Iterable[int]) -> list[Json]:
    each, taken = node.cores_per_socket, {cpu // node.cpus_per_core for cpu in cpus}
    return [
        {"index": socket, "cores": [_core(at, socket * each + at in taken) for at in range(each)]}
        for socket in range(node.sockets)
    ]


@lru_cache(4096)
def _core(index: int, taken: bool) -> Json:
    return {"index": index, "status": ["ALLOCATED" if taken else "UNALLOCATED"]}


def _request(line: JobLine) -> Json:
    job, spec, shape = line.job, line.job.spec, line.job.shape
    return {
        "cpus": number(job.cpus),
        "node_count": number(line.node_count()),
        "max_nodes": number(0 if job.placement else spec.max_nodes or 0),
        "job_size_str": list(map(str, spec.node_counts)),
        "tasks": number(line.task_count()),
        "cpus_per_task": number(shape.cpus_per_task),
        "tasks_per_node": number(spec.tasks_per_node or 0),
        "tasks_per_core": bound(spec.tasks_per_core),
        "tasks_per_tres": number(spec.tasks_per_gpu or 0),
        "threads_per_core": number(spec.threads_per_core),
        "minimum_cpus_per_node": number(shape.min_cpus),
        "minimum_tmp_disk_per_node": number(spec.min_tmp_disk or 0),
        "memory_per_cpu": number(shape.memory_per_cpu),
        "memory_per_node": number(None if shape.memory_per_cpu else shape.memory or 0),
        "cpus_per_tres": per_gpu(shape.cpus_per_gpu),
        "memory_per_tres": per_gpu(shape.memory_per_gpu),
        **{f"tres_per_{per}": line.tres_per(per) for per in ("job", "node", "socket", "task")},
        "tres_bind": line.tres_bind(),
        "tres_req_str": format_tres(line.requested_tres()),
        "licenses": line.licenses(),
        "features": spec.features or "",
        "required_nodes": compress_hostlist(spec.node_list),
        "excluded_nodes": compress_hostlist(spec.exclude),
        "contiguous": spec.contiguous,
        "shared": flags(
            none=spec.exclusive is True,
            oversubscribe=spec.oversubscribe,
            user=spec.exclusive == "user",
        ),
        "required_switches": spec.switches or 0,
        "maximum_switch_wait_time": spec.switch_wait or 0,
        "time_limit": minutes(job.time_limit),
        "time_minimum": minutes(spec.time_min or 0),
        "deadline": moment(spec.deadline),
        "nice": spec.nice,
        "requeue": line.may_requeue(),
    }


def _files(line: JobLine) -> Json:
    details = line.details
    stdin, stdout, stderr = line.paths()
    default = "slurm-%A_%a.out" if line.job.array_id else "slurm-%j.out"
    return {
        "command": line.command(),
        "submit_line": line.submit_line(),
        "current_working_directory": details.work_dir,
        "standard_input": stdin and (details.stdin or stdin),
        "standard_output": stdout and (details.stdout or default),
        "standard_error": stderr and details.stderr,
        "stdin_expanded": stdin,
        "stdout_expanded": stdout,
        "stderr_expanded": stderr,
    }
