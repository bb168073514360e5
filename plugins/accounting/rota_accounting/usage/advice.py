"""Billing weights that do not do what people think."""

from collections.abc import Iterator

from rota.api import Site, format_size
from rota_accounting.usage.billing import PartitionBilling

_LOPSIDED = 50
"""Sites price a node's memory about like its other parts. A missing G makes it 1,024 times that."""


def billing_warnings(site: Site) -> Iterator[str]:
    cluster = site.cluster
    tracked = {name.lower() for name in cluster.tres}
    found: dict[str, list[str]] = {}
    for partition in cluster.partitions.values():
        weights = site.settings(PartitionBilling, partition.name).tres_billing_weights
        problems = [
            f"{name} costs nothing, because AccountingStorageTRES does not list it"
            for name in weights
            if name.lower() not in tracked
        ]
        per_mb = weights.get("mem", 0)
        nodes = [cluster.nodes[index] for index in partition.nodes] if per_mb else []
        memory = per_mb * sum(node.memory for node in nodes)
        rest = weights.get("node", 0) * len(nodes) + sum(
            weights.get("cpu", 0) * node.cpus
            + sum(w * node.gres_count(n[5:]) for n, w in weights.items() if n.startswith("gres/"))
            for node in nodes
        )
        # Where memory alone is priced, compare it with the usual price of 1 for a CPU.
        if memory > _LOPSIDED * (rest or sum(node.cpus for node in nodes)):
            problems.append(
                f"Mem={per_mb:g} is the price of one MB, so {format_size(1024)} costs "
                f"{per_mb * 1024:g} and memory is nearly all of a node's bill. "
                f"For {per_mb:g} a GB, write Mem={per_mb:g}G"
            )
        for problem in problems:
            found.setdefault(problem, []).append(partition.name)
    for problem, partitions in found.items():
        yield f"TRESBillingWeights of {', '.join(partitions)}: {problem}"
