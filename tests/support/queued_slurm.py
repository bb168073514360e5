"""A Slurm with a queue, whose SiteFactors can be set."""

import re
from dataclasses import dataclass

from support.listed_slurm import ListedSlurm

NOW = 1_800_000_000
CONFIG = """\
ClusterName = lab
SLURM_VERSION = 26.05.3
PriorityType = priority/multifactor
PrioritySiteFactorPlugin = (null)
SchedulerType = sched/backfill
SelectType = select/cons_tres
"""


@dataclass
class Queued:
    id: int
    priority: int = 1000
    """Without its site factor. 0 is held."""
    site: int = 0
    user: str = "ann"
    account: str = "physics"
    partition: str = "main"
    qos: str = "normal"
    limit: str = "1:00:00"
    tres: str = "cpu=1,mem=500M,node=1"
    name: str = "job"
    array: int = 0
    submit: int = NOW - 600

    def cells(self):
        whole, times = self.array or self.id, (self.submit, self.submit)
        request = self.user, self.account, self.partition, self.qos, self.limit, self.tres
        return self.id, whole, 0, *request, "(null)", self.name, "(null)", 0, *times


class QueuedSlurm(ListedSlurm):
    def __init__(self, conf, queue, **listings):
        usual = {"config": CONFIG, "qos": "Name\nnormal\n", "user": "Operator\n"}
        super().__init__(conf, [], **usual | listings)
        self.queue, self.scripts = queue, []

    def order(self):
        ranked = (job for job in self.queue if job.priority)
        return [j.id for j in sorted(ranked, key=lambda j: (-self.total(j), j.submit, j.id))]

    @staticmethod
    def total(job):
        return max(job.priority + job.site, 1)

    def run(self, *command):
        if command[0] == "squeue":
            mark = command[-1].partition(",")[0].partition(":")[2]
            return "".join(mark.join(map(str, job.cells())) + "\n" for job in self.queue)
        if command[0] == "sprio":
            rows = ((job, name) for job in self.queue for name in job.partition.split(","))
            return "".join(
                f"{job.id}|{name}|{self.total(job)}|{job.site}|0|0|0|{job.priority}|0|0|0|\n"
                for job, name in rows
                if job.priority
            )
        return super().run(*command)

    def tell(self, program, script):
        self.scripts.append(script)
        complaints = []
        for line in script.splitlines():
            ids, value = re.fullmatch(r"update JobId=([\d,]+) SiteFactor=(-?\d+)", line).groups()
            for number in map(int, ids.split(",")):
                jobs = [job for job in self.queue if number in (job.id, job.array)]
                complaints += [f"Invalid job id specified for job {number}"] * (not jobs)
                for job in jobs:
                    job.site = int(value)
        return complaints
