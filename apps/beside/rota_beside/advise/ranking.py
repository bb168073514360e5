"""The order in which the site's rota plugins would put a real Slurm's queue."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple

from rota.api import Site
from rota.errors import InputError, Refused
from rota.runtime import Assembly, Choices, Engine, assemble, events
from rota_beside import listings
from rota_beside.advise.queue import QueuedJob
from rota_beside.slurm import Slurm
from rota_replay.fitting import fitted
from rota_replay.gc_pause import gc_paused
from rota_replay.readers.sacct.columns import Export, in_batches, positions_of
from rota_replay.readers.sacct.jobs import JobReader
from rota_replay.readers.sacct.timestamps import TimeParser
from rota_replay.submission import Submission
from rota_slurm.conf import config_of
from rota_slurm.options import SiteFiles
from rota_slurm.printing import counted
from rota_slurm.zones import own_zone

ACTS = "rota_priority_factor"
_NEVER_ASKED = ("rota_figures", "rota_close")
_REQUEST = ("User", "Account", "Partition", "QOS", "Timelimit", "ReqTRES", "Constraints")
_TEXTS = ("JobName", "Comment")


class Ranked(NamedTuple):
    job: QueuedJob
    tier: int
    wanted: int
    """Its priority under the policy, in the partition where it stands first."""
    present: int
    """Slurm's in that partition, with its SiteFactor."""
    site_factor: int
    shortfall: int


def site_of(slurm: Slurm, files: SiteFiles, now: int) -> Site:
    """The cluster's own files and listings stand in for those that are not given."""
    if not (conf := files.conf or slurm.conf_path()):
        raise InputError("", "the cluster's slurm.conf is not on this host", "Give a copy with -f")
    with tempfile.TemporaryDirectory() as folder:
        paths: dict[str, Any] = {}
        for kind, command in listings.of_accounts(slurm.config["ClusterName"]).items():
            if slurm.keeps_accounts and not getattr(files, kind):
                paths[kind] = Path(folder, kind)
                paths[kind].write_text(slurm.run(*command), encoding="utf-8")
        return replace(files, conf=conf, **paths).load(origin=now, timezone=own_zone())


@gc_paused()
def rank(queue: Sequence[QueuedJob], site: Site, slurm: Slurm) -> tuple[list[Ranked], list[str]]:
    """The jobs that compete, first to last, and notices."""
    now, competing = site.origin, {job.key.id: job for job in queue if job.standings}
    members = ((job.cells["User"], job.cells["Account"] or None) for job in competing.values())
    site = replace(site, accounts=site.accounts.including(members))
    with closing(Choices(site)) as choices:
        whole = assemble(site, choices)
        notices = list(_out_of_reach(whole, slurm))
        hooks = {name: found if name == ACTS else [] for name, found in whole.hooks.items()}
        engine = Engine(replace(whole, hooks=hooks))
        for request in _requests(list(competing.values()), site):
            cells = competing[request.number].cells
            since = int(cells["Accrue"]) if cells["Accrue"].isdecimal() else now
            own = {"nice": int(cells["Nice"])} if cells["Nice"] != "0" else {}
            if cells["Deadline"].isdecimal():
                own["deadline"] = int(cells["Deadline"])
            spec = (replace(request, own=own) if own else request).request()
            with suppress(Refused):
                engine.handle(events.Submit(spec, request.number, min(since, now)), now)
        ranked = []
        for cycle in engine.step_by_hand(now):
            for row in cycle.queue:
                if (job := competing.get(row.id)) and (shown := job.standings.get(row.partition)):
                    tier, wanted = row.shape.partition.priority_tier, cycle.priority(row)
                    ranked.append(Ranked(competing.pop(row.id), tier, wanted, *shown))
            break
    if competing:
        some = f"{counted(len(competing), 'pending job')}, such as {min(competing)}"
        notices.append(f"left alone, as unable to start under this slurm.conf: {some}")
    return ranked, notices


def _requests(jobs: list[QueuedJob], site: Site) -> list[Submission]:
    """Read as a history's are, in the order by which Slurm breaks ties."""
    if not jobs:
        return []

    def cells(job: QueuedJob) -> list[str]:
        given = (job.cells[column] for column in (*_REQUEST, *_TEXTS))
        texts = ("" if text == "(null)" else text for text in given)
        return [*map(str, job.key), "PENDING", "0", *texts]

    columns = positions_of(("JobID", "Submit", "State", "ElapsedRaw", *_REQUEST, *_TEXTS))
    rows = enumerate(map(cells, sorted(jobs, key=lambda job: job.key.id)), 1)
    history = JobReader(Export(columns, in_batches(rows)), "squeue", TimeParser(UTC), None).read()
    return fitted(history, config_of(site)).submissions


def _out_of_reach(assembly: Assembly, slurm: Slurm) -> Iterator[str]:
    """Slurm takes a priority from outside, and nothing else."""
    slurms_own = {*assembly.site.config.default_policies}
    for key, role in (
        ("SchedulerType", assembly.scheduler),
        ("SelectType", assembly.select),
        ("PreemptType", assembly.preempt),
    ):
        if role:
            slurms_own.add(role.name)
            if role.name != slurm.config.get(key, "").replace("cons_res", "cons_tres"):
                yield f"{key}={role.name} cannot act through Slurm, which keeps its own"
    idle: dict[str, list[str]] = {}
    for name, hooks in assembly.hooks.items():
        for hook in hooks if name not in (ACTS, *_NEVER_ASKED) else ():
            if hook.plugin not in slurms_own:
                idle.setdefault(hook.plugin, []).append(name)
    for plugin, names in idle.items():
        yield f"of {plugin}, these hooks cannot act through Slurm: {', '.join(names)}"
