"""Job records as a flat table, whose columns have the same types whatever the jobs are."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any
from zoneinfo import available_timezones

from rota.api import Job
from rota.notation import compress_hostlist
from rota_replay.arrow import pyarrow
from rota_replay.history import History
from rota_replay.run import Replay
from rota_slurm.zones import zone_name

_TEXTS = ("id", "user", "account", "partition", "qos", "state", "reason", "message")
_TIMES = ("submit", "start", "end", "recorded_start")
_AMOUNTS = {"cpus": "cpu", "mem": "mem", "nodes": "node"}
_NUMBERS = (
    *("wait", "recorded_wait", "time_limit", "priority", "requeues"),
    *(f"{side}_{name}" for side in ("req", "alloc") for name in (*_AMOUNTS, "gpus")),
)
_BATCH = 10_000


def jobs_table(records: Iterable[Mapping[str, Any]], replay: Replay) -> Any:
    """A pyarrow.Table. Times are timestamps if the history is dated, and else seconds."""
    pa, history = pyarrow("a table of jobs"), replay.history
    # TZ also takes a path or a rule, which Parquet's readers do not.
    zone = name if (name := zone_name(history.timezone)) in available_timezones() else "UTC"
    time = pa.timestamp("s", zone) if history.from_accounting else pa.int64()
    schema = pa.schema(
        dict.fromkeys(_TEXTS, pa.string())
        | dict.fromkeys(_TIMES, time)
        | dict.fromkeys(_NUMBERS, pa.int64())
        | {"node_list": pa.string(), "measured": pa.bool_()}
    )
    pairs, batches = zip(records, replay.outcomes(), strict=True), []
    rows = (_flat(record, outcome, history) for record, (_, outcome) in pairs)
    while batch := list(islice(rows, _BATCH)):
        batches.append(pa.RecordBatch.from_pylist(batch, schema))
    return pa.Table.from_batches(batches, schema)


def _flat(record: Mapping[str, Any], outcome: Job | str, history: History) -> dict[str, Any]:
    row, nodes, real = dict(record), record["nodes"], record["recorded_start"]
    for side in ("req", "alloc"):
        if tres := record[f"{side}_tres"]:
            row |= {f"{side}_{name}": tres.get(key, 0) for name, key in _AMOUNTS.items()}
    # TRES have GPUs only at a site that tracks them.
    row["req_gpus"] = None if isinstance(outcome, str) else outcome.gpus
    if nodes:
        row["node_list"] = compress_hostlist([node["name"] for node in nodes])
        row["alloc_gpus"] = sum(sum(node["gpus"].values()) for node in nodes)
    row["recorded_wait"] = None if real is None else real - record["submit"]
    row["measured"] = history.measured_from is None or record["submit"] >= history.measured_from
    return row
