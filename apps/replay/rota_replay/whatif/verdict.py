"""How far a comparison can be believed, which is as far as its baseline matches the record."""

from collections.abc import Iterator, Mapping
from typing import Any

from rota_replay.display import UNCHECKED, trust_sentences

Trust = Mapping[str, Any] | None
"""As in a replay's summary, of the baseline's first run."""
UNRELIABLE = "This finding is unreliable: the baseline does not match the recorded waits."


def of_baseline(trust: Trust) -> Trust:
    """After a good replay the next step is to compare, which whoever reads this has done."""
    if trust and trust["verdict"] == "good":
        return {**trust, "next_step": "Before you adopt a change, try it on another period too."}
    return trust


def is_poor(trust: Trust) -> bool:
    return trust is not None and trust["verdict"] == "poor"


def verdict_lines(trust: Trust) -> Iterator[str]:
    """What stands at the top of a comparison, a sweep and a search."""
    if trust:
        yield from trust_sentences(trust, "the baseline")
    else:
        yield f"There is no verdict. {UNCHECKED}"
