"""One round of advice, and what is said of it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rota_beside import listings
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
    changes: list[applying.Update]
    notices: list[str]

    @cached_property
    def places(self) -> list[int]:
        """Of each job of `order`, in Slurm's."""
        keys = [(job.tier, factors.standing(job, job.present)) for job in self.order]
        places = [0] * len(keys)
        for place, n in enumerate(sorted(range(len(keys)), key=keys.__getitem__, reverse=True), 1):
            places[n] = place
        return places

    def jobs(self, most: int | None = None) -> list[dict[str, Any]]:
        """In the policy's order."""
        new = {change.key: change.new for change in self.changes}
        return [
            {
                "id": str(job.key.id),
                "user": job.cells["User"],
                "account": job.cells["Account"],
                "place": self.places[n],
                "new_place": n + 1,
                "priority": present,
                "policy_priority": wanted,
                "site_factor": factor,
                "new_site_factor": new.get(job.key, factor),
            }
            for n, (job, _, wanted, present, factor, _) in enumerate(self.order[:most])
        ]

    def summary(self) -> str:
        queue = counted(len(self.order), "pending job")
        if not self.changes:
            return f"Slurm's order of {queue} is the policy's already."
        moved = sum(place != new for new, place in enumerate(self.places, 1))
        takes = f"which takes a new SiteFactor for {len(self.changes):,}"
        return f"The policy moves {moved:,} of {queue}, {takes}."

    def table(self) -> Iterator[str]:
        """The top of the queue."""
        keys = "new_place", "place", "id", "user", "account", "site_factor", "new_site_factor"
        heading = "PLACE", "IN SLURM", "JOB", "USER", "ACCOUNT", "SITE FACTOR", "NEW"
        rows = ([job[key] for key in keys] for job in self.jobs(_SHOWN))
        yield from aligned([heading, *rows], right=(0, 1, 2, 5, 6))


@gc_paused()
def advise(slurm: Slurm, files: SiteFiles, ledger: Ledger, *, applies: bool) -> Advice:
    """If it `applies`, the ledger is brought up to date. Slurm is not changed."""
    site = site_of(slurm, files, int(time.time()))
    queue = read_queue(slurm)
    if applies:
        ledger.settle(queue)
    applying.require_unowned(queue, ledger)
    free = [job for job in queue if not ledger.foreign(job)]
    order, notices = rank(free, site, slurm)
    if others := len(queue) - len(free):
        notices.append(f"someone else set the SiteFactor of {counted(others, 'job')}, which stays")
    notices += (f"not seen: {what}" for what in listings.hidden_from_user(slurm))
    return Advice(order, factors.changes(order), notices)
