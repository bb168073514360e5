"""Which nodes could ever suit a shape, whatever is running on them."""

from collections.abc import Iterator
from typing import NamedTuple

from rota.model.cluster import Cluster
from rota.model.nodeset import NodeSet
from rota.model.shape import Shape
from rota.model.verdicts import Reject


class Constraint(NamedTuple):
    """One thing that a shape asks of every node, in words, and the nodes that have it."""

    asked: str
    nodes: NodeSet


def constraints(shape: Shape, cluster: Cluster) -> Iterator[Constraint]:
    """Everything but the partition that narrows a shape's nodes."""
    if shape.excluded:
        yield Constraint("not excluded", cluster.all_nodes - shape.excluded)


def refusal(shape: Shape, cluster: Cluster, reach: NodeSet) -> Reject | None:
    """Why Slurm would refuse a shape that may use the nodes in `reach`."""
    return None
