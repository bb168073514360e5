"""Who may do what."""

import os

from rota.errors import Refused
from rota.model.accounts import Accounts
from rota_live.call import Caller


class Denied(Refused):
    def __init__(self) -> None:
        super().__init__("Access/permission denied")


def level(caller: Caller, accounts: Accounts) -> int:
    """2 for an administrator, 1 for an operator, and 0 for anyone else.

    Root and whoever runs the controller are administrators; sacctmgr's AdminLevel names others.
    """
    if not caller.may_administer:
        return 0
    if caller.uid in (0, os.geteuid()):
        return 2
    known = accounts.users.get(caller.user)
    return {"adm": 2, "ope": 1}.get(known.admin_level[:3].lower(), 0) if known else 0
