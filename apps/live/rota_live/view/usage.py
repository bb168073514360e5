"""What jobs and nodes use now, as sampled every JobAcctGatherFrequency."""

from dataclasses import replace

from rota.api import Job
from rota_live.running.usage import GpuLoad, JobUsage, NodeUsage
from rota_live.view.subject import Subject


class UsageView(Subject):
    def of_job(self, job: Job) -> JobUsage | None:
        """None before its first sample, after its end, and where PrivateData hides it."""
        if job.finished or not self._shows(job):
            return None
        return self._controller.runner.samples.of_job(job.id, job.attempt)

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

    def _shows(self, job: Job) -> bool:
        return self._privacy.shows_job(job) and self._privacy.shows_usage(job)

    def _masked(self, node: str, gpu: GpuLoad) -> GpuLoad:
        """A GPU's figures are those of whoever is on it."""
        controller, runs = self._controller, self._controller.runner.runs
        holders = (
            controller.job(number)
            for number in runs.on_node.get(node, ())
            if any(part.node == node and gpu.number in part.gpus for part in runs[number].parts)
        )
        own = tuple(process for process in gpu.outsiders if process.user == self._caller.user)
        if own == gpu.outsiders and all(job and self._shows(job) for job in holders):
            return gpu
        return replace(gpu, utilization=None, memory=None, outsiders=own)
