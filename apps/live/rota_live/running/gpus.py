"""Which GPUs a job gets. The engine counts them, and this gives them their numbers.

A node's agent finds the card that each number stands for: see `rota_node.gpus`.
"""

import re
from collections.abc import Mapping, Sequence
from os.path import basename

from rota.api import Node
from rota.runtime import GpuShares, gpus_of
from rota_live.running.state import Part
from rota_node.cards import is_named
from rota_node.messages import Gpu, NodeGpus
from rota_slurm.conf import Config
from rota_slurm.conf.gres import cores_by_file, files_of_gpus


class Declared:
    """The GPUs that slurm.conf and gres.conf give each node."""

    def __init__(self, config: Config) -> None:
        self._gres_conf = config.gres_conf
        self._known: dict[str, NodeGpus] = {}

    def on(self, node: Node) -> NodeGpus:
        """They have the numbers of their /dev/nvidia files, or else are counted from 0."""
        if node.name not in self._known:
            types = [gpu.name.partition(":")[2] for gpu in gpus_of(node)]
            devices = self._gres_conf.devices(node.name)
            listed = [f for d in devices if d.name.partition(":")[0] == "gpu" for f in d.files]
            paths = files_of_gpus(dict(node.gres), devices)
            files = list(map(basename, paths)) or [""] * len(types)
            numbers = [int(m[1]) for file in files if (m := re.fullmatch("nvidia([0-9]+)", file))]
            if len(set(numbers)) < len(types):
                numbers = list(range(len(types)))
            each = zip(numbers, types, files, strict=True)
            gpus = [Gpu(number=n, type=type_, file=file) for n, type_, file in each]
            cores = cores_by_file(devices)
            for gpu, path in zip(gpus, paths, strict=False):
                gpu["path"], gpu["cores"] = path, cores.get(path, [])
            self._known[node.name] = NodeGpus(
                gpus=gpus,
                files=list(map(basename, listed)),
                flags=sorted(self._gres_conf.gpu_flags(node.name)),
            )
        return self._known[node.name]


def of_name(gpus: Sequence[Gpu], name: str) -> list[int]:
    """The numbers of `gpu` or `gpu:a100`. Failing that type, those that are named after it."""
    type_ = name.partition(":")[2]
    exact = [gpu["number"] for gpu in gpus if type_ in ("", gpu["type"])]
    return exact or [gpu["number"] for gpu in gpus if is_named(type_, gpu["type"])]


def choose(gpus: Sequence[Gpu], wanted: Mapping[str, int], others: Sequence[Part]) -> list[int]:
    """The first free numbers of each type."""
    taken = [number for part in others for number in part.gpus]
    typed = {gpu["number"] for gpu in gpus if gpu["type"]}
    chosen: list[int] = []
    for name, count in sorted(wanted.items(), reverse=True):
        if name.partition(":")[0] == "gpu":
            numbers = [number for number in of_name(gpus, name) if number not in chosen]
            chosen += sorted(numbers, key=lambda n: (taken.count(n), n in typed))[:count]
    return sorted(chosen)


def tied(gpus: Sequence[Gpu], held: GpuShares, others: Sequence[Part]) -> list[int]:
    """The numbers of the GPUs that the engine chose, on a node with shards.

    The engine guesses the GPUs of jobs that began before the node had shards. If it has chosen
    one that is in use, another of that type takes its place, for later shards too.
    """
    taken = {number for part in others for number in part.gpus}
    shared = {part.place: part.gpus[0] for part in others if part.place is not None}
    chosen = {shared[at] for at in held if at in shared}
    for gpu in (gpus[at] for at in held if at not in shared):
        alike = [other["number"] for other in (gpu, *gpus) if other["type"] == gpu["type"]]
        chosen.add(next((n for n in alike if n not in taken | chosen), gpu["number"]))
    return sorted(chosen)
