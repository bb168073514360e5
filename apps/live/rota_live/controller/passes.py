"""The time that the engine's steps have taken, for sdiag and the metrics."""

from dataclasses import dataclass


@dataclass(slots=True)
class Passes:
    count: int = 0
    total_seconds: float = 0
    last_seconds: float = 0
    max_seconds: float = 0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total_seconds += seconds
        self.last_seconds = seconds
        self.max_seconds = max(self.max_seconds, seconds)
