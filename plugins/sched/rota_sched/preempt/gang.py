"""Gang scheduling: jobs that share CPUs run in time slices, and only running time counts."""

from operator import gt

import numpy as np

from rota.api import Cycle, Job, hookimpl


class Gang:
    def __init__(self, origin: int, time_slice: int) -> None:
        self._origin, self._slice = origin, time_slice
        self._line: list[int] = []
        """The jobs that share CPUs, by id, in the order in which they get CPUs."""
        self._slice_ends: int | None = None

    @hookimpl
    def rota_after_pass(self, cycle: Cycle) -> None:
        line = self._line_up(cycle)
        self._line = [job.id for job in line]
        active, waiting = self._fill(cycle, line)
        for job in waiting:
            if job.state == "RUNNING":
                cycle.suspend(job, lend_cpus=False)
        for job in active:
            if job.state == "SUSPENDED":
                cycle.resume(job)
        self._slice_ends = None
        if waiting:
            self._slice_ends = cycle.now + self._slice - (cycle.now - self._origin) % self._slice
            cycle.wake_at(self._slice_ends)

    def _line_up(self, cycle: Cycle) -> list[Job]:
        """Jobs that are being stopped go first. Those that run go next, until their slice ends."""
        jobs = {
            job.id: job
            for job in (*cycle.running, *cycle.suspended)
            if job.placement and job.placement.shared and not job.lent_cpus
        }
        known = [jobs.pop(number) for number in self._line if number in jobs]
        newcomers = [jobs[number] for number in sorted(jobs)]
        line = known + newcomers
        stopping = [job for job in line if job.state == "COMPLETING"]
        if self._slice_ends is not None and cycle.now >= self._slice_ends:
            suspended = [job for job in line if job.state == "SUSPENDED"]
            return stopping + suspended + [job for job in line if job.state == "RUNNING"]
        running = [job for job in known if job.state == "RUNNING"]
        suspended = [job for job in known if job.state == "SUSPENDED"]
        return stopping + running + suspended + [j for j in newcomers if j.state != "COMPLETING"]

    @staticmethod
    def _fill(cycle: Cycle, line: list[Job]) -> tuple[list[Job], list[Job]]:
        """The jobs that can run side by side, taken in order, and the others."""
        left = np.add(cycle.free.cpus, cycle.free.shared).tolist()
        active, waiting = [], []
        for job in line:
            assert job.placement is not None
            nodes, cpus = job.placement.nodes, job.placement.held_cpus
            # Most jobs are settled by their first node, at less cost than that of a loop.
            if cpus[0] > left[nodes[0]]:
                waiting.append(job)
            elif len(nodes) == 1:
                active.append(job)
                left[nodes[0]] -= cpus[0]
            elif any(map(gt, cpus, map(left.__getitem__, nodes))):
                waiting.append(job)
            else:
                active.append(job)
                for position, node in enumerate(nodes):
                    left[node] -= cpus[position]
        return active, waiting
