"""Users, groups and resources, by name and by number."""

import grp
import pwd
from collections.abc import Callable, Collection, Mapping, Sequence

from rota_live.view import Failure, user_name
from rota_slurm.printing import masked

MAX_USERS = 1000


def user_names(texts: Collection[str], unknown: Callable[[str], None]) -> set[str]:
    """`unknown` is told of each user whom this host does not know, who is then kept as given."""
    if len(texts) > MAX_USERS:
        raise Failure(f"at most {MAX_USERS} users can be named")
    names = set()
    for text in sorted(texts):
        if (name := user_name(text)) is None:
            unknown(text)
        names.add(name or text)
    return names


def user_id(name: str) -> int | None:
    try:
        return pwd.getpwnam(name).pw_uid
    except (KeyError, ValueError):
        return None


def group_id(text: str) -> int:
    try:
        return int(text) if text.isdigit() else grp.getgrnam(text).gr_gid
    except (KeyError, ValueError):
        raise Failure(f"Invalid group id: {masked(text)}") from None


def tres_ids(tracked: Sequence[str]) -> Mapping[str, int]:
    """Slurm's numbers: fixed for its own resources, and from 1001 for a site's."""
    own = {"cpu": 1, "mem": 2, "energy": 3, "node": 4, "billing": 5}
    of_use = ["gres/gpumem", "gres/gpuutil"] if "gres/gpu" in tracked else []
    others = dict.fromkeys(name for name in (*tracked, *of_use) if name not in own)
    return own | {name: n for n, name in enumerate(others, 1001)}
