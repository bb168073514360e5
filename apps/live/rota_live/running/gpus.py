"""Which GPUs a job gets. The engine counts them, and this gives them their numbers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from rota.formats.hostlist import expand_hostlist
from rota.model.cluster import Node
from rota.model.site import Site


def _is_gpu(name: str) -> bool:
    return name.partition(":")[0] == "gpu"


def has_gpus(node: Node) -> bool:
    return any(map(_is_gpu, node.gres))


def devices(site: Site, node: Node) -> dict[str, list[int]]:
    """A node's GPU numbers by type: those of the files in gres.conf, or else counted from 0."""
    listed: dict[str, list[int]] = {}
    for line in site.config.companion("gres.conf") or ():
        pairs = line.pairs
        if pairs.get("name") == "gpu" and node.name in _expand(pairs.get("nodename", node.name)):
            found = (re.search(r"nvidia([0-9]+)$", file) for file in _expand(pairs.get("file", "")))
            numbers = [int(match[1]) for match in found if match]
            for name in {"gpu", f"gpu:{pairs.get('type')}"}:
                listed.setdefault(name, []).extend(numbers)
    counts = {name: count for name, count in node.gres.items() if _is_gpu(name)}
    if all(len(listed.get(name, ())) == count for name, count in counts.items()):
        return {name: listed[name] for name in counts if name in listed}
    numbered, first = {}, 0
    for name, count in counts.items():
        numbered[name], first = list(range(first, first + count)), first + count
    return numbered


def _expand(text: str) -> Iterable[str]:
    try:
        return expand_hostlist(text)
    except ValueError:
        return ()


def choose(
    available: Mapping[str, list[int]], wanted: Mapping[str, int], taken: Iterable[int]
) -> list[int]:
    """The lowest free numbers of each type."""
    users = Counter(taken)
    chosen: list[int] = []
    for name, count in wanted.items():
        chosen += sorted(available.get(name, ()), key=lambda number: users[number])[:count]
    return sorted(chosen)
