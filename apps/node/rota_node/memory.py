"""Tells whether a job has outgrown its memory on a node: from its cgroup, or else by polling."""

from collections.abc import Mapping, Sequence

from rota_node.cgroups import oom_kills
from rota_node.processes import proportional, resident

MB = 2**20


class MemoryLimits:
    def __init__(self, limits: Mapping[str, int]) -> None:
        """`limits` are MB by node, where 0 is none."""
        self.limits = {node: limit * MB for node, limit in limits.items() if limit}
        self.limited = bool(self.limits)
        self.cgroups: dict[str, str] = {}
        """By node. Without one, a node's memory is polled."""

    def exceeded(self, members: Mapping[str, Sequence[int]], shm: int = 0) -> str:
        """Which limit was exceeded, in words, or nothing.

        `members` are the job's pids by node, and `shm` the bytes in its own /dev/shm.
        """
        for node, limit in self.limits.items():
            pids = members.get(node, ())
            if node in self.cgroups:
                if oom_kills(self.cgroups[node]):
                    return f"It needed more than its {limit // MB} MB of memory on {node}"
            elif sum(map(resident, pids)) + shm > limit and (used := _used(pids, shm)) > limit:
                files = f" ({shm // MB} MB in /dev/shm)" if shm >= MB else ""
                had = f"and had {limit // MB} MB"
                return f"It used {-(-used // MB)} MB of memory{files} on {node}, {had}"
        return ""


def _used(pids: Sequence[int], shm: int) -> int:
    """What its processes have mapped of /dev/shm must not count twice."""
    sizes = list(map(proportional, pids))
    return sum(own for own, _ in sizes) + max(sum(shared for _, shared in sizes), shm)
