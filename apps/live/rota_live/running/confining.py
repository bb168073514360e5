"""What slurm.conf and cgroup.conf ask nodes to enforce. Each agent knows what it can."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rota.api import Node, Site
from rota.notation import Hostlist, compress_hostlist
from rota_live.running.gpus import Declared
from rota_node import addresses, cards, cgroups, enforcement
from rota_node.confinement import wants_addresses
from rota_node.enforcement import Finding
from rota_node.messages import ConfineRules, NodeCpus, Survey
from rota_node.namespaces import in_shm
from rota_node.plugin import NodeBinding, NodeSettings, PartitionBinding
from rota_slurm.conf import config_of
from rota_slurm.conf.cgroup import cgroup_conf
from rota_slurm.conf.nodes import NodeKeys

_LEVELS = ("none", "threads", "cores", "sockets")
_TASK_PLUGINS = {"AFFINITY", "CGROUP", "NONE"}


class Confining:
    """What a site does not mention is confined. What it names is taken as Slurm takes it."""

    def __init__(self, site: Site) -> None:
        self._site, self._settings = site, site.settings(NodeSettings)
        settings, self._conf = self._settings, cgroup_conf(config_of(site))
        conf, plugins = self._conf, {p.removeprefix("TASK/") for p in settings.task_plugin}
        if not plugins <= _TASK_PLUGINS:  # It may be a slip for `cgroup`, so nothing is left out.
            plugins = set()
        by_cgroup = not plugins or "CGROUP" in plugins
        cpuset = by_cgroup and conf.constrain_cores is not False
        devices = by_cgroup if conf.constrain_devices is None else conf.constrain_devices
        self.binds_tasks = not plugins or "AFFINITY" in plugins
        self._rules = ConfineRules(
            bind=cpuset or "AFFINITY" in plugins,
            cpuset=cpuset,
            devices=devices and plugins != {"NONE"},
            shm=plugins != {"NONE"} if settings.private_shm is None else settings.private_shm,
            addresses=settings.node_addresses,
        )
        self.swap_percent = None if conf.constrain_swap_space is False else conf.allowed_swap_space
        self._memory_off = "" if settings.enforce_memory else "EnforceMemory=YES"
        declined = conf.constrain_ram_space is False and not conf.constrain_swap_space
        if declined and "enforce_memory" not in settings.model_fields_set:
            self._memory_off = "ConstrainRAMSpace=yes"
        self._cpus: dict[str, NodeCpus] = {}

    def rules(self, one_host: bool, paths: Iterable[str] = ()) -> ConfineRules:
        """For a job with these folders and files, which a /dev/shm of its own must not hide."""
        rules = self._rules.copy()
        if not one_host:  # A node must keep the address by which the others know it.
            rules["addresses"] = False
        if any(map(in_shm, paths)):
            rules["shm"] = False
        return rules

    def _memory_needs(self, node: Node) -> str:
        """A node that declares no RealMemory has Slurm's 1 MB, which is no real limit."""
        return self._memory_off or ("" if node.memory > 1 else "RealMemory on its NodeName line")

    def memory_limit(self, node: Node, given: int) -> int:
        """In MB, or 0 for none."""
        if self._memory_needs(node):
            return 0
        limit = given * self._conf.allowed_ram_space / 100
        if percent := self._conf.max_ram_percent:
            most = (node.memory + node.reserved_memory) * percent / 100
            limit = min(limit or most, most)
        return -int(-limit // 1)

    def cpus_of(self, node: Node) -> NodeCpus:
        if node.name not in self._cpus:
            count = node.cpus + node.reserved_cpus
            reserved = list(range(node.cpus, count))
            keys = self._site.settings(NodeKeys, node.name) if reserved else None
            if keys and not keys.core_spec_count:
                reserved = list(map(int, Hostlist(f"[{keys.cpu_spec_list.strip('[]')}]")))
            cpus = NodeCpus(count=count, per_core=node.cpus_per_core, reserved=reserved)
            self._cpus[node.name] = cpus
        return self._cpus[node.name]

    def task_binding(
        self, asked: str, partition: str, nodes: Iterable[str]
    ) -> tuple[str, str, bool]:
        """The kind of `--cpu-bind`, that for tasks which fit no automatic one, and `verbose`."""
        cluster, flags = self._site.cluster, {f.lower() for f in self._settings.task_plugin_param}
        kind, verbose = asked.removeprefix("verbose,"), asked.startswith("verbose,")
        known = (name for name in nodes if name in cluster.nodes.index_of)
        of_nodes = {self._site.settings(NodeBinding, name).cpu_bind for name in known}
        kind = kind or _kind(of_nodes.pop() if len(of_nodes) == 1 else "")
        if not kind and partition in cluster.partitions:
            kind = _kind(self._site.settings(PartitionBinding, partition).cpu_bind)
        kind = kind or next((level for level in _LEVELS if level in flags), "")
        otherwise = next((level for level in _LEVELS if f"autobind={level}" in flags), "none")
        return kind if self.binds_tasks else "none", otherwise, verbose or "verbose" in flags

    def survey(self, nodes: Sequence[str], declared: Declared, *, one_host: bool) -> Survey:
        """For the agent that plays these nodes."""
        node = self._site.cluster.nodes[self._site.cluster.nodes.index_of[nodes[0]]]
        needs = self._memory_needs(node)
        counted = config_of(self._site).written("SelectTypeParameters") or "memory"
        if "memory" not in counted.lower() and not self._conf.max_ram_percent:
            needs = needs or "memory in SelectTypeParameters, as in CR_Core_Memory"
        return Survey(
            rules=self.rules(one_host),
            cgroup=self._settings.cgroup_root or None,
            cpus=self.cpus_of(node),
            gpus=declared.on(node),
            memory_needs=needs,
            one_host=one_host,
        )


def _kind(cpu_bind: str) -> str:
    """`CpuBind=core` is `--cpu-bind=cores`. `rota check` names a value that is not known."""
    word = cpu_bind.lower()
    return next((kind for kind in (*_LEVELS, "ldoms") if word == kind.removesuffix("s")), "")


def on_this_host(site: Site) -> list[dict[str, Any]]:
    """What an agent that this process started would enforce, if it played every node."""
    if not (nodes := list(site.cluster.nodes.names)):
        return []
    survey = Confining(site).survey(nodes, Declared(config_of(site)), one_host=True)
    found = cards.find() if len(nodes) == 1 and survey["gpus"]["gpus"] else []
    problem = addresses.refusal() if wants_addresses(survey["rules"]) else ""
    said = enforcement.findings(survey, nodes, cgroups.find(survey["cgroup"]), found, problem)
    return grouped(dict.fromkeys(nodes, said))


def grouped(by_node: Mapping[str, Sequence[Finding]]) -> list[dict[str, Any]]:
    """Nodes that are alike stand together, as `nodes` and `findings`."""
    groups: dict[object, tuple[list[str], Sequence[Finding]]] = {}
    for node, findings in by_node.items():
        alike = tuple(tuple(finding.values()) for finding in findings)
        groups.setdefault(alike, ([], findings))[0].append(node)
    return [{"nodes": compress_hostlist(n), "findings": said} for n, said in groups.values()]
