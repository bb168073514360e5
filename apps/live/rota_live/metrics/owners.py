"""What the jobs of one user or account hold and use, in the units of `rota_resources`."""

from collections import Counter
from dataclasses import dataclass, field

from rota.api import Job
from rota_live.controller import Controller

_FROM_TRES = {
    "cpu": ("cpu", 1),
    "mem": ("mem", 2**20),
    "gres/gpuutil": ("gres/gpu", 0.01),
    "gres/gpumem": ("gres/gpumem", 2**20),
}


@dataclass
class Owned:
    jobs: Counter[str] = field(default_factory=Counter)
    held: Counter[str] = field(default_factory=Counter)
    used: Counter[str] = field(default_factory=Counter)
    """A resource that was not sampled is missing, since 0 would say that it lies idle."""

    def add(self, job: Job, controller: Controller) -> None:
        self.jobs[job.state.lower()] += 1
        if job.state == "PENDING" or not (placement := job.placement):
            return
        self.held["cpu"] += 0 if job.lent_cpus else sum(placement.held_cpus or placement.cpus)
        self.held["mem"] += sum(placement.memory) * 2**20
        for on_node in placement.gres:
            for name, count in on_node.items():
                self.held[f"gres/{name.partition(':')[0]}"] += count
        if run := controller.runner.run_of(job):
            for tres, amount in controller.runner.samples.as_tres(run).items():
                name, unit = _FROM_TRES[tres]
                self.used.update({name: amount * unit})

    def absorb(self, other: "Owned") -> None:
        self.jobs.update(other.jobs)
        self.held.update(other.held)
        self.used.update(other.used)
