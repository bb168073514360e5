"""A Slurm with a queue, whose SiteFactors can be set."""

import re
from dataclasses import dataclass

from support.listed_slurm import ListedSlurm

NOW = 1_800_000_000
CONFIG = """\
ClusterName = lab
SLURM_VERSION = 26.05.3
AccountingStorageType = accounting_storage/slurmdbd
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
    state: str = "PENDING"
    restarts: int = 0
    nice: int = 0
    deadline: int | str = "N/A"

    def cells(self):
        """A task's number is its id."""
        ids = self.id, self.array or self.id, self.id if self.array else "N/A", 0
        request = self.user, self.account, self.partition, self.qos, self.limit, self.tres
        rest = "(null)", self.name, "(null)", self.nice, self.deadline, self.submit, self.submit
        return *ids, self.state, self.restarts, *request, *rest


class QueuedSlurm(ListedSlurm):
    def __init__(self, conf, queue, **listings):
        usual = {"config": CONFIG, "qos": "Name\nnormal\n", "format=AdminLevel": "Operator\n"}
        super().__init__(conf, [], **usual | listings)
        self.queue, self.scripts = queue, []

    def order(self):
        ranked = (job for job in self.queue if job.priority)
        return [j.id for j in sorted(ranked, key=lambda j: (-self.total(j), j.submit, j.id))]

    @staticmethod
    def total(job):
        return max(job.priority + job.site - job.nice, 1)

    def run(self, *command):
        if command[0] == "squeue":
            mark = command[-1].partition(",")[0].partition(":")[2]
            asked = command[command.index("-j") + 1].split(",") if "-j" in command else None
            # Unless they are asked for, an array's tasks are folded into its own row.
            jobs = (
                job
                for job in self.queue
                if (str(job.id) in asked if asked else job.array in (0, job.id))
            )
            return "".join(mark.join(map(str, job.cells())) + "\n" for job in jobs)
        if command[0] == "sprio":
            rows = ((job, name) for job in self.queue for name in job.partition.split(","))
            return "".join(
                f"{job.id}|{name}|{self.total(job)}|{job.site}|{job.nice}|0|0|{job.priority}|0|0|0|\n"
                for job, name in rows
                if job.priority
            )
        return super().run(*command)

    def tell(self, program, script):
        self.scripts.append(script)
        complaints = []
        for line in script.splitlines():
            line = re.sub(r"\d+_\[(\d+)\]", r"\1", line)
            ids, value = re.fullmatch(r"update JobId=([\d,]+) SiteFactor=(-?\d+)", line).groups()
            for number in map(int, ids.split(",")):
                jobs = [job for job in self.queue if number in (job.id, job.array)]
                complaints += [f"Invalid job id specified for job {number}"] * (not jobs)
                for job in jobs:
                    job.site = int(value)
        return complaints
