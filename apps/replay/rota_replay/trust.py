"""How close a replay came to the waits that the history records."""

from typing import Any

import numpy as np

from rota.api import Floats
from rota_replay.table import JobTable
from rota_replay.verdict import verdict


def trust(table: JobTable) -> dict[str, Any] | None:
    """None if the history records no start. The naive guess for a group is its median wait."""
    starts = np.array([job.recorded_start for job in table.submissions], np.float64)  # None is NaN
    known = table.measured & ~np.isnan(starts)
    rows = known & table.started
    recorded: Floats = (starts - table.submit)[rows]
    predicted = (table.start - table.submit)[rows].astype(np.float64)
    refused = [job.recorded_start for job, _ in table.refusals if job.at >= table.first]
    missed = np.append(starts[known & ~table.started], np.array(refused, np.float64))
    until = np.inf if table.replay.until is None else table.replay.until
    not_started = int((missed <= until).sum())
    if not (rows.any() or not_started):
        return None

    def by(kind: str) -> dict[str, dict[str, float]]:
        names, codes = table.groupings[kind].names, table.groupings[kind].codes[rows]
        groups = ((names[code], codes == code) for code in np.unique(codes))
        return {name: _compared(recorded[members], predicted[members]) for name, members in groups}

    figures = _compared(recorded, predicted) | {
        "not_started": not_started,
        "by_partition": dict(sorted(by("partition").items())),
        "by_size": by("size"),
    }
    return verdict(figures, table.replay) | figures


def _compared(recorded: Floats, predicted: Floats) -> dict[str, float]:
    figures: dict[str, float] = {"jobs": len(recorded)}
    if not len(recorded):
        recorded = predicted = np.zeros(1)
    for side, waits in (("recorded", recorded), ("predicted", predicted)):
        quantiles: Floats = np.percentile(waits, (50, 95))
        figures[f"{side}_mean_wait"] = float(waits.mean())
        figures[f"{side}_median_wait"], figures[f"{side}_p95_wait"] = quantiles.tolist()
    return figures | {
        "error": float(np.abs(predicted - recorded).mean()),
        "naive_error": float(np.abs(recorded - figures["recorded_median_wait"]).mean()),
    }
