#!/usr/bin/env python3
"""Run live-bench on real Slurm and then on rota, with the same nodes, and compare.

Usage: live.py      (needs root and `benchmarks/slurm-lab install`; takes about five minutes)

Slurm gets the fastest settings found for it. Each figure is rota's cost over Slurm's.
"""

import json
import os
import re
import tempfile
from pathlib import Path

from common import LAB, Record, command_line, finish, run

BENCH = Path(__file__).resolve().with_name("live-bench")
EAGER = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000"
LIMITS = {"start": 0.1, "array": 0.25, "sbatch": 3, "squeue": 3, "sbatch 5k": 3, "squeue 5k": 3}


def costs(report: Record) -> dict[str, float]:
    return {
        "start": report["idle"]["submit_to_start_ms"]["median"],
        "array": 1 / report["array"]["jobs_per_s"],
        "sbatch": report["idle"]["sbatch_ms"]["median"],
        "squeue": report["idle"]["squeue_ms"]["median"],
        "sbatch 5k": 1 / report["backlog"]["submits_per_s_full"],
        "squeue 5k": report["backlog"]["squeue_ms"]["median"],
    }


def main() -> tuple[bool, str]:
    command_line(__doc__).parse_args()
    bench, lab = (BENCH, "--only", "idle", "array", "backlog"), f"bench{os.getpid()}"
    with tempfile.TemporaryDirectory() as folder:
        conf = Path(folder, "slurm.conf")
        policy = BENCH.with_suffix(".conf").read_text()
        conf.write_text(re.sub(r"(?m)^SchedulerParameters=.*", EAGER, policy))
        try:
            run(LAB, "up", lab, conf)
            slurm = costs(json.loads(run(LAB, "run", lab, *bench).output))
        finally:
            run(LAB, "down", lab)
        ours = costs(json.loads(run("rota", "sandbox", "-f", conf, "--", *bench).output))
    ratios = {name: ours[name] / slurm[name] for name in LIMITS}
    listed = ", ".join(f"{name} {ratios[name]:.2f} ({LIMITS[name]})" for name in LIMITS)
    return all(ratios[name] <= LIMITS[name] for name in LIMITS), f"over Slurm (at most): {listed}"


if __name__ == "__main__":
    finish(main)
