"""Allocations counted as trackable resources."""

from rota.model.cluster import Cluster
from rota.model.placement import Placement
from rota.model.shape import Shape


def allocated_tres(shape: Shape, placement: Placement, cluster: Cluster) -> dict[str, int]:
    """Slurm's AllocTRES, without billing."""
    tres = {"cpu": placement.total_cpus, "node": len(placement.nodes)}
    if memory := sum(placement.memory):
        tres["mem"] = memory
    for gres in placement.gres:
        for name, count in gres.items():
            for tracked in dict.fromkeys((f"gres/{name.partition(':')[0]}", f"gres/{name}")):
                if tracked in cluster.tres:
                    tres[tracked] = tres.get(tracked, 0) + count
    for name, count in shape.licenses:
        if f"license/{name}" in cluster.tres:
            tres[f"license/{name}"] = count
    return tres
