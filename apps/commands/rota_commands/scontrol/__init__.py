"""scontrol: show and change jobs, nodes, partitions and reservations."""

from collections.abc import Awaitable, Callable
from functools import partial
from math import inf

from rota.errors import RotaError
from rota_commands.common.usage import Usage
from rota_commands.common.words import keyword, only_keyword, refusal, run_lines
from rota_commands.scontrol import assoc_mgr, jobs, nodes, partitions, pids, reservations, updates
from rota_commands.scontrol.request import Invocation
from rota_commands.scontrol.show import ping, show
from rota_live.view import Call, ControllerView, Failure
from rota_slurm.printing import masked
from rota_slurm.sbatch.parse import VERSION_LINE

USAGE = Usage(
    {
        "a|all": "include hidden partitions and their jobs",
        "d|details": "show more",
        "F|future": "include nodes that are yet to come",
        "h|help": "show this help",
        "hide": "",
        "o|oneliner": "a line for each record",
        "Q|quiet": "say nothing when there is nothing to show",
    },
    {"SCONTROL_ALL": "all", "SCONTROL_FUTURE": "future"},
    """[COMMAND]
  show job|step|node|partition|reservation|licenses|config|topology [NAME]
  show assoc_mgr [users=A,B] [accounts=A,B] [qos=A,B] [flags=users,assoc,qos]
  show hostnames|hostlist|hostlistsorted [NODES]
  update JobId=|JobName=|NodeName=|PartitionName=|ReservationName=NAME KEY=VALUE...
  create PartitionName=NAME|reservation KEY=VALUE...
  delete PartitionName=NAME|ReservationName=NAME
  hold|uhold|release|requeue|requeuehold|suspend|resume|top|wait_job JOBS
  listpids [JOB[.STEP]|*] [NODE] | pidinfo PID
  notify JOB MESSAGE
  write batch_script JOB [FILE|-]
  reconfigure | ping | shutdown | version
Options:""",
)

_UNSUPPORTED = """abort cancel_reboot cluster errnumstr fsdampeningfactor
    reboot schedloglevel setdebug setdebugflags takeover token"""


async def run(call: Call, controller: ControllerView) -> int | None:
    options = USAGE.read(call, controller)
    flags = frozenset(name for name, _ in options.given)
    return await run_lines(
        call, options, lambda words: _execute(Invocation(call, controller, flags, words))
    )


async def _execute(request: Invocation) -> int | None:
    word, *rest = request.words
    verb = only_keyword(word, [*_VERBS, *_UNSUPPORTED.split()])
    if verb is None:
        raise refusal(f"invalid keyword: {word}")
    if verb not in _VERBS:
        raise Failure(f"{verb} is not supported")
    execute, fewest, most = _VERBS[verb]
    if not fewest <= len(rest) <= most:
        raise refusal(f"too {'few' if len(rest) < fewest else 'many'} arguments for keyword:{verb}")
    return await execute(request._replace(words=rest))


async def _show(request: Invocation) -> int:
    if keyword(request.words[0], ("assoc_mgr", "cache"), 3):
        await assoc_mgr.show(request, request.words[1:])
        return 0
    return await show(request)


async def _update(request: Invocation) -> int | None:
    pairs = request.pairs()
    for entity, update in (
        ("nodename", nodes.update),
        ("jobid", updates.update),
        ("jobname", updates.update_named),
        ("reservationname", reservations.update),
        ("partitionname", partitions.update),
    ):
        if (name := pairs.take(entity)) is not None:
            return update(request, name, pairs)
    raise refusal(
        "No valid entity in update command\n"
        'Input line must include "NodeName", "PartitionName", "Reservation" or "JobId"'
    )


async def _create(request: Invocation) -> None:
    first, *rest = request.words
    unnamed = keyword(first, ["reservations", "reservationname"]) and rest and "=" in rest[0]
    pairs = (request._replace(words=rest) if unnamed else request).pairs()
    name = pairs.take("reservationname")
    if unnamed or name is not None:
        reservations.create(request, name or "", pairs)
    elif (name := pairs.take("partitionname")) is not None:
        partitions.create(request, name, pairs)
    else:
        raise refusal(f"Invalid creation entity: {first}")


async def _delete(request: Invocation) -> None:
    pairs = request.pairs()
    if len(pairs) == 1 and (name := pairs.take("reservationname")) is not None:
        reservations.delete(request, name)
    elif len(pairs) == 1 and (name := pairs.take("partitionname")) is not None:
        partitions.delete(request, name)
    else:
        raise refusal("Invalid deletion entity: give one PartitionName= or ReservationName=")


async def _reconfigure(request: Invocation) -> None:
    request.require_admin("slurm_reconfigure error")
    try:
        notices = request.controller.config.reconfigure()
    except RotaError as error:
        raise Failure(f"{error}\nThe old configuration stays in force.") from None
    for notice in notices:
        request.call.err(f"scontrol: {masked(notice)}\n")


async def _shutdown(request: Invocation) -> None:
    if request.words and not keyword(request.words[0], ("slurmctld", "controller")):
        raise refusal(f"invalid shutdown argument:{request.words[0]}")
    request.require_admin("slurm_shutdown error")
    await request.call.flush()
    request.controller.shut_down()


async def _version(request: Invocation) -> None:
    request.call.out(VERSION_LINE)


async def _help(request: Invocation) -> None:
    request.call.out(USAGE.help("scontrol"))


_VERBS: dict[str, tuple[Callable[[Invocation], Awaitable[int | None]], int, float]] = {
    "show": (_show, 1, inf),
    "update": (_update, 1, inf),
    "create": (_create, 1, inf),
    "delete": (_delete, 1, inf),
    "hold": (jobs.hold, 1, inf),
    "uhold": (partial(jobs.hold, as_user=True), 1, inf),
    "release": (jobs.release, 1, inf),
    "requeue": (jobs.requeue, 1, inf),
    "requeuehold": (partial(jobs.requeue, hold=True), 1, inf),
    "suspend": (jobs.suspend, 1, inf),
    "resume": (jobs.resume, 1, inf),
    "top": (jobs.top, 1, inf),
    "notify": (jobs.notify, 2, inf),
    "listpids": (pids.list_pids, 0, 2),
    "pidinfo": (pids.pid_info, 1, 1),
    "wait_job": (jobs.wait, 1, 1),
    "write": (jobs.write_script, 2, 3),
    "reconfigure": (_reconfigure, 0, 0),
    "shutdown": (_shutdown, 0, 1),
    "ping": (ping, 0, 0),
    "version": (_version, 0, 0),
    "help": (_help, 0, inf),
}
"""Each with the fewest and the most words that may follow it."""
