"""One round of advice, and what is said of it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rota_beside.advise import applying, factors
from rota_beside.advise.ledger import Ledger
from rota_beside.advise.queue import read_queue
from rota_beside.advise.ranking import Ranked, rank, site_of
from rota_beside.slurm import Slurm
from rota_replay.gc_pause import gc_paused
from rota_slurm.columns import aligned
from rota_slurm.options import SiteFiles
from rota_slurm.printing import counted

_SHOWN = 20


@dataclass
class Advice:
    order: list[Ranked]
    changes: list[factors.Change]
    notices: list[str]

    def jobs(self) -> list[dict[str, Any]]:
        """In the policy's order, each with its place in Slurm's."""
        slurms = sorted(self.order, key=lambda j: (j.tier, factors.standing(j, j.present)))
        place = {job.job.key: len(slurms) - n for n, job in enumerate(slurms)}
        new = {change.ranked.job.key: change.new for change in self.changes}
        return [
            {
                "id": str(job.key.id),
                "user": job.cells["User"],
                "account": job.cells["Account"],
                "place": place[job.key],
                "new_place": number,
                "priority": present,
                "policy_priority": wanted,
                "site_factor": min(job.site_factors),
                "new_site_factor": new.get(job.key, min(job.site_factors)),
            }
            for number, (job, _, wanted, present) in enumerate(self.order, 1)
        ]

    def lines(self) -> Iterator[str]:
        jobs = self.jobs()
        moved = sum(job["place"] != job["new_place"] for job in jobs)
        if not moved:
            yield f"Slurm's order of {counted(len(jobs), 'pending job')} is the policy's already."
            return
        yield (
            f"The policy moves {moved:,} of {counted(len(jobs), 'pending job')}, which takes a new "
            f"SiteFactor for {len(self.changes):,}. Its queue begins:\n"
        )
        keys = "new_place", "place", "id", "user", "account", "site_factor", "new_site_factor"
        heading = "PLACE", "IN SLURM", "JOB", "USER", "ACCOUNT", "SITE FACTOR", "NEW"
        rows = ([job[key] for key in keys] for job in jobs[:_SHOWN])
        yield from aligned([heading, *rows], right=(0, 1, 2, 5, 6))


@gc_paused()
def advise(slurm: Slurm, files: SiteFiles, ledger: Ledger, *, applies: bool) -> Advice:
    """If it `applies`, the ledger is brought up to date. Slurm is not changed."""
    site = site_of(slurm, files, int(time.time()))
    queue = read_queue(slurm)
    if applies:
        ledger.settle(queue)
    applying.require_unowned(queue, ledger)
    free = [job for job in queue if not ledger.is_foreign(job)]
    order, notices = rank(free, site, slurm)
    if others := len(queue) - len(free):
        notices.append(f"someone else set the SiteFactor of {counted(others, 'job')}, which stays")
    return Advice(order, factors.changes(order), notices)
