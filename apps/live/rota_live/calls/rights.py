"""Who may do what."""

import os

from rota.api import Accounts
from rota.errors import Refused
from rota_live.calls.call import Caller

OPERATOR, ADMINISTRATOR = 1, 2


class Denied(Refused):
    def __init__(self, detail: str = "") -> None:
        super().__init__("Access/permission denied", detail)


def level(caller: Caller, accounts: Accounts) -> int:
    """ADMINISTRATOR, OPERATOR, or 0 for anyone else.

    Root and whoever runs the controller are administrators; sacctmgr's AdminLevel names others.
    """
    if not caller.may_administer:
        return 0
    if caller.uid in (0, os.geteuid()):
        return ADMINISTRATOR
    known = accounts.users.get(caller.user)
    name = known.admin_level.lower() if known else ""
    return ADMINISTRATOR if name.startswith("admin") else OPERATOR if name == "operator" else 0
