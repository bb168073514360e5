"""The folder of other people's traces and histories, which benchmarks/make_data.py makes."""

import argparse
import sys
from pathlib import Path

from common import command_line

SOURCES = {
    "traces": "logs of the Parallel Workloads Archive, "
    "https://www.cs.huji.ac.il/labs/parallel/workload/",
    "production": "a clone of https://github.com/bindatype/scheduler_DES at 6c141033d5",
    "week": "a clone of https://github.com/ubccr-slurm-simulator/slurm_sim_tools at 21ba58d5b8",
}
TRACES = {
    "KTH": "KTH-SP2-1996-2.1-cln.swf.gz",
    "CTC": "CTC-SP2-1996-3.1-cln.swf.gz",
    "SDSC-SP2": "SDSC-SP2-1998-4.2-cln.swf.gz",
    "SDSC-BLUE": "SDSC-BLUE-2000-4.2-cln.swf.gz",
    "HPC2N": "HPC2N-2002-2.2-cln.swf.gz",
    "RICC": "RICC-2010-2.swf.gz",
    "CEA-Curie": "CEA-Curie-2011-2.1-cln.swf.gz",
    "NASA": "NASA-iPSC-1993-3.1-cln.swf.gz",
}
WEEK = {
    "jobs": "sacct/ub-ccr-ubhpc-model/workload_week.jsonl.gz",
    "conf": "slurm-conf/ub-ccr-ubhpc-model/slurm.conf",
    "accounts": "sacctmgr/ub-ccr-ubhpc-model-assoc.psv",
    "qos": "sacctmgr/ub-ccr-ubhpc-model-qos.psv",
}


class Data:
    """Asking for what is not there ends the program, with what to get and where."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder

    def file(self, source: str, name: str) -> Path:
        if self.folder and (path := Path(self.folder, name)).exists():
            return path.resolve()
        folder = self.folder or "FOLDER"
        lack = f"{folder} does not have it" if self.folder else "no --data FOLDER was given"
        sys.exit(
            f"This needs public data, {name}, and {lack}.\n"
            f"It comes from {SOURCES[source]}\n"
            f"With that in SOURCE, run: python benchmarks/make_data.py {folder} --{source} SOURCE\n"
            "benchmarks/README.md has the commands, and the data's terms."
        )

    def trace(self, name: str) -> Path:
        """A history, given as a path or as a key of TRACES."""
        if Path(name).exists():
            return Path(name).resolve()
        if name not in TRACES:
            sys.exit(f"{name} is neither a file nor one of {', '.join(TRACES)}")
        return self.file("traces", f"traces/{TRACES[name]}")

    def production(self, name: str = "") -> Path:
        return self.file("production", f"production/{name}")

    def week(self) -> list[object]:
        """The arguments that replay the week of the 217-node site."""
        jobs, conf, accounts, qos = (self.file("week", name) for name in WEEK.values())
        return [jobs, "-f", conf, "--accounts", accounts, "--qos", qos]


def parser_with_data(docstring: str | None) -> argparse.ArgumentParser:
    parser = command_line(docstring)
    parser.add_argument(
        "--data", type=Data, default=Data(), metavar="FOLDER", help="as make_data.py makes it"
    )
    return parser
