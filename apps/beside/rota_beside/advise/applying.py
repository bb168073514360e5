"""Setting SiteFactors, in batches and at a rate. Only numbers ever reach scontrol."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rota.errors import InputError
from rota_beside.advise.ledger import Ledger
from rota_beside.advise.queue import Key, QueuedJob
from rota_beside.slurm import Slurm, SlurmError

_MOVED_ON = re.compile(r"Invalid job id|already (finished|complet)|no longer pending", re.I)
_NO_CONTROLLER = re.compile(r"contact|connect|socket|timed out|zero bytes|standby|protocol", re.I)
_LARGEST_BATCH = 200

log = logging.getLogger("rota.advise")


class Update(NamedTuple):
    key: Key
    old: int | None
    """None if it cannot be seen."""
    new: int
    spared: tuple[tuple[str, int], ...] = ()
    """Its tasks that have someone else's factor, which they get again at once."""


def require_effect(slurm: Slurm) -> None:
    """Refuse a site on which SiteFactor does nothing, or is a plugin's."""
    if (kind := slurm.config.get("PriorityType")) != "priority/multifactor":
        cause = f"SiteFactor has no effect under PriorityType={kind}"
        raise InputError("", cause, "Slurm has to run priority/multifactor")
    plugin = slurm.config.get("PrioritySiteFactorPlugin", "none")
    if plugin.removeprefix("site_factor/") != "none":
        cause = f"SiteFactor already has an owner, PrioritySiteFactorPlugin={plugin}"
        raise InputError("", cause, "Switch that off first")


def require_unowned(queue: Sequence[QueuedJob], ledger: Ledger) -> None:
    """A few jobs' factors are an operator's exceptions. Most jobs' are some other program's."""
    seen = [job for job in queue if job.site_factors]
    foreign = sum(bool(ledger.foreign(job)) for job in seen)
    if foreign > max(len(seen) // 2, 1):
        cause = f"SiteFactor already has an owner: {foreign:,} of {len(seen):,} jobs have one"
        fix = "Stop what sets it, such as job_submit.lua, or `rota advise` with another --state"
        raise InputError("", cause, fix)


def apply(slurm: Slurm, ledger: Ledger, updates: Sequence[Update], rate: int) -> None:
    """`rate` is jobs a second. One scontrol makes a batch, with a request for each job.

    A job that Slurm will not change does not hold up the rest, and is reported at the end.
    """
    size, due, refusals = min(rate, _LARGEST_BATCH), time.monotonic(), []
    for first in range(0, len(updates), size):
        time.sleep(max(due - time.monotonic(), 0))
        batch = updates[first : first + size]
        due = time.monotonic() + len(batch) / rate
        ledger.intend((update.key, update.new) for update in batch)
        for complaint in slurm.tell("scontrol", _script(batch)):
            log.warning("scontrol: %s", complaint)
            if _NO_CONTROLLER.search(complaint):
                raise SlurmError(f"scontrol failed: {complaint}")
            if not _MOVED_ON.search(complaint):
                refusals.append(complaint)
    if refusals:
        raise SlurmError(f"scontrol refused {len(refusals):,} of the updates: {refusals[0]}")


def _script(batch: Sequence[Update]) -> str:
    by_value = defaultdict(list)
    spared: list[tuple[str, int]] = []
    for key, old, new, tasks in batch:
        by_value[new].append(str(key.id))
        spared += tasks
        log.info("job %d: SiteFactor %s -> %d", key.id, "?" if old is None else old, new)
    lines = [*((",".join(ids), new) for new, ids in by_value.items()), *spared]
    return "".join(f"update JobId={ids} SiteFactor={new}\n" for ids, new in lines)


def undo(slurm: Slurm, ledger: Ledger, queue: Sequence[QueuedJob], rate: int) -> int:
    """Slurm does not show the factor of a job that runs or is held, so that is taken to be ours."""
    ledger.settle(queue)
    ours, updates = [job for job in queue if ledger.values(job)], []
    for job in ours:
        theirs = ledger.foreign(job)
        spared = tuple((part, value) for value in theirs for part in job.site_factors[value])
        old = min(ledger.values(job) & job.site_factors.keys(), default=None)
        updates.append(Update(job.key, old, 0, spared))
    apply(slurm, ledger, updates, rate)
    ledger.forget([(job.key.id, value) for job in ours for value in ledger.values(job)])
    return len(ours)
