"""sacctmgr: show and change accounts, users, associations and QOS."""

import asyncio
from collections.abc import Callable
from functools import partial

from rota.errors import Refused
from rota_commands.common.table import STYLE_OPTIONS
from rota_commands.common.usage import Usage
from rota_commands.common.words import keyword, refusal, run_lines
from rota_commands.sacctmgr import changes, files, history
from rota_commands.sacctmgr.edit import Edit
from rota_commands.sacctmgr.request import Clauses
from rota_commands.sacctmgr.show import show
from rota_live.view import Call, ControllerView
from rota_slurm.getopt import Parsed
from rota_slurm.printing import masked
from rota_slurm.sbatch.parse import VERSION_LINE

USAGE = Usage(
    {
        "i|immediate": "change without asking",
        "s|associations": "show accounts and users with their associations",
        **STYLE_OPTIONS,
        "Q|quiet": "print only errors",
        "r|readonly": "refuse changes",
        "h|help": "show this help",
    },
    operands="""COMMAND
  show   account|user|association|qos|cluster|tres|event|reservation
         [KEY=VALUE...] [format=A,B]
  add    account|user|qos|cluster NAME [KEY=VALUE...]
  add|delete coordinator account=A names=U
  modify account|user|qos|cluster [where] KEY=VALUE... set KEY=VALUE...
  delete account|user|qos|cluster [where] KEY=VALUE...
  dump   CLUSTER [file=FILE]
  load   FILE [clean]""",
)
SECONDS_TO_DECIDE = 30

_CHANGES = {
    **dict.fromkeys(("add", "create"), changes.add),
    **dict.fromkeys(("modify", "update"), changes.modify),
    **dict.fromkeys(("delete", "remove"), changes.delete),
}
_HISTORIES = {"event": history.events, "reservation": history.reservations}
_VERBS = ("list", "show", *_CHANGES, "dump", "load", "help", "version")


async def run(call: Call, controller: ControllerView) -> int:
    if call.caller.confined:
        raise Refused("Access/permission denied", call.caller.confined)
    options = USAGE.read(call, controller)
    return await run_lines(call, options, partial(_execute, call, controller, options))


async def _execute(
    call: Call, controller: ControllerView, options: Parsed, words: list[str]
) -> None:
    verb, rest = keyword(words[0], _VERBS), words[1:]
    if verb is None:
        raise refusal(f"invalid keyword: {words[0]}")
    if verb in ("help", "version"):
        call.out(USAGE.help(call.name) if verb == "help" else VERSION_LINE)
    elif verb in ("list", "show"):
        request = Clauses(verb, rest)
        await _HISTORIES.get(request.entity, show)(call, controller, options, request)
    elif verb == "dump":
        await files.dump(call, controller, rest)
    elif "readonly" in options:
        raise refusal("Can't run this command in readonly mode.")
    elif verb == "load":
        controller.require_admin()
        await _change(call, controller, options, await files.load(call, controller, rest))
    else:
        request = Clauses(verb, rest)
        # Anyone may choose their default account. The rest is refused before it is worked out.
        if (_CHANGES[verb], request.entity) != (
            changes.modify,
            "user",
        ) and not controller.is_coordinator:
            controller.require_operator()
        if (_CHANGES[verb], request.entity) == (changes.delete, "qos"):
            controller.require_admin()  # or a refusal could name an association that is private
        await _change(call, controller, options, partial(_CHANGES[verb], request=request))


async def _change(
    call: Call, controller: ControllerView, options: Parsed, change: Callable[[Edit], None]
) -> None:
    def plan() -> Edit:
        edit = Edit(controller)
        change(edit)
        edit.check(call.caller)
        return edit

    edit = plan()
    if "quiet" not in options or "immediate" not in options:
        call.out("".join(f"{masked(line)}\n" for line in edit.report))
    if "immediate" not in options:
        if not await _confirmed(call):
            raise refusal(" Changes Discarded")
        agreed, edit = edit.report, plan()
        if edit.report != agreed:
            raise refusal(" The accounts have changed since you were asked. Changes Discarded")
    if edit.clusters != controller.accounting.other_clusters:
        controller.accounting.set_other_clusters(edit.clusters)
    accounts = edit.accounts()
    resets = [owner if isinstance(owner, str) else accounts.row(*owner) for owner in edit.resets]
    controller.accounting.set_accounts(accounts, resets)
    for warning in controller.config.account_warnings():
        call.err(f"sacctmgr: warning: {masked(warning)}\n")


async def _confirmed(call: Call) -> bool:
    question = f"Would you like to commit changes? (You have {SECONDS_TO_DECIDE} seconds to decide)"
    call.out(f"{question}\n(N/y): ")
    try:
        answer = await asyncio.wait_for(call.read_line(), SECONDS_TO_DECIDE)
    except TimeoutError:
        return False
    return answer.strip().lower() in ("y", "yes")
