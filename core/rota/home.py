"""Which folder is the home. Importing this module stays cheap."""

import os
from pathlib import Path

SOCKET = "controller.sock"
_SHARED = Path("/var/lib/rota")


def find_home(named: str | Path | None = None) -> Path:
    """The home that `rota up` would use, given this as `--home`. It need not exist."""
    if named := named or os.environ.get("ROTA_HOME"):
        return Path(named).resolve()
    if os.geteuid() == 0:
        return _SHARED
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    own = Path(state, "rota").resolve()
    return _SHARED if not own.exists() and os.path.exists(_SHARED / SOCKET) else own
