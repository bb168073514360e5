#!/usr/bin/env python3
"""From one recorded history, predict real Slurm under the same slurm.conf and under a changed one.

Usage: whatif.py [FOLDER...]      (default: every folder in recordings/runs/26.05)

rota gets the second recording, blinded as in fidelity.py, with Slurm's listings of node events and
reservations. `changed/` holds two recordings of the same workload under another slurm.conf. For
each configuration, the error in a job's wait has to be within twice the mean difference between two
recordings of one configuration, and the mean wait within 20%.
"""

import statistics

from common import finish
from fidelity import PHASES, agreement, error, folders_given, predict, read, waits

OUTAGES = ["--events", "events-2.txt", "--reservations", "reservations-2.txt"]


def main() -> tuple[bool, str]:
    holds, figures = True, []
    for folder in folders_given(__doc__, "26.05/*"):
        history = read(folder / "sacct-2.txt")
        sides = {
            side: [waits(read(side / f"sacct-{n}.txt")) for n in (1, 2)]
            for side in (folder, folder / "changed")
        }
        itself = statistics.mean(error(*recorded) for recorded in sides.values())
        for side, recorded in sides.items():
            draws = [
                predict(folder, history, at, "-f", side / "slurm.conf", *OUTAGES) for at in PHASES
            ]
            real, ours = recorded * len(draws), [draw for draw in draws for _ in recorded]
            missed, covered, bias = agreement(real, ours)
            holds &= missed <= 2 * itself and abs(bias) <= 0.2 and covered >= 0.95
            figures.append(f"{side.name} {missed:.1f} s ({itself:.1f} s), mean {bias:+.0%}")
    return holds, "error in a job's wait (Slurm against itself): " + "; ".join(figures)


if __name__ == "__main__":
    finish(main)
