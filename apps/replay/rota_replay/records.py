"""The records that `--jobs` writes."""

from typing import Any

from rota.api import UNLIMITED, Job, Placement, allocated_tres
from rota.runtime import Engine
from rota_replay.submission import Submission

FIELDS = (
    *("id", "user", "account", "partition", "qos", "state", "reason", "message"),
    *("submit", "start", "end", "priority", "requeues", "factors"),
    *("req_tres", "alloc_tres", "nodes", "wait", "time_limit", "recorded_start"),
)
_USUAL_FACTORS = ("age", "assoc", "fairshare", "job_size", "partition", "qos")


def label(submission: Submission, job: Job) -> str:
    return submission.id if job.array_task is None else f"{submission.id}_{job.array_task}"


class Records:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._cluster = engine, engine.assembly.site.cluster
        usual, options = engine.assembly.site.config.default_policies, engine.assembly.options
        self._has_options = any(each.on and each.plugin not in usual for each in options.values())
        self._factors: dict[int, dict[str, Any]] = {}
        for standing in engine.priorities():
            factors: dict[str, Any] = {"priority": standing.priority, "tres": {}}
            factors |= dict.fromkeys(_USUAL_FACTORS, 0)
            for name, points in standing.factors.items():
                target = factors["tres"] if name.startswith("tres/") else factors
                target[name.removeprefix("tres/")] = points
            self._factors.setdefault(standing.job.id, {})[standing.job.partition] = factors

    def of(self, submission: Submission, outcome: Job | str) -> dict[str, Any]:
        spec = submission.spec
        record: dict[str, Any] = dict.fromkeys(FIELDS)
        record |= {"user": spec.user, "submit": submission.at, "requeues": 0, "nodes": []}
        record["recorded_start"] = submission.recorded_start
        if self._has_options:
            record["extra"] = dict((spec if isinstance(outcome, str) else outcome.spec).extra)
        if isinstance(outcome, str):
            asked = {
                "account": spec.account,
                "partition": spec.partition,
                "qos": spec.qos,
                "time_limit": _limit(spec.time_limit),
            }
            return record | asked | {"id": submission.id, "state": "REJECTED", "message": outcome}

        job, engine = outcome, self._engine
        wait = engine.wait_of(job) if job.state == "PENDING" else job.wait
        record |= {
            "id": label(submission, job),
            "account": job.account,
            "partition": job.partition if job.placement else job.spec.partition or job.partition,
            "qos": job.qos,
            "state": job.state,
            "reason": wait.reason if wait and wait.reason != "None" else None,
            "message": wait.detail if wait and job.start is None else None,
            "start": job.start,
            "end": job.end,
            "wait": None if job.start is None else job.start - submission.at,
            "time_limit": _limit(job.time_limit),
            "priority": engine.priority_of(job),
            "requeues": job.attempt,
            "factors": self._factors.get(job.id),
            "req_tres": _with_billing(dict(job.shape.tres), engine.requested_billing(job)),
        }
        if job.placement:
            held = allocated_tres(job.shape, job.placement, self._cluster)
            record["alloc_tres"] = _with_billing(held, job.billing)
            record["nodes"] = self.nodes(job.placement)
        return record

    def nodes(self, placement: Placement) -> list[dict[str, Any]]:
        names = self._cluster.nodes.names
        return [
            {
                "name": names[node],
                "cpus": placement.cpus[position],
                "tasks": placement.tasks[position],
                "mem": placement.memory[position] if placement.memory else 0,
                "gpus": {
                    name.partition(":")[2] or "gpu": count
                    for name, count in (placement.gres[position] if placement.gres else {}).items()
                    if name.partition(":")[0] == "gpu"
                },
            }
            for position, node in enumerate(placement.nodes)
        ]


def _limit(seconds: int | None) -> int | None:
    return seconds if seconds and 0 < seconds < UNLIMITED else None


def _with_billing(tres: dict[str, int], billing: float) -> dict[str, int]:
    return tres | {"billing": int(billing)} if billing >= 1 else tres
