"""What jobs and nodes use now, as sampled every JobAcctGatherFrequency."""

from collections.abc import Iterable
from dataclasses import replace

from rota.api import Job
from rota_live.running.state import Run
from rota_live.running.usage import GpuLoad, JobUsage, NodeUsage, TaskUsage
from rota_live.view.subject import Subject
from rota_node.usage.sample import BATCH


class UsageView(Subject):
    def of_job(self, job: Job) -> JobUsage | None:
        """None before its first sample, after its end, and where PrivateData hides it."""
        run = self._run(job)
        return self._controller.runner.samples.of_job(run) if run else None

    def hides(self, job: Job) -> bool:
        """Whether PrivateData keeps its samples from the caller."""
        return not (self._privacy.shows_job(job) and self._privacy.shows_usage(job))

    def tasks(self, job: Job, step: str) -> list[TaskUsage]:
        """Those of a running step, such as `batch` or `0`, by rank."""
        run, number = self._run(job), int(step) if step.isdecimal() else BATCH
        return self._controller.runner.samples.tasks(run, number) if run else []

    async def refresh(self, nodes: Iterable[str]) -> set[str]:
        """Have nodes sample now, which takes a moment. Returns those that did not."""
        runner, wanted = self._controller.runner, set(nodes)
        present = wanted & runner.boots.keys()
        return wanted - present | await runner.samples.refresh(present)

    @property
    def own_nodes(self) -> list[str]:
        """Those on the caller's host."""
        runner, host = self._controller.runner, self._caller.host
        names = runner.launches.nodes
        if runner.link.one_host:
            return list(names)
        return [name for name in (host, host.partition(".")[0]) if name in names][:1]

    def of_node(self, node: str) -> NodeUsage | None:
        """None before its first sample, and while it does not respond."""
        privacy = self._privacy
        privacy.require("nodes")
        usage = self._controller.runner.samples.nodes.get(node)
        if usage is None or node in self._controller.reports.silence.nodes:
            return None
        if privacy.hides_usage or "jobs" in privacy.hidden:
            return replace(usage, gpus=tuple(self._masked(node, gpu) for gpu in usage.gpus))
        return usage

    def _run(self, job: Job) -> Run | None:
        return None if job.finished or self.hides(job) else self._controller.runner.run_of(job)

    def _masked(self, node: str, gpu: GpuLoad) -> GpuLoad:
        """A GPU's figures are those of whoever is on it."""
        controller, runs = self._controller, self._controller.runner.runs
        holders = (
            controller.job(number)
            for number in runs.on_node.get(node, ())
            if any(part.node == node and gpu.number in part.gpus for part in runs[number].parts)
        )
        own = tuple(process for process in gpu.outsiders if process.user == self._caller.user)
        if own == gpu.outsiders and all(job and not self.hides(job) for job in holders):
            return gpu
        return replace(gpu, utilization=None, memory=None, outsiders=own)
