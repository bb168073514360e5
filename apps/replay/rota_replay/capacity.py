"""What a cluster has to give."""

from rota.api import Cluster, NodeSet
from rota_replay.run import usable_nodes

RESOURCES = {"cpu": "CPUs", "gpu": "GPUs", "mem": "Memory"}


def capacity(cluster: Cluster, among: NodeSet | None = None) -> dict[str, int]:
    """Its nodes, CPUs, GPUs and MB, without the nodes in no partition or yet to be installed."""
    if among is None:
        among = cluster.all_nodes
    nodes = [cluster.nodes[index] for index in among & NodeSet.of(usable_nodes(cluster))]
    return {
        "node": len(nodes),
        "cpu": sum(node.cpus for node in nodes),
        "gpu": sum(node.gres_count("gpu") for node in nodes),
        "mem": sum(node.memory for node in nodes),
    }
