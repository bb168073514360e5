"""Print history.jsonl: an invented week at the lab of slurm.conf, from a fixed seed."""

import json
import random

# user, sittings a day, jobs a sitting, minutes a job, options
HABITS = (
    ("ann", 2, 5, 240, "-c 32"),
    ("bob", 2, 4, 180, "-c 16 --comment=flexible"),
    ("cat", 2, 4, 120, "-c 4 --mem=60G"),
    ("dan", 1, 6, 200, "-c 2 --gres=gpu:2"),
    ("eve", 2, 2, 90, "-c 8 --gres=gpu:1"),
    ("fay", 3, 2, 100, "-c 32 --deadline=now+5hours"),
    ("gus", 4, 2, 12, "-c 8"),
)

dice, jobs = random.Random(1), []
for user, sittings, size, minutes, options in HABITS:
    for sitting in range(7 * sittings):
        at = sitting // sittings * 86400 + int(dice.triangular(8, 18, 11) * 3600)
        for _ in range(size):
            at += dice.randint(1, 90)
            runtime = int(60 * minutes * dice.lognormvariate(-0.1, 0.4))
            args = f"{options} -t {2 * minutes}"
            jobs.append({"at": at, "user": user, "args": args, "runtime": runtime})
for job in sorted(jobs, key=lambda job: job["at"]):
    print(json.dumps(job))
