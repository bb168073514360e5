"""Setting SiteFactors, in batches and at a rate. Only numbers ever reach scontrol."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Sequence

from rota.errors import InputError
from rota_beside.advise.ledger import Ledger
from rota_beside.advise.queue import Key, QueuedJob
from rota_beside.slurm import Slurm, SlurmError

_MOVED_ON = re.compile(r"Invalid job id|already (finished|complet)|no longer pending", re.I)
_LARGEST_BATCH = 200

log = logging.getLogger("rota.advise")

Update = tuple[Key, int | None, int]
"""A job, its SiteFactor if that can be seen, and the one that it is to have."""


def require_effect(slurm: Slurm) -> None:
    """Refuse a site on which SiteFactor does nothing, or is a plugin's."""
    if (kind := slurm.config.get("PriorityType")) != "priority/multifactor":
        cause = f"SiteFactor has no effect under PriorityType={kind}"
        raise InputError("", cause, "Slurm has to run priority/multifactor")
    if (plugin := slurm.config.get("PrioritySiteFactorPlugin", "none")).rpartition("/")[
        2
    ] != "none":
        cause = f"SiteFactor already has an owner, PrioritySiteFactorPlugin={plugin}"
        raise InputError("", cause, "Switch that off first")


def require_unowned(queue: Sequence[QueuedJob], ledger: Ledger) -> None:
    """A few jobs' factors are an operator's exceptions. Most jobs' are some other program's."""
    seen = [job for job in queue if job.site_factors]
    foreign = sum(map(ledger.is_foreign, seen))
    if foreign > max(len(seen) // 2, 1):
        cause = (
            f"SiteFactor already has an owner: {foreign:,} of {len(seen):,} pending jobs have one"
        )
        fix = "Stop what sets it, such as job_submit.lua, or `rota advise` with another --state"
        raise InputError("", cause, fix)


def apply(slurm: Slurm, ledger: Ledger, updates: Sequence[Update], rate: int) -> None:
    """`rate` is jobs a second. One scontrol makes a batch, with a request for each job."""
    size, due = min(rate, _LARGEST_BATCH), time.monotonic()
    for first in range(0, len(updates), size):
        time.sleep(max(due - time.monotonic(), 0))
        batch = updates[first : first + size]
        due = time.monotonic() + len(batch) / rate
        ledger.intend([(key, new) for key, _, new in batch])
        by_value = defaultdict(list)
        for key, old, new in batch:
            by_value[new].append(str(key.id))
            log.info("job %d: SiteFactor %s -> %d", key.id, "?" if old is None else old, new)
        lines = (
            f"update JobId={','.join(ids)} SiteFactor={new}\n" for new, ids in by_value.items()
        )
        for complaint in slurm.tell("scontrol", "".join(lines)):
            log.warning("scontrol: %s", complaint)
            if not _MOVED_ON.search(complaint):
                raise SlurmError(f"scontrol failed: {complaint}")


def undo(slurm: Slurm, ledger: Ledger, queue: Sequence[QueuedJob], rate: int) -> int:
    """Slurm does not show the factor of a job that runs or is held, so that is taken to be ours."""
    ledger.settle(queue)
    ours = [job for job in queue if job.key in ledger.values and not ledger.is_foreign(job)]
    apply(slurm, ledger, [(job.key, min(job.site_factors, default=None), 0) for job in ours], rate)
    ledger.forget([(job.key, value) for job in ours for value in ledger.values[job.key]])
    return len(ours)
