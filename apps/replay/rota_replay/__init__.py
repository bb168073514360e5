"""Replay of a history on a virtual clock.

from rota_replay import replay
result = replay("trace.swf.gz", settings={"SchedulerType": "sched/easy"})
result.summary["mean_wait"]
"""

from rota_replay.result import Result, replay
from rota_replay.stepped import SteppedReplay
from rota_replay.whatif.api import Comparison, compare

__all__ = ["Comparison", "Result", "SteppedReplay", "compare", "replay"]
