"""Makes the names of the nodes that this host plays resolve to it, for the agent and its jobs.

The C library takes names only from /etc/hosts and DNS. So the agent lays a longer copy over that
file, in a mount namespace of its own. Without root that takes a user namespace too.
"""

import contextlib
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from rota_node import kernel

_HOSTS = Path("/etc/hosts")


def lacking(nodes: Iterable[str]) -> list[str]:
    """Those that are not known to be this host."""
    name = os.uname().nodename.lower()
    known = {name, name.partition(".")[0]}
    with contextlib.suppress(OSError):
        for line in _HOSTS.read_text(errors="replace").lower().splitlines():
            words = line.partition("#")[0].split()
            if words and words[0].startswith("127."):
                known.update(words[1:])
    return [node for node in nodes if node.lower() not in known]


def refusal() -> str:
    return kernel.refusal(partial(_lay_over, _HOSTS))


def provide(nodes: Iterable[str], copy: Path) -> str:
    """Returns why it cannot be done, or nothing."""
    # Only a user namespace cannot be left again, if the rest then fails.
    if os.getuid() != 0 and (problem := refusal()):
        return problem
    try:
        # The first line for an address gives its name, and the first for a name its address.
        added = "".join(f"127.0.0.1 {node}\n" for node in ("localhost", *nodes))
        copy.write_bytes(added.encode() + _HOSTS.read_bytes())
        copy.chmod(0o644)
        _lay_over(copy)
    except OSError as error:
        return str(error.strerror)
    return ""


def _lay_over(copy: Path) -> None:
    if uid := os.getuid():
        gid = os.getgid()
        kernel.call("unshare", kernel.NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    kernel.own_mounts()
    kernel.call("mount", str(copy), str(_HOSTS), None, kernel.MS_BIND, None)
