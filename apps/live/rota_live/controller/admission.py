"""The controller's checks of a submission, before the engine sees it."""

import re

from rota import api
from rota.api import Accounts, Job, JobSpec, Site
from rota.errors import Refused
from rota.runtime import ROOT, UNAVAILABLE, Engine
from rota_live.calls import rights
from rota_live.calls.call import Caller
from rota_live.controller.host_gpus import with_full_types
from rota_live.running.file_patterns import MAX_PATH
from rota_live.settings import ControllerSettings, SubmissionSettings
from rota_live.stored.submission import Details, Payload
from rota_slurm.conf import config_of

MAX_SURROUNDINGS = 2 * 2**20
"""Characters in a job's environment and arguments: about what Linux lets a program start with."""
MAX_COPIED = 64 * 2**20
"""Bytes in a request's lists and comment, times the jobs that each keep a copy of them."""
MAX_OWN_ACCOUNTS = 100
"""How many accounts a user can join merely by naming them."""


def validated(site: Site, caller: Caller, spec: JobSpec) -> JobSpec:
    """Check the caller's rights, and make the request theirs."""
    if caller.confined:
        raise Refused("Access/permission denied", caller.confined)
    if spec.nice < 0 and rights.level(caller, site.accounts) < rights.OPERATOR:
        raise Refused("Invalid --nice value", "only an operator may lower a job's nice")
    raised = spec.priority or spec.site_factor
    if raised and rights.level(caller, site.accounts) < rights.OPERATOR:
        raise Refused("Access/permission denied", "only an operator may set a job's priority")
    spec = with_full_types(config_of(site), spec)
    return spec.replace(user=caller.user, groups=caller.groups)


def require_room(site: Site, queued: int, spec: JobSpec, details: Details, payload: Payload) -> int:
    """Refuse what is past a limit, with `queued` jobs already there. Returns about its bytes."""
    limit = site.settings(SubmissionSettings).max_script_size
    if len(payload.script) > limit:
        raise Refused("Batch script is too large", f"max_script_size is {limit} bytes")
    paths = details.work_dir, details.submit_dir, details.command
    if any(
        len(path or "") > MAX_PATH
        for path in (*paths, details.stdin, details.stdout, details.stderr)
    ):
        raise Refused(
            "Pathname of a file, directory or other parameter too long", f"the limit is {MAX_PATH}"
        )
    environment = payload.environment
    words = [*environment, *environment.values(), *details.arguments, *details.options.values()]
    size = sum(map(len, words))
    if size > MAX_SURROUNDINGS:
        raise Refused(
            "Argument list too long",
            f"the environment and arguments have {size} bytes, and the limit is {MAX_SURROUNDINGS}",
        )
    tasks = len(spec.array.tasks) if spec.array else 1
    most = site.settings(ControllerSettings).max_job_count
    if queued + tasks > most:
        raise Refused(
            "Resource temporarily unavailable",
            f"the queue holds {queued} jobs, and MaxJobCount is {most}",
        )
    return size + len(payload.script) + 2048 * tasks + require_small_copies(spec, tasks)


def require_small_copies(spec: JobSpec, jobs: int) -> int:
    """Refuse lists that are too long for so many jobs to keep. Returns about their bytes."""
    names = (*spec.node_list, *spec.exclude, *spec.labels, *spec.data_sets)
    each = len(spec.comment) + sum(len(name) + 3 for name in names) + 40 * len(spec.dependencies)
    each += sum(len(name) + len(str(value)) + 6 for name, value in spec.extra.items())
    if each * jobs > MAX_COPIED:
        raise Refused(
            "Argument list too long",
            f"{jobs} jobs would each keep {each} bytes of dependencies, node names and texts,"
            f" and the limit is {MAX_COPIED} in all. Let one job wait for the rest, or use fewer",
        )
    return each * jobs


def require_runnable(engine: Engine, job: Job) -> None:
    """Refuse a job that no partition could ever run, whatever else it waits for."""
    if wait := engine.never_runnable(job):
        if wait.category == "LIMITS" and not wait.reason.startswith("PartitionNode"):
            raise Refused(f"Job would never start ({wait.reason})", wait.detail)
        raise Refused(UNAVAILABLE, wait.detail)


def accounts_with(site: Site, spec: JobSpec, caller: api.Caller | None) -> Accounts | None:
    """The accounts with an association for this request added, if it needs and may have one."""
    accounts, settings = site.accounts, site.settings(ControllerSettings)
    if not settings.enroll_users and "ASSOCIATIONS" in settings.accounting_storage_enforce:
        return None
    default = site.cluster.default_partition
    partition = (spec.partition or (default.name if default else "")).partition(",")[0]
    charge = accounts.charge(spec.user, spec.account, partition, spec.qos)
    if charge.association >= 0:
        return None
    named = charge.account
    newcomer = named in (None, ROOT) and not accounts.has_user(spec.user)
    if settings.enroll_users and not (newcomer or (caller and caller.operator)):
        # Each new account would bring a share of its own, and no usage.
        raise Refused(
            "Invalid account or account/partition combination specified",
            f"{spec.user} is not in account {named!r}. Leave out --account, or have it granted",
        )
    # Any other name would be one that sacctmgr cannot delete, or load from its own dump.
    if named and accounts.row(named) < 0 and not re.fullmatch(r"[\w.@+/-]{1,255}", named):
        raise Refused(
            "Invalid account or account/partition combination specified",
            f"there is no account {named!r}, and a new name may have letters, digits and _.@+/-",
        )
    if sum(entry.user == spec.user for entry in accounts.associations) >= MAX_OWN_ACCOUNTS:
        raise Refused(
            "Invalid account or account/partition combination specified",
            f"you are in {MAX_OWN_ACCOUNTS} accounts; an administrator can add more with sacctmgr",
        )
    grown = accounts.including([(spec.user, spec.account)])
    return None if grown is accounts else grown
