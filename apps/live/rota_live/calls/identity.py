"""Decides how far to believe another host about who is calling."""

import dataclasses
import os
import pwd
from typing import TYPE_CHECKING

from rota.errors import Refused
from rota.model.dispatch import Relayed
from rota_live.calls import rights
from rota_live.calls.call import Caller
from rota_live.home import serves_everyone

if TYPE_CHECKING:
    from rota_live.controller import Controller


def caller_of(controller: "Controller", call: Relayed, named: Caller) -> Caller:
    """`named` has the call's ids, with this host's names for them. Raises Refused."""
    caller = dataclasses.replace(
        named, host=call["host"], relayed=True, limits=call["limits"], cut_off=call["cut_off"]
    )
    if call["speaks_for"] == "administrators":
        return caller
    if not _belongs(caller):
        raise Refused(
            rights.Denied().message,
            f"the controller knows no user {caller.uid} in group {caller.gid};"
            " users need the same ids on every host",
        )
    # A job of an administrator's could do all that they can, so it is not enough to demote them.
    if rights.level(caller, controller.site.accounts):
        whose = "for an administrator" if serves_everyone() else "for the cluster's owner"
        why = f"{caller.host} may not speak {whose}; enroll it with --admin"
    elif call["speaks_for"] == "jobs":
        why = f"{caller.host} is not enrolled for submission; enroll it with --submit"
    else:
        why = ""
    return dataclasses.replace(caller, may_administer=False, confined=why)


def _belongs(caller: Caller) -> bool:
    try:
        user = pwd.getpwuid(caller.uid)
    except KeyError:
        return False
    return caller.gid == user.pw_gid or caller.gid in os.getgrouplist(user.pw_name, user.pw_gid)
