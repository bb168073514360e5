"""Keeps the nodes' latest samples."""

from rota_live.running.usage import JobUsage, NodeUsage


class Samples:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeUsage] = {}
        self._jobs: dict[tuple[int, int], JobUsage] = {}

    def of_job(self, job: int, attempt: int) -> JobUsage | None:
        return self._jobs.get((job, attempt))
