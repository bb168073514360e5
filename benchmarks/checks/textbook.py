#!/usr/bin/env python3
"""sched/fcfs and sched/easy must start every job at the same second as easy_reference.py.

Usage: textbook.py [TRACE...] --data FOLDER      (default: KTH CTC SDSC-SP2)

A TRACE may also be the path of any SWF file, which needs no --data.
rota is given only the jobs that the reference keeps, with the recorded waits blanked.
"""

import gzip
import tempfile
from pathlib import Path

import easy_reference
from common import finish, replay
from data import parser_with_data


def write_usable(source: Path, target: Path, procs: int) -> None:
    """Copy the header and the usable jobs, numbered from 1 in queue order."""
    opener = gzip.open if source.suffix == ".gz" else open
    with opener(source, "rt", encoding="latin-1") as file:
        lines = [line for line in file if line.strip()]
    header = [line for line in lines if line.lstrip().startswith(";")]
    rows = [line.split() for line in lines if not line.lstrip().startswith(";")]

    def usable(row: list[str]) -> bool:
        size = int(row[7]) if int(row[7]) > 0 else int(row[4])
        return int(row[1]) >= 0 and 0 < size <= procs and min(int(float(row[3])), int(row[8])) > 0

    kept = sorted(filter(usable, rows), key=lambda row: int(row[1]))
    body = [f"{n} {row[1]} -1 {' '.join(row[3:16])} -1 -1\n" for n, row in enumerate(kept, 1)]
    target.write_text("".join(header + body), encoding="latin-1")


def main() -> tuple[bool, str]:
    parser = parser_with_data(__doc__)
    parser.add_argument("traces", nargs="*", default=["KTH", "CTC", "SDSC-SP2"])
    args = parser.parse_args()
    same = total = 0
    for source in [args.data.trace(name) for name in args.traces]:
        procs, jobs = easy_reference.read_swf(str(source))
        with tempfile.TemporaryDirectory() as folder:
            usable = Path(folder, "usable.swf")
            write_usable(source, usable, procs)
            for policy in ("fcfs", "easy"):
                expected = easy_reference.simulate(procs, jobs, policy == "easy")
                records = replay(usable, "--set", f"SchedulerType=sched/{policy}")
                got = [records.get(str(n), {}).get("start") for n in range(1, len(jobs) + 1)]
                wrong = [i for i, start in enumerate(expected) if got[i] != start]
                note = ""
                if wrong:
                    i = min(wrong, key=expected.__getitem__)
                    note = f"; first, usable job {i + 1} at {got[i]}, not {expected[i]}"
                print(f"{source.name} {policy}: {len(wrong)} of {len(jobs)} differ{note}")
                same += len(jobs) - len(wrong)
                total += len(jobs)
    return 0 < same == total, f"{same} of {total} start times equal the reference's"


if __name__ == "__main__":
    finish(main)
