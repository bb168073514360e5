"""Builds reports. On the node each has a time, `at`, which becomes its `age` when it is sent."""

import os
import time
from collections.abc import Mapping
from typing import Any

from rota_node.messages import Ended, Health, JobState, OfJob, StepEnded, StepState
from rota_node.processes import new_outcome


def about(message: OfJob) -> OfJob:
    return OfJob(nodes=message["nodes"], job=message["job"], attempt=message["attempt"])


def ended(message: OfJob, state: JobState, problem: str = "") -> Ended:
    return {
        "kind": "ended",
        **about(message),
        "state": state,
        "batch": None,
        "problem": problem,
        "drain": {},
        "age": 0,
    }


def step_ended(message: OfJob, step: int, node: str, state: StepState) -> StepEnded:
    """For a step that left no outcome of its own."""
    return {
        "kind": "step_ended",
        **about(message),
        "nodes": [node],
        "step": step,
        "outcome": {**new_outcome(), "state": state, "exit_code": 1},
        "age": 0,
    }


def family(
    message: OfJob, step: int, node: str, supervisor: int, tasks: list[tuple[int, int]]
) -> dict[str, Any]:
    where = {"nodes": [node], "step": step, "supervisor": supervisor, "tasks": tasks}
    return {"kind": "family", **about(message), **where}


def stamped(report: Mapping[str, Any]) -> dict[str, Any]:
    return {**report, "at": time.time()}


def aged(report: Mapping[str, Any]) -> dict[str, Any]:
    leaving = dict(report)
    if "at" in leaving:
        leaving["age"] = max(time.time() - leaving.pop("at"), 0)
    return leaving


def cancellation_notice(what: str, node: str, cause: str) -> str:
    """In Slurm's words, which tools look for."""
    when = " ".join(filter(None, [time.strftime("%Y-%m-%dT%H:%M:%S"), cause]))
    return f"slurmstepd: error: *** {what} ON {node} CANCELLED AT {when} ***\n"


def health(nodes: list[str], gpus: int) -> Health:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
    cpus, load = os.cpu_count() or 1, os.getloadavg()[0]
    return Health(kind="health", nodes=nodes, cpus=cpus, memory=memory, gpus=gpus, load=load)
