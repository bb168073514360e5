"""Generic resources and licences, counted as trackable resources."""

from collections.abc import Iterable

from rota.model.cluster import Cluster

_Counts = Iterable[tuple[str, int]]


def add_tracked(tres: dict[str, int], gres: _Counts, licenses: _Counts, cluster: Cluster) -> None:
    """Add those that the site tracks. A typed GRES counts under its bare name too."""
    for name, count in gres:
        for tracked in dict.fromkeys((f"gres/{name.partition(':')[0]}", f"gres/{name}")):
            if tracked in cluster.tres:
                tres[tracked] = tres.get(tracked, 0) + count
    for name, count in licenses:
        if f"license/{name}" in cluster.tres:
            tres[f"license/{name}"] = count
