"""A running slurm-lab, and parsers for what its commands print."""

import re
import runpy
import struct
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Usage = list[tuple[str, str, int]]  # account, user, raw usage

Lab = runpy.run_path(str(Path(__file__).resolve().parents[3] / "slurm-lab"))["Lab"]

NO_DECAY = "PriorityDecayHalfLife=0\nPriorityUsageResetPeriod=YEARLY\n"
EAGER = "SchedulerType=sched/builtin\nSchedulerParameters=sched_interval=1,batch_sched_delay=0\n"


class Rejected(Exception):
    """sbatch refused the job; the argument is its message."""


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.2)


def expand(hostlist: str) -> list[str]:
    """n[1-2,5] -> n1, n2, n5"""
    spans = re.findall(r"(\d+)(?:-(\d+))?", hostlist)
    return [f"n{i}" for low, high in spans for i in range(int(low), int(high or low) + 1)]


def parse_tres(text: str) -> dict[str, int]:
    """cpu=2,mem=1.50G -> counts, with memory in MB."""
    units = {"": 1, "M": 1, "G": 1024, "T": 1024**2}
    return {
        name: round(float(count) * units[unit])
        for name, count, unit in re.findall(r"([^,=]+)=([\d.]+)([MGT]?)", text)
    }


class Cluster:
    def __init__(self, scratch: Path) -> None:
        self.lab = Lab(f"policy_{uuid.uuid4().hex[:8]}")
        self.scratch = scratch

    def run(self, *command: str) -> str:
        answer = self.lab.call(*command)
        if answer.returncode:
            raise RuntimeError(f"{command}: {answer.stdout}{answer.stderr}")
        return str(answer.stdout)

    def table(self, *command: str) -> list[list[str]]:
        return [
            [cell.strip() for cell in line.split("|")] for line in self.run(*command).splitlines()
        ]

    def site(self, conf: str) -> Path:
        """Write the policy, and a gres.conf that backs each GPU with an empty file."""
        lines = []
        for nodes, gres in re.findall(r"NodeName=(\S+).* Gres=(\S+)", conf):
            for kind, count in re.findall(r"gpu:(\w+):(\d+)", gres):
                files = [self.scratch / f"{kind}_{i}" for i in range(int(count))]
                for file in files:
                    file.touch()
                    lines.append(f"NodeName={nodes} Name=gpu Type={kind} File={file}\n")
        (self.scratch / "gres.conf").write_text("".join(lines))
        (self.scratch / "site.conf").write_text(conf)
        return self.scratch / "site.conf"

    def load_accounts(self, text: str) -> str:
        """Replace every account and user; return them as `sacctmgr dump` prints them."""
        for kind in ("user", "account"):
            names = set(self.run("sacctmgr", "-nP", "list", kind, f"format={kind}").split())
            if names := names - {"root"}:
                self.run("sacctmgr", "-i", "delete", kind, ",".join(sorted(names)))
        file = self.scratch / "accounts.cfg"
        file.write_text(text)
        self.run("sacctmgr", "-i", "load", f"file={file}")
        self.run("sacctmgr", "dump", "lab", f"file={file}")
        return re.sub(r"(?m)^#.*\n", "", file.read_text())

    def calculated_at(self) -> int:
        """When the controller last recalculated usage and priorities; 0 if it never has."""
        try:
            state = (self.lab.home / "state/priority_last_decay_ran").read_bytes()
        except FileNotFoundError:
            return 0
        return int.from_bytes(state[:8], "big")

    def recalculate(self, conf: str, usage: Usage | None = None, hurry: bool = False) -> int:
        """Restart the controller under conf and wait for the calculation it makes on starting.

        With hurry it calculates again every second from then on (see hurry.c).
        """
        prefix = []
        if hurry:
            library = self.scratch / "hurry.so"
            if not library.exists():
                source = Path(__file__).with_name("hurry.c")
                self.run("cc", "-shared", "-fPIC", "-o", str(library), str(source))
            conf, prefix = conf + "PriorityCalcPeriod=1-0\n", ["env", f"LD_PRELOAD={library}"]
        self.lab.stop("slurmctld")
        before = self.calculated_at()
        if usage is not None:
            self._save_usage(usage)
        self.lab.configure(self.site(conf))
        wait_until(lambda: time.time() > before + 1.1)
        self.lab.start(*prefix, "slurmctld", "-D", "-i")
        return self.calculation_after(before)

    def calculation_after(self, moment: float) -> int:
        wait_until(lambda: self.calculated_at() > moment)
        return self.calculated_at()

    def _save_usage(self, usage: Usage) -> None:
        """Put raw usage in the state file that a starting controller recovers it from."""
        rows = self.table("sacctmgr", "-nP", "list", "assoc", "format=account,user,id")
        ids = {(account, user): int(number) for account, user, number in rows}
        file = self.lab.home / "state/assoc_usage"
        state = file.read_bytes()[:10]  # protocol version and time stamp
        for account, user, raw in usage:
            text = f"{raw}\0".encode()
            state += struct.pack("!II", ids[account, user], len(text)) + text + bytes(8)
        file.write_bytes(state)

    def submit(self, args: str, script: str = "exec sleep 900") -> str:
        answer = self.lab.call(
            "sbatch",
            "--parsable",
            f"--chdir={self.scratch}",
            "--output=%j.out",
            f"--wrap={script}",
            *args.split(),
        )
        if answer.returncode:
            raise Rejected(re.sub(r"sbatch: (error: )?", "", answer.stderr).strip())
        return str(answer.stdout.strip())

    def job(self, job_id: str) -> dict[str, str]:
        return dict(re.findall(r"(\S+?)=(\S*)", self.run("scontrol", "-o", "show", "job", job_id)))

    def settle(self, job_id: str) -> bool:
        """Wait until the job starts (True) or a whole scheduling pass leaves it pending."""

        def passes() -> int:
            return int(re.findall(r"Total cycles: +(\d+)", self.run("sdiag"))[0])

        def started() -> bool:
            return self.job(job_id)["JobState"] != "PENDING"

        before = passes()
        wait_until(lambda: passes() > before or started())
        return started()

    def cancel(self, *job_ids: str) -> None:
        """Cancel jobs and wait until their nodes are free again."""
        if job_ids:
            self.run("scancel", *job_ids)
            wait_until(lambda: not set(job_ids) & set(self.run("squeue", "-ho", "%i").split()))


@contextmanager
def cluster(conf: str) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as scratch:
        slurm = Cluster(Path(scratch))
        try:
            slurm.lab.up(slurm.site(conf))
            yield slurm
        finally:
            slurm.lab.down()
