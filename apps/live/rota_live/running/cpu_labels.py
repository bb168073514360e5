"""Which CPUs a job is shown to have. The engine only counts them, and a real node corrects this."""

from collections import Counter
from collections.abc import Iterable

from rota.api import Nodes
from rota_live.running.state import Part, Run


def label_cpus(run: Run, others: Iterable[Run], nodes: Nodes) -> None:
    """Give each part the lowest CPUs that are free and then, if it shares them, any."""
    taken = Counter[str]()
    for part in (part for other in others for part in other.parts):
        taken[part.node] |= int(part.cpu_mask, 16)
    for part in run.parts:
        size, mask, count = nodes[nodes.index_of[part.node]].cpus, 0, part.cpus
        for choice in (~taken[part.node] & (1 << size) - 1, taken[part.node]):
            while choice and count:
                lowest = choice & -choice
                mask, choice, count = mask | lowest, choice ^ lowest, count - 1
        part.cpu_mask = f"{mask:x}"


def cpus_of(part: Part) -> list[int]:
    mask = int(part.cpu_mask, 16) or (1 << part.cpus) - 1
    return [cpu for cpu, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]
