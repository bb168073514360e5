"""Placing jobs by the network that topology.conf or topology.yaml describes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from pydantic import Field

from rota.api import (
    Count,
    Floats,
    Free,
    Holdings,
    Honours,
    InputError,
    Job,
    JobOption,
    Nodes,
    NodeSet,
    Placement,
    Reject,
    Settings,
    Site,
    Wait,
    hookimpl,
)
from rota_policy.topology_blocks import Blocks
from rota_policy.topology_nodes import NodeTopology, with_own_places
from rota_policy.topology_switches import FewestSwitches, SwitchWait
from rota_policy.topology_tree import read_switches
from rota_policy.topology_yaml import Described, read_topologies

_PLUGINS = {"topology/tree": "tree", "topology/block": "block"}
_FLAT = ("topology/none", "topology/default", "topology/flat")


class TopologySettings(Settings):
    topology_plugin: Annotated[str, Honours(*_PLUGINS, *_FLAT)] = "topology/default"
    """`topology/tree` or `topology/block` reads topology.conf, unless there is a topology.yaml."""


class PartitionTopology(Settings):
    section = "partition"

    topology: str = ""
    """A topology of topology.yaml, in place of the one with `cluster_default`."""


class ByPartition:
    """Hands each job to the topology of its partition."""

    def __init__(self, placers: Mapping[str, FewestSwitches | Blocks]) -> None:
        self._placers = placers

    @hookimpl
    def rota_job_admit(self, job: Job) -> Reject | None:
        placer = self._placers.get(job.partition)
        return placer.refusal(job) if isinstance(placer, Blocks) else None

    @hookimpl
    def rota_node_score(
        self, job: Job, nodes: Nodes, state: Free, candidates: NodeSet, now: int
    ) -> Floats | None:
        placer = self._placers.get(job.partition)
        if isinstance(placer, Blocks):
            return placer.scores(job, state, candidates)
        return placer.rota_node_score(job, nodes, state, candidates, now) if placer else None

    @hookimpl
    def rota_job_gate(
        self, job: Job, placement: Placement, usage: Holdings, now: int
    ) -> Wait | None:
        if isinstance(placer := self._placers.get(job.partition), FewestSwitches):
            return placer.rota_job_gate(job, placement, usage, now)
        return None


def _described(site: Site) -> dict[str, Described]:
    if path := site.config.beside("topology.yaml"):
        return read_topologies(path)
    kind = _PLUGINS.get(site.settings(TopologySettings).topology_plugin.lower())
    lines = site.config.companion("topology.conf") if kind else None
    return {"default": Described(kind, list(lines), True)} if kind and lines else {}


def _placer(site: Site, topology: Described, notices: list[str]) -> FewestSwitches | Blocks | None:
    if topology.kind == "block":
        blocks = Blocks(topology.lines, site.cluster)
        notices += blocks.notices
        return blocks
    if topology.kind == "tree":
        switches = read_switches(topology.lines, site.cluster.nodes)
        notices += switches.notices
        return FewestSwitches(site, switches) if switches.below.shape[1] > 1 else None
    if topology.kind != "flat":
        site.config.note(f"topology.yaml: a {topology.kind} is not honoured, and counts as flat")
    return None


def _placers(site: Site, notices: list[str]) -> Iterator[tuple[str, FewestSwitches | Blocks]]:
    """The partitions that have a topology, each with what places jobs by it."""
    described = with_own_places(site, _described(site))
    built: dict[str, FewestSwitches | Blocks | None] = {}
    default = next((name for name, topology in described.items() if topology.default), None)
    for partition in site.cluster.partitions:
        name = site.settings(PartitionTopology, partition).topology or default
        if name and name not in described:
            place = site.config.place("Topology", partition) or ""
            if described:
                fix = f"Name one of {', '.join(described)}"
                raise InputError(place, f"there is no topology {name}", fix)
            site.config.note(f"{place}: Topology does nothing without a topology.yaml")
        elif name:
            if name not in built:
                built[name] = _placer(site, described[name], notices)
            if placer := built[name]:
                yield partition, placer


@hookimpl
def rota_policy(site: Site) -> FewestSwitches | ByPartition | None:
    placers = dict(_placers(site, []))
    distinct = {placers.get(partition) for partition in site.cluster.partitions}
    if len(distinct) == 1 and isinstance(only := distinct.pop(), FewestSwitches):
        return only
    return ByPartition(placers) if placers else None


@hookimpl
def rota_job_options() -> list[JobOption]:
    size = Annotated[Count, Field(ge=1, lt=2**16)]
    return [JobOption("segment", size, "under topology/block, the nodes that must share a block")]


@hookimpl
def rota_config_models() -> list[type[Settings]]:
    return [TopologySettings, PartitionTopology, NodeTopology, SwitchWait]


@hookimpl
def rota_config_warnings(site: Site) -> Iterable[str]:
    notices: list[str] = []
    if dict(_placers(site, notices)) or notices or _described(site):
        return notices
    settings = site.settings(TopologySettings)
    if (plugin := settings.topology_plugin.lower()) in _PLUGINS:
        return [f"TopologyPlugin={plugin} does nothing without a topology.conf beside slurm.conf"]
    if not settings.model_fields_set and site.config.companion("topology.conf"):
        return ["topology.conf is not used without TopologyPlugin=topology/tree, as in Slurm"]
    return ()
