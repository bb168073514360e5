"""`rota check` accepts every real site in a folder, and says what is wrong with the broken ones."""

import subprocess
import sys
from pathlib import Path

BROKEN = {"hotep-draft": "slurm.conf:", "aws-parallelcluster": "slurm_hf.conf"}

confs, wrong = sorted(Path(sys.argv[1]).glob("*/slurm.conf")), 0
for conf in confs:
    done = subprocess.run(["rota", "check", "-f", conf], capture_output=True, text=True)
    if complaint := BROKEN.get(conf.parent.name):
        right = done.returncode == 1 and complaint in done.stderr and "Traceback" not in done.stderr
    else:
        right = done.returncode == 0
    if not right:
        wrong += 1
        print(f"{conf.parent.name}: exit status {done.returncode}\n{done.stderr}")
print(f"{len(confs) - wrong} of {len(confs)} sites are judged rightly")
sys.exit(bool(wrong or not confs))
