"""sdiag: what the controller has done, and where its time went."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rota_commands.common.output import write_json
from rota_commands.common.schema import ZERO, blank, moment, number
from rota_commands.common.time_format import TimeFormat
from rota_commands.common.usage import Usage, no_operands
from rota_live.view import Call, ControllerView, Failure
from rota_slurm.printing import masked

USAGE = Usage(
    {
        "a|all": "show the statistics, which is the default",
        "h|help": "show this help",
        "r|reset": "start counting again",
        "i|sort-by-id": "list commands by name, not by count",
        "t|sort-by-time": "list commands by their total time",
        "T|sort-by-time2": "list commands by their mean time",
    }
)

_ORDERS = {"sort-by-time": "total_time", "sort-by-time2": "average_time"}
_FAILURES = ("FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "DEADLINE")
_NOT_COUNTED = {
    "server_thread_count": 1,
    **blank(
        """agent_queue_size agent_count agent_thread_count gettimeofday_latency schedule_cycle_depth
        schedule_cycle_mean_depth bf_backfilled_jobs bf_last_backfilled_jobs bf_backfilled_het_jobs
        bf_cycle_counter bf_cycle_mean bf_cycle_sum bf_cycle_last bf_cycle_max bf_depth_mean
        bf_depth_mean_try bf_last_depth bf_last_depth_try bf_depth_sum bf_depth_try_sum bf_queue_len
        bf_queue_len_mean bf_queue_len_sum bf_table_size bf_table_size_sum bf_table_size_mean""",
        0,
    ),
    "schedule_exit": blank(
        "end_job_queue default_queue_depth max_job_start max_rpc_cnt max_sched_time licenses", 0
    ),
    "bf_exit": blank(
        """end_job_queue bf_max_job_start bf_max_job_test bf_max_time bf_node_space_size
        state_changed""",
        0,
    ),
    "bf_when_last_cycle": ZERO,
    "bf_active": False,
    **blank("rpcs_by_user pending_rpcs pending_rpcs_by_hostlist", ()),
}
"""Backfill's passes count among the main cycles."""
_NOT_COUNTED_OF_CALLS = blank("type_id queued dropped cycle_last cycle_max", 0)


async def run(call: Call, controller: ControllerView) -> None:
    options = USAGE.read(call, controller)
    no_operands(options.operands)
    if "reset" in options:
        if not controller.is_operator:
            raise Failure("slurm_reset_statistics: Access/permission denied", bare=True)
        controller.reset_statistics()
        return call.out("Reset scheduling statistics\n")
    figures = _statistics(controller)
    if "sort-by-id" not in options:
        order = next((key for name, key in _ORDERS.items() if name in options), "count")
        figures["rpcs_by_message_type"].sort(key=lambda row: -row[order])
    if "json" in options:
        return await write_json(call, statistics=_as_json(figures))
    call.out("".join(f"{line}\n" for line in _report(figures, TimeFormat(call, controller.now))))


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)


def _spent(count: int, seconds: float) -> dict[str, int]:
    return {
        "count": count,
        "average_time": _microseconds(seconds / max(count, 1)),
        "total_time": _microseconds(seconds),
    }


def _statistics(controller: ControllerView) -> dict[str, Any]:
    statistics, happened = controller.statistics, controller.statistics.job_events
    states = Counter(job.state for job in controller.accounting.in_use())
    timings = sorted(statistics.timings.items(), key=lambda item: -item[1].seconds)
    return {
        "req_time": controller.now,
        "req_time_start": statistics.since,
        "dbd_agent_queue_size": controller.accounting.backlog,
        "jobs_submitted": happened["submitted"],
        "jobs_started": happened["started"],
        "jobs_completed": happened["COMPLETED"],
        "jobs_canceled": happened["CANCELLED"],
        "jobs_failed": sum(happened[state] for state in _FAILURES),
        "jobs_pending": states["PENDING"],
        "jobs_running": states["RUNNING"],
        "schedule_cycle_last": _microseconds(statistics.last_pass_seconds),
        "schedule_cycle_max": _microseconds(statistics.max_pass_seconds),
        "schedule_cycle_total": statistics.passes,
        "schedule_cycle_mean": _microseconds(statistics.pass_seconds / max(statistics.passes, 1)),
        "schedule_cycle_sum": _microseconds(statistics.pass_seconds),
        "schedule_cycle_per_minute": statistics.passes
        // max((controller.now - statistics.since) // 60, 1),
        "schedule_queue_length": states["PENDING"],
        "plugins": [
            {"plugin": plugin, "hook": hook, "max_time": _microseconds(timing.longest)}
            | _spent(timing.calls, timing.seconds)
            for (plugin, hook), timing in timings
            if timing.calls
        ],
        "rpcs_by_message_type": [
            {"message_type": name} | _spent(count, statistics.call_seconds[name])
            for name, count in sorted(statistics.calls.items())
        ],
    }


def _as_json(figures: dict[str, Any]) -> dict[str, Any]:
    calls = [
        row | {"average_time": number(row["average_time"])} | _NOT_COUNTED_OF_CALLS
        for row in figures["rpcs_by_message_type"]
    ]
    times = {key: moment(figures[key]) for key in ("req_time", "req_time_start")}
    times["job_states_ts"] = times["req_time"]
    return figures | times | {"rpcs_by_message_type": calls} | _NOT_COUNTED


def _report(figures: dict[str, Any], clock: TimeFormat) -> Iterator[str]:
    def when(key: str) -> str:
        return f"{clock.ctime(figures[key])} ({figures[key]})"

    spent = "count:{count:<8} ave_time:{average_time:<8} total_time:{total_time:<11}"
    yield "*" * 55
    yield f"sdiag output at {when('req_time')}"
    yield f"Data since      {when('req_time_start')}"
    yield "*" * 55
    yield "Server thread count:  1\nRPC queue enabled:    0\nAgent queue size:     0"
    yield "Agent count:          0\nAgent thread count:   0"
    yield f"DBD Agent queue size: {figures['dbd_agent_queue_size']}\n"
    for what in ("submitted", "started", "completed", "canceled", "failed"):
        yield f"{f'Jobs {what}:':15} {figures[f'jobs_{what}']}"
    yield f"\nJob states ts:  {when('req_time')}"
    yield f"Jobs pending:   {figures['jobs_pending']}"
    yield f"Jobs running:   {figures['jobs_running']}"
    yield "\nMain schedule statistics (microseconds):"
    yield f"\tLast cycle:   {figures['schedule_cycle_last']}"
    yield f"\tMax cycle:    {figures['schedule_cycle_max']}"
    yield f"\tTotal cycles: {figures['schedule_cycle_total']}"
    yield f"\tMean cycle:   {figures['schedule_cycle_mean']}"
    yield f"\tCycles per minute: {figures['schedule_cycle_per_minute']}"
    yield f"\tLast queue length: {figures['schedule_queue_length']}"
    yield "\nTime in each plugin (microseconds)"
    for row in figures["plugins"]:
        name = masked(f"{row['plugin']} {row['hook']}")
        yield f"\t{name:44} {spent.format_map(row)} max_time:{row['max_time']}"
    yield "\nRemote Procedure Call statistics by message type"
    for row in figures["rpcs_by_message_type"]:
        yield f"\t{row['message_type']:44} {spent.format_map(row)}".rstrip()
