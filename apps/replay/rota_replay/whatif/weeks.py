"""In how many of a long history's weeks a change in the mean wait holds."""

from collections.abc import Mapping, Sequence
from typing import Any

from rota_replay.figures import FIGURES
from rota_replay.whatif.measure import WEEK, Measures
from rota_replay.whatif.noise import NEGLIGIBLE, mean


def weeks(base: Sequence[Measures], runs: Sequence[Measures]) -> dict[str, Any] | None:
    """None for a history of under two weeks. A week counts if jobs of it start on both sides."""
    found = []
    for number in sorted(base[0][WEEK], key=int):
        waits = [[run[WEEK].get(number, {}).get("mean_wait") for run in s] for s in (base, runs)]
        if pairs := [(a, b) for a, b in zip(*waits, strict=True) if None not in (a, b)]:
            before, after = (mean(side) for side in zip(*pairs, strict=True))
            found.append({"week": int(number), "baseline": before, "value": after})
    if len(found) < 2:
        return None
    least = FIGURES["mean_wait"].least
    changes = [
        week["value"] - week["baseline"]
        for week in found
        if abs(week["value"] - week["baseline"]) >= max(NEGLIGIBLE * week["baseline"], least)
    ]
    return {
        "total": len(found),
        "better": sum(change < 0 for change in changes),
        "worse": sum(change > 0 for change in changes),
        "mean_wait": found,
    }


def weeks_sentence(counts: Mapping[str, Any]) -> str:
    return (
        f"The replayed mean wait is shorter in {counts['better']} of {counts['total']} weeks, "
        f"and longer in {counts['worse'] or 'none'}."
    )


def weeks_cell(counts: Mapping[str, Any] | None) -> str:
    return f"{counts['better']} of {counts['total']}" if counts else ""
