"""Replay of a history on a virtual clock.

from rota_replay import replay
result = replay("trace.swf.gz", settings={"SchedulerType": "sched/easy"})
result.summary["mean_wait"]
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rota_replay.result import Result, replay

__all__ = ["Result", "replay"]


def __getattr__(name: str) -> Any:
    # Every `rota` command imports this package, and most of them replay nothing.
    if name not in __all__:
        raise AttributeError(name)
    from rota_replay import result

    return getattr(result, name)
