"""Gang scheduling: jobs that share CPUs run in time slices, and only running time counts."""

import numpy as np

from rota.api import Cycle, Job, hookimpl


class Gang:
    def __init__(self, origin: int, time_slice: int) -> None:
        self._origin, self._slice = origin, time_slice
        self._line: dict[int, None] = {}
        """The jobs that share CPUs, by id, in the order in which they get CPUs."""
        self._slice_ends: int | None = None

    @hookimpl
    def rota_after_pass(self, cycle: Cycle) -> None:
        jobs = {
            job.id: job
            for job in (*cycle.running, *cycle.suspended)
            if job.placement and job.placement.shared and not job.lent_cpus
        }
        newcomers = jobs.keys() - self._line.keys()
        line = [jobs[number] for number in (*self._line, *sorted(newcomers)) if number in jobs]
        if self._slice_ends is not None and cycle.now >= self._slice_ends:
            line.sort(key=lambda job: job.state == "RUNNING")
        else:
            line.sort(key=lambda job: job.state != "RUNNING" or job.id in newcomers)
        line.sort(key=lambda job: job.state != "COMPLETING")
        self._line = dict.fromkeys(job.id for job in line)

        active = self._fill(cycle, line)
        for job in line:
            if job.state == "RUNNING" and job.id not in active:
                cycle.suspend(job, lend_cpus=False)
        for job in line:
            if job.state == "SUSPENDED" and job.id in active:
                cycle.resume(job)
        self._slice_ends = None
        if len(active) < len(line):
            self._slice_ends = cycle.now + self._slice - (cycle.now - self._origin) % self._slice
            cycle.wake_at(self._slice_ends)

    @staticmethod
    def _fill(cycle: Cycle, line: list[Job]) -> set[int]:
        """The ids of the jobs that can run side by side, taken in order."""
        left, active = np.add(cycle.free.cpus, cycle.free.shared).tolist(), set()
        for job in line:
            assert job.placement is not None
            wanted = list(zip(job.placement.nodes, job.placement.held_cpus, strict=True))
            for node, cpus in wanted:
                if cpus > left[node]:
                    break
            else:
                active.add(job.id)
                for node, cpus in wanted:
                    left[node] -= cpus
        return active
