"""What the controller asks of a submission before the engine sees it."""

import os
import re
from typing import TYPE_CHECKING

from rota.errors import Refused
from rota.model.accounts import Accounts
from rota.model.request import JobSpec
from rota_live.calls.call import Caller
from rota_live.home import Home
from rota_live.settings import SubmissionSettings
from rota_live.stored.submission import Details, Payload

if TYPE_CHECKING:
    from rota_live.controller.controller import Controller

MAX_SURROUNDINGS = 2 * 2**20
"""Characters in a job's environment and arguments: about what Linux lets a program start with."""
MAX_PATH = 4096
MAX_OWN_ACCOUNTS = 100
"""How many accounts a user can join merely by naming them."""


def vetted(controller: "Controller", caller: Caller, spec: JobSpec) -> JobSpec:
    """The request as the caller's own."""
    if caller.confined:
        raise Refused("Access/permission denied", caller.confined)
    if spec.nice < 0 and not controller.is_operator(caller):
        raise Refused("Invalid --nice value", "only an operator may lower a job's nice")
    return spec.replace(user=caller.user, groups=caller.groups)


def require_room(
    controller: "Controller", spec: JobSpec, details: Details, payload: Payload
) -> None:
    limit = controller.site.settings(SubmissionSettings).max_script_size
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
    tasks, most = len(spec.array.tasks) if spec.array else 1, controller.settings.max_job_count
    if len(controller.engine.jobs) + tasks > most:
        raise Refused(
            "Resource temporarily unavailable",
            f"the queue holds {len(controller.engine.jobs)} jobs, and MaxJobCount is {most}",
        )
    controller.require_writable()
    if not controller.journal.has_room(size + len(payload.script) + 2048 * tasks):
        raise Refused(
            "No space left on device",
            f"the disk that holds {controller.home.path} is full; jobs already accepted are safe",
        )


def accounts_with(controller: "Controller", spec: JobSpec) -> Accounts | None:
    """The accounts with an association for this request added, if it needs and may have one."""
    accounts = controller.site.accounts
    if controller.settings.associations_enforced:
        return None
    default = controller.site.cluster.default_partition
    partition = (spec.partition or (default.name if default else "")).partition(",")[0]
    if accounts.charge(spec.user, spec.account, partition, spec.qos).association >= 0:
        return None
    named = accounts.charge(spec.user, spec.account, partition, spec.qos).account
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


def with_commands(payload: Payload, home: Home) -> Payload:
    """Make sure that the job finds this cluster's commands, as after `--export=NONE`."""
    path = payload.environment.get("PATH", f"/usr/local/bin:{os.defpath}")
    if str(home.bin) in path.split(":"):
        return payload
    return Payload(payload.script, {**payload.environment, "PATH": f"{home.bin}:{path}"})
