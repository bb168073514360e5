"""Forecasts made in the middle of histories, against the starts that followed.

    python benchmarks/forecast.py HISTORY... [-f slurm.conf] [--every HOURS]

Each forecast sees only what had happened by then. A miss is the factor by which a wait is out,
with ten minutes added to both. Waiting jobs are set against "it will wait as long again", and jobs
about to be submitted against the median wait of the last twenty that started.
"""

import argparse
from pathlib import Path

import numpy as np

from rota_replay.forecast.snapshot import forecast_of, seen_in
from rota_replay.readers import read_history
from rota_replay.run import site_for
from rota_slurm.options import SiteFiles

DAY = 86400


def score(start, real, guess, now):
    misses = (abs(np.log((time - now + 600) / (real - now + 600))) for time in (start.start, guess))
    return *misses, start.earliest <= real <= start.latest


def scores(path, conf, hours):
    history = read_history(path, timezone="UTC")
    site = site_for(history, SiteFiles(conf))
    ran = [job for job in history.submissions if job.recorded_start is not None]
    by_id, times = {job.id: job for job in ran}, [job.at for job in ran]
    first_end = min(job.recorded_start + job.runtime for job in ran)
    moments = range(first_end + 7 * DAY, times[-1] - 3 * DAY, hours * 3600)
    for now in moments[:: max(len(moments) // 40, 1)]:
        pending = [s for s in forecast_of(history, site, now).of_pending() if s.start]
        jobs = [(start, by_id[start.id]) for start in pending if start.id in by_id]
        if len(jobs) >= 5:
            each = [score(start, job.recorded_start, 2 * now - job.at, now) for start, job in jobs]
            yield "waiting", np.mean(each, axis=0)
        job = ran[np.searchsorted(times, now)]
        now = job.at - 1
        new = next(seen for seen in seen_in(history, site, job.at) if seen.id == job.id)
        new = new._replace(start=np.inf, end=np.inf, held_cpus=0)
        [start] = forecast_of(history, site, now, [new]).of_new()
        earlier = sorted((j.recorded_start, j.at) for j in ran if j.recorded_start <= now)[-20:]
        guess = now + np.median([began - at for began, at in earlier])
        if start.start:
            yield "new", score(start, job.recorded_start, guess, now)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("histories", nargs="+")
    parser.add_argument("-f", "--conf", type=Path)
    parser.add_argument("--every", type=int, default=31)
    args = parser.parse_args()
    found = [row for path in args.histories for row in scores(path, args.conf, args.every)]
    for kind in "waiting", "new":
        rows = [row for name, row in found if name == kind]
        ours, guess, held = np.mean(rows, axis=0)
        print(
            f"{kind}: out by x{np.exp(ours):.2f}, the guess by x{np.exp(guess):.2f}; "
            f"{held:.0%} within the interval; {len(rows)} moments"
        )


if __name__ == "__main__":
    main()
