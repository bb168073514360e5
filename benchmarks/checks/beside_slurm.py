#!/usr/bin/env python3
"""rota beside a real Slurm: it exports the site in one command, and gives it a policy's priorities.

Usage: beside_slurm.py      (needs root and `benchmarks/slurm-lab install`)
"""

import gzip
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import CONF, LAB, command_line, finish, run

NAME = f"beside{os.getpid()}"
POLICY = """\
from rota.api import hookimpl

@hookimpl
def rota_priority_factor(jobs):
    return 50_000 * (jobs.time_limit <= 300)
"""
SETUP = """
sacctmgr -i add account secretlab; sacctmgr -i add user root account=secretlab; sleep 2
sbatch -W -A secretlab -J secretname --wrap 'sleep 1'
sbatch -N2 --exclusive -t 9 --wrap 'sleep 500'; sleep 3
sbatch -N2 --exclusive -t 60 --wrap true; sbatch -N2 --exclusive -t 5 --wrap true; sleep 3
"""


def names_in(export: Path) -> bool:
    files = [path.read_bytes() for path in export.rglob("*") if path.is_file()]
    return any(b"secret" in (gzip.decompress(f) if f[:2] == b"\x1f\x8b" else f) for f in files)


def main() -> tuple[bool, str]:
    command_line(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "short.py").write_text(POLICY)

        def there(script: str) -> str:
            return run(LAB, "run", NAME, "bash", "-ec", script, cwd=folder).output

        def order() -> list[str]:
            time.sleep(1)
            # Slurm starts equals by id, but squeue lists them by their expected starts.
            return there("squeue -h -t PD -S -p,i -o %i").split()

        run(LAB, "up", NAME, CONF)
        try:
            there(SETUP)
            there("rota export site; rota export hidden --anonymise")
            there("rota advise --set Policies=./short.py")
            faults = ["advice without --apply changed the queue"] * (order() != ["3", "4"])
            there("rota advise --set Policies=./short.py --apply")
            faults += ["the policy's job is not first"] * (order() != ["4", "3"])
            there("rota advise --undo")
            faults += ["--undo left the order changed"] * (order() != ["3", "4"])
        finally:
            subprocess.run([LAB, "down", NAME], check=False)
        for export in ("site", "hidden"):
            summary = json.loads(run("rota", "replay", export, "--json", cwd=folder).output)
            faults += [f"{export} replays {summary['jobs']} jobs"] * (summary["jobs"] < 2)
        faults += ["a plain export lacks the names"] * (not names_in(folder / "site"))
        faults += ["an anonymised export names an account or a job"] * names_in(folder / "hidden")
    return not faults, "; ".join(faults) or "exported, advised and undone on real Slurm"


if __name__ == "__main__":
    finish(main)
