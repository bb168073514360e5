"""A Slurm that answers from listings, with the columns and the period that it is asked for."""

import re
from datetime import datetime

from rota_beside.slurm import Slurm, SlurmError

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
ALWAYS = ("JobIDRaw", "JobName", "QOS", "Comment", "SubmitLine", "Reason", "Reservation")
CONFIG = """\
ClusterName = lab
SLURM_VERSION = 26.05.3
AccountingStorageType = accounting_storage/slurmdbd
"""


def unix(text):
    """As with SLURM_TIME_FORMAT=%s."""
    return TIME.sub(lambda t: str(int(datetime.fromisoformat(t[0] + "Z").timestamp())), text)


def rows_of(text):
    header, *lines = unix(text).splitlines()
    columns = header.split("|")
    rows = [line.split("|") for line in lines]
    for row in rows:
        if extra := len(row) - len(columns):  # a command line has pipes in it
            at = columns.index("SubmitLine")
            row[at : at + extra + 1] = ["|".join(row[at : at + extra + 1])]
    return [dict(zip(columns, row, strict=True)) for row in rows]


class ListedSlurm(Slurm):
    def __init__(self, conf, jobs, **listings):
        """`listings` are by subject: `config`, `assoc`, `qos`, `sshare`, `event` and so on."""
        super().__init__()
        config = listings.pop("config", CONFIG)
        self.jobs, self.calls = jobs, []
        self.listings = listings | {"config": f"SLURM_CONF = {conf}\n{config}"}

    def run(self, *command):
        self.calls.append(command)
        if command[0] == "sacct":
            return self.sacct(command)
        if command[0] == "squeue":
            return " ".join(job["JobIDRaw"] for job in self.jobs if job["State"] == "PENDING")
        for word in command:
            if word in self.listings:
                return unix(self.listings[word])
        raise SlurmError(f"{command[0]} failed: Access/permission denied")

    def sacct(self, command):
        def after(option):
            return command[command.index(option) + 1]

        if "--helpformat" in command:
            return " ".join({*self.jobs[0], *ALWAYS})
        mark = next(word for word in command if word.startswith("--delimiter=")).partition("=")[2]
        lines, wanted, number = [], False, 0
        for job in self.jobs:
            _, dot, step = job["JobID"].partition(".")
            if not dot:
                number = job.get("JobIDRaw") or str(int(number) + 1)
                if "-j" in command:
                    wanted = number in after("-j").split(",")
                else:
                    first, last = (job.get(key, job["Submit"]) for key in ("Eligible", "End"))
                    wanted = first.isdigit() and int(first) <= int(unix(after("-E")))
                    wanted &= not last.isdigit() or int(last) >= int(unix(after("-S")))
            row = job | {"JobIDRaw": f"{number}{dot}{step}"}
            lines += [mark.join(row.get(c, "") for c in after("-o").split(","))] * wanted
        return "".join(line + "\n" for line in lines)
